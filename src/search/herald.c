#include "search/herald.h"

#include "base/clock.h"

#include <errno.h>
#include <string.h>

#define ROW_FORMAT "%6s  %-8s %9s %1s %7s %8s  %s\n"

static bool obey(void *receiver, const Command *command)
{
    Herald *herald = receiver;
    herald->is_asked_to_stop |= command->kind == COMMAND_STOP;
    if (command->request) {
        bool is_stop = command->kind == COMMAND_STOP;
        ReplyEvent reply = {.request = some_integer(command->request),
                            .ok = is_stop,
                            .text = is_stop ? "" : "a search can be stopped, but not steered"};
        clients_add(&herald->clients, &(Event){EVENT_REPLY, .reply = reply}, false, clock_now());
    }
    return true;
}

static void flush_output(Herald *herald)
{
    herald->is_asked_to_stop |= fflush(stdout) != 0 && errno == EPIPE;
}

static void print_json(Herald *herald, const Event *event)
{
    if (herald->console == CONSOLE_JSON) {
        char *line = event_line(event);
        puts(line);
        free(line);
        flush_output(herald);
    }
}

static void print_opening(const SearchEvent *search, int candidates)
{
    printf("searching %s on %s for %s (%s) in %s\n", text_shown(search->model).text,
           text_shown(search->dataset).text, text_duration(search->budget).text, search->devices,
           text_shown(search->run_dir).text);
    for (int i = 0; i < search->tries.count; i++) {
        printf("  --try %s\n", text_shown(search->tries.items[i]).text);
    }
    if (candidates > 0) {
        printf("going on from candidate %d, with %s spent\n", candidates,
               text_duration(search->seconds).text);
    }
    printf(ROW_FORMAT, "number", "state", "val_loss", "", "epochs", "time", "settings");
}

static void print_candidate(const CandidateEvent *candidate)
{
    printf(ROW_FORMAT, text_count(candidate->number).text, candidate->state,
           isfinite(candidate->val_loss) ? text_measure(candidate->val_loss).text : "-",
           candidate->best ? "*" : "", text_count(candidate->epochs).text,
           text_duration(candidate->seconds).text, candidate_settings(candidate).text);
    if (candidate->text) {
        printf("%6s  %s\n", "", text_shown(candidate->text).text);
    }
}

void herald_open(Herald *herald, SearchPlan *plan, ConsoleKind console, int screen_socket)
{
    *herald = (Herald){.plan = plan, .console = console};
    journal_open(&herald->log, folder_file(&plan->folder, SEARCH_LOG).text, clock_now());
    journal_open(&herald->no_history, "", clock_now());

    Event search = {EVENT_SEARCH, .search = plan->stored->search};
    print_json(herald, &search);
    if (console == CONSOLE_TEXT) {
        print_opening(&search.search, plan->board.count);
        flush_output(herald);
    }

    ClientsPlan clients = {.folder = &plan->folder,
                           .journal = &herald->no_history,
                           .views = herald->no_views,
                           .spawned_by_screen = screen_socket >= 0,
                           .send = obey,
                           .receiver = herald};
    Error error;
    if (!clients_open(&herald->clients, clients, &error)) {
        Event notice = event_notice("warning", error.text);
        herald_notice(herald, &notice);
    }
    if (screen_socket >= 0) {
        clients_join_screen(&herald->clients, screen_socket);
    }
}

bool herald_record(Herald *herald, const CandidateEvent *candidate, Error *error)
{
    Event event = {EVENT_CANDIDATE, .candidate = *candidate};
    journal_add(&herald->log, &event, clock_now());
    if (herald->log.failing) {
        return error_failed(error, "cannot write %s/" SEARCH_LOG ": %s",
                            herald->plan->folder.path.text, strerror(herald->log.failure));
    }
    clients_add(&herald->clients, &event, false, clock_now());
    if (!candidate_is(candidate, CANDIDATE_RUNNING)) {
        print_json(herald, &event);
        if (herald->console == CONSOLE_TEXT) {
            print_candidate(candidate);
            flush_output(herald);
        }
    }
    board_add(&herald->plan->board, &event);
    return true;
}

void herald_show(Herald *herald, const Event *event)
{
    clients_add(&herald->clients, event, true, clock_now());
}

void herald_notice(Herald *herald, const Event *notice)
{
    clients_add(&herald->clients, notice, false, clock_now());
    print_json(herald, notice);
    if (herald->console == CONSOLE_TEXT) {
        fprintf(stderr, "nntui: %s\n", text_shown(notice->notice.text).text);
    }
}

void herald_close(Herald *herald, const EndEvent *end)
{
    SearchPlan *plan = herald->plan;
    Event events[] = {{EVENT_SEARCH, .search = plan->stored->search}, {EVENT_END, .end = *end}};

    /* The folder is free before anyone hears that the search is over. */
    journal_close(&herald->log);
    clients_stop_listening(&herald->clients);
    folder_release(&plan->folder);
    for (int i = 0; i < COUNT_OF(events); i++) {
        print_json(herald, &events[i]);
        clients_add(&herald->clients, &events[i], false, clock_now());
    }
    clients_close(&herald->clients);

    if (herald->console == CONSOLE_TEXT && !end->text) {
        board_print_summary(&plan->board, stdout);
    }
    if (herald->console == CONSOLE_TEXT && text_equal(end->reason, "stopped")) {
        printf("to go on with the search: nntui resume %s\n", text_shown(plan->folder.name).text);
    }
}

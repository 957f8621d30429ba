/* The search's loop. A candidate is in the log before it starts, and its result before it is
 * adopted, so a search that is killed at any point can go on. */
#include "search/search.h"

#include "base/clock.h"
#include "base/status.h"
#include "run/hub.h"
#include "search/adoption.h"
#include "search/herald.h"
#include "search/pruning.h"
#include "search/worker.h"

#include <sys/signalfd.h>
#include <unistd.h>

enum {
    LOOK_MILLISECONDS = 25,
    MOST_FAILURES = 10, /* with no candidate that has trained, it is not the settings' fault */
};

#define REPORT_SECONDS 0.5

typedef enum {
    STAGE_SEARCHING,
    STAGE_OUT_OF_TIME,
    STAGE_SUSPENDING, /* those in training save, to go on when the search does */
} Stage;

typedef struct {
    SearchPlan *plan;
    Herald herald;
    Worker *workers; /* one for each lane */
    Stage stage;
    int looked_through; /* the candidates that were checked for being unfinished */
    double next_report_at;
    bool has_passed_notices;
    int signal; /* the first that asked for a stop; or 0 */
    bool has_failed;
    Error error;
} Search;

static void fail(Search *search, const Error *error)
{
    if (!search->has_failed) {
        search->has_failed = true;
        search->error = *error;
    }
}

static int count_in_state(const Board *board, const char *state)
{
    int count = 0;
    for (int i = 0; i < board->count; i++) {
        count += candidate_is(&board->candidates[i], state);
    }
    return count;
}

/* ---- A candidate's start ---- */

static bool may_add_candidate(const SearchPlan *plan)
{
    const Board *board = &plan->board;
    OptionalInteger most = plan->stored->search.most_candidates;
    return board->count < (most.is_present ? most.value : MAX_CANDIDATES) &&
           (board_best(board) || count_in_state(board, CANDIDATE_FAILED) < MOST_FAILURES);
}

/* One that an earlier process left unfinished, or else a new one; NULL if there is neither. */
static const CandidateEvent *next_candidate(Search *search)
{
    SearchPlan *plan = search->plan;
    const Board *board = &plan->board;
    while (search->looked_through < board->count) {
        const CandidateEvent *candidate = &board->candidates[search->looked_through++];
        if (candidate_is(candidate, CANDIDATE_RUNNING)) {
            return candidate;
        }
    }
    if (!may_add_candidate(plan)) {
        return NULL;
    }
    const Settings *own = &plan->survey.settings;
    json_t *values = board->count == 0 && plan->stored->search.from_defaults
                         ? space_values_of(&plan->space, own)
                         : space_draw(&plan->space, (uint32_t)own->seed, board);
    if (!values) {
        return NULL;
    }
    CandidateEvent candidate = {.number = board->count + 1,
                                .state = CANDIDATE_RUNNING,
                                .settings = values,
                                .val_loss = NAN,
                                .device = ""};
    Error error;
    bool is_recorded = herald_record(&search->herald, &candidate, &error);
    json_decref(values);
    if (!is_recorded) {
        fail(search, &error);
        return NULL;
    }
    return &board->candidates[search->looked_through++];
}

static bool start(Search *search, int lane, const CandidateEvent *candidate, Error *error)
{
    const SearchPlan *plan = search->plan;
    Path folder = plan_candidate_folder(plan, candidate->number);
    LaunchRequest request = {.model = plan->model.text,
                             .dataset = *plan->dataset.text ? plan->dataset.text : NULL,
                             .weights = *plan->weights.text ? plan->weights.text : NULL,
                             .run_dir = folder.text};
    Settings *flags = &request.flags;
    return plan_candidate_flags(plan, candidate, flags, error) &&
           lanes_assign(&plan->lanes, lane, flags, error) &&
           worker_start(&search->workers[lane], candidate, &request, error);
}

/* Returns whether any lane is busy. */
static bool fill_lanes(Search *search)
{
    bool is_busy = false;
    bool has_more = search->stage == STAGE_SEARCHING;
    for (int lane = 0; lane < search->plan->lanes.count; lane++) {
        if (has_more && !search->workers[lane].child.pid) {
            const CandidateEvent *candidate = next_candidate(search);
            Error error;
            has_more = candidate && start(search, lane, candidate, &error);
            if (candidate && !has_more) {
                fail(search, &error);
            }
        }
        is_busy |= search->workers[lane].child.pid != 0;
    }
    return is_busy;
}

/* ---- Its end ---- */

static bool adopt_best(SearchPlan *plan, Error *error)
{
    const CandidateEvent *best = board_best(&plan->board);
    SearchEvent *search = &plan->stored->search;
    if (best && search->best.value != best->number) {
        search->best = some_integer(best->number);
        free((char *)search->command);
        search->command = plan_command_line(plan, best);
    }
    return !best ||
           adopt_candidate(&plan->folder, plan_candidate_folder(plan, best->number).text, error);
}

static bool check_data(SearchPlan *plan, const Worker *worker, Error *error)
{
    RunInfo run;
    if (!run_find(&run, worker->child.folder.text, error)) {
        return false;
    }
    const DataFingerprint *own = run.description->fingerprint;
    const DataFingerprint *first = plan->stored->fingerprint;
    bool is_same = !first || !own ||
                   (own->val_samples == first->val_samples &&
                    (own->crc32 == first->crc32 || space_changes_inputs(&plan->space)));
    if (!first) {
        plan->stored->fingerprint = schema_clone(&fingerprint_schema, own);
    }
    run_info_free(&run);
    return is_same || error_input(error,
                                  "the dataset has changed since the search began, so candidate "
                                  "%lld cannot be ranked with the others",
                                  (long long)worker->candidate.number);
}

static bool beats_best(const Search *search, const CandidateEvent *candidate)
{
    const CandidateEvent *best = board_best(&search->plan->board);
    return candidate->val_loss < (best ? best->val_loss : INFINITY);
}

/* One that is out of time before any has a score waits for a larger budget. */
static bool is_to_go_on(const Search *search, const Worker *worker)
{
    const CandidateEvent *candidate = &worker->candidate;
    bool is_too_early = !board_best(&search->plan->board) && !isfinite(candidate->val_loss);
    return candidate_is(candidate, CANDIDATE_STOPPED) && !worker->killed_as &&
           (search->stage == STAGE_SUSPENDING ||
            (search->stage == STAGE_OUT_OF_TIME && is_too_early));
}

static bool settle(Search *search, Worker *worker, Error *error)
{
    CandidateEvent *candidate = &worker->candidate;
    if (is_to_go_on(search, worker)) {
        schema_set_text(&candidate->state, CANDIDATE_RUNNING);
        return herald_record(&search->herald, candidate, error);
    }
    bool has_result = !worker->killed_as && isfinite(candidate->val_loss);
    if (has_result && !check_data(search->plan, worker, error)) {
        file_remove_tree(worker->child.folder.text);
        return false;
    }
    candidate->best = has_result && beats_best(search, candidate);
    if (!herald_record(&search->herald, candidate, error) ||
        (candidate->best && !adopt_best(search->plan, error))) {
        return false;
    }
    file_remove_tree(worker->child.folder.text);
    return true;
}

/* What one candidate has to say of the data and the device, all would. */
static void pass_notices_on(Search *search, const Worker *worker)
{
    if (!search->has_passed_notices && worker->candidate.steps > 0) {
        search->has_passed_notices = true;
        for (int i = 0; i < worker->notices.count; i++) {
            herald_notice(&search->herald, worker->notices.items[i]);
        }
    }
}

static void mind_worker(Search *search, Worker *worker)
{
    bool has_news = worker_follow(worker);
    pass_notices_on(search, worker);
    Error error;
    if (worker_has_ended(worker)) {
        if (!settle(search, worker, &error)) {
            fail(search, &error);
        }
        worker_free(worker);
    } else if (has_news && search->stage == STAGE_SEARCHING &&
               candidate_is_hopeless(&worker->candidate, &search->plan->board)) {
        worker_kill(worker, CANDIDATE_DROPPED);
    }
}

/* ---- The loop ---- */

static void wind_down(Search *search, Stage stage)
{
    search->stage = stage;
    bool has_best = board_best(&search->plan->board) != NULL;
    for (int lane = 0; lane < search->plan->lanes.count; lane++) {
        Worker *worker = &search->workers[lane];
        if (!worker->child.pid) {
            continue;
        }
        worker_follow(worker);
        if (stage == STAGE_OUT_OF_TIME && has_best && !beats_best(search, &worker->candidate)) {
            worker_kill(worker, CANDIDATE_STOPPED);
        } else {
            child_run_stop(&worker->child);
        }
    }
}

static void mind_the_end(Search *search)
{
    const SearchPlan *plan = search->plan;
    if (search->stage != STAGE_SEARCHING) {
        return;
    }
    if (search->has_failed || search->signal || search->herald.is_asked_to_stop) {
        wind_down(search, STAGE_SUSPENDING);
    } else if (clock_now() - plan->began_at >= plan->stored->search.budget) {
        wind_down(search, STAGE_OUT_OF_TIME);
    }
}

static void report(Search *search)
{
    SearchPlan *plan = search->plan;
    if (clock_now() < search->next_report_at) {
        return;
    }
    search->next_report_at = clock_now() + REPORT_SECONDS;
    Error error;
    if (!plan_save(plan, "running", &error)) {
        fail(search, &error);
    }
    herald_show(&search->herald, &(Event){EVENT_SEARCH, .search = plan->stored->search});
    for (int lane = 0; lane < plan->lanes.count; lane++) {
        const Worker *worker = &search->workers[lane];
        if (worker->child.pid) {
            herald_show(&search->herald, &(Event){EVENT_CANDIDATE, .candidate = worker->candidate});
        }
    }
}

static void take_signals(Search *search, int signals)
{
    for (struct signalfd_siginfo info; read(signals, &info, sizeof info) == sizeof info;) {
        int number = (int)info.ssi_signo;
        if (number == SIGINT && search->signal == SIGINT) {
            _exit(STATUS_SIGNAL + number); /* Ctrl-C again: the user will not wait for the saves */
        }
        if (!search->signal && (number == SIGINT || number == SIGTERM || number == SIGXCPU)) {
            search->signal = number;
        }
    }
}

static void wait_for_news(Search *search, int signals)
{
    struct pollfd watched[1 + MAX_CLIENT_SOCKETS] = {{signals, POLLIN, 0}};
    int count = 1 + clients_list_sockets(&search->herald.clients, watched + 1);
    bool is_woken = poll(watched, (nfds_t)count, LOOK_MILLISECONDS) > 0;
    take_signals(search, signals);
    clients_serve(&search->herald.clients, is_woken, clock_now());
}

static void loop(Search *search, int signals)
{
    mind_the_end(search);
    while (fill_lanes(search)) {
        wait_for_news(search, signals);
        mind_the_end(search);
        for (int lane = 0; lane < search->plan->lanes.count; lane++) {
            if (search->workers[lane].child.pid) {
                mind_worker(search, &search->workers[lane]);
            }
        }
        report(search);
        mind_the_end(search);
    }
}

/* ---- The search's end ---- */

/* Gives up the candidates that never got to go on, and clears what a kill has left. */
static bool clear_up(Search *search, Error *error)
{
    const SearchPlan *plan = search->plan;
    for (int i = 0; i < plan->board.count; i++) {
        CandidateEvent candidate = plan->board.candidates[i];
        file_remove_tree(plan_candidate_folder(plan, candidate.number).text);
        if (candidate_is(&candidate, CANDIDATE_RUNNING)) {
            candidate.state = CANDIDATE_STOPPED;
            candidate.val_loss = NAN;
            candidate.scores = NULL;
            if (!herald_record(&search->herald, &candidate, error)) {
                return false;
            }
        }
    }
    return true;
}

static bool explain_no_best(const Search *search, Error *error)
{
    const Board *board = &search->plan->board;
    if (board->count == 0 || count_in_state(board, CANDIDATE_RUNNING) > 0) {
        return error_failed(error,
                            "the budget ended before any candidate's first validation; search "
                            "again with --name %s and a larger --budget",
                            search->plan->folder.name);
    }
    for (int i = 0; i < board->count; i++) {
        if (board->candidates[i].text) {
            return error_failed(error, "no candidate could train: %s", board->candidates[i].text);
        }
    }
    return error_failed(error, "every candidate diverged; try lower values of lr, or clip_norm");
}

static const char *reason_for_ending(Search *search)
{
    Error error;
    bool is_over = !search->has_failed && search->stage != STAGE_SUSPENDING;
    if (is_over && !(board_best(&search->plan->board) ? clear_up(search, &error)
                                                      : explain_no_best(search, &error))) {
        fail(search, &error);
    }
    const char *reason = search->has_failed ? "error" : is_over ? "finished" : "stopped";
    if (!plan_save(search->plan, reason, &error)) {
        fail(search, &error);
    }
    return search->has_failed ? "error" : reason;
}

static int finish(Search *search)
{
    SearchPlan *plan = search->plan;
    EndEvent end = {.reason = reason_for_ending(search)};
    const CandidateEvent *best = board_best(&plan->board);
    end.steps = best ? best->steps : 0;
    int status = search->signal && search->stage == STAGE_SUSPENDING
                     ? STATUS_SIGNAL + search->signal
                     : STATUS_DONE;
    if (search->has_failed) {
        status = status_for(&search->error);
        end.text = search->error.text;
        end.bad_input = some_flag(status == STATUS_USAGE);
        fprintf(stderr, "nntui: %s\n", text_shown(end.text).text);
    }
    /* Nothing could come of going on, and the name is free for a mended command. */
    if (plan->is_new && plan->board.count > 0 && !best &&
        count_in_state(&plan->board, CANDIDATE_RUNNING) == 0) {
        folder_discard(&plan->folder);
    }
    herald_close(&search->herald, &end);
    return status;
}

int search_run(SearchPlan *plan, ConsoleKind console, int screen_socket)
{
    hub_hold_signals();
    sigset_t awaited = hub_signals();
    sigaddset(&awaited, SIGCHLD);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    int signals = signalfd(-1, &awaited, SFD_NONBLOCK | SFD_CLOEXEC);

    Search *search = NEW(Search);
    search->plan = plan;
    search->workers = memory_new((size_t)plan->lanes.count, sizeof(Worker));
    herald_open(&search->herald, plan, console, screen_socket);
    Error error;
    if (!adopt_best(plan, &error)) {
        fail(search, &error);
    }
    loop(search, signals);
    int status = finish(search);
    free(search->workers);
    free(search);
    close(signals);
    return status;
}

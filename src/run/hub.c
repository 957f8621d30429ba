/* The hub's loop: signals, housekeeping, and a run's beginning and end. */
#include "run/hub.h"

#include "base/clock.h"
#include "base/status.h"
#include "run/cross_validation.h"
#include "run/router.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* The trainer makes no system call to say that it has news, so the hub looks this often. */
enum {
    BRISK_MILLISECONDS = 5, /* while starting, and for --json */
    USUAL_MILLISECONDS = 25,
    PAUSED_MILLISECONDS = 250,
};

/* Training waits for a reader of its output who is this far behind. */
#define BACKLOG_BYTES MEBIBYTE

/* After a signal, the run does not wait for one who takes nothing for this long. */
#define STALL_SECONDS 1.0

/* A launcher signals every rank, and the others pass theirs on within this time. */
#define ECHO_SECONDS 1.0

typedef struct {
    int signals;
    int output; /* what libraries print, when there is no console; or -1 */
} Inputs;

typedef struct {
    Launch *launch;
    HubOptions options;
    Trainer *trainer; /* NULL once it has ended */
    Saver *saver;

    Journal journal;
    Console console;
    Clients clients;
    RunStatus status;
    Publisher publisher;
    Router router;

    double now;
    int signal; /* the first that asked for a stop; or 0 */
    double signalled_at;
    double asked_to_save_at;
    bool holds_trainer;
    bool folder_is_gone;
} Hub;

static void send_command(Hub *hub, CommandKind kind)
{
    if (hub->trainer) {
        trainer_send(hub->trainer, &(Command){.kind = kind});
    }
}

static void warn(Hub *hub, const char *level, const char *text)
{
    publish_notice(&hub->publisher, level, text, hub->now);
}

static void take_signals(Hub *hub, int signals)
{
    for (struct signalfd_siginfo info; read(signals, &info, sizeof info) == sizeof info;) {
        int number = (int)info.ssi_signo;
        bool is_from_rank = (pid_t)info.ssi_pid == getpid();
        if (number == SIGHUP) {
            clients_lose_terminal(&hub->clients);
        } else if (number == SIGUSR1 || number == SIGUSR2) {
            if (!is_from_rank || hub->now > hub->asked_to_save_at + ECHO_SECONDS) {
                hub->asked_to_save_at = hub->now;
                send_command(hub, COMMAND_SAVE);
            }
        } else if (number == SIGINT && hub->signal == SIGINT && !is_from_rank &&
                   hub->now > hub->signalled_at + 0.5) {
            _exit(STATUS_SIGNAL + number); /* Ctrl-C again: the user will not wait for the save */
        } else if (!hub->signal) {
            hub->signal = number;
            hub->signalled_at = hub->now;
            send_command(hub, COMMAND_STOP);
        }
    }
}

static void take_output(Hub *hub, int output)
{
    char text[4096];
    ssize_t length = output >= 0 ? read(output, text, sizeof text - 1) : 0;
    text[larger(length, 0)] = '\0';
    char *rest = NULL;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        warn(hub, "output", line);
    }
}

static void mind_the_reader(Hub *hub)
{
    console_tick(&hub->console, hub->now);
    if (console_pipe_is_broken(&hub->console) && !hub->signal) {
        hub->signal = SIGPIPE;
        send_command(hub, COMMAND_STOP);
    }
    bool holds =
        console_backlog(&hub->console) > (hub->holds_trainer ? BACKLOG_BYTES / 2 : BACKLOG_BYTES);
    Command command = {.kind = holds ? COMMAND_HOLD : COMMAND_RELEASE};
    if (holds != hub->holds_trainer && trainer_send(hub->trainer, &command)) {
        hub->holds_trainer = holds;
    }
}

static void mind_the_files(Hub *hub)
{
    file_inspect_mappings();
    if (!hub->folder_is_gone && folder_is_deleted(&hub->launch->folder)) {
        hub->folder_is_gone = true;
        warn(hub, "warning",
             "the run's folder was deleted; training goes on, with no log or checkpoints");
    }
}

static void mind_the_log(Hub *hub)
{
    journal_tick(&hub->journal, hub->now);
    if (hub->journal.failure) {
        Phrase text;
        TEXT_FORMAT(text.text, "cannot write the run's log: %s; training goes on",
                    strerror(hub->journal.failure));
        hub->journal.failure = 0;
        warn(hub, "warning", text.text);
    }
}

static void keep_house(Hub *hub)
{
    router_take_reports(&hub->router, hub->now);
    mind_the_log(hub);
    mind_the_reader(hub);

    /* Nothing may be left holding a GPU by accident. */
    if (hub->status.paused && clients_have_deserted(&hub->clients)) {
        send_command(hub, COMMAND_STOP);
    }
    if (!hub->publisher.has_started) {
        return;
    }
    clients_forget_departure(&hub->clients);

    if (run_status_beat(&hub->status, hub->now)) {
        mind_the_files(hub);
    }
    if (router_take_due_save(&hub->router, hub->now)) {
        send_command(hub, COMMAND_SAVE);
        run_status_write_views(&hub->status);
    }
}

/* Returns whether something other than the clock ended the wait. */
static bool wait_for_news(const Hub *hub, Inputs inputs, int milliseconds)
{
    struct pollfd watched[2 + MAX_CLIENT_SOCKETS] = {{inputs.signals, POLLIN, 0},
                                                     {inputs.output, POLLIN, 0}};
    int count = 2 + clients_list_sockets(&hub->clients, watched + 2);
    return poll(watched, (nfds_t)count, milliseconds) > 0;
}

static void serve(Hub *hub, Inputs inputs)
{
    double brisk_until = clock_now() + 1;
    bool behind = false;
    while (!hub->router.end) {
        bool brisk = hub->now < brisk_until || (hub->options.console == CONSOLE_JSON &&
                                                !hub->status.paused && !hub->holds_trainer);
        int milliseconds = brisk                ? BRISK_MILLISECONDS
                           : hub->status.paused ? PAUSED_MILLISECONDS
                                                : USUAL_MILLISECONDS;
        bool woken = wait_for_news(hub, inputs, behind ? 0 : milliseconds);
        hub->now = clock_now();
        if (woken) {
            brisk_until = fmax(brisk_until, hub->now + 0.1);
            take_signals(hub, inputs.signals);
            take_output(hub, inputs.output);
        }
        behind = router_take_events(&hub->router, hub->trainer, hub->now);
        clients_serve(&hub->clients, woken, hub->now);
        keep_house(hub);
    }
}

static int exit_status(const Hub *hub)
{
    const EndEvent *end = &hub->router.end->end;
    if (text_equal(end->reason, "error")) {
        return end->bad_input.value ? STATUS_USAGE : STATUS_FAILED;
    }
    if (text_equal(end->reason, "diverged") || end->unsaved) {
        return STATUS_FAILED;
    }
    return hub->signal ? STATUS_SIGNAL + hub->signal : STATUS_DONE;
}

/* Waits for the last checkpoints, and adds how they fared to `end`. */
static void finish_saving(Hub *hub, EndEvent *end)
{
    SaverResult saved = saver_finish(hub->saver);
    hub->journal.for_checkpoints.burst = INFINITY;
    publish_all(&hub->publisher, &saved.events, hub->now);
    event_list_free(&saved.events);
    if (saved.diverged) {
        schema_set_text(&end->reason, "diverged");
    }
    if (saved.failed) {
        schema_set_text(&end->unsaved, saved.failure.text);
    }
}

static void record_end(Hub *hub, const EndEvent *end)
{
    if (end->text) {
        warn(hub, "error", end->text);
    } else if (text_equal(end->reason, "diverged")) {
        warn(hub, "error",
             "training diverged: the loss or the weights are no longer finite; try a lower lr, or "
             "clip_norm");
    }
    run_status_write_views(&hub->status);
    run_status_write(&hub->status, end->reason);
}

static void tell_of_stopped_folds(Hub *hub)
{
    const char *folder = hub->launch->folder.path.text;
    Event *so_far = cross_validation_so_far(folder, (int)hub->launch->job.settings.data.folds);
    console_stop_folds(&hub->console, &so_far->folds, folder);
    event_free(so_far);
}

static void finish(Hub *hub)
{
    Event *end = hub->router.end;
    trainer_join(hub->trainer);
    hub->trainer = NULL;
    router_stop_gauges(&hub->router);
    finish_saving(hub, &end->end);

    if (hub->publisher.has_started) {
        record_end(hub, &end->end);
        console_conclude(&hub->console, run_status_kept_epoch(&hub->status));
        publish(&hub->publisher, end, hub->now);
        return;
    }
    publish_false_start(&hub->publisher, end, hub->now);
    bool is_kept = hub->launch->has_fold_work || hub->launch->resumes;
    if (is_kept && cross_validation_is_due(hub->launch) && text_equal(end->end.reason, "stopped")) {
        tell_of_stopped_folds(hub);
    }
    if (hub->launch->has_fold_work) {
        run_status_write(&hub->status, end->end.reason);
    } else if (!is_kept) {
        folder_discard(&hub->launch->folder);
    }
}

/* Waits until the output is written, or until a signal says not to. */
static void see_output_off(Hub *hub, int signals)
{
    size_t backlog = SIZE_MAX;
    double moved_at = 0;
    for (;;) {
        hub->now = clock_now();
        console_tick(&hub->console, hub->now);
        size_t left = console_backlog(&hub->console);
        moved_at = left < backlog ? hub->now : moved_at;
        backlog = left;
        if (left == 0 || (hub->signal && hub->now > moved_at + STALL_SECONDS)) {
            return;
        }
        poll(&(struct pollfd){signals, POLLIN, 0}, 1,
             hub->now > moved_at + 0.1 ? USUAL_MILLISECONDS : 1);
        take_signals(hub, signals);
    }
}

static int conclude(Hub *hub, int signals)
{
    see_output_off(hub, signals);
    int failure = console_failure(&hub->console);
    if (!failure) {
        return exit_status(hub);
    }
    console_complain(&hub->console,
                     text_label("cannot write the output: %s", strerror(failure)).text);
    see_output_off(hub, signals);
    return STATUS_FAILED;
}

sigset_t hub_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU};
    for (int i = 0; i < COUNT_OF(numbers); i++) {
        sigaddset(&set, numbers[i]);
    }
    return set;
}

void hub_hold_signals(void)
{
    sigset_t set = hub_signals();
    sigprocmask(SIG_BLOCK, &set, NULL);
    signal(SIGPIPE, SIG_IGN);
}

static Inputs open_inputs(bool captures_output)
{
    sigset_t set = hub_signals();

    Inputs inputs = {signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC), -1};
    int ends[2];
    if (captures_output && pipe2(ends, O_NONBLOCK | O_CLOEXEC) == 0) {
        dup2(ends[1], STDOUT_FILENO);
        dup2(ends[1], STDERR_FILENO);
        close(ends[1]);
        setvbuf(stdout, NULL, _IOLBF, 0);
        inputs.output = ends[0];
    }
    return inputs;
}

static bool pass_to_trainer(void *hub, const Command *command)
{
    return trainer_send(((Hub *)hub)->trainer, command);
}

/* Opens the log and the control socket. The run can do without either. */
static void open_folder(Hub *hub)
{
    Launch *launch = hub->launch;
    const RunFolder *folder = &launch->folder;
    run_status_init(&hub->status, folder, launch->last_epoch, launch->best_epoch);
    if (launch->resumes) {
        run_status_recall_views(&hub->status, launch->checkpoint.position.steps);
    }
    journal_open(&hub->journal, *folder->path.text ? folder_file(folder, RUN_EVENTS).text : "",
                 hub->now);
    hub->publisher = (Publisher){.journal = &hub->journal,
                                 .console = &hub->console,
                                 .clients = &hub->clients,
                                 .early_notices = &launch->notices};

    ClientsPlan plan = {.folder = folder,
                        .journal = &hub->journal,
                        .views = hub->status.views,
                        .diagnostics = hub->options.diagnostics,
                        .spawned_by_screen = hub->options.screen_socket >= 0,
                        .send = pass_to_trainer,
                        .receiver = hub};
    Error error;
    if (!clients_open(&hub->clients, plan, &error)) {
        warn(hub, "warning", error.text);
    }
}

static void tell_of_resumed_folds(Hub *hub)
{
    const Launch *launch = hub->launch;
    if (launch->resumes && cross_validation_is_due(launch)) {
        int count = (int)launch->job.settings.data.folds;
        int finished = cross_validation_count_finished(launch->folder.path.text, count);
        console_resume_folds(&hub->console, finished, count);
    }
}

static bool start_threads(Hub *hub, Error *error)
{
    Launch *launch = hub->launch;
    launch->plan.lossless = hub->options.console == CONSOLE_JSON;
    launch->plan.traces = hub->options.trace_path != NULL;
    launch->plan.watched = hub->options.screen_socket >= 0;
    SaverPlan saving = {&launch->folder, launch->save_weights.text, &launch->job.model,
                        &launch->frozen, &launch->checkpoint};
    if (!console_open(&hub->console, hub->options.console, error)) {
        return false;
    }
    tell_of_resumed_folds(hub);
    hub->saver = saver_start(saving, error);
    hub->trainer = hub->saver ? trainer_start(&launch->plan, error) : NULL;
    return hub->trainer != NULL;
}

static bool open_hub(Hub *hub, Error *error)
{
    open_folder(hub);
    if (!start_threads(hub, error)) {
        return false;
    }
    hub->router = (Router){.publisher = &hub->publisher,
                           .status = &hub->status,
                           .saver = hub->saver,
                           .trace_path = hub->options.trace_path};
    if (hub->options.screen_socket >= 0) {
        clients_join_screen(&hub->clients, hub->options.screen_socket);
    }
    return true;
}

int hub_run(Launch *launch, HubOptions options)
{
    Inputs inputs = open_inputs(options.screen_socket >= 0);
    Hub *hub = NEW(Hub);
    *hub = (Hub){.launch = launch, .options = options, .now = clock_now()};

    Error error;
    bool opened = open_hub(hub, &error);
    if (opened) {
        serve(hub, inputs);
        finish(hub);
    } else {
        fprintf(stderr, "nntui: %s\n", error.text);
    }

    /* The folder is free before anyone hears that the run is over. */
    journal_close(&hub->journal);
    clients_stop_listening(&hub->clients);
    folder_release(&launch->folder);
    clients_close(&hub->clients);

    int status = opened ? conclude(hub, inputs.signals) : STATUS_FAILED;
    console_close(&hub->console);
    close(inputs.signals);
    run_status_free(&hub->status);
    event_free(hub->router.end);
    free(hub);
    return status;
}

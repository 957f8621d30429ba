/* set and stop: commands to a live run, each answered once it has taken effect. */
#include "cli/cli.h"

#include "base/clock.h"
#include "run/channel.h"
#include "run/control.h"
#include "run/registry.h"

#include <string.h>

enum {
    LONGEST_REPLY = 1 << 16,
    CONNECT_ATTEMPTS = 40
};

static bool reach(const char *name, Channel *channel, Error *error)
{
    RunInfo run;
    if (!run_await(&run, name, error)) {
        return false;
    }
    run_info_free(&run);
    if (!run.alive || run.elsewhere) {
        return run.alive ? error_input(error, "%s is running on %s; log in there to steer it",
                                       run.name, run.host)
                         : error_input(error, "%s is not running: its state is '%s'", run.name,
                                       run.state);
    }

    /* A run that has only just started may not be listening yet. */
    int socket = control_connect(run.path.text, error);
    for (int attempt = 1; socket < 0 && attempt < CONNECT_ATTEMPTS; attempt++) {
        clock_sleep(0.05);
        socket = control_connect(run.path.text, error);
    }
    channel_open(channel, socket, LONGEST_REPLY);
    return socket >= 0;
}

static bool ask(Channel *channel, const Request *request, Error *error)
{
    channel_send_request(channel, request);
    Event *answer = NULL;
    while (!(answer = channel_receive_event(channel)) && !channel->ended) {
        channel_wait(channel, 1);
    }
    const ReplyEvent *reply = answer && answer->kind == EVENT_REPLY ? &answer->reply : NULL;
    bool done = reply && reply->ok;
    if (!reply) {
        error_set(error, ERROR_FAILED, "the run ended before it answered");
    } else if (!done) {
        error_set(error, reply->ends_run ? ERROR_FAILED : ERROR_INPUT, "%s", reply->text);
    }
    event_free(answer);
    return done;
}

typedef struct {
    const char *key;
    SettingText value;
} Assignment;

static bool parse_assignment(const char *word, Assignment *assignment, Error *error)
{
    const char *equals = strchr(word, '=');
    if (!equals) {
        return error_input(error, "expected KEY=VALUE, as in lr=3e-4, not '%s'", word);
    }
    const Setting *setting =
        setting_find_live(text_label("%.*s", (int)(equals - word), word).text, error);
    Settings trial = settings_default();
    if (!setting || !settings_set(&trial, setting, equals + 1, error)) {
        return false;
    }
    *assignment = (Assignment){setting->name, settings_text(&trial, setting)};
    return true;
}

int command_set(const Arguments *arguments)
{
    /* Every edit is checked before any is made. */
    Error error;
    Assignment assignments[MAX_WORDS];
    bool going = true;
    for (int i = 1; going && i < arguments->word_count; i++) {
        going = parse_assignment(arguments->words[i], &assignments[i], &error);
    }

    Channel channel = {.socket = -1};
    going = going && reach(arguments->words[0], &channel, &error);
    for (int i = 1; going && i < arguments->word_count; i++) {
        Request request = {"set", assignments[i].key, record_make_lines(assignments[i].value.text)};
        going = ask(&channel, &request, &error);
        json_decref(request.value);
    }
    channel_close(&channel);
    return going ? STATUS_DONE : cli_fail(&error);
}

/* The run hangs up once it has saved and let go of its folder. */
static bool await_end(Channel *channel, Error *error)
{
    bool stopped = error_failed(error, "the run's process ended without a word; see 'nntui runs'");
    for (Event *event; (event = channel_receive_event(channel)) || !channel->ended;
         event_free(event)) {
        if (!event) {
            channel_wait(channel, 1);
        } else if (event->kind == EVENT_REPLY && !event->reply.ok) {
            error_set(error, ERROR_FAILED, "the run was not stopped: %s", event->reply.text);
            event_free(event);
            return false;
        } else if (event->kind == EVENT_END) {
            const EndEvent *end = &event->end;
            const char *trouble = end->unsaved ? end->unsaved : text_or_empty(end->text);
            stopped =
                !*trouble || error_failed(error, "the run has ended, but not well: %s", trouble);
        }
    }
    return stopped;
}

int command_stop(const Arguments *arguments)
{
    Error error;
    Channel channel = {.socket = -1};
    if (!reach(arguments->words[0], &channel, &error)) {
        return cli_fail(&error);
    }
    channel_send_request(&channel, &(Request){.command = "stop"});
    bool stopped = await_end(&channel, &error);
    channel_close(&channel);
    return stopped ? STATUS_DONE : cli_fail(&error);
}

/* The commands that open the screen. */
#include "cli/cli.h"

#include "run/channel.h"
#include "run/registry.h"
#include "ui/ui.h"

void cli_tell_screen(int socket, const Error *error)
{
    EndEvent end = {.reason = "error",
                    .text = error->text,
                    .bad_input = some_flag(status_for(error) == STATUS_USAGE)};
    Channel channel;
    channel_open(&channel, socket, 0);
    channel_send_event(&channel, &(Event){EVENT_END, .end = end});
    channel_close(&channel);
}

static int open_screen(const Arguments *arguments, UiRequest request)
{
    static const OptionKind passed[] = {OPTION_WEIGHTS,   OPTION_SAVE_WEIGHTS, OPTION_NAME,
                                        OPTION_RUN_DIR,   OPTION_TRACE,        OPTION_BUDGET,
                                        OPTION_CANDIDATES};
    Label flags[COUNT_OF(passed)];
    const char *words[2 * (COUNT_OF(passed) + SETTING_COUNT) + 1] = {0};
    int count = 0;
    for (int i = 0; i < COUNT_OF(passed); i++) {
        if (arguments->options[passed[i]]) {
            flags[i] = flag_for(options_table[passed[i]].name);
            words[count++] = flags[i].text;
            words[count++] = arguments->options[passed[i]];
        }
    }
    for (int i = 0; i < arguments->try_count; i++) {
        words[count++] = "--try";
        words[count++] = arguments->tries[i];
    }
    request.flags = arguments->flags;
    request.passed_on = words;
    request.ascii = arguments->options[OPTION_ASCII] != NULL;
    return ui_run(&request);
}

int command_screen(const Arguments *arguments)
{
    if (arguments->word_count == 0) {
        return open_screen(arguments, (UiRequest){.start = UI_SETUP});
    }
    if (arguments->json) {
        return command_train(arguments);
    }

    /* A mistake in the model is better read in the shell than on a screen that then closes. */
    Job job;
    Error error;
    if (!job_open(&job, arguments->words[0], arguments->words[1], &arguments->flags, &error)) {
        return cli_fail(&error);
    }
    job_free(&job);
    return open_screen(arguments, (UiRequest){.start = UI_TRAIN,
                                              .model = arguments->words[0],
                                              .dataset = arguments->words[1]});
}

static int open_on_run(const Arguments *arguments, UiStart start)
{
    RunInfo run;
    Error error;
    if (!run_find(&run, arguments->words[0], &error) &&
        (start != UI_ATTACH || !run_await(&run, arguments->words[0], &error))) {
        return cli_fail(&error);
    }
    run_info_free(&run);
    return open_screen(arguments, (UiRequest){.start = start, .run = run.path.text});
}

int command_attach(const Arguments *arguments)
{
    return open_on_run(arguments, UI_ATTACH);
}

int screen_resume(const Arguments *arguments)
{
    return open_on_run(arguments, UI_RESUME);
}

int screen_search(const Arguments *arguments)
{
    return open_screen(arguments, (UiRequest){.start = UI_SEARCH,
                                              .model = arguments->words[0],
                                              .dataset = arguments->words[1]});
}

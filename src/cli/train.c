/* train, resume and replay: this process becomes the run. */
#include "cli/cli.h"

#include "diagnose/diagnostics.h"
#include "run/follower.h"
#include "run/hub.h"

#include <unistd.h>

typedef bool Launcher(Launch *launch, const LaunchRequest *request, Error *error);

static int become_run(const Arguments *arguments, Launcher *launcher)
{
    static const NamedDiagnostic diagnostics[] = {{"ceilings", diagnostic_ceilings},
                                                  {"doctor", diagnostic_doctor},
                                                  {"batch_sweep", diagnostic_batch_sweep},
                                                  {"lr_sweep", diagnostic_lr_sweep},
                                                  {0}};
    Error error;
    double socket = -1;
    if (!arguments_number(arguments, OPTION_SCREEN_SOCKET, 3, 1000, &socket, &error)) {
        return cli_fail(&error);
    }
    HubOptions options = {socket >= 0       ? CONSOLE_SILENT
                          : arguments->json ? CONSOLE_JSON
                                            : CONSOLE_TEXT,
                          (int)socket, diagnostics, arguments->options[OPTION_TRACE]};
    LaunchRequest request = {
        .model = arguments->words[0],
        .dataset = arguments->words[1],
        .earlier_run = arguments->words[0],
        .flags = arguments->flags,
        .weights = arguments->options[OPTION_WEIGHTS],
        .save_weights = arguments->options[OPTION_SAVE_WEIGHTS],
        .name = arguments->options[OPTION_NAME],
        .run_dir = arguments->options[OPTION_RUN_DIR],
        .insist_on_gpu = socket < 0, /* a screen has already said why it is on the CPU */
    };

    hub_hold_signals();
    Ranks *ranks = NULL;
    if (!ranks_join(&ranks, &error)) {
        return cli_fail(&error);
    }
    if (ranks_own(ranks) > 0) {
        return follower_run(ranks, &request);
    }

    Launch *launch = NEW(Launch);
    int status = STATUS_DONE;
    if (launcher(launch, &request, &error)) {
        launch->job.ranks = ranks;
        status = hub_run(launch, options);
        ranks = launch->job.ranks; /* which it may have started itself */
    } else {
        status = cli_fail(&error);
        if (socket >= 0) {
            cli_tell_screen((int)socket, &error);
        }
    }
    launch_free(launch);
    free(launch);
    ranks_leave(ranks, status);
    return status;
}

int command_train(const Arguments *arguments)
{
    return become_run(arguments,
                      arguments->options[OPTION_CONTINUE] ? launch_continue : launch_new);
}

int command_resume(const Arguments *arguments)
{
    bool has_terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    if (has_terminal && !arguments->json && !arguments->options[OPTION_SCREEN_SOCKET]) {
        return screen_resume(arguments);
    }
    RunInfo run = {0};
    Error ignored;
    bool is_search = run_find(&run, arguments->words[0], &ignored) && run.is_unfinished_search;
    run_info_free(&run);
    return is_search ? search_resume(arguments) : become_run(arguments, launch_resume);
}

int command_replay(const Arguments *arguments)
{
    for (const Setting *setting = settings_table; setting < settings_table + SETTING_COUNT;
         setting++) {
        if (settings_is_given(&arguments->flags, setting) && !launch_may_change(setting)) {
            Error error;
            error_set(&error, ERROR_INPUT,
                      "a replay keeps the run's settings, so it takes --device, --devices and "
                      "--verify but not %s",
                      flag_for(setting->name).text);
            return cli_fail(&error);
        }
    }
    return become_run(arguments, launch_replay);
}

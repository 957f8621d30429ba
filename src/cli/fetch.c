#include "cli/cli.h"

#include "data/fetch.h"

#include <signal.h>

enum {
    RETRIES = 3,
    STALL_SECONDS = 30,
};

int command_fetch(const Arguments *arguments)
{
    /* A signal takes effect once what was half downloaded has been removed. */
    sigset_t held;
    sigemptyset(&held);
    sigaddset(&held, SIGINT);
    sigaddset(&held, SIGTERM);
    sigaddset(&held, SIGHUP);
    sigprocmask(SIG_BLOCK, &held, NULL);

    FetchRequest request = {.name = arguments->words[0],
                            .mirror = arguments->options[OPTION_FROM],
                            .retries = RETRIES,
                            .stall_seconds = STALL_SECONDS,
                            .progress = cli_progress()};
    Path folder;
    Error error;
    bool fetched = fetch_dataset(&request, &folder, &error);
    sigprocmask(SIG_UNBLOCK, &held, NULL);
    if (!fetched) {
        return cli_fail(&error);
    }
    cli_clear_progress();
    puts(folder.text);
    return STATUS_DONE;
}

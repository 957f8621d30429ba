#include "cli/cli.h"

#include "data/fetch.h"

#include <signal.h>

int command_fetch(const Arguments *arguments)
{
    /* A signal takes effect once what was half downloaded has been removed. */
    sigset_t held;
    sigemptyset(&held);
    sigaddset(&held, SIGINT);
    sigaddset(&held, SIGTERM);
    sigaddset(&held, SIGHUP);
    sigprocmask(SIG_BLOCK, &held, NULL);

    Progress progress = cli_progress();
    Path folder;
    Error error;
    bool fetched = fetch_dataset(arguments->words[0], arguments->options[OPTION_FROM], &progress,
                                 &folder, &error);
    sigprocmask(SIG_UNBLOCK, &held, NULL);
    if (!fetched) {
        return cli_fail(&error);
    }
    puts(folder.text);
    return STATUS_DONE;
}

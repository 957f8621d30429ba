/* remove: every run is checked before any is deleted. */
#include "cli/cli.h"

#include "run/removal.h"

#include <string.h>
#include <unistd.h>

typedef struct {
    RunInfo *items;
    int count;
} RunList;

static bool add_run(RunList *runs, const char *name, Error *error)
{
    RunInfo run;
    if (!run_find_removable(&run, name, error)) {
        return false;
    }
    for (int i = 0; i < runs->count; i++) {
        if (text_equal(runs->items[i].path.text, run.path.text)) {
            run_info_free(&run);
            return true;
        }
    }
    *APPEND(runs->items, runs->count) = run;
    return true;
}

static bool user_agrees(RunList runs)
{
    for (const RunInfo *run = runs.items; run < runs.items + runs.count; run++) {
        fprintf(stderr, "%s: %s, %s steps, in %s\n", run->name, run->state,
                text_count(run->status.step).text, text_shown(run->path.text).text);
    }
    fprintf(stderr, "Delete %s, with %s checkpoints? [y/N] ",
            runs.count == 1 ? "this run" : text_label("these %d runs", runs.count).text,
            runs.count == 1 ? "its" : "their");
    Label answer;
    if (!fgets(answer.text, sizeof answer.text, stdin)) {
        fputc('\n', stderr);
        return false;
    }
    answer.text[strcspn(answer.text, " \r\n")] = '\0';
    return text_same_name(answer.text, "y") || text_same_name(answer.text, "yes");
}

static int remove_all(RunList runs)
{
    int status = STATUS_DONE;
    for (const RunInfo *run = runs.items; run < runs.items + runs.count; run++) {
        Error error;
        if (!run_remove(run, &error)) {
            status = cli_fail(&error);
        } else if (file_exists(run->path.text)) {
            printf("removed %s; %s stays, with any other files in it\n", run->name,
                   text_shown(run->path.text).text);
        } else {
            printf("removed %s\n", run->name);
        }
    }
    return status;
}

int command_remove(const Arguments *arguments)
{
    RunList runs = {0};
    Error error;
    bool goes_on = true;
    for (int i = 0; goes_on && i < arguments->word_count; i++) {
        goes_on = add_run(&runs, arguments->words[i], &error);
    }
    bool asks = isatty(STDIN_FILENO) && !arguments->options[OPTION_YES];
    goes_on =
        goes_on && (!asks || user_agrees(runs) || error_failed(&error, "nothing was deleted"));
    int status = goes_on ? remove_all(runs) : cli_fail(&error);
    runs_free(runs.items, runs.count);
    return status;
}

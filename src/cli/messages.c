/* How commands speak: results on standard output, everything else on standard error. */
#include "cli/cli.h"

#include "base/clock.h"

#include <string.h>
#include <unistd.h>

#define PROGRESS_SECONDS 0.2

static bool progress_is_shown;
static double next_progress_at;

void cli_clear_progress(void)
{
    if (progress_is_shown) {
        fputs("\r\033[K", stderr);
        progress_is_shown = false;
    }
}

static bool show_progress(void *listener, const char *activity, double share)
{
    (void)listener;
    double now = clock_now();
    if (now >= next_progress_at) {
        next_progress_at = now + PROGRESS_SECONDS;
        if (isatty(STDERR_FILENO)) {
            fprintf(stderr, "\r%3.0f%% %.70s\033[K", 100 * share, activity);
            progress_is_shown = true;
        }
    }
    return true;
}

static void show_notice(void *listener, const char *text)
{
    (void)listener;
    cli_clear_progress();
    fprintf(stderr, "nntui: %s\n", text);
}

static void show_fallback(void *listener, const char *text)
{
    (void)listener;
    cli_clear_progress();
    fprintf(stderr, "nntui: warning: %s\n", text);
}

Progress cli_progress(void)
{
    next_progress_at = clock_now() + PROGRESS_SECONDS;
    return (Progress){.report = show_progress, .notice = show_notice, .fallback = show_fallback};
}

int cli_fail(const Error *error)
{
    /* A file that changed while it was read explains whatever else went wrong. */
    Error rewritten;
    error = file_mappings_are_intact(&rewritten) ? error : &rewritten;
    show_notice(NULL, error->text);
    for (const char *line = error->lines; *line; line += strcspn(line, "\n") + 1) {
        fprintf(stderr, "  %.*s\n", (int)strcspn(line, "\n"), line);
    }
    return status_for(error);
}

void cli_print(const Event *event)
{
    cli_clear_progress();
    event_print(event, stdout);
}

#include "run/console.h"

#include "base/clock.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    BAR_WIDTH = 20
};

#define BAR_SECONDS 0.2

void console_open(Console *console, ConsoleKind kind)
{
    *console = (Console){.kind = kind,
                         .has_bar = kind == CONSOLE_TEXT && isatty(STDOUT_FILENO),
                         .share_at_start = -1};
}

/* Call straight after writing, while errno still holds the cause. */
static void check_output(Console *console)
{
    if (ferror(stdout) && console->kind != CONSOLE_SILENT) {
        /* A terminal that has hung up is no reason to stop; a reader that has had enough is. */
        console->pipe_is_broken = errno == EPIPE;
        console->failure = errno == EPIPE || errno == EIO ? 0 : errno;
        console->kind = CONSOLE_SILENT;
        console->has_bar = false;
    }
}

static void flush(Console *console)
{
    fflush(stdout);
    check_output(console);
}

void console_hide_bar(Console *console)
{
    if (console->bar_is_shown) {
        fputs("\r\033[K", stdout);
        flush(console);
        console->bar_is_shown = false;
    }
}

static void show_bar(Console *console, double share, const char *text)
{
    struct pollfd terminal = {STDOUT_FILENO, POLLOUT, 0};
    if (!console->has_bar || poll(&terminal, 1, 0) <= 0) {
        return;
    }
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);

    Phrase line;
    int filled = (int)(fmin(fmax(share, 0), 1) * BAR_WIDTH);
    TEXT_FORMAT(line.text, "[%.*s%*s] %3.0f%%  %s", filled,
                "====================", BAR_WIDTH - filled, "", 100 * fmin(share, 1), text);
    printf("\r%.*s\033[K", size.ws_col > 0 ? size.ws_col - 1 : 79, line.text);
    flush(console);
    console->bar_is_shown = true;
}

static void announce(Console *console, const json_t *start)
{
    const json_t *settings = json_object_get(start, "settings");
    console->epochs =
        record_integer(settings, "steps") > 0 ? 0 : record_integer(settings, "epochs");
    console->started_at = clock_now();
    TEXT_COPY(console->run_folder, record_text(start, "run_dir"));

    fprintf(stderr, "%s (%s parameters) on %s%s: %s samples, %s to validate; %s, %s mode, %s\n",
            record_text(start, "model"), text_count(record_integer(start, "params")).text,
            record_text(start, "dataset"), record_flag(start, "synthetic") ? " (synthetic)" : "",
            text_count(record_integer(start, "train_samples")).text,
            text_count(record_integer(start, "val_samples")).text, record_text(start, "device"),
            record_text(start, "mode"), record_text(start, "precision"));
    if (*record_text(start, "why_no_gpu")) {
        fprintf(stderr, "on the CPU: %s\n", record_text(start, "why_no_gpu"));
    }
}

static void describe(Console *console, const json_t *record)
{
    long long step = record_integer(record, "step");
    if (record_is(record, "start")) {
        announce(console, record);
    } else if (record_is(record, "epoch")) {
        Label planned =
            console->epochs ? text_label("/%lld", (long long)console->epochs) : (Label){""};
        printf("epoch %lld%s  %s  %s\n", (long long)record_integer(record, "epoch"), planned.text,
               epoch_summary(record).text, text_duration(record_number(record, "seconds")).text);
    } else if (record_is(record, "edit")) {
        const json_t *value = json_object_get(record, "value");
        fprintf(stderr, "from step %lld: %s = %s\n", step, record_text(record, "key"),
                setting_text_of_value(value).text);
        console->epochs = text_equal(record_text(record, "key"), "epochs")
                              ? json_integer_value(value)
                              : console->epochs;
    } else if (record_is(record, "resume") || record_is(record, "rewind")) {
        fprintf(stderr, "going on from step %lld\n", step);
    } else if (record_is(record, "end") && !text_equal(record_text(record, "reason"), "error") &&
               console->started_at > 0) {
        fprintf(stderr, "%s after %s steps in %s%s%s\n", record_text(record, "reason"),
                text_count(record_integer(record, "steps")).text,
                text_duration(clock_now() - console->started_at).text,
                *console->run_folder ? "; the run is in " : "", console->run_folder);
    }
}

void console_add(Console *console, const json_t *record)
{
    if (record_is(record, "progress")) {
        show_bar(console, record_number(record, "share"), record_text(record, "activity"));
        console->next_bar_at = clock_now() + BAR_SECONDS;
        return;
    }
    console_hide_bar(console);
    bool is_notice = record_is(record, "notice");
    const char *level = record_text(record, "level");
    if (console->kind == CONSOLE_JSON) {
        record_print(record, stdout);
    } else if (console->kind == CONSOLE_TEXT) {
        describe(console, record);
    }
    check_output(console);
    if (is_notice && (console->kind == CONSOLE_TEXT ||
                      (console->kind == CONSOLE_JSON && !text_equal(level, "info")))) {
        fprintf(stderr, "nntui: %s%s\n", text_equal(level, "warning") ? "warning: " : "",
                record_text(record, "text"));
    }
    if (record_is(record, "end")) {
        console->has_bar = false;
        flush(console);
    }
}

void console_add_steps(Console *console, const StepTally *steps)
{
    if (console->kind == CONSOLE_JSON) {
        json_t *record = tally_record(steps);
        record_print(record, stdout);
        check_output(console);
        json_decref(record);
    }
    tally_add(&console->recent, steps);
    console->share_at_start =
        console->share_at_start < 0 ? steps->share_done : console->share_at_start;
}

void console_tick(Console *console, double now)
{
    const StepTally *recent = &console->recent;
    if (console->has_bar && recent->count > 0 && now >= console->next_bar_at) {
        double left = (now - console->started_at) * (1 - recent->share_done) /
                      (recent->share_done - console->share_at_start);
        Phrase text;
        TEXT_FORMAT(text.text, "epoch %lld  loss %s  %s samples/s  %s left",
                    (long long)recent->epoch,
                    text_measure(recent->loss_sum / (double)recent->count).text,
                    text_scaled((double)recent->samples / recent->seconds).text,
                    text_duration(ceil(left)).text);
        show_bar(console, recent->share_done, text.text);
        console->recent.count = 0;
        console->next_bar_at = now + BAR_SECONDS;
    }
    if (console->kind != CONSOLE_SILENT) {
        flush(console);
    }
}

/* nntui selftest: every op, and then whole models, on this device against the reference. */
#include "cli/cli.h"

#include "diagnose/selftest.h"
#include "graph/cases.h"

#include <string.h>

enum {
    NAME_WIDTH = 28,
    CELL_WIDTH = 11,
};

typedef struct {
    const Arguments *arguments;
    Device device;
    int checks;
    int failures;
} Tally;

/* One of an op's cases, or else a whole model. */
typedef struct {
    Label name;
    const OpType *op;
    const OpCase *op_case;
    const SelftestCase *model;
} Row;

/* Unless a flag narrows them, every mode runs in every precision that the device has. */
static bool wants_precision(const Tally *tally, int precision)
{
    const Settings *flags = &tally->arguments->flags;
    return settings_given(flags, "precision") && flags->precision != PRECISION_AUTO
               ? flags->precision == precision
               : device_has_precision(&tally->device, (Precision)precision);
}

static bool wants_mode(const Tally *tally, int mode)
{
    const Settings *flags = &tally->arguments->flags;
    return !settings_given(flags, "mode") || flags->mode == mode;
}

static void print_heading(const Tally *tally)
{
    printf("Relative error against the double-precision reference on %s (%s)\n\n%-*s",
           tally->device.id, tally->device.name, NAME_WIDTH, "case");
    for (int precision = 0; precision < PRECISION_AUTO; precision++) {
        if (wants_precision(tally, precision)) {
            printf("%*s", CELL_WIDTH, precision_names[precision]);
        }
    }
    printf("\n");
}

static void print_record(const Tally *tally, const char *name, const Settings *settings,
                         const Discrepancy *worst)
{
    SelftestEvent check = {
        .name = name,
        .device = tally->device.id,
        .mode = mode_names[settings->mode],
        .precision = precision_names[settings->precision],
        .passed = discrepancy_is_tolerable(worst),
        .error = worst->error,
        .tolerance = worst->tolerance,
        .subject = worst->subject.text,
    };
    cli_print(&(Event){EVENT_SELFTEST, .selftest = check});
}

/* A check that cannot run is a failure like any other, with the cause as its subject. */
static Discrepancy run_check(Tally *tally, SelftestRun *run, const Row *row)
{
    const Settings *settings = &run->job.settings;
    Discrepancy worst;
    Error error;
    bool ran = row->op ? selftest_check_op(run, row->op, &worst, &error)
                       : selftest_check(run, &worst, &error);
    if (!ran) {
        worst = (Discrepancy){.error = INFINITY};
        TEXT_COPY(worst.subject.text, error.text);
    }
    tally->checks++;
    if (!discrepancy_is_tolerable(&worst)) {
        tally->failures++;
        fprintf(stderr, "nntui: %s, %s, %s mode: %s (off by %.1e; %.1e is allowed)\n",
                row->name.text, precision_names[settings->precision], mode_names[settings->mode],
                worst.subject.text, worst.error, worst.tolerance);
    }
    if (tally->arguments->json) {
        print_record(tally, row->name.text, settings, &worst);
    }
    return worst;
}

static Label run_modes(Tally *tally, SelftestRun *run, const Row *row)
{
    int failures = tally->failures;
    double largest = 0;
    for (int mode = MODE_DEFAULT; mode <= MODE_DETERMINISTIC; mode++) {
        if (wants_mode(tally, mode)) {
            run->job.settings.mode = mode;
            largest = fmax(largest, run_check(tally, run, row).error);
        }
    }
    return tally->failures > failures ? text_label("FAILED") : text_label("%.1e", largest);
}

static void run_precisions(Tally *tally, SelftestRun *run, const Row *row)
{
    Label line = text_label("%-*s", NAME_WIDTH, row->name.text);
    for (int precision = 0; precision < PRECISION_AUTO; precision++) {
        if (wants_precision(tally, precision)) {
            run->job.settings.precision = precision;
            bool applies = (row->op || precision == PRECISION_FP32) &&
                           device_runs(&tally->device, &run->job.model, (Precision)precision);
            TEXT_APPEND(line.text, "%*s", CELL_WIDTH,
                        applies ? run_modes(tally, run, row).text : "n/a");
        }
    }
    if (!tally->arguments->json) {
        printf("%s\n", line.text);
        fflush(stdout);
    }
}

/* The flags that say where and how to compute. Any other would change the cases. */
static Settings device_flags(const Settings *flags)
{
    static const char *const names[] = {"device", "precision", "threads",  "graph",
                                        "sync",   "seed",      "data_path"};
    Settings kept = settings_default();
    for (int i = 0; i < COUNT_OF(names); i++) {
        const Setting *setting = setting_find(names[i], NULL);
        Error ignored;
        if (settings_is_given(flags, setting)) {
            settings_set(&kept, setting, settings_text(flags, setting).text, &ignored);
        }
    }
    return kept;
}

static bool run_case(Tally *tally, const Row *row, Error *error)
{
    if (tally->arguments->word_count > 0 &&
        !strcasestr(row->name.text, tally->arguments->words[0])) {
        return true;
    }
    Settings flags = device_flags(&tally->arguments->flags);
    SelftestRun *run = NEW(SelftestRun);
    bool opened = row->op ? selftest_open_op(run, row->op_case, &flags, error)
                          : selftest_open(run, row->model, &flags, error);
    if (opened) {
        tally->device = run->engine.backend->device;
        if (tally->checks == 0 && !tally->arguments->json) {
            print_heading(tally);
        }
        run_precisions(tally, run, row);
    }
    selftest_close(run);
    free(run);
    return opened;
}

static bool run_ops(Tally *tally, Error *error)
{
    for (const OpType *const *op = ALL_OPS; *op; op++) {
        for (const OpCase *test = (*op)->cases; test && test->name; test++) {
            if (!run_case(tally, &(Row){selftest_op_name(*op, test), *op, .op_case = test},
                          error)) {
                return false;
            }
        }
    }
    return true;
}

static bool run_models(Tally *tally, Error *error)
{
    for (int i = 0; wants_precision(tally, PRECISION_FP32) && i < selftest_case_count; i++) {
        const SelftestCase *test = &selftest_cases[i];
        if (!run_case(tally, &(Row){text_label("%s", test->name), .model = test}, error)) {
            return false;
        }
    }
    return true;
}

int command_selftest(const Arguments *arguments)
{
    Tally tally = {.arguments = arguments};
    Error error;
    if (!run_ops(&tally, &error) || !run_models(&tally, &error)) {
        return cli_fail(&error);
    }
    if (tally.checks == 0 && arguments->word_count > 0) {
        error_set(&error, ERROR_INPUT, "no check has '%s' in its name", arguments->words[0]);
        return cli_fail(&error);
    }
    if (!arguments->json) {
        printf("\n%d of %d checks passed.\n", tally.checks - tally.failures, tally.checks);
    }
    return tally.failures > 0 ? STATUS_FAILED : STATUS_DONE;
}

#include "cli/cli.h"

#include "diagnose/compare.h"
#include "train/events.h"

enum {
    SHOWN_ROWS = 8
};

static SettingText shown(const json_t *value)
{
    SettingText text = setting_text_of_value(value);
    text_make_printable(text.text);
    return text;
}

static void print_differences(const DifferenceList *list, const char *title, int limit)
{
    for (int i = 0; i < list->count && i < limit; i++) {
        const Difference *row = &list->items[i];
        printf("%s  %s: %s -> %s\n", i ? "" : title, text_shown(row->what).text, shown(row->a).text,
               shown(row->b).text);
    }
    if (list->count > limit) {
        printf("  and %d more, which --json lists\n", list->count - limit);
    }
}

static void print_changes(const TimeChangeList *list, const char *title)
{
    for (int i = 0; i < list->count && i < SHOWN_ROWS; i++) {
        const TimeChange *row = &list->items[i];
        printf("%s  %s %9.3f -> %9.3f ms  %+9.3f\n", i ? "" : title,
               text_column(row->name, 24).text, row->a_ms, row->b_ms, row->b_ms - row->a_ms);
    }
}

static void print_interval(const CompareEvent *comparison)
{
    double low = comparison->slower_percent_low.value;
    double high = comparison->slower_percent_high.value;
    if (comparison->slower_percent_low.is_present) {
        printf("  95%% interval: %+.1f%% to %+.1f%%%s\n", low, high,
               low <= 0 && high >= 0 ? ", so the change is within the noise" : "");
    } else {
        printf("  no interval: one of them has too few timed steps, or is from an older version\n");
    }
}

/* ---- Quality ---- */

#define QUALITY_FORMAT "  %-14s %10s -> %10s%s\n"

static bool is_validated(const EpochEvent *epoch)
{
    return epoch && epoch->val_loss.is_present;
}

static bool losses_differ(const CompareEvent *comparison)
{
    static const char *const keys[] = {"loss", "class_weights", "target_transform", NULL};
    bool differ = comparison->a_basis->is_standardised != comparison->b_basis->is_standardised;
    for (int i = 0; i < comparison->differences.count; i++) {
        differ |= text_find_name(keys, comparison->differences.items[i].what) >= 0;
    }
    return differ;
}

static void print_losses(const CompareEvent *comparison)
{
    const char *note = losses_differ(comparison)              ? "  not the same loss"
                       : comparison->a_basis->is_standardised ? "  on standardised targets"
                                                              : "";
    printf(QUALITY_FORMAT, "val_loss", text_measure(comparison->a_epoch->val_loss.value).text,
           text_measure(comparison->b_epoch->val_loss.value).text, note);
}

static void print_score(const CompareEvent *comparison, ScoreKind kind)
{
    Scores a_scores = epoch_scores(comparison->a_epoch);
    Scores b_scores = epoch_scores(comparison->b_epoch);
    NamedScore a = scores_get(&a_scores, kind);
    NamedScore b = scores_get(&b_scores, kind);
    if (!a.name && !b.name) {
        return;
    }
    Label a_guess = score_text(scores_get(comparison->a_basis->baseline, kind));
    Label b_guess = score_text(scores_get(comparison->b_basis->baseline, kind));
    Phrase note = {""};
    if (!text_equal(a_guess.text, b_guess.text)) {
        TEXT_FORMAT(note.text, "  guessing gives %s -> %s", a_guess.text, b_guess.text);
    } else if (scores_get(comparison->a_basis->baseline, kind).name) {
        TEXT_FORMAT(note.text, "  guessing gives %s", a_guess.text);
    }
    Label a_subject = score_subject(a, comparison->a_basis->f1_class);
    Label b_subject = score_subject(b, comparison->b_basis->f1_class);
    if (text_equal(a_subject.text, b_subject.text)) {
        TEXT_APPEND(note.text, "%s%s", *a_subject.text ? "; both are" : "", a_subject.text);
    } else if (*a_subject.text && *b_subject.text) {
        TEXT_APPEND(note.text, "; the first is%s, the second%s", a_subject.text, b_subject.text);
    }
    printf(QUALITY_FORMAT, text_label("val_%s", a.name ? a.name : b.name).text, score_text(a).text,
           score_text(b).text, note.text);
}

static void print_cautions(const CompareEvent *comparison)
{
    bool a_tests = comparison->a_basis->is_test_set;
    bool b_tests = comparison->b_basis->is_test_set;
    if (comparison->same_validation.is_present && !comparison->same_validation.value) {
        printf("  their validation samples or targets differ, so these do not compare directly\n");
    }
    if (a_tests || b_tests) {
        const char *which = !b_tests ? "the first is" : !a_tests ? "the second is" : "both are";
        printf("  %s on " TEST_SET_CAUTION "\n", which);
    }
}

static void print_quality(const CompareEvent *comparison)
{
    if (!is_validated(comparison->a_epoch) || !is_validated(comparison->b_epoch)) {
        if (is_validated(comparison->a_epoch) || is_validated(comparison->b_epoch)) {
            printf("Only the %s has validation scores.\n",
                   is_validated(comparison->a_epoch) ? "first" : "second");
        }
        return;
    }
    printf("Quality of the kept weights (%s -> %s):\n", scores_place(comparison->a_epoch).text,
           scores_place(comparison->b_epoch).text);
    print_losses(comparison);
    for (ScoreKind kind = 0; kind < SCORE_KIND_COUNT; kind++) {
        print_score(comparison, kind);
    }
    print_cautions(comparison);
}

/* ---- The command ---- */

static void print_comparison(const CompareEvent *comparison)
{
    double slower = comparison->slower_percent;
    print_differences(&comparison->unlike,
                      "These are not alike, so their step times do not compare directly:\n",
                      INT_MAX);
    printf(
        "The second takes %.1f%% %s time for each sample: %s -> %s ms a step, %s -> %s samples/s\n",
        fabs(slower), slower > 0 ? "more" : "less", text_measure(comparison->a_step_ms).text,
        text_measure(comparison->b_step_ms).text, text_measure(comparison->a_samples_per_s).text,
        text_measure(comparison->b_samples_per_s).text);
    print_interval(comparison);
    print_quality(comparison);
    print_differences(&comparison->differences, "Settings and versions that differ:\n", INT_MAX);
    print_differences(&comparison->algorithms, "Algorithms that differ:\n", SHOWN_ROWS);
    print_changes(&comparison->phases, "By phase:\n");
    print_changes(&comparison->layers, "By layer, the largest changes:\n");
}

/* The same configuration in the other file, or failing that the one in the same place. */
static const BenchEvent *counterpart(const BenchEvent *measurement, int position,
                                     const EventList *others)
{
    for (int i = 0; i < others->count; i++) {
        if (measurements_are_alike(measurement, &others->items[i]->bench)) {
            return &others->items[i]->bench;
        }
    }
    return &others->items[smaller(position, others->count - 1)]->bench;
}

static void print_configuration(const BenchEvent *measurement, bool is_first)
{
    printf("%s%s mode, %s, batch %lld\n", is_first ? "" : "\n", text_shown(measurement->mode).text,
           text_shown(measurement->precision).text, (long long)measurement->batch_size);
}

int command_compare(const Arguments *arguments)
{
    Error error;
    double limit = INFINITY;
    EventList first = {0};
    EventList second = {0};
    bool loaded = arguments_number(arguments, OPTION_FAIL_ABOVE, 0, 1e9, &limit, &error) &&
                  measurements_load(&first, arguments->words[0], &error) &&
                  measurements_load(&second, arguments->words[1], &error);
    int status = loaded ? STATUS_DONE : cli_fail(&error);

    for (int i = 0; loaded && i < first.count; i++) {
        const BenchEvent *measurement = &first.items[i]->bench;
        Event *event = measurements_compare(measurement, counterpart(measurement, i, &second));
        if (arguments->json) {
            cli_print(event);
        } else {
            if (first.count > 1) {
                print_configuration(measurement, i == 0);
            }
            print_comparison(&event->compare);
        }
        if (event->compare.slower_percent > limit) {
            fprintf(stderr, "nntui: the second is slower by %.1f%%, above the limit of %g%%\n",
                    event->compare.slower_percent, limit);
            status = STATUS_FAILED;
        }
        event_free(event);
    }
    event_list_free(&first);
    event_list_free(&second);
    return status;
}

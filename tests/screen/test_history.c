/* A run's history: bounded, true to spikes and branches, and fair to edits. */
#include "support.h"

#include <math.h>

static void add_step(Series *series, int64_t step, double value)
{
    series_add(series, (Span){step, step, value, value, value, false});
}

TEST(a_spike_survives_ten_million_steps)
{
    enum {
        STEPS = 10000000,
        SPIKE = 123457
    };
    Series *series = NEW(Series);
    for (int64_t step = 1; step <= STEPS; step++) {
        add_step(series, step, step == SPIKE ? 50 : 1);
    }

    int64_t next = 1;
    for (const Span *span = series->spans; span < series->spans + series->count; span++) {
        assert_int_equal(span->first, next);
        assert_true(span->last - span->first < STEPS / 500);
        assert_true(span->high == (span->first <= SPIKE && SPIKE <= span->last ? 50 : 1));
        next = span->last + 1;
    }
    assert_int_equal(next, STEPS + 1);
    assert_int_equal(series_nearest(series, STEPS - 1000)->first, STEPS - 1000);
    free(series);
}

TEST(endless_rewinds_stay_bounded_and_keep_the_present_branch)
{
    Series *series = NEW(Series);
    for (int64_t step = 1; step <= 5000; step++) {
        add_step(series, step, 1);
        add_step(series, step + 1, 9);
        series_abandon_after(series, step);
    }
    int64_t next = 1;
    for (const Span *span = series->spans; span < series->spans + series->count; span++) {
        if (!span->abandoned) {
            assert_int_equal(span->first, next);
            assert_true(span->high == 1);
            next = span->last + 1;
        }
    }
    assert_int_equal(next, 5001);
    free(series);
}

static History *edited_history(void)
{
    History *history = history_new();
    for (int step = 1; step <= 10; step++) {
        feed_step(history, step, 2, 1000);
    }
    feed(history, "{'event':'edit','step':11,'key':'batch_size','value':128,'previous':64,"
                  "'rewinds_to':10}");
    for (int step = 11; step <= 20; step++) {
        feed_step(history, step, 1, step <= 12 ? 10 : 2000);
    }
    return history;
}

TEST(an_edit_is_measured_without_its_warm_up)
{
    History *history = edited_history();
    assert_int_equal(history->settings.batch_size, 128);
    assert_int_equal(history->rewinds_to, 10);
    assert_float_equal(stretch_speed(history->edits[0].before), 1000, 0.01);
    assert_float_equal(stretch_speed(history->edits[0].after), 2000, 0.01);
    assert_float_equal(stretch_loss(history->edits[0].before), 2, 1e-6);
    assert_float_equal(stretch_loss(history->edits[0].after), 1, 1e-6);
    assert_float_equal(stretch_speed(history->recent), 2000, 0.01);
    history_free(history);
}

TEST(a_rewind_abandons_later_steps_and_edits)
{
    History *history = edited_history();
    feed(history, "{'event':'rewind','step':10,'branch':1}");
    feed_step(history, 11, 7, 1000);
    assert_int_equal(history->step, 11);
    assert_int_equal(history->furthest_step, 20);
    assert_true(history->edits[0].abandoned && history->rewinds_to < 0);
    assert_int_equal(history->series[SERIES_LOSS].count, 21);
    assert_true(series_nearest(&history->series[SERIES_LOSS], 20)->mean == 7);
    history_free(history);
}

TEST(a_rewind_takes_back_the_epoch_the_rate_and_the_loss_scale)
{
    History *history = history_new();
    feed(history, "{'event':'step','step':8,'epoch':1,'progress':0.25,'lr':0.5}");
    feed(history, "{'event':'step','step':24,'epoch':3,'progress':0.75,'lr':0.1,'loss_scale':64}");
    feed(history, "{'event':'rewind','step':8,'branch':1,'epoch':1,'progress':0.25}");
    const StepEvent *shown = &history->latest.step;
    assert_int_equal(shown->epoch, 1);
    assert_true(shown->progress == 0.25 && shown->lr == 0.5);
    assert_false(shown->loss_scale.is_present);
    history_free(history);
}

TEST(edits_and_log_lines_are_bounded)
{
    History *history = history_new();
    for (int i = 1; i <= 2 * HISTORY_LINES; i++) {
        feed(history, "{'event':'edit','step':%d,'key':'epochs','value':%d,'previous':1}", i, i);
    }
    assert_int_equal(history->edits[HISTORY_EDITS - 1].number, 2 * HISTORY_LINES);
    assert_string_equal(history_line(history, 0)->text, "epochs 1 → 1000");
    assert_null(history_line(history, HISTORY_LINES));
    history_free(history);
}

TEST(odd_records_do_no_harm)
{
    History *history = history_new();
    feed(history, "{}");
    feed(history, "{'event':'step','step':'x','loss':null,'count':-4}");
    feed(history, "{'event':'step','step':9223372036854775807,'loss':null}");
    feed(history, "{'event':'edit','key':7}");
    feed(history, "{'event':'rewind','step':-1,'settings':[]}");
    assert_int_equal(history->series[SERIES_LOSS].count, 0);
    assert_true(isnan(history_seconds_left(history)));
    history_free(history);
}

TEST(merged_speeds_are_samples_over_time)
{
    History *history = history_new();
    for (int step = 1; step <= 4 * SERIES_CAPACITY; step++) {
        feed_step(history, step, 1, step % 2 ? 100 : 10000);
    }
    const Span *oldest = &history->series[SERIES_SPEED].spans[0];
    assert_true(oldest->last > oldest->first && oldest->mean < 300);
    history_free(history);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_spike_survives_ten_million_steps),
        cmocka_unit_test(endless_rewinds_stay_bounded_and_keep_the_present_branch),
        cmocka_unit_test(an_edit_is_measured_without_its_warm_up),
        cmocka_unit_test(a_rewind_abandons_later_steps_and_edits),
        cmocka_unit_test(a_rewind_takes_back_the_epoch_the_rate_and_the_loss_scale),
        cmocka_unit_test(edits_and_log_lines_are_bounded),
        cmocka_unit_test(odd_records_do_no_harm),
        cmocka_unit_test(merged_speeds_are_samples_over_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

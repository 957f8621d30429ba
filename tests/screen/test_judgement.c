/* The screen claims no more than it has measured, and says why a run ended. */
#include "support.h"

#include "diagnose/doctor.h"
#include "ui/actions.h"

#include <locale.h>
#include <math.h>

enum {
    STEPS = 60, /* of about 64 ms, so over three seconds */
    TRIALS = 200,
    RATES = 48,
};

static unsigned short random_state[3];

/* From 1 - reach to 1 + reach. */
static double jitter(double reach)
{
    return 1 + reach * (2 * erand48(random_state) - 1);
}

static bool view_shows(App *app, Place view, int width, const wchar_t *text)
{
    Canvas canvas = {0};
    draw(&canvas, app, view, width, width * 3 / 10);
    bool is_shown = shows(&canvas, text);
    canvas_free(&canvas);
    return is_shown;
}

typedef struct {
    double loss;
    double speed;
    double fall; /* of the loss's logarithm, at each step */
} Course;

static void add_steps(History *history, int count, Course course)
{
    for (int i = 0; i < count; i++) {
        int64_t step = history->step + 1;
        double speed = course.speed * jitter(0.3);
        StepEvent event = {.step = step,
                           .loss = course.loss * exp(-course.fall * (double)step) * jitter(0.3),
                           .samples_per_s = speed,
                           .step_ms = 64 * course.speed / speed};
        history_add(history, &(Event){EVENT_STEP, .step = event});
    }
}

static void edit(History *history, const char *key)
{
    feed(history, "{'event':'edit','step':%d,'key':'%s','value':2,'previous':1}",
         (int)history->step + 1, key);
}

/* In how many of the trials each is credited. */
typedef struct {
    int speed;
    int loss;
} Credits;

static Credits credits_for(const char *key, Course before, Course after)
{
    Credits credits = {0};
    History *history = history_new();
    for (int trial = 0; trial < TRIALS; trial++) {
        feed(history, "{'event':'rewind','step':0}");
        history->series[SERIES_LOSS].count = 0;
        add_steps(history, STEPS, before);
        edit(history, key);
        add_steps(history, STEPS, after);
        const Edit *last = &history->edits[history->edit_count - 1];
        assert_int_equal(last->verdict, VERDICT_MEASURED);
        credits.speed += last->effects.speed;
        credits.loss += last->effects.loss;
    }
    history_free(history);
    return credits;
}

TEST(noise_and_a_falling_loss_earn_no_credit)
{
    for (int slope = 0; slope < 2; slope++) {
        Course course = {1, 1000, 0.01 * slope};
        Credits credits = credits_for("batch_size", course, course);
        assert_in_range(credits.speed, 0, TRIALS / 30);
        assert_in_range(credits.loss, 0, TRIALS / 30);
    }
}

TEST(a_real_change_is_credited_to_a_setting_that_can_cause_it)
{
    Course before = {1, 1000, 0};
    Course after = {2, 1500, 0};
    Credits both = credits_for("batch_size", before, after);
    assert_true(both.speed == TRIALS && both.loss > TRIALS * 9 / 10);
    Credits rate = credits_for("lr", before, after);
    assert_true(rate.speed == 0 && rate.loss > TRIALS * 9 / 10);
    Credits threads = credits_for("threads", before, after);
    assert_true(threads.speed == TRIALS && threads.loss == 0);
}

TEST(edits_say_what_is_known_of_them)
{
    App *app = app_on_run();
    History *history = app->link->history;
    feed(history, "{'event':'start'}");
    add_steps(history, STEPS, (Course){1, 1000, 0});
    edit(history, "threads");
    add_steps(history, 3, (Course){1, 2000, 0});
    edit(history, "lr");
    edit(history, "patience");
    add_steps(history, STEPS, (Course){1, 2000, 0});
    edit(history, "lr");
    add_steps(history, STEPS, (Course){1, 4000, 0});
    edit(history, "batch_size");
    assert_true(view_shows(app, VIEW_OVERVIEW, 160, L"1 threads 1→2: measured with the next"));
    assert_true(view_shows(app, VIEW_OVERVIEW, 160, L"2 lr 1→2, with all from 1: "));
    assert_true(view_shows(app, VIEW_OVERVIEW, 160, L" samples/s (+"));
    assert_true(view_shows(app, VIEW_OVERVIEW, 160, L"3 patience 1→2  "));
    assert_true(view_shows(app, VIEW_OVERVIEW, 160, L"4 lr 1→2: no change beyond the noise"));
    assert_true(view_shows(app, VIEW_OVERVIEW, 160, L"5 batch_size 1→2: too few steps to tell"));
    app_delete(app);
}

/* The loss dips by `depth` around a rate of 0.1, and is smoothed as a sweep's is. */
static Event *judged_sweep(int count, double depth)
{
    Event *event = event_new(EVENT_LR_SWEEP);
    RatePointList *points = &event->lr_sweep.points;
    double smooth = 1;
    for (int i = 0; i < count; i++) {
        double power = -6 + 7.0 * i / (count - 1);
        smooth = (smooth + (1 - depth * exp(-pow(power + 1, 2))) * jitter(0.05)) / 2;
        *APPEND(points->items, points->count) = (RatePoint){pow(10, power), smooth};
    }
    sweep_judge_rates(&event->lr_sweep);
    return event;
}

TEST(a_sweep_is_trusted_only_if_the_loss_clearly_fell)
{
    int trusted = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        Event *flat = judged_sweep(RATES, 0);
        trusted += flat->lr_sweep.suggestion_low.is_present;
        event_free(flat);
    }
    assert_in_range(trusted, 0, TRIALS / 20);

    Event *clear = judged_sweep(RATES, 0.6);
    assert_true(text_starts_with(clear->lr_sweep.trust, "A rough guide"));
    double low = clear->lr_sweep.suggestion_low.value;
    double high = clear->lr_sweep.suggestion_high.value;
    assert_true(low >= 0.001 && low <= 0.01 && high >= 0.01 && high <= 0.1);
    event_free(clear);

    Event *sparse = judged_sweep(5, 0.6);
    assert_true(text_starts_with(sparse->lr_sweep.trust, "Do not rely on it: 5 rates"));
    event_free(sparse);
}

static App *app_after_epochs(int epochs, int planned)
{
    App *app = app_on_run();
    History *history = app->link->history;
    feed(history,
         "{'event':'start','val_samples':9,'baseline':{'val_r2':-0.0125},"
         "'standardised_loss':true,'settings':{'epochs':%d,'patience':2}}",
         planned);
    for (int epoch = 1; epoch <= epochs; epoch++) {
        feed_step(history, epoch, 1, 1000);
        feed(history, "{'event':'epoch','epoch':%d,'step':%d,'val_loss':%d,'val_r2':%g,'best':%s}",
             epoch, epoch, epoch, 0.75 / epoch, epoch == 1 ? "true" : "false");
    }
    feed(history, "{'event':'end','reason':'finished'}");
    return app;
}

TEST(a_run_that_stopped_early_looks_finished_and_says_why)
{
    App *app = app_after_epochs(3, 6);
    assert_true(view_shows(app, VIEW_OVERVIEW, 80, L"■ finished early"));
    assert_true(view_shows(app, VIEW_OVERVIEW, 80, L"■ 100%"));
    assert_true(view_shows(app, VIEW_OVERVIEW, 80,
                           L"no better validation loss since epoch 1 (patience 2)"));
    assert_true(view_shows(app, VIEW_OVERVIEW, 80, L"kept: R² 0.7500"));
    feed(app->link->history, "{'event':'resume','step':3}");
    assert_false(view_shows(app, VIEW_OVERVIEW, 80, L"early"));
    app_delete(app);

    app = app_after_epochs(3, 3);
    assert_false(view_shows(app, VIEW_OVERVIEW, 80, L"early"));
    app->link->history->settings.steps = 3000;
    app->link->history->settings.patience = 0;
    assert_true(view_shows(app, VIEW_OVERVIEW, 80, L"step 3/3,000"));
    app_delete(app);
}

TEST(the_score_has_a_chart_with_that_of_guessing)
{
    App *app = app_after_epochs(3, 3);
    for (int width = 80; width <= 160; width += 20) {
        assert_true(view_shows(app, VIEW_OVERVIEW, width, L"R²  ● 0.2500"));
        assert_true(view_shows(app, VIEW_OVERVIEW, width, L"guessing -0.0125"));
        assert_true(view_shows(app, VIEW_OVERVIEW, width, L"┄┄┄┄"));
        assert_true(view_shows(app, VIEW_OVERVIEW, width, L"standardised"));
    }
    app_delete(app);
}

TEST(the_folds_mean_stays_in_sight)
{
    App *app = app_after_epochs(3, 6);
    Event *event = event_new(EVENT_FOLDS);
    FoldResultList *folds = &event->folds.folds;
    for (int fold = 0; fold < 3; fold++) {
        *APPEND(folds->items, folds->count) =
            (FoldResult){.kept = {.val_loss = 1, .scores.r2 = some_number(0.5 + 0.1 * fold)}};
    }
    folds_sum_up(&event->folds);
    history_add(app->link->history, event);
    event_free(event);
    assert_true(view_shows(app, VIEW_OVERVIEW, 80, L"Mean of 3 folds: R² 0.6000 (sd 0.1000)"));
    assert_true(view_shows(app, VIEW_OVERVIEW, 80, L"Stopped early"));
    app_delete(app);
}

TEST(a_rarer_setting_shows_once_it_is_changed)
{
    App *app = app_after_epochs(3, 3);
    app->wanted = app->link->history->settings;
    assert_false(view_shows(app, VIEW_OVERVIEW, 100, L"ema "));
    app->wanted.ema = 0.99;
    app->wanted.label_smoothing = 0.1;
    assert_true(view_shows(app, VIEW_OVERVIEW, 100, L"│ ema                 → 0.99 │"));
    assert_true(view_shows(app, VIEW_OVERVIEW, 100, L"│ label_smoothing      → 0.1 │"));
    assert_true(view_shows(app, VIEW_OVERVIEW, 80, L"─ label_smoothing 0.1 ─"));
    app_delete(app);
}

TEST(the_arrows_step_the_average_by_nines)
{
    const char *const rungs[] = {"0", "0.9", "0.99", "0.999"};
    const Setting *ema = setting_find("ema", NULL);
    Settings settings = settings_default();
    for (int i = 1; i < COUNT_OF(rungs); i++) {
        assert_string_equal(steer_neighbour(&settings, ema, 1).text, rungs[i]);
        settings.ema = strtod(rungs[i], NULL);
        assert_string_equal(steer_neighbour(&settings, ema, -1).text, rungs[i - 1]);
    }
}

TEST(the_profile_explains_its_marks)
{
    App *app = app_on_run();
    History *history = app->link->history;
    feed(history, "{'event':'start'}");
    feed(history, "{'event':'profile','step_ms':1,'device_ms':1,"
                  "'layers':[{'name':'a','ms':1,'flops':2000,'bytes':1}]}");
    feed(history, "{'event':'ceilings','flops_per_s':4e6,'bytes_per_s':1e6}");
    assert_false(view_shows(app, VIEW_PROFILE, 120, L"100%:"));
    assert_true(view_shows(app, VIEW_PROFILE, 120, L"repeats: same bits"));
    assert_false(view_shows(app, VIEW_PROFILE, 80, L"repeats"));
    feed(history, "{'event':'ceilings','flops_per_s':1e6,'bytes_per_s':1e6}");
    assert_true(view_shows(app, VIEW_PROFILE, 80, L">100%: bytes come from a cache"));
    assert_true(view_shows(app, VIEW_PROFILE, 120, L"(over 100%, as"));
    app_delete(app);
}

int main(void)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(noise_and_a_falling_loss_earn_no_credit),
        cmocka_unit_test(a_real_change_is_credited_to_a_setting_that_can_cause_it),
        cmocka_unit_test(edits_say_what_is_known_of_them),
        cmocka_unit_test(a_sweep_is_trusted_only_if_the_loss_clearly_fell),
        cmocka_unit_test(a_run_that_stopped_early_looks_finished_and_says_why),
        cmocka_unit_test(the_score_has_a_chart_with_that_of_guessing),
        cmocka_unit_test(the_folds_mean_stays_in_sight),
        cmocka_unit_test(a_rarer_setting_shows_once_it_is_changed),
        cmocka_unit_test(the_arrows_step_the_average_by_nines),
        cmocka_unit_test(the_profile_explains_its_marks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

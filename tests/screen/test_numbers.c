/* The numbers on the screen are what they seem to be. */
#include "support.h"

#include <locale.h>

static bool view_shows(App *app, Place view, const wchar_t *text)
{
    Canvas canvas = {0};
    draw(&canvas, app, view, 120, 30);
    bool is_shown = shows(&canvas, text);
    canvas_free(&canvas);
    return is_shown;
}

static void feed_steps(History *history, int first, int last, double loss)
{
    for (int step = first; step <= last; step++) {
        feed_step(history, step, loss, 1e6);
    }
}

TEST(the_headline_loss_keeps_up_with_a_fast_run)
{
    App *app = app_on_run();
    History *history = app->link->history;
    feed(history, "{'event':'start'}");
    feed_steps(history, 1, 1900, 2);
    feed_steps(history, 1901, 2000, 0.125);
    assert_true(view_shows(app, VIEW_OVERVIEW, L"train 0.1250"));
    feed(history, "{'event':'edit','step':2001,'key':'lr','value':1,'previous':2}");
    assert_float_equal(stretch_loss(history->edits[0].before), 0.125, 1e-6);

    feed(history, "{'event':'epoch','epoch':9,'step':2000,'loss':0.104}");
    feed(history, "{'event':'end','reason':'finished'}");
    assert_true(view_shows(app, VIEW_OVERVIEW, L"train 0.1040"));
    feed(history, "{'event':'resume','step':1000}");
    assert_float_equal(history_loss(history), 2, 1e-6);
    app_delete(app);
}

TEST(a_partial_epoch_is_named_and_then_replaced)
{
    App *app = app_on_run();
    History *history = app->link->history;
    feed(history, "{'event':'start'}");
    feed_steps(history, 1, 5, 1);
    feed(history, "{'event':'epoch','epoch':1,'step':5,'val_loss':9,'val_mae':9,'partial':true}");
    assert_true(view_shows(app, VIEW_OVERVIEW, L"epoch 1 (partial)"));
    assert_true(view_shows(app, VIEW_LOG, L"epoch 1 (partial)"));

    feed(history, "{'event':'resume','step':5}");
    feed_steps(history, 6, 10, 1);
    feed(history, "{'event':'epoch','epoch':1,'step':10,'val_loss':3,'val_mae':3}");
    assert_false(view_shows(app, VIEW_OVERVIEW, L"partial"));
    for (SeriesKind kind = SERIES_VALIDATION; kind <= SERIES_METRIC; kind++) {
        assert_int_equal(history->series[kind].count, 1);
        assert_true(history->series[kind].spans[0].mean == 3);
    }
    app_delete(app);
}

static void expect_rewound_arrow(double loss, const wchar_t *arrow)
{
    App *app = app_on_run();
    History *history = app->link->history;
    feed(history, "{'event':'start'}");
    feed_steps(history, 1, 10, 5);
    feed_steps(history, 11, 20, 4);
    feed_steps(history, 21, 30, loss);
    assert_false(view_shows(app, VIEW_OVERVIEW, L"▼"));
    feed(history, "{'event':'rewind','step':20}");
    assert_int_equal(view_shows(app, VIEW_OVERVIEW, L"▲"), arrow[0] == L'▲');
    assert_int_equal(view_shows(app, VIEW_OVERVIEW, L"▼"), arrow[0] == L'▼');
    app_delete(app);
}

TEST(a_rewound_branch_is_marked_where_it_leaves_the_chart)
{
    expect_rewound_arrow(1000, L"▲");
    expect_rewound_arrow(0.001, L"▼");
    expect_rewound_arrow(4.5, L"");
}

static App *app_past_its_best(int patience)
{
    App *app = app_on_run();
    History *history = app->link->history;
    feed(history, "{'event':'start','val_samples':5}");
    history->settings.patience = patience;
    feed_steps(history, 1, 20, 1);
    feed(history, "{'event':'epoch','epoch':1,'step':10,'val_loss':0.25,'best':true}");
    feed(history, "{'event':'epoch','epoch':2,'step':20,'val_loss':0.75}");
    feed(history, "{'event':'evaluation','errors':{},%s}",
         patience ? "'epoch':1,'step':10,'best':true" : "'epoch':2,'step':20");
    *APPEND(app->runs, app->run_count) =
        (RunInfo){.description = schema_clone(&description_schema, &(RunDescription){0})};
    return app;
}

TEST(scores_are_of_the_weights_that_predict_uses)
{
    App *app = app_past_its_best(1);
    assert_true(view_shows(app, VIEW_RUNS, L"best 0.2500"));
    assert_true(view_shows(app, VIEW_EVALUATION, L"The best model at step 10, epoch 1"));
    feed(app->link->history, "{'event':'rewind','step':5}");
    assert_false(view_shows(app, VIEW_RUNS, L"best") || view_shows(app, VIEW_EVALUATION, L"best"));
    app_delete(app);

    app = app_past_its_best(0);
    assert_true(view_shows(app, VIEW_RUNS, L"0.7500") && !view_shows(app, VIEW_RUNS, L"best"));
    assert_true(view_shows(app, VIEW_EVALUATION, L"The last model at step 20, epoch 2"));
    app_delete(app);
}

TEST(labels_have_precision_and_recall)
{
    App *app = app_on_run();
    feed(app->link->history, "{'event':'start'}");
    feed(app->link->history, "{'event':'epoch','val_accuracy':0.9,'by_label':true}");
    feed(app->link->history,
         "{'event':'evaluation','samples':10,'accuracy':0.9,'all_right':3,'labels':"
         "[{'cases':10,'right':6,'positives':4,'predicted':2,'found':1}]}");
    assert_true(view_shows(app, VIEW_OVERVIEW, L"accuracy by label"));
    assert_true(view_shows(app, VIEW_EVALUATION, L"90.0% right by label; 30.0% of 10 samples"));
    assert_true(view_shows(app, VIEW_EVALUATION, L"60.0%      50.0%   25.0%  0.333"));
    app_delete(app);
}

int main(void)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_headline_loss_keeps_up_with_a_fast_run),
        cmocka_unit_test(a_partial_epoch_is_named_and_then_replaced),
        cmocka_unit_test(a_rewound_branch_is_marked_where_it_leaves_the_chart),
        cmocka_unit_test(scores_are_of_the_weights_that_predict_uses),
        cmocka_unit_test(labels_have_precision_and_recall),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

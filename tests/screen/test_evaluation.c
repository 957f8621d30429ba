/* The evaluation view: scores beside guessing, the ROC curve, predicted against true values. */
#include "support.h"

#include "ui/scatter.h"

#include <locale.h>

enum {
    BRAILLE = 0x2800,
    BRAILLE_COUNT = 256,
    CLASSES = 10,
};

static void expect_shown(App *app, int width, int height, const wchar_t *const *texts)
{
    Canvas canvas = {0};
    draw(&canvas, app, VIEW_EVALUATION, width, height);
    for (; *texts; texts++) {
        if (!shows(&canvas, *texts)) {
            fail_msg("'%ls' is not shown at %d by %d", *texts, width, height);
        }
    }
    canvas_free(&canvas);
}

#define EXPECT_SHOWN(app, width, height, ...)                                                      \
    expect_shown(app, width, height, (const wchar_t *const[]){__VA_ARGS__, NULL})

TEST(two_classes_have_a_curve_and_a_baseline)
{
    App *app = app_on_run();
    feed(app->link->history, "{'event':'start','val_samples':10,'val_is_test_set':true,"
                             "'baseline':{'val_accuracy':0.6,'val_auc':0.5,'val_f1':0}}");
    feed(app->link->history,
         "{'event':'evaluation','samples':10,'accuracy':0.7,'auc':0.8125,'f1':0.4,'binary':true,"
         "'classes':[{'name':'well','samples':6,'right':6,'predicted_as':[6,0],'precision':0.667},"
         "{'name':'sick','samples':4,'right':1,'predicted_as':[3,1],'precision':1,'f1':0.4}],"
         "'roc':[{'x':0,'y':0},{'x':0.2,'y':0.8},{'x':1,'y':1}]}");
    EXPECT_SHOWN(app, 80, 24, L"on the test set", L"accuracy 70.00%  AUC 0.8125  F1 0.4000",
                 L"guessing           60.00%      0.5000     0.0000", L"25.0%     100.0%  0.400",
                 L"ROC curve  for sick");
    app_delete(app);
}

TEST(precision_lies_under_a_matrix_that_leaves_it_no_column)
{
    int64_t counts[CLASSES] = {0};
    ClassScore classes[CLASSES];
    for (int i = 0; i < CLASSES; i++) {
        classes[i] = (ClassScore){.name = "a long name of a class",
                                  .predicted_as = {counts, CLASSES},
                                  .detection.precision = some_number(0.5 + 0.01 * i)};
    }
    App *app = app_on_run();
    history_add(app->link->history,
                &(Event){EVENT_EVALUATION, .evaluation.classes = {classes, CLASSES}});
    EXPECT_SHOWN(app, 80, 24, L"→9", L"50%  51%  52%  53%  54%  55%  56%  57%  58%  59%");
    EXPECT_SHOWN(app, 120, 24, L"→9", L"59.0%");
    app_delete(app);
}

TEST(values_are_plotted_and_targets_listed)
{
    App *app = app_on_run();
    feed(app->link->history, "{'event':'start','val_samples':2,'standardised_loss':true}");
    feed(app->link->history,
         "{'event':'evaluation','samples':2,'mae':1,'rmse':2,'r2':0.75,"
         "'errors':{'histogram':[1,0,1],'reach':1},'pairs':[{'x':1,'y':2},{'x':null,'y':3}],"
         "'targets':[{'name':'size','r2':0.625},{'name':'cost','r2':0.875}]}");
    EXPECT_SHOWN(app, 80, 24, L"R² 0.7500", L"loss is standardised", L"cost", L"0.8750",
                 L"Predicted against true  size");
    for (int width = 40; width <= 130; width += 9) {
        for (int height = 10; height <= 40; height += 3) {
            EXPECT_SHOWN(app, width, height, L"size");
        }
    }
    app_delete(app);
}

/* Where the dots of the points lie that are in these rows, as a share of the plot's width. */
static double place_across(const Canvas *canvas, int first_row, int end_row)
{
    for (int y = first_row; y < end_row; y++) {
        for (int x = 0; x < canvas->width; x++) {
            const Cell *cell = canvas_cell(canvas, x, y);
            if (cell->ink == INK_LOSS && cell->glyph > BRAILLE &&
                cell->glyph < BRAILLE + BRAILLE_COUNT) {
                return (double)x / canvas->width;
            }
        }
    }
    return NAN;
}

TEST(the_truth_runs_across_and_a_crowd_is_spread_out)
{
    Canvas canvas = {0};
    Rect area = {0, 0, 40, 12};
    canvas_reset(&canvas, area.width, area.height);
    scatter_draw(&canvas, area,
                 &(Scatter){{(PlotPoint[]){{0, 100}, {100, 50}}, 2}, .across = "true"});
    assert_true(place_across(&canvas, 0, 1) < 0.2);
    assert_true(place_across(&canvas, 5, 6) > 0.95);

    canvas_reset(&canvas, area.width, area.height);
    PlotPoint crowd[] = {{1, -1}, {2, 2}, {10, 10}, {100, 100}};
    scatter_draw(&canvas, area, &(Scatter){{crowd, COUNT_OF(crowd)}, .across = "true"});
    assert_true(fabs(place_across(&canvas, 5, 6) - 0.57) < 0.05);
    canvas_free(&canvas);
}

int main(void)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_classes_have_a_curve_and_a_baseline),
        cmocka_unit_test(precision_lies_under_a_matrix_that_leaves_it_no_column),
        cmocka_unit_test(values_are_plotted_and_targets_listed),
        cmocka_unit_test(the_truth_runs_across_and_a_crowd_is_spread_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

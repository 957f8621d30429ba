/* At every size from 40x10 to 300x100, each view's panels tile its body. */
#include "support.h"
#include "ui/layout.h"

enum {
    SMALLEST_PANEL_WIDTH = 20
};

static bool overlap(Rect a, Rect b)
{
    return a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height &&
           b.y < a.y + a.height;
}

static void expect_tiling(Rect whole, const Rect *parts, int count)
{
    int cells = 0;
    for (int i = 0; i < count; i++) {
        Rect part = parts[i];
        if (rect_is_empty(part)) {
            continue;
        }
        assert_true(part.x >= whole.x && part.x + part.width <= whole.x + whole.width);
        assert_true(part.y >= whole.y && part.y + part.height <= whole.y + whole.height);
        assert_true(part.width >= SMALLEST_PANEL_WIDTH);
        assert_true(part.height != 2); /* borders with nothing between them */
        for (int j = 0; j < i; j++) {
            assert_true(rect_is_empty(parts[j]) || !overlap(part, parts[j]));
        }
        cells += part.width * part.height;
    }
    assert_int_equal(cells, whole.width * whole.height);
}

#define EXPECT_TILING(whole, ...)                                                                  \
    expect_tiling(whole, (Rect[]){__VA_ARGS__}, COUNT_OF(((Rect[]){__VA_ARGS__})))

static void check_setup(Rect body, bool on_settings)
{
    SetupLayout setup = layout_setup(body, on_settings);
    EXPECT_TILING(body, setup.models, setup.datasets, setup.settings, setup.details, setup.command);
    assert_true((on_settings ? setup.settings : setup.models).height >= 3);
}

static void check_overview(Rect body, OverviewContents contents)
{
    OverviewLayout view = layout_overview(body, contents);
    Rect first_note = rect_take_top(&view.notes, 1);
    EXPECT_TILING(body, view.progress, first_note, view.notes, view.loss, view.speed, view.sample,
                  view.ranks, view.edits, view.numbers, view.metric, view.memory, view.gpu,
                  view.settings);
    assert_true(view.loss.height >= 7 && view.loss.width >= 40);
}

static void check_others(Rect body, int count)
{
    EvaluationLayout evaluation = layout_evaluation(body, count, true);
    EXPECT_TILING(body, evaluation.table, evaluation.pictures);
    TextEvaluationLayout text = layout_text_evaluation(body);
    EXPECT_TILING(body, text.scores, text.perplexity, text.sample);
    RunsLayout runs = layout_runs(body, count);
    EXPECT_TILING(body, runs.list, runs.loss, runs.validation);
    for (TrialKind trial = TRIAL_NONE; trial <= TRIAL_RATE_SWEEP; trial++) {
        ProfileLayout view = layout_profile(body, trial);
        EXPECT_TILING(body, view.bottleneck, view.layers, view.advice, view.batch_sweep,
                      view.rate_sweep);
    }
}

TEST(panels_tile_every_size)
{
    for (int width = 40; width <= 300; width++) {
        for (int height = 10; height <= 100; height++) {
            FrameLayout frame = layout_frame(width, height);
            EXPECT_TILING(((Rect){0, 0, width, height}), frame.header, frame.tabs, frame.body,
                          frame.footer);
            for (int many = 0; many <= 1; many++) {
                check_setup(frame.body, many);
                for (int kind = 0; kind < 24; kind++) {
                    check_overview(frame.body,
                                   (OverviewContents){100 * many, kind / 4 % 2 * (many ? 64 : 2),
                                                      kind % 2, kind / 2 % 2, kind / 8});
                }
                check_others(frame.body, many ? 1000 : 2);
            }
        }
    }
}

TEST(the_loss_has_most_of_a_small_terminal_and_the_score_a_chart)
{
    Rect body = layout_frame(80, 24).body;
    for (int edits = 0; edits <= 1; edits++) {
        OverviewLayout view = layout_overview(body, (OverviewContents){.edit_count = edits});
        assert_true(2 * view.loss.width * view.loss.height > body.width * body.height);
        assert_true(view.metric.height >= 7);
    }
}

TEST(the_selected_row_is_always_in_sight)
{
    for (int rows = 1; rows < 30; rows++) {
        for (int selected = 0; selected < 20; selected++) {
            int first = layout_first_row(selected, 20, rows);
            assert_true(first >= 0 && first <= selected && selected < first + rows);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(panels_tile_every_size),
        cmocka_unit_test(the_loss_has_most_of_a_small_terminal_and_the_score_a_chart),
        cmocka_unit_test(the_selected_row_is_always_in_sight),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

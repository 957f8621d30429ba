/* Which candidates a search draws, where it runs them, and which it gives up. */
#include "base/memory.h"
#include "search/lanes.h"
#include "search/pruning.h"
#include "search/space.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

enum {
    DRAWS = 200
};

static bool parse(Space *space, const char *text, Error *error)
{
    Settings flags = settings_default();
    return space_parse(space, (TextList){&text, 1}, &flags, error);
}

/* Draws until there are DRAWS candidates, or no more to be had. */
static Board draw_all(const char *text)
{
    Space space;
    Error error;
    Board board = {0};
    assert_true(parse(&space, text, &error));
    for (json_t *values; board.count < DRAWS && (values = space_draw(&space, 0, &board));) {
        CandidateEvent drawn = {board.count + 1, CANDIDATE_RUNNING, values, .device = ""};
        board_add(&board, &(Event){EVENT_CANDIDATE, .candidate = drawn});
        json_decref(values);
    }
    space_free(&space);
    return board;
}

static int count_within(const Board *board, const char *name, double low, double high)
{
    int count = 0;
    for (int i = 0; i < board->count; i++) {
        double value = json_number_value(json_object_get(board->candidates[i].settings, name));
        count += value >= low && value <= high;
    }
    return count;
}

TEST(a_wide_range_is_drawn_by_its_logarithm)
{
    Board board = draw_all("lr=1e-6..1");
    assert_int_equal(count_within(&board, "lr", 1e-6, 1), DRAWS);
    assert_in_range(count_within(&board, "lr", 1e-6, 1e-3), 0.4 * DRAWS, 0.6 * DRAWS);
    board_free(&board);

    board = draw_all("ema=0.9..0.99999");
    assert_int_equal(count_within(&board, "ema", 0.9, 0.99999), DRAWS);
    assert_in_range(count_within(&board, "ema", 0.999, 1), 0.4 * DRAWS, 0.6 * DRAWS);
    board_free(&board);
}

TEST(each_value_is_tried_once)
{
    Board board = draw_all("epochs=3..7");
    assert_int_equal(board.count, 5);
    for (int epochs = 3; epochs <= 7; epochs++) {
        assert_int_equal(count_within(&board, "epochs", epochs, epochs), 1);
    }
    board_free(&board);

    board = draw_all("--weight-decay = 0.1, 1e-1 ,0.2");
    assert_int_equal(board.count, 2);
    board_free(&board);
}

TEST(a_mistaken_try_is_explained)
{
    static const char *const cases[][2] = {
        {"lr", "expected KEY=A,B,C"},
        {"lr=0.1,,0.2", "must be a number"},
        {"lr=1..0.1", "must be below"},
        {"lr=0.1...0.2", "two dots"},
        {"epochs=1.5..3", "whole number"},
        {"optimizer=adam..sgd", "list its values"},
        {"val_split=0.1,0.2", "changes the validation samples"},
        {"class_weights=balanced", "changes what the loss means"},
        {"threads=1,2", "not a setting to tune"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Space space;
        Error error;
        assert_false(parse(&space, cases[i][0], &error));
        assert_non_null(strstr(error.text, cases[i][1]));
        space_free(&space);
    }
}

TEST(small_models_get_a_core_each_and_large_ones_all)
{
    Survey survey = {.settings = {.threads = 2, .batch_size = 64, .epochs = 10},
                     .train_samples = 10000,
                     .flops = 1e5};
    assert_int_equal(lanes_plan(&survey, 60, INFINITY).count, 2);
    assert_int_equal(lanes_plan(&survey, 60, 1).threads, 2);
    survey.flops = 1e9;
    assert_int_equal(lanes_plan(&survey, 60, INFINITY).count, 1);
}

static void add_finished(Board *board, double halfway, double end)
{
    CurvePoint points[] = {{0.1, 2 * halfway}, {0.5, halfway}, {1, end}};
    CandidateEvent ended = {board->count + 1, CANDIDATE_FINISHED, .val_loss = end,
                            .device = "",     .best = true,       .curve = {points, 3}};
    board_add(board, &(Event){EVENT_CANDIDATE, .candidate = ended});
}

static bool is_dropped(const Board *board, double progress, double loss)
{
    CandidateEvent candidate = {.curve = {&(CurvePoint){progress, loss}, 1}};
    return candidate_is_hopeless(&candidate, board);
}

TEST(only_one_that_is_behind_and_cannot_catch_up_is_dropped)
{
    Board board = {0};
    add_finished(&board, 1.0, 0.9);
    add_finished(&board, 1.1, 1.0);
    assert_false(is_dropped(&board, 0.5, 100));
    add_finished(&board, 1.2, 1.1);
    assert_true(is_dropped(&board, 0.5, 1.3));
    assert_false(is_dropped(&board, 0.5, 1.05));
    assert_false(is_dropped(&board, 0.1, 100));
    assert_false(is_dropped(&board, 0.95, 100));

    add_finished(&board, 1.6, 0.8); /* a late riser */
    assert_false(is_dropped(&board, 0.5, 1.3));
    assert_true(is_dropped(&board, 0.5, 1.7));
    board_free(&board);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wide_range_is_drawn_by_its_logarithm),
        cmocka_unit_test(each_value_is_tried_once),
        cmocka_unit_test(a_mistaken_try_is_explained),
        cmocka_unit_test(small_models_get_a_core_each_and_large_ones_all),
        cmocka_unit_test(only_one_that_is_behind_and_cannot_catch_up_is_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

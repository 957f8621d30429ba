/* What the screen shows of a language model's run, and of validations within an epoch. */
#include "support.h"

#include <locale.h>
#include <math.h>

static void feed_text_step(History *history, int step)
{
    feed(history,
         "{'event':'step','step':%d,'epoch':1,'loss':2,'lr':0.001,'step_ms':100,"
         "'samples_per_s':120,'tokens_per_s':7680,'progress':%g}",
         step, step / 100.0);
}

static App *app_on_text(void)
{
    App *app = app_on_run();
    History *history = app->link->history;
    feed(history, "{'event':'start','model':'m','dataset':'d','context':64,'train_samples':1200,"
                  "'val_samples':9,'settings':{'epochs':1,'val_steps':10}}");
    for (int step = 1; step <= 20; step++) {
        feed_text_step(history, step);
    }
    feed(history, "{'event':'validation','epoch':1,'step':20,'partial':true,'val_loss':2,"
                  "'val_accuracy':0.4,'val_perplexity':7.389,'val_seconds':0.25}");
    app->wanted = history->settings;
    return app;
}

static void feed_sample(App *app, const char *prompt, const char *text)
{
    Event *event = event_new(EVENT_SAMPLE);
    event->sample = (SampleEvent){.step = 20, json_string(prompt), json_string(text)};
    history_add(app->link->history, event);
    event_free(event);
}

TEST(the_figures_of_text_and_its_sample_fit_80_by_24)
{
    App *app = app_on_text();
    feed(app->link->history, "{'event':'profile','step_ms':100,'layers':[{'flops':3e9},"
                             "{'flops':1e9}]}");
    feed(app->link->history, "{'event':'ceilings','flops_per_s':1e11}");
    feed_sample(app, "In the", " beginning\n\twas a line");
    Canvas canvas = {0};
    draw(&canvas, app, VIEW_OVERVIEW, 80, 24);
    assert_true(shows(&canvas, L"perplexity         7.389"));
    assert_true(shows(&canvas, L"tokens/s           7,680"));
    assert_true(shows(&canvas, L"of the ceiling     40.0%"));
    assert_true(shows(&canvas, L"│ In the beginning  ") && shows(&canvas, L"│  was a line"));
    assert_true(shows(&canvas, L"● validation 2.000"));
    assert_true(shows(&canvas, L"batch_size") && shows(&canvas, L" val_steps 10 "));

    /* The ceiling was measured with the earlier threads. */
    feed(app->link->history, "{'event':'edit','step':21,'key':'threads','value':1}");
    draw(&canvas, app, VIEW_OVERVIEW, 80, 24);
    assert_false(shows(&canvas, L"40.0%"));
    canvas_free(&canvas);
    app_delete(app);
}

TEST(a_long_prompt_leaves_room_for_what_follows_it)
{
    App *app = app_on_text();
    feed_sample(app, "one\ntwo\nthree\nfour\nfive\nsix\nseven:", " eight\nnine");
    Canvas canvas = {0};
    draw(&canvas, app, VIEW_OVERVIEW, 80, 24);
    assert_true(shows(&canvas, L"seven: eight") && shows(&canvas, L"nine"));
    assert_false(shows(&canvas, L"three") || shows(&canvas, L"cut short"));

    feed(app->link->history,
         "{'event':'sample','step':20,'prompt':'a','text':'b','cut_short':true}");
    draw(&canvas, app, VIEW_OVERVIEW, 80, 24);
    assert_true(shows(&canvas, L"at step 20 (cut short)"));
    canvas_free(&canvas);
    app_delete(app);
}

TEST(any_sample_is_only_text_at_any_size)
{
    App *app = app_on_text();
    feed_sample(
        app, "\033]0;title\a日本語\n\n   ",
        "\033[2J\r\xc2\x9b\xe2\x80\xae e\xcc\x81 an_unbroken_word_that_is_longer_than_a_row");
    Canvas canvas = {0};
    for (Place view = VIEW_OVERVIEW; view <= VIEW_EVALUATION; view++) {
        for (int width = 1; width <= 200; width += 1 + width / 4) {
            for (int height = 1; height <= 60; height += 1 + height / 4) {
                draw(&canvas, app, view, width, height);
                for (int i = 0; i < width * height; i++) {
                    wchar_t glyph = canvas.cells[i].glyph;
                    assert_true(glyph == 0 || text_is_printable(glyph));
                }
            }
        }
    }
    assert_true(shows(&canvas, L"?[2J??? "));
    canvas_free(&canvas);
    app_delete(app);
}

TEST(the_evaluation_of_text_has_scores_and_no_classes)
{
    App *app = app_on_text();
    feed(app->link->history,
         "{'event':'evaluation','step':20,'epoch':1,'perplexity':8,'accuracy':0.4}");
    Canvas canvas = {0};
    draw(&canvas, app, VIEW_EVALUATION, 80, 24);
    assert_true(shows(&canvas, L"bits a token         3.000") && shows(&canvas, L"40.0%"));
    assert_false(shows(&canvas, L"Classes"));
    canvas_free(&canvas);
    app_delete(app);
}

TEST(the_time_left_counts_the_validations_to_come)
{
    App *app = app_on_text();
    History *history = app->link->history;
    assert_float_equal(history_seconds_left(history), 80 * 0.1 + (8 + 1) * 0.25, 1e-6);
    assert_float_equal(history_validation_share(history), 0.25 / (0.25 + 10 * 0.1), 1e-6);
    app_delete(app);
}

TEST(a_new_prompt_is_no_edit_and_a_rewind_takes_later_scores_back)
{
    App *app = app_on_text();
    History *history = app->link->history;
    feed_sample(app, "a", "b");
    feed(history, "{'event':'edit','step':21,'key':'sample_prompt','value':'c'}");
    assert_string_equal(history->settings.sample_prompt, "c");
    assert_int_equal(history->edit_count, 0);
    assert_int_equal(latest_scores(&history->latest)->step.value, 20);

    feed(history, "{'event':'rewind','step':15,'branch':1}");
    assert_null(latest_scores(&history->latest));
    assert_null(series_nearest(&history->series[SERIES_VALIDATION], 20));
    assert_false(app_has(app, EVENT_SAMPLE));
    app_delete(app);
}

int main(void)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_figures_of_text_and_its_sample_fit_80_by_24),
        cmocka_unit_test(a_long_prompt_leaves_room_for_what_follows_it),
        cmocka_unit_test(any_sample_is_only_text_at_any_size),
        cmocka_unit_test(the_evaluation_of_text_has_scores_and_no_classes),
        cmocka_unit_test(the_time_left_counts_the_validations_to_come),
        cmocka_unit_test(a_new_prompt_is_no_edit_and_a_rewind_takes_later_scores_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

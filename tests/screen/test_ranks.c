/* What the screen shows of a run on several ranks, drawn with no terminal. */
#include "support.h"
#include "ui/keys.h"
#include "ui/terminal.h"
#include "ui/views/views.h"

#include <locale.h>

enum {
    MOST_RANKS = 64,
    REPORTS = 3,
};

/* The last rank but one is slow, and throttled. */
static App *app_on_ranks(int count)
{
    App *app = app_on_run();
    History *history = app->link->history;
    feed(history,
         "{'event':'start','model':'m','dataset':'d','device':'cuda:0','ranks':%d,"
         "'train_samples':60000,'settings':{'batch_size':2048}}",
         count);
    feed_step(history, 1, 1, 1000);

    GpuEvent well = {.utilisation = some_number(0.97),
                     .celsius = some_integer(61),
                     .watts = some_number(310),
                     .megahertz = some_integer(1980)};
    GpuEvent hot = well;
    hot.celsius = some_integer(88);
    hot.throttled_by = (TextList){(const char *[]){"heat"}, 1};
    RankState ranks[MOST_RANKS];
    for (int i = 0; i < count; i++) {
        ranks[i] = (RankState){"node-a", "cuda:0", 9, 32, 64, 40, 23, 12300000000, &well};
    }
    ranks[count - 2] =
        (RankState){"node-b.cluster.example", "cuda:6", 9, 32, 64, 60, 3, 45600000000, &hot};
    for (int i = 0; i < REPORTS; i++) {
        history_add(history, &(Event){EVENT_RANKS, .ranks = {{ranks, count}}});
    }
    return app;
}

static bool shows_slowest(const Canvas *canvas, int count)
{
    wchar_t row[32];
    swprintf(row, COUNT_OF(row), L"▸%d  node-b", count - 2);
    return shows(canvas, row) && shows(canvas, L" 3 ms") && shows(canvas, L"45.6 GB");
}

TEST(the_slowest_is_in_sight_however_many_there_are)
{
    static const int counts[] = {2, 8, MOST_RANKS};
    Canvas canvas = {0};
    for (int i = 0; i < COUNT_OF(counts); i++) {
        App *app = app_on_ranks(counts[i]);
        draw(&canvas, app, VIEW_OVERVIEW, 80, 24);
        assert_true(shows_slowest(&canvas, counts[i]) && shows(&canvas, L" ranks on cuda"));
        assert_true(shows(&canvas, L"a straggler") && shows(&canvas, L"7 ranks"));
        for (int row = 0; row < counts[i]; row++) {
            wchar_t selected[32];
            swprintf(selected, COUNT_OF(selected), L"rank %d on node", row);
            draw(&canvas, app, VIEW_RANKS, 80, 24);
            assert_true(shows_slowest(&canvas, counts[i]) && shows(&canvas, selected));
            assert_true(shows(&canvas, L"cuda:6") && shows(&canvas, L"97%   88 C  310 W"));
            assert_true(shows(&canvas, L"is a straggler: its work takes 50%"));
            keys_press(app, PRESS_DOWN);
        }
        app_delete(app);
    }
    canvas_free(&canvas);
}

TEST(ranks_draw_at_any_size_in_pure_ascii)
{
    App *app = app_on_ranks(MOST_RANKS);
    Canvas canvas = {.ascii = true};
    for (int width = 1; width <= 200; width += 1 + width / 3) {
        for (int height = 1; height <= 80; height += 1 + height / 3) {
            draw(&canvas, app, VIEW_OVERVIEW, width, height);
            draw(&canvas, app, VIEW_RANKS, width, height);
            for (int i = 0; i < width * height; i++) {
                assert_in_range(canvas.cells[i].glyph, ' ', '~');
            }
        }
    }
    canvas_free(&canvas);
    app_delete(app);
}

TEST(a_run_that_resumes_by_itself_shows_nothing_of_ranks)
{
    App *app = app_on_ranks(2);
    Canvas canvas = {0};
    draw(&canvas, app, VIEW_LOG, 80, 24);
    keys_press(app, PRESS_TAB);
    assert_int_equal(app->view, VIEW_RANKS);

    feed(app->link->history, "{'event':'resume','step':1,'device':'cpu','ranks':1}");
    draw(&canvas, app, VIEW_OVERVIEW, 120, 40);
    assert_false(shows(&canvas, L"anks"));
    keys_press(app, '7');
    keys_press(app, PRESS_BACK_TAB);
    assert_int_equal(app->view, VIEW_LOG);
    canvas_free(&canvas);
    app_delete(app);
}

TEST(the_profile_has_communication_only_with_ranks)
{
    App *app = app_on_ranks(4);
    Canvas canvas = {0};
    feed(app->link->history,
         "{'event':'profile','step_ms':10,'device_ms':10,'ranks':4,'phases':{'data':1,'forward':1,"
         "'backward':2,'communication':5,'optimizer':1}}");
    draw(&canvas, app, VIEW_PROFILE, 80, 24);
    assert_true(shows(&canvas, L"Bound by communication") && shows(&canvas, L"communication 50%"));
    assert_true(shows(&canvas, L"optimizer 10%"));
    feed(app->link->history, "{'event':'profile','step_ms':10,'phases':{'data':1,'forward':1,"
                             "'backward':2,'optimizer':1}}");
    draw(&canvas, app, VIEW_PROFILE, 80, 24);
    assert_false(shows(&canvas, L"communication"));
    canvas_free(&canvas);
    app_delete(app);
}

TEST(setup_offers_devices_only_with_several_gpus)
{
    App *app = app_on_run();
    const Setting *devices = setting_find("devices", NULL);
    const char *names[] = {"first", "second"};
    app->view = VIEW_SETUP;
    for (int count = 0; count <= COUNT_OF(names); count++) {
        event_keep(&app->catalogue.gpus, &(Event){EVENT_GPUS, .gpus = {{names, count}, ""}});
        assert_int_equal(app_offers(app, devices), count > 1);
    }
    app_delete(app);
}

int main(void)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_slowest_is_in_sight_however_many_there_are),
        cmocka_unit_test(ranks_draw_at_any_size_in_pure_ascii),
        cmocka_unit_test(a_run_that_resumes_by_itself_shows_nothing_of_ranks),
        cmocka_unit_test(the_profile_has_communication_only_with_ranks),
        cmocka_unit_test(setup_offers_devices_only_with_several_gpus),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

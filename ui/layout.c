#include "ui/layout.h"

#include "base/numbers.h"

enum {
    BORDERS = 2,
    TABS_FROM_HEIGHT = 16,
    SIDEBAR_FROM_WIDTH = 78,
    NARROW_SIDEBAR_WIDTH = 28,
    SIDEBAR_WIDTH = 30,
    WIDE_SIDEBAR_WIDTH = 38,
    NARROW = 90,
    WIDE = 140,
    ROOMY_FROM_HEIGHT = 24, /* the overview then has charts under that of the loss */
    TWO_CHARTS_FROM_WIDTH = 60,
    SMALLEST_CHART = 7,
    NUMBERS_HEIGHT = 8,
    TEXT_NUMBERS_HEIGHT = 10,
    TEXT_NUMBERS_FROM_HEIGHT = 34,
    MEMORY_HEIGHT = 7,
    GPU_HEIGHT = 8,
    SETTINGS_HEIGHT = 7,
    SHORT_SETTINGS_HEIGHT = 4,
    SMALLEST_SAMPLE = 4,
    TALLEST_SAMPLE = 12,
    TEXT_SCORES_HEIGHT = 7,
    BOTTLENECK_HEIGHT = 7,
    SHORT_BOTTLENECK_HEIGHT = 4,
    SMALLEST_GALLERY = 10,
    TALLEST_GALLERY = 20,
};

bool rect_is_empty(Rect rect)
{
    return rect.width <= 0 || rect.height <= 0;
}

Rect rect_inset(Rect rect, int columns, int rows)
{
    return (Rect){rect.x + columns, rect.y + rows, (int)larger(rect.width - 2 * columns, 0),
                  (int)larger(rect.height - 2 * rows, 0)};
}

Rect rect_centred(Rect around, int width, int height)
{
    width = (int)smaller(width, around.width);
    height = (int)smaller(height, around.height);
    return (Rect){around.x + (around.width - width) / 2, around.y + (around.height - height) / 2,
                  width, height};
}

Rect rect_take_top(Rect *rect, int rows)
{
    Rect piece = {rect->x, rect->y, rect->width, (int)clamped(rows, 0, rect->height)};
    rect->y += piece.height;
    rect->height -= piece.height;
    return piece;
}

Rect rect_take_bottom(Rect *rect, int rows)
{
    int height = (int)clamped(rows, 0, rect->height);
    rect->height -= height;
    return (Rect){rect->x, rect->y + rect->height, rect->width, height};
}

Rect rect_take_left(Rect *rect, int columns)
{
    Rect piece = {rect->x, rect->y, (int)clamped(columns, 0, rect->width), rect->height};
    rect->x += piece.width;
    rect->width -= piece.width;
    return piece;
}

Rect rect_take_right(Rect *rect, int columns)
{
    int width = (int)clamped(columns, 0, rect->width);
    rect->width -= width;
    return (Rect){rect->x + rect->width, rect->y, width, rect->height};
}

/* `rows` from the bottom if that leaves at least `left`, and otherwise nothing. */
static Rect spare_bottom(Rect *rect, int rows, int left)
{
    return rect_take_bottom(rect, rect->height >= rows + left ? rows : 0);
}

FrameLayout layout_frame(int width, int height)
{
    FrameLayout layout = {.body = {0, 0, width, height}};
    layout.header = rect_take_top(&layout.body, 1);
    layout.tabs = rect_take_top(&layout.body, height >= TABS_FROM_HEIGHT ? 1 : 0);
    layout.footer = rect_take_bottom(&layout.body, 1);
    return layout;
}

SetupLayout layout_setup(Rect body, bool settings_have_focus)
{
    SetupLayout layout = {0};
    layout.command = spare_bottom(&body, 1 + BORDERS, 17);
    if (body.width >= SIDEBAR_FROM_WIDTH && body.height >= 14) {
        Rect lower = rect_take_bottom(&body, (int)smaller(body.height * 11 / 20, 22));
        layout.settings = rect_take_left(&lower, (int)clamped(lower.width * 2 / 5, 34, 60));
        layout.details = lower;
        layout.models = rect_take_left(&body, body.width / 2);
        layout.datasets = body;
        return layout;
    }

    layout.details = spare_bottom(&body, body.height >= 20 ? 8 : 3, 5);
    if (settings_have_focus) {
        layout.settings = body;
    } else {
        layout.settings = spare_bottom(&body, body.height / 2, 7);
        layout.models = rect_take_left(&body, body.width / 2);
        layout.datasets = body;
    }
    return layout;
}

static void fill_sidebar(OverviewLayout *layout, Rect side, OverviewContents contents)
{
    int numbers = contents.is_text && side.height >= TEXT_NUMBERS_FROM_HEIGHT ? TEXT_NUMBERS_HEIGHT
                                                                              : NUMBERS_HEIGHT;
    layout->numbers =
        rect_take_top(&side, side.height >= numbers + BORDERS + 2 ? numbers : side.height);
    bool has_chart = rect_is_empty(layout->metric) && side.height >= SMALLEST_CHART;
    int kept = SETTINGS_HEIGHT + (has_chart ? SMALLEST_CHART : 0);
    layout->gpu = spare_bottom(&side, contents.has_gpu ? GPU_HEIGHT : 0, kept);
    layout->memory = spare_bottom(&side, MEMORY_HEIGHT, kept);
    if (has_chart) {
        int rows = (int)larger(side.height / 3, SHORT_SETTINGS_HEIGHT);
        layout->settings = spare_bottom(&side, rows, SMALLEST_CHART);
        layout->metric = side;
    } else {
        layout->settings = side;
    }
}

static void fill_main(OverviewLayout *layout, Rect area, OverviewContents contents, bool is_roomy)
{
    if (contents.rank_count > 0) {
        int rows = (int)smaller(contents.rank_count, larger(area.height / 4, 1));
        layout->ranks = spare_bottom(&area, rows + 1 + BORDERS,
                                     SMALLEST_CHART + (contents.is_text ? SMALLEST_SAMPLE : 0));
    }
    if (contents.is_text) {
        int spare = area.height - SMALLEST_CHART;
        int rows = (int)smaller(clamped(area.height / 3, SMALLEST_CHART, TALLEST_SAMPLE), spare);
        layout->sample = rect_take_bottom(&area, rows >= SMALLEST_SAMPLE ? rows : 0);
    }
    int rows = is_roomy ? (int)larger(area.height * 3 / 8, SMALLEST_CHART) : 0;
    layout->speed = spare_bottom(&area, rows, SMALLEST_CHART + 1);
    layout->metric =
        rect_take_left(&layout->speed, area.width >= TWO_CHARTS_FROM_WIDTH ? area.width / 2 : 0);
    layout->loss = area;
}

static int sidebar_width(int width)
{
    return width >= WIDE                 ? WIDE_SIDEBAR_WIDTH
           : width >= NARROW             ? SIDEBAR_WIDTH
           : width >= SIDEBAR_FROM_WIDTH ? NARROW_SIDEBAR_WIDTH
                                         : 0;
}

OverviewLayout layout_overview(Rect body, OverviewContents contents)
{
    OverviewLayout layout = {0};
    bool is_roomy = body.height >= ROOMY_FROM_HEIGHT;
    layout.progress = rect_take_top(&body, 1);
    int spare = (int)larger(body.height - SMALLEST_CHART, 0);
    layout.notes = rect_take_top(&body, (int)smaller(contents.note_count, spare));
    if (is_roomy || contents.edit_count > 0) {
        int most = (int)larger(body.height / (is_roomy ? 7 : 9), 1);
        layout.edits = spare_bottom(&body, (int)clamped(contents.edit_count, 1, most) + BORDERS,
                                    SMALLEST_CHART + 1);
    }
    Rect side = rect_take_right(&body, sidebar_width(body.width));
    fill_main(&layout, body, contents, is_roomy);
    fill_sidebar(&layout, side, contents);
    return layout;
}

ProfileLayout layout_profile(Rect body, TrialKind shown)
{
    ProfileLayout layout = {0};
    bool is_short = body.height < 2 * BOTTLENECK_HEIGHT + 2;
    if (!is_short || shown == TRIAL_NONE) {
        layout.bottleneck =
            rect_take_top(&body, is_short ? SHORT_BOTTLENECK_HEIGHT : BOTTLENECK_HEIGHT);
    }
    if (shown == TRIAL_NONE) {
        layout.layers = body;
        return layout;
    }

    layout.layers = rect_take_top(&body, body.height >= 18 ? body.height * 2 / 5 : 0);
    if (body.width >= WIDE && body.height >= 20) {
        int fifths = shown == TRIAL_DOCTOR && body.height >= 20 ? 3 : 2;
        layout.advice = rect_take_top(&body, body.height * fifths / 5);
        layout.batch_sweep = rect_take_left(&body, body.width / 2);
        layout.rate_sweep = body;
    } else if (shown == TRIAL_DOCTOR) {
        layout.advice = body;
    } else if (shown == TRIAL_BATCH_SWEEP) {
        layout.batch_sweep = body;
    } else {
        layout.rate_sweep = body;
    }
    return layout;
}

EvaluationLayout layout_evaluation(Rect body, int row_count, bool has_pictures)
{
    EvaluationLayout layout = {0};
    int table = (int)smaller(row_count + 1 + BORDERS, larger(body.height / 2, 13));
    int rest = body.height - table;
    if (has_pictures && rest >= SMALLEST_GALLERY) {
        bool shows_every_row = table >= row_count + 1 + BORDERS;
        layout.pictures =
            rect_take_bottom(&body, shows_every_row ? rest : (int)smaller(rest, TALLEST_GALLERY));
    }
    layout.table = body;
    return layout;
}

TextEvaluationLayout layout_text_evaluation(Rect body)
{
    TextEvaluationLayout layout = {0};
    int rest = body.height - (int)larger(body.height * 2 / 5, TEXT_SCORES_HEIGHT);
    layout.sample = rect_take_bottom(&body, (int)larger(rest, SMALLEST_SAMPLE));
    layout.perplexity =
        rect_take_right(&body, body.width >= SIDEBAR_FROM_WIDTH ? body.width - SIDEBAR_WIDTH : 0);
    layout.scores = body;
    return layout;
}

RunsLayout layout_runs(Rect body, int run_count)
{
    RunsLayout layout = {0};
    int list = (int)clamped(run_count + 1 + BORDERS, 5, larger(body.height * 2 / 5, 5));
    int rest = body.height - list;
    layout.loss = rect_take_bottom(&body, rest >= SMALLEST_CHART ? rest : 0);
    layout.validation =
        rect_take_right(&layout.loss, body.width >= SIDEBAR_FROM_WIDTH ? body.width * 2 / 5 : 0);
    layout.list = body;
    return layout;
}

int layout_first_row(int selected, int count, int rows)
{
    return (int)clamped(selected - rows / 2, 0, larger(count - rows, 0));
}

#include "ui/chart_internal.h"

#include "ui/widgets.h"

#include <wctype.h>

enum {
    BRAILLE = 0x2800,
    SMOOTHING_DOTS = 2,
    COLUMNS_PER_MARKER = 3,
};

#define TOLERANCE 1e-6

/* The axis takes in a level that is at most this many times the curves' own height away. */
#define LEVEL_REACH 2.0
/* One that is this share of the height outside is drawn at the edge, and earns no further tick. */
#define LEVEL_SLACK 0.02

void plot_set_dot(Plot *plot, int x, int y, Ink ink, bool is_line)
{
    static const uint8_t bits[DOTS_DOWN][DOTS_ACROSS] = {{1, 8}, {2, 16}, {4, 32}, {64, 128}};
    if (x < 0 || x >= plot->columns || y < 0 || y >= plot->rows) {
        return;
    }
    Patch *patch = &plot->patches[y / DOTS_DOWN * plot->area.width + x / DOTS_ACROSS];
    if (patch->is_line && !is_line) {
        return;
    }
    if (patch->ink != ink) {
        patch->dots = 0;
    }
    *patch = (Patch){patch->dots | bits[y % DOTS_DOWN][x % DOTS_ACROSS], ink, is_line};
}

void plot_draw_segment(Plot *plot, int x0, int y0, int x1, int y1, Ink ink)
{
    int length = (int)larger(larger(abs(x1 - x0), abs(y1 - y0)), 1);
    for (int i = 0; i <= length; i++) {
        double share = (double)i / length;
        plot_set_dot(plot, x0 + (int)lround(share * (x1 - x0)), y0 + (int)lround(share * (y1 - y0)),
                     ink, true);
    }
}

static bool is_in_sight(const Chart *chart, const Span *span)
{
    return (double)span->last >= chart->across.low && (double)span->first <= chart->across.high;
}

/* Bins the spans from `first` that are of one branch, and returns where the next branch starts.
 * The present branch is interrupted by the abandoned ones, and is binned whole. */
static int fill_bins(Plot *plot, const Series *series, int first, bool abandoned)
{
    for (int x = 0; x < plot->columns; x++) {
        plot->bins[x] = (Bin){0, 0, INFINITY, -INFINITY};
    }
    int i = first;
    for (; i < series->count; i++) {
        const Span *span = &series->spans[i];
        if (abandoned && i > first && (!span->abandoned || span->first <= span[-1].last)) {
            break;
        }
        if (span->abandoned != abandoned || !is_in_sight(plot->chart, span)) {
            continue;
        }
        int x = dot_column(plot, (double)(span->first + span->last) / 2);
        Bin *bin = &plot->bins[clamped(x, 0, plot->columns - 1)];
        double weight = (double)(span->last - span->first + 1);
        bin->weight += weight;
        bin->mean = series_blend(series, bin->mean, span->mean, weight / bin->weight);
        bin->low = plot->chart->smooths_only ? bin->mean : fmin(bin->low, span->low);
        bin->high = plot->chart->smooths_only ? bin->mean : fmax(bin->high, span->high);
    }
    return i;
}

/* Neighbours count only in pairs, so that a slope is not bent at its ends, and only while they
 * are in the chart, so that one huge value is not smeared. */
static double smoothed(const Plot *plot, int x)
{
    double sum = plot->bins[x].mean;
    int count = 1;
    for (int reach = 1; reach <= SMOOTHING_DOTS && x >= reach && x + reach < plot->columns;
         reach++) {
        const Bin *left = &plot->bins[x - reach];
        const Bin *right = &plot->bins[x + reach];
        if (left->weight > 0 && right->weight > 0 &&
            axis_share(plot->up, fmax(left->mean, right->mean)) <= 1) {
            sum += left->mean + right->mean;
            count += 2;
        }
    }
    return sum / count;
}

static void draw_band(Plot *plot, int x, Ink ink)
{
    int top = dot_row(plot, plot->bins[x].high);
    int bottom = dot_row(plot, plot->bins[x].low);
    for (int y = top; y <= bottom; y++) {
        if (y == top || y == bottom || (x + y) % 2 == 0) {
            plot_set_dot(plot, x, y, ink, false);
        }
    }
}

static void draw_bins(Plot *plot, Ink ink, Ink band)
{
    int last_x = -1;
    int last_y = 0;
    for (int x = 0; x < plot->columns; x++) {
        if (plot->bins[x].weight == 0) {
            continue;
        }
        if (band != INK_PLAIN && !plot->chart->smooths_only) {
            draw_band(plot, x, band);
        }
        int y = dot_row(plot, band != INK_PLAIN ? smoothed(plot, x) : plot->bins[x].mean);
        plot_draw_segment(plot, last_x < 0 ? x : last_x, last_x < 0 ? y : last_y, x, y, ink);
        last_x = x;
        last_y = y;
    }
}

static void draw_curve(Plot *plot, const ChartCurve *curve)
{
    const Series *series = curve->series;
    for (int i = 0; i < series->count;) {
        if (series->spans[i].abandoned) {
            i = fill_bins(plot, series, i, true);
            draw_bins(plot, INK_BORDER, INK_PLAIN);
        } else {
            i++;
        }
    }
    fill_bins(plot, series, 0, false);
    draw_bins(plot, curve->ink, curve->band);
}

static void put_at_dot(Plot *plot, int x, int y, wchar_t glyph, Ink ink)
{
    canvas_put(plot->canvas, plot->area.x + x / DOTS_ACROSS, plot->area.y + y / DOTS_DOWN, glyph,
               ink);
}

/* The arrow for a bin that reaches out of the chart, or 0. */
static wchar_t arrow_for(const Plot *plot, const Bin *bin)
{
    return bin->weight == 0                                  ? 0
           : axis_share(plot->up, bin->high) > 1 + TOLERANCE ? L'▲'
           : axis_share(plot->up, bin->mean) < -TOLERANCE    ? L'▼'
                                                             : 0;
}

/* It gives way to the number of an edit, by a row. */
static void put_arrow(Plot *plot, int x, wchar_t arrow, Ink ink)
{
    int y = arrow == L'▲' ? 0 : plot->rows - 1;
    const Cell *cell = canvas_cell(plot->canvas, plot->area.x + x / DOTS_ACROSS, plot->area.y);
    bool is_taken = y == 0 && plot->rows > DOTS_DOWN && cell && iswdigit((wint_t)cell->glyph);
    put_at_dot(plot, x, is_taken ? DOTS_DOWN : y, arrow, ink);
}

static void draw_abandoned_arrows(Plot *plot, const Series *series)
{
    for (int i = 0; i < series->count;) {
        if (!series->spans[i].abandoned) {
            i++;
            continue;
        }
        i = fill_bins(plot, series, i, true);
        for (int x = 0; x < plot->columns; x++) {
            wchar_t arrow = arrow_for(plot, &plot->bins[x]);
            if (arrow) {
                put_arrow(plot, x, arrow, INK_BORDER);
            }
        }
    }
}

/* Markers, the tag, and an arrow wherever the curve leaves the chart. */
static void draw_signs(Plot *plot, const ChartCurve *curve)
{
    fill_bins(plot, curve->series, 0, false);
    int points = 0;
    int last = -1;
    for (int x = 0; x < plot->columns; x++) {
        points += plot->bins[x].weight > 0;
        last = plot->bins[x].weight > 0 ? x : last;
    }
    for (int x = 0; x <= last; x++) {
        const Bin *bin = &plot->bins[x];
        if (bin->weight == 0) {
            continue;
        }
        wchar_t arrow = arrow_for(plot, bin);
        if (arrow) {
            put_arrow(plot, x, arrow, curve->ink);
        } else if (curve->marker &&
                   (x == last || points * COLUMNS_PER_MARKER <= plot->area.width)) {
            put_at_dot(plot, x, dot_row(plot, bin->mean), curve->marker, curve->ink);
        }
        if (curve->tag && x == last) {
            put_at_dot(plot, x, dot_row(plot, bin->mean), curve->tag, curve->ink);
        }
    }
}

static wchar_t ascii_patch(Patch patch)
{
    bool upper = patch.dots & (1 | 8 | 2 | 16);
    bool lower = patch.dots & (4 | 32 | 64 | 128);
    if (patch.is_line && patch.ink != INK_BORDER) {
        return patch.ink == INK_VALIDATION ? L'-' : L'*';
    }
    return upper && lower ? L':' : upper ? L'\'' : L'.';
}

void plot_show_patches(Plot *plot)
{
    for (int i = 0; i < plot->area.width * plot->area.height; i++) {
        Patch patch = plot->patches[i];
        if (patch.dots) {
            canvas_put(plot->canvas, plot->area.x + i % plot->area.width,
                       plot->area.y + i / plot->area.width,
                       plot->canvas->ascii ? ascii_patch(patch) : (wchar_t)(BRAILLE + patch.dots),
                       patch.ink);
        }
    }
}

static void draw_upright(Plot *plot, int64_t step, wchar_t glyph, Ink ink, const char *label)
{
    int x = dot_column(plot, (double)step);
    if (x < 0 || x >= plot->columns) {
        return;
    }
    for (int y = 0; y < plot->rows; y += DOTS_DOWN) {
        put_at_dot(plot, x, y, glyph, ink);
    }
    Pen pen = {plot->canvas, plot->area.x + x / DOTS_ACROSS, plot->area.x + plot->area.width,
               plot->area.y};
    pen_offer(&pen, ink, "%s", label);
}

static void draw_level(Plot *plot)
{
    double level = number_or_nan(plot->chart->level);
    double share = axis_share(plot->up, level);
    bool is_in_chart = share >= -LEVEL_SLACK && share <= 1 + LEVEL_SLACK;
    for (int x = 0; is_in_chart && x < plot->columns; x += DOTS_ACROSS) {
        put_at_dot(plot, x, dot_row(plot, level), L'┄', INK_DIM);
    }
}

static void draw_marks(Plot *plot)
{
    const History *history = plot->chart->history;
    for (int i = 0; history && i < history->edit_count; i++) {
        const Edit *edit = &history->edits[i];
        draw_upright(plot, edit->step, L'┊', edit->abandoned ? INK_BORDER : INK_EDIT,
                     text_label("%d", edit->number).text);
    }
    if (plot->chart->cursor != 0) {
        draw_upright(plot, plot->chart->cursor, L'│', INK_STRONG, "▼");
    }
}

/* Returns false if nothing is in sight. Abandoned branches have no say. */
static bool fit_height(Plot *plot, int rows)
{
    const Chart *chart = plot->chart;
    double *highs = memory_new((size_t)plot->columns * CHART_CURVES, sizeof *highs);
    int count = 0;
    double low = INFINITY;
    double high = -INFINITY;
    double marked = -INFINITY;
    for (int i = 0; i < chart->curve_count; i++) {
        fill_bins(plot, chart->curves[i].series, 0, false);
        double latest = -INFINITY;
        for (const Bin *bin = plot->bins; bin < plot->bins + plot->columns; bin++) {
            if (bin->weight > 0 && (!chart->is_log || bin->mean > 0)) {
                highs[count++] = bin->high;
                low = fmin(low, chart->is_log && bin->low <= 0 ? bin->mean : bin->low);
                high = fmax(high, bin->high);
                latest = bin->mean;
            }
        }
        marked = fmax(marked, latest);
    }
    if (count > 0) {
        low = chart->from_zero && !chart->is_log ? fmin(low, 0) : low;
        bool shows_all = chart->is_log || chart->curves[chart->curve_count - 1].band == INK_PLAIN;
        high = shows_all ? high : fmax(axis_ceiling(highs, count, low), marked);
        double level = number_or_nan(chart->level);
        if (count == 1 || fmax(low - level, level - high) <= LEVEL_REACH * (high - low)) {
            double slack = LEVEL_SLACK / 2 * (fmax(high, level) - fmin(low, level));
            low = fmin(low, level + slack);
            high = fmax(high, level - slack);
        }
        plot->up = axis_around(low, high, (int)clamped(rows / 2 + 2, 3, 9), chart->is_log);
    }
    free(highs);
    return count > 0;
}

static void draw_plot(Plot *plot, Rect area)
{
    const Chart *chart = plot->chart;
    Rect foot = rect_take_bottom(&area, area.height > 2 ? 1 : 0);
    Rect side = rect_take_left(&area, plot_side_width(plot));
    if (rect_is_empty(area)) {
        return;
    }
    plot->area = area;
    plot->columns = area.width * DOTS_ACROSS;
    plot->rows = area.height * DOTS_DOWN;

    plot_draw_side(plot, side);
    plot_draw_foot(plot, foot);
    draw_level(plot);
    draw_marks(plot);
    for (int i = 0; i < chart->curve_count; i++) {
        draw_curve(plot, &chart->curves[i]);
    }
    plot_show_patches(plot);
    for (int i = 0; i < chart->curve_count; i++) {
        draw_abandoned_arrows(plot, chart->curves[i].series);
    }
    for (int i = 0; i < chart->curve_count; i++) {
        draw_signs(plot, &chart->curves[i]);
    }
}

void chart_draw(Canvas *canvas, Rect area, const Chart *chart)
{
    if (rect_is_empty(area)) {
        return;
    }
    Plot plot = {.canvas = canvas, .chart = chart, .columns = area.width * DOTS_ACROSS};
    plot.patches = memory_new((size_t)area.width * (size_t)area.height, sizeof(Patch));
    plot.bins = memory_new((size_t)plot.columns, sizeof(Bin));
    if (fit_height(&plot, area.height - 1)) {
        draw_plot(&plot, area);
    } else {
        placeholder_draw(canvas, area, "nothing yet");
    }
    free(plot.patches);
    free(plot.bins);
}

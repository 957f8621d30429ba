/* A row for each rank of a run, and what holds them back. */
#include "diagnose/scaling.h"
#include "ui/views/views.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum {
    WIDEST_HOST = 24,
    HOST_PART = 7, /* of the table's width */
    DETAIL_ROWS = 2,
};

typedef enum {
    COLUMN_RANK,
    COLUMN_HOST,
    COLUMN_DEVICE,
    COLUMN_BATCH,
    COLUMN_STEP,
    COLUMN_WORK,
    COLUMN_METER,
    COLUMN_WAITING,
    COLUMN_MEMORY,
    COLUMN_BUSY, /* the gauges, from here on */
    COLUMN_HEAT,
    COLUMN_POWER,
    COLUMN_CLOCK,
    COLUMN_TROUBLES,
    COLUMN_COUNT,
} RankColumn;

static const TableColumn all_columns[COLUMN_COUNT] = {
    [COLUMN_RANK] = {"rank", 5, true, 0},      [COLUMN_HOST] = {"host", 4, false, 0},
    [COLUMN_DEVICE] = {"device", 6, false, 0}, [COLUMN_BATCH] = {"batch", 5, true, 0},
    [COLUMN_STEP] = {"step", 8, true, 0},      [COLUMN_WORK] = {"work", 8, true, 0},
    [COLUMN_METER] = {"", 10, false, 0},       [COLUMN_WAITING] = {"waiting", 8, true, 0},
    [COLUMN_MEMORY] = {"memory", 7, true, 0},  [COLUMN_BUSY] = {"busy", 4, true, 0},
    [COLUMN_HEAT] = {"heat", 5, true, 0},      [COLUMN_POWER] = {"power", 5, true, 0},
    [COLUMN_CLOCK] = {"clock", 8, true, 0},    [COLUMN_TROUBLES] = {"", 28, false, 0},
};

static const RankColumn by_importance[COLUMN_COUNT] = {
    COLUMN_RANK,   COLUMN_STEP,  COLUMN_WAITING, COLUMN_MEMORY,  COLUMN_HOST,
    COLUMN_DEVICE, COLUMN_BUSY,  COLUMN_HEAT,    COLUMN_POWER,   COLUMN_WORK,
    COLUMN_BATCH,  COLUMN_CLOCK, COLUMN_METER,   COLUMN_TROUBLES};

typedef struct {
    const RankState *ranks;
    int count;
    int slowest;
    TableColumn columns[COLUMN_COUNT];
} Table;

/* Without its domain. */
static Label host_label(const RankState *rank)
{
    return text_label("%.*s", (int)strcspn(rank->host, "."), rank->host);
}

static Label gauge_label(double value, const char *unit)
{
    return isfinite(value) ? text_label("%.0f%s", value, unit) : (Label){""};
}

/* "" for a gauge that the rank lacks. */
static Label gauge_text(const GpuEvent *gpu, RankColumn column)
{
    if (!gpu) {
        return (Label){""};
    }
    switch (column) {
    case COLUMN_BUSY:
        return gauge_label(100 * number_or_nan(gpu->utilisation), "%");
    case COLUMN_HEAT:
        return gauge_label(integer_or_nan(gpu->celsius), " C");
    case COLUMN_POWER:
        return gauge_label(number_or_nan(gpu->watts), " W");
    case COLUMN_CLOCK:
        return gauge_label(integer_or_nan(gpu->megahertz), " MHz");
    default:
        return text_label("%.80s", scaling_troubles(gpu).text);
    }
}

static bool has_contents(const Table *table, RankColumn column)
{
    bool has = column < COLUMN_BUSY;
    for (int i = 0; !has && i < table->count; i++) {
        has = *gauge_text(table->ranks[i].gpu, column).text;
    }
    return has;
}

static Table table_for(const Canvas *canvas, int width, const RanksEvent *report)
{
    Table table = {report->ranks.items, report->ranks.count, scaling_slowest(report), {{0}}};
    int64_t widest_host = 0;
    for (const RankState *rank = table.ranks; rank < table.ranks + table.count; rank++) {
        widest_host = larger(widest_host, canvas_text_width(canvas, host_label(rank).text));
    }
    widest_host = smaller(widest_host, smaller(width / HOST_PART, WIDEST_HOST));

    int used = 0;
    for (const RankColumn *next = by_importance; next < by_importance + COLUMN_COUNT; next++) {
        TableColumn *column = &table.columns[*next];
        *column = all_columns[*next];
        column->width = (int)larger(column->width, *next == COLUMN_HOST ? widest_host : 0);
        bool is_shown = has_contents(&table, *next);
        column->from_width = is_shown ? used + column->width : INT_MAX;
        used += is_shown ? column->width + COLUMN_GAP : 0;
    }
    return table;
}

/* The usual three digits of a very short time would not fit its column. */
static Label time_label(double milliseconds)
{
    return fabs(milliseconds) < 1 ? text_label("%.3f ms", fmax(milliseconds, 0))
                                  : label_duration(milliseconds / 1000);
}

static void draw_row(Canvas *canvas, Rect *area, const Table *table, int index, bool is_selected)
{
    const RankState *rank = &table->ranks[index];
    bool is_slowest = index == table->slowest;
    bool is_troubled = *scaling_troubles(rank->gpu).text;
    const char *mark = is_slowest ? "▸" : is_troubled ? "!" : "";
    TableRow row = table_row(canvas, area, table->columns, is_selected);
    row_cell(&row, *mark ? INK_WARNING : INK_STRONG, text_label("%s%d", mark, index).text);
    row_name(&row, INK_PLAIN, host_label(rank).text);
    row_cell(&row, INK_DIM, rank->device);
    row_cell(&row, INK_DIM, text_count(rank->batch_size).text);
    row_cell(&row, INK_PLAIN, time_label(rank->step_ms).text);
    row_cell(&row, INK_SPEED, time_label(rank->work_ms).text);
    row_meter(&row, INK_SPEED, rank->work_ms / rank->step_ms);
    row_cell(&row, INK_PLAIN, time_label(rank->waiting_ms).text);
    row_cell(&row, INK_MEMORY, label_bytes((double)rank->memory_bytes).text);
    for (RankColumn column = COLUMN_BUSY; column < COLUMN_COUNT; column++) {
        row_cell(&row, is_troubled ? INK_WARNING : INK_PLAIN, gauge_text(rank->gpu, column).text);
    }
}

void ranks_draw_panel(Canvas *canvas, Rect area, const App *app)
{
    Panel panel = panel_draw(canvas, area, INK_BORDER, "Ranks");
    Table table = table_for(canvas, panel.inside.width, &app_latest(app)->ranks);
    table_heading(canvas, &panel.inside, table.columns, COLUMN_COUNT, -1);
    if (table.count > panel.inside.height) {
        pen_offer_right(&panel.title, INK_DIM, " 7 shows all %d ", table.count);
    }
    bool straggles = *scaling_straggler(&app->link->history->rank_reports).text;
    pen_offer(&panel.title, straggles ? INK_WARNING : INK_DIM,
              straggles ? " ▸ a straggler " : " ▸ slowest ");

    int rows = (int)smaller(panel.inside.height, table.count);
    for (int i = 0; i < rows; i++) {
        int index = i == rows - 1 ? (int)larger(i, table.slowest) : i;
        draw_row(canvas, &panel.inside, &table, index, false);
    }
}

/* What a narrow table has no room for. */
static Passage details_of(const RankState *rank, int index)
{
    Passage details;
    TEXT_FORMAT(details.text, "rank %d on %s, %s: %s of work on a share of %s", index, rank->host,
                rank->device, time_label(rank->work_ms).text, text_count(rank->batch_size).text);
    const GpuEvent *gpu = rank->gpu;
    if (gpu && gpu->megahertz.is_present) {
        TEXT_APPEND(details.text, ", at %lld MHz", (long long)gpu->megahertz.value);
    }
    Phrase troubles = scaling_troubles(gpu);
    TEXT_APPEND(details.text, "%s%s", *troubles.text ? "; " : "", troubles.text);
    return details;
}

static void draw_finding(Canvas *canvas, Rect *area, const char *finding)
{
    int rows = canvas_paragraph_height(canvas, area->width, finding);
    Rect foot = rect_take_bottom(area, (int)smaller(rows, area->height / 3));
    canvas_paragraph(canvas, &foot, INK_WARNING, finding);
}

static void draw_findings(Canvas *canvas, Rect *area, const History *history)
{
    const EventList *reports = &history->rank_reports;
    int64_t samples = history->latest.start.train_samples;
    draw_finding(canvas, area, scaling_small_batch(reports, &history->settings, samples).text);
    draw_finding(canvas, area, scaling_straggler(reports).text);
}

void ranks_draw(Canvas *canvas, Rect body, App *app)
{
    Panel panel = panel_draw(canvas, body, INK_BORDER, "Ranks");
    Table table = table_for(canvas, panel.inside.width, &app_latest(app)->ranks);
    if (table.count == 0) {
        placeholder_draw(canvas, panel.inside, "The ranks have not reported on any step yet.");
        return;
    }
    table_heading(canvas, &panel.inside, table.columns, COLUMN_COUNT, -1);
    draw_findings(canvas, &panel.inside, app->link->history);
    Rect foot = rect_take_bottom(&panel.inside, (int)smaller(DETAIL_ROWS, panel.inside.height / 3));

    /* A list that scrolls keeps a row for the slowest. */
    bool scrolls = table.count > panel.inside.height;
    if (scrolls) {
        draw_row(canvas, &panel.inside, &table, table.slowest, false);
    }
    int rows = panel.inside.height;
    int first = app_select(app, VIEW_RANKS, table.count, rows);
    int selected = app->rows[VIEW_RANKS];
    scroll_note(&panel.title, first, rows, table.count);
    pen_offer(&panel.title, INK_DIM, " ▸ slowest ");
    for (int i = first; i < smaller(first + rows, table.count); i++) {
        draw_row(canvas, &panel.inside, &table, i, i == selected);
    }
    canvas_paragraph(canvas, &foot, INK_DIM, details_of(&table.ranks[selected], selected).text);
}

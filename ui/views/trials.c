/* The profile view's experiments: the doctor's advice, and the two sweeps. */
#include "diagnose/slowest.h"
#include "ui/actions.h"
#include "ui/chart.h"
#include "ui/views/views.h"

#include <math.h>

enum {
    FEWEST_LINES = 3, /* of the slowest, where the doctor has room for any */
    MOST_LINES = 6,
    FEWEST_ADVICE_ROWS = 6,
};

/* Charts go by whole steps, so a logarithm is spread over this many for each unit. */
#define PLACES_PER_UNIT 1000.0

static const struct {
    EventKind answer; /* whose name is also the command */
    const char *title;
    const char *invitation;
} trials[] = {
    [TRIAL_DOCTOR] = {EVENT_DOCTOR, "Doctor", "D tries each remedy, and measures what it gains."},
    [TRIAL_BATCH_SWEEP] = {EVENT_BATCH_SWEEP, "Batch size sweep", "B measures each batch size."},
    [TRIAL_RATE_SWEEP] = {EVENT_LR_SWEEP, "Learning rate sweep", "L looks for a learning rate."},
};

void profile_try(App *app, int trial)
{
    latest_forget(&app->link->history->latest, trials[trial].answer);
    link_command(app->link, event_name(trials[trial].answer));
    app->trial = (TrialKind)trial;
    app->trial_ticket = app->link->sent;
    app->advice_row = 0;
}

void profile_cancel(App *app, int unused)
{
    (void)unused;
    link_command(app->link, "cancel");
}

/* NULL if there are no points. */
static const BatchPoint *fastest_batch(const BatchSweepEvent *sweep)
{
    const BatchPoint *points = sweep->points.items;
    int best = 0;
    for (int i = 1; i < sweep->points.count; i++) {
        best = points[i].samples_per_s > points[best].samples_per_s ? i : best;
    }
    return sweep->points.count > 0 ? &points[best] : NULL;
}

/* Returns the setting that the last trial would change, or "". */
static const char *find_suggestion(const App *app, SettingText *value)
{
    const Latest *latest = app_latest(app);
    if (app->trial == TRIAL_RATE_SWEEP) {
        double rate = number_or_nan(latest->lr_sweep.suggestion);
        TEXT_FORMAT(value->text, "%.2g", rate);
        return rate > 0 ? "lr" : "";
    }
    if (app->trial == TRIAL_BATCH_SWEEP) {
        const BatchPoint *best = fastest_batch(&latest->batch_sweep);
        TEXT_FORMAT(value->text, "%lld", best ? (long long)best->batch_size : 0);
        return best ? "batch_size" : "";
    }
    const AdviceList *list = &latest->doctor.advice;
    bool is_selected = app->advice_row >= 0 && app->advice_row < list->count;
    *value = setting_text_of_value(is_selected ? list->items[app->advice_row].value : NULL);
    return is_selected ? list->items[app->advice_row].key : "";
}

bool profile_has_suggestion(const App *app)
{
    SettingText value;
    return app_is_live(app) && !app_is_on_trial(app) && *find_suggestion(app, &value);
}

void profile_apply(App *app, int unused)
{
    (void)unused;
    SettingText value;
    const char *key = find_suggestion(app, &value);
    steer_set(app, key, value.text);
}

void profile_select(App *app, int direction)
{
    app->advice_row =
        (int)clamped(app->advice_row + direction, 0, app_latest(app)->doctor.advice.count - 1);
}

static void draw_advice(TableRow *row, const AdviceEvent *advice)
{
    bool gains = advice->gain;
    double speedup = advice->speedup;
    double one_off = advice->one_off_seconds;
    int64_t steps = advice->repaid_after_steps.value;
    row_cell(
        row, gains ? INK_STRONG : INK_PLAIN,
        text_label("%.30s %.40s", advice->key, setting_text_of_value(advice->value).text).text);
    row_cell(row, gains ? INK_GOOD : INK_DIM,
             gains                      ? text_label("%.2f×", speedup).text
             : advice->speedup_high < 1 ? "slower"
                                        : "none");
    row_cell(row, INK_DIM,
             text_label("%.2f to %.2f", advice->speedup_low, advice->speedup_high).text);
    row_cell(row, INK_WARNING, advice->changes_numbers ? "change" : "");
    if (one_off > 0 && row->table_width >= row->next->from_width) {
        Ink ink = row->is_selected ? INK_SELECTED : INK_DIM;
        pen_write(&row->pen, ink, "%s", label_duration(one_off).text);
        if (gains && steps > 0) {
            pen_write(&row->pen, ink, ", repaid in %s steps", text_count(steps).text);
        }
    }
}

static void draw_slowest(Canvas *canvas, Rect area, const ProfileEvent *profile)
{
    LayerProfileList lines = slowest_lines(profile, area.height - 1);
    int64_t widest = 0;
    for (const LayerProfile *line = lines.items; line < lines.items + lines.count; line++) {
        widest =
            larger(widest, canvas_text_width(canvas, layer_label(line->name, line->type).text));
    }
    const TableColumn columns[] = {
        {"slowest", (int)clamped(widest, 7, larger(area.width / 3, 7)), false, 0},
        {"layers", SUM_WIDTH, false, 0},
        {"share", 5, true, 0},
        {"line", 4, false, 0}};
    table_heading(canvas, &area, columns, COUNT_OF(columns), -1);
    for (const LayerProfile *line = lines.items; line < lines.items + lines.count; line++) {
        TableRow row = table_row(canvas, &area, columns, false);
        row_layer(&row, INK_STRONG, line->name, line->type);
        row_cell(&row, INK_DIM, sum_label(line).text);
        row_cell(&row, INK_PLAIN, text_label("%.0f%%", 100 * line->share.value).text);
        pen_left(&row.pen, pen_room(&row.pen), INK_PLAIN, text_or_empty(line->source));
    }
    slowest_free(&lines);
}

/* For a heading and the slowest lines, below a doctor's table that would like `wanted` rows. */
static int rows_for_slowest(int height, int wanted)
{
    int rows = 1 + (int)clamped(height - wanted - 2, FEWEST_LINES, MOST_LINES);
    return height - rows >= FEWEST_ADVICE_ROWS ? rows : 0;
}

static void draw_doctor(Canvas *canvas, Panel *panel, const App *app)
{
    static const TableColumn columns[] = {{"change", 22, false, 0},
                                          {"gain", 7, true, 0},
                                          {"interval", 14, true, 48},
                                          {"numbers", 7, false, 58},
                                          {"one-off cost", 12, false, 70}};
    const AdviceList *list = &app_latest(app)->doctor.advice;
    const TextList *notes = &app_latest(app)->doctor.notes;
    int count = list->count;
    const TextList *scaling = &app_latest(app)->doctor.scaling;
    for (int i = 0; i < scaling->count; i++) {
        canvas_paragraph(canvas, &panel->inside, INK_WARNING, scaling->items[i]);
    }
    int below = rows_for_slowest(panel->inside.height, 1 + count + notes->count);
    if (below > 0 && app_has(app, EVENT_PROFILE)) {
        draw_slowest(canvas, rect_take_bottom(&panel->inside, below), &app_latest(app)->profile);
    }
    table_heading(canvas, &panel->inside, columns, COUNT_OF(columns), -1);
    int rows = panel->inside.height - (int)smaller(notes->count, panel->inside.height / 3);
    int first = layout_first_row(app->advice_row, count, rows);
    scroll_note(&panel->title, first, rows, count);
    if (app_is_live(app) && count > 0 && app->trial <= TRIAL_DOCTOR) {
        pen_offer(&panel->title, INK_DIM, " h l select, a applies ");
    }

    for (int i = first; i < smaller(count, first + rows); i++) {
        TableRow row =
            table_row(canvas, &panel->inside, columns, app_is_live(app) && i == app->advice_row);
        draw_advice(&row, &list->items[i]);
    }
    for (int i = 0; i < notes->count; i++) {
        canvas_paragraph(canvas, &panel->inside, INK_DIM, notes->items[i]);
    }
}

static Label name_batch(double position)
{
    return text_label("%.0f", exp2(position / PLACES_PER_UNIT));
}

static Label name_rate(double position)
{
    return text_label("%.0e", pow(10, position / PLACES_PER_UNIT));
}

/* One quantity against the logarithm of another. */
typedef struct {
    Series *series;
    double (*logarithm)(double value);
    Ink ink;
    double marked; /* a place across, or NaN */
} Sweep;

static void add_point(Sweep *sweep, double across, double value)
{
    double place = PLACES_PER_UNIT * sweep->logarithm(across);
    if (isfinite(place)) {
        series_add(sweep->series,
                   (Span){llround(place), llround(place), value, value, value, false});
    }
}

static void draw_sweep(Canvas *canvas, Rect area, const Sweep *sweep, Chart chart)
{
    const Series *series = sweep->series;
    if (series->count > 0) {
        chart.across = axis_between((double)series->spans[0].first,
                                    (double)series->spans[series->count - 1].last, 1);
        chart.across.step = PLACES_PER_UNIT;
        chart.curves[chart.curve_count++] = (ChartCurve){series, sweep->ink, INK_PLAIN, L'●', 0};
        chart.cursor =
            sweep->marked > 0 ? llround(PLACES_PER_UNIT * sweep->logarithm(sweep->marked)) : 0;
        chart_draw(canvas, area, &chart);
    }
}

static void draw_batch_charts(Canvas *canvas, Panel *panel, const BatchPointList *points,
                              double marked)
{
    Sweep speed = {NEW(Series), log2, INK_SPEED, marked};
    Sweep memory = {NEW(Series), log2, INK_MEMORY, marked};
    for (int i = 0; i < points->count; i++) {
        const BatchPoint *point = &points->items[i];
        add_point(&speed, (double)point->batch_size, point->samples_per_s);
        add_point(&memory, (double)point->batch_size, (double)point->memory_bytes);
    }
    if (panel->inside.width >= 64) {
        Rect side = rect_take_right(&panel->inside, panel->inside.width * 2 / 5);
        pen_offer_right(&panel->title, INK_MEMORY, " memory ");
        draw_sweep(canvas, rect_inset(side, 1, 0), &memory,
                   (Chart){.from_zero = true, .unit = "B", .name_tick = name_batch});
    }
    draw_sweep(canvas, panel->inside, &speed, (Chart){.from_zero = true, .name_tick = name_batch});
    free(speed.series);
    free(memory.series);
}

static void draw_batch_sweep(Canvas *canvas, Panel *panel, const App *app)
{
    const BatchSweepEvent *sweep = &app_latest(app)->batch_sweep;
    const BatchPoint *best = fastest_batch(sweep);
    if (best) {
        pen_offer(&panel->title, INK_SPEED, " fastest at %lld: %s samples/s ",
                  (long long)best->batch_size, label_speed(best->samples_per_s).text);
    }
    if (*sweep->note && panel->inside.height > 5) {
        Rect foot = rect_take_bottom(&panel->inside, 1);
        canvas_paragraph(canvas, &foot, INK_DIM, sweep->note);
    }
    if (best) {
        draw_batch_charts(canvas, panel, &sweep->points, (double)best->batch_size);
    }
}

static void draw_rate_sweep(Canvas *canvas, Panel *panel, const App *app)
{
    const RateSweepEvent *sweep = &app_latest(app)->lr_sweep;
    double rate = number_or_nan(sweep->suggestion);
    pen_offer(&panel->title, INK_LOSS, " %s ",
              rate > 0 ? text_label("suggests lr %.2g", rate).text : "no suggestion");
    pen_offer(&panel->title, INK_DIM, "· loss against rate ");

    int rows = canvas_paragraph_height(canvas, panel->inside.width, sweep->trust);
    Rect foot = rect_take_bottom(&panel->inside, rows);
    canvas_paragraph(canvas, &foot, sweep->suggestion_low.is_present ? INK_DIM : INK_WARNING,
                     sweep->trust);

    Sweep loss = {NEW(Series), log10, INK_LOSS, rate};
    for (int i = 0; i < sweep->points.count; i++) {
        add_point(&loss, sweep->points.items[i].lr, sweep->points.items[i].loss);
    }
    draw_sweep(canvas, panel->inside, &loss, (Chart){.name_tick = name_rate});
    free(loss.series);
}

typedef void DrawResults(Canvas *canvas, Panel *panel, const App *app);

static void draw_trial(Canvas *canvas, Rect area, const App *app, TrialKind trial,
                       DrawResults *draw)
{
    Panel panel = panel_draw(canvas, area, INK_BORDER, trials[trial].title);
    if (app_is_on_trial(app) && app->trial == trial) {
        Rect middle = rect_centred(panel.inside, 60, 2);
        Pen pen = canvas_line(canvas, &middle);
        if (!activity_draw(&pen, app)) {
            pen_write(&pen, INK_WARNING, "measuring…");
        }
        canvas_paragraph(canvas, &middle, INK_DIM, "Esc cancels. The run is left as it was.");
    } else if (app_has(app, trials[trial].answer)) {
        draw(canvas, &panel, app);
    } else {
        placeholder_draw(canvas, panel.inside,
                         app_is_live(app) ? trials[trial].invitation : "not tried");
    }
}

void trials_draw(Canvas *canvas, const ProfileLayout *layout, App *app)
{
    draw_trial(canvas, layout->advice, app, TRIAL_DOCTOR, draw_doctor);
    draw_trial(canvas, layout->batch_sweep, app, TRIAL_BATCH_SWEEP, draw_batch_sweep);
    draw_trial(canvas, layout->rate_sweep, app, TRIAL_RATE_SWEEP, draw_rate_sweep);
}

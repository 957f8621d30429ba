/* The profile view's experiments: the doctor's advice, and the two sweeps. */
#include "ui/actions.h"
#include "ui/chart.h"
#include "ui/views/views.h"

#include <math.h>

/* Charts go by whole steps, so a logarithm is spread over this many for each unit. */
#define PLACES_PER_UNIT 1000.0

static const struct {
    const char *command; /* and the event that answers it */
    const char *title;
    const char *invitation;
} trials[] = {
    [TRIAL_DOCTOR] = {"doctor", "Doctor", "D tries each remedy, and measures what it gains."},
    [TRIAL_BATCH_SWEEP] = {"batch_sweep", "Batch size sweep", "B measures each batch size."},
    [TRIAL_RATE_SWEEP] = {"lr_sweep", "Learning rate sweep", "L looks for a learning rate."},
};

void profile_try(App *app, int trial)
{
    json_object_del(app->link->history->latest, trials[trial].command);
    link_command(app->link, trials[trial].command);
    app->trial = (TrialKind)trial;
    app->trial_ticket = app->link->sent;
    app->advice_row = 0;
}

void profile_cancel(App *app, int unused)
{
    (void)unused;
    link_command(app->link, "cancel");
}

static const json_t *advice_list(const App *app)
{
    return json_object_get(app_latest(app, "doctor"), "advice");
}

static const json_t *fastest_batch(const json_t *sweep)
{
    const json_t *points = json_object_get(sweep, "points");
    const json_t *best = json_array_get(points, 0);
    for (size_t i = 1; i < json_array_size(points); i++) {
        if (record_number(json_array_get(points, i), "samples_per_s") >
            record_number(best, "samples_per_s")) {
            best = json_array_get(points, i);
        }
    }
    return best;
}

/* Returns the setting that the last trial would change, or "". */
static const char *find_suggestion(const App *app, SettingText *value)
{
    if (app->trial == TRIAL_RATE_SWEEP) {
        double rate = record_number(app_latest(app, "lr_sweep"), "suggestion");
        TEXT_FORMAT(value->text, "%.2g", rate);
        return rate > 0 ? "lr" : "";
    }
    if (app->trial == TRIAL_BATCH_SWEEP) {
        const json_t *best = fastest_batch(app_latest(app, "batch_sweep"));
        *value = setting_text_of_value(json_object_get(best, "batch_size"));
        return best ? "batch_size" : "";
    }
    const json_t *advice = json_array_get(advice_list(app), (size_t)app->advice_row);
    *value = setting_text_of_value(json_object_get(advice, "value"));
    return record_text(advice, "key");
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
    app->advice_row = (int)clamped(app->advice_row + direction, 0,
                                   (int64_t)json_array_size(advice_list(app)) - 1);
}

static void draw_advice(TableRow *row, const json_t *advice)
{
    bool gains = record_flag(advice, "gain");
    double speedup = record_number(advice, "speedup");
    double one_off = record_number(advice, "one_off_seconds");
    double steps = record_number(advice, "repaid_after_steps");
    row_cell(row, gains ? INK_STRONG : INK_PLAIN,
             text_label("%.30s %.40s", record_text(advice, "key"),
                        setting_text_of_value(json_object_get(advice, "value")).text)
                 .text);
    row_cell(row, gains ? INK_GOOD : INK_DIM,
             gains                                       ? text_label("%.2f×", speedup).text
             : record_number(advice, "speedup_high") < 1 ? "slower"
                                                         : "none");
    row_cell(row, INK_DIM,
             text_label("%.2f to %.2f", record_number(advice, "speedup_low"),
                        record_number(advice, "speedup_high"))
                 .text);
    row_cell(row, INK_WARNING, record_flag(advice, "changes_numbers") ? "change" : "");
    if (one_off > 0 && row->table_width >= row->next->from_width) {
        Ink ink = row->is_selected ? INK_SELECTED : INK_DIM;
        pen_write(&row->pen, ink, "%s", label_duration(one_off).text);
        if (gains && steps > 0 && steps < 1e15) {
            pen_write(&row->pen, ink, ", repaid in %s steps", text_count(llround(steps)).text);
        }
    }
}

static void draw_doctor(Canvas *canvas, Panel *panel, const App *app, const json_t *record)
{
    static const TableColumn columns[] = {{"change", 22, false, 0},
                                          {"gain", 7, true, 0},
                                          {"interval", 14, true, 48},
                                          {"numbers", 7, false, 58},
                                          {"one-off cost", 12, false, 70}};
    const json_t *list = json_object_get(record, "advice");
    const json_t *notes = json_object_get(record, "notes");
    int count = (int)json_array_size(list);
    table_heading(canvas, &panel->inside, columns, COUNT_OF(columns), -1);
    int rows = panel->inside.height -
               (int)smaller((int64_t)json_array_size(notes), panel->inside.height / 3);
    int first = layout_first_row(app->advice_row, count, rows);
    scroll_note(&panel->title, first, rows, count);
    if (app_is_live(app) && count > 0 && app->trial <= TRIAL_DOCTOR) {
        pen_offer(&panel->title, INK_DIM, " h l select, a applies ");
    }

    for (int i = first; i < smaller(count, first + rows); i++) {
        TableRow row =
            table_row(canvas, &panel->inside, columns, app_is_live(app) && i == app->advice_row);
        draw_advice(&row, json_array_get(list, i));
    }
    for (size_t i = 0; i < json_array_size(notes); i++) {
        const char *note = json_string_value(json_array_get(notes, i));
        canvas_paragraph(canvas, &panel->inside, INK_DIM, note ? note : "");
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
    const char *across;
    double (*logarithm)(double value);
    const char *up;
    Ink ink;
    double marked; /* a place across, or NaN */
} Sweep;

static void draw_sweep(Canvas *canvas, Rect area, const json_t *record, Sweep sweep, Chart chart)
{
    const json_t *points = json_object_get(record, "points");
    Series *series = NEW(Series);
    for (size_t i = 0; i < json_array_size(points); i++) {
        const json_t *point = json_array_get(points, i);
        double place = PLACES_PER_UNIT * sweep.logarithm(record_number(point, sweep.across));
        double value = record_number(point, sweep.up);
        if (isfinite(place)) {
            series_add(series, (Span){llround(place), llround(place), value, value, value, false});
        }
    }
    if (series->count > 0) {
        chart.across = axis_between((double)series->spans[0].first,
                                    (double)series->spans[series->count - 1].last, 1);
        chart.across.step = PLACES_PER_UNIT;
        chart.curves[chart.curve_count++] = (Curve){series, sweep.ink, INK_PLAIN, L'●', 0};
        chart.cursor =
            sweep.marked > 0 ? llround(PLACES_PER_UNIT * sweep.logarithm(sweep.marked)) : 0;
        chart_draw(canvas, area, &chart);
    }
    free(series);
}

static void draw_batch_sweep(Canvas *canvas, Panel *panel, const App *app, const json_t *record)
{
    (void)app;
    const json_t *best = fastest_batch(record);
    double batch = record_number(best, "batch_size");
    pen_offer(&panel->title, INK_SPEED, " fastest at %.0f: %s samples/s ", batch,
              label_speed(record_number(best, "samples_per_s")).text);
    if (*record_text(record, "note") && panel->inside.height > 5) {
        Rect foot = rect_take_bottom(&panel->inside, 1);
        canvas_paragraph(canvas, &foot, INK_DIM, record_text(record, "note"));
    }
    if (panel->inside.width >= 64) {
        Rect side = rect_take_right(&panel->inside, panel->inside.width * 2 / 5);
        pen_offer_right(&panel->title, INK_MEMORY, " memory ");
        draw_sweep(canvas, rect_inset(side, 1, 0), record,
                   (Sweep){"batch_size", log2, "memory_bytes", INK_MEMORY, batch},
                   (Chart){.from_zero = true, .unit = "B", .name_tick = name_batch});
    }
    draw_sweep(canvas, panel->inside, record,
               (Sweep){"batch_size", log2, "samples_per_s", INK_SPEED, batch},
               (Chart){.from_zero = true, .name_tick = name_batch});
}

static void draw_rate_sweep(Canvas *canvas, Panel *panel, const App *app, const json_t *record)
{
    (void)app;
    double rate = record_number(record, "suggestion");
    pen_offer(&panel->title, INK_LOSS, " %s ",
              rate > 0 ? text_label("suggests lr %.2g", rate).text : "no suggestion");
    pen_offer(&panel->title, INK_DIM, "· loss against rate ");
    draw_sweep(canvas, panel->inside, record, (Sweep){"lr", log10, "loss", INK_LOSS, rate},
               (Chart){.name_tick = name_rate});
}

typedef void DrawResults(Canvas *canvas, Panel *panel, const App *app, const json_t *record);

static void draw_trial(Canvas *canvas, Rect area, const App *app, TrialKind trial,
                       DrawResults *draw)
{
    const json_t *record = app_latest(app, trials[trial].command);
    Panel panel = panel_draw(canvas, area, INK_BORDER, trials[trial].title);
    if (app_is_on_trial(app) && app->trial == trial) {
        Rect middle = rect_centred(panel.inside, 60, 2);
        Pen pen = canvas_line(canvas, &middle);
        if (!activity_draw(&pen, app)) {
            pen_write(&pen, INK_WARNING, "measuring…");
        }
        canvas_paragraph(canvas, &middle, INK_DIM, "Esc cancels. The run is left as it was.");
    } else if (record) {
        draw(canvas, &panel, app, record);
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

/* The small panels beside the overview's charts. */
#include "ui/views/views.h"

#include <math.h>

enum {
    GAUGE_NAME_WIDTH = 12,
    GAUGE_VALUE_WIDTH = 8,
    RARER_SETTINGS = 7, /* the last of the list */
};

/* Of the arithmetic that the device could do in a step's time. NaN until both are measured. */
static double ceiling_share(const App *app)
{
    const Latest *latest = app_latest(app);
    double flops = 0;
    for (int i = 0; i < latest->profile.layers.count; i++) {
        flops += latest->profile.layers.items[i].flops;
    }
    return 1000 * flops / latest->profile.step_ms / latest->ceilings.flops_per_s;
}

static void draw_numbers(Canvas *canvas, Rect area, const App *app)
{
    const History *history = app->link->history;
    const StepEvent *step = &app_latest(app)->step;
    Panel panel = panel_draw(canvas, area, INK_BORDER, app_end(app) ? "At the end" : "Now");
    Rect inside = panel.inside;

    field_draw(canvas, &inside, metric_name(app), INK_VALIDATION,
               metric_at(app, history->step).text);
    if (app_is_on_text(app)) {
        field_draw(canvas, &inside, "tokens/s", INK_SPEED,
                   label_speed(stretch_speed(history->recent)).text);
        field_draw(canvas, &inside, "of the ceiling", INK_SPEED,
                   label_percent(ceiling_share(app)).text);
        if (ceiling_share(app) > 1) {
            pen_offer(&panel.foot, INK_DIM, " >100%%: work is saved ");
        }
    }
    field_draw(canvas, &inside, "step time", INK_PLAIN,
               label_duration(history->recent.seconds / history->recent.steps).text);
    field_draw(canvas, &inside, "learning rate", INK_PLAIN,
               app_has(app, EVENT_STEP) ? text_label("%.3g", step->lr).text : "-");
    field_draw(canvas, &inside, "memory", INK_MEMORY,
               label_bytes(integer_or_nan(step->memory_bytes)).text);
    field_draw(canvas, &inside, "parameters", INK_PLAIN,
               text_count(app_latest(app)->start.params).text);
    field_draw(canvas, &inside, "training time", INK_PLAIN, label_duration(history->seconds).text);
}

static void draw_gauge(Canvas *canvas, Rect *area, const char *name, Ink ink, double share,
                       const char *value)
{
    if (!isfinite(share)) {
        return;
    }
    Pen pen = canvas_line(canvas, area);
    pen_left(&pen, GAUGE_NAME_WIDTH, INK_DIM, name);
    meter_draw(&pen, pen_room(&pen) - GAUGE_VALUE_WIDTH, ink, share);
    pen_right(&pen, GAUGE_VALUE_WIDTH, INK_PLAIN, value);
}

static void draw_memory(Canvas *canvas, Rect area, const App *app)
{
    const MemoryEvent *memory = &app_latest(app)->memory;
    const struct {
        const char *name;
        int64_t bytes;
    } parts[] = {{"weights", memory->weights},
                 {"optimizer", memory->optimizer},
                 {"activations", memory->activations},
                 {"workspace", memory->workspace},
                 {"data", memory->data}};
    Panel panel = panel_draw(canvas, area, INK_BORDER, "Memory");
    double total = 0;
    for (int i = 0; i < COUNT_OF(parts); i++) {
        total += (double)parts[i].bytes;
    }
    for (int i = 0; i < COUNT_OF(parts); i++) {
        double bytes = (double)parts[i].bytes;
        draw_gauge(canvas, &panel.inside, parts[i].name, INK_MEMORY, bytes / total,
                   label_bytes(bytes).text);
    }
}

static void draw_gpu(Canvas *canvas, Rect area, const App *app)
{
    const GpuEvent *gpu = &app_latest(app)->gpu;
    Rect inside = panel_draw(canvas, area, INK_BORDER, "GPU").inside;
    double busy = number_or_nan(gpu->utilisation);
    double bytes = integer_or_nan(gpu->used_bytes);
    double watts = number_or_nan(gpu->watts);
    double clock = integer_or_nan(gpu->megahertz);
    double celsius = integer_or_nan(gpu->celsius);
    draw_gauge(canvas, &inside, "busy", INK_SPEED, busy, text_label("%.0f%%", 100 * busy).text);
    draw_gauge(canvas, &inside, "memory", INK_MEMORY, bytes / integer_or_nan(gpu->total_bytes),
               label_bytes(bytes).text);
    draw_gauge(canvas, &inside, "power", INK_WARNING, watts / number_or_nan(gpu->watts_limit),
               text_label("%.0f W", watts).text);
    draw_gauge(canvas, &inside, "clock", INK_LOSS, clock / integer_or_nan(gpu->megahertz_limit),
               text_label("%.2f GHz", clock / 1000).text);
    draw_gauge(canvas, &inside, "heat", INK_VALIDATION, celsius / 100,
               text_label("%.0f C", celsius).text);

    int64_t others = gpu->other_processes.value;
    if (gpu->throttled_by.count > 0) {
        field_draw(canvas, &inside, "throttled by", INK_WARNING, gpu->throttled_by.items[0]);
    }
    if (others > 0) {
        field_draw(canvas, &inside, "other processes", INK_WARNING, text_count(others).text);
    }
}

/* An edit that the run has yet to take up is shown at once. */
static bool is_pending(const App *app, const Setting *setting)
{
    return settings_differ(&app->link->history->settings, &app->wanted, setting);
}

/* The lower border tells of those that have no row, if they are not at their defaults. */
static void draw_unlisted(Pen *border, const App *app, const char *const *names, int count)
{
    Settings defaults = settings_default();
    for (int i = 0; i < count; i++) {
        const Setting *setting = setting_find(names[i], NULL);
        if (settings_differ(&defaults, &app->wanted, setting)) {
            pen_offer(border, is_pending(app, setting) ? INK_EDIT : INK_DIM, " %s %s ", names[i],
                      settings_text(&app->wanted, setting).text);
        }
    }
}

static void draw_settings(Canvas *canvas, Rect area, const App *app)
{
    static const char *const names[] = {
        "batch_size",   "lr",        "optimizer",       "schedule",   "threads",
        "weight_decay", "momentum",  "clip_norm",       "accumulate", "dropout_scale",
        "warmup",       "val_every", "label_smoothing", "ema",        "val_steps",
        "recompute",    "beta2",     "epsilon",         "keep_best"};
    Panel panel = panel_draw(canvas, area, INK_BORDER, "Settings");
    Rect inside = panel.inside;
    if (rect_is_empty(inside)) {
        return;
    }
    int unlisted = (int)clamped(inside.height, COUNT_OF(names) - RARER_SETTINGS, COUNT_OF(names));
    draw_unlisted(&panel.foot, app, names + unlisted, COUNT_OF(names) - unlisted);

    for (int i = 0; i < COUNT_OF(names); i++) {
        const Setting *setting = setting_find(names[i], NULL);
        bool waits = is_pending(app, setting);
        field_draw(
            canvas, &inside, names[i], waits ? INK_EDIT : INK_PLAIN,
            text_label("%s%.60s", waits ? "→ " : "", settings_text(&app->wanted, setting).text)
                .text);
    }
}

void sidebar_draw(Canvas *canvas, const OverviewLayout *layout, const App *app)
{
    draw_numbers(canvas, layout->numbers, app);
    draw_settings(canvas, layout->settings, app);
    draw_memory(canvas, layout->memory, app);
    draw_gpu(canvas, layout->gpu, app);
}

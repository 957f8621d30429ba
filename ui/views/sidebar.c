/* The small panels beside the overview's charts. */
#include "ui/actions.h"
#include "ui/chart.h"
#include "ui/views/views.h"

#include <math.h>

enum {
    GAUGE_NAME_WIDTH = 12,
    GAUGE_VALUE_WIDTH = 8,
};

static bool classifies(const App *app)
{
    return app->link->history->has_accuracy;
}

static bool is_by_label(const App *app)
{
    return app->link->history->is_by_label;
}

static void draw_numbers(Canvas *canvas, Rect area, const App *app)
{
    const History *history = app->link->history;
    const StepEvent *step = &app_latest(app)->step;
    const Span *metric = series_nearest(&history->series[SERIES_METRIC], history->step);
    Rect inside = panel_draw(canvas, area, INK_BORDER, "Now").inside;

    double value = metric ? metric->mean : NAN;
    field_draw(canvas, &inside,
               !metric             ? "validation"
               : history->has_miou ? "mean IoU"
               : is_by_label(app)  ? "accuracy by label"
               : classifies(app)   ? "accuracy"
                                   : "MAE",
               INK_VALIDATION,
               metric && classifies(app) ? text_label("%.2f%%", value).text
                                         : label_measure(value).text);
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

static void draw_metric(Canvas *canvas, Rect area, const App *app)
{
    const History *history = app->link->history;
    const Series *series = &history->series[SERIES_METRIC];
    Panel panel = panel_draw(canvas, area, INK_BORDER,
                             series->count == 0  ? "Validation"
                             : history->has_miou ? "Mean IoU"
                             : is_by_label(app)  ? "Accuracy by label"
                             : classifies(app)   ? "Accuracy"
                                                 : "Mean absolute error");
    if (series->count == 0) {
        bool validates = app_latest(app)->start.val_samples > 0;
        placeholder_draw(canvas, panel.inside,
                         validates ? "after the first epoch" : "none in this run");
        return;
    }
    Chart chart = {.curves = {{series, INK_VALIDATION, INK_PLAIN, L'●', 0}},
                   .curve_count = 1,
                   .across = viewport_axis(&(Viewport){0}, history->furthest_step),
                   .unit = classifies(app) ? "%" : NULL};
    chart_draw(canvas, panel.inside, &chart);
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

static void draw_settings(Canvas *canvas, Rect area, const App *app)
{
    static const char *const names[] = {
        "batch_size", "lr",        "optimizer",  "schedule",      "threads", "weight_decay",
        "momentum",   "clip_norm", "accumulate", "dropout_scale", "warmup",  "val_every"};
    const Settings *settings = &app->link->history->settings;
    Rect inside = panel_draw(canvas, area, INK_BORDER, "Settings").inside;
    for (int i = 0; i < COUNT_OF(names); i++) {
        /* An edit that the run has yet to take up is shown at once. */
        const Setting *setting = setting_find(names[i], NULL);
        bool is_pending = settings_differ(settings, &app->wanted, setting);
        field_draw(
            canvas, &inside, names[i], is_pending ? INK_EDIT : INK_PLAIN,
            text_label("%s%.60s", is_pending ? "→ " : "", settings_text(&app->wanted, setting).text)
                .text);
    }
}

void sidebar_draw(Canvas *canvas, const OverviewLayout *layout, const App *app)
{
    draw_numbers(canvas, layout->numbers, app);
    draw_metric(canvas, layout->metric, app);
    draw_settings(canvas, layout->settings, app);
    draw_memory(canvas, layout->memory, app);
    draw_gpu(canvas, layout->gpu, app);
}

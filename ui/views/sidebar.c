/* The small panels beside the overview's charts. */
#include "ui/views/views.h"

#include <math.h>

enum {
    GAUGE_NAME_WIDTH = 12,
    GAUGE_VALUE_WIDTH = 8,
};

static const char *const first_settings[] = {"batch_size", "lr", NULL};
static const char *const common_settings[] = {
    "optimizer",  "schedule",      "threads", "weight_decay", "momentum", "clip_norm",
    "accumulate", "dropout_scale", "warmup",  "val_every",    NULL};
static const char *const rarer_settings[] = {"label_smoothing", "ema",     "val_steps", "recompute",
                                             "beta2",           "epsilon", "keep_best", NULL};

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

/* The score of the weights that the run keeps, where those need not be its last. */
static void draw_kept_score(Pen *border, const App *app)
{
    const History *history = app->link->history;
    NamedScore score = epoch_headline(history->best_epoch);
    if (settings_keep_best(&history->settings) && score.name &&
        !pen_offer(border, INK_VALIDATION, " kept: %s %s ", metric_name(app),
                   score_text(score).text)) {
        pen_offer(border, INK_VALIDATION, " kept: %s ", score_text(score).text);
    }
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
    draw_kept_score(&panel.foot, app);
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

static bool is_unusual(const App *app, const Setting *setting)
{
    Settings defaults = settings_default();
    return text_find_name(rarer_settings, setting->name) >= 0 &&
           settings_differ(&defaults, &app->wanted, setting);
}

static int add_settings(const App *app, const char *const *names, bool wants_unusual,
                        const Setting **list, int count)
{
    for (; *names; names++) {
        const Setting *setting = setting_find(*names, NULL);
        if (is_unusual(app, setting) == wants_unusual) {
            list[count++] = setting;
        }
    }
    return count;
}

/* A rarer setting moves up when it is not at its default. */
static int list_settings(const App *app, const Setting *list[SETTING_COUNT])
{
    int count = add_settings(app, first_settings, false, list, 0);
    count = add_settings(app, rarer_settings, true, list, count);
    count = add_settings(app, common_settings, false, list, count);
    return add_settings(app, rarer_settings, false, list, count);
}

/* The lower border tells of the unusual ones that have no row. */
static void draw_settings(Canvas *canvas, Rect area, const App *app)
{
    const Setting *list[SETTING_COUNT];
    int count = list_settings(app, list);
    Panel panel = panel_draw(canvas, area, INK_BORDER, "Settings");
    for (int i = 0; i < count; i++) {
        bool waits = is_pending(app, list[i]);
        SettingText value = settings_text(&app->wanted, list[i]);
        if (panel.inside.height > 0) {
            field_draw(canvas, &panel.inside, list[i]->name, waits ? INK_EDIT : INK_PLAIN,
                       text_label("%s%.60s", waits ? "→ " : "", value.text).text);
        } else if (is_unusual(app, list[i])) {
            pen_offer(&panel.foot, waits ? INK_EDIT : INK_DIM, " %s %s ", list[i]->name,
                      value.text);
        }
    }
}

void sidebar_draw(Canvas *canvas, const OverviewLayout *layout, const App *app)
{
    draw_numbers(canvas, layout->numbers, app);
    draw_settings(canvas, layout->settings, app);
    draw_memory(canvas, layout->memory, app);
    draw_gpu(canvas, layout->gpu, app);
}

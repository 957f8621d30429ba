/* Where a step's time goes: the bottleneck, the phases, and a table of layers. */
#include "diagnose/bottleneck.h"
#include "diagnose/slowest.h"
#include "train/profiler.h"
#include "ui/views/views.h"

#include <limits.h>
#include <math.h>

enum {
    WIDEST_NAME = 56,
    REPEATS_FROM_WIDTH = 94,
    TIMES_FROM_WIDTH = 100, /* in the legend of the phases */
    TIMES_WITH_RANKS_FROM_WIDTH = 130,
};

typedef enum {
    ORDER_MODEL,
    ORDER_TIME,
    ORDER_FLOPS,
    ORDER_BYTES,
    ORDER_WORKSPACE,
    ORDER_COUNT,
} Order;

typedef struct {
    const LayerProfile *layer;
    double rank; /* the greatest comes first */
} Ranked;

static const struct {
    Ink ink;
    wchar_t glyph;
} phases[PHASE_COUNT] = {[PHASE_DATA] = {INK_VALIDATION, L'░'},
                         [PHASE_FORWARD] = {INK_LOSS, L'█'},
                         [PHASE_BACKWARD] = {INK_SPEED, L'▒'},
                         [PHASE_COMMUNICATION] = {INK_WARNING, L'■'},
                         [PHASE_OPTIMIZER] = {INK_MEMORY, L'▓'}};

void profile_sort(App *app, int unused)
{
    (void)unused;
    app->profile_order = (app->profile_order + 1) % ORDER_COUNT;
    app->rows[VIEW_PROFILE] = 0;
}

void profile_sum(App *app, int unused)
{
    (void)unused;
    app->profile_is_by_line = !app->profile_is_by_line;
    app->rows[VIEW_PROFILE] = 0;
}

static double total_milliseconds(const ProfileEvent *profile)
{
    double total = 0;
    for (int i = 0; i < COUNT_OF(phases); i++) {
        total += fmax(profile->phases.ms[i].value, 0);
    }
    return total;
}

static void draw_phases(Canvas *canvas, Rect *area, const ProfileEvent *profile)
{
    Pen bar = canvas_line(canvas, area);
    Pen legend = canvas_line(canvas, area);
    int left = bar.x;
    int width = pen_room(&bar);
    bool is_shared = profile->ranks.is_present;
    double done = 0;
    for (int i = 0; i < COUNT_OF(phases) && total_milliseconds(profile) > 0; i++) {
        if (!profile->phases.ms[i].is_present) {
            continue;
        }
        double milliseconds = fmax(profile->phases.ms[i].value, 0);
        double share = milliseconds / total_milliseconds(profile);
        done += share;
        pen_repeat(&bar, left + (int)lround(done * width) - bar.x, phases[i].ink, phases[i].glyph);
        pen_repeat(&legend, 1, phases[i].ink, phases[i].glyph);
        const char *about = profile_estimates(profile, (Phase)i) ? "~" : "";
        pen_write(&legend, INK_PLAIN, " %s %s%.0f%% ", phase_names[i], about, 100 * share);
        if (width >= (is_shared ? TIMES_WITH_RANKS_FROM_WIDTH : TIMES_FROM_WIDTH)) {
            pen_write(&legend, INK_DIM, "%s   ", label_duration(milliseconds / 1000).text);
        } else if (!is_shared) {
            pen_write(&legend, INK_DIM, " ");
        }
    }
}

static void draw_bottleneck(Canvas *canvas, Rect area, const App *app, const ProfileEvent *profile)
{
    const Latest *latest = app_latest(app);
    double validation = history_validation_share(app->link->history);
    Bottleneck bottleneck = bottleneck_find(profile, validation, &latest->gpu,
                                            latest->has[EVENT_CEILINGS] ? &latest->ceilings : NULL);
    Panel panel = panel_draw(canvas, area, INK_BORDER, "Step");
    pen_offer(&panel.title, INK_PLAIN, " %s at batch %s ",
              label_duration(profile->step_ms / 1000).text, text_count(profile->batch_size).text);
    if (profile->ranks.is_present) {
        pen_offer(&panel.title, INK_DIM, "· rank 0's %s ",
                  text_count(profile->rank_batch_size.value).text);
    }
    if (isfinite(validation)) {
        pen_offer(&panel.title, INK_DIM, "· validation takes %s of an epoch ",
                  label_percent(validation).text);
    }

    if (profile_estimates(profile, PHASE_FORWARD)) {
        pen_offer(&panel.foot, INK_DIM, " ~ passes that run as one share its time by their FLOPs ");
    }

    Rect bottom = rect_take_bottom(&panel.inside, panel.inside.height >= 4 ? 2 : 0);
    Pen pen = canvas_line(canvas, &panel.inside);
    pen_write(&pen, INK_ACCENT, "Bound by %s", bottleneck.bound);
    canvas_paragraph(canvas, &panel.inside, INK_PLAIN, bottleneck.evidence.text);
    draw_phases(canvas, &bottom, profile);
}

static double per_second(const LayerProfile *layer, double amount)
{
    return layer->ms > 0 ? 1000 * fmax(amount, 0) / layer->ms : 0;
}

static Label rate_label(double rate, double ceiling)
{
    if (rate <= 0) {
        return (Label){""};
    }
    /* Bytes that stay in a cache move faster than memory does. */
    if (ceiling > 0 && rate > ceiling) {
        return text_label("%.20s >100%%", text_scaled(rate).text);
    }
    return ceiling > 0 ? text_label("%.20s %4.0f%%", text_scaled(rate).text, 100 * rate / ceiling)
                       : text_scaled(rate);
}

/* Most gradients move while the backward pass goes on, so their time gives no rate. */
static Label traffic_label(const LayerProfile *layer, const CeilingsEvent *ceilings)
{
    return layer->is_communication
               ? label_bytes(layer->bytes)
               : rate_label(per_second(layer, layer->bytes), ceilings->bytes_per_s);
}

static int by_rank(const void *a, const void *b)
{
    double first = ((const Ranked *)a)->rank;
    double second = ((const Ranked *)b)->rank;
    return (first < second) - (first > second);
}

static Ranked *rank_layers(const LayerProfileList *layers, int order)
{
    size_t count = (size_t)layers->count;
    Ranked *ranked = memory_new(count + 1, sizeof *ranked);
    for (size_t i = 0; i < count; i++) {
        const LayerProfile *layer = &layers->items[i];
        double ranks[ORDER_COUNT] = {
            -(double)i, fmax(layer->ms, 0), per_second(layer, layer->flops),
            per_second(layer, layer->bytes), (double)layer->workspace_bytes};
        ranked[i] = (Ranked){layer, ranks[order]};
    }
    qsort(ranked, count, sizeof *ranked, by_rank);
    return ranked;
}

static void draw_algorithms(TableRow *row, const LayerProfile *layer)
{
    pen_write(&row->pen, row->is_selected ? INK_SELECTED : INK_GOOD, "%s",
              layer->tensor_cores ? "tensor cores: " : "");
    pen_write(&row->pen, row->is_selected ? INK_SELECTED : INK_DIM, "%s",
              profile_methods(layer).text);
}

static void draw_layer(TableRow *row, const LayerProfile *layer, double total,
                       const CeilingsEvent *ceilings)
{
    double milliseconds = layer->ms;
    double workspace = (double)layer->workspace_bytes;
    bool repeats = layer->deterministic;
    row_layer(row, INK_STRONG, layer->name, layer->type);
    row_cell(row, INK_DIM, sum_label(layer).text);
    row_cell(row, INK_DIM, layer->type);
    row_cell(row, INK_PLAIN, label_duration(milliseconds / 1000).text);
    row_cell(row, INK_PLAIN, label_percent(milliseconds / total).text);
    row_meter(row, INK_LOSS, milliseconds / total);
    row_cell(row, INK_PLAIN,
             rate_label(per_second(layer, layer->flops), ceilings->flops_per_s).text);
    row_cell(row, INK_PLAIN, traffic_label(layer, ceilings).text);
    row_cell(row, INK_DIM, workspace > 0 ? label_bytes(workspace).text : "");
    row_cell(row, repeats ? INK_DIM : INK_WARNING, repeats ? "yes" : "no");
    draw_algorithms(row, layer);
}

static void add_name(Passage *names, const char *pass, const char *name)
{
    if (*name) {
        TEXT_APPEND(names->text, "%s%s: %s", *names->text ? "; " : "", pass, name);
    }
}

/* The table's last column is often cut short, and users copy these names. */
static Passage full_names(const LayerProfile *layer)
{
    NamesByPass by_pass = profile_names(layer);
    Passage names = {""};
    add_name(&names, "forward", by_pass.forward);
    add_name(&names, "backward", by_pass.backward);
    add_name(&names, "weights", by_pass.weights);
    return names;
}

/* So are a module's name and type, for which the line is the way into the source. */
static Passage full_origin(const LayerProfile *layer)
{
    Passage origin = {""};
    if (layer->source) {
        TEXT_FORMAT(origin.text, "%s (%s) at %s", layer->name, layer->type, layer->source);
    }
    return origin;
}

/* Takes room for any layer's details, so that the table keeps its height as the selection moves. */
static Rect take_room_for_details(Canvas *canvas, Rect *area, const LayerProfileList *layers)
{
    int64_t rows = 0;
    for (int i = 0; i < layers->count; i++) {
        const LayerProfile *layer = &layers->items[i];
        rows =
            larger(rows, canvas_paragraph_height(canvas, area->width, full_origin(layer).text) +
                             canvas_paragraph_height(canvas, area->width, full_names(layer).text));
    }
    return rect_take_bottom(area, (int)smaller(rows, area->height / 2));
}

/* The names get their rows first. */
static void draw_details(Canvas *canvas, Rect area, const LayerProfile *layer)
{
    Passage names = full_names(layer);
    Rect below = rect_take_bottom(&area, canvas_paragraph_height(canvas, area.width, names.text));
    canvas_paragraph(canvas, &area, INK_PLAIN, full_origin(layer).text);
    canvas_paragraph(canvas, &below, INK_ACCENT, names.text);
}

static int widest_name(const Canvas *canvas, const LayerProfileList *layers)
{
    int64_t widest = 0;
    for (int i = 0; i < layers->count; i++) {
        widest = larger(widest, canvas_text_width(canvas, layers->items[i].name));
    }
    return (int)smaller(widest, WIDEST_NAME);
}

static bool passes_ceiling(const LayerProfileList *layers, const CeilingsEvent *ceilings)
{
    bool passes = false;
    for (const LayerProfile *layer = layers->items; layer < layers->items + layers->count;
         layer++) {
        passes |=
            per_second(layer, layer->flops) > ceilings->flops_per_s ||
            (!layer->is_communication && per_second(layer, layer->bytes) > ceilings->bytes_per_s);
    }
    return passes && ceilings->flops_per_s > 0;
}

static void draw_legend(Pen *foot, bool has_excess, bool has_repeats)
{
    if (has_repeats) {
        pen_offer_right(foot, INK_DIM, " repeats: same bits in every run ");
    }
    if (has_excess &&
        !pen_offer(foot, INK_DIM, " >100%%: bytes come from a cache, or arithmetic is saved ")) {
        pen_offer(foot, INK_DIM, " >100%%: cached, or work is saved ");
    }
}

static void draw_layers(Canvas *canvas, Rect area, App *app, const LayerProfileList *layers,
                        double total)
{
    static const int column_of[ORDER_COUNT] = {0, 3, 6, 7, 8};
    const CeilingsEvent *ceilings = &app_latest(app)->ceilings;
    int count = layers->count;
    bool is_by_line = app->profile_is_by_line;
    Panel panel = panel_draw(canvas, area, INK_BORDER, is_by_line ? "Layers by line" : "Layers");
    int usual = panel.inside.width >= 110 ? 16 : 12;
    int name = (int)larger(usual, smaller(widest_name(canvas, layers), panel.inside.width / 3));
    int shift = name - usual + (is_by_line ? SUM_WIDTH + COLUMN_GAP : 0);
    const TableColumn columns[] = {
        {"layer", name, false, 0},
        {"layers", SUM_WIDTH, false, is_by_line ? 0 : INT_MAX},
        {"type", 22, false, shift + 146},
        {"time", 10, true, 0},
        {"share", 6, true, 0},
        {"", 10, false, shift + 124},
        {"FLOP/s", 11, true, shift + 46},
        {"bytes/s", 11, true, shift + 59},
        {"workspace", 10, true, shift + 94},
        {"repeats", 7, false, shift + REPEATS_FROM_WIDTH},
        {"algorithm", 9, false, shift + 70},
    };
    table_heading(canvas, &panel.inside, columns, COUNT_OF(columns), column_of[app->profile_order]);
    draw_legend(&panel.foot, passes_ceiling(layers, ceilings),
                panel.inside.width >= shift + REPEATS_FROM_WIDTH);
    Rect foot = take_room_for_details(canvas, &panel.inside, layers);
    int first = app_select(app, VIEW_PROFILE, count, panel.inside.height);
    int selected = app->rows[VIEW_PROFILE];
    scroll_note(&panel.title, first, panel.inside.height, count);
    if (app_has(app, EVENT_CEILINGS)) {
        pen_offer(&panel.title, INK_DIM, " %% of this device's %s FLOP/s and %s bytes/s ",
                  text_scaled(ceilings->flops_per_s).text, text_scaled(ceilings->bytes_per_s).text);
    }

    Ranked *ranked = rank_layers(layers, app->profile_order);
    for (int i = first; i < count && panel.inside.height > 0; i++) {
        TableRow row = table_row(canvas, &panel.inside, columns, i == selected);
        draw_layer(&row, ranked[i].layer, total, ceilings);
    }
    if (count > 0) {
        draw_details(canvas, foot, ranked[selected].layer);
    }
    free(ranked);
}

/* A run that is opened again shows the trials that it has been through. */
static TrialKind trial_to_show(const App *app)
{
    return app->trial != TRIAL_NONE          ? app->trial
           : app_has(app, EVENT_DOCTOR)      ? TRIAL_DOCTOR
           : app_has(app, EVENT_BATCH_SWEEP) ? TRIAL_BATCH_SWEEP
           : app_has(app, EVENT_LR_SWEEP)    ? TRIAL_RATE_SWEEP
                                             : TRIAL_NONE;
}

void profile_draw(Canvas *canvas, Rect body, App *app)
{
    const ProfileEvent *profile = &app_latest(app)->profile;
    ProfileLayout layout = layout_profile(body, trial_to_show(app));
    if (app_has(app, EVENT_PROFILE)) {
        draw_bottleneck(canvas, layout.bottleneck, app, profile);
        bool is_by_line = app->profile_is_by_line;
        LayerProfileList lines = is_by_line ? profile_by_line(profile) : (LayerProfileList){0};
        draw_layers(canvas, layout.layers, app, is_by_line ? &lines : &profile->layers,
                    total_milliseconds(profile));
        slowest_free(&lines);
    } else {
        layout.bottleneck.height += layout.layers.height;
        placeholder_draw(canvas, panel_draw(canvas, layout.bottleneck, INK_BORDER, "Step").inside,
                         "No step has been sampled yet.");
    }
    trials_draw(canvas, &layout, app);
}

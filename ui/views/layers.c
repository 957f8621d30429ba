/* The model layer by layer, with the state of its weights, gradients and ReLUs. */
#include "ui/views/views.h"

#include "train/insight.h"

#include <math.h>

enum {
    NARROWEST_NAME = 10,
    WIDEST_NAME = 28,
};

#define WORRYING_DEAD_SHARE 0.5

Label layer_label(const char *name, const char *type)
{
    int64_t position = 0;
    return text_to_integer(name, &position) ? text_label("%.20s %.60s", name, type)
                                            : text_label("%.90s", name);
}

static Label optional_measure(OptionalNumber measure)
{
    return !measure.is_present        ? (Label){""}
           : !isfinite(measure.value) ? text_label("NaN")
                                      : text_label("%.3g", measure.value);
}

static void draw_layer(TableRow *row, const LayerSummary *layer, double all_parameters)
{
    int64_t parameters = layer->params;
    double flops = layer->flops;
    double dead = number_or_nan(layer->dead);
    bool shows_type = row->table_width >= row->next[1].from_width;
    bool is_frozen = insight_is_frozen(layer);
    row_cell(row, parameters ? INK_STRONG : INK_PLAIN,
             shows_type ? layer->name : layer_label(layer->name, layer->type).text);
    row_cell(row, INK_DIM, layer->type);
    row_cell(row, INK_PLAIN, layer->shape);
    row_cell(row, INK_PLAIN, parameters ? text_count(parameters).text : "");
    if (parameters) {
        row_meter(row, INK_MEMORY, (double)parameters / all_parameters);
    } else {
        row_cell(row, INK_PLAIN, "");
    }
    row_cell(row, INK_DIM, flops > 0 ? text_scaled(flops).text : "");
    row_cell(row, INK_LOSS, optional_measure(layer->weight_norm).text);
    row_cell(row, is_frozen ? INK_DIM : INK_SPEED,
             is_frozen ? "frozen" : optional_measure(layer->gradient_norm).text);
    row_cell(row, dead >= WORRYING_DEAD_SHARE ? INK_BAD : INK_PLAIN,
             isfinite(dead)
                 ? text_label("%s%.0f%%", dead >= WORRYING_DEAD_SHARE ? "!" : "", 100 * dead).text
                 : "");
}

/* How many layers fit in so many lines, counting down from `first`, or up if `direction` is -1. */
static int count_fitting(const LayerSummaryList *layers, int first, int direction, int lines)
{
    int count = 0;
    for (int i = first; i >= 0 && i < layers->count; i += direction, count++) {
        lines -= *insight_connections(&layers->items[i]).text ? 2 : 1;
        if (lines < 0) {
            break;
        }
    }
    return (int)larger(count, 1);
}

void layers_draw(Canvas *canvas, Rect body, App *app)
{
    const LayersEvent *inspection = &app_latest(app)->layers;
    const LayerSummary *layers = inspection->layers.items;
    int count = inspection->layers.count;
    Panel panel = panel_draw(canvas, body, INK_BORDER, "Layers");
    if (count == 0) {
        placeholder_draw(canvas, panel.inside, "the run has not described its layers");
        return;
    }

    int name = NARROWEST_NAME;
    for (int i = 0; i < count; i++) {
        name = (int)larger(name, canvas_text_width(canvas, layers[i].name));
    }
    name = (int)smaller(name, clamped(panel.inside.width / 4 - 1, NARROWEST_NAME, WIDEST_NAME));
    const TableColumn columns[] = {
        {"layer", name, false, 0},
        {"type", 10, false, name + 56},
        {"output", 16, false, name + 44},
        {"params", 10, true, name + 68},
        {"share", 12, false, name + 92},
        {"FLOPs", 7, true, name + 78},
        {"|weight|", 8, true, 0},
        {"|grad|", 8, true, 0},
        {"dead", 4, true, 0},
    };
    table_heading(canvas, &panel.inside, columns, COUNT_OF(columns), -1);
    int on_last_page = count_fitting(&inspection->layers, count - 1, -1, panel.inside.height);
    int first = app_scroll(app, VIEW_LAYERS, count, on_last_page);
    int shown = count_fitting(&inspection->layers, first, 1, panel.inside.height);
    scroll_note(&panel.title, first, shown, count);
    if (inspection->step.is_present) {
        pen_offer(&panel.title, INK_DIM, " sampled at step %s ",
                  text_count(inspection->step.value).text);
        pen_offer(&panel.title, INK_DIM, "· dead: ReLUs silent on all of %s samples ",
                  text_count(inspection->samples.value).text);
    }

    for (int i = first; i < first + shown && panel.inside.height > 0; i++) {
        TableRow row = table_row(canvas, &panel.inside, columns, false);
        draw_layer(&row, &layers[i], (double)app_latest(app)->start.params);
        Phrase connections = insight_connections(&layers[i]);
        if (*connections.text && panel.inside.height > 0) {
            Pen pen = canvas_line(canvas, &panel.inside);
            pen_write(&pen, INK_DIM, "  %s", connections.text);
        }
    }
}

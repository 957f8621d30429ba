/* The model layer by layer, with the state of its weights, gradients and ReLUs. */
#include "ui/views/views.h"

#include "train/insight.h"

#include <math.h>

enum {
    NARROWEST_NAME = 10,
    WIDEST_NAME = 56,
    NARROWEST_TYPE = 10,
    WIDEST_TYPE = 18,
    PLACE_WIDTH = 20,
};

#define WORRYING_DEAD_SHARE 0.5

Phrase layer_label(const char *name, const char *type)
{
    int64_t position = 0;
    bool is_position = text_to_integer(name, &position);
    Phrase label;
    TEXT_FORMAT(label.text, "%s%s%s", name, is_position ? " " : "", is_position ? type : "");
    return label;
}

void row_layer(TableRow *row, Ink ink, const char *name, const char *type)
{
    Phrase label = layer_label(name, type);
    (text_equal(label.text, name) ? row_name : row_cell)(row, ink, label.text);
}

Label sum_label(const LayerProfile *sum)
{
    return text_label("%lld %.70s", (long long)sum->summed.value, sum->type);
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
    Ink ink = parameters ? INK_STRONG : INK_PLAIN;
    if (shows_type) {
        row_name(row, ink, layer->name);
    } else {
        row_layer(row, ink, layer->name, layer->type);
    }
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
    row_name(row, INK_DIM, insight_place(layer->source).text);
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
    int type = NARROWEST_TYPE;
    for (int i = 0; i < count; i++) {
        name = (int)larger(name, canvas_text_width(canvas, layers[i].name));
        type = (int)larger(type, canvas_text_width(canvas, layers[i].type));
    }
    int width = panel.inside.width;
    name =
        (int)smaller(name, clamped(larger(width / 4 - 1, width - 80), NARROWEST_NAME, WIDEST_NAME));
    type = (int)smaller(type, clamped(width - name - 70, NARROWEST_TYPE, WIDEST_TYPE));
    const TableColumn columns[] = {
        {"layer", name, false, 0},
        {"type", type, false, name + type + 46},
        {"output", 16, false, name + 44},
        {"params", 10, true, name + type + 58},
        {"share", 12, false, name + type + 82},
        {"FLOPs", 7, true, name + type + 68},
        {"|weight|", 8, true, 0},
        {"|grad|", 8, true, 0},
        {"dead", 4, true, 0},
        {"line", PLACE_WIDTH, false, name + type + 83 + PLACE_WIDTH},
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

/* How a classifier does on the validation samples, class by class. */
#include "ui/views/evaluation.h"

#include <limits.h>

enum {
    NAME_WIDTH = 16,
    CELL_WIDTH = 5,
    SHARE_WIDTH = 6,
    PRECISION_WIDTH = 9,
    METER_WIDTH = 12,
    COUNT_WIDTH = 7,
    DENSE_COUNT_WIDTH = 13, /* of pixels or positions */
    PANEL_MARGINS = 4,
};

enum {
    COLUMN_NAME,
    COLUMN_RECALL,
    COLUMN_PRECISION,
    COLUMN_IOU,
    COLUMN_F1,
    COLUMN_AUC,
    COLUMN_COUNT,
    COLUMN_METER,
    COLUMNS,
};

typedef struct {
    TableColumn columns[COLUMNS];
    int matrix_side;        /* 0 if the confusions are not shown */
    bool has_precision_row; /* under the matrix, where that leaves no room for a column */
} ClassTable;

/* In four characters, up to a thousand million. */
static Label label_count(double count)
{
    if (count < 10000) {
        return text_label("%.0f", count);
    }
    return count < 999500 ? text_label("%.0fk", count / 1e3) : text_label("%.0fM", count / 1e6);
}

static void draw_confusion(Pen *pen, const IntegerList *counts, int label, double samples)
{
    for (int i = 0; i < counts->count && pen_room(pen) >= CELL_WIDTH; i++) {
        double count = (double)counts->items[i];
        Ink ink = i == label               ? INK_GOOD
                  : count >= samples / 10  ? INK_BAD
                  : count >= samples / 100 ? INK_WARNING
                                           : INK_DIM;
        pen_right(pen, CELL_WIDTH, count > 0 ? ink : INK_BORDER,
                  count == 0 ? "·" : label_count(count).text);
    }
}

/* The class in a place of the list, where those that have no samples come last. */
static int class_in_place(const ClassScoreList *classes, int place)
{
    for (int i = 0; i < 2 * classes->count; i++) {
        bool wants_empty = i >= classes->count;
        if ((classes->items[i % classes->count].samples == 0) == wants_empty && place-- == 0) {
            return i % classes->count;
        }
    }
    return 0;
}

static Label class_label(const ClassScoreList *classes, int label)
{
    return text_label("%d %.80s", label, classes->items[label].name);
}

static int name_width(const ClassScoreList *classes)
{
    int width = PRECISION_WIDTH;
    for (int label = 0; label < classes->count && width < NAME_WIDTH; label++) {
        width = (int)clamped(text_width(class_label(classes, label).text), width, NAME_WIDTH);
    }
    return width;
}

/* Shows a column if it has anything to say and there is room, which it then takes. */
static bool offer_column(TableColumn *column, bool applies, int *room)
{
    bool is_shown = applies && *room >= column->width + COLUMN_GAP;
    column->from_width = is_shown ? 0 : INT_MAX;
    *room -= is_shown ? column->width + COLUMN_GAP : 0;
    return is_shown;
}

/* Columns get their room in the order of their use. Older runs have no precision. */
static ClassTable plan_table(const EvaluationEvent *evaluation, int width)
{
    const ClassScoreList *classes = &evaluation->classes;
    ClassScore last = classes->count > 0 ? classes->items[classes->count - 1] : (ClassScore){0};
    const char *counts = evaluation->counts;
    ClassTable table = {
        .columns = {
            {"class", name_width(classes), false},
            {"recall", SHARE_WIDTH, true},
            {"precision", PRECISION_WIDTH, true},
            {"IoU", SHARE_WIDTH, true},
            {"F1", CELL_WIDTH, true},
            {"AUC", CELL_WIDTH, true},
            {counts ? counts : "samples", counts ? DENSE_COUNT_WIDTH : COUNT_WIDTH, true},
            {"", METER_WIDTH, false},
        }};
    TableColumn *columns = table.columns;
    int room = width - PANEL_MARGINS - columns[COLUMN_NAME].width - SHARE_WIDTH - 2 * COLUMN_GAP;
    offer_column(&columns[COLUMN_IOU], evaluation->scores.miou.is_present, &room);
    table.matrix_side = last.predicted_as.count * CELL_WIDTH <= room ? last.predicted_as.count : 0;
    room += table.matrix_side > 0 ? -table.matrix_side * CELL_WIDTH : COLUMN_GAP;

    bool is_detailed = last.detection.precision.is_present;
    bool has_column = offer_column(&columns[COLUMN_PRECISION], is_detailed, &room);
    table.has_precision_row = is_detailed && !has_column && table.matrix_side > 0;
    offer_column(&columns[COLUMN_F1], is_detailed, &room);
    offer_column(&columns[COLUMN_AUC], evaluation->scores.auc.is_present && classes->count > 2,
                 &room);
    offer_column(&columns[COLUMN_COUNT], true, &room);
    offer_column(&columns[COLUMN_METER], true, &room);
    return table;
}

int classes_row_count(const EvaluationEvent *evaluation, int width)
{
    return evaluation->classes.count + plan_table(evaluation, width).has_precision_row;
}

static void draw_heading(Canvas *canvas, Rect *area, const ClassTable *table)
{
    TableRow row = table_row(canvas, area, table->columns, false);
    for (int i = 0; i < COLUMNS; i++) {
        row_cell(&row, INK_DIM, table->columns[i].title);
    }
    for (int i = 0; i < table->matrix_side; i++) {
        pen_right(&row.pen, CELL_WIDTH, INK_DIM, text_label("→%d", i).text);
    }
}

static void draw_precision_row(Canvas *canvas, Rect area, const ClassTable *table,
                               const ClassScoreList *classes)
{
    TableRow row = table_row(canvas, &area, table->columns, false);
    for (int i = 0; i < COLUMNS; i++) {
        row_cell(&row, INK_DIM, i == COLUMN_NAME ? "precision" : "");
    }
    for (int i = 0; i < table->matrix_side && i < classes->count; i++) {
        double precision = classes->items[i].detection.precision.value;
        pen_right(&row.pen, CELL_WIDTH, INK_STRONG, text_label("%.0f%%", 100 * precision).text);
    }
}

static void draw_class(TableRow *row, const EvaluationEvent *evaluation, int label)
{
    const ClassScore *class = &evaluation->classes.items[label];
    bool has_iou = evaluation->scores.miou.is_present;
    Ink ink = has_iou ? INK_PLAIN : INK_STRONG;
    double recall = (double)class->right / (double)class->samples;
    row_cell(row, INK_PLAIN, class_label(&evaluation->classes, label).text);
    row_cell(row, ink, label_percent(recall).text);
    row_cell(row, ink, label_percent(number_or_nan(class->detection.precision)).text);
    row_cell(row, INK_STRONG, label_percent(number_or_nan(class->iou)).text);
    row_cell(row, INK_PLAIN, label_share(class->detection.f1).text);
    row_cell(row, INK_PLAIN, label_share(class->detection.auc).text);
    row_cell(row, INK_DIM, text_count(class->samples).text);
    row_meter(row, INK_VALIDATION, has_iou ? number_or_nan(class->iou) : recall);
}

void classes_draw(Canvas *canvas, Rect area, App *app, const EvaluationEvent *evaluation)
{
    const ClassScoreList *classes = &evaluation->classes;
    ClassTable table = plan_table(evaluation, area.width);
    Panel panel = panel_draw(canvas, area, INK_BORDER, "Classes");
    draw_heading(canvas, &panel.inside, &table);
    Rect list = rect_take_top(
        &panel.inside, (int)smaller(classes->count, panel.inside.height - table.has_precision_row));
    if (table.has_precision_row) {
        draw_precision_row(canvas, panel.inside, &table, classes);
    }

    int first = app_scroll(app, VIEW_EVALUATION, classes->count, list.height);
    scroll_note(&panel.title, first, list.height, classes->count);
    pen_offer(&panel.title, INK_DIM, " %s samples ", text_count(evaluation->samples).text);
    pen_offer(&panel.title, INK_DIM, "%s", table.matrix_side ? "· →N: taken for class N " : "");
    for (int place = first; place < classes->count && list.height > 0; place++) {
        int label = class_in_place(classes, place);
        const ClassScore *class = &classes->items[label];
        TableRow row = table_row(canvas, &list, table.columns, false);
        draw_class(&row, evaluation, label);
        if (table.matrix_side > 0) {
            draw_confusion(&row.pen, &class->predicted_as, label, (double)class->samples);
        }
    }
}

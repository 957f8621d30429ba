/* How a multi-label model does on the validation samples, label by label. */
#include "ui/views/evaluation.h"

static const TableColumn columns[] = {
    {"label", 10, false, 0},    {"right", 6, true, 46}, {"precision", 9, true, 0},
    {"recall", 6, true, 0},     {"F1", 5, true, 36},    {"AUC", 5, true, 53},
    {"positives", 9, true, 64}, {"", 12, false, 76},
};

static void draw_label(TableRow *row, int number, const LabelScore *label)
{
    double found = (double)label->found;
    double positives = (double)label->positives;
    double predicted = (double)label->predicted;
    double f1 = 2 * found / (positives + predicted);
    row_cell(row, INK_PLAIN, label->name ? label->name : text_label("%d", number).text);
    row_cell(row, INK_STRONG, label_percent((double)label->right / (double)label->cases).text);
    row_cell(row, INK_PLAIN, label_percent(found / predicted).text);
    row_cell(row, INK_PLAIN, label_percent(found / positives).text);
    row_cell(row, INK_PLAIN, label_share(some_number(f1)).text);
    row_cell(row, INK_PLAIN, label_share(label->detection.auc).text);
    row_cell(row, INK_DIM, text_count(label->positives).text);
    row_meter(row, INK_VALIDATION, f1);
}

static void draw_totals(Canvas *canvas, Rect *area, const EvaluationEvent *evaluation)
{
    double samples = (double)evaluation->samples;
    Phrase totals;
    TEXT_FORMAT(totals.text, "%s right by label; %s of %s samples have every label right.",
                label_percent(number_or_nan(evaluation->scores.accuracy)).text,
                label_percent(integer_or_nan(evaluation->all_right) / samples).text,
                text_count(evaluation->samples).text);
    canvas_paragraph(canvas, area, INK_PLAIN, totals.text);
}

/* The totals take one. */
int labels_row_count(const EvaluationEvent *evaluation)
{
    return evaluation->labels.count + 1;
}

void labels_draw(Canvas *canvas, Rect area, App *app, const EvaluationEvent *evaluation)
{
    int count = evaluation->labels.count;
    Panel panel = panel_draw(canvas, area, INK_BORDER, "Labels");
    draw_totals(canvas, &panel.inside, evaluation);
    rect_take_top(&panel.inside, panel.inside.height > count + 1);
    table_heading(canvas, &panel.inside, columns, COUNT_OF(columns), -1);

    int first = app_scroll(app, VIEW_EVALUATION, count, panel.inside.height);
    scroll_note(&panel.title, first, panel.inside.height, count);
    for (int i = first; i < count && panel.inside.height > 0; i++) {
        TableRow row = table_row(canvas, &panel.inside, columns, false);
        draw_label(&row, i, &evaluation->labels.items[i]);
    }
}

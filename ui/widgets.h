/* Panels, meters, tables and the wording of numbers, shared by the views. */
#ifndef UI_WIDGETS_H
#define UI_WIDGETS_H

#include "ui/canvas.h"

typedef struct {
    Rect inside;
    Pen title; /* the rest of the top border */
    Pen foot;  /* the lower one */
} Panel;

Panel panel_draw(Canvas *canvas, Rect area, Ink border, const char *title);

/* Says, in the middle of an area, why there is nothing else in it. */
void placeholder_draw(Canvas *canvas, Rect area, const char *text);

/* `share` runs from 0 to 1. */
void meter_draw(Pen *pen, int width, Ink ink, double share);

/* A row with the name at the left and the value at the right. */
void field_draw(Canvas *canvas, Rect *area, const char *name, Ink ink, const char *value);

enum {
    COLUMN_GAP = 2
};

typedef struct {
    const char *title;
    int width;
    bool is_number; /* aligned to the right */
    int from_width; /* a narrower table drops this column */
} TableColumn;

/* Writes a row's cells in turn. */
typedef struct {
    Pen pen;
    const TableColumn *next;
    int table_width;
    bool is_selected;
} TableRow;

/* `sorted` is the column to mark, or -1. */
void table_heading(Canvas *canvas, Rect *area, const TableColumn *columns, int count, int sorted);
TableRow table_row(Canvas *canvas, Rect *area, const TableColumn *columns, bool is_selected);
void row_cell(TableRow *row, Ink ink, const char *text);
void row_name(TableRow *row, Ink ink, const char *name); /* a long one loses its start */
void row_meter(TableRow *row, Ink ink, double share);

/* Says which rows of a list are in sight, unless all are. */
void scroll_note(Pen *title, int first, int rows, int count);

/* Each gives "-" for a number that is not finite. */
Label label_measure(double value);
Label label_speed(double samples_per_second);
Label label_percent(double share);
Label label_bytes(double bytes);
Label label_duration(double seconds);

#endif

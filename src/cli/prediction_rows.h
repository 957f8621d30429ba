/* Rows of cells under headings, written as CSV or as a line of JSON each. */
#ifndef CLI_PREDICTION_ROWS_H
#define CLI_PREDICTION_ROWS_H

#include "data/dataset.h"

typedef struct {
    FILE *stream;
    bool is_json;
    const json_t *headings; /* of the cells that are added to each row */
    const KeptCells *kept;  /* which start each row */

    bool is_terminal; /* elsewhere, names are data and stay as they are */
    const char *next_kept;
    json_t *record;        /* the row so far, for JSON */
    size_t cells;          /* that it has */
    int64_t guarded_cells; /* kept ones that got an apostrophe */
} PredictionRows;

/* The first four fields must be set. In CSV, a kept column may not have another's heading. */
bool prediction_rows_open(PredictionRows *rows, Error *error);

void prediction_row_begin(PredictionRows *rows);
void prediction_row_add_text(PredictionRows *rows, const char *text);
void prediction_row_add_number(PredictionRows *rows, double number, int digits);
void prediction_row_end(PredictionRows *rows); /* leaves empty the cells that were not added */

#endif

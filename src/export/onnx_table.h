/* A table's recipe (data/table/table.h) as ONNX nodes. */
#ifndef EXPORT_ONNX_TABLE_H
#define EXPORT_ONNX_TABLE_H

#include "base/progress.h"
#include "base/record.h"
#include "onnx/file.h"

typedef struct {
    OnnxTensor samples;
    OnnxTensor lacks_past; /* (B, 1): a series' rows that have less than a window before them */
} OnnxTable;

/* Whether a stored recipe is whole, and makes samples of that size. */
bool onnx_table_fits(const json_t *recipe, const Value *input);

/* Adds an input for each column, and makes them into samples for `input`. */
OnnxTable onnx_table_encode(Onnx *onnx, const json_t *recipe, const Value *input,
                            const Progress *progress);

/* Puts NaN in the rows for which `predict` leaves empty cells. */
OnnxTensor onnx_table_blank(Onnx *onnx, OnnxTable table, OnnxTensor output);

#endif

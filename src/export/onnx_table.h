/* A table's recipe (data/table/recipe.h) as ONNX nodes. */
#ifndef EXPORT_ONNX_TABLE_H
#define EXPORT_ONNX_TABLE_H

#include "base/progress.h"
#include "base/record.h"
#include "onnx/file.h"

/* Whether a stored recipe is whole, and makes the samples that the model takes. */
bool onnx_table_fits(const json_t *recipe, const Model *model);

/* Adds an input for each column, or for each part of a date, and defines the model's from them. */
void onnx_table_encode(Onnx *onnx, const json_t *recipe, const Model *model,
                       const Progress *progress);

/* Puts NaN in the rows for which `predict` leaves empty cells. The recipe may be NULL. */
OnnxTensor onnx_table_blank(Onnx *onnx, const json_t *recipe, OnnxTensor output);

#endif

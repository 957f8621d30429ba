/* A recipe's features, each from its input to what the model sees, as data/table/encoder.c does. */
#ifndef EXPORT_ONNX_FEATURES_H
#define EXPORT_ONNX_FEATURES_H

#include "data/table/recipe.h"
#include "onnx/builder.h"

/* Several columns of plain numbers at once. */
OnnxTensor onnx_standardise_columns(Onnx *onnx, const Feature *features, const OnnxTensor *columns,
                                    int count);

/* The channels of any feature that has some; and an embedded one's id, as int64. */
OnnxTensor onnx_feature_channels(Onnx *onnx, const Feature *feature, OnnxTensor column);
OnnxTensor onnx_feature_id(Onnx *onnx, const Feature *feature, OnnxTensor column, int64_t first_id);

OnnxTensor onnx_date_progress(Onnx *onnx, const OnnxTensor parts[DATE_PART_COUNT]);

#endif

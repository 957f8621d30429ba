/* What a model's outputs predict, and the two forms in which `predict` writes that. */
#ifndef CLI_PREDICTION_H
#define CLI_PREDICTION_H

#include "run/trained.h"

#include <stdio.h>

/* These read one row of outputs: a sample's, a position's or a pixel's. The class is the one that
 * training and `eval` count, so it may lie past the dataset's classes. */
int prediction_class(const Model *model, const float *outputs);
double prediction_value(const Job *job, const float *outputs, int channel);

/* CSV, or lines of JSON, with one row for each input row. A row that can have no prediction has
 * empty cells. */
bool prediction_write_sheet(Trained *trained, FILE *stream, bool is_json, Error *error);

/* A .npy file of class numbers, or of values in PyTorch's order of axes. A row that can have no
 * prediction holds -100 or NaN. */
bool prediction_write_array(Trained *trained, FILE *stream, Error *error);

#endif

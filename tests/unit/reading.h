/* Loading the datasets that the readers' tests write. */
#ifndef TESTS_UNIT_READING_H
#define TESTS_UNIT_READING_H

#include "data/dataset.h"
#include "support.h"

/* As a classification, in the file's order and with nothing held out. */
bool reading_try(Dataset *dataset, Path path, Error *error);
Dataset reading_load(Path path);
void reading_expect_refusal(Path path, const char *message);

/* What the model sees of a training sample. */
float reading_value(const Dataset *dataset, int sample, int row, int channel);

#endif

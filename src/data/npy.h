/* One array in NumPy's .npy format. */
#ifndef DATA_NPY_H
#define DATA_NPY_H

#include "data/loader.h"

/* Fills in `array`, whose name must be set, as a view of `bytes`. */
bool npy_parse(Array *array, const uint8_t *bytes, size_t size, Error *error);

#endif

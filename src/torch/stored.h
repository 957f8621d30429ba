/* An exported program's parameters, buffers and constants, as entries of the parameter store. */
#ifndef TORCH_STORED_H
#define TORCH_STORED_H

#include "torch/import.h"
#include "torch/symbols.h"

/* Gives each an entry, a value and a symbol. Names for the same memory become aliases. */
bool stored_declare(Symbols *symbols, const Import *import, Error *error);

/* Reads the buffers and constants that the model still has, which are part of it. */
bool stored_read_constants(ParameterStore *store, const Archive *archive, Error *error);

/* Puts the file's values over initialised weights, but for those that have another shape there.
 * With `afresh`, only over the frozen ones and those whose initialisation is not known; any of the
 * latter that looks random is then drawn again, with the same deviation. */
bool stored_load_weights(const ParameterStore *store, const Archive *archive, bool afresh,
                         uint32_t seed, Weights weights, Error *error);

#endif

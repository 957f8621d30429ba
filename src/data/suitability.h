/* Whether a dataset suits the model, the options, and the run that it is for. */
#ifndef DATA_SUITABILITY_H
#define DATA_SUITABILITY_H

#include "data/loader.h"

/* All that can be told from the format, before it is read. */
bool suitability_check(Loader *loader, const Format *format);

/* Afterwards: a model that takes whole numbers gets bytes as those, and refuses real numbers. */
bool suitability_settle_whole_input(Loader *loader);

#endif

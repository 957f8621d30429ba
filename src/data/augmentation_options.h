/* What the options ask to be done to a dataset's images in training. */
#ifndef DATA_AUGMENTATION_OPTIONS_H
#define DATA_AUGMENTATION_OPTIONS_H

#include "data/loader.h"

/* For a dataset that has been read. Fails if its samples cannot be treated so. */
bool augmentation_options_apply(Loader *loader);

#endif

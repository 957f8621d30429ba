/* Settings for a model of images or text that starts from weights which were trained for another
 * task. A model's own are made for starting from nothing, and most often for far more samples. */
#ifndef ENGINE_FINE_TUNING_H
#define ENGINE_FINE_TUNING_H

#include "engine/engine.h"

/* For a new run, after engine_load() with `weights`, which may be "". Chooses the optimizer, the
 * rate, the schedule and, for images, the batch size and the length, but for those that `stated`
 * gives, and says what it chose. It changes live settings alone, and nothing in any other kind of
 * run. */
bool fine_tuning_choose(Engine *engine, const char *weights, const Settings *stated, Error *error);

#endif

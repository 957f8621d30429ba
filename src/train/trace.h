/* Profiled steps in Chrome's trace format, which Perfetto opens.
 *
 * Ops are laid end to end, each as long as it took. On the CPU the ops of a chain really take
 * turns, tile by tile, and each is shown with its total. */
#ifndef TRAIN_TRACE_H
#define TRAIN_TRACE_H

#include "train/profiler.h"

enum {
    TRACED_STEPS = 5
};

/* `trace` starts as an empty object. */
void trace_add_step(json_t *trace, const Program *program, int64_t step);

#endif

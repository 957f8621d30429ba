/* A prepared program's step on the GPU's stream: warming it up, capturing it and launching it. */
#ifndef BACKEND_CUDA_STEPS_H
#define BACKEND_CUDA_STEPS_H

#include "backend/cuda/context.h"

/* Once for each program, loads every kernel and makes each library call on whatever the arena
 * holds. A capture forbids allocating and loading code, which a first call may do. This also finds
 * an engine that could be planned but does not run. It leaves the state as it was. */
bool steps_warm_up(const Context *context);

/* Makes the program's graphs. A failed capture is no error, since the same step can be launched
 * piece by piece; it only sets `why_no_graph`. */
bool steps_capture(const Context *context, Phrase *why_no_graph);
bool steps_have_graph(const Program *program);
void steps_forget_graphs(const Context *context);

/* Whether the program's steps, but for rehearsals, need the other ranks. */
bool steps_sum_over_ranks(const Context *context);

/* Queues one step, whose request is in the mailbox. An error names the layer. */
bool steps_launch(const Context *context, RunOptions options);

/* Waits for a step that was launched to be profiled, and puts its times in the reports. Its sums
 * over ranks must have ended. */
bool steps_read_profile(const Context *context);

#endif

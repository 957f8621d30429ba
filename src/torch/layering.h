/* Groups a program's calls into the layers by which its author knows them, and names those. */
#ifndef TORCH_LAYERING_H
#define TORCH_LAYERING_H

#include "torch/calls.h"

/* Before a call: begins a layer, unless the last one goes on. */
void layering_choose(Reader *reader, const Origin *origin, const char *op);
/* After it, given the first node that it may have added. */
void layering_note(Reader *reader, const Call *call, int first_node);

#endif

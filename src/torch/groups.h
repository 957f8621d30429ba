/* A convolution, a pool or a recurrent layer takes a batch by itself. Where that was merged with
 * another axis, as in x.view(batch * sentences, words), the call is made for each index of that. */
#ifndef TORCH_GROUPS_H
#define TORCH_GROUPS_H

#include "spelling/aten.h"

enum {
    MAX_GROUPS = 128
};

/* Reads a call by its spelling; and if that fails on such a batch, once for each group. */
void groups_read(Call *call, const AtenSpelling *spelling);

#endif

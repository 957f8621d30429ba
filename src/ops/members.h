/* The layer that makes one model of several side by side. It averages their outputs, and leaves the
 * model's `members`, which the loss takes in training, so that each learns from its own errors. */
#ifndef OPS_MEMBERS_H
#define OPS_MEMBERS_H

#include "spelling/spelling.h"

#define MEMBERS_LAYER "members"

extern const Spelling members_spellings[];

#endif

/* Which method runs a recurrent layer, and how many levels of a stack it takes at once. Each node
 * here is of the forward pass. */
#ifndef BACKEND_CUDA_RECURRENT_CHOICE_H
#define BACKEND_CUDA_RECURRENT_CHOICE_H

#include "backend/cuda/context.h"
#include "backend/cuda/recurrent.h"

/* One level, as yet on no device and with no method. */
RecurrentLayer recurrent_layer_of(const Program *program, const Node *node);

/* How many nodes from `first` on are to be one region. */
int recurrent_levels_to_stack(const Program *program, int first);

/* Gives the layer the method that the rulings lead to, and has that describe it. */
bool recurrent_choose_method(const Context *context, const Node *node, RecurrentLayer *layer);

/* These are for a NodeReport. */
const char *recurrent_engine(const RecurrentLayer *layer);
const char *recurrent_passed_over(const Program *program, const Region *forward,
                                  const RecurrentLayer *layer);

/* Times the layer's method against the others that it could have. */
bool recurrent_nominate(const Context *context, const Node *node, const RecurrentLayer *layer,
                        Nominee *nominee);

#endif

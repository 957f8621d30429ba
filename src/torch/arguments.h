/* A call's arguments, from their JSON to items. */
#ifndef TORCH_ARGUMENTS_H
#define TORCH_ARGUMENTS_H

#include "torch/symbols.h"

typedef struct {
    Argument *items;
    int count;
    int first_symbol; /* that of the first argument, if it is one tensor; else NO_SYMBOL */
    bool any_unknown;
} Arguments;

Arguments arguments_read(Symbols *symbols, const json_t *node);
void arguments_free(Arguments *arguments);

/* The symbols that an argument or a result refers to, as a new list of their names. Any other
 * entry of a list is null there. */
json_t *argument_names(const json_t *argument);

#endif

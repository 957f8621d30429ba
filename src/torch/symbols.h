/* What each name in an exported program stands for at present.
 *
 * The program may write in place, and our graph's values never change. So a write gives the name a
 * new value, and with it every other tensor that shares its memory in PyTorch. */
#ifndef TORCH_SYMBOLS_H
#define TORCH_SYMBOLS_H

#include "base/record.h"
#include "spelling/aten.h"

enum {
    NO_SYMBOL = -1
};

typedef struct {
    Item item;
    int parent; /* that it is an alias of; or NO_SYMBOL */
    int depth;  /* how many parents it has */
    int writes; /* to its memory: all, if it owns that, and else those that `item` shows */
    /* These two are told of the owner of the memory. */
    bool is_unknown; /* a call that failed made it, or wrote to it */
    bool is_stored;  /* a parameter or a buffer */
} Symbol;

typedef struct {
    Composer *composer;
    Symbol *symbols;
    int count;
    json_t *names; /* of the graph being read, each with its symbol's number */
} Symbols;

/* NO_SYMBOL if there is none. */
int symbols_find(const Symbols *symbols, const char *name);
void symbols_name(Symbols *symbols, const char *name, int symbol);
/* `parent` counts only if the item is an alias. */
int symbols_add(Symbols *symbols, Item item, int parent);

Symbol *symbols_owner(const Symbols *symbols, int symbol);
Item symbols_read(Symbols *symbols, int index);
void symbols_write(Symbols *symbols, int index, View tensor);

#endif

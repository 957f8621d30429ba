/* The names by which `from` and `share` refer to earlier entries.
 *
 * A name is looked for inside the enclosing entry first, and then further out. Of two entries with
 * one full name, the later counts, with a notice. */
#ifndef MODEL_REFERENCES_H
#define MODEL_REFERENCES_H

#include "spelling/spelling.h"

typedef struct {
    char name[MAX_NAME_LENGTH]; /* in full */
    const Value *output;
    int line;
    int repetitions; /* 0 without `repeat` */
} BuiltEntry;

/* A list of layers that is being read. */
typedef struct OpenList {
    const YamlNode *list;
    int position;
    const struct OpenList *outer;
} OpenList;

typedef struct {
    BuiltEntry *entries;
    int count;
    const OpenList *innermost;
} References;

/* The pointer holds until the next is added. */
BuiltEntry *references_add(References *references, const LayerSpec *spec, const Value *output);

/* Reads the entry's `from` into `sources`, which has room for MAX_SOURCES. Besides names it takes
 * `input`: what enters the enclosing block, or the model. */
bool references_read_sources(const References *references, Builder *builder, const LayerSpec *spec,
                             const Value **sources, int *count);

/* Reads the entry's `share`; `other` is left alone if there is none. */
bool references_read_share(const References *references, Builder *builder, const LayerSpec *spec,
                           BuiltEntry *other);

#endif

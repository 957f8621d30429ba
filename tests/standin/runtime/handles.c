/* A search tree of live handles. See handles.h. */
#include "handles.h"

#include "state.h"

#include <search.h>
#include <stdint.h>
#include <stdlib.h>

struct registration {
    uintptr_t handle;
    enum handle_kind kind;
    void *record;
};

static void *tree;

static int compare(const void *left, const void *right)
{
    const uintptr_t first = ((const struct registration *)left)->handle;
    const uintptr_t second = ((const struct registration *)right)->handle;
    return (first > second) - (first < second);
}

static struct registration *find_entry(const void *handle, enum handle_kind kind)
{
    const struct registration key = {.handle = (uintptr_t)handle};
    struct registration **found = tfind(&key, &tree, compare);
    return found && (*found)->kind == kind ? *found : NULL;
}

void handle_add(const void *handle, enum handle_kind kind, void *record)
{
    struct registration *entry = host_allocate(sizeof *entry);
    *entry = (struct registration){(uintptr_t)handle, kind, record};
    if (!tsearch(entry, &tree, compare)) {
        violation("the host has no room for another handle");
    }
    state.counters.live_handles++;
}

void *handle_find(const void *handle, enum handle_kind kind)
{
    const struct registration *entry = find_entry(handle, kind);
    return entry ? entry->record : NULL;
}

void *handle_take(const void *handle, enum handle_kind kind)
{
    struct registration *entry = find_entry(handle, kind);
    if (!entry) {
        return NULL;
    }
    void *record = entry->record;
    tdelete(entry, &tree, compare);
    free(entry);
    state.counters.live_handles--;
    return record;
}

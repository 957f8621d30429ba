/* Records which version of a library nntui was built against, and which it got. */
#ifndef BACKEND_LIBRARY_H
#define BACKEND_LIBRARY_H

#include "base/record.h"

typedef struct {
    int major;
    int minor;
    int patch;
} LibraryVersion;

/* Adds {built, loaded, file} under environment.libraries[name]. `file_prefix` is how the shared
 * object's name starts. */
void library_describe(json_t *environment, const char *name, LibraryVersion built,
                      LibraryVersion loaded, const char *file_prefix);

#endif

/* Exit statuses. */
#ifndef BASE_STATUS_H
#define BASE_STATUS_H

#include "base/error.h"

enum {
    STATUS_DONE = 0,
    STATUS_FAILED = 1,
    STATUS_USAGE = 2,
    STATUS_SIGNAL = 128, /* plus the signal's number */
};

static inline int status_for(const Error *error)
{
    return error->kind == ERROR_FAILED || error->kind == ERROR_CANCELLED ? STATUS_FAILED
                                                                         : STATUS_USAGE;
}

#endif

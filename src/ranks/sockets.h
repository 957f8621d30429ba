/* Ranks that rank 0 starts as its children, each with a socket pair for each lane. */
#ifndef RANKS_SOCKETS_H
#define RANKS_SOCKETS_H

#include "base/error.h"
#include "ranks/transport.h"

Transport *sockets_spawn(int count, Error *error);

/* NULL unless this process is such a child. */
Transport *sockets_inherit(void);

#endif

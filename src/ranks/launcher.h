/* Ranks that mpirun or srun has started. */
#ifndef RANKS_LAUNCHER_H
#define RANKS_LAUNCHER_H

#include "base/error.h"
#include "ranks/transport.h"

/* Loads the MPI plug-in, which NNTUI_MPI_PLUGIN may name, if this process is one of several that a
 * launcher has started. Otherwise, or if NNTUI_ALONE is set, it leaves `transport` NULL. */
bool launcher_join(Transport **transport, Error *error);

#endif

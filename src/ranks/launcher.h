/* Ranks that mpirun or srun has started. */
#ifndef RANKS_LAUNCHER_H
#define RANKS_LAUNCHER_H

#include "base/error.h"
#include "ranks/transport.h"

/* How many processes a launcher has started this one among; 1 if none has, or NNTUI_ALONE is set.
 */
int64_t launcher_count(void);

/* If that is several, loads the MPI plug-in, which NNTUI_MPI_PLUGIN may name. Otherwise it leaves
 * `transport` NULL. */
bool launcher_join(Transport **transport, Error *error);

#endif

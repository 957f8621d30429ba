/* Takes the place of the toolkit's cooperative_groups.h. Only the grid's barrier is modelled. */
#ifndef STANDIN_COOPERATIVE_GROUPS_H
#define STANDIN_COOPERATIVE_GROUPS_H

#include "standin_kernel.h"

namespace cooperative_groups
{

struct grid_group {
    void sync(const char *file = __builtin_FILE(), int line = __builtin_LINE()) const
    {
        standin_grid_barrier(file, line);
    }
};

inline grid_group this_grid()
{
    return {};
}

} // namespace cooperative_groups

#endif

/* Whether this process may use AMX. */
#ifndef BACKEND_CPU_AMX_PERMISSION_H
#define BACKEND_CPU_AMX_PERMISSION_H

#include <stdbool.h>

/* Asks Linux, for all threads, present and future. It refuses before version 5.16, where a virtual
 * machine hides AMX, and if a thread's stack for signals has no room for the tiles' 8 kB. */
bool amx_request_permission(void);

#endif

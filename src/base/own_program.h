#ifndef BASE_OWN_PROGRAM_H
#define BASE_OWN_PROGRAM_H

#include "base/file.h"

/* What to execute to start this program again: its own name, so that ps and nvidia-smi show it,
 * unless that file has been replaced. */
Path own_program(void);

#endif

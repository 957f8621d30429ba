#include "base/own_program.h"

#define RUNNING_PROGRAM "/proc/self/exe"

Path own_program(void)
{
    Path named = path_absolute(RUNNING_PROGRAM);
    return file_exists(named.text) ? named : path_format("%s", RUNNING_PROGRAM);
}

#include "cli/cli.h"

int command_generate(const Arguments *arguments)
{
    (void)arguments;
    return 1;
}

#include "cli/cli.h"

int command_tokenize(const Arguments *arguments)
{
    (void)arguments;
    return 1;
}

/* Where the program's plug-ins lie. */
#ifndef BASE_PLUGIN_PATH_H
#define BASE_PLUGIN_PATH_H

#include "base/file.h"

/* The file that an environment variable names; or else `name`, beside the program or installed with
 * it. It may not exist. */
Path plugin_path(const char *variable, const char *name);

#endif

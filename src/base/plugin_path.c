#include "base/plugin_path.h"

#include <stdlib.h>

Path plugin_path(const char *variable, const char *name)
{
    const char *named = getenv(variable);
    if (named && *named) {
        return path_format("%s", named);
    }
    Path folder = path_program_folder();
    Path beside = path_join(folder.text, name);
    return file_exists(beside.text) ? beside : path_format("%s/../lib/nntui/%s", folder.text, name);
}

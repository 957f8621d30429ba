#include "data/cache_file.h"

#include <sys/mman.h>

static bool build_in_memory(Loader *loader, const CacheRecipe *recipe, MappedFile *mapped)
{
    FILE *memory = fdopen(memfd_create("cache", MFD_CLOEXEC), "w");
    if (!memory) {
        return error_failed(loader->error, "cannot hold %s in memory: %m", recipe->contents);
    }
    Path path = path_format("/proc/self/fd/%d", fileno(memory));
    bool built =
        recipe->write(recipe->writer, memory) &&
        ((fflush(memory) == 0 && !ferror(memory) && loader_map(loader, path.text, mapped)) ||
         error_memory(loader->error, "%s do not fit in memory", recipe->contents));
    fclose(memory);
    return built;
}

bool cache_file_build(Loader *loader, const CacheRecipe *recipe, MappedFile *mapped)
{
    if (!recipe->path) {
        return build_in_memory(loader, recipe, mapped);
    }
    NewFile file;
    Error trouble;
    if (file_make_folders(path_folder(recipe->path).text, &trouble) &&
        new_file_open(&file, recipe->path, &trouble)) {
        if (!recipe->write(recipe->writer, file.stream)) {
            new_file_abandon(&file);
            return false;
        }
        if (new_file_commit(&file, &trouble)) {
            return loader_map(loader, recipe->path, mapped);
        }
    }
    loader_notice(loader, "%s stay in memory, and are not cached: %s", recipe->contents,
                  trouble.text);
    return build_in_memory(loader, recipe, mapped);
}

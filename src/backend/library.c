#include "backend/library.h"

#include "base/file.h"
#include "base/text.h"

#include <link.h>

typedef struct {
    const char *prefix;
    Path found;
} Search;

static int match_object(struct dl_phdr_info *object, size_t size, void *data)
{
    (void)size;
    Search *search = data;
    if (!text_starts_with(path_name(object->dlpi_name), search->prefix)) {
        return 0;
    }
    search->found = path_absolute(object->dlpi_name);
    return 1;
}

static Label version_label(LibraryVersion version)
{
    return text_label("%d.%d.%d", version.major, version.minor, version.patch);
}

void library_describe(json_t *environment, const char *name, LibraryVersion built,
                      LibraryVersion loaded, const char *file_prefix)
{
    Search search = {file_prefix, {""}};
    dl_iterate_phdr(match_object, &search);

    json_t *library = json_object();
    record_set_text(library, "built", version_label(built).text);
    record_set_text(library, "loaded", version_label(loaded).text);
    record_set_text(library, "file", search.found.text);

    if (!json_object_get(environment, "libraries")) {
        json_object_set_new(environment, "libraries", json_object());
    }
    json_object_set_new(json_object_get(environment, "libraries"), name, library);
}

#include "run/tunings.h"

#include "base/file.h"

static Path tunings_path(void)
{
    return path_join(path_cache_home().text, "tunings.json");
}

json_t *tunings_load(void)
{
    Error ignored;
    json_t *tunings = record_load(tunings_path().text, &ignored);
    if (!json_is_object(tunings)) {
        json_decref(tunings);
        return json_object();
    }
    return tunings;
}

void tunings_store(json_t *winners)
{
    Error ignored; /* without the cache, the next run only times things again */
    json_t *tunings = tunings_load();
    json_object_update(tunings, winners);
    if (file_make_folders(path_cache_home().text, &ignored)) {
        record_save(tunings, tunings_path().text, &ignored);
    }
    json_decref(tunings);
}

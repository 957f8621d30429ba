#include "search/adoption.h"

#include "run/journal.h"
#include "run/stored.h"

#include <unistd.h>

typedef struct {
    const RunFolder *folder;
    FILE *stream;
} LogCopy;

static Path checkpoint_path(const RunFolder *folder, const char *earlier)
{
    return *earlier
               ? path_format("%s/" RUN_CHECKPOINTS "/%s", folder->path.text, path_name(earlier))
               : (Path){""};
}

static void copy_event(void *reader, const Event *logged)
{
    const LogCopy *copy = reader;
    Event event = *logged;
    Path path;
    if (event.kind == EVENT_START) {
        event.start.name = copy->folder->name;
        event.start.run_dir = copy->folder->path.text;
    } else if (event.kind == EVENT_CHECKPOINT) {
        path = checkpoint_path(copy->folder, event.checkpoint.path);
        event.checkpoint.path = path.text;
    } else if (event.kind == EVENT_RESUME) {
        path = checkpoint_path(copy->folder, event.resume.path);
        event.resume.path = path.text;
    }
    char *line = event_line(&event);
    fprintf(copy->stream, "%s\n", line);
    free(line);
}

static bool copy_log(const RunFolder *folder, const char *log, Error *error)
{
    NewFile file;
    if (!new_file_open(&file, folder_file(folder, RUN_EVENTS).text, error)) {
        return false;
    }
    journal_read(log, &(int64_t){0}, -1, copy_event, &(LogCopy){folder, file.stream});
    return new_file_commit(&file, error);
}

static bool copy_description(const RunFolder *folder, const char *candidate, Error *error)
{
    RunDescription *description =
        schema_load(&description_schema, path_join(candidate, RUN_DESCRIPTION).text, error);
    if (!description) {
        return false;
    }
    schema_set_text(&description->name, folder->name);
    bool saved = schema_save(&description_schema, description,
                             folder_file(folder, RUN_DESCRIPTION).text, error);
    schema_free(&description_schema, description);
    return saved;
}

/* The files that pass from the candidate as they are. */
static bool is_moved(const char *name)
{
    static const char *const staying[] = {RUN_DESCRIPTION, RUN_EVENTS, RUN_SOCKET, RUN_SEARCH,
                                          NULL};
    return text_find_name(staying, name) < 0;
}

/* While the candidate has its log, none of its files has moved. */
static bool make_room(const RunFolder *folder, const char *candidate, Error *error)
{
    Path log = path_join(candidate, RUN_EVENTS);
    if (!file_exists(log.text)) {
        return true;
    }
    if (!copy_log(folder, log.text, error) || !copy_description(folder, candidate, error)) {
        return false;
    }
    for (const char *const *name = run_files; *name; name++) {
        if (is_moved(*name)) {
            file_remove_tree(folder_file(folder, *name).text);
        }
    }
    return unlink(log.text) == 0 || error_failed(error, "cannot remove %s: %m", log.text);
}

bool adopt_candidate(const RunFolder *folder, const char *candidate, Error *error)
{
    if (!make_room(folder, candidate, error)) {
        folder_reword(folder, error->text, sizeof error->text);
        return false;
    }
    for (const char *const *name = run_files; *name; name++) {
        Path source = path_join(candidate, *name);
        if (is_moved(*name) && file_exists(source.text) &&
            rename(source.text, folder_file(folder, *name).text) != 0) {
            return error_failed(error, "cannot move %s: %m", source.text);
        }
    }
    file_remove_tree(candidate);
    return true;
}

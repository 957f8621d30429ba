/* Finding runs, and telling their true state. */
#include "run/registry.h"

#include "base/clock.h"
#include "run/board.h"
#include "train/events.h"

#include <sys/stat.h>
#include <time.h>

/* Shared file systems cache, and clocks differ. */
#define STALE_HEARTBEAT_SECONDS 120

#define STARTING_SECONDS 2.0

static void judge_state(RunInfo *info)
{
    char here[256];
    host_name(here);
    const char *recorded = info->status.state;
    bool unfinished =
        !*recorded || text_equal(recorded, "running") || text_equal(recorded, "paused");
    TEXT_COPY(info->host, *info->status.host ? info->status.host : info->description->host);

    double silence = (double)time(NULL) - integer_or_nan(info->status.heartbeat);
    info->elsewhere =
        unfinished && !text_equal(info->host, here) && silence < STALE_HEARTBEAT_SECONDS;
    info->alive = info->elsewhere || folder_is_locked(info->path.text);
    if (info->alive) {
        TEXT_COPY(info->state, text_equal(recorded, "paused") ? "paused" : "running");
    } else {
        TEXT_COPY(info->state, unfinished ? "crashed" : recorded);
    }
    text_make_printable(info->state);
    text_make_printable(info->host);
}

static void read_status(StoredStatus *status, const char *folder)
{
    Error ignored;
    json_t *object = record_load(path_join(folder, RUN_STATUS).text, &ignored);
    schema_read(&status_schema, object, status);
    json_decref(object);
}

/* Until a search has finished, its state stands for that of the run that is its best so far. */
static void read_search(RunInfo *info)
{
    StoredSearch *stored = stored_search_load(info->path.text);
    info->is_unfinished_search = stored && !text_equal(stored->search.state, "finished");
    if (info->is_unfinished_search) {
        schema_set_text(&info->status.state, stored->search.state);
        schema_set_text(&info->status.host, stored->host);
        info->status.pid = stored->pid;
        info->status.heartbeat = stored->heartbeat;
    }
    schema_free(&stored_search_schema, stored);
}

static bool read_info(RunInfo *info, const char *folder, Error *error)
{
    *info = (RunInfo){.path = path_absolute(folder)};
    info->description =
        schema_load(&description_schema, path_join(folder, RUN_DESCRIPTION).text, error);
    if (!info->description) {
        return false;
    }
    int64_t format = info->description->format;
    if (format < 1 || format > RUN_FORMAT_NEWEST) {
        run_info_free(info);
        return format < 1
                   ? error_input(error, "%s/" RUN_DESCRIPTION " names no format", folder)
                   : error_input(
                         error,
                         "%s has run format %lld, and this nntui reads up to %d; update nntui",
                         folder, (long long)format, RUN_FORMAT_NEWEST);
    }
    info->created = info->description->created;

    read_status(&info->status, folder);
    read_search(info);
    TEXT_COPY(info->name, info->description->name);
    text_make_printable(info->name);
    judge_state(info);
    return true;
}

void run_info_free(RunInfo *info)
{
    schema_free(&description_schema, info->description);
    schema_release(&status_schema, &info->status);
    info->description = NULL;
}

static int by_start(const void *a, const void *b)
{
    double first = ((const RunInfo *)a)->created;
    double second = ((const RunInfo *)b)->created;
    return (first > second) - (first < second);
}

/* False for what is no run at all, or not yet one. */
static bool note_unreadable(RunInfo *info, const Error *error)
{
    struct stat status;
    if (stat(path_join(info->path.text, RUN_DESCRIPTION).text, &status) != 0 &&
        stat(path_join(info->path.text, RUN_EVENTS).text, &status) != 0) {
        return false;
    }
    info->created = (double)status.st_mtime;
    TEXT_COPY(info->state, "unreadable");
    TEXT_COPY(info->why_unreadable.text, error->text);
    text_make_printable(info->why_unreadable.text);
    return true;
}

int runs_list(RunInfo **runs)
{
    *runs = NULL;
    int count = 0;
    Listing listing;
    Error ignored;
    Path home = runs_home();
    file_list(&listing, home.text, &ignored);
    for (int i = 0; i < listing.count; i++) {
        RunInfo info;
        Error error;
        if (read_info(&info, path_join(home.text, listing.names[i]).text, &error) ||
            note_unreadable(&info, &error)) {
            TEXT_COPY(info.name, listing.names[i]);
            text_make_printable(info.name);
            *APPEND(*runs, count) = info;
        }
    }
    listing_free(&listing);
    if (count > 0) {
        qsort(*runs, (size_t)count, sizeof **runs, by_start);
    }
    return count;
}

void runs_free(RunInfo *runs, int count)
{
    for (int i = 0; i < count; i++) {
        run_info_free(&runs[i]);
    }
    free(runs);
}

static bool find_latest(RunInfo *info, Error *error)
{
    RunInfo *runs = NULL;
    int count = runs_list(&runs);
    int latest = count - 1;
    for (int i = 0; i < count; i++) {
        latest = runs[i].alive ? i : latest;
    }
    bool found = count > 0 ? read_info(info, runs[latest].path.text, error)
                           : error_input(error, "there are no runs yet in %s", runs_home().text);
    runs_free(runs, count);
    return found;
}

static bool refuse_name(const char *run, Error *error)
{
    RunInfo *runs = NULL;
    int count = runs_list(&runs);
    const char **names = memory_new((size_t)count + 1, sizeof *names);
    for (int i = 0; i < count; i++) {
        names[i] = runs[i].name;
    }

    error_set(error, ERROR_INPUT, "there is no run called '%s'; %s", run,
              text_suggest_or(names, run, "'nntui runs' lists them").text);
    free(names);
    runs_free(runs, count);
    return false;
}

bool run_find(RunInfo *info, const char *run, Error *error)
{
    if (!run) {
        return find_latest(info, error);
    }
    Path named = path_join(runs_home().text, run);
    const char *places[] = {run, named.text};
    for (int i = 0; i < COUNT_OF(places); i++) {
        if (file_exists(path_join(places[i], RUN_DESCRIPTION).text)) {
            return read_info(info, places[i], error);
        }
    }
    return file_is_folder(run)
               ? error_input(error, "%s is not a run's folder: it has no " RUN_DESCRIPTION, run)
               : refuse_name(run, error);
}

bool run_await(RunInfo *info, const char *run, Error *error)
{
    double deadline = clock_now() + STARTING_SECONDS;
    for (;;) {
        bool found = run_find(info, run, error);
        if ((found && info->alive) || clock_now() > deadline) {
            return found;
        }
        if (found) {
            run_info_free(info);
        }
        clock_sleep(0.05);
    }
}

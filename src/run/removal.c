#include "run/removal.h"

#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#define DIGITS "+([0-9])"
#define CHECKPOINT_PATTERN "@(" DIGITS "-@(step|best)-" DIGITS "|unfinished)"
#define DRAFT_PATTERN "%s." DIGITS ".partial" /* what a killed process left of a NewFile */

bool run_check_idle(const RunInfo *run, Error *error)
{
    if (run->elsewhere) {
        return error_input(error, "%s is still going on %s", run->name, run->host);
    }
    return !folder_is_locked(run->path.text) ||
           error_input(error, "%s is still going; 'nntui stop' ends it", run->name);
}

static bool find_unreadable(RunInfo *info, const char *run)
{
    RunInfo *runs = NULL;
    int count = runs_list(&runs);
    bool is_found = false;
    for (const RunInfo *listed = runs; listed < runs + count && !is_found; listed++) {
        is_found = !listed->description && (text_equal(listed->name, run) ||
                                            text_equal(listed->path.text, path_absolute(run).text));
        if (is_found) {
            *info = *listed;
        }
    }
    runs_free(runs, count);
    return is_found;
}

bool run_find_removable(RunInfo *info, const char *run, Error *error)
{
    if (!*run) {
        return error_input(error, "a run's name cannot be empty");
    }
    if (!run_find(info, run, error) && !find_unreadable(info, run)) {
        return false;
    }
    if (!run_check_idle(info, error)) {
        run_info_free(info);
        return false;
    }
    return true;
}

static void remove_matches(const char *folder, const char *pattern)
{
    Listing listing;
    Error ignored;
    file_list(&listing, folder, &ignored);
    for (int i = 0; i < listing.count; i++) {
        if (fnmatch(pattern, listing.names[i], FNM_EXTMATCH) == 0) {
            file_remove_tree(path_join(folder, listing.names[i]).text);
        }
    }
    listing_free(&listing);
}

void remove_drafts(const char *path)
{
    remove_matches(path_folder(path).text, text_label(DRAFT_PATTERN, path_name(path)).text);
}

/* A link is removed, and never followed. */
static void remove_kept(const RunFolder *folder, const char *name)
{
    Path path = folder_file(folder, name);
    struct stat status;
    if (text_equal(name, RUN_CHECKPOINTS) && lstat(path.text, &status) == 0 &&
        S_ISDIR(status.st_mode)) {
        remove_matches(path.text, CHECKPOINT_PATTERN);
        rmdir(path.text);
    } else {
        file_remove_tree(path.text);
    }
    remove_drafts(path_join(folder->path.text, name).text);
}

/* The description goes last, so that a removal that is cut short can be repeated. */
static bool empty_folder(const char *path, Error *error)
{
    RunFolder folder;
    if (access(path, W_OK) != 0) {
        return error_failed(error, "cannot delete from %s: %m", path);
    }
    if (!folder_reopen(&folder, path, error)) {
        return false;
    }
    for (const char *const *name = run_files; *name; name++) {
        if (!text_equal(*name, RUN_DESCRIPTION)) {
            remove_kept(&folder, *name);
        }
    }
    remove_kept(&folder, RUN_DESCRIPTION);
    bool is_gone = !file_exists(folder_file(&folder, RUN_DESCRIPTION).text) ||
                   error_failed(error, "cannot delete %s/" RUN_DESCRIPTION, path);

    /* One with anything in it was there before the run. */
    struct stat lock;
    if (fstat(folder.lock, &lock) == 0 && lock.st_size == 0) {
        unlink(folder_file(&folder, RUN_LOCK).text);
    }
    folder_release(&folder);
    return is_gone;
}

static void unlist(const char *path)
{
    Listing listing;
    Error ignored;
    Path home = runs_home();
    file_list(&listing, home.text, &ignored);
    for (int i = 0; i < listing.count; i++) {
        Path entry = path_join(home.text, listing.names[i]);
        if (text_equal(path_absolute(entry.text).text, path)) {
            unlink(entry.text); /* which leaves a real folder alone */
        }
    }
    listing_free(&listing);
}

/* A listed folder elsewhere may since have been put to another use, with a run.json of its own. */
static bool is_known_to_be_a_run(const RunInfo *run)
{
    return run->description ||
           text_equal(path_folder(run->path.text).text, path_absolute(runs_home().text).text) ||
           (file_exists(path_join(run->path.text, RUN_LOCK).text) &&
            file_exists(path_join(run->path.text, RUN_MODEL).text));
}

bool run_remove(const RunInfo *run, Error *error)
{
    if (!run_check_idle(run, error) ||
        (is_known_to_be_a_run(run) && !empty_folder(run->path.text, error))) {
        return false;
    }
    unlist(run->path.text);
    if (!text_equal(run->path.text, path_absolute(".").text)) {
        rmdir(run->path.text);
    }
    return true;
}

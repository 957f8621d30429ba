/* Claiming and releasing a run's folder. */
#include "run/folder.h"

#include "base/numbers.h"
#include "base/text.h"
#include "model/frozen.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_RUN_NAME = 200,
    MAX_NAME_ATTEMPTS = 1000
};

const char *const run_files[] = {
    RUN_DESCRIPTION, RUN_MODEL,  RUN_EVENTS,  RUN_STATUS,       RUN_VIEWS,
    RUN_CHECKPOINTS, RUN_SOCKET, FROZEN_FILE, MODEL_TORCH_FILE, RUN_MODEL_FILES,
    RUN_SEARCH,      RUN_FOLDS,  NULL};

bool folder_keeps(const char *name)
{
    for (int i = 0; run_files[i]; i++) {
        if (text_equal(run_files[i], name)) {
            return true;
        }
    }
    return text_equal(name, RUN_LOCK);
}

Path runs_home(void)
{
    return path_join(path_state_home().text, "runs");
}

Path folder_file(const RunFolder *folder, const char *name)
{
    return folder->lock < 0 ? path_join(folder->path.text, name)
                            : path_format("/proc/self/fd/%d/%s", folder->directory, name);
}

void folder_reword(const RunFolder *folder, char *text, size_t size)
{
    Path held = folder_file(folder, "");
    const char *found = strstr(text, held.text);
    if (found) {
        Path reworded = path_format("%.*s%s/%s", (int)(found - text), text, folder->path.text,
                                    found + strlen(held.text));
        text_copy(text, size, reworded.text);
    }
}

bool folder_is_deleted(const RunFolder *folder)
{
    return folder->lock >= 0 && !file_exists(folder_file(folder, RUN_LOCK).text);
}

bool folder_is_locked(const char *path)
{
    int file = open(path_join(path, RUN_LOCK).text, O_RDONLY | O_CLOEXEC);
    struct flock probe = {.l_type = F_RDLCK};
    bool locked = file >= 0 && fcntl(file, F_OFD_GETLK, &probe) == 0 && probe.l_type != F_UNLCK;
    if (file >= 0) {
        close(file);
    }
    return locked;
}

void host_name(char name[256])
{
    memset(name, 0, 256);
    gethostname(name, 255);
}

static bool take_lock(RunFolder *folder, Error *error)
{
    int directory = open(folder->path.text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int lock = directory < 0 ? -1 : openat(directory, RUN_LOCK, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock < 0) {
        error_set(error, ERROR_FAILED, "cannot write in %s: %m", folder->path.text);
        if (directory >= 0) {
            close(directory);
        }
        return false;
    }
    struct flock whole = {.l_type = F_WRLCK};
    if (fcntl(lock, F_OFD_SETLK, &whole) != 0 && (errno == EAGAIN || errno == EACCES)) {
        close(lock);
        close(directory);
        return error_input(error, "%s is in use by a run that is still going; see 'nntui attach'",
                           folder->path.text);
    }
    folder->lock = lock;
    folder->directory = directory;
    return true;
}

static bool check_vacant(const RunFolder *folder, Error *error)
{
    for (int i = 0; run_files[i]; i++) {
        if (file_exists(folder_file(folder, run_files[i]).text)) {
            return error_input(error, "%s already holds %s; choose another name or folder%s",
                               folder->path.text, i == 0 ? "a run" : run_files[i],
                               i == 0 ? ", or use 'nntui resume'" : "");
        }
    }
    return true;
}

static void make_up_name(RunFolder *folder, const char *stem)
{
    time_t now = time(NULL);
    struct tm local;
    char stamp[32];
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&now, &local));
    TEXT_FORMAT(folder->name, "%.100s-%s", stem, stamp);
    for (char *letter = folder->name; *letter; letter++) {
        *letter = isalnum((unsigned char)*letter) || *letter == '_' ? *letter : '-';
    }
}

/* Enters the run in the runs folder, as a new folder or as a link to `target`. A name that the user
 * did not choose gets a number if it is taken. */
static bool register_name(RunFolder *folder, const char *target, bool chosen, Error *error)
{
    Path home = runs_home();
    if (!file_make_folders(home.text, error)) {
        error->kind = ERROR_FAILED;
        return false;
    }
    Phrase base;
    TEXT_COPY(base.text, folder->name);
    for (int attempt = 2; attempt < MAX_NAME_ATTEMPTS; attempt++) {
        Path entry = path_join(home.text, folder->name);
        if (!file_exists(entry.text)) {
            unlink(entry.text); /* a link to a folder that is gone */
        }
        bool ours = target && text_equal(path_absolute(entry.text).text, target);
        if (ours || (target ? symlink(target, entry.text) : mkdir(entry.text, 0777)) == 0) {
            *(target ? &folder->link : &folder->path) = entry;
            return true;
        }
        if (errno != EEXIST) {
            return error_failed(error, "cannot create %s: %m", entry.text);
        }
        if (chosen) {
            break;
        }
        TEXT_FORMAT(folder->name, "%s-%d", base.text, attempt);
    }
    Path taken = path_join(home.text, base.text);
    if (!file_exists(path_join(taken.text, RUN_DESCRIPTION).text)) {
        return error_input(error,
                           "%s is no run, but has that name; move it, or choose another --name",
                           taken.text);
    }
    return error_input(
        error, "there is already a run called '%s'; choose another --name, or use 'nntui resume'",
        base.text);
}

static bool is_part_of_a_run(const char *path)
{
    Path holder = path_folder(path);
    return folder_keeps(path_name(holder.text)) &&
           file_exists(path_join(path_folder(holder.text).text, RUN_DESCRIPTION).text);
}

static bool create_elsewhere(RunFolder *folder, const char *path, bool named, Error *error)
{
    if (file_exists(path) && !file_is_folder(path)) {
        return error_input(error, "%s is a file; --run-dir takes a folder", path);
    }
    folder->made_folder = !file_exists(path);
    if (!file_make_folders(path, error)) {
        error->kind = ERROR_FAILED;
        return false;
    }
    folder->path = path_absolute(path);
    if (!named) {
        TEXT_FORMAT(folder->name, "%.*s", MAX_RUN_NAME, path_name(folder->path.text));
    }
    /* Checking again under the lock settles a race between two new runs. */
    if (!check_vacant(folder, error) || !take_lock(folder, error) || !check_vacant(folder, error)) {
        return false;
    }
    if (is_part_of_a_run(folder->path.text) ||
        register_name(folder, folder->path.text, named, error) || error->kind == ERROR_FAILED) {
        return true;
    }
    folder_discard(folder);
    return false;
}

/* As a removed run's is, if it held other files. */
static bool is_folder_without_run(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) &&
           !file_exists(path_join(path, RUN_DESCRIPTION).text);
}

bool folder_create(RunFolder *folder, const char *path, const char *name, const char *stem,
                   Error *error)
{
    *folder = (RunFolder){.lock = -1};
    if (name && (!*name || *name == '.' || strchr(name, '/') || strlen(name) > MAX_RUN_NAME)) {
        return error_input(error, "--name must be 1 to %d bytes, with no '/' and no '.' first",
                           MAX_RUN_NAME);
    }
    if (name) {
        TEXT_COPY(folder->name, name);
    } else {
        make_up_name(folder, stem);
    }

    Path usual = path_join(runs_home().text, folder->name);
    if (!path && name && is_folder_without_run(usual.text)) {
        path = usual.text;
    }
    bool created = false;
    if (path) {
        created = create_elsewhere(folder, path, name != NULL, error);
    } else if (register_name(folder, NULL, name != NULL, error)) {
        folder->made_folder = true;
        folder->path = path_absolute(folder->path.text);
        created = take_lock(folder, error);
    }
    if (!created) {
        folder_release(folder);
        folder->path.text[0] = '\0';
    }
    return created;
}

bool folder_reopen(RunFolder *folder, const char *path, Error *error)
{
    *folder = (RunFolder){.path = path_absolute(path), .lock = -1};
    return take_lock(folder, error);
}

void folder_release(RunFolder *folder)
{
    if (folder->lock >= 0) {
        unlink(folder_file(folder, RUN_SOCKET).text);
        close(folder->lock);
        close(folder->directory);
    }
    folder->lock = -1;
}

void folder_discard(RunFolder *folder)
{
    if (folder->lock < 0) {
        return;
    }
    file_remove_tree(folder_file(folder, RUN_MODEL_FILES).text);
    file_remove_tree(folder_file(folder, RUN_FOLDS).text);
    file_remove_tree(folder_file(folder, RUN_SEARCH).text);
    for (int i = 0; run_files[i]; i++) {
        remove(folder_file(folder, run_files[i]).text);
    }
    unlink(folder_file(folder, RUN_LOCK).text);
    if (folder->made_folder) {
        rmdir(folder->path.text);
    }
    if (*folder->link.text) {
        unlink(folder->link.text);
    }
    folder_release(folder);
}

#include "published/repository_cache.h"

#include "base/clock.h"
#include "base/numbers.h"

#include <errno.h>
#include <fcntl.h>
#include <nettle/sha2.h>
#include <nettle/version.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_POLL_SECONDS 0.05
#define HASHED_AT_ONCE (16 * MEBIBYTE)
#define WORTH_A_NOTICE (10 * MEBIBYTE)

static Path cache_root(void)
{
    const char *given = text_or_empty(getenv("HF_HUB_CACHE"));
    Path root = *given ? path_join(".", given) : path_join(server_home().text, "hub");
    return path_absolute(root.text);
}

/* `area` is "" or ends in a slash. */
static Path repository_folder(const char *area, const char *repository)
{
    size_t owner = strcspn(repository, "/");
    return path_format("%s/%smodels--%.*s%s%s", cache_root().text, area, (int)owner, repository,
                       repository[owner] ? "--" : "", repository + owner + !!repository[owner]);
}

static Path path_within(const char *repository, const char *part, const char *name)
{
    return path_format("%s/%s/%s", repository_folder("", repository).text, part, name);
}

static bool make_folder_for(const char *path, Error *error)
{
    return file_make_folders(path_folder(path).text, error);
}

Path cache_snapshot(const char *repository, const char *commit)
{
    return path_within(repository, "snapshots", commit);
}

Label cache_commit_of(const char *repository, const char *revision)
{
    if (name_is_hexadecimal(revision, COMMIT_DIGITS)) {
        return text_label("%s", revision);
    }
    Phrase line = file_find_line(path_within(repository, "refs", revision).text, "");
    return text_label("%s", name_is_hexadecimal(line.text, COMMIT_DIGITS) ? line.text : "");
}

bool cache_note_commit(const char *repository, const char *revision, const char *commit,
                       Error *error)
{
    Path path = path_within(repository, "refs", revision);
    return text_equal(revision, commit) || (make_folder_for(path.text, error) &&
                                            file_write(path.text, commit, strlen(commit), error));
}

static Path absence_mark(RemoteFile file)
{
    return path_join(path_within(file.repository, ".no_exist", file.revision).text, file.file);
}

bool cache_knows_absent(RemoteFile file)
{
    return file_exists(absence_mark(file).text);
}

/* A cache that cannot be written still serves. */
void cache_note_absent(RemoteFile file)
{
    Path mark = absence_mark(file);
    Error ignored;
    if (make_folder_for(mark.text, &ignored)) {
        file_write(mark.text, "", 0, &ignored);
    }
}

/* Contents on their way into the cache. */
typedef struct {
    RemoteFile file;
    const Description *description;
    const Progress *progress;
    Path path;
    Path incomplete;
} Blob;

static int64_t size_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : 0;
}

static Label finish_hash(struct sha256_ctx *hash)
{
    uint8_t digest[SHA256_DIGEST_SIZE];
#if NETTLE_VERSION_MAJOR >= 4
    sha256_digest(hash, digest);
#else
    sha256_digest(hash, sizeof digest, digest);
#endif
    Label label = {""};
    for (int i = 0; i < SHA256_DIGEST_SIZE; i++) {
        TEXT_APPEND(label.text, "%02x", digest[i]);
    }
    return label;
}

static bool hash_contents(const Blob *blob, Label *result, Error *error)
{
    MappedFile file;
    bool is_going = file_map(&file, blob->incomplete.text, error);
    Label activity = text_label("checking %s", blob->file.file);
    struct sha256_ctx hash;
    sha256_init(&hash);
    for (size_t done = 0; is_going && done < file.size; done += HASHED_AT_ONCE) {
        sha256_update(&hash, (size_t)smaller((int64_t)(file.size - done), HASHED_AT_ONCE),
                      file.data + done);
        is_going =
            progress_report(blob->progress, activity.text, (double)done / (double)file.size, error);
    }
    file_unmap(&file);
    *result = finish_hash(&hash);
    return is_going;
}

static bool check_contents(const Blob *blob, Error *error)
{
    const Description *description = blob->description;
    Label hash = description->tag;
    if (name_is_hexadecimal(hash.text, SHA256_DIGITS) && !hash_contents(blob, &hash, error)) {
        return false;
    }
    bool has_size = description->size == 0 || size_of(blob->incomplete.text) == description->size;
    if (has_size && text_equal(hash.text, description->tag.text)) {
        return true;
    }
    unlink(blob->incomplete.text);
    return error_failed(error, "%s of %s did not arrive with its published %s, and was not kept",
                        blob->file.file, blob->file.repository, has_size ? "SHA-256" : "size");
}

static bool download(const Blob *blob, Error *error)
{
    int64_t size = blob->description->size;
    if (size >= (int64_t)WORTH_A_NOTICE) {
        progress_notice(blob->progress, "downloading %s of %s (%s) into %s", blob->file.file,
                        blob->file.repository, text_bytes((double)size).text, cache_root().text);
    }
    if (!make_folder_for(blob->path.text, error) ||
        !server_download(blob->file, size, blob->incomplete.text, blob->progress, error) ||
        !check_contents(blob, error)) {
        return false;
    }
    file_sync(blob->incomplete.text);
    return rename(blob->incomplete.text, blob->path.text) == 0 ||
           error_failed(error, "cannot create %s: %m", blob->path.text);
}

static bool link_into_snapshot(const Blob *blob, Error *error)
{
    RemoteFile file = blob->file;
    Path link = path_join(cache_snapshot(file.repository, file.revision).text, file.file);
    if (file_exists(link.text)) {
        return true;
    }
    unlink(link.text); /* one whose blob was deleted */
    return make_folder_for(link.text, error) &&
           (symlink(path_join("../../blobs", blob->description->tag.text).text, link.text) == 0 ||
            error_failed(error, "cannot create the link %s: %m", link.text));
}

static bool wait_for_lock(const Blob *blob, int lock, Error *error)
{
    Label activity = text_label("waiting for another download of %s", blob->file.file);
    double size = (double)blob->description->size;
    while (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        double share = size > 0 ? (double)size_of(blob->incomplete.text) / size : 0;
        if (!progress_report(blob->progress, activity.text, share, error)) {
            return false;
        }
        clock_sleep(LOCK_POLL_SECONDS);
    }
    return true;
}

bool cache_add(RemoteFile file, const Description *description, const Progress *progress,
               Error *error)
{
    Blob blob = {.file = file,
                 .description = description,
                 .progress = progress,
                 .path = path_within(file.repository, "blobs", description->tag.text)};
    blob.incomplete = path_format("%s.incomplete", blob.path.text);
    Path lock_path = path_format("%s/%s.lock", repository_folder(".locks/", file.repository).text,
                                 description->tag.text);
    if (!make_folder_for(lock_path.text, error)) {
        return false;
    }
    int lock = open(lock_path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock < 0) {
        return error_input(error, "cannot write %s: %m", lock_path.text);
    }
    bool is_added = wait_for_lock(&blob, lock, error) &&
                    (file_exists(blob.path.text) || download(&blob, error)) &&
                    link_into_snapshot(&blob, error);
    close(lock);
    return is_added;
}

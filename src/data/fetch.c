#include "data/fetch.h"

#include "base/builtin.h"
#include "base/digest.h"
#include "base/numbers.h"
#include "base/transfer.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static bool download(const FetchRequest *request, const char *address, const char *path,
                     Error *error)
{
    Label activity = text_label("downloading %s", path_name(path));
    Transfer transfer = {.address = address,
                         .retries = request->retries,
                         .stall_seconds = request->stall_seconds,
                         .progress = &request->progress,
                         .activity = activity.text};
    Error cause;
    return transfer_download(&transfer, path, &cause) ||
           error_failed(error, "cannot download %s: %s; nothing was kept", address, cause.text);
}

static bool check_md5(const char *path, const char *published, Error *error)
{
    MappedFile file;
    if (!file_map(&file, path, error)) {
        return false;
    }
    Digest digest = digest_start();
    digest_add(&digest, file.data, file.size);
    file_unmap(&file);

    Label actual = digest_label(&digest);
    return strcasecmp(actual.text, published) == 0 ||
           error_failed(error, "%s has the MD5 checksum %s, not the published %s; nothing was kept",
                        path_name(path), actual.text, published);
}

/* Takes only plain files, and only the last part of their names, so nothing lands outside. */
static bool unpack(const char *path, const char *folder, Error *error)
{
    struct archive *archive = archive_read_new();
    archive_read_support_filter_gzip(archive);
    archive_read_support_format_tar(archive);
    int outcome = archive_read_open_filename(archive, path, MEBIBYTE);
    struct archive_entry *entry = NULL;
    while (outcome == ARCHIVE_OK &&
           (outcome = archive_read_next_header(archive, &entry)) == ARCHIVE_OK) {
        const char *name =
            path_name(archive_entry_pathname(entry) ? archive_entry_pathname(entry) : "");
        if (archive_entry_filetype(entry) == AE_IFREG && *name && *name != '.' &&
            !strchr(name, '/')) {
            int file = open(path_format("%s/%s", folder, name).text,
                            O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
            outcome = file < 0 ? ARCHIVE_FATAL : archive_read_data_into_fd(archive, file);
            close(file);
        }
    }
    const char *cause = archive_error_string(archive);
    bool unpacked =
        outcome == ARCHIVE_EOF || error_failed(error, "cannot unpack %s: %s", path_name(path),
                                               cause ? cause : "a file cannot be written");
    archive_read_free(archive);
    unlink(path);
    return unpacked;
}

static bool fetch_files(const FetchRequest *request, const YamlNode *files, const char *from,
                        const char *folder, Error *error)
{
    for (int i = 0; i < files->count; i++) {
        const YamlNode *name = files->entries[i].key;
        if (strchr(name->text, '/') || *name->text == '.') {
            return yaml_error(error, name, "'%s' must be a file's plain name", name->text);
        }
        Path address =
            path_format("%s%s%s", from, text_has_suffix(from, "/") ? "" : "/", name->text);
        Path path = path_format("%s/%s", folder, name->text);
        progress_notice(&request->progress, "downloading %s (%d of %d)", address.text, i + 1,
                        files->count);
        if (!download(request, address.text, path.text, error) ||
            !check_md5(path.text, files->entries[i].value->text, error) ||
            (text_has_suffix(path.text, ".tar.gz") && !unpack(path.text, folder, error))) {
            return false;
        }
    }
    return true;
}

static bool fetch_described(const FetchRequest *request, const YamlDocument *document, Path *folder,
                            Error *error)
{
    const YamlNode *from = yaml_get(yaml_get(document->root, "download"), "from");
    const YamlNode *files = yaml_get(yaml_get(document->root, "download"), "md5");
    const char *name = path_name(document->file);
    int stem = (int)strcspn(name, ".");
    if (!from || !files || files->kind != YAML_MAP || stem == 0) {
        return error_input(
            error, "%.*s has nothing to download; mnist, fashion-mnist and cifar10 do", stem, name);
    }
    *folder = path_format("%s/%.*s", path_data_home().text, stem, name);
    if (file_exists(folder->text)) {
        progress_notice(&request->progress,
                        "it is already here; to fetch it again, remove the folder");
        return true;
    }

    Path draft = path_format("%s/.%.*s.partial", path_data_home().text, stem, name);
    file_remove_tree(draft.text);
    bool fetched = file_make_folders(draft.text, error) &&
                   fetch_files(request, files, request->mirror ? request->mirror : from->text,
                               draft.text, error) &&
                   (rename(draft.text, folder->text) == 0 ||
                    error_failed(error, "cannot create %s: %m", folder->text));
    file_remove_tree(draft.text);
    return fetched;
}

bool fetch_dataset(const FetchRequest *request, Path *folder, Error *error)
{
    const char *name = request->name;
    const Builtin *builtin = builtin_find(builtin_datasets, name);
    if (!builtin && !file_exists(name)) {
        return error_input(
            error, "there is no dataset called '%s'; %s", name,
            text_suggest((const char *[]){"mnist", "fashion-mnist", "cifar10", NULL}, name).text);
    }
    YamlDocument document;
    if (!(builtin ? builtin_parse(builtin, &document, error) : yaml_load(&document, name, error))) {
        return false;
    }
    bool fetched = fetch_described(request, &document, folder, error);
    yaml_close(&document);
    return fetched;
}

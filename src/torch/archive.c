/* The zip and its documents. */
#include "torch/archive.h"

#include "base/memory.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/mman.h>

#define MODEL_ENTRY "models/model.json"
#define WEIGHTS_ENTRY "data/weights/model_weights_config.json"
#define CONSTANTS_ENTRY "data/constants/model_constants_config.json"
#define PICKLE_MARK 0x80

static bool is_zip(const MappedFile *file)
{
    return file->size >= 4 && memcmp(file->data, "PK\3\4", 4) == 0;
}

bool archive_is_meant(const char *path)
{
    static const char *const suffixes[] = {".pt2", ".pt",  ".pth",  ".ckpt",       ".bin",
                                           ".pkl", ".jit", ".onnx", ".safetensors"};
    for (int i = 0; i < COUNT_OF(suffixes); i++) {
        if (text_has_suffix(path, suffixes[i])) {
            return true;
        }
    }
    return false;
}

/* They would count as the run's memory. */
static void forget_pages(const Archive *archive)
{
    madvise((void *)archive->file.data, archive->file.size, MADV_DONTNEED);
}

/* ---- Entries ---- */

static struct archive *open_zip(const Archive *archive)
{
    struct archive *zip = archive_read_new();
    archive_read_support_format_zip_seekable(zip);
    if (archive_read_open_memory(zip, archive->file.data, archive->file.size) != ARCHIVE_OK) {
        archive_read_free(zip);
        return NULL;
    }
    return zip;
}

static bool refuse_damaged(struct archive *zip, Error *error)
{
    const char *cause = zip ? archive_error_string(zip) : NULL;
    return error_input(error, "the archive is damaged or cut short (%s)",
                       cause ? text_shown(cause).text : "it has no table of contents");
}

/* NULL at the end, when `*status` is ARCHIVE_EOF, or on failure. */
static const char *next_entry(struct archive *zip, int64_t *size, int *status)
{
    struct archive_entry *entry = NULL;
    *status = archive_read_next_header(zip, &entry);
    if (*status != ARCHIVE_OK && *status != ARCHIVE_WARN) {
        return NULL;
    }
    *size = archive_entry_size(entry);
    const char *path = text_or_empty(archive_entry_pathname(entry));
    const char *slash = strchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool list_entries(Archive *archive, Error *error)
{
    struct archive *zip = open_zip(archive);
    int status = ARCHIVE_FATAL;
    int64_t size = 0;
    int count = 0;
    archive->entries = json_object();
    for (const char *name = NULL;
         zip && count <= ARCHIVE_MAX_ENTRIES && (name = next_entry(zip, &size, &status)); count++) {
        json_object_set_new(archive->entries, name, json_integer(size));
    }
    bool listed = count <= ARCHIVE_MAX_ENTRIES
                      ? status == ARCHIVE_EOF || refuse_damaged(zip, error)
                      : error_input(error, "an archive may have at most %s entries",
                                    text_count(ARCHIVE_MAX_ENTRIES).text);
    archive_read_free(zip);
    return listed;
}

static bool read_entry(struct archive *zip, Block *block, int64_t size, Error *error)
{
    if (!block_allocate(block, (size_t)size + 1, "an entry of the archive", error)) {
        return false;
    }
    /* Asking for a byte more reaches the end, where the checksum is compared. */
    return archive_read_data(zip, block->data, (size_t)size + 1) == size ||
           refuse_damaged(zip, error);
}

bool archive_read_entries(const Archive *archive, const json_t *wanted, EntryTaker *take,
                          void *taker, Error *error)
{
    struct archive *zip = open_zip(archive);
    int status = ARCHIVE_FATAL;
    int64_t size = 0;
    bool going = true;
    for (const char *name = NULL; going && zip && (name = next_entry(zip, &size, &status));) {
        /* Of two entries with one name, only one of the listed size has been checked. */
        if (json_object_get(wanted, name) && size == record_integer(archive->entries, name)) {
            Block block = {0};
            going = read_entry(zip, &block, size, error) &&
                    take(taker, name, block.data, (size_t)size, error);
            block_free(&block);
        }
    }
    going = going && (status == ARCHIVE_EOF || refuse_damaged(zip, error));
    archive_read_free(zip);
    forget_pages(archive);
    return going;
}

/* ---- Documents ---- */

/* Python writes numbers that JSON lacks. Each becomes a text of the same length. */
static void quote_python_numbers(char *json, size_t size)
{
    static const char *const words[][2] = {
        {"-Infinity", "\"-inf\"   "}, {"Infinity", "\"inf\"   "}, {"NaN", "\"n\""}};
    bool is_in_text = false;
    for (size_t at = 0; at < size; at++) {
        for (int i = 0; !is_in_text && i < COUNT_OF(words); i++) {
            if (json[at] == words[i][0][0] && text_starts_with(json + at, words[i][0])) {
                memcpy(json + at, words[i][1], strlen(words[i][0]));
            }
        }
        is_in_text ^= json[at] == '"';
        at += is_in_text && json[at] == '\\';
    }
}

static bool take_document(void *documents, const char *name, char *bytes, size_t size, Error *error)
{
    quote_python_numbers(bytes, size);
    json_error_t trouble;
    json_t *document = json_loadb(bytes, size, 0, &trouble);
    json_object_set_new(documents, name, document ? document : json_null());
    return document ||
           error_input(error, "its %s is not JSON: %s", name, text_shown(trouble.text).text);
}

static bool read_documents(Archive *archive, Error *error)
{
    static const char *const names[] = {MODEL_ENTRY, WEIGHTS_ENTRY, CONSTANTS_ENTRY};
    json_t *documents = json_object();
    bool read = true;
    for (int i = 0; read && i < COUNT_OF(names); i++) {
        json_object_set_new(documents, names[i], json_null());
        read = record_integer(archive->entries, names[i]) <= ARCHIVE_MAX_JSON ||
               error_input(error, "its %s is larger than the limit of %s", names[i],
                           text_bytes(ARCHIVE_MAX_JSON).text);
    }
    read = read && archive_read_entries(archive, documents, take_document, documents, error);
    archive->model = json_incref(json_object_get(documents, MODEL_ENTRY));
    archive->weights =
        json_incref(json_object_get(json_object_get(documents, WEIGHTS_ENTRY), "config"));
    archive->constants =
        json_incref(json_object_get(json_object_get(documents, CONSTANTS_ENTRY), "config"));
    json_decref(documents);
    return read;
}

/* ---- Opening ---- */

static bool refuse_kind(const char *kind, Error *error)
{
    error_set(error, ERROR_INPUT,
              "this is %s. nntui trains from a .pt2 file, which Python makes from the model and a "
              "batch of two samples or more, with torch.export:",
              kind);
    error_add_line(error, "program = torch.export.export(model.train(), (batch,), "
                          "dynamic_shapes=({0: torch.export.Dim.AUTO},))");
    error_add_line(error, "torch.export.save(program, \"model.pt2\")");
    return false;
}

static bool check_is_zip(const Archive *archive, Error *error)
{
    const MappedFile *file = &archive->file;
    if (is_zip(file)) {
        return true;
    }
    if (text_has_suffix(archive->path.text, ".safetensors")) {
        return refuse_kind("a file of weights, for --weights, with no model in it", error);
    }
    if (text_has_suffix(archive->path.text, ".onnx")) {
        return refuse_kind("an ONNX file, which has lost what training needs", error);
    }
    return refuse_kind(file->size == 0                ? "an empty file"
                       : file->data[0] == PICKLE_MARK ? "a pickle, which only Python can read"
                                                      : "no archive of PyTorch's",
                       error);
}

static bool check_layout(const Archive *archive, Error *error)
{
    const json_t *entries = archive->entries;
    if (json_object_get(entries, MODEL_ENTRY) && json_object_get(entries, WEIGHTS_ENTRY)) {
        return true;
    }
    if (json_object_get(entries, MODEL_ENTRY) ||
        json_object_get(entries, "serialized_exported_program.json")) {
        return error_input(error, "a PyTorch before 2.9 wrote this, with its weights in a pickle; "
                                  "export it again with 2.9 or later");
    }
    return refuse_kind(json_object_get(entries, "constants.pkl") ? "a TorchScript file"
                       : json_object_get(entries, "data.pkl")
                           ? "a pickled checkpoint from torch.save, which only Python can read"
                           : "an archive with no exported program in it",
                       error);
}

static bool check_schema(const Archive *archive, Error *error)
{
    const json_t *version = json_object_get(archive->model, "schema_version");
    int64_t major = record_integer(version, "major");
    return major == ARCHIVE_SCHEMA_MAJOR ||
           error_input(error,
                       "its schema is version %lld.%lld, from PyTorch %.40s, and this nntui reads "
                       "only version %d",
                       (long long)major, (long long)record_integer(version, "minor"),
                       text_shown(record_text(archive->model, "torch_version")).text,
                       ARCHIVE_SCHEMA_MAJOR);
}

bool archive_open(Archive *archive, const char *path, Error *error)
{
    *archive = (Archive){.path = path_format("%s", path)};
    if (!file_map(&archive->file, path, error)) {
        return false;
    }
    if (check_is_zip(archive, error) && list_entries(archive, error) &&
        check_layout(archive, error) && read_documents(archive, error) &&
        check_schema(archive, error)) {
        return true;
    }
    archive_close(archive);
    return error_within(error, "%s", path);
}

bool archive_save(const Archive *archive, const char *path, Error *error)
{
    bool saved = file_write(path, archive->file.data, archive->file.size, error);
    forget_pages(archive);
    return saved;
}

void archive_close(Archive *archive)
{
    file_unmap(&archive->file);
    json_decref(archive->entries);
    json_decref(archive->model);
    json_decref(archive->weights);
    json_decref(archive->constants);
    *archive = (Archive){0};
}

/* The zip and its documents. */
#include "torch/archive.h"

#include "base/memory.h"

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>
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

/* One pass through the entries. */
typedef struct {
    struct archive *reader;
    locale_t utf8; /* the top folder is named after the file, and libarchive drops a name that the
                      locale cannot spell */
    int status;
    int count;        /* of entries so far, with those that are passed over */
    const char *name; /* of the present one, below the top folder */
    int64_t size;
} Zip;

static Zip open_zip(const Archive *archive)
{
    Zip zip = {archive_read_new(), .utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL)};
    archive_read_support_format_zip_seekable(zip.reader);
    zip.status = archive_read_open_memory(zip.reader, archive->file.data, archive->file.size);
    return zip;
}

static void close_zip(const Zip *zip)
{
    archive_read_free(zip->reader);
    if (zip->utf8) {
        freelocale(zip->utf8);
    }
}

static bool refuse_damaged(const Zip *zip, Error *error)
{
    const char *cause = zip->count > 0 ? archive_error_string(zip->reader) : NULL;
    return error_input(error, "the archive is damaged or cut short (%s)",
                       cause            ? cause
                       : zip->count > 0 ? "an entry is not of its stated size"
                                        : "it has no table of contents");
}

static bool can_go_on(const Zip *zip)
{
    return (zip->status == ARCHIVE_OK || zip->status == ARCHIVE_WARN) &&
           zip->count <= ARCHIVE_MAX_ENTRIES;
}

/* Moves on to the next file, past folders and what macOS adds. */
static bool next_entry(Zip *zip)
{
    locale_t usual = uselocale(zip->utf8);
    zip->name = NULL;
    while (!zip->name && can_go_on(zip)) {
        struct archive_entry *entry = NULL;
        zip->status = archive_read_next_header(zip->reader, &entry);
        zip->count += can_go_on(zip);
        const char *path = can_go_on(zip) ? archive_entry_pathname(entry) : NULL;
        if (path && archive_entry_filetype(entry) != AE_IFDIR &&
            !text_starts_with(path, "__MACOSX/")) {
            zip->name = strchr(path, '/') ? strchr(path, '/') + 1 : path;
            zip->size = archive_entry_size(entry);
        }
    }
    uselocale(usual);
    return zip->name != NULL;
}

static bool check_end(const Zip *zip, Error *error)
{
    if (zip->count > ARCHIVE_MAX_ENTRIES) {
        return error_input(error, "an archive may have at most %s entries",
                           text_count(ARCHIVE_MAX_ENTRIES).text);
    }
    return zip->status == ARCHIVE_EOF || refuse_damaged(zip, error);
}

static bool list_entry(Archive *archive, const Zip *zip, Error *error)
{
    int64_t room = (int64_t)archive->file.size * ARCHIVE_MAX_RATIO - archive->bytes;
    if (zip->size < 0 || zip->size > room) {
        return error_input(error, "an archive may unpack to at most %s times its size",
                           text_count(ARCHIVE_MAX_RATIO).text);
    }
    if (strchr(zip->name, '/') && json_object_get(archive->entries, zip->name)) {
        return error_input(error, "the archive has two entries called '%.200s'", zip->name);
    }
    archive->bytes += zip->size;
    json_object_set_new(archive->entries, zip->name, json_integer(zip->size));
    return true;
}

static bool list_entries(Archive *archive, Error *error)
{
    Zip zip = open_zip(archive);
    archive->entries = json_object();
    bool listed = true;
    while (listed && next_entry(&zip)) {
        listed = list_entry(archive, &zip, error);
    }
    listed = listed && check_end(&zip, error);
    close_zip(&zip);
    return listed;
}

static bool read_entry(const Zip *zip, Block *block, Error *error)
{
    /* Asking for a byte more reaches the end, where the checksum is compared. */
    size_t asked = (size_t)zip->size + 1;
    return block_allocate(block, asked, "an entry of the archive", error) &&
           (archive_read_data(zip->reader, block->data, asked) == zip->size ||
            refuse_damaged(zip, error));
}

bool archive_read_entries(const Archive *archive, const json_t *wanted, EntryTaker *take,
                          void *taker, Error *error)
{
    Zip zip = open_zip(archive);
    bool going = true;
    while (going && next_entry(&zip)) {
        if (json_object_get(wanted, zip.name)) {
            /* Tensors were checked against the listed size, and a mapped file can change. */
            Block block = {0};
            going = (zip.size == record_integer(archive->entries, zip.name) ||
                     refuse_damaged(&zip, error)) &&
                    read_entry(&zip, &block, error) &&
                    take(taker, zip.name, block.data, (size_t)zip.size, error);
            block_free(&block);
        }
    }
    going = going && check_end(&zip, error);
    close_zip(&zip);
    forget_pages(archive);
    return going;
}

/* ---- Documents ---- */

/* Python writes numbers that JSON lacks. Each becomes a text of the same length. Returns how
 * many values there are at most, since each takes far more memory than it takes bytes here. */
static int64_t quote_python_numbers(char *json, size_t size)
{
    static const char *const words[][2] = {
        {"-Infinity", "\"-inf\"   "}, {"Infinity", "\"inf\"   "}, {"NaN", "\"n\""}};
    bool is_in_text = false;
    int64_t values = 1;
    for (size_t at = 0; at < size; at++) {
        for (int i = 0; !is_in_text && i < COUNT_OF(words); i++) {
            if (json[at] == words[i][0][0] && text_starts_with(json + at, words[i][0])) {
                memcpy(json + at, words[i][1], strlen(words[i][0]));
            }
        }
        is_in_text ^= json[at] == '"';
        values += !is_in_text && (json[at] == ',' || json[at] == '[' || json[at] == '{');
        at += is_in_text && json[at] == '\\';
    }
    return values;
}

static bool take_document(void *documents, const char *name, char *bytes, size_t size, Error *error)
{
    if (quote_python_numbers(bytes, size) > ARCHIVE_MAX_VALUES) {
        return error_input(error, "its %s has more than the limit of %s values", name,
                           text_count(ARCHIVE_MAX_VALUES).text);
    }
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
    if (json_object_size(entries) == 1 &&
        archive_is_meant(json_object_iter_key(json_object_iter(archive->entries)))) {
        return error_input(error, "this is a zip with the model's file inside it; unpack that");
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

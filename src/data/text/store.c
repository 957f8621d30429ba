/* The file is the tokens, the documents' entries, and a trailer. The cache has one for each path
 * and tokenizer, so text that has changed replaces its own. */
#include "data/text/store.h"

#include "data/cache_file.h"

#include <string.h>
#include <zlib.h>

enum {
    STORE_VERSION = 2,
    LEAST_CACHED_BYTES = 256 << 10, /* less is tokenized in no time */
    NARROWED_TOKENS = 4096,         /* at a time */
    CHECKED_BYTES = 64 << 20,       /* between reports of progress */
};

typedef struct {
    TokenTotals totals;
    uint8_t stamp[MD5_DIGEST_SIZE]; /* of all that decides the tokens */
    uint64_t checksum;              /* of all before it */
} Trailer;

typedef struct {
    Loader *loader;
    const TextFiles *files;
    Tokenize *tokenize;
    TokenType type;
    uint8_t stamp[MD5_DIGEST_SIZE];
} Job;

static size_t token_bytes(TokenType type, int64_t count)
{
    return (size_t)count * stored_element_bytes(&(StoredValues){.tokens = type});
}

static size_t entries_offset(TokenType type, int64_t tokens)
{
    return (size_t)round_up((int64_t)token_bytes(type, tokens), _Alignof(Trailer));
}

/* ---- Writing ---- */

static void write_bytes(TokenWriter *writer, const void *bytes, size_t count)
{
    if (count > 0) {
        fwrite(bytes, 1, count, writer->stream);
        writer->checksum = (uint32_t)crc32_z(writer->checksum, bytes, count);
    }
}

static void write_narrowed(TokenWriter *writer, const int32_t *ids, size_t count)
{
    union {
        uint8_t bytes[NARROWED_TOKENS];
        uint16_t halves[NARROWED_TOKENS];
    } narrow;
    for (size_t i = 0; writer->type == TOKENS_UINT8 && i < count; i++) {
        narrow.bytes[i] = (uint8_t)ids[i];
    }
    for (size_t i = 0; writer->type == TOKENS_UINT16 && i < count; i++) {
        narrow.halves[i] = (uint16_t)ids[i];
    }
    write_bytes(writer, &narrow, token_bytes(writer->type, (int64_t)count));
}

void token_writer_add(TokenWriter *writer, const int32_t *ids, size_t count)
{
    writer->totals.tokens += (int64_t)count;
    if (writer->type == TOKENS_UINT32) {
        write_bytes(writer, ids, count * sizeof *ids);
        return;
    }
    for (size_t at = 0; at < count; at += NARROWED_TOKENS) {
        write_narrowed(writer, ids + at, (size_t)smaller((int64_t)(count - at), NARROWED_TOKENS));
    }
}

void token_writer_add_document(TokenWriter *writer, DocumentEntry entry, const Tokens *tokens)
{
    entry.first = writer->totals.tokens;
    entry.length = (int32_t)tokens->count;
    *APPEND(writer->entries, writer->totals.documents) = entry;
    token_writer_add(writer, tokens->ids, tokens->count);
}

static void write_ending(TokenWriter *writer, const uint8_t stamp[MD5_DIGEST_SIZE])
{
    static const uint8_t zeros[_Alignof(Trailer)] = {0};
    Trailer trailer = {.totals = writer->totals};
    memcpy(trailer.stamp, stamp, sizeof trailer.stamp);
    write_bytes(writer, zeros,
                entries_offset(writer->type, trailer.totals.tokens) -
                    token_bytes(writer->type, trailer.totals.tokens));
    write_bytes(writer, writer->entries,
                (size_t)trailer.totals.documents * sizeof *writer->entries);
    write_bytes(writer, &trailer, offsetof(Trailer, checksum));
    trailer.checksum = writer->checksum;
    write_bytes(writer, &trailer.checksum, sizeof trailer.checksum);
}

static bool write_store(void *context, FILE *stream)
{
    const Job *job = context;
    TokenWriter writer = {stream, job->type, .totals.share_read = 1};
    bool written = job->tokenize(job->loader, job->files, &writer);
    if (written) {
        write_ending(&writer, job->stamp);
    }
    free(writer.entries);
    return written;
}

/* ---- Reading ---- */

/* NULL unless the file is of this text and this tokenizer. */
static const Trailer *find_trailer(const Job *job, MappedFile file)
{
    if (file.size < sizeof(Trailer) || file.size % _Alignof(Trailer) != 0) {
        return NULL;
    }
    const Trailer *trailer = (const Trailer *)(file.data + file.size) - 1;
    return memcmp(trailer->stamp, job->stamp, sizeof job->stamp) == 0 ? trailer : NULL;
}

/* A damaged token could lie past the vocabulary, so all are read. It fails only if cancelled. */
static bool check_intact(const Job *job, MappedFile file, bool *is_intact)
{
    const Trailer *trailer = find_trailer(job, file);
    size_t size = trailer ? file.size - sizeof trailer->checksum : 0;
    uLong checksum = 0;
    for (size_t at = 0; at < size; at += CHECKED_BYTES) {
        if (at > 0 && !loader_progress(job->loader, "checking", (double)at / (double)size)) {
            return false;
        }
        checksum =
            crc32_z(checksum, file.data + at, (size_t)smaller((int64_t)(size - at), CHECKED_BYTES));
    }
    *is_intact = trailer && checksum == trailer->checksum;
    return true;
}

static void take_stamp(Job *job)
{
    const Tokenizer *tokenizer = job->loader->request->tokenizer;
    int64_t facts[] = {STORE_VERSION,
                       job->type,
                       job->files->kind,
                       tokenizer_checksum(tokenizer),
                       tokenizer_start_token(tokenizer),
                       tokenizer_end_token(tokenizer)};
    Digest digest = job->files->identity;
    digest_add(&digest, facts, sizeof facts);
    digest_add_text(&digest, job->loader->options.encoding);
    digest_finish(&digest, job->stamp);
}

static Path cache_path(const Job *job)
{
    Digest digest = digest_start();
    digest_add_text(&digest, path_absolute(job->files->path).text);
    return path_format("%s/text/%.16s-%08x", path_cache_home().text, digest_label(&digest).text,
                       tokenizer_checksum(job->loader->request->tokenizer));
}

static bool map_or_build(Job *job, MappedFile *file)
{
    Loader *loader = job->loader;
    Path path = cache_path(job);
    bool is_cached = job->files->bytes >= LEAST_CACHED_BYTES && !loader->request->outline_only;
    if (is_cached && loader_map(loader, path.text, file)) {
        bool is_intact = false;
        if (!check_intact(job, *file, &is_intact) || is_intact) {
            return is_intact;
        }
        loader_release(loader, file->data);
    }
    CacheRecipe recipe = {is_cached ? path.text : NULL, "the tokens", write_store, job};
    return cache_file_build(loader, &recipe, file) &&
           (find_trailer(job, *file) ||
            error_failed(loader->error, "%s changed while it was being made", path.text));
}

static TokenType narrowest_type(const Loader *loader, const TextFiles *files)
{
    int32_t largest = tokenizer_vocabulary(loader->request->tokenizer) - 1;
    if (files->kind == TEXT_DOCUMENTS || largest > UINT16_MAX) {
        return TOKENS_UINT32;
    }
    return largest > UINT8_MAX ? TOKENS_UINT16 : TOKENS_UINT8;
}

bool token_store_open(Loader *loader, const TextFiles *files, Tokenize *tokenize, TokenStore *store)
{
    Job job = {loader, files, tokenize, .type = narrowest_type(loader, files)};
    take_stamp(&job);
    MappedFile file;
    if (!map_or_build(&job, &file)) {
        return false;
    }
    TokenTotals totals = find_trailer(&job, file)->totals;
    const void *entries = file.data + entries_offset(job.type, totals.tokens);
    *store = (TokenStore){job.type, file.data, entries, totals};
    return true;
}

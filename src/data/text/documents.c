/* Tokenizes files of JSON documents. Threads parse and encode a batch's records side by side. */
#include "data/text/tokenize.h"

#include "data/text/document.h"
#include "data/text/reader.h"
#include "data/text/records.h"

#include <omp.h>

enum {
    BYTES_FOR_A_THREAD = 1 << 20,
    MAX_RECORD_BYTES = 64 << 20,
    /* Other keys may hold anything, such as integers of any size. */
    PARSER_FLAGS = JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL,
};

typedef struct {
    Record record;
    EncodedDocument document;
} Item;

typedef struct {
    TextReader reader;
    TokenWriter *writer;
    RecordScanner scanner;
    Encoder **encoders; /* one for each thread, made when it is first needed */
} Work;

static bool refuse_json(const char *path, Record record, const json_error_t *trouble, Error *error)
{
    int64_t line = record.line + larger(trouble->line - 1, 0);
    Label column = trouble->line > 1 || trouble->column <= 0
                       ? (Label){""}
                       : text_label(", at character %d of the document", trouble->column);
    return text_check_utf8(record.text, path, record.line, error) &&
           error_input(error, "%s:%lld: this is not JSON: %s%s", path, (long long)line,
                       text_shown(trouble->text).text, column.text);
}

static bool encode_item(const Work *work, Item *item, Error *error)
{
    const char *path = work->reader.file.path;
    const Tokenizer *tokenizer = work->reader.loader->request->tokenizer;
    Encoder **encoder = &work->encoders[omp_get_thread_num()];
    *encoder = *encoder ? *encoder : encoder_new(tokenizer);

    json_error_t trouble;
    TextSpan text = item->record.text;
    json_t *json = json_loadb(text.bytes, text.size, PARSER_FLAGS, &trouble);
    if (!json) {
        return refuse_json(path, item->record, &trouble, error);
    }
    bool encoded =
        document_encode((DocumentEncoder){tokenizer, *encoder}, json, &item->document, error) ||
        error_within(error, "%s:%lld", path, (long long)item->record.line);
    json_decref(json);
    return encoded;
}

/* The error is that of the first item that fails, which is tried again for it. */
static bool encode_items(const Work *work, Item *items, int count)
{
    int first_bad = count;
#pragma omp parallel for schedule(dynamic) reduction(min : first_bad) if (count > 1)
    for (int i = 0; i < count; i++) {
        Error ignored;
        if (i < first_bad && !encode_item(work, &items[i], &ignored)) {
            first_bad = i;
        }
    }
    if (first_bad < count) {
        encode_item(work, &items[first_bad], work->reader.loader->error);
    }
    return first_bad == count;
}

static void write_item(const Work *work, const Item *item)
{
    DocumentEntry entry = {.file = work->reader.index,
                           .line = (uint32_t)item->record.line,
                           .goes_on = item->document.goes_on};
    token_writer_add_document(work->writer, entry, &item->document.tokens);
    work->writer->totals.empty_messages += item->document.empty_messages;
    work->writer->totals.pairs |= item->document.pairs;
}

/* Tokenizes and consumes the whole records in the buffer. */
static bool take_batch(Work *work)
{
    TextReader *reader = &work->reader;
    TextSpan rest = {reader->text, reader->size};
    Item *items = NULL;
    int count = 0;
    for (Record record; record_scan(&work->scanner, &rest, reader->file.is_at_end, &record);) {
        APPEND(items, count)->record = record;
    }
    bool encoded = encode_items(work, items, count);
    for (int i = 0; i < count; i++) {
        if (encoded) {
            write_item(work, &items[i]);
        }
        tokens_free(&items[i].document.tokens);
    }
    free(items);
    text_reader_consume(reader, reader->size - rest.size);
    return encoded;
}

static bool check_rest(const Work *work)
{
    const TextReader *reader = &work->reader;
    Error *error = reader->loader->error;
    if (reader->size > MAX_RECORD_BYTES) {
        return error_input(error, "%s:%lld: a document may be at most %d MiB", reader->file.path,
                           (long long)work->scanner.line_feeds + 1, MAX_RECORD_BYTES >> 20);
    }
    return !reader->file.is_at_end || !work->scanner.is_inside_array ||
           error_input(error, "%s is cut short: its list of documents is never closed",
                       reader->file.path);
}

static bool read_file(Work *work)
{
    TextReader *reader = &work->reader;
    size_t batch_bytes = text_reader_batch_bytes(reader, BYTES_FOR_A_THREAD);
    work->scanner = (RecordScanner){0};
    bool going = text_reader_open_next(reader);
    while (going && !reader->file.is_at_end && !text_reader_has_enough(reader)) {
        going = text_reader_fill(reader, reader->size + batch_bytes) && take_batch(work) &&
                check_rest(work) &&
                loader_progress(reader->loader, "tokenizing", text_reader_share(reader, 0));
    }
    return going;
}

bool tokenize_documents(Loader *loader, const TextFiles *files, TokenWriter *writer)
{
    int threads = omp_get_max_threads();
    Work work = {.reader = {loader, .files = files},
                 .writer = writer,
                 .encoders = memory_new((size_t)threads, sizeof(Encoder *))};
    bool going = true;
    for (int i = 0; going && i < files->count && !text_reader_has_enough(&work.reader); i++) {
        going = read_file(&work);
    }
    if (text_reader_has_enough(&work.reader)) {
        writer->totals.share_read = text_reader_share(&work.reader, 0);
    }
    for (int i = 0; i < threads; i++) {
        if (work.encoders[i]) {
            encoder_free(work.encoders[i]);
        }
    }
    free(work.encoders);
    text_reader_close(&work.reader);
    return going;
}

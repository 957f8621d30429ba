/* Tokenizes running text. A batch is many small files, or a stretch of a large one. */
#include "data/text/tokenize.h"

#include "data/text/reader.h"
#include "text/corpus.h"

enum {
    BYTES_FOR_A_THREAD = 8 << 20,
    CUT_MARGIN = 64 << 10, /* a cut this far from a batch's end does not depend on what follows */
};

/* As much of one file as is in the batch. */
typedef struct {
    const char *path;
    size_t start; /* in the reader's buffer */
    int64_t line;
    bool opens_file;
} Stretch;

typedef struct {
    TextReader reader;
    TokenWriter *writer;
    Stretch *stretches;
    int count;
    size_t end; /* of the batch that is being tokenized */
} Batch;

static TextSpan text_of(const Batch *batch, int index)
{
    size_t start = batch->stretches[index].start;
    size_t end = index + 1 < batch->count ? batch->stretches[index + 1].start : batch->end;
    return (TextSpan){batch->reader.text + start, end - start};
}

static bool take_piece(void *sink, CorpusPiece piece, Error *error)
{
    (void)error;
    const Batch *batch = sink;
    int32_t end_token = tokenizer_end_token(batch->reader.loader->request->tokenizer);
    bool opens_file = piece.is_first && batch->stretches[piece.text].opens_file &&
                      text_of(batch, (int)piece.text).size > 0;
    if (opens_file && batch->writer->totals.tokens > 0 && end_token != NO_TOKEN) {
        token_writer_add(batch->writer, &end_token, 1);
    }
    token_writer_add(batch->writer, piece.ids, piece.count);
    return true;
}

static bool report_progress(void *listener, const char *activity, double share)
{
    (void)activity;
    const Batch *batch = listener;
    size_t offset = (size_t)(share * (double)batch->end);
    return loader_progress(batch->reader.loader, "tokenizing",
                           text_reader_share(&batch->reader, offset));
}

/* The tokenizer counts lines from the start of a stretch, and not of its file. */
static void locate_bad_text(const Batch *batch, Error *error)
{
    for (int i = 0; error->kind == ERROR_INPUT && i < batch->count; i++) {
        const Stretch *stretch = &batch->stretches[i];
        if (!text_check_utf8(text_of(batch, i), stretch->path, stretch->line, error)) {
            return;
        }
    }
}

static bool encode(Batch *batch)
{
    Loader *loader = batch->reader.loader;
    CorpusText *texts = memory_new((size_t)batch->count, sizeof *texts);
    for (int i = 0; i < batch->count; i++) {
        texts[i] = (CorpusText){text_of(batch, i), batch->stretches[i].path};
    }
    CorpusRequest request = {.tokenizer = loader->request->tokenizer,
                             .texts = texts,
                             .text_count = (size_t)batch->count,
                             .take = take_piece,
                             .sink = batch,
                             .progress = {.report = report_progress, .listener = batch}};
    bool encoded = corpus_encode(&request, loader->error);
    free(texts);
    if (!encoded) {
        locate_bad_text(batch, loader->error);
    }
    return encoded;
}

/* Tokenizes the buffer up to `end`. The rest of the open file begins the next batch. */
static bool finish_batch(Batch *batch, size_t end)
{
    batch->end = end;
    if (!encode(batch)) {
        return false;
    }
    Stretch last = batch->stretches[batch->count - 1];
    int64_t line = last.line + text_count_line_feeds(text_of(batch, batch->count - 1));
    free(batch->stretches);
    batch->stretches = NULL;
    batch->count = 0;
    *APPEND(batch->stretches, batch->count) = (Stretch){last.path, .line = line};
    text_reader_consume(&batch->reader, end);
    return true;
}

/* Where the batch can end, in the open file; 0 if more must be read first. */
static size_t find_end(const Batch *batch)
{
    const TextReader *reader = &batch->reader;
    size_t start = batch->stretches[batch->count - 1].start;
    TextSpan text = {reader->text + start, reader->size - start};
    if (reader->file.is_at_end) {
        return reader->size;
    }
    if (text.size <= 2 * CUT_MARGIN) {
        return 0;
    }
    size_t cut =
        tokenizer_next_cut(reader->loader->request->tokenizer, text, text.size - 2 * CUT_MARGIN);
    return cut <= text.size - CUT_MARGIN ? start + cut : 0;
}

static bool read_file(Batch *batch)
{
    TextReader *reader = &batch->reader;
    if (!text_reader_open_next(reader)) {
        return false;
    }
    *APPEND(batch->stretches, batch->count) =
        (Stretch){reader->file.path, reader->size, .line = 1, .opens_file = true};

    size_t full = text_reader_batch_bytes(reader, BYTES_FOR_A_THREAD);
    while (!reader->file.is_at_end && !text_reader_has_enough(reader)) {
        if (!text_reader_fill(reader, reader->size < full ? full : reader->size + 1)) {
            return false;
        }
        size_t end = reader->size >= full ? find_end(batch) : 0;
        if (end > 0 && !finish_batch(batch, end)) {
            return false;
        }
    }
    return true;
}

bool tokenize_running_text(Loader *loader, const TextFiles *files, TokenWriter *writer)
{
    Batch batch = {.reader = {loader, .files = files}, .writer = writer};
    TextReader *reader = &batch.reader;
    bool going = read_file(&batch);
    for (int i = 1; going && i < files->count && !text_reader_has_enough(reader); i++) {
        going = read_file(&batch);
    }
    if (text_reader_has_enough(reader)) {
        writer->totals.share_read = text_reader_share(reader, 0);
    } else {
        going = going && finish_batch(&batch, reader->size);
    }
    free(batch.stretches);
    text_reader_close(reader);
    return going;
}

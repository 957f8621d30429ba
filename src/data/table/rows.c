/* From a file, gzipped or not and in any encoding, to rows of cells. */
#include "data/table/table.h"

#include <csv.h>
#include <errno.h>
#include <iconv.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

enum {
    CHUNK_BYTES = 64 * 1024,
    MAX_UTF8_GROWTH = 4,
    MAX_ROW_BYTES = 16 << 20,
};

typedef struct {
    Loader *loader;
    const RowSource *source;
    struct csv_parser parser;
    bool failed;
    bool inside_row; /* libcsv holds part of one */
    int64_t rows;
    int64_t line;
    int64_t row_line; /* where the row being read began */
    int previous_end;
    char *text; /* its cells, one after another */
    size_t text_used;
    char **cells;
    int count;
    int filled; /* cells up to the last one that is not empty */
} Reader;

static bool is_done(const Reader *reader)
{
    return reader->failed || (reader->source->max_rows && reader->rows >= reader->source->max_rows);
}

static void end_cell(void *data, size_t length, void *context)
{
    Reader *reader = context;
    const char *text = data;
    for (; length > 0 && text[length - 1] == ' '; length--) {
    }
    for (; length > 0 && *text == ' '; length--) {
        text++;
    }
    if (is_done(reader)) {
        return;
    }
    if (reader->count == MAX_COLUMNS || reader->text_used + length >= MAX_ROW_BYTES) {
        reader->failed = !error_input(
            reader->loader->error, "%s:%lld: a row may have at most %s columns and 16 MiB",
            reader->source->path, (long long)reader->row_line, text_count(MAX_COLUMNS).text);
        return;
    }

    char *copy = reader->cells[reader->count++] = reader->text + reader->text_used;
    if (length > 0) {
        memcpy(copy, text, length);
        reader->filled = reader->count;
    }
    copy[length] = '\0';
    reader->text_used += length + 1;
}

static void end_row(int terminator, void *context)
{
    Reader *reader = context;
    if (reader->filled > 0 && !is_done(reader)) {
        reader->failed = !reader->source->take(
            reader->source->taker, &(Row){reader->cells, reader->count, reader->row_line});
        reader->rows++;
    }
    /* Lines are counted at each line feed, but some files have carriage returns alone. */
    reader->line += terminator == '\r' && reader->previous_end == '\r';
    reader->previous_end = terminator;
    reader->inside_row = false;
    reader->row_line = reader->line + 1;
    reader->count = reader->filled = 0;
    reader->text_used = 0;
}

static int is_space(unsigned char letter)
{
    return letter == ' ';
}

/* Most lines are whole and hold no quote, and cutting them at separators is several times quicker
 * than libcsv's state machine. Returns false for a line that needs it. */
static bool split_plain_line(Reader *reader, const char *line, const char *line_end)
{
    const char *end = line_end - (line_end > line && line_end[-1] == '\r');
    if (memchr(line, '"', (size_t)(end - line)) || memchr(line, '\r', (size_t)(end - line))) {
        return false;
    }
    for (const char *cell = line; cell <= end;) {
        const char *separator = memchr(cell, reader->source->separator, (size_t)(end - cell));
        const char *cell_end = separator ? separator : end;
        end_cell((void *)cell, (size_t)(cell_end - cell), reader);
        cell = cell_end + 1;
    }
    end_row('\n', reader);
    return true;
}

static bool parse(Reader *reader, const char *text, size_t size)
{
    const char *path = reader->source->path;
    if (memchr(text, '\0', size)) {
        return error_input(reader->loader->error,
                           "%s is not UTF-8 text; name its encoding, as in --encoding utf-16",
                           path);
    }
    while (size > 0 && !is_done(reader)) {
        const char *line_end = memchr(text, '\n', size);
        size_t length = line_end ? (size_t)(line_end + 1 - text) : size;
        if (reader->inside_row || !line_end || !split_plain_line(reader, text, line_end)) {
            reader->inside_row = true;
            csv_parse(&reader->parser, text, length, end_cell, end_row, reader);
            reader->inside_row |= !line_end || reader->previous_end != '\n';
        }
        if (csv_get_buffer_size(&reader->parser) > MAX_CELL_BYTES) {
            return error_input(reader->loader->error,
                               "%s:%lld: a cell may be at most 1 MiB; is a quote left open?", path,
                               (long long)reader->row_line);
        }
        reader->line += line_end != NULL;
        text += length;
        size -= length;
    }
    return !reader->failed;
}

/* Converts as much of `raw` as is whole characters, and moves the rest to its front. */
static bool convert(Reader *reader, iconv_t converter, char *raw, size_t *raw_size, char *text,
                    size_t *size)
{
    char *from = raw;
    char *to = text;
    size_t room = MAX_UTF8_GROWTH * CHUNK_BYTES;
    if (iconv(converter, &from, raw_size, &to, &room) == (size_t)-1 && errno == EILSEQ) {
        return error_input(reader->loader->error, "%s is not %s text", reader->source->path,
                           reader->source->encoding);
    }
    memmove(raw, from, *raw_size);
    *size = (size_t)(to - text);
    return true;
}

static bool parse_file(Reader *reader, gzFile file, iconv_t converter, char *raw)
{
    const char *path = reader->source->path;
    struct stat status = {0};
    stat(path, &status);

    size_t raw_size = 0;
    int count = 0;
    for (bool first = true;
         !is_done(reader) && (count = gzread(file, raw + raw_size, CHUNK_BYTES - raw_size)) > 0;
         first = false) {
        char *text = converter ? raw + CHUNK_BYTES : raw;
        size_t size = (size_t)count;
        raw_size = converter ? raw_size + size : 0;
        if (converter && !convert(reader, converter, raw, &raw_size, text, &size)) {
            return false;
        }
        size_t mark = first && size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
        if (!parse(reader, text + mark, size - mark) ||
            !loader_progress(reader->loader, "reading",
                             (double)gzoffset(file) / (double)status.st_size)) {
            return false;
        }
    }

    int outcome = Z_OK;
    gzerror(file, &outcome);
    if (outcome != Z_OK && !is_done(reader)) {
        return error_input(reader->loader->error,
                           "%s is truncated or corrupt: it does not decompress", path);
    }
    csv_set_opts(&reader->parser, CSV_STRICT | CSV_STRICT_FINI);
    if (csv_fini(&reader->parser, end_cell, end_row, reader) != 0 && !reader->source->max_rows) {
        return error_input(reader->loader->error, "%s:%lld: a quote is opened and never closed",
                           path, (long long)reader->row_line);
    }
    return !reader->failed;
}

bool rows_read(Loader *loader, const RowSource *source)
{
    iconv_t converter = *source->encoding ? iconv_open("UTF-8", source->encoding) : NULL;
    if (converter == (iconv_t)-1) {
        return error_input(loader->error, "unknown encoding '%s'; 'iconv -l' lists them",
                           source->encoding);
    }
    gzFile file = gzopen(source->path, "rbe");
    bool read = file || error_input(loader->error, "cannot read %s: %m", source->path);

    if (read) {
        Reader reader = {loader,
                         source,
                         .line = 1,
                         .row_line = 1,
                         .text = memory_new(MAX_ROW_BYTES + 1, 1),
                         .cells = memory_new(MAX_COLUMNS, sizeof(char *))};
        char *buffers = memory_new(1 + MAX_UTF8_GROWTH, CHUNK_BYTES);
        csv_init(&reader.parser, CSV_REPALL_NL);
        csv_set_delim(&reader.parser, (unsigned char)source->separator);
        csv_set_space_func(&reader.parser, is_space);
        csv_set_blk_size(&reader.parser, CHUNK_BYTES);
        read = parse_file(&reader, file, converter, buffers);
        csv_free(&reader.parser);
        free(buffers);
        free(reader.text);
        free(reader.cells);
        gzclose(file);
    }
    if (converter) {
        iconv_close(converter);
    }
    return read;
}

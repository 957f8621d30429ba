/* From a file to rows of cells. */
#include "data/table/table.h"

#include "data/text_file.h"

#include <csv.h>
#include <string.h>
#include <sys/stat.h>

enum {
    PARSER_BLOCK_BYTES = 64 * 1024,
    UNPREVIEWED_ROWS = 100, /* the first rows, which teach the columns most of what they learn */
    MAX_ROW_BYTES = 16 << 20,
};

typedef struct {
    /* A line left over, then a chunk as UTF-8, then room to load a word at its end. */
    char text[MAX_ROW_BYTES + TEXT_FILE_ROOM + sizeof(uint64_t)];
    char *cells[MAX_TABLE_COLUMNS];
    char row[MAX_ROW_BYTES + 1];
} Buffers;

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
    Line *lines;
    const float *previewed;
    int count;
    int filled; /* cells up to the last one that is not empty */
    bool inside_cell;
    int cell_quotes;
    bool spans_lines;
    bool has_stray_quote;
} Reader;

static bool is_done(const Reader *reader)
{
    return reader->failed || (reader->source->max_rows && reader->rows >= reader->source->max_rows);
}

static bool refuse_long_row(const Reader *reader)
{
    return error_input(
        reader->loader->error, "%s:%lld: a row may have at most %s columns and 16 MiB",
        reader->source->path, (long long)reader->row_line, text_count(MAX_TABLE_COLUMNS).text);
}

static bool has_room(Reader *reader, size_t bytes)
{
    if (!is_done(reader) &&
        (reader->count == MAX_TABLE_COLUMNS || reader->text_used + bytes >= MAX_ROW_BYTES)) {
        reader->failed = !refuse_long_row(reader);
    }
    return !is_done(reader);
}

static void add_cell(Reader *reader, char *start, char *end)
{
    char *text = reader->cells[reader->count++] = cell_trim(start, end);
    reader->filled = *text ? reader->count : reader->filled;
}

static void add_cell_with_spaces(Reader *reader, char *start, char *end)
{
    *end = '\0';
    reader->cells[reader->count++] = start;
    reader->filled = start[strspn(start, " ")] ? reader->count : reader->filled;
}

static void end_cell(void *data, size_t length, void *context)
{
    Reader *reader = context;
    if (has_room(reader, length)) {
        char *copy = reader->text + reader->text_used;
        memcpy(copy, length > 0 ? data : "", length);
        reader->text_used += length + 1;
        (reader->source->keeps_quoted_spaces ? add_cell_with_spaces : add_cell)(reader, copy,
                                                                                copy + length);
        bool spans_lines = reader->cell_quotes > 0 && strpbrk(copy, "\r\n");
        reader->spans_lines |= spans_lines;
        reader->has_stray_quote |= spans_lines && reader->cell_quotes % 2 == 1;
    }
    reader->inside_cell = false;
    reader->cell_quotes = 0;
}

static void end_row(int terminator, void *context)
{
    Reader *reader = context;
    if ((reader->filled > 0 || reader->previewed) && !is_done(reader)) {
        Row row = {reader->cells,     reader->count,       reader->row_line,
                   reader->previewed, reader->spans_lines, reader->has_stray_quote};
        reader->failed = !reader->source->take(reader->source->taker, &row);
        reader->rows++;
    }
    reader->previewed = NULL;
    /* Lines are counted at each line feed, but some files have carriage returns alone. */
    reader->line += terminator == '\r' && reader->previous_end == '\r';
    reader->previous_end = terminator;
    reader->inside_row = reader->inside_cell = false;
    reader->spans_lines = reader->has_stray_quote = false;
    reader->row_line = reader->line + 1;
    reader->count = reader->filled = 0;
    reader->text_used = 0;
}

static int is_space(unsigned char letter)
{
    return letter == ' ';
}

/* Most lines are whole and hold no quote, and cutting them where they lie is several times quicker
 * than libcsv's state machine. Returns false for a line that needs that. */
static bool split_plain_line(Reader *reader, const Line *line)
{
    size_t length = (size_t)(line->end - line->start);
    reader->previewed = line->previewed;
    if (!line->previewed) {
        if (length > MAX_CELL_BYTES || memchr(line->start, '"', length) ||
            memchr(line->start, '\r', length)) {
            return false;
        }
        *line->end = reader->source->separator;
        for (char *cell = line->start; cell <= line->end && has_room(reader, 0);) {
            char *after = rawmemchr(cell, reader->source->separator);
            add_cell(reader, cell, after);
            cell = after + 1;
        }
    }
    end_row('\n', reader);
    return true;
}

/* Gives libcsv the text up to and with the next separator or line break, and returns its end. */
static const char *feed_piece(Reader *reader, const char *text, const char *end)
{
    const char *stop = text;
    int quotes = 0;
    for (; stop < end && *stop != reader->source->separator && *stop != '\n' && *stop != '\r';
         stop++) {
        quotes += *stop == '"';
    }
    bool as_it_stands = !reader->inside_cell && !reader->loader->dataset->by_first_rules &&
                        cell_is_partly_quoted(text, stop, quotes);
    stop += stop < end;
    reader->inside_cell = true;
    reader->cell_quotes += quotes;
    csv_set_quote(&reader->parser, as_it_stands ? '\0' : '"');
    csv_parse(&reader->parser, text, (size_t)(stop - text), end_cell, end_row, reader);
    csv_set_quote(&reader->parser, '"');
    return stop;
}

/* Only text that is not `well_quoted` needs its quotes watched, piece by piece. */
static bool parse_with_libcsv(Reader *reader, const char *text, size_t length, bool well_quoted)
{
    reader->inside_row = true;
    if (well_quoted) {
        csv_parse(&reader->parser, text, length, end_cell, end_row, reader);
    }
    for (const char *at = text; !well_quoted && at < text + length;) {
        at = feed_piece(reader, at, text + length);
    }
    reader->inside_row |= text[length - 1] != '\n' || reader->previous_end != '\n';
    return csv_get_buffer_size(&reader->parser) <= MAX_CELL_BYTES ||
           error_input(reader->loader->error,
                       "%s:%lld: a cell may be at most 1 MiB; is a quote left open?",
                       reader->source->path, (long long)reader->row_line);
}

static bool parse_line(Reader *reader, const Line *line)
{
    size_t length = (size_t)(line->end - line->start) + (*line->end == '\r') + 1;
    if (reader->inside_row) {
        return parse_with_libcsv(reader, line->start, length, false);
    }
    return split_plain_line(reader, line) ||
           parse_with_libcsv(reader, line->start, length,
                             line_is_well_quoted(line, reader->source->separator));
}

/* Notes the whole lines at the start of the text, and moves `text` past them. */
static int find_lines(Reader *reader, char **text, const char *end)
{
    int most = reader->rows < UNPREVIEWED_ROWS ? 1 : reader->source->previewed_lines;
    int count = 0;
    char *line_feed = NULL;
    while (count < larger(most, 1) && (line_feed = memchr(*text, '\n', (size_t)(end - *text)))) {
        bool has_return = line_feed > *text && line_feed[-1] == '\r';
        reader->lines[count++] = (Line){*text, line_feed - has_return, NULL};
        *text = line_feed + 1;
    }
    return count;
}

/* Leaves one space for each run of spaces and tabs, and none at either end of a line. Returns the
 * new size. */
static size_t squeeze_blanks(char *text, size_t size)
{
    size_t kept = 0;
    bool after_blank = false;
    bool inside_line = false;
    for (size_t i = 0; i < size; i++) {
        char letter = text[i];
        bool is_blank = letter == ' ' || letter == '\t';
        if (!is_blank) {
            bool ends_line = letter == '\n' || letter == '\r';
            if (after_blank && inside_line && !ends_line) {
                text[kept++] = ' ';
            }
            text[kept++] = letter;
            inside_line = !ends_line;
        }
        after_blank = is_blank;
    }
    return kept;
}

/* The text ends where a line or the file does. */
static bool parse(Reader *reader, char *text, size_t size)
{
    const RowSource *source = reader->source;
    const char *end = text + (source->separator == ' ' ? squeeze_blanks(text, size) : size);
    for (int count = 0; !is_done(reader) && (count = find_lines(reader, &text, end)) > 0;) {
        if (count > 1) {
            source->preview(source->taker, reader->lines, count);
        }
        for (const Line *line = reader->lines; line < reader->lines + count && !is_done(reader);
             line++) {
            if (!parse_line(reader, line)) {
                return false;
            }
            reader->line++;
        }
    }
    if (text < end && !is_done(reader) &&
        !parse_with_libcsv(reader, text, (size_t)(end - text), false)) {
        return false;
    }
    return !reader->failed;
}

/* Parses the whole lines, and moves what is left over to the front. */
static bool parse_whole_lines(Reader *reader, char *text, size_t *size)
{
    if (memchr(text, '\0', *size)) {
        return error_input(reader->loader->error,
                           "%s is not UTF-8 text: it holds a zero byte; name its encoding, as in "
                           "--encoding utf-16",
                           reader->source->path);
    }
    const char *last = memrchr(text, '\n', *size);
    last = last ? last : memrchr(text, '\r', *size);
    size_t whole = last ? (size_t)(last + 1 - text) : 0;
    if (!parse(reader, text, whole)) {
        return false;
    }
    *size -= whole;
    memmove(text, text + whole, *size);
    return *size < MAX_ROW_BYTES || refuse_long_row(reader);
}

/* Leaves at the front of the text a last line that has no ending, of `left_over` bytes. */
static bool parse_chunks(Reader *reader, TextFile *file, Buffers *buffers, size_t *left_over)
{
    struct stat status = {0};
    stat(reader->source->path, &status);

    while (!is_done(reader)) {
        size_t size = 0;
        if (!text_file_read(file, buffers->text + *left_over, &size, reader->loader->error)) {
            return false;
        }
        if (file->is_at_end) {
            break;
        }
        *left_over += size;
        if (!parse_whole_lines(reader, buffers->text, left_over) ||
            !loader_progress(reader->loader, "reading",
                             (double)text_file_offset(file) / (double)status.st_size)) {
            return false;
        }
    }
    return true;
}

static bool parse_file(Reader *reader, TextFile *file, Buffers *buffers)
{
    const char *path = reader->source->path;
    size_t left_over = 0;
    if (!parse_chunks(reader, file, buffers, &left_over) ||
        !parse(reader, buffers->text, left_over)) {
        return false;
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
    TextFile file;
    bool read = text_file_open(&file, source->path, source->encoding, loader->error);

    /* Only the pages that the longest row needs are ever touched. */
    Block room = {0};
    read = read && block_allocate(&room, sizeof(Buffers), source->path, loader->error);
    if (read) {
        Buffers *buffers = room.data;
        Reader reader = {loader,
                         source,
                         .line = 1,
                         .row_line = 1,
                         .text = buffers->row,
                         .cells = buffers->cells,
                         .lines = memory_new((size_t)source->previewed_lines + 1, sizeof(Line))};

        csv_init(&reader.parser, CSV_REPALL_NL);
        csv_set_delim(&reader.parser, (unsigned char)source->separator);
        csv_set_space_func(&reader.parser, is_space);
        csv_set_blk_size(&reader.parser, PARSER_BLOCK_BYTES);
        read = parse_file(&reader, &file, buffers);
        csv_free(&reader.parser);
        free(reader.lines);
    }
    block_free(&room);
    text_file_close(&file);
    return read;
}

#include "data/text/reader.h"

#include <omp.h>
#include <string.h>
#include <utf8proc.h>

enum {
    OUTLINE_BYTES = 6 << 20,
    MAX_BATCH_BYTES = 256 << 20,
    INSPECTED_BYTES = 1024, /* at a file's start, for whether it is text at all */
};

bool text_reader_open_next(TextReader *reader)
{
    if (reader->file.path) {
        reader->earlier_bytes += reader->files->items[reader->index++].bytes;
        text_file_close(&reader->file);
    }
    reader->after_return = false;
    return text_file_open(&reader->file, reader->files->items[reader->index].path,
                          reader->loader->options.encoding, reader->loader->error);
}

void text_reader_close(TextReader *reader)
{
    text_file_close(&reader->file);
    block_free(&reader->buffer);
}

/* CR LF, and CR alone, become LF. Returns the new size. */
static size_t unify_line_ends(TextReader *reader, char *text, size_t size)
{
    if (!reader->after_return && !memchr(text, '\r', size)) {
        return size;
    }
    size_t kept = 0;
    for (size_t i = 0; i < size; i++) {
        bool is_return = text[i] == '\r';
        if (text[i] != '\n' || !reader->after_return) {
            text[kept++] = (char)(is_return ? '\n' : text[i]);
        }
        reader->after_return = is_return;
    }
    return kept;
}

static bool make_room(TextReader *reader)
{
    size_t needed = reader->size + TEXT_FILE_ROOM;
    if (needed > reader->buffer.bytes && !block_resize(&reader->buffer, needed + needed / 2,
                                                       "reading the text", reader->loader->error)) {
        return false;
    }
    reader->text = reader->buffer.data;
    return true;
}

static bool read_chunk(TextReader *reader)
{
    Error *error = reader->loader->error;
    bool is_first = !reader->file.has_begun;
    size_t size = 0;
    if (!make_room(reader) ||
        !text_file_read(&reader->file, reader->text + reader->size, &size, error)) {
        return false;
    }
    char *chunk = reader->text + reader->size;
    if (is_first && memchr(chunk, '\0', (size_t)smaller((int64_t)size, INSPECTED_BYTES))) {
        return error_input(error,
                           "%s is not UTF-8 text: it holds a zero byte, as binary files do; if it "
                           "is text, name its "
                           "encoding, as in --encoding utf-16le",
                           reader->file.path);
    }
    reader->size += unify_line_ends(reader, chunk, size);
    return true;
}

bool text_reader_fill(TextReader *reader, size_t bytes)
{
    while (reader->size < bytes && !reader->file.is_at_end) {
        if (!read_chunk(reader)) {
            return false;
        }
    }
    return true;
}

void text_reader_consume(TextReader *reader, size_t bytes)
{
    reader->size -= bytes;
    reader->consumed += (int64_t)bytes;
    memmove(reader->text, reader->text + bytes, reader->size);
}

double text_reader_share(const TextReader *reader, size_t offset)
{
    double read = (double)(reader->earlier_bytes + text_file_offset(&reader->file));
    double before = (double)reader->consumed + (double)offset;
    double decoded = (double)reader->consumed + (double)reader->size;
    return fmin(read / fmax((double)reader->files->bytes, 1) * before / fmax(decoded, 1), 1);
}

bool text_reader_has_enough(const TextReader *reader)
{
    bool is_over = reader->file.is_at_end && reader->index == reader->files->count - 1;
    return reader->loader->request->outline_only && !is_over &&
           reader->consumed >= OUTLINE_BYTES - TEXT_FILE_CHUNK;
}

size_t text_reader_batch_bytes(const TextReader *reader, size_t for_each_thread)
{
    int64_t most = reader->loader->request->outline_only ? OUTLINE_BYTES : MAX_BATCH_BYTES;
    return (size_t)smaller((int64_t)for_each_thread * omp_get_max_threads(), most);
}

bool text_check_utf8(TextSpan text, const char *path, int64_t line, Error *error)
{
    for (size_t at = 0; at < text.size;) {
        utf8proc_int32_t character = 0;
        utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)text.bytes + at,
                                                   (utf8proc_ssize_t)(text.size - at), &character);
        if (length < 0) {
            line += text_count_line_feeds((TextSpan){text.bytes, at});
            return error_input(error,
                               "%s:%lld: the text is not UTF-8; name its encoding, as in "
                               "--encoding windows-1252",
                               path, (long long)line);
        }
        at += (size_t)length;
    }
    return true;
}

int64_t text_count_line_feeds(TextSpan text)
{
    int64_t count = 0;
    const char *end = text.bytes + text.size;
    for (const char *at = text.bytes; (at = memchr(at, '\n', (size_t)(end - at))); at++) {
        count++;
    }
    return count;
}

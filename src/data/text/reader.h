/* Reads a part's files one after another into a buffer, as UTF-8 whose lines end in a line feed. */
#ifndef DATA_TEXT_READER_H
#define DATA_TEXT_READER_H

#include "data/text/files.h"
#include "data/text_file.h"

/* It starts with the first two set, and the rest zeroed. */
typedef struct {
    Loader *loader;
    const TextFiles *files;

    int index; /* of the open file */
    TextFile file;
    char *text; /* read, and not yet consumed; it moves as it grows */
    size_t size;

    Block buffer;
    bool after_return;
    int64_t earlier_bytes; /* of the files before the open one */
    int64_t consumed;
} TextReader;

/* Goes on to the first file, or the next. What is in the buffer stays. */
bool text_reader_open_next(TextReader *reader);
void text_reader_close(TextReader *reader);

/* Reads until the buffer holds so many bytes, or the file is at its end. */
bool text_reader_fill(TextReader *reader, size_t bytes);
void text_reader_consume(TextReader *reader, size_t bytes);

/* The share of all the files that lies before a place in the buffer; roughly, if it is gzipped. */
double text_reader_share(const TextReader *reader, size_t offset);

/* Whether an outline has consumed enough to estimate the rest from. */
bool text_reader_has_enough(const TextReader *reader);

/* How much to tokenize at a time, to give every thread so much. */
size_t text_reader_batch_bytes(const TextReader *reader, size_t for_each_thread);

/* Fails at the first byte that is not UTF-8, in a text that begins on that line of a file. */
bool text_check_utf8(TextSpan text, const char *path, int64_t line, Error *error);
int64_t text_count_line_feeds(TextSpan text);

#endif

/* Reads a file, gzipped or not and in any encoding, as UTF-8 without a byte order mark. */
#ifndef DATA_TEXT_FILE_H
#define DATA_TEXT_FILE_H

#include "base/error.h"

#include <iconv.h>
#include <stdint.h>
#include <zlib.h>

enum {
    TEXT_FILE_CHUNK = 1 << 20,            /* bytes of the file, once decompressed, in one read */
    TEXT_FILE_ROOM = 4 * TEXT_FILE_CHUNK, /* the most that those can become */
};

/* Others read only the last. */
typedef struct {
    const char *path;
    const char *encoding;
    gzFile file;
    iconv_t converter; /* NULL for UTF-8 */
    char *raw;         /* what it has yet to convert */
    size_t raw_size;
    bool has_begun;
    bool is_at_end;
} TextFile;

/* An `encoding` of "" is UTF-8, or UTF-16 if the file begins with its mark. Both texts must outlive
 * the file, which is to be closed even if this fails. */
bool text_file_open(TextFile *file, const char *path, const char *encoding, Error *error);
void text_file_close(TextFile *file);

/* Writes at most TEXT_FILE_ROOM bytes. At the end it writes none, and sets `is_at_end`. */
bool text_file_read(TextFile *file, char *text, size_t *size, Error *error);

/* How many of the bytes on the disk have been read. */
int64_t text_file_offset(const TextFile *file);

#endif

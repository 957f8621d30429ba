#include "data/text_file.h"

#include "base/memory.h"
#include "base/text.h"

#include <errno.h>
#include <string.h>

/* As Excel's "Unicode text" and PowerShell's redirections do. No UTF-8 begins with these bytes. */
static bool has_utf16_mark(gzFile file)
{
    char start[3] = "";
    bool marked = gzread(file, start, 2) == 2 &&
                  (text_equal(start, "\xff\xfe") || text_equal(start, "\xfe\xff"));
    gzrewind(file);
    return marked;
}

bool text_file_open(TextFile *file, const char *path, const char *encoding, Error *error)
{
    *file = (TextFile){.path = path, .encoding = encoding, .file = gzopen(path, "rbe")};
    if (!file->file) {
        return error_input(error, "cannot read %s: %m", path);
    }
    if (!*encoding && has_utf16_mark(file->file)) {
        file->encoding = "UTF-16";
    }
    if (!*file->encoding) {
        return true;
    }
    iconv_t converter = iconv_open("UTF-8", file->encoding);
    if (converter == (iconv_t)-1) {
        return error_input(error, "unknown encoding '%s'; 'iconv -l' lists them", encoding);
    }
    file->converter = converter;
    file->raw = memory_new(TEXT_FILE_CHUNK, 1);
    return true;
}

void text_file_close(TextFile *file)
{
    gzclose(file->file);
    if (file->converter) {
        iconv_close(file->converter);
    }
    free(file->raw);
    *file = (TextFile){0};
}

/* Converts as much of `raw` as is whole characters, and moves the rest to its front. */
static bool convert(TextFile *file, char *text, size_t *size, Error *error)
{
    char *from = file->raw;
    char *to = text;
    size_t room = TEXT_FILE_ROOM;
    if (iconv(file->converter, &from, &file->raw_size, &to, &room) == (size_t)-1 &&
        errno == EILSEQ) {
        return error_input(error, "%s is not %s text", file->path, file->encoding);
    }
    memmove(file->raw, from, file->raw_size);
    *size = (size_t)(to - text);
    return true;
}

static void drop_byte_order_mark(char *text, size_t *size)
{
    static const char mark[] = "\xef\xbb\xbf";
    if (*size >= strlen(mark) && memcmp(text, mark, strlen(mark)) == 0) {
        *size -= strlen(mark);
        memmove(text, text + strlen(mark), *size);
    }
}

static bool reach_end(TextFile *file, Error *error)
{
    int outcome = Z_OK;
    gzerror(file->file, &outcome);
    file->is_at_end = true;
    return outcome == Z_OK ||
           error_input(error, "%s is truncated or corrupt: it does not decompress", file->path);
}

bool text_file_read(TextFile *file, char *text, size_t *size, Error *error)
{
    char *to = file->converter ? file->raw + file->raw_size : text;
    int count = gzread(file->file, to, (unsigned)(TEXT_FILE_CHUNK - file->raw_size));
    *size = count > 0 ? (size_t)count : 0;
    if (count <= 0) {
        return reach_end(file, error);
    }
    if (file->converter) {
        file->raw_size += *size;
        if (!convert(file, text, size, error)) {
            return false;
        }
    }
    if (!file->has_begun) {
        drop_byte_order_mark(text, size);
    }
    file->has_begun = true;
    return true;
}

int64_t text_file_offset(const TextFile *file)
{
    return gzoffset(file->file);
}

#include "generate/transcript.h"

#include "base/memory.h"
#include "base/text.h"

#include <string.h>
#include <utf8proc.h>

#define REPLACEMENT "\xef\xbf\xbd"

static bool continues_character(uint8_t byte)
{
    return (byte & 0xc0) == 0x80;
}

/* Writes the bytes that are held, or what stands for them. Returns where the text now ends. */
static char *write_character(Transcript *transcript, char *end)
{
    int32_t character = 0;
    bool is_valid = utf8proc_iterate(transcript->bytes, transcript->count, &character) > 0;
    size_t count = (size_t)transcript->count;
    transcript->count = 0;
    if (is_valid && character == '\r') {
        return end;
    }
    bool is_safe =
        is_valid && (character == '\n' || character == '\t' || text_is_printable(character));
    return is_safe ? mempcpy(end, transcript->bytes, count) : stpcpy(end, REPLACEMENT);
}

char *transcript_add(Transcript *transcript, TextSpan span)
{
    char *text = memory_new(span.size + 1, sizeof REPLACEMENT);
    char *end = text;
    for (size_t i = 0; i < span.size; i++) {
        uint8_t byte = (uint8_t)span.bytes[i];
        if (transcript->count > 0 && !continues_character(byte)) {
            end = write_character(transcript, end);
        }
        transcript->bytes[transcript->count++] = byte;
        if (transcript->count >= utf8proc_utf8class[transcript->bytes[0]]) {
            end = write_character(transcript, end);
        }
    }
    return text;
}

const char *transcript_finish(Transcript *transcript)
{
    bool is_incomplete = transcript->count > 0;
    transcript->count = 0;
    return is_incomplete ? REPLACEMENT : "";
}

#include "base/error.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_set(Error *error, ErrorKind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);

    error->kind = kind;
    error->lines[0] = '\0';
    text_make_printable(error->text);
    TEXT_COPY(error->brief, error->text);
}

void error_add_context(Error *error, const char *format, ...)
{
    char context[sizeof error->text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);

    Error cause = *error;
    error_set(error, cause.kind, "%s: %s", context, cause.text);
    TEXT_COPY(error->brief, cause.brief);
    TEXT_COPY(error->lines, cause.lines);
}

void error_add_line(Error *error, const char *format, ...)
{
    static const char omission[] = "and more\n";
    Passage line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.text, sizeof line.text, format, arguments);
    va_end(arguments);
    text_make_printable(line.text);
    if (!text_has_suffix(error->lines, omission)) {
        bool fits =
            strlen(error->lines) + strlen(line.text) + sizeof omission < sizeof error->lines;
        TEXT_APPEND(error->lines, "%s%s", fits ? line.text : omission, fits ? "\n" : "");
    }
}

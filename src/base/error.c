#include "base/error.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

void error_set(Error *error, ErrorKind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->text, sizeof error->text, format, arguments);
    va_end(arguments);

    error->kind = kind;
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
}

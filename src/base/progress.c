#include "base/progress.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

bool progress_report(const Progress *progress, const char *activity, double share, Error *error)
{
    if (progress->report && !progress->report(progress->listener, activity, share)) {
        error_set(error, ERROR_CANCELLED, "cancelled while %s", activity);
        return false;
    }
    return true;
}

void progress_notice(const Progress *progress, const char *format, ...)
{
    char text[768];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    text_make_printable(text);
    if (progress->notice) {
        progress->notice(progress->listener, text);
    }
}

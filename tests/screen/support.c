#include "support.h"

#include <string.h>

void feed(History *history, const char *format, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *quote = text; (quote = strchr(quote, '\''));) {
        *quote = '"';
    }
    json_t *record = json_loads(text, 0, NULL);
    assert_non_null(record);
    history_add(history, record);
    json_decref(record);
}

void feed_step(History *history, int step, double loss, double samples_per_second)
{
    feed(history,
         "{'event':'step','step':%d,'epoch':1,'loss':%g,'lr':0.001,'samples_per_s':%g,"
         "'step_ms':%.9g,'memory_bytes':1000000,'progress':0.5}",
         step, loss, samples_per_second, 64000 / samples_per_second);
}

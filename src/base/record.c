#include "base/record.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#include <math.h>

json_t *record_new(const char *event)
{
    return json_pack("{ss}", "event", event);
}

json_t *record_make_number(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *record_make_text(const char *text)
{
    char *printable = memory_copy_text(text);
    text_replace_controls(printable);
    json_t *value = json_string(printable);
    free(printable);
    return value;
}

json_t *record_make_lines(const char *text)
{
    char *lines = memory_copy_text(text);
    text_replace_controls(lines);
    for (size_t i = 0; text[i]; i++) {
        if (text[i] == '\n' || text[i] == '\t') {
            lines[i] = text[i];
        }
    }
    json_t *value = json_string(lines);
    free(lines);
    return value;
}

void record_set_number(json_t *record, const char *key, double value)
{
    json_object_set_new(record, key, record_make_number(value));
}

void record_set_integer(json_t *record, const char *key, int64_t value)
{
    json_object_set_new(record, key, json_integer(value));
}

void record_set_text(json_t *record, const char *key, const char *text)
{
    json_object_set_new(record, key, record_make_text(text));
}

void record_set_flag(json_t *record, const char *key, bool value)
{
    json_object_set_new(record, key, json_boolean(value));
}

double record_number(const json_t *record, const char *key)
{
    const json_t *value = json_object_get(record, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

int64_t record_integer(const json_t *record, const char *key)
{
    return json_integer_value(json_object_get(record, key));
}

const char *record_text(const json_t *record, const char *key)
{
    const char *text = json_string_value(json_object_get(record, key));
    return text ? text : "";
}

bool record_flag(const json_t *record, const char *key)
{
    return json_is_true(json_object_get(record, key));
}

bool record_is(const json_t *record, const char *event)
{
    return text_equal(record_text(record, "event"), event);
}

char *record_line(const json_t *record)
{
    /* Steps hold measurements; other records may hold settings, which keep what was typed. */
    int digits = record_is(record, "step") ? 9 : 15;
    char *line = json_dumps(record, JSON_COMPACT | JSON_REAL_PRECISION(digits));
    return line ? line : memory_copy_text("{}");
}

void record_print(const json_t *record, FILE *stream)
{
    char *line = record_line(record);
    fprintf(stream, "%s\n", line);
    free(line);
}

json_t *record_load(const char *path, Error *error)
{
    MappedFile file;
    if (!file_map(&file, path, error)) {
        return NULL;
    }
    json_error_t problem;
    json_t *record = json_loadb((const char *)file.data, file.size, 0, &problem);
    file_unmap(&file);
    if (!record) {
        error_set(error, ERROR_INPUT, "%s:%d: %s", path, problem.line, problem.text);
    }
    return record;
}

bool record_save(const json_t *record, const char *path, Error *error)
{
    NewFile file;
    if (!new_file_open(&file, path, error)) {
        return false;
    }
    json_dumpf(record, file.stream, JSON_INDENT(2));
    fputc('\n', file.stream);
    return new_file_commit(&file, error);
}

#include "cli/prediction_rows.h"

#include <csv.h>
#include <string.h>
#include <unistd.h>

static const char *text_at(const json_t *texts, size_t index)
{
    return text_or_empty(json_string_value(json_array_get(texts, index)));
}

/* A spreadsheet would run such text; an apostrophe keeps it text. */
static bool starts_like_formula(const char *text)
{
    double number = 0;
    return *text && strchr("=+-@\t\r", *text) && !text_to_number(text, &number);
}

/* To be freed. */
static char *as_written(const PredictionRows *rows, const char *text)
{
    char *cell =
        memory_format("%s%s", !rows->is_json && starts_like_formula(text) ? "'" : "", text);
    if (rows->is_terminal) {
        text_make_printable(cell);
    }
    return cell;
}

static void write_text(const PredictionRows *rows, const char *text)
{
    char *cell = as_written(rows, text);
    if (strpbrk(cell, ",;\"\r\n") || *cell == ' ' || text_has_suffix(cell, " ")) {
        csv_fwrite(rows->stream, cell, strlen(cell));
    } else {
        fputs(cell, rows->stream);
    }
    free(cell);
}

static json_t *make_text(const PredictionRows *rows, const char *text)
{
    char *cell = as_written(rows, text);
    json_t *value = json_string(cell);
    free(cell);
    return value;
}

static void set_field(const PredictionRows *rows, json_t *record, const char *name, json_t *value)
{
    char *key = as_written(rows, name);
    json_object_set_new(record, key, value);
    free(key);
}

static void add_field(PredictionRows *rows, json_t *value)
{
    set_field(rows, rows->record, text_at(rows->headings, rows->cells++), value);
}

static void start_cell(PredictionRows *rows)
{
    if (rows->cells++ > 0) {
        fputc(',', rows->stream);
    }
}

static bool check_headings_differ(const PredictionRows *rows, Error *error)
{
    for (size_t i = 0; i < json_array_size(rows->kept->names); i++) {
        const char *name = text_at(rows->kept->names, i);
        for (size_t j = 0; j < json_array_size(rows->headings); j++) {
            if (text_equal(name, text_at(rows->headings, j))) {
                return error_input(error,
                                   "--keep: predict writes a column '%s' of its own; rename yours, "
                                   "or give --json, which keeps them apart",
                                   name);
            }
        }
    }
    return true;
}

bool prediction_rows_open(PredictionRows *rows, Error *error)
{
    rows->is_terminal = isatty(fileno(rows->stream));
    rows->next_kept = rows->kept->texts.data;
    if (rows->is_json) {
        return true;
    }
    if (!check_headings_differ(rows, error)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(rows->kept->names); i++) {
        prediction_row_add_text(rows, text_at(rows->kept->names, i));
    }
    for (size_t i = 0; i < json_array_size(rows->headings); i++) {
        prediction_row_add_text(rows, text_at(rows->headings, i));
    }
    fputc('\n', rows->stream);
    return true;
}

static const char *take_kept_cell(PredictionRows *rows)
{
    const char *text = rows->next_kept;
    rows->next_kept += strlen(text) + 1;
    return text;
}

static void begin_record(PredictionRows *rows)
{
    const json_t *names = rows->kept->names;
    json_t *kept = names ? json_object() : NULL;
    for (size_t i = 0; i < json_array_size(names); i++) {
        set_field(rows, kept, text_at(names, i), make_text(rows, take_kept_cell(rows)));
    }
    rows->record = json_pack("{ssso*}", "event", "prediction", "kept", kept);
}

void prediction_row_begin(PredictionRows *rows)
{
    rows->cells = 0;
    if (rows->is_json) {
        begin_record(rows);
        return;
    }
    for (size_t i = 0; i < json_array_size(rows->kept->names); i++) {
        const char *text = take_kept_cell(rows);
        rows->guarded_cells += starts_like_formula(text);
        write_text(rows, text);
        fputc(',', rows->stream);
    }
}

void prediction_row_add_text(PredictionRows *rows, const char *text)
{
    if (rows->is_json) {
        add_field(rows, make_text(rows, text));
    } else {
        start_cell(rows);
        write_text(rows, text);
    }
}

void prediction_row_add_number(PredictionRows *rows, double number, int digits)
{
    if (rows->is_json) {
        add_field(rows, record_make_number(strtod(text_label("%.*g", digits, number).text, NULL)));
    } else {
        start_cell(rows);
        fprintf(rows->stream, "%.*g", digits, number);
    }
}

void prediction_row_end(PredictionRows *rows)
{
    size_t count = json_array_size(rows->headings);
    if (rows->is_json) {
        while (rows->cells < count) {
            add_field(rows, json_null());
        }
        record_print(rows->record, rows->stream);
        json_decref(rows->record);
        return;
    }
    for (size_t first_empty = rows->cells; rows->cells < count;) {
        bool is_quoted = rows->cells == first_empty; /* so that no row is a blank line */
        start_cell(rows);
        fputs(is_quoted ? "\"\"" : "", rows->stream);
    }
    fputc('\n', rows->stream);
}

/* Names a table's columns, and finds them by name. */
#include "data/table/table.h"

#include "base/names.h"

#include <ctype.h>
#include <string.h>

static void name_column(Table *table, int index, const char *written)
{
    Column *column = &table->columns[index];
    column->unnamed = written && (!*written || text_starts_with(written, "Unnamed: "));
    if (!written || !*written) {
        column->name = memory_format("column %d", index + 1);
        return;
    }
    char *name =
        table->dialect.notation.by_first_rules ? memory_copy_text(written) : cell_composed(written);
    column->name = json_object_get(table->positions, name)
                       ? memory_format("%s (column %d)", name, index + 1)
                       : memory_copy_text(name);
    free(name);
}

void table_name_columns(Table *table)
{
    table->columns = memory_new((size_t)table->dialect.width, sizeof(Column));
    table->positions = json_object();
    for (int i = 0; i < table->dialect.width; i++) {
        name_column(table, i, json_string_value(json_array_get(table->dialect.names, (size_t)i)));
        if (!json_object_get(table->positions, table->columns[i].name)) {
            record_set_integer(table->positions, table->columns[i].name, i);
        }
    }
}

static bool alike(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, " _-");
        b += strspn(b, " _-");
        if (!*a || tolower((unsigned char)*a) != tolower((unsigned char)*b)) {
            return *a == *b;
        }
    }
}

static int find_as_spelt(const Table *table, const char *name)
{
    if (json_object_get(table->positions, name)) {
        return (int)record_integer(table->positions, name);
    }
    for (int i = 0; i < table->dialect.width; i++) {
        if (alike(table->columns[i].name, name)) {
            return i;
        }
    }
    int64_t number = 0;
    return !table->dialect.names && text_to_integer(name, &number) && number >= 1 &&
                   number <= table->dialect.width
               ? (int)number - 1
               : -1;
}

int table_find_column(const Table *table, const char *name)
{
    int column = find_as_spelt(table, name);
    if (column < 0) {
        char *composed = cell_composed(name);
        column = find_as_spelt(table, composed);
        free(composed);
    }
    return column;
}

static bool has_column(const void *table, const char *name)
{
    return table_find_column(table, name) >= 0;
}

int *table_find_listed(const Table *table, const char *list, int *count, Phrase *unknown)
{
    json_t *names = *list && has_column(table, list)
                        ? json_pack("[s]", list)
                        : names_split(list, (KnownNames){has_column, table, ","});
    int *columns = memory_new(json_array_size(names) + 1, sizeof *columns);
    bool *is_found = memory_new((size_t)table->dialect.width, sizeof *is_found);
    *count = 0;
    *unknown->text = '\0';
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        int column = table_find_column(table, name);
        if (column < 0 && !*unknown->text) {
            TEXT_COPY(unknown->text, name);
        } else if (column >= 0 && !is_found[column]) {
            is_found[column] = true;
            columns[(*count)++] = column;
        }
    }
    free(is_found);
    json_decref(names);
    return columns;
}

bool table_mark_listed(const Table *table, const char *list, bool *marks, Phrase *unknown)
{
    int count = 0;
    int *columns = table_find_listed(table, list, &count, unknown);
    for (int i = 0; i < count; i++) {
        marks[columns[i]] = true;
    }
    free(columns);
    return !*unknown->text;
}

bool table_refuse_column(const Table *table, Loader *loader, const char *option, const char *name)
{
    return error_input(loader->error, "%s: %s has no column '%s'; its columns are %s", option,
                       table->path, name, table_list_columns(table).text);
}

Phrase table_list_columns(const Table *table)
{
    Phrase list = {""};
    for (int i = 0; i < table->dialect.width; i++) {
        if (strlen(list.text) > sizeof list.text - 80) {
            TEXT_APPEND(list.text, " and %d more", table->dialect.width - i);
            break;
        }
        TEXT_APPEND(list.text, "%s", i ? ", " : "");
        names_append(list.text, sizeof list.text, text_label("%.50s", table->columns[i].name).text);
    }
    return list;
}

/* Finds a column's categories or classes, and looks them up by name. */
#include "data/table/table.h"

#include <ctype.h>
#include <string.h>

enum {
    ROWS_FOR_AN_ID = 2 /* of training, that a category needs for an id of its own */
};

int categories_find(const json_t *categories, const char *name)
{
    for (int exact = 1; exact >= 0; exact--) {
        for (size_t i = 0; i < json_array_size(categories); i++) {
            const char *known = json_string_value(json_array_get(categories, i));
            if (known && (exact ? strcmp(known, name) : strcasecmp(known, name)) == 0) {
                return (int)i;
            }
        }
    }
    return -1;
}

/* To be freed. */
static char *in_lower_case(const char *name)
{
    char *copy = memory_copy_text(name);
    for (char *letter = copy; *letter; letter++) {
        *letter = isascii(*letter) ? (char)tolower(*letter) : *letter;
    }
    return copy;
}

static void add_unless_known(json_t *positions, const char *name, size_t position)
{
    if (!json_object_get(positions, name)) {
        record_set_integer(positions, name, (int64_t)position);
    }
}

CategoryIndex category_index_make(const json_t *categories)
{
    CategoryIndex index = {json_object(), json_object()};
    for (size_t i = 0; i < json_array_size(categories); i++) {
        const char *name = text_or_empty(json_string_value(json_array_get(categories, i)));
        char *folded = in_lower_case(name);
        add_unless_known(index.exact, name, i);
        add_unless_known(index.folded, folded, i);
        free(folded);
    }
    return index;
}

int category_index_find(CategoryIndex index, const char *name)
{
    const json_t *position = json_object_get(index.exact, name);
    if (!position) {
        char *folded = in_lower_case(name);
        position = json_object_get(index.folded, folded);
        free(folded);
    }
    return position ? (int)json_integer_value(position) : -1;
}

void category_index_free(CategoryIndex index)
{
    json_decref(index.exact);
    json_decref(index.folded);
}

static int by_name(const void *a, const void *b)
{
    const char *first = *(const char *const *)a;
    const char *second = *(const char *const *)b;
    double x = 0;
    double y = 0;
    if (text_to_number(first, &x) && text_to_number(second, &y) && x != y) {
        return x < y ? -1 : 1;
    }
    return strcasecmp(first, second) ? strcasecmp(first, second) : strcmp(first, second);
}

/* The earlier name that differs only in letter case, or NULL. Single letters are codes, such as
 * chess's K and k, and stay apart. */
static const char *other_spelling(const char *const *names, int count, const char *name)
{
    for (int i = 0; i < count && strlen(name) > 1; i++) {
        if (strcasecmp(names[i], name) == 0) {
            return names[i];
        }
    }
    return NULL;
}

/* Classes come from every row, and are sorted. Categories come from the training rows. */
static bool list_categories(json_t *feature, int index, const Table *table, const uint8_t *trains,
                            Loader *loader)
{
    const Column *column = &table->columns[index];
    bool numbered = record_flag(feature, "numbered");
    json_t *seen = json_object();
    for (int64_t row = 0; row < table->rows && json_object_size(seen) <= MAX_CATEGORIES; row++) {
        float cell = table_cell(table, row, index);
        int code = cell_code(cell);
        if ((!trains || trains[row]) && (numbered ? code == CELL_NUMBER : code >= 0)) {
            json_object_set_new(
                seen, numbered ? cell_as_name(column, cell).text : column_word(column, code),
                json_true());
        }
    }

    int count = 0;
    const char *names[MAX_CATEGORIES + 1];
    const char *name = NULL;
    json_t *unused = NULL;
    json_object_foreach (seen, name, unused) {
        const char *earlier = other_spelling(names, count, name);
        if (earlier) {
            loader_notice(loader, "%s: '%s' in column '%s' is taken for '%s'", table->path, name,
                          column->name, earlier);
        } else {
            names[count++] = name;
        }
    }
    bool too_many = json_object_size(seen) > MAX_CATEGORIES;
    if (!trains) {
        qsort(names, (size_t)count, sizeof *names, by_name);
    }
    for (int i = 0; i < count; i++) {
        json_array_append_new(json_object_get(feature, "categories"), json_string(names[i]));
        if (!trains && i > 0 && strcasecmp(names[i - 1], names[i]) == 0) {
            loader_notice(loader, "%s: '%s' and '%s' in column '%s' are kept as two classes",
                          table->path, names[i - 1], names[i], column->name);
        }
    }
    json_decref(seen);

    if (too_many) {
        return error_input(
            loader->error, "%s: column '%s' has more than %s different values; %s", table->path,
            column->name, text_count(MAX_CATEGORIES).text,
            trains ? "leave it out with --ignore, or take the model tabular, which embeds it"
                   : "choose another --target or --task");
    }
    return trains || count >= 2 ||
           error_input(loader->error, "%s: the target, '%s', has the same value in every row",
                       table->path, column->name);
}

/* Each spelling that comes first among those of its category, with the category's training rows.
 */
static json_t *count_categories(int index, const Table *table, const uint8_t *trains)
{
    const Column *column = &table->columns[index];
    int words = (int)json_array_size(column->words);
    int64_t *rows = memory_new((size_t)words + 1, sizeof *rows);
    for (int64_t row = 0; row < table->rows; row++) {
        int code = cell_code(table_cell(table, row, index));
        if (trains[row] && code >= 0) {
            rows[code]++;
        }
    }

    CategoryIndex spellings = category_index_make(column->words);
    json_t *counts = json_object();
    for (int code = 0; code < words; code++) {
        const char *word = column_word(column, code);
        char *folded = in_lower_case(word);
        int first = strlen(word) > 1 ? (int)record_integer(spellings.folded, folded) : code;
        const char *name = column_word(column, first);
        if (rows[code] > 0) {
            record_set_integer(counts, name, record_integer(counts, name) + rows[code]);
        }
        free(folded);
    }
    category_index_free(spellings);
    free(rows);
    return counts;
}

/* Returns false if there are too few. */
static bool embed_if_many(json_t *feature, int index, const Table *table, const uint8_t *trains,
                          int most_one_hot)
{
    json_t *counts = count_categories(index, table, trains);
    bool is_embedded = json_object_size(counts) > (size_t)smaller(most_one_hot, MAX_CATEGORIES);
    const char *name = NULL;
    json_t *rows = NULL;
    json_object_foreach (counts, name, rows) {
        if (is_embedded && json_integer_value(rows) >= ROWS_FOR_AN_ID) {
            json_array_append_new(json_object_get(feature, "categories"), json_string(name));
        }
    }
    json_decref(counts);
    if (is_embedded) {
        record_set_flag(feature, "embedded", true);
    }
    return is_embedded;
}

/* They look alike, so the user could not tell why there are two. */
static void notice_no_break_spaces(const Column *column, const Table *table, Loader *loader)
{
    static const char no_break[] = "\u00a0";
    bool is_noticed = false;
    for (int code = 0; !is_noticed && code < (int)json_array_size(column->words); code++) {
        const char *word = column_word(column, code);
        char *plain = memory_copy_text(word);
        for (char *space = plain; (space = strstr(space, no_break));) {
            *space = ' ';
            memmove(space + 1, space + strlen(no_break), strlen(space + strlen(no_break)) + 1);
        }
        is_noticed = !text_equal(plain, word) && json_object_get(column->codes, plain);
        if (is_noticed) {
            loader_notice(loader,
                          "%s: '%.60s' in column '%s' is also written with a no-break space, which "
                          "makes it another category",
                          table->path, plain, column->name);
        }
        free(plain);
    }
}

bool categories_fit(json_t *feature, const Table *table, const uint8_t *trains, Loader *loader)
{
    int index = table_find_column(table, record_text(feature, "name"));
    int most_one_hot = table_encoding(loader).embed_above;
    notice_no_break_spaces(&table->columns[index], table, loader);
    return (trains && most_one_hot > 0 &&
            embed_if_many(feature, index, table, trains, most_one_hot)) ||
           list_categories(feature, index, table, trains, loader);
}

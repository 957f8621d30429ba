/* Tells the split each sample's stratum and group. Both come from the cells' own text, so that they
 * are the same whenever the file is read. */
#include "data/table/table.h"

typedef struct {
    const Table *table;
    Loader *loader;
    int target; /* -1 unless its numbers are the strata */
    int group;  /* or -1 */
    json_t *known_groups;
    int64_t row;     /* negative above the first */
    float *numbers;  /* for each row of the file, as is the next */
    int64_t *groups; /* -1 for none */
} Grouping;

int grouping_column(const Table *table, const Loader *loader)
{
    return *loader->options.group ? table_find_column(table, loader->options.group) : -1;
}

static const char *cell_of(const Row *row, int column)
{
    return column >= 0 && column < row->count ? row->cells[column] : "";
}

static int64_t group_called(Grouping *grouping, const char *text)
{
    if (cell_is_missing(text)) {
        return -1;
    }
    char *name = cell_composed(text);
    const json_t *known = json_object_get(grouping->known_groups, name);
    int64_t group =
        known ? json_integer_value(known) : (int64_t)json_object_size(grouping->known_groups);
    json_object_set_new_nocheck(grouping->known_groups, name, json_integer(group));
    free(name);
    return group;
}

static bool take_row(void *taker, const Row *row)
{
    Grouping *grouping = taker;
    int64_t at = grouping->row++;
    if (at >= 0 && at < grouping->table->rows) {
        double number = 0;
        cell_number(cell_of(row, grouping->target), grouping->table->dialect.notation, &number);
        grouping->numbers[at] = (float)number;
        grouping->groups[at] = group_called(grouping, cell_of(row, grouping->group));
    }
    return true;
}

/* The table's rows that give samples, in order; to be freed. */
static int64_t *find_sample_rows(const json_t *recipe, const Table *table, int64_t *count)
{
    uint8_t *is_usable = memory_new((size_t)table->rows, 1);
    int64_t *rows = memory_new((size_t)table->rows, sizeof *rows);
    targets_mark_rows(recipe, table, is_usable);
    int64_t to_pass = record_integer(recipe, "window");
    for (int64_t row = 0; row < table->rows; row++) {
        if (is_usable[row] && to_pass-- <= 0) {
            rows[(*count)++] = row;
        }
    }
    free(is_usable);
    return rows;
}

static bool give_strata(const Grouping *grouping, int target, const int64_t *rows, int64_t count)
{
    const Table *table = grouping->table;
    float *strata = loader_allocate(grouping->loader, (double)table->rows * sizeof *strata);
    for (int64_t i = 0; strata && i < count; i++) {
        float cell = table_cell(table, rows[i], target);
        strata[i] = grouping->target >= 0 ? grouping->numbers[table_file_row(table, rows[i])]
                    : isnan(cell)         ? (float)cell_code(cell)
                                          : cell;
    }
    grouping->loader->strata = strata;
    return strata != NULL;
}

static void describe_groups(const Grouping *grouping, uint32_t groups, int64_t loners,
                            int64_t first_loner)
{
    const Table *table = grouping->table;
    const char *name = table->columns[grouping->group].name;
    loader_report(grouping->loader,
                  "column '%s' is no input: it makes %s groups, whose rows stay together", name,
                  text_count(groups).text);
    if (loners > 0) {
        loader_notice(
            grouping->loader,
            "%s:%lld: column '%s' is empty here (%s such in all); each such row is a group "
            "of its own",
            table->path, table_line(table, first_loner), name, text_count(loners).text);
    }
}

static bool give_groups(const Grouping *grouping, const int64_t *rows, int64_t count)
{
    const Table *table = grouping->table;
    uint32_t *groups = loader_allocate(grouping->loader, (double)table->rows * sizeof *groups);
    if (!groups) {
        return false;
    }
    /* One more than each group's number among the samples, since other rows may leave gaps. */
    uint32_t *places = memory_new(json_object_size(grouping->known_groups) + 1, sizeof *places);
    uint32_t used = 0;
    int64_t loners = 0;
    int64_t first_loner = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t file_row = table_file_row(table, rows[i]);
        int64_t group = grouping->groups[file_row];
        if (group < 0) {
            first_loner = loners++ ? first_loner : file_row;
            groups[i] = used++;
        } else {
            places[group] = places[group] ? places[group] : ++used;
            groups[i] = places[group] - 1;
        }
    }
    free(places);
    describe_groups(grouping, used, loners, first_loner);
    grouping->loader->groups = groups;
    return true;
}

bool grouping_tell_split(const json_t *recipe, const Table *table, Loader *loader)
{
    bool is_stratified = loader->options.split == SPLIT_STRATIFIED;
    int group = grouping_column(table, loader);
    if (group < 0 && *loader->options.group) {
        return table_refuse_column(table, loader, "--group", loader->options.group);
    }
    if (group < 0 && !is_stratified) {
        return true;
    }
    Feature first = feature_read(recipe_target(recipe, 0));
    int target = table_find_column(table, first.name);
    loader->dataset->task.classes = first.categories ? 2 : 0; /* until they are counted */
    Grouping grouping = {table,
                         loader,
                         .target = is_stratified && !first.categories ? target : -1,
                         .group = group,
                         .known_groups = json_object(),
                         .row = -table->dialect.skipped_rows,
                         .numbers = memory_new((size_t)table->rows, sizeof(float)),
                         .groups = memory_new((size_t)table->rows, sizeof(int64_t))};
    RowSource source = table_source(table, loader);
    source.take = take_row;
    source.taker = &grouping;
    int64_t count = 0;
    int64_t *rows = find_sample_rows(recipe, table, &count);
    bool told = rows_read(loader, &source) &&
                (!is_stratified || give_strata(&grouping, target, rows, count)) &&
                (group < 0 || give_groups(&grouping, rows, count));
    free(rows);
    free(grouping.numbers);
    free(grouping.groups);
    json_decref(grouping.known_groups);
    return told;
}

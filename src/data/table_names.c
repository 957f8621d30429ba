#include "data/table_names.h"

#include "data/table/table.h"

bool table_is_likely(const char *path)
{
    return format_table.recognises(path) && !text_has_suffix(path, ".txt") &&
           !text_has_suffix(path, ".txt.gz");
}

json_t *table_peek_names(const char *path, const DataOptions *options)
{
    Error ignored;
    Dataset *dataset = NEW(Dataset);
    DataRequest request = {.name = path, .options = *options};
    Loader loader = {
        .dataset = dataset, .request = &request, .options = *options, .error = &ignored};
    Table table;
    json_t *names = table_open(&table, &loader, path, NULL) ? json_array() : NULL;
    for (int i = 0; names && i < table.dialect.width; i++) {
        json_array_append_new(names, record_make_text(table.columns[i].name));
    }
    table_free(&table);
    dataset_free(dataset);
    free(dataset);
    return names;
}

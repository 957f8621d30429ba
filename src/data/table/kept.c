/* Keeps some columns' cells as they are written, for predictions to carry through. */
#include "data/table/table.h"

#include <string.h>

typedef struct {
    const Table *table;
    Loader *loader;
    int *columns;
    int count;
    int64_t row; /* negative above the first */
} Keeping;

static bool keep_cell(Loader *loader, const char *text)
{
    KeptCells *kept = &loader->dataset->kept;
    size_t needed = kept->used + strlen(text) + 1;
    if (needed > kept->texts.bytes &&
        !block_resize(&kept->texts, needed + needed / 4 + MEBIBYTE, "--keep", loader->error)) {
        return false;
    }
    memcpy((char *)kept->texts.data + kept->used, text, needed - kept->used);
    kept->used = needed;
    return true;
}

static bool keep_row(void *taker, const Row *row)
{
    Keeping *keeping = taker;
    for (int i = 0; keeping->row >= 0 && i < keeping->count; i++) {
        const char *text = keeping->columns[i] < row->count ? row->cells[keeping->columns[i]] : "";
        if (!cell_check_text(keeping->loader, keeping->table->path, row->line, text) ||
            !keep_cell(keeping->loader, text)) {
            return false;
        }
    }
    keeping->row++;
    return true;
}

/* A held-out file has the names of the first. */
static bool name_kept_columns(const Keeping *keeping)
{
    KeptCells *kept = &keeping->loader->dataset->kept;
    if (!kept->names) {
        kept->names = json_array();
        for (int i = 0; i < keeping->count; i++) {
            json_array_append_new(kept->names,
                                  json_string(keeping->table->columns[keeping->columns[i]].name));
        }
    }
    return json_array_size(kept->names) == (size_t)keeping->count ||
           error_input(keeping->loader->error, "--keep names other columns in %s than in %s",
                       keeping->table->path, keeping->loader->path.text);
}

static bool read_kept(Keeping *keeping)
{
    const Table *table = keeping->table;
    RowSource source = table_source(table, keeping->loader);
    source.take = keep_row;
    source.taker = keeping;
    source.keeps_quoted_spaces = true;
    return rows_read(keeping->loader, &source) &&
           (keeping->row == table->rows ||
            error_input(keeping->loader->error, "%s changed while it was read", table->path));
}

bool table_keep_cells(const Table *table, Loader *loader)
{
    const char *list = loader->request->keep;
    Keeping keeping = {table, loader, .row = -table->dialect.skipped_rows};
    Phrase unknown;
    keeping.columns = table_find_listed(table, list, &keeping.count, &unknown);
    bool kept =
        *unknown.text || keeping.count == 0
            ? table_refuse_column(table, loader, "--keep", *unknown.text ? unknown.text : list)
            : name_kept_columns(&keeping) && read_kept(&keeping);
    free(keeping.columns);
    return kept;
}

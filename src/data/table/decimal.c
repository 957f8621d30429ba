/* Decides whether a table's decimal mark is the point or the comma. */
#include "data/table/table.h"

#include <string.h>

typedef struct {
    const char *text; /* NULL if there is none */
    long long line;
} Example;

/* What the sampled cells show. */
typedef struct {
    int64_t only_point;
    int64_t only_comma;
    Example with_comma; /* reads with a decimal comma; if any reads only so, one of those */
    Example either[2];  /* read both ways: one such as 1,234, and one such as 1.234 */
} Evidence;

static void weigh_cell(Evidence *evidence, Dialect dialect, Example cell)
{
    double number = 0;
    dialect.notation.mark = '.';
    bool by_point = cell_number(cell.text, dialect.notation, &number);
    dialect.notation.mark = ',';
    bool by_comma = cell_number(cell.text, dialect.notation, &number);
    bool in_dollars_or_pounds = *cell.text == '$' || text_starts_with(cell.text, "\u00a3");
    evidence->only_point +=
        by_point && (!by_comma || (in_dollars_or_pounds && dialect.separator == ','));
    evidence->only_comma += by_comma && !by_point;
    if (by_comma && strchr(cell.text, ',') && (!evidence->with_comma.text || !by_point)) {
        evidence->with_comma = cell;
    }
    if (by_point && by_comma && strpbrk(cell.text, ".,")) {
        Example *first = &evidence->either[strchr(cell.text, '.') != NULL];
        *first = first->text ? *first : cell;
    }
}

/* Weighs the whole sample or, with a table, the cells under its header that are not `left_out`. */
static Evidence weigh(const Loader *loader, const Sample *sample, const Table *table,
                      const bool *left_out)
{
    Evidence evidence = {0};
    Dialect dialect = sample_dialect(sample, loader);
    for (int64_t index = table ? table->dialect.skipped_rows : 0; index < sample->count; index++) {
        const Row *row = &sample->rows[index];
        for (int i = 0; i < row->count; i++) {
            if (!table || (i < table->dialect.width && !left_out[i])) {
                weigh_cell(&evidence, dialect, (Example){row->cells[i], row->line});
            }
        }
    }
    return evidence;
}

static bool favours_comma(const Evidence *evidence, const Sample *sample)
{
    return evidence->only_comma > evidence->only_point ||
           (evidence->with_comma.text && evidence->only_point == 0 &&
            sample->kind == SEPARATOR_SEMICOLON);
}

static bool is_unclear(const Evidence *evidence, const Sample *sample)
{
    int64_t most = larger(evidence->only_comma, evidence->only_point);
    return evidence->with_comma.text &&
           (most == 0 ? !favours_comma(evidence, sample)
                      : smaller(evidence->only_comma, evidence->only_point) * 10 > most);
}

static const char *mark_name(char mark)
{
    return mark == ',' ? "comma" : "point";
}

static const char *mark_in_training(const Loader *loader)
{
    return record_text(loader->request->preparation, "decimal");
}

static char likeliest_mark(const Loader *loader, const Evidence *evidence, const Sample *sample)
{
    if (loader->options.decimal != DECIMAL_AUTO) {
        return loader->options.decimal == DECIMAL_COMMA ? ',' : '.';
    }
    if (is_unclear(evidence, sample) && *mark_in_training(loader)) {
        return text_equal(mark_in_training(loader), "comma") ? ',' : '.';
    }
    return favours_comma(evidence, sample) ? ',' : '.';
}

char decimal_guess(const Loader *loader, const Sample *sample)
{
    Evidence evidence = weigh(loader, sample, NULL, NULL);
    return likeliest_mark(loader, &evidence, sample);
}

static void notice_reading(const Table *table, Loader *loader, Example cell, char mark)
{
    loader_notice(loader, "%s:%lld: '%.40s' is read with a decimal %s%s; --decimal can change that",
                  table->path, cell.line, cell.text, mark_name(mark),
                  text_equal(mark_in_training(loader), mark_name(mark)) ? ", as in training" : "");
}

static bool choose_by_evidence(Table *table, Loader *loader, const Sample *sample,
                               const Evidence *evidence)
{
    char mark = likeliest_mark(loader, evidence, sample);
    table->dialect.notation.mark = mark;
    if (loader->options.decimal != DECIMAL_AUTO || !is_unclear(evidence, sample)) {
        return true;
    }
    if (*mark_in_training(loader)) {
        notice_reading(table, loader, evidence->with_comma, mark);
        return true;
    }
    return error_input(
        loader->error,
        "%s:%lld: the comma in '%.40s' could be a decimal mark or not; say which with "
        "--decimal comma or --decimal point",
        table->path, evidence->with_comma.line, evidence->with_comma.text);
}

/* Training and the separator say what 1,234 and 1.234 mean. Other rows can only raise a notice. */
static void choose_by_training(Table *table, Loader *loader, const json_t *recipe,
                               const Evidence *evidence)
{
    Separator kind = table->dialect.kind;
    bool same_separator = text_equal(separator_names[kind], record_text(recipe, "separator"));
    bool had_comma = text_equal(mark_in_training(loader), "comma");
    bool had_point = text_equal(mark_in_training(loader), "point");
    Notation *notation = &table->dialect.notation;
    *notation =
        (Notation){.mark = had_comma && (same_separator || kind != SEPARATOR_COMMA) ? ',' : '.',
                   .takes_either_mark = true,
                   .comma_is_decimal = had_comma || (kind == SEPARATOR_SEMICOLON &&
                                                     !(same_separator && had_point))};

    for (const Example *cell = evidence->either; cell < evidence->either + 2; cell++) {
        if (!cell->text) {
            continue;
        }
        char mark = notation_mark_for(*notation, cell->text);
        int64_t agreeing = mark == ',' ? evidence->only_comma : evidence->only_point;
        int64_t against = mark == ',' ? evidence->only_point : evidence->only_comma;
        bool is_ordinary = mark == '.' && !strchr(cell->text, ',');
        if (against > 0 || (agreeing == 0 && !is_ordinary)) {
            notice_reading(table, loader, *cell, mark);
        }
    }
}

static void keep_if_numeric(const Table *table, const json_t *feature, bool *left_out)
{
    int column = table_find_column(table, record_text(feature, "name"));
    if (column >= 0 &&
        (!json_object_get(feature, "categories") || record_flag(feature, "numbered"))) {
        left_out[column] = false;
    }
}

/* Columns that will not be read as numbers have no say. */
static Evidence weigh_numeric(const Table *table, const Loader *loader, const Sample *sample,
                              const json_t *recipe)
{
    bool *left_out = memory_new((size_t)table->dialect.width, sizeof *left_out);
    if (recipe) {
        json_t *features = recipe_all_features(recipe);
        memset(left_out, true, (size_t)table->dialect.width);
        for (size_t i = 0; i < json_array_size(features); i++) {
            keep_if_numeric(table, json_array_get(features, i), left_out);
        }
        json_decref(features);
    } else {
        Phrase unknown;
        table_mark_listed(table, loader->options.ignore, left_out, &unknown);
        table_mark_listed(table, loader->options.group, left_out, &unknown);
        table_mark_listed(table, loader->options.categorical, left_out, &unknown);
    }
    Evidence evidence = weigh(loader, sample, table, left_out);
    free(left_out);
    return evidence;
}

bool decimal_choose(Table *table, Loader *loader, const Sample *sample, const json_t *recipe)
{
    bool by_first_rules = loader->dataset->by_first_rules;
    bool is_given = loader->options.decimal != DECIMAL_AUTO;
    Evidence evidence = by_first_rules ? weigh(loader, sample, NULL, NULL)
                                       : weigh_numeric(table, loader, sample, recipe);
    if (recipe && loader->request->for_prediction && !by_first_rules && !is_given) {
        choose_by_training(table, loader, recipe, &evidence);
        return true;
    }
    table->dialect.notation.takes_either_mark = false;
    if (!choose_by_evidence(table, loader, sample, &evidence)) {
        return false;
    }
    char mark = table->dialect.notation.mark;
    if (!recipe && (is_given || mark == ',' || evidence.only_point > 0)) {
        record_set_text(loader->dataset->preparation, "decimal", mark_name(mark));
    }
    return true;
}

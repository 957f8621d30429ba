/* Decides which columns are the targets, and whether they are classes, labels or numbers. */
#include "data/table/table.h"

typedef struct {
    int *columns;
    int count;
} Targets;

static int last_filled_column(const Table *table, int group)
{
    int last = table->dialect.width - 1;
    while (last > 0 && (table->columns[last].missing == table->rows || last == group)) {
        last--;
    }
    return last;
}

/* The columns are to be freed. There are none if a name is unknown. */
static Targets find_targets(const Table *table, Loader *loader)
{
    const char *list = loader->options.target;
    Phrase unknown;
    Targets targets = {0};
    targets.columns = table_find_listed(table, list, &targets.count, &unknown);
    if (!*list) {
        targets.columns[targets.count++] =
            last_filled_column(table, grouping_column(table, loader));
    } else if (*unknown.text || targets.count == 0) {
        table_refuse_column(table, loader, "--target", *unknown.text ? unknown.text : list);
        targets.count = 0;
    }
    return targets;
}

bool targets_check_names(const Table *table, Loader *loader)
{
    Targets targets = find_targets(table, loader);
    free(targets.columns);
    return targets.count > 0;
}

static bool wants_logarithms(const Loader *loader)
{
    int transform = loader->options.target_transform;
    return transform == TRANSFORM_LOG || transform == TRANSFORM_LOG1P;
}

/* What the options say of numbers. */
static TaskChoice task_asked(const Loader *loader)
{
    const DataRequest *request = loader->request;
    if (loader->options.task != TASK_AUTO) {
        return (TaskChoice)loader->options.task;
    }
    if (request->loss_is_firm) {
        bool classifies = request->loss == LOSS_CROSS_ENTROPY || request->loss == LOSS_BCE;
        return classifies ? TASK_CLASSIFICATION : TASK_REGRESSION;
    }
    return wants_logarithms(loader) ? TASK_REGRESSION : TASK_AUTO;
}

/* Of several targets, whole numbers are classes only as a yes and a no. */
static bool has_classes(const Table *table, const Loader *loader, int index, bool is_one_of_several)
{
    const Column *column = &table->columns[index];
    if (!column_is_numeric(column)) {
        return loader->options.task != TASK_REGRESSION && !wants_logarithms(loader);
    }
    if (task_asked(loader) != TASK_AUTO) {
        return task_asked(loader) == TASK_CLASSIFICATION;
    }
    return !column->fractional && (is_one_of_several ? column_count_values(table, index) <= 2
                                                     : column_has_few_values(table, index));
}

static bool check_holds_numbers(const Table *table, Loader *loader, const Column *column)
{
    const char *remedy = wants_logarithms(loader) ? "for classes, leave out --target-transform"
                                                  : "for classes, give --task classification";
    return column_is_numeric(column) ||
           error_input(loader->error,
                       "%s:%lld: regression needs numbers, but column '%s' holds '%s'; %s, or name "
                       "another --target",
                       table->path, table_line(table, column->first_text_row), column->name,
                       column_word(column, 0), remedy);
}

static bool refuse_mixture(const Table *table, Loader *loader, const Column *classes,
                           const Column *numbers)
{
    return error_input(loader->error,
                       "%s: several targets must be all numbers or all yes or no, but '%s' holds "
                       "numbers and '%s' %s train a run for each --target",
                       table->path, numbers->name, classes->name,
                       column_is_numeric(classes)
                           ? "only two values; give --task regression to take those for numbers, or"
                           : "text;");
}

static bool check_suits_options(const Table *table, Loader *loader, Targets targets, bool by_class)
{
    const DataRequest *request = loader->request;
    if (by_class && wants_logarithms(loader)) {
        return error_input(loader->error,
                           "--target-transform is for numbers, but %s takes '%s' for classes",
                           loader->options.task == TASK_AUTO ? "the loss" : "--task",
                           table->columns[*targets.columns].name);
    }
    bool is_exclusive = request->loss_is_firm && request->loss == LOSS_CROSS_ENTROPY;
    return targets.count == 1 || !is_exclusive ||
           error_input(loader->error,
                       "cross_entropy takes one target; for several, give --loss bce if each is a "
                       "yes or a no, or --loss mse if they are numbers");
}

static bool choose_kind(const Table *table, Loader *loader, Targets targets, bool *by_class)
{
    const Column *first = &table->columns[*targets.columns];
    *by_class = has_classes(table, loader, *targets.columns, targets.count > 1);
    for (int i = 0; i < targets.count; i++) {
        const Column *column = &table->columns[targets.columns[i]];
        if (targets.columns[i] == grouping_column(table, loader)) {
            return error_input(loader->error, "%s: column '%s' cannot be both --target and --group",
                               table->path, column->name);
        }
        if (targets.count > 1 && column->missing == table->rows) {
            return error_input(loader->error, "%s: the target '%s' is empty in every row",
                               table->path, column->name);
        }
        if (has_classes(table, loader, targets.columns[i], targets.count > 1) != *by_class) {
            return refuse_mixture(table, loader, *by_class ? first : column,
                                  *by_class ? column : first);
        }
        if (!*by_class && !check_holds_numbers(table, loader, column)) {
            return false;
        }
    }
    return check_suits_options(table, loader, targets, *by_class);
}

/* Whether whole numbers are too far apart for cells to keep them distinct, as long codes are. */
static bool outgrows_floats(const Table *table, int column)
{
    for (int64_t row = 0; row < table->rows; row++) {
        if (fabsf(table_cell(table, row, column)) >= 0x1p24F) {
            return true;
        }
    }
    return false;
}

/* A logarithm needs all the digits of the smallest numbers, and so the origin 0. */
static bool read_precisely(Table *table, Loader *loader, Targets targets, bool by_class)
{
    bool again = false;
    for (int i = 0; i < targets.count; i++) {
        Column *column = &table->columns[targets.columns[i]];
        if (by_class && outgrows_floats(table, targets.columns[i])) {
            column->as_text = again = true;
        } else if (wants_logarithms(loader)) {
            column->origin = 0;
            column->has_fixed_origin = again = true;
        }
    }
    return !again || table_read(table, loader);
}

static void add_targets(json_t *recipe, Table *table, Loader *loader, Targets targets,
                        bool by_class)
{
    json_t *all = json_array();
    for (int i = 0; i < targets.count; i++) {
        Column *column = &table->columns[targets.columns[i]];
        column->is_target = true;
        json_array_append_new(all, column_new_feature(column, by_class));
        if (wants_logarithms(loader)) {
            record_set_number(json_array_get(all, (size_t)i), "log_offset",
                              loader->options.target_transform == TRANSFORM_LOG1P);
        }
    }
    json_object_set(recipe, "target", targets.count > 1 ? all : json_array_get(all, 0));
    json_decref(all);
}

bool targets_choose(json_t *recipe, Table *table, Loader *loader)
{
    Targets targets = find_targets(table, loader);
    bool by_class = false;
    bool chosen = targets.count > 0 && choose_kind(table, loader, targets, &by_class) &&
                  read_precisely(table, loader, targets, by_class);
    if (chosen) {
        add_targets(recipe, table, loader, targets, by_class);
    }
    free(targets.columns);
    return chosen && targets_check_logarithms(recipe, table, loader);
}

static bool refuse_many_classes(const Feature *target, const Table *table, Loader *loader)
{
    return error_input(
        loader->error,
        "%s: several targets must be all numbers or all yes or no, but '%s' has %zu classes, %s; "
        "%strain a run for each --target",
        table->path, target->name, json_array_size(target->categories),
        categories_list(target->categories).text,
        target->numbered
            ? "give --task regression and a loss such as mse to take them for numbers, or "
            : "");
}

bool targets_fit_classes(json_t *recipe, const Table *table, Loader *loader)
{
    int count = recipe_target_count(recipe);
    for (int i = 0; i < count; i++) {
        Feature target = feature_read(recipe_target(recipe, i));
        if (target.categories && !categories_fit(recipe_target(recipe, i), table, NULL, loader)) {
            return false;
        }
        if (count > 1 && json_array_size(target.categories) > 2) {
            return refuse_many_classes(&target, table, loader);
        }
    }
    return true;
}

int64_t targets_mark_rows(const json_t *recipe, const Table *table, uint8_t *marks)
{
    int64_t marked = 0;
    for (int i = 0; i < recipe_target_count(recipe); i++) {
        Feature target = feature_read(recipe_target(recipe, i));
        int column = table_find_column(table, target.name);
        bool by_text = target.categories && !target.numbered;
        marked = 0;
        for (int64_t row = 0; row < table->rows; row++) {
            int code = cell_code(table_cell(table, row, column));
            marks[row] = (i == 0 || marks[row]) && (by_text ? code >= 0 : code == CELL_NUMBER);
            marked += marks[row];
        }
    }
    return marked;
}

static const char *remedy_for_logarithm(const Loader *loader, double number)
{
    if (loader->request->preparation) {
        return "the run learnt logarithms, so leave such rows out";
    }
    return number == 0 ? "--target-transform log1p takes zeros, and learns log(1 + target)"
                       : "mend such rows, or train without --target-transform";
}

static bool check_logarithms(const Feature *target, const Table *table, Loader *loader)
{
    int index = table_find_column(table, target->name);
    for (int64_t row = 0; row < table->rows; row++) {
        double number = table->columns[index].origin + table_cell(table, row, index);
        if (number < 0 || number + target->log_offset == 0) {
            return error_input(loader->error, "%s:%lld: the target '%s' is %.6g, %s; %s",
                               table->path, table_line(table, table_file_row(table, row)),
                               target->name, number,
                               target->log_offset == 0 ? "which has no logarithm"
                                                       : "but log1p is for numbers from 0 up",
                               remedy_for_logarithm(loader, number));
        }
    }
    return true;
}

bool targets_check_logarithms(const json_t *recipe, const Table *table, Loader *loader)
{
    for (int i = 0; i < recipe_target_count(recipe); i++) {
        Feature target = feature_read(recipe_target(recipe, i));
        if (!isnan(target.log_offset) && !check_logarithms(&target, table, loader)) {
            return false;
        }
    }
    return true;
}

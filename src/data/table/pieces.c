/* Cuts numbers into pieces at the quantiles of their training rows. */
#include "data/table/table.h"

#include <float.h>

enum {
    ROWS_FOR_A_PIECE = 32,
    FEWEST_PIECES = 2,
    MOST_CHANNELS = 4096,  /* of a row, past which numbers get fewer pieces */
    SORTED_ROWS = 1 << 16, /* of a larger table, evenly spread ones give the quantiles */
};

#define MOST_ENCODED_BYTES 1e9
#define MOST_DEVIATIONS 8.0     /* that a standardised number is from 0 */
#define TOLERABLE_ROUNDING 1e-4 /* of a number's size */

static int count_pieces(const json_t *recipe, const Table *table, int64_t training_rows,
                        Loader *loader)
{
    const json_t *features = json_object_get(recipe, "features");
    int64_t numbers = 0;
    for (size_t i = 0; i < json_array_size(features); i++) {
        numbers += feature_read(json_array_get(features, i)).kind == FEATURE_NUMBER;
    }
    int64_t wanted = smaller(table_encoding(loader).bins,
                             larger(training_rows / ROWS_FOR_A_PIECE, FEWEST_PIECES));
    double fitting = fmin(MOST_CHANNELS, MOST_ENCODED_BYTES / sizeof(float) / (double)table->rows);
    int64_t room = ((int64_t)fitting - recipe_row_size(recipe).channels) / larger(numbers, 1);
    if (numbers == 0 || room >= wanted) {
        return (int)wanted;
    }
    Label pieces = room < FEWEST_PIECES ? text_label("no") : text_count(room);
    loader_notice(loader, "%s is so large that its numbers are cut into %s pieces, and not %lld",
                  table->path, pieces.text, (long long)wanted);
    return room < FEWEST_PIECES ? 0 : (int)room;
}

static int by_size(const void *a, const void *b)
{
    double first = *(const double *)a;
    double second = *(const double *)b;
    return (first > second) - (first < second);
}

/* Returns how many there are. */
static int sort_numbers(const Feature *feature, const Table *table, const uint8_t *trains,
                        int64_t training_rows, double numbers[SORTED_ROWS])
{
    int index = table_find_column(table, feature->name);
    int64_t stride = divide_up(training_rows, SORTED_ROWS);
    int count = 0;
    for (int64_t row = 0, seen = 0; row < table->rows; row++) {
        float cell = table_cell(table, row, index);
        if (trains[row] && !isnan(cell) && seen++ % stride == 0) {
            numbers[count++] = feature_number(feature, &table->columns[index], cell);
        }
    }
    qsort(numbers, (size_t)count, sizeof *numbers, by_size);
    return count;
}

static bool has_three_values(const double *sorted, int count)
{
    int steps = 0;
    for (int i = 1; i < count; i++) {
        steps += sorted[i] > sorted[i - 1];
    }
    return steps >= 2;
}

/* NULL for two values or fewer, which the number itself tells apart. */
static json_t *find_edges(const double *sorted, int count, int pieces)
{
    if (pieces == 0 || !has_three_values(sorted, count)) {
        return NULL;
    }
    json_t *edges = json_array();
    double last = -INFINITY;
    for (int i = 0; i <= pieces; i++) {
        double edge = sorted[llround((double)i * (count - 1) / pieces)];
        if (edge > last) {
            json_array_append_new(edges, json_real(edge));
        }
        last = edge;
    }
    return edges;
}

void pieces_fit(json_t *recipe, const Table *table, const uint8_t *trains, Loader *loader)
{
    int64_t training_rows = 0;
    for (int64_t row = 0; row < table->rows; row++) {
        training_rows += trains[row];
    }
    int pieces = count_pieces(recipe, table, training_rows, loader);
    const json_t *features = json_object_get(recipe, "features");
    double *numbers = memory_new(SORTED_ROWS, sizeof *numbers);
    for (size_t i = 0; i < json_array_size(features); i++) {
        json_t *stored = json_array_get(features, i);
        Feature feature = feature_read(stored);
        if (feature.kind == FEATURE_NUMBER) {
            int count = pieces ? sort_numbers(&feature, table, trains, training_rows, numbers) : 0;
            json_object_set_new(stored, "edges", find_edges(numbers, count, pieces));
            record_set_number(stored, "limit", MOST_DEVIATIONS);
        }
    }
    free(numbers);
}

bool pieces_move_origins(const json_t *features, Table *table, const uint8_t *trains)
{
    bool moved = false;
    for (size_t i = 0; i < json_array_size(features); i++) {
        Feature feature = feature_read(json_array_get(features, i));
        int index = table_find_column(table, feature.name);
        Column *column = &table->columns[index];
        double rounding = FLT_EPSILON * fabs(column->origin);
        int64_t numbers = 0;
        int64_t blurred = 0;
        for (int64_t row = 0; feature.kind == FEATURE_NUMBER && row < table->rows; row++) {
            double size = trains[row] ? fabs(column->origin + table_cell(table, row, index)) : NAN;
            numbers += !isnan(size);
            blurred += TOLERABLE_ROUNDING * size < rounding;
        }
        if (blurred * ROWS_FOR_A_PIECE > numbers && (column->fractional || rounding > 1)) {
            column->origin = 0;
            column->has_fixed_origin = moved = true;
        }
    }
    return moved;
}

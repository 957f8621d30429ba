#include "cli/prediction.h"

#include "cli/cli.h"
#include "cli/prediction_rows.h"

#include <string.h>

enum {
    MOST_LISTED_CLASSES = 100, /* at each position of a list of ids */
    PROBABILITY_DIGITS = 6,
    VALUE_DIGITS = 8,
};

typedef struct {
    PredictionRows *rows;
    const Job *job;
    const Dataset *dataset;
    const Model *model;
    size_t row; /* of the input */
} Sheet;

/* A vocabulary is too large to give every id's probability at every position. */
static bool lists_every_class(const Task *task)
{
    return task->classes <= MOST_LISTED_CLASSES || task->ids == 0 || !task_has_dense_classes(task);
}

static bool is_by_pixel(const Sheet *sheet)
{
    Shape shape = model_output(sheet->model);
    return shape.kind == SHAPE_IMAGE && shape_rows(shape) > 1;
}

/* For each step or pixel. */
static int cells_per_place(const Sheet *sheet)
{
    const Task *task = &sheet->dataset->task;
    if (task->classes == 0) {
        return model_output(sheet->model).channels * (sheet->dataset->has_labels ? 2 : 1);
    }
    return is_by_pixel(sheet) ? 1 : lists_every_class(task) ? task->classes + 1 : 2;
}

static int64_t cell_count(const Sheet *sheet)
{
    return shape_rows(model_output(sheet->model)) * cells_per_place(sheet);
}

/* Pixels come in PyTorch's order: channel by channel, and then row by row. */
static json_t *pixel_heading(const Sheet *sheet, int64_t index)
{
    Shape shape = model_output(sheet->model);
    int64_t pixel = index % shape_rows(shape);
    Label channel = cells_per_place(sheet) > 1
                        ? text_label("c%lld_", (long long)(index / shape_rows(shape)))
                        : (Label){""};
    return json_sprintf("%sy%lld_x%lld", channel.text, (long long)(pixel / shape.width),
                        (long long)(pixel % shape.width));
}

static json_t *step_heading(const Sheet *sheet, int64_t index)
{
    const Dataset *dataset = sheet->dataset;
    int cells = cells_per_place(sheet);
    int cell = (int)(index % cells);
    bool has_steps = shape_rows(model_output(sheet->model)) > 1;
    Label step = has_steps ? text_label("t%lld_", (long long)(index / cells)) : (Label){""};
    if (dataset->has_labels) {
        return json_sprintf("%s%s_%s", step.text, cell % 2 ? "p" : "prediction",
                            text_or_empty(dataset_target_name(dataset, cell / 2)));
    }
    if (dataset->task.classes == 0 && cells > 1) {
        const char *name = dataset_target_name(dataset, cell);
        return json_sprintf("%sprediction_%s", step.text,
                            name ? name : text_label("%d", cell).text);
    }
    if (cell == 0) {
        return json_sprintf("%sprediction", step.text);
    }
    return lists_every_class(&dataset->task)
               ? json_sprintf("%sp_%s", step.text, dataset_class_name(dataset, cell - 1))
               : json_sprintf("%sp", step.text);
}

static json_t *list_headings(const Sheet *sheet)
{
    json_t *headings = sheet->dataset->row_names ? json_pack("[s]", "file") : json_array();
    for (int64_t i = 0; i < cell_count(sheet); i++) {
        json_array_append_new(headings,
                              (is_by_pixel(sheet) ? pixel_heading : step_heading)(sheet, i));
    }
    return headings;
}

static void begin_row(const Sheet *sheet)
{
    const json_t *name = json_array_get(json_array_get(sheet->dataset->row_names, sheet->row), 0);
    prediction_row_begin(sheet->rows);
    if (name) {
        prediction_row_add_text(sheet->rows, json_string_value(name));
    }
}

static void write_empty_row(const Sheet *sheet)
{
    begin_row(sheet);
    prediction_row_end(sheet->rows);
}

static void write_unpredictable_rows(Sheet *sheet)
{
    for (; dataset_skips_row(sheet->dataset, sheet->row); sheet->row++) {
        write_empty_row(sheet);
    }
}

static void write_class(const Sheet *sheet, int predicted)
{
    bool is_spare = predicted >= sheet->dataset->task.classes;
    prediction_row_add_text(sheet->rows, is_spare ? dataset_spare_name(predicted).text
                                                  : dataset_class_name(sheet->dataset, predicted));
}

static void write_probability(const Sheet *sheet, double probability)
{
    prediction_row_add_number(sheet->rows, probability, PROBABILITY_DIGITS);
}

static void write_value(const Sheet *sheet, const float *outputs, int channel)
{
    prediction_row_add_number(sheet->rows, prediction_value(sheet->job, outputs, channel),
                              VALUE_DIGITS);
}

static void write_classes(const Sheet *sheet, const float *outputs, int columns)
{
    Objective objective = sheet->model->objective;
    int best = prediction_class(sheet->model, outputs);
    write_class(sheet, best);
    if (!objective.one_hot) {
        double second = prediction_value(sheet->job, outputs, 0);
        write_probability(sheet, 1 - second);
        write_probability(sheet, second);
        return;
    }

    double total = 0;
    for (int i = 0; i < columns; i++) {
        total += exp((double)outputs[i] - outputs[best]);
    }
    const Task *task = &sheet->dataset->task;
    Range listed = lists_every_class(task) ? (Range){0, task->classes} : (Range){best, best + 1};
    for (int i = (int)listed.begin; i < listed.end; i++) {
        write_probability(sheet, objective.kind == LOSS_CROSS_ENTROPY
                                     ? exp((double)outputs[i] - outputs[best]) / total
                                     : prediction_value(sheet->job, outputs, i));
    }
}

static void write_labels(const Sheet *sheet, const float *outputs, int columns)
{
    for (int i = 0; i < columns; i++) {
        double yes = prediction_value(sheet->job, outputs, i);
        prediction_row_add_text(sheet->rows, dataset_label_answer(sheet->dataset, i, yes > 0.5));
        write_probability(sheet, yes);
    }
}

static void write_values(const Sheet *sheet, const float *outputs, int columns)
{
    for (int i = 0; i < columns; i++) {
        write_value(sheet, outputs, i);
    }
}

static void write_steps(const Sheet *sheet, const float *outputs)
{
    Shape shape = model_output(sheet->model);
    for (int64_t step = 0; step < shape_rows(shape); step++, outputs += shape.channels) {
        if (sheet->dataset->task.classes > 0) {
            write_classes(sheet, outputs, shape.channels);
        } else if (sheet->dataset->has_labels) {
            write_labels(sheet, outputs, shape.channels);
        } else {
            write_values(sheet, outputs, shape.channels);
        }
    }
}

static void write_pixels(const Sheet *sheet, const float *outputs)
{
    Shape shape = model_output(sheet->model);
    for (int64_t i = 0; i < cell_count(sheet); i++) {
        const float *pixel = outputs + i % shape_rows(shape) * shape.channels;
        if (sheet->dataset->task.classes > 0) {
            write_class(sheet, prediction_class(sheet->model, pixel));
        } else {
            write_value(sheet, pixel, (int)(i / shape_rows(shape)));
        }
    }
}

static void write_batch(void *receiver, const float *outputs, int samples)
{
    Sheet *sheet = receiver;
    int64_t size = shape_size(model_output(sheet->model));
    cli_clear_progress();
    for (int sample = 0; sample < samples; sample++, sheet->row++) {
        write_unpredictable_rows(sheet);
        begin_row(sheet);
        (is_by_pixel(sheet) ? write_pixels : write_steps)(sheet, outputs + sample * size);
        prediction_row_end(sheet->rows);
    }
}

typedef struct {
    float *next;
    int64_t sample_size;
} Collection;

static void collect_batch(void *receiver, const float *outputs, int samples)
{
    Collection *collection = receiver;
    memcpy(collection->next, outputs, (size_t)(samples * collection->sample_size) * sizeof(float));
    collection->next += samples * collection->sample_size;
}

/* A series is predicted in time order, and written in its file's. */
static bool write_series(Trained *trained, Sheet *sheet, Subset all, Error *error)
{
    const Dataset *dataset = sheet->dataset;
    int64_t size = shape_size(model_output(sheet->model));
    Block outputs;
    if (!block_allocate(&outputs, (size_t)(all.count * size) * sizeof(float), "the predictions",
                        error)) {
        return false;
    }
    Score unused;
    OutputSink sink = {collect_batch, &(Collection){outputs.data, size}};
    bool predicted = engine_evaluate(&trained->engine, all, &sink, &unused, error);
    cli_clear_progress();
    const int64_t *places = dataset->places_in_time[all.part];
    for (int64_t row = 0; predicted && row < all.count + dataset->window; row++) {
        int64_t sample = (places ? places[row] : row) - dataset->window;
        if (sample < 0) {
            write_empty_row(sheet);
        } else {
            write_batch(sheet, (const float *)outputs.data + sample * size, 1);
        }
    }
    block_free(&outputs);
    return predicted;
}

static bool write_part(Trained *trained, Sheet *sheet, Subset all, Error *error)
{
    Score unused;
    return sheet->dataset->window > 0
               ? write_series(trained, sheet, all, error)
               : engine_evaluate(&trained->engine, all, &(OutputSink){write_batch, sheet}, &unused,
                                 error);
}

static bool write_parts(Trained *trained, Sheet *sheet, Error *error)
{
    for (int part = 0; part < PART_COUNT; part++) {
        Subset all = {.part = (Part)part, .count = (uint32_t)sheet->dataset->parts[part].count};
        if (all.count > 0 && !write_part(trained, sheet, all, error)) {
            return false;
        }
    }
    write_unpredictable_rows(sheet);
    return true;
}

static void notice_guarded_cells(int64_t count)
{
    Progress progress = cli_progress();
    if (count > 0) {
        progress_notice(&progress,
                        "kept cells that a spreadsheet would take for formulas have an apostrophe "
                        "before them (%s in all); --json leaves them as they are",
                        text_count(count).text);
    }
}

bool prediction_write_sheet(Trained *trained, FILE *stream, bool is_json, Error *error)
{
    const Job *job = &trained->job;
    Sheet sheet = {.job = job, .dataset = &job->dataset, .model = &job->model};
    json_t *headings = list_headings(&sheet);
    PredictionRows rows = {stream, is_json, headings, .kept = &job->dataset.kept};
    sheet.rows = &rows;
    bool written = prediction_rows_open(&rows, error) && write_parts(trained, &sheet, error);
    json_decref(headings);
    notice_guarded_cells(rows.guarded_cells);
    return written;
}

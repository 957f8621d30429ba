#include "cli/prediction.h"

#include "cli/cli.h"

#include <csv.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_LISTED_CLASSES = 100 /* at each position of a list of ids */
};

typedef struct {
    FILE *stream;
    const Job *job;
    const Dataset *dataset;
    const Model *model;
    bool is_terminal; /* elsewhere, names are data and stay as they are */
    size_t row;       /* of the input */
} Sheet;

/* A spreadsheet would run text that starts like a formula; an apostrophe keeps it text. */
static void write_text(const Sheet *sheet, const char *prefix, const char *text)
{
    double number = 0;
    bool like_formula =
        !*prefix && *text && strchr("=+-@\t\r", *text) && !text_to_number(text, &number);
    char *cell = memory_format("%s%s%s", like_formula ? "'" : "", prefix, text);
    if (sheet->is_terminal) {
        text_make_printable(cell);
    }
    if (strpbrk(cell, ",;\"\r\n")) {
        csv_fwrite(sheet->stream, cell, strlen(cell));
    } else {
        fputs(cell, sheet->stream);
    }
    free(cell);
}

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
        return model_output(sheet->model).channels;
    }
    return is_by_pixel(sheet) ? 1 : lists_every_class(task) ? task->classes + 1 : 2;
}

static int64_t cell_count(const Sheet *sheet)
{
    return shape_rows(model_output(sheet->model)) * cells_per_place(sheet);
}

/* Pixels come in PyTorch's order: channel by channel, and then row by row. */
static void write_pixel_heading(const Sheet *sheet, int64_t index)
{
    Shape shape = model_output(sheet->model);
    int64_t pixel = index % shape_rows(shape);
    if (cells_per_place(sheet) > 1) {
        fprintf(sheet->stream, "c%lld_", (long long)(index / shape_rows(shape)));
    }
    fprintf(sheet->stream, "y%lld_x%lld", (long long)(pixel / shape.width),
            (long long)(pixel % shape.width));
}

static void write_step_heading(const Sheet *sheet, int64_t index)
{
    const Task *task = &sheet->dataset->task;
    int cells = cells_per_place(sheet);
    int cell = (int)(index % cells);
    bool has_steps = shape_rows(model_output(sheet->model)) > 1;
    Label step = has_steps ? text_label("t%lld_", (long long)(index / cells)) : (Label){""};
    if (task->classes == 0 && cells > 1) {
        fprintf(sheet->stream, "%sprediction_%d", step.text, cell);
    } else if (cell == 0) {
        fprintf(sheet->stream, "%sprediction", step.text);
    } else if (lists_every_class(task)) {
        write_text(sheet, text_label("%sp_", step.text).text,
                   dataset_class_name(sheet->dataset, cell - 1));
    } else {
        fprintf(sheet->stream, "%sp", step.text);
    }
}

static void write_header(const Sheet *sheet)
{
    fputs(sheet->dataset->row_names ? "file," : "", sheet->stream);
    for (int64_t i = 0; i < cell_count(sheet); i++) {
        fputs(i ? "," : "", sheet->stream);
        (is_by_pixel(sheet) ? write_pixel_heading : write_step_heading)(sheet, i);
    }
    fputc('\n', sheet->stream);
}

static void write_name(const Sheet *sheet)
{
    const json_t *name = json_array_get(json_array_get(sheet->dataset->row_names, sheet->row), 0);
    if (name) {
        write_text(sheet, "", json_string_value(name));
        fputc(',', sheet->stream);
    }
}

static void write_empty_row(const Sheet *sheet)
{
    write_name(sheet);
    fputs("\"\"", sheet->stream); /* so that even a row of one cell is no blank line */
    for (int64_t i = 1; i < cell_count(sheet); i++) {
        fputc(',', sheet->stream);
    }
    fputc('\n', sheet->stream);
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
    write_text(sheet, "",
               is_spare ? dataset_spare_name(predicted).text
                        : dataset_class_name(sheet->dataset, predicted));
}

static void write_classes(const Sheet *sheet, const float *outputs, int columns)
{
    Objective objective = sheet->model->objective;
    int best = prediction_class(sheet->model, outputs);
    write_class(sheet, best);
    if (!objective.one_hot) {
        double second = prediction_value(sheet->job, outputs, 0);
        fprintf(sheet->stream, ",%.6g,%.6g", 1 - second, second);
        return;
    }

    double total = 0;
    for (int i = 0; i < columns; i++) {
        total += exp((double)outputs[i] - outputs[best]);
    }
    const Task *task = &sheet->dataset->task;
    Range listed = lists_every_class(task) ? (Range){0, task->classes} : (Range){best, best + 1};
    for (int i = (int)listed.begin; i < listed.end; i++) {
        fprintf(sheet->stream, ",%.6g",
                objective.kind == LOSS_CROSS_ENTROPY
                    ? exp((double)outputs[i] - outputs[best]) / total
                    : prediction_value(sheet->job, outputs, i));
    }
}

static void write_values(const Sheet *sheet, const float *outputs, int columns)
{
    for (int i = 0; i < columns; i++) {
        fprintf(sheet->stream, "%s%.8g", i ? "," : "", prediction_value(sheet->job, outputs, i));
    }
}

static void write_steps(const Sheet *sheet, const float *outputs)
{
    Shape shape = model_output(sheet->model);
    for (int64_t step = 0; step < shape_rows(shape); step++, outputs += shape.channels) {
        fputs(step ? "," : "", sheet->stream);
        (sheet->dataset->task.classes > 0 ? write_classes : write_values)(sheet, outputs,
                                                                          shape.channels);
    }
}

static void write_pixels(const Sheet *sheet, const float *outputs)
{
    Shape shape = model_output(sheet->model);
    for (int64_t i = 0; i < cell_count(sheet); i++) {
        const float *pixel = outputs + i % shape_rows(shape) * shape.channels;
        fputs(i ? "," : "", sheet->stream);
        if (sheet->dataset->task.classes > 0) {
            write_class(sheet, prediction_class(sheet->model, pixel));
        } else {
            fprintf(sheet->stream, "%.8g",
                    prediction_value(sheet->job, pixel, (int)(i / shape_rows(shape))));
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
        write_name(sheet);
        (is_by_pixel(sheet) ? write_pixels : write_steps)(sheet, outputs + sample * size);
        fputc('\n', sheet->stream);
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

bool prediction_write_sheet(Trained *trained, FILE *stream, Error *error)
{
    Sheet sheet = {
        stream, &trained->job, &trained->job.dataset, &trained->job.model, isatty(fileno(stream)),
        0};
    write_header(&sheet);
    for (int part = 0; part < PART_COUNT; part++) {
        Subset all = {.part = (Part)part, .count = (uint32_t)sheet.dataset->parts[part].count};
        if (all.count > 0 && !write_part(trained, &sheet, all, error)) {
            return false;
        }
    }
    write_unpredictable_rows(&sheet);
    return true;
}

#include "cli/prediction.h"

#include <string.h>

enum {
    PREAMBLE_BYTES = 10, /* the magic, the version and the header's length */
    HEADER_ALIGNMENT = 64,
};

typedef struct {
    FILE *stream;
    const Job *job;
    size_t row; /* of the input */
} ArrayFile;

static void write_header(const ArrayFile *file)
{
    const Dataset *dataset = &file->job->dataset;
    int64_t rows = dataset->row_names
                       ? (int64_t)json_array_size(dataset->row_names)
                       : dataset->parts[PART_TRAIN].count + dataset->parts[PART_HELD_OUT].count;
    Shape shape = model_output(&file->job->model);
    bool has_classes = dataset->task.classes > 0;
    bool is_image = shape.kind == SHAPE_IMAGE;
    Label plane =
        is_image ? text_label("%d, %d", shape.height, shape.width) : text_label("%d", shape.height);
    Label sizes = has_classes ? plane
                  : is_image  ? text_label("%d, %.40s", shape.channels, plane.text)
                              : text_label("%.40s, %d", plane.text, shape.channels);

    Phrase header;
    TEXT_FORMAT(header.text, "{'descr': '<%s', 'fortran_order': False, 'shape': (%lld, %s), }",
                has_classes ? "i4" : "f4", (long long)rows, sizes.text);
    int length =
        (int)round_up(PREAMBLE_BYTES + (int64_t)strlen(header.text) + 1, HEADER_ALIGNMENT) -
        PREAMBLE_BYTES;
    fprintf(file->stream, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, length % 256, length / 256, length - 1,
            header.text);
}

/* `outputs` is NULL for a row that has no prediction. */
static void write_classes(const ArrayFile *file, const float *outputs)
{
    const Model *model = &file->job->model;
    Shape shape = model_output(model);
    for (int64_t row = 0; row < shape_rows(shape); row++) {
        int32_t label =
            outputs ? prediction_class(model, outputs + row * shape.channels) : IGNORED_LABEL;
        fwrite_unlocked(&label, sizeof label, 1, file->stream);
    }
}

static void write_values(const ArrayFile *file, const float *outputs)
{
    Shape shape = model_output(&file->job->model);
    bool is_planar = shape.kind == SHAPE_IMAGE;
    for (int64_t i = 0; i < shape_size(shape); i++) {
        int64_t row = is_planar ? i % shape_rows(shape) : i / shape.channels;
        int channel = (int)(is_planar ? i / shape_rows(shape) : i % shape.channels);
        float value =
            outputs ? (float)prediction_value(file->job, outputs + row * shape.channels, channel)
                    : NAN;
        fwrite_unlocked(&value, sizeof value, 1, file->stream);
    }
}

static void write_row(ArrayFile *file, const float *outputs)
{
    (file->job->dataset.task.classes > 0 ? write_classes : write_values)(file, outputs);
    file->row++;
}

static void write_unpredictable_rows(ArrayFile *file)
{
    while (dataset_skips_row(&file->job->dataset, file->row)) {
        write_row(file, NULL);
    }
}

static void write_batch(void *receiver, const float *outputs, int samples)
{
    ArrayFile *file = receiver;
    for (int i = 0; i < samples; i++) {
        write_unpredictable_rows(file);
        write_row(file, outputs + i * shape_size(model_output(&file->job->model)));
    }
}

bool prediction_write_array(Trained *trained, FILE *stream, Error *error)
{
    ArrayFile file = {stream, &trained->job, 0};
    write_header(&file);
    for (int part = 0; part < PART_COUNT; part++) {
        Subset all = {.part = (Part)part, .count = (uint32_t)file.job->dataset.parts[part].count};
        Score unused;
        if (all.count > 0 && !engine_evaluate(&trained->engine, all,
                                              &(OutputSink){write_batch, &file}, &unused, error)) {
            return false;
        }
    }
    write_unpredictable_rows(&file);
    return true;
}

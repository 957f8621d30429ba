/* A trained model as an ONNX file, between what nntui does to its inputs and to its outputs. */
#include "export/export.h"

#include "export/onnx_table.h"

#define ONLY_INPUT "input"

/* One number for each channel, in a shape that broadcasts over a batch of the value. */
static OnnxTensor by_channel(Onnx *onnx, const Value *value,
                             const float numbers[MAX_PIXEL_CHANNELS])
{
    int channels = value->shape.channels;
    if (channels > MAX_PIXEL_CHANNELS) {
        return onnx_number(onnx, numbers[0]);
    }
    bool is_image = value->shape.kind == SHAPE_IMAGE;
    return onnx_numbers(onnx, is_image ? INTEGERS(channels, 1, 1) : INTEGERS(channels), numbers);
}

/* A PyTorch model's has the shape that its `forward` takes. */
static OnnxTensor declare_array(Onnx *onnx, const Job *job, int index, bool is_whole)
{
    const Task *task = &job->model.task;
    const char *name = task_input_count(task) == 1 ? ONLY_INPUT : task->names[index];
    Integers column = onnx_shape_of(job->model.binding.inputs[index]);
    Integers own = INTEGERS(ONNX_SAME);
    Sizes sizes;
    if (!job->torch || !torch_input_sizes(job->torch, task, index, &sizes)) {
        return onnx_add_input(onnx, name, is_whole ? ONNX_INT64 : ONNX_FLOAT, column);
    }
    for (int i = 0; i < sizes.rank; i++) {
        integers_add(&own, sizes.axes[i].size);
    }
    OnnxTensor input = onnx_add_input(onnx, name, is_whole ? ONNX_INT64 : ONNX_FLOAT, own);
    return own.count == column.count &&
                   memcmp(own.items, column.items, (size_t)own.count * sizeof *own.items) == 0
               ? input
               : onnx_reshape(onnx, input, column);
}

static void add_array(Onnx *onnx, const Job *job, int index)
{
    const Value *input = job->model.binding.inputs[index];
    bool is_whole = task_input(&job->model.task, index).ids > 0;
    OnnxTensor x = declare_array(onnx, job, index, is_whole);
    if (is_whole) {
        onnx_define_whole(onnx, input, x);
        return;
    }
    const StoredValues *stored = &job->dataset.parts[PART_TRAIN].inputs[index];
    if (stored->scaled) {
        x = ONNX(onnx, "Mul", x, by_channel(onnx, input, stored->scale));
        x = ONNX(onnx, "Add", x, by_channel(onnx, input, stored->shift));
    }
    onnx_define(onnx, input, x);
}

static void add_arrays(Onnx *onnx, const Job *job, const Progress *progress)
{
    for (int i = 0; i < task_input_count(&job->model.task); i++) {
        if (job->model.binding.inputs[i]) {
            add_array(onnx, job, i);
        }
    }
    if (job->model.task.is_text) {
        progress_notice(progress,
                        "the file takes rows of %s token ids, as 'nntui tokenize' gives them, and "
                        "gives the logits of the token after each; pad a shorter text at its end",
                        text_count(task_context(&job->model.task)).text);
    }
    if (json_object_get(job->dataset.preparation, "image_size")) {
        progress_notice(
            progress,
            "the file takes pictures that are already resized and cropped, as %s from 0 to 255",
            shape_label(job->model.task.input).text);
    }
}

/* A table's targets are all logarithms, or none is. */
static OnnxTensor restore_targets(Onnx *onnx, OnnxTensor y, const Dataset *dataset)
{
    int count = dataset->standardised_targets;
    float *scales = memory_new(3 * (size_t)count, sizeof *scales);
    float *shifts = scales + count;
    float *offsets = shifts + count;
    for (int i = 0; i < count; i++) {
        scales[i] = (float)dataset->target_scalings[i].scale;
        shifts[i] = (float)dataset->target_scalings[i].shift;
        offsets[i] = (float)dataset->target_scalings[i].log_offset;
    }
    y = ONNX(onnx, "Mul", y, onnx_numbers(onnx, INTEGERS(count), scales));
    y = ONNX(onnx, "Add", y, onnx_numbers(onnx, INTEGERS(count), shifts));
    if (dataset->target_scalings->is_log) {
        y = ONNX(onnx, "Sub", ONNX(onnx, "Exp", y), onnx_numbers(onnx, INTEGERS(count), offsets));
        y = ONNX(onnx, "Relu", y);
    }
    free(scales);
    return y;
}

/* As dataset_own_units(). */
static OnnxTensor in_own_units(Onnx *onnx, OnnxTensor y, const Job *job)
{
    const Dataset *dataset = &job->dataset;
    const PixelScaling *pixels = &dataset->pixel_targets;
    if (job->model.objective.classifies) {
        return y;
    }
    if (pixels->applies) {
        y = ONNX(onnx, "Sub", y, by_channel(onnx, job->model.output, pixels->shift));
        return ONNX(onnx, "Div", y, by_channel(onnx, job->model.output, pixels->scale));
    }
    return dataset->standardised_targets > 0 ? restore_targets(onnx, y, dataset) : y;
}

static void add_list(Onnx *onnx, const char *key, const json_t *list)
{
    if (json_array_size(list) > 0) {
        char *text = json_dumps(list, 0);
        onnx_add_metadata(onnx, key, text_or_empty(text));
        free(text);
    }
}

/* What is needed to read the output. */
static void add_metadata(Onnx *onnx, const Job *job)
{
    const Dataset *dataset = &job->dataset;
    onnx_add_metadata(onnx, "loss", loss_names[job->model.objective.kind]);
    add_list(onnx, "classes", json_object_get(dataset->preparation, "classes"));
    json_t *targets = json_array();
    json_t *answers = json_array();
    for (int i = 0; dataset->task.target.channels > 1 && dataset_target_name(dataset, i); i++) {
        json_array_append_new(targets, json_string(dataset_target_name(dataset, i)));
        if (dataset->has_labels) {
            json_array_append_new(answers, json_string(dataset_label_answer(dataset, i, true)));
        }
    }
    add_list(onnx, "targets", targets);
    add_list(onnx, "yes", answers);
    json_decref(targets);
    json_decref(answers);
}

static bool build(Onnx *onnx, const OnnxRequest *request, Error *error)
{
    const Job *job = request->job;
    const json_t *recipe = json_object_get(job->dataset.preparation, "table");
    onnx_set_scope(onnx, "preprocessing");
    if (recipe) {
        if (!onnx_table_fits(recipe, &job->model)) {
            return error_input(error, "the run's stored description of its table is damaged");
        }
        onnx_table_encode(onnx, recipe, &job->model, &request->progress);
    } else {
        add_arrays(onnx, job, &request->progress);
    }

    OnnxTensor y = onnx_add_model(onnx, error);
    if (!y) {
        return false;
    }
    onnx_set_scope(onnx, "postprocessing");
    y = onnx_table_blank(onnx, recipe, in_own_units(onnx, y, job));
    onnx_add_output(onnx, y, onnx_shape_of(job->model.output));
    add_metadata(onnx, job);
    return true;
}

static bool write_files(Onnx *onnx, const OnnxRequest *request, const char *path, Error *error)
{
    if (onnx_constant_bytes(onnx) <= request->max_inline_bytes) {
        return onnx_write(onnx, path, false, error);
    }
    Path data = onnx_data_path(path);
    if ((request->run && !export_check_destination(request->run, data.text, error)) ||
        !onnx_write(onnx, path, true, error)) {
        return false;
    }
    progress_notice(&request->progress,
                    "the weights are too large for an ONNX file, and are in %s; keep it beside %s",
                    data.text, path);
    return true;
}

bool export_onnx(const OnnxRequest *request, const char *path, Error *error)
{
    Onnx *onnx = onnx_new(&request->job->model, request->weights, request->job->model_name);
    bool written = build(onnx, request, error) && write_files(onnx, request, path, error);
    onnx_free(onnx);
    return written;
}

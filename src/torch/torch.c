#include "torch/torch.h"

#include "graph/objective.h"
#include "ops/ops.h"
#include "torch/import.h"
#include "torch/stored.h"

static bool try_example(TorchModel *torch, Error *error)
{
    Signature *signature = &torch->signature;
    Import import = {&torch->archive, signature, .loss = LOSS_AUTO};
    Model trial;
    bool imported = import_model(&trial, &import, error);
    if (!imported && signature->has_fixed_batch && signature->example_batch > 1) {
        Error ignored;
        model_free(&trial);
        signature->presumes_batch = true;
        imported = import_model(&trial, &import, &ignored);
    }
    torch->output = imported ? model_output(&trial) : shape_vector(0);
    model_free(&trial);
    return imported;
}

TorchModel *torch_open(const char *path, Error *error)
{
    TorchModel *torch = NEW(TorchModel);
    if (!archive_open(&torch->archive, path, error)) {
        free(torch);
        return NULL;
    }
    bool opened =
        signature_read(&torch->signature, &torch->archive, error) && try_example(torch, error);
    if (!opened) {
        torch_close(torch);
        error_add_context(error, "%s", path);
        return NULL;
    }
    return torch;
}

void torch_close(TorchModel *torch)
{
    if (torch) {
        archive_close(&torch->archive);
    }
    free(torch);
}

static bool check_inputs(const Signature *signature, const ModelRequest *request, Error *error)
{
    const Task *task = &request->task;
    if (task_input_count(task) != signature->inputs.count) {
        return error_input(error, "the model has %d inputs, but %s gives %d",
                           signature->inputs.count, request->dataset, task_input_count(task));
    }
    for (int i = 0; i < signature->inputs.count; i++) {
        const InputRequest *input = &signature->inputs.items[i];
        Shape column = task_input(task, i).shape;
        Sizes sizes;
        bool channels_last = false;
        if (!import_fit_input(input, column, &sizes, &channels_last)) {
            error_set(error, ERROR_INPUT,
                      "the model's input '%s' takes samples of %s, but %s has %s; 'nntui show' on "
                      "the data says how it is read, and the example must have that shape",
                      input->name, input_request_label(input).text, request->dataset,
                      shape_label(column).text);
            TEXT_FORMAT(error->brief, "the model takes %s", input_request_label(input).text);
            return false;
        }
    }
    return true;
}

/* False if the last layer is as it should be, or cannot be changed by itself. */
static bool choose_head(const Model *model, const ModelRequest *request, NewHead *head)
{
    const Node *node = model_head(model);
    int outputs = model_output(model).channels;
    bool is_one_of_two =
        request->task.classes == 2 && request->loss != LOSS_CROSS_ENTROPY && outputs == 1;
    head->outputs = objective_output_width(request);
    /* A text seldom has the last token of its vocabulary. */
    bool is_vocabulary = request->task.classes > 0 && request->task.target.kind == SHAPE_SEQUENCE &&
                         outputs > head->outputs;
    if (outputs == head->outputs || is_one_of_two || is_vocabulary || !node ||
        node->outputs[0]->shape.channels != outputs) {
        return false;
    }
    head->axis = node->op->outputs_axis;
    TEXT_COPY(head->weight.text, model_parameter(model, node->inputs[OPERAND_WEIGHT])->name);
    if (node->inputs[OPERAND_BIAS]) {
        TEXT_COPY(head->bias.text, model_parameter(model, node->inputs[OPERAND_BIAS])->name);
    }
    return true;
}

/* The model stays as it is if what follows the layer spells out its size. */
static void replace_head(Model *model, const Import *import, const ModelRequest *request)
{
    Model resized;
    Error ignored;
    if (!import_model(&resized, import, &ignored) ||
        model_output(&resized).channels != import->head.outputs) {
        model_free(&resized);
        return;
    }
    int outputs = model_output(model).channels;
    Label remedy = text_label("; 'classes: %d' in a dataset's YAML keeps it", outputs);
    bool can_keep = request->task.classes > 0 && request->task.classes < outputs;
    model_notice(
        &resized, "the last layer, '%s', is made afresh: it has %s outputs, and %s needs %s%s",
        model->layers[model_head(model)->layer].name, text_count(outputs).text, request->dataset,
        text_count(import->head.outputs).text, can_keep ? remedy.text : "");
    model_free(model);
    *model = resized;
}

static void give_notices(Model *model, const Signature *signature)
{
    if (signature->output_count > 1) {
        model_notice(model, "the model returns %d tensors, and only the first is trained",
                     signature->output_count);
    }
    if (signature->frozen_batchnorms + signature->frozen_dropouts > 0) {
        model_notice(
            model,
            "exported in eval mode, which is now fixed: %d batchnorm layers keep their running "
            "statistics, and %d dropout layers are off, as is any stochastic depth; export "
            "model.train() to change that",
            signature->frozen_batchnorms, signature->frozen_dropouts);
    }
}

bool torch_build(Model *model, const TorchModel *torch, const ModelRequest *request, Error *error)
{
    const char *path = torch->archive.path.text;
    Import import = {&torch->archive, &torch->signature, &request->task, .loss = request->loss};
    if (!check_inputs(&torch->signature, request, error)) {
        return false;
    }
    if (!import_model(model, &import, error)) {
        return error_within(error, "%s, on %s's samples of %s", path, request->dataset,
                            task_inputs_label(&request->task).text);
    }
    if (choose_head(model, request, &import.head)) {
        replace_head(model, &import, request);
    }
    give_notices(model, &torch->signature);
    OutputWording wording = {.place = path, .subject = "the model"};
    return objective_fit(model, request, &wording, error) &&
           stored_read_constants(&model->store, &torch->archive, error);
}

bool torch_input_sizes(const TorchModel *torch, const Task *task, int index, Sizes *sizes)
{
    bool channels_last = false;
    return import_fit_input(&torch->signature.inputs.items[index], task_input(task, index).shape,
                            sizes, &channels_last) &&
           !channels_last;
}

bool torch_load_weights(const TorchModel *torch, const Model *model, bool afresh, uint32_t seed,
                        Weights weights, Error *error)
{
    ParameterStore own = model->store; /* the file has no adapters */
    own.count = store_own_count(&own);
    return stored_load_weights(&own, &torch->archive, afresh, seed, weights, error);
}

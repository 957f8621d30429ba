#include "torch/signature.h"

#include "torch/calls.h"

static bool is_symbolic(const json_t *size)
{
    return json_object_get(size, "as_expr") != NULL;
}

static const json_t *argument_of(const json_t *node, const char *name)
{
    size_t index = 0;
    const json_t *input = NULL;
    json_array_foreach (json_object_get(node, "inputs"), index, input) {
        if (text_equal(record_text(input, "name"), name)) {
            return json_object_get(input, "arg");
        }
    }
    return NULL;
}

static bool read_sizes(Signature *signature, int index, const json_t *sizes, Error *error)
{
    InputRequest *input = &signature->inputs.items[index];
    InputRequest *example = &signature->examples.items[index];
    if (json_array_size(sizes) < 1 || json_array_size(sizes) > MAX_RANK) {
        return error_input(error,
                           "its input '%s' has %zu axes; nntui takes the batch and up to %d more",
                           input->name, json_array_size(sizes), MAX_RANK - 1);
    }
    const json_t *batch = json_array_get(sizes, 0);
    if (index == 0) {
        signature->example_batch = size_hint(batch);
    }
    signature->has_fixed_batch |= !is_symbolic(batch);
    if (size_hint(batch) != signature->example_batch || size_hint(batch) < 1 ||
        size_hint(batch) > MAX_TENSOR_ELEMENTS) {
        return error_input(error, "the first axis of its input '%s' is not the batch", input->name);
    }
    input->rank = (int)json_array_size(sizes) - 1;
    *example = *input;
    double count = 1;
    for (int i = 0; i < input->rank; i++) {
        const json_t *size = json_array_get(sizes, (size_t)i + 1);
        example->sizes[i] = size_hint(size);
        input->sizes[i] = is_symbolic(size) ? 0 : example->sizes[i];
        count *= example->sizes[i] > 0 ? (double)example->sizes[i] : INFINITY;
    }
    return count <= (double)MAX_TENSOR_ELEMENTS ||
           error_input(error, "its input '%s' is empty, or has more than %s values in a sample",
                       input->name, text_count(MAX_TENSOR_ELEMENTS).text);
}

static bool add_input(Signature *signature, const char *symbol, Error *error)
{
    if (signature->inputs.count == MAX_INPUTS) {
        return error_input(error, "a model may have at most %d inputs", MAX_INPUTS);
    }
    int index = signature->inputs.count++;
    InputRequest *input = &signature->inputs.items[index];
    const json_t *record =
        json_object_get(json_object_get(signature->graph, "tensor_values"), symbol);
    signature->examples.count++;
    signature->symbols[index] = symbol;
    TEXT_COPY(input->name, symbol);
    text_make_printable(input->name);
    for (int i = 0; i < index; i++) {
        if (text_equal(signature->inputs.items[i].name, input->name)) {
            return error_input(error, "two of its inputs are called '%s'", input->name);
        }
    }
    input->is_whole = scalar_type_is_whole(record_integer(record, "dtype"));
    return read_sizes(signature, index, json_object_get(record, "sizes"), error);
}

static bool read_inputs(Signature *signature, Error *error)
{
    size_t index = 0;
    const json_t *spec = NULL;
    json_array_foreach (signature->specs, index, spec) {
        const char *symbol =
            reference_name(json_object_get(json_object_get(spec, "user_input"), "arg"));
        if (symbol && !add_input(signature, symbol, error)) {
            return false;
        }
    }
    return signature->inputs.count > 0 || error_input(error, "the model takes no tensor");
}

static bool read_outputs(Signature *signature, const json_t *specs, Error *error)
{
    size_t index = 0;
    const json_t *spec = NULL;
    json_array_foreach (specs, index, spec) {
        const char *symbol =
            reference_name(json_object_get(json_object_get(spec, "user_output"), "arg"));
        if (json_object_get(spec, "buffer_mutation")) {
            return error_input(error, "it was saved after run_decompositions(), which takes its "
                                      "layers apart; save what torch.export.export returns");
        }
        signature->output = signature->output ? signature->output : symbol;
        signature->output_count += symbol != NULL;
    }
    return signature->output || error_input(error, "the model returns no tensor");
}

static void survey_call(Signature *signature, const json_t *node)
{
    const char *target = record_text(node, "target");
    const json_t *trains = argument_of(node, "train");
    trains = trains ? trains : argument_of(node, "training");
    const json_t *rate = argument_of(node, "p");
    rate = rate ? rate : argument_of(node, "dropout");
    if (json_is_false(json_object_get(trains, "as_bool"))) {
        signature->frozen_batchnorms += strstr(target, "batch_norm") != NULL;
        signature->frozen_dropouts += record_number(rate, "as_float") > 0;
    }
    const char *ids = text_or_empty(reference_name(argument_of(node, "indices")));
    for (int i = 0; strstr(target, ".embedding.") && i < signature->inputs.count; i++) {
        signature->inputs.items[i].is_ids |= text_equal(signature->symbols[i], ids);
    }
}

bool signature_read(Signature *signature, const Archive *archive, Error *error)
{
    const json_t *module = json_object_get(archive->model, "graph_module");
    const json_t *written = json_object_get(module, "signature");
    *signature = (Signature){.graph = json_object_get(module, "graph"),
                             .specs = json_object_get(written, "input_specs")};
    if (!read_inputs(signature, error) ||
        !read_outputs(signature, json_object_get(written, "output_specs"), error)) {
        return false;
    }
    size_t index = 0;
    const json_t *node = NULL;
    json_array_foreach (json_object_get(signature->graph, "nodes"), index, node) {
        survey_call(signature, node);
    }
    return true;
}

Label input_request_label(const InputRequest *input)
{
    Label label = {"["};
    for (int i = 0; i < input->rank; i++) {
        TEXT_APPEND(label.text, "%s%s", i > 0 ? ", " : "",
                    input->sizes[i] ? text_label("%lld", (long long)input->sizes[i]).text : "any");
    }
    TEXT_APPEND(label.text, "]");
    return label;
}

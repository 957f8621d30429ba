#include "onnx/messages.h"

#include "base/version.h"

enum {
    IR_VERSION = 8,
    OPSET = 17,
    ML_OPSET = 3,

    SMALLEST_APART = 1024, /* bytes; shapes and other small constants must stay in the graph */
    DATA_ALIGNMENT = 4096, /* so that a runtime can map each tensor */
};

#define BATCH_AXIS "batch"

Onnx *onnx_new(const Model *model, Weights weights, const char *name)
{
    Onnx *onnx = NEW(Onnx);
    *onnx = (Onnx){model,
                   weights,
                   ONNX__MODEL_PROTO__INIT,
                   ONNX__GRAPH_PROTO__INIT,
                   .names = json_object(),
                   .scope = ""};
    onnx->tensors = onnx_allocate(onnx, (size_t)model->graph.value_count, sizeof *onnx->tensors);
    onnx->whole_tensors =
        onnx_allocate(onnx, (size_t)model->graph.value_count, sizeof *onnx->tensors);
    onnx->graph.name = onnx_copy_text(onnx, *name ? name : "model");
    onnx->file.graph = &onnx->graph;
    onnx->file.has_ir_version = true;
    onnx->file.ir_version = IR_VERSION;
    onnx->file.producer_name = "nntui";
    onnx->file.producer_version = NNTUI_VERSION;
    onnx_claim_name(onnx, ONNX_OUTPUT);
    return onnx;
}

void onnx_free(Onnx *onnx)
{
    for (int i = 0; i < onnx->owned_count; i++) {
        free(onnx->owned[i]);
    }
    free(onnx->owned);
    free(onnx->graph.node);
    free(onnx->graph.initializer);
    free(onnx->graph.input);
    free(onnx->graph.output);
    free(onnx->file.opset_import);
    free(onnx->file.metadata_props);
    json_decref(onnx->names);
    free(onnx);
}

void onnx_set_scope(Onnx *onnx, const char *scope)
{
    onnx->scope = scope;
}

/* ---- Inputs and the output ---- */

static Onnx__TensorShapeProto *describe_shape(Onnx *onnx, Integers sizes)
{
    Onnx__TensorShapeProto *shape = onnx_allocate(onnx, 1, sizeof *shape);
    onnx__tensor_shape_proto__init(shape);
    shape->n_dim = (size_t)sizes.count;
    shape->dim = onnx_allocate(onnx, shape->n_dim, sizeof(Onnx__TensorShapeProto__Dimension *));
    for (int i = 0; i < sizes.count; i++) {
        Onnx__TensorShapeProto__Dimension *axis = onnx_allocate(onnx, 1, sizeof *axis);
        onnx__tensor_shape_proto__dimension__init(axis);
        if (i == 0) {
            axis->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
            axis->dim_param = BATCH_AXIS;
        } else {
            axis->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
            axis->dim_value = sizes.items[i];
        }
        shape->dim[i] = axis;
    }
    return shape;
}

static Onnx__ValueInfoProto *describe(Onnx *onnx, char *name, OnnxElement element, Integers shape)
{
    Onnx__TypeProto__Tensor *tensor = onnx_allocate(onnx, 1, sizeof *tensor);
    onnx__type_proto__tensor__init(tensor);
    tensor->has_elem_type = true;
    tensor->elem_type = element;
    tensor->shape = describe_shape(onnx, shape);

    Onnx__TypeProto *type = onnx_allocate(onnx, 1, sizeof *type);
    onnx__type_proto__init(type);
    type->value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    type->tensor_type = tensor;

    Onnx__ValueInfoProto *info = onnx_allocate(onnx, 1, sizeof *info);
    onnx__value_info_proto__init(info);
    info->name = name;
    info->type = type;
    return info;
}

OnnxTensor onnx_add_input(Onnx *onnx, const char *name, OnnxElement element, Integers shape)
{
    char *claimed = onnx_claim_name(onnx, name);
    *APPEND_MESSAGE(onnx->graph.input, onnx->graph.n_input) =
        describe(onnx, claimed, element, shape);
    return claimed;
}

void onnx_define_whole(Onnx *onnx, const Value *value, OnnxTensor tensor)
{
    onnx->whole_tensors[value->id] = tensor;
}

void onnx_add_output(Onnx *onnx, OnnxTensor tensor, Integers shape)
{
    ONNX(onnx, "Identity", tensor);
    onnx->graph.node[onnx->graph.n_node - 1]->output[0] = ONNX_OUTPUT;
    *APPEND_MESSAGE(onnx->graph.output, onnx->graph.n_output) =
        describe(onnx, ONNX_OUTPUT, ONNX_FLOAT, shape);
}

static Onnx__StringStringEntryProto *make_entry(Onnx *onnx, const char *key, const char *value)
{
    Onnx__StringStringEntryProto *entry = onnx_allocate(onnx, 1, sizeof *entry);
    onnx__string_string_entry_proto__init(entry);
    entry->key = onnx_copy_text(onnx, key);
    entry->value = onnx_copy_text(onnx, value);
    return entry;
}

void onnx_add_metadata(Onnx *onnx, const char *key, const char *value)
{
    *APPEND_MESSAGE(onnx->file.metadata_props, onnx->file.n_metadata_props) =
        make_entry(onnx, key, value);
}

OnnxTensor onnx_add_model(Onnx *onnx, Error *error)
{
    const Model *model = onnx->model;
    const Graph *graph = &model->graph;
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        onnx_set_scope(onnx, node->layer == NO_LAYER ? "" : model->layers[node->layer].name);
        OnnxTensor result = node->op->onnx ? node->op->onnx(onnx, node) : NULL;
        if (!result) {
            error_set(error, ERROR_INPUT, "layer '%s' uses %s, which cannot be written as ONNX",
                      onnx->scope, node->op->name);
            return NULL;
        }
        onnx_define(onnx, node->outputs[0], result);
    }
    return onnx_tensor_of(onnx, model->output);
}

/* ---- Writing ---- */

int64_t onnx_constant_bytes(const Onnx *onnx)
{
    size_t bytes = 0;
    for (size_t i = 0; i < onnx->graph.n_initializer; i++) {
        bytes += onnx->graph.initializer[i]->raw_data.len;
    }
    return (int64_t)bytes;
}

Path onnx_data_path(const char *path)
{
    return path_format("%s.data", path);
}

static void import_opset(Onnx *onnx, char *domain, int version)
{
    Onnx__OperatorSetIdProto *opset = onnx_allocate(onnx, 1, sizeof *opset);
    onnx__operator_set_id_proto__init(opset);
    opset->domain = domain;
    opset->has_version = true;
    opset->version = version;
    *APPEND_MESSAGE(onnx->file.opset_import, onnx->file.n_opset_import) = opset;
}

static void move_to_file(Onnx *onnx, Onnx__TensorProto *tensor, NewFile *data)
{
    static const char zeros[DATA_ALIGNMENT];
    fwrite(zeros, 1, (size_t)-ftello(data->stream) % DATA_ALIGNMENT, data->stream);
    Onnx__StringStringEntryProto *entries[] = {
        make_entry(onnx, "location", path_name(data->path.text)),
        make_entry(onnx, "offset", text_label("%lld", (long long)ftello(data->stream)).text),
        make_entry(onnx, "length", text_label("%zu", tensor->raw_data.len).text),
    };
    fwrite(tensor->raw_data.data, 1, tensor->raw_data.len, data->stream);

    tensor->external_data = onnx_allocate(onnx, 1, sizeof entries);
    for (int i = 0; i < COUNT_OF(entries); i++) {
        tensor->external_data[tensor->n_external_data++] = entries[i];
    }
    tensor->has_raw_data = false;
    tensor->has_data_location = true;
    tensor->data_location = ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL;
}

static bool write_data(Onnx *onnx, NewFile *data, const char *path, Error *error)
{
    if (!new_file_open(data, onnx_data_path(path).text, error)) {
        return false;
    }
    for (size_t i = 0; i < onnx->graph.n_initializer; i++) {
        if (onnx->graph.initializer[i]->raw_data.len >= SMALLEST_APART) {
            move_to_file(onnx, onnx->graph.initializer[i], data);
        }
    }
    return true;
}

typedef struct {
    ProtobufCBuffer base;
    FILE *stream;
} StreamBuffer;

static void append_to_stream(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes)
{
    fwrite(bytes, 1, size, ((StreamBuffer *)buffer)->stream);
}

static bool write_graph(const Onnx *onnx, NewFile *file, const char *path, Error *error)
{
    if (!new_file_open(file, path, error)) {
        return false;
    }
    StreamBuffer buffer = {{append_to_stream}, file->stream};
    onnx__model_proto__pack_to_buffer(&onnx->file, &buffer.base);
    return (fflush(file->stream) == 0 && !ferror(file->stream)) ||
           error_failed(error, "cannot write %s: %m", path);
}

/* Neither file replaces an earlier one until both are written. */
bool onnx_write(Onnx *onnx, const char *path, bool data_apart, Error *error)
{
    import_opset(onnx, "", OPSET);
    if (onnx->uses_ml_domain) {
        import_opset(onnx, ML_DOMAIN, ML_OPSET);
    }
    NewFile data = {0};
    NewFile file = {0};
    bool written = (!data_apart || write_data(onnx, &data, path, error)) &&
                   write_graph(onnx, &file, path, error) &&
                   (!data_apart || new_file_commit(&data, error)) && new_file_commit(&file, error);
    new_file_abandon(&data);
    new_file_abandon(&file);
    return written;
}

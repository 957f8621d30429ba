/* Nodes, their attributes, and constants. */
#include "onnx/messages.h"

#include <string.h>

enum {
    MAX_ATTRIBUTES = 12,
    MAX_OUTPUTS = 8,
};

/* ---- Memory and names ---- */

static void *own(Onnx *onnx, void *memory)
{
    *APPEND(onnx->owned, onnx->owned_count) = memory;
    return memory;
}

void *onnx_allocate(Onnx *onnx, size_t count, size_t size)
{
    return own(onnx, memory_new(count + 1, size));
}

static void *copy_items(Onnx *onnx, const void *items, size_t count, size_t size)
{
    return memcpy(onnx_allocate(onnx, count, size), items, count * size);
}

char *onnx_copy_text(Onnx *onnx, const char *text)
{
    return own(onnx, memory_copy_text(text));
}

char *onnx_claim_name(Onnx *onnx, const char *wanted)
{
    char *name = memory_copy_text(wanted);
    json_int_t number = json_integer_value(json_object_get(onnx->names, wanted));
    while (json_object_get(onnx->names, name)) {
        free(name);
        name = memory_format("%s_%lld", wanted, (long long)++number);
    }
    json_object_set_new_nocheck(onnx->names, name, json_integer(0));
    json_object_set_new_nocheck(onnx->names, wanted, json_integer(number));
    return own(onnx, name);
}

static char *claim_scoped_name(Onnx *onnx, const char *word)
{
    char *wanted = memory_format("/%s/%s", onnx->scope, word);
    char *name = onnx_claim_name(onnx, wanted);
    free(wanted);
    return name;
}

/* ---- Constants ---- */

static size_t element_count(Integers shape)
{
    size_t count = 1;
    for (int i = 0; i < shape.count; i++) {
        count *= (size_t)shape.items[i];
    }
    return count;
}

/* `data` is not copied. */
static OnnxTensor add_initialiser(Onnx *onnx, char *name, OnnxElement element, Integers shape,
                                  void *data)
{
    Onnx__TensorProto *tensor = onnx_allocate(onnx, 1, sizeof *tensor);
    onnx__tensor_proto__init(tensor);
    tensor->name = name;
    tensor->n_dims = (size_t)shape.count;
    tensor->dims = copy_items(onnx, shape.items, tensor->n_dims, sizeof(int64_t));
    tensor->has_data_type = true;
    tensor->data_type = element;
    size_t size = element == ONNX_FLOAT ? sizeof(float) : sizeof(int64_t);
    tensor->has_raw_data = true;
    tensor->raw_data = (ProtobufCBinaryData){element_count(shape) * size, data};
    *APPEND_MESSAGE(onnx->graph.initializer, onnx->graph.n_initializer) = tensor;
    return name;
}

OnnxTensor onnx_numbers(Onnx *onnx, Integers shape, const float *numbers)
{
    return add_initialiser(onnx, claim_scoped_name(onnx, "constant"), ONNX_FLOAT, shape,
                           copy_items(onnx, numbers, element_count(shape), sizeof *numbers));
}

OnnxTensor onnx_indices(Onnx *onnx, Integers shape, const int64_t *indices)
{
    return add_initialiser(onnx, claim_scoped_name(onnx, "constant"), ONNX_INT64, shape,
                           copy_items(onnx, indices, element_count(shape), sizeof *indices));
}

OnnxTensor onnx_number(Onnx *onnx, float number)
{
    return onnx_numbers(onnx, (Integers){0}, &number);
}

OnnxTensor onnx_integer(Onnx *onnx, int64_t integer)
{
    return onnx_indices(onnx, (Integers){0}, &integer);
}

OnnxTensor onnx_list(Onnx *onnx, Integers list)
{
    return onnx_indices(onnx, INTEGERS(list.count), list.items);
}

/* ---- Values ---- */

static OnnxTensor add_parameter(Onnx *onnx, const Value *value)
{
    const Parameter *parameter = model_parameter(onnx->model, value);
    float *values = weights_of(onnx->weights, parameter);
    if (value->type.layout != LAYOUT_ROW_MAJOR) {
        const float *stored = values;
        values = onnx_allocate(onnx, (size_t)parameter->size, sizeof *values);
        for (int64_t i = 0; i < parameter->size; i++) {
            values[i] = stored[parameter_position(parameter, i)];
        }
    }
    return add_initialiser(onnx, onnx_claim_name(onnx, parameter->name), ONNX_FLOAT,
                           onnx_shape_of(value), values);
}

OnnxTensor onnx_tensor_of(Onnx *onnx, const Value *value)
{
    if (!onnx->tensors[value->id] && value_is_state(value)) {
        onnx_define(onnx, value, add_parameter(onnx, value));
    } else if (!onnx->tensors[value->id] && onnx->whole_tensors[value->id]) {
        onnx_define(onnx, value, onnx_cast(onnx, onnx->whole_tensors[value->id], ONNX_FLOAT));
    }
    return onnx->tensors[value->id];
}

OnnxTensor onnx_operand(Onnx *onnx, const Node *node, int index)
{
    return node->inputs[index] ? onnx_tensor_of(onnx, node->inputs[index]) : NULL;
}

OnnxTensor onnx_whole_operand(Onnx *onnx, const Node *node, int index)
{
    OnnxTensor *whole = &onnx->whole_tensors[node->inputs[index]->id];
    if (!*whole) {
        *whole = onnx_cast(onnx, onnx_operand(onnx, node, index), ONNX_INT64);
    }
    return *whole;
}

OnnxTensor onnx_batch_size(Onnx *onnx)
{
    if (!onnx->batch_size) {
        onnx->batch_size = ONNX(onnx, "Shape", onnx->graph.input[0]->name);
        onnx_set_integer(onnx, "end", 1);
    }
    return onnx->batch_size;
}

void onnx_define(Onnx *onnx, const Value *value, OnnxTensor tensor)
{
    onnx->tensors[value->id] = tensor;
}

/* ---- Nodes ---- */

static Onnx__NodeProto *last_node(const Onnx *onnx)
{
    return onnx->graph.node[onnx->graph.n_node - 1];
}

OnnxTensor onnx_next_output(Onnx *onnx)
{
    Onnx__NodeProto *node = last_node(onnx);
    char *name = claim_scoped_name(onnx, node->op_type);
    node->output[node->n_output++] = name;
    return name;
}

OnnxTensor onnx_apply(Onnx *onnx, const char *op, const OnnxTensor *inputs, int count)
{
    while (count > 0 && !inputs[count - 1]) {
        count--;
    }
    Onnx__NodeProto *node = onnx_allocate(onnx, 1, sizeof *node);
    onnx__node_proto__init(node);
    node->op_type = onnx_copy_text(onnx, op);
    node->n_input = (size_t)count;
    node->input = onnx_allocate(onnx, node->n_input, sizeof *node->input);
    for (int i = 0; i < count; i++) {
        node->input[i] = (char *)(inputs[i] ? inputs[i] : "");
    }
    node->output = onnx_allocate(onnx, MAX_OUTPUTS, sizeof *node->output);
    node->attribute = onnx_allocate(onnx, MAX_ATTRIBUTES, sizeof(Onnx__AttributeProto *));
    *APPEND_MESSAGE(onnx->graph.node, onnx->graph.n_node) = node;

    OnnxTensor output = onnx_next_output(onnx);
    node->name = node->output[0];
    return output;
}

OnnxTensor onnx_with_number(Onnx *onnx, const char *op, OnnxTensor x, float number)
{
    return ONNX(onnx, op, x, onnx_number(onnx, number));
}

void onnx_use_ml_domain(Onnx *onnx)
{
    last_node(onnx)->domain = ML_DOMAIN;
    onnx->uses_ml_domain = true;
}

/* ---- Attributes ---- */

#define ATTRIBUTE(kind) ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##kind

static Onnx__AttributeProto *add_attribute(Onnx *onnx, const char *name,
                                           Onnx__AttributeProto__AttributeType type)
{
    Onnx__AttributeProto *attribute = onnx_allocate(onnx, 1, sizeof *attribute);
    onnx__attribute_proto__init(attribute);
    attribute->name = onnx_copy_text(onnx, name);
    attribute->has_type = true;
    attribute->type = type;
    Onnx__NodeProto *node = last_node(onnx);
    node->attribute[node->n_attribute++] = attribute;
    return attribute;
}

static ProtobufCBinaryData bytes_of(Onnx *onnx, const char *text)
{
    return (ProtobufCBinaryData){strlen(text), (uint8_t *)onnx_copy_text(onnx, text)};
}

void onnx_set_integer(Onnx *onnx, const char *name, int64_t integer)
{
    Onnx__AttributeProto *attribute = add_attribute(onnx, name, ATTRIBUTE(INT));
    attribute->has_i = true;
    attribute->i = integer;
}

void onnx_set_many_integers(Onnx *onnx, const char *name, const int64_t *integers, int count)
{
    Onnx__AttributeProto *attribute = add_attribute(onnx, name, ATTRIBUTE(INTS));
    attribute->n_ints = (size_t)count;
    attribute->ints = copy_items(onnx, integers, attribute->n_ints, sizeof *integers);
}

void onnx_set_integers(Onnx *onnx, const char *name, Integers integers)
{
    onnx_set_many_integers(onnx, name, integers.items, integers.count);
}

void onnx_set_number(Onnx *onnx, const char *name, float number)
{
    Onnx__AttributeProto *attribute = add_attribute(onnx, name, ATTRIBUTE(FLOAT));
    attribute->has_f = true;
    attribute->f = number;
}

void onnx_set_text(Onnx *onnx, const char *name, const char *text)
{
    Onnx__AttributeProto *attribute = add_attribute(onnx, name, ATTRIBUTE(STRING));
    attribute->has_s = true;
    attribute->s = bytes_of(onnx, text);
}

void onnx_set_texts(Onnx *onnx, const char *name, const char *const *texts, int count)
{
    Onnx__AttributeProto *attribute = add_attribute(onnx, name, ATTRIBUTE(STRINGS));
    attribute->n_strings = (size_t)count;
    attribute->strings = onnx_allocate(onnx, attribute->n_strings, sizeof *attribute->strings);
    for (int i = 0; i < count; i++) {
        attribute->strings[i] = bytes_of(onnx, texts[i]);
    }
}

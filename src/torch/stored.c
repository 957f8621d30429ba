#include "torch/stored.h"

#include "torch/calls.h"

enum {
    MAX_TENSORS = 20000,
    /* Tensors may overlap or repeat their elements, but have at most so many more than the archive
     * has bytes. */
    MAX_SPARE_ELEMENTS = 1 << 26,
};

#define COUNTER_SUFFIX "num_batches_tracked"

typedef struct {
    Symbols *symbols;
    const Import *import;
    json_t *convolution_weights; /* the names of symbols */
    json_t *by_memory;           /* the symbol of each place and shape in the archive */
    json_t *names;               /* of the tensors so far */
    int64_t elements;
} Declaring;

static json_t *find_convolution_weights(const json_t *graph)
{
    json_t *names = json_object();
    size_t index = 0;
    const json_t *node = NULL;
    json_array_foreach (json_object_get(graph, "nodes"), index, node) {
        const json_t *second = json_array_get(json_object_get(node, "inputs"), 1);
        const char *name = reference_name(json_object_get(second, "arg"));
        if (name && strstr(record_text(node, "target"), "conv")) {
            json_object_set_new(names, name, json_true());
        }
    }
    return names;
}

/* A constant may be dropped, so nothing in the state_dict can be its alias. */
static Phrase memory_key(const ArchivedTensor *tensor, ParameterKind kind)
{
    Phrase key;
    TEXT_FORMAT(key.text, "%d %d %d %s %lld %s %s", kind == PARAMETER_CONSTANT, tensor->format.kind,
                tensor->format.bytes, tensor->entry.text, (long long)tensor->offset,
                dimensions_label(tensor->sizes, tensor->rank).text,
                dimensions_label(tensor->strides, tensor->rank).text);
    return key;
}

static Parameter parameter_for(const ArchivedTensor *tensor, const char *name, ParameterKind kind,
                               const NewHead *head)
{
    bool is_counter =
        kind == PARAMETER_BUFFER && tensor->rank == 0 && text_has_suffix(name, COUNTER_SUFFIX);
    Parameter parameter = {
        .kind = kind,
        .state = is_counter ? STATE_STATISTICS : STATE_PARAMETERS,
        .rank = tensor->rank,
        .fill.kind = is_counter ? FILL_CONSTANT : FILL_UNKNOWN,
        .frozen = !is_counter && !(kind == PARAMETER_WEIGHT && tensor->trains),
    };
    TEXT_COPY(parameter.name, name);
    memcpy(parameter.dimensions, tensor->sizes, sizeof tensor->sizes);
    if (*name && (text_equal(name, head->weight.text) || text_equal(name, head->bias.text))) {
        parameter.dimensions[tensor->rank > 1 ? head->axis : 0] = head->outputs;
        parameter.frozen = false;
    }
    return parameter;
}

static int add_parameter(Declaring *declaring, Parameter parameter, bool is_whole)
{
    Model *model = declaring->symbols->composer->model;
    Type type = parameter_type(&parameter);
    parameter.size = type_size(&type, 1);
    *APPEND(model->store.parameters, model->store.count) = parameter;
    View view = view_of(
        graph_add_state(&model->graph, &model->store, model->store.count - 1, parameter.state));
    view.is_whole = is_whole;
    int symbol = symbols_add(declaring->symbols, (Item){ITEM_TENSOR, .tensor = view}, NO_SYMBOL);
    declaring->symbols->symbols[symbol].is_stored = true;
    return symbol;
}

static void add_alias(Declaring *declaring, int symbol, const char *name, ParameterKind kind)
{
    ParameterStore *store = &declaring->symbols->composer->model->store;
    if (kind != PARAMETER_CONSTANT && !json_object_get(declaring->names, name)) {
        Alias *alias = APPEND(store->aliases, store->alias_count);
        TEXT_COPY(alias->name.text, name);
        alias->parameter = declaring->symbols->symbols[symbol].item.tensor.value->parameter;
    }
}

static bool check_name(const Declaring *declaring, const char *name, Error *error)
{
    if (strlen(name) >= sizeof(ParameterName) ||
        json_object_size(declaring->names) >= MAX_TENSORS) {
        return error_input(error,
                           "a model may have at most %s tensors, with names of under %zu bytes",
                           text_count(MAX_TENSORS).text, sizeof(ParameterName));
    }
    return text_equal(text_shown(name).text, name) ||
           error_input(error, "tensor '%s' has a control character in its name", name);
}

static bool declare(Declaring *declaring, const char *symbol_name, const char *name,
                    ParameterKind kind, Error *error)
{
    const Archive *archive = declaring->import->archive;
    ArchivedTensor tensor;
    if (!check_name(declaring, name, error) ||
        !archive_find_tensor(archive, name, &tensor, error)) {
        return false;
    }
    Phrase key = memory_key(&tensor, kind);
    const json_t *known = json_object_get(declaring->by_memory, key.text);
    int symbol = (int)json_integer_value(known);
    if (known) {
        add_alias(declaring, symbol, name, kind);
    } else {
        Parameter parameter = parameter_for(&tensor, name, kind, &declaring->import->head);
        bool convolves =
            tensor.rank >= 3 && json_object_get(declaring->convolution_weights, symbol_name);
        parameter.layout = convolves ? LAYOUT_CHANNELS_LAST : LAYOUT_ROW_MAJOR;
        symbol = add_parameter(declaring, parameter, tensor.format.kind <= ELEMENT_SIGNED);
        json_object_set_new(declaring->by_memory, key.text, json_integer(symbol));
        declaring->elements += tensor.count;
    }
    symbols_name(declaring->symbols, symbol_name, symbol);
    json_object_set_new(declaring->names, name, json_true());
    return declaring->elements <= archive->bytes + MAX_SPARE_ELEMENTS ||
           error_input(error, "its tensors overlap, and have far more elements than it has bytes");
}

static bool declare_spec(Declaring *declaring, const json_t *spec, Error *error)
{
    static const struct {
        const char *key;
        const char *name_key;
        ParameterKind kind;
    } kinds[] = {{"parameter", "parameter_name", PARAMETER_WEIGHT},
                 {"buffer", "buffer_name", PARAMETER_BUFFER},
                 {"tensor_constant", "tensor_constant_name", PARAMETER_CONSTANT}};
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        const json_t *record = json_object_get(spec, kinds[i].key);
        if (record) {
            bool is_left_out = json_is_false(json_object_get(record, "persistent"));
            return declare(declaring, record_text(json_object_get(record, "arg"), "name"),
                           record_text(record, kinds[i].name_key),
                           is_left_out ? PARAMETER_CONSTANT : kinds[i].kind, error);
        }
    }
    return true;
}

bool stored_declare(Symbols *symbols, const Import *import, Error *error)
{
    Declaring declaring = {symbols, import, find_convolution_weights(import->signature->graph),
                           .by_memory = json_object(), .names = json_object()};
    const json_t *specs = import->signature->specs;
    bool declared = true;
    for (size_t i = 0; declared && i < json_array_size(specs); i++) {
        declared = declare_spec(&declaring, json_array_get(specs, i), error);
    }
    /* The state_dict may have further names for a tensor, and tensors that the graph never takes.
     */
    const char *name = NULL;
    json_t *record = NULL;
    json_object_foreach (import->archive->weights, name, record) {
        if (declared && !json_object_get(declaring.names, name)) {
            ParameterKind kind =
                record_flag(record, "is_param") ? PARAMETER_WEIGHT : PARAMETER_BUFFER;
            declared = declare(&declaring, "", name, kind, error);
        }
    }
    json_decref(declaring.convolution_weights);
    json_decref(declaring.by_memory);
    json_decref(declaring.names);
    return declared;
}

/* ---- Values ---- */

/* Where a parameter's values are to go; NULL to leave it. */
typedef float *Destination(const Parameter *parameter, void *context);

static bool read_each(const ParameterStore *store, const Archive *archive, Destination *destination,
                      void *context, Error *error)
{
    ArchivedTensor *tensors = memory_new((size_t)store->count + 1, sizeof *tensors);
    TensorRequest *requests = memory_new((size_t)store->count + 1, sizeof *requests);
    int count = 0;
    bool found = true;
    for (int i = 0; found && i < store->count; i++) {
        const Parameter *parameter = &store->parameters[i];
        float *values = destination(parameter, context);
        found = !values || archive_find_tensor(archive, parameter->name, &tensors[i], error);
        if (values && found && tensors[i].count == parameter->size) {
            requests[count++] = (TensorRequest){&tensors[i], parameter, values};
        }
    }
    bool read = found && archive_read_tensors(archive, requests, count, error);
    free(tensors);
    free(requests);
    return read;
}

static float *room_for_given(const Parameter *parameter, void *context)
{
    (void)context;
    return parameter->given.data;
}

bool stored_read_constants(ParameterStore *store, const Archive *archive, Error *error)
{
    for (int i = 0; i < store->count; i++) {
        Parameter *parameter = &store->parameters[i];
        bool is_given = parameter->kind != PARAMETER_WEIGHT &&
                        parameter->state == STATE_PARAMETERS && parameter->fill.kind != FILL_RANGE;
        if (is_given && !block_allocate(&parameter->given, (size_t)parameter->size * sizeof(float),
                                        "the model's constants", error)) {
            return false;
        }
    }
    return read_each(store, archive, room_for_given, NULL, error);
}

typedef struct {
    Weights weights;
    bool afresh;
} Loading;

static bool is_of_unknown_kind(const Parameter *parameter)
{
    return parameter_trains(parameter) && parameter->fill.kind == FILL_UNKNOWN;
}

static float *room_in_state(const Parameter *parameter, void *context)
{
    const Loading *loading = context;
    bool is_set = parameter->kind != PARAMETER_WEIGHT && parameter->state == STATE_PARAMETERS;
    bool keeps =
        !loading->afresh || parameter_is_constant(parameter) || is_of_unknown_kind(parameter);
    return keeps && !is_set ? weights_of(loading->weights, parameter) : NULL;
}

static void draw_alike(float *values, int64_t count, uint32_t key)
{
    double mean = 0;
    double variance = 0;
    for (int64_t i = 0; i < count; i++) {
        mean += values[i];
    }
    mean /= (double)count;
    for (int64_t i = 0; i < count; i++) {
        variance += (values[i] - mean) * (values[i] - mean) / (double)count;
    }
    for (int64_t i = 0; i < count; i++) {
        values[i] = (float)(mean + sqrt(variance) * random_normal(key, (uint32_t)i));
    }
}

bool stored_load_weights(const ParameterStore *store, const Archive *archive, bool afresh,
                         uint32_t seed, Weights weights, Error *error)
{
    if (!read_each(store, archive, room_in_state, &(Loading){weights, afresh}, error)) {
        return false;
    }
    for (int i = 0; i < store->count; i++) {
        const Parameter *parameter = &store->parameters[i];
        float *values = weights_of(weights, parameter);
        if (afresh && is_of_unknown_kind(parameter)) {
            draw_alike(values, parameter->size, random_key(seed, STREAM_WEIGHTS, (uint64_t)i));
        }
        for (int64_t at = 0; parameter->kind == PARAMETER_WEIGHT && at < parameter->size; at++) {
            if (!isfinite(values[at])) {
                return error_input(error, "%s: tensor '%s' holds NaN or infinity",
                                   archive->path.text, parameter->name);
            }
        }
    }
    return true;
}

#include "torch/calls.h"

#include "base/memory.h"
#include "ops/ops.h"
#include "torch/archive.h"
#include "torch/arguments.h"
#include "torch/groups.h"
#include "torch/layering.h"

#define ATEN "torch.ops.aten."
#define HIGHER_ORDER "torch.ops.higher_order."

enum {
    MAX_DEPTH = 8, /* of graphs within graphs */
    MAX_CALLS = 100000,
    MAX_SYMBOLS = 200000,
    MAX_TROUBLES = 200,
    MAX_FAILURES = 2000, /* of calls, after which the rest are not read */
};

/* What a node calls. */
typedef struct {
    Label name;
    bool is_in_place;
} Target;

int64_t size_hint(const json_t *size)
{
    const json_t *hint = json_object_get(json_object_get(size, "as_expr"), "hint");
    return record_integer(hint ? hint : size, "as_int");
}

/* "torch.ops.aten.add_.Tensor" is "add", in place. */
static Target target_of(const json_t *node)
{
    const char *written = record_text(node, "target");
    Target target = {text_label("%s", written), false};
    if (text_starts_with(written, ATEN)) {
        const char *name = written + strlen(ATEN);
        int length = (int)strcspn(name, ".");
        target.is_in_place = length > 2 && name[length - 1] == '_' && name[length - 2] != '_';
        target.name = text_label("%.*s", length - target.is_in_place, name);
    }
    text_make_printable(target.name.text);
    return target;
}

static const AtenSpelling *find_among(const AtenSpelling *spellings, const char *name)
{
    for (; spellings && spellings->name; spellings++) {
        if (text_equal(spellings->name, name)) {
            return spellings;
        }
    }
    return NULL;
}

static const AtenSpelling *find_spelling(const char *name)
{
    static const AtenSpelling *const general[] = {aten_views,      aten_sizes,      aten_creation,
                                                  aten_arithmetic, aten_reductions, aten_indexing,
                                                  aten_products};
    const AtenSpelling *found = NULL;
    for (int i = 0; !found && i < COUNT_OF(general); i++) {
        found = find_among(general[i], name);
    }
    for (const OpType *const *op = ALL_OPS; !found && *op; op++) {
        found = find_among((*op)->aten, name);
    }
    return found;
}

/* ---- Results ---- */

static json_t *result_names(const json_t *results)
{
    json_t *all = json_array();
    size_t index = 0;
    const json_t *result = NULL;
    json_array_foreach (results, index, result) {
        json_t *names = argument_names(result);
        json_array_extend(all, names);
        json_decref(names);
    }
    return all;
}

static const json_t *tensor_record(const Reader *reader, const char *name)
{
    return json_object_get(json_object_get(reader->graph, "tensor_values"), text_or_empty(name));
}

/* Axes of 1 do not count: PyTorch 2.9 records one too many for an LSTM's final states. */
static void check_shape(Reader *reader, const View *view, const json_t *record)
{
    const json_t *expected = json_object_get(record, "sizes");
    Sizes sizes = view_sizes(view);
    size_t next = 0;
    bool agrees = true;
    for (int i = 0; agrees && i <= sizes.rank; i++) {
        while (next < json_array_size(expected) && size_hint(json_array_get(expected, next)) == 1) {
            next++;
        }
        if (i == sizes.rank) {
            agrees = next == json_array_size(expected);
        } else {
            int64_t size =
                sizes.axes[i].size * (sizes.axes[i].per_sample ? reader->example_batch : 1);
            agrees = size == 1 || size == size_hint(json_array_get(expected, next++));
        }
    }
    if (!agrees) {
        compose_fail(&reader->composer, "gives %s here, and another shape in PyTorch",
                     sizes_label(&sizes).text);
    }
}

static bool is_contiguous(const json_t *record)
{
    const json_t *sizes = json_object_get(record, "sizes");
    double stride = 1;
    for (size_t i = json_array_size(sizes); i-- > 0;) {
        int64_t size = size_hint(json_array_get(sizes, i));
        if (size > 1 &&
            (double)size_hint(json_array_get(json_object_get(record, "strides"), i)) != stride) {
            return false;
        }
        stride *= (double)size;
    }
    return true;
}

/* `reshape`, `contiguous` and `to` copy where they must, and so then share nothing. */
static bool shares_memory(const json_t *source, const json_t *result, const char *op)
{
    bool may_copy =
        text_equal(op, "reshape") || text_equal(op, "flatten") || text_equal(op, "contiguous");
    return record_integer(source, "dtype") == record_integer(result, "dtype") &&
           (!may_copy || is_contiguous(source));
}

static void settle_results(Reader *reader, const json_t *node, Call *call, const json_t *names)
{
    const json_t *first = json_array_get(json_object_get(node, "inputs"), 0);
    const json_t *source = tensor_record(reader, reference_name(json_object_get(first, "arg")));
    for (int i = 0; i < call->result_count; i++) {
        Item *result = &call->results[i];
        const json_t *record =
            tensor_record(reader, json_string_value(json_array_get(names, (size_t)i)));
        if (result->kind == ITEM_TENSOR && record) {
            result->tensor.is_whole = scalar_type_is_whole(record_integer(record, "dtype"));
            result->derivation.is_alias &= shares_memory(source, record, call->name);
            if (reader->presumes_batch) {
                result->tensor = call_with_fixed_batch(call, result->tensor);
            }
            if (reader->example_batch > 0) {
                check_shape(reader, &result->tensor, record);
            }
        }
    }
}

static int add_unknown(Symbols *symbols)
{
    int symbol = symbols_add(symbols, (Item){.kind = ITEM_NONE}, NO_SYMBOL);
    symbols->symbols[symbol].is_unknown = true;
    return symbol;
}

/* A result that the spelling left out is unknown. */
static void name_results(Reader *reader, const json_t *names, const Call *call, int parent)
{
    Symbols *symbols = &reader->symbols;
    for (size_t i = 0; i < json_array_size(names) && symbols->count < MAX_SYMBOLS; i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (name) {
            symbols_name(symbols, name,
                         i < (size_t)call->result_count
                             ? symbols_add(symbols, call->results[i], parent)
                             : add_unknown(symbols));
        }
    }
}

const char *reference_name(const json_t *argument)
{
    return json_string_value(json_object_get(json_object_get(argument, "as_tensor"), "name"));
}

/* ---- Calls ---- */

static void note_trouble(Reader *reader, const Target *target, const Origin *origin)
{
    const char *why = reader->composer.why.text;
    for (int i = 0; i < reader->trouble_count; i++) {
        Trouble *known = &reader->troubles[i];
        if (text_equal(known->op.text, target->name.text) && text_equal(known->why.text, why)) {
            known->count++;
            return;
        }
    }
    if (reader->trouble_count < MAX_TROUBLES) {
        *APPEND(reader->troubles, reader->trouble_count) =
            (Trouble){target->name, reader->composer.why, *origin, 1};
    }
}

/* Batchnorm counts its own batches. */
static bool counts_a_batch(const Reader *reader, int symbol)
{
    const Value *value = reader->symbols.symbols[symbol].item.tensor.value;
    return value && value_is_state(value) &&
           parameter_is_counter(model_parameter(reader->composer.model, value));
}

static void write_in_place(Reader *reader, const Call *call, int symbol)
{
    Symbols *symbols = &reader->symbols;
    if (symbols_owner(symbols, symbol)->is_stored) {
        compose_fail(&reader->composer, "changes a parameter or a buffer");
        reader->changes_state = true;
    } else if (call->result_count == 1 && call->results->kind == ITEM_TENSOR &&
               call->results->tensor.rank == symbols->symbols[symbol].item.tensor.rank) {
        symbols_write(symbols, symbol, call->results->tensor);
    } else {
        symbols_owner(symbols, symbol)->is_unknown = true;
    }
    symbols_owner(symbols, symbol)->is_unknown |= reader->composer.has_failed;
}

/* All names in a list of named arguments, from one of them on. */
static json_t *input_names(const json_t *node, size_t first)
{
    const json_t *inputs = json_object_get(node, "inputs");
    json_t *arguments = json_array();
    for (size_t i = first; i < json_array_size(inputs); i++) {
        json_array_append(arguments, json_object_get(json_array_get(inputs, i), "arg"));
    }
    json_t *names = result_names(arguments);
    json_decref(arguments);
    return names;
}

static int64_t scalar_type_at(const Reader *reader, const json_t *names, size_t index)
{
    return record_integer(tensor_record(reader, json_string_value(json_array_get(names, index))),
                          "dtype");
}

static void describe_tensors(const Reader *reader, const json_t *node, const json_t *results,
                             Call *call)
{
    json_t *later_inputs = input_names(node, 1);
    for (size_t i = 0; i < json_array_size(later_inputs); i++) {
        call->reads_truth_values |= scalar_type_at(reader, later_inputs, i) == SCALAR_TYPE_BOOL;
    }
    json_decref(later_inputs);
    call->scalar_type = scalar_type_at(reader, results, 0);
    for (size_t i = 0; i < CHAR_BIT * sizeof call->unread_results; i++) {
        const char *name = text_or_empty(json_string_value(json_array_get(results, i)));
        call->unread_results |= (uint32_t)!json_object_get(reader->read_names, name) << i;
    }
}

static void read_call(Reader *reader, const json_t *node, const Target *target)
{
    Composer *composer = &reader->composer;
    const AtenSpelling *spelling = find_spelling(target->name.text);
    int nodes_before = composer->model->graph.node_count;
    Arguments arguments = arguments_read(&reader->symbols, node);
    json_t *names = result_names(json_object_get(node, "outputs"));
    int self = arguments.first_symbol;
    bool writes = target->is_in_place && self != NO_SYMBOL;
    bool is_skipped = writes && counts_a_batch(reader, self);
    Call call = {composer,
                 target->name.text,
                 target->is_in_place,
                 spelling ? spelling->variant : 0,
                 reader->calls * STREAMS_PER_CALL,
                 arguments.items,
                 .argument_count = arguments.count};
    if (!spelling) {
        compose_fail(composer, "is not supported");
    } else if (!arguments.any_unknown && !composer->has_failed && !is_skipped) {
        describe_tensors(reader, node, names, &call);
        groups_read(&call, spelling);
        settle_results(reader, node, &call, names);
    }
    reader->results += call.result_count;
    call.result_count = composer->has_failed ? 0 : call.result_count;
    /* `unsqueeze_` and its like change only the view, which goes by the result's name from here. */
    writes &= !(call.result_count == 1 && call.results->derivation.is_alias);
    if (writes && !is_skipped) {
        write_in_place(reader, &call, self);
    }
    if (writes && json_is_string(json_array_get(names, 0))) {
        symbols_name(&reader->symbols, json_string_value(json_array_get(names, 0)), self);
    } else {
        name_results(reader, names, &call, self);
    }
    layering_note(reader, &call, nodes_before);
    free(call.results);
    json_decref(names);
    arguments_free(&arguments);
}

/* ---- Graphs within graphs ---- */

/* Gives the symbols of `from`, a list of names in `outer`, to the names of `to`. */
static void pass_on(Reader *reader, const Symbols *outer, const json_t *from, const json_t *to,
                    bool detaches)
{
    for (size_t i = 0; i < json_array_size(to) && reader->symbols.count < MAX_SYMBOLS; i++) {
        const char *name = text_or_empty(json_string_value(json_array_get(from, i)));
        int symbol = symbols_find(outer, name);
        if (symbol == NO_SYMBOL || symbols_owner(&reader->symbols, symbol)->is_unknown) {
            symbol = add_unknown(&reader->symbols);
        } else if (detaches && reader->symbols.symbols[symbol].item.kind == ITEM_TENSOR) {
            View tensor = symbols_read(&reader->symbols, symbol).tensor;
            tensor = compose_map(&reader->composer, FUNCTION_DETACH, &tensor, 1);
            symbol =
                symbols_add(&reader->symbols, (Item){ITEM_TENSOR, .tensor = tensor}, NO_SYMBOL);
        }
        symbols_name(&reader->symbols, text_or_empty(json_string_value(json_array_get(to, i))),
                     symbol);
    }
}

/* `with torch.no_grad()` and `with torch.autocast()`: some settings, the body, and what it reads.
 */
static void read_block(Reader *reader, const json_t *node, bool detaches)
{
    const json_t *body = NULL;
    json_t *passed = json_array();
    size_t index = 0;
    const json_t *input = NULL;
    json_array_foreach (json_object_get(node, "inputs"), index, input) {
        json_t *argument = json_object_get(input, "arg");
        if (body) {
            json_array_append(passed, argument);
        } else {
            body = json_object_get(json_object_get(argument, "as_graph"), "graph");
        }
    }
    json_t *lists[] = {result_names(passed), result_names(json_object_get(body, "inputs")),
                       result_names(json_object_get(body, "outputs")),
                       result_names(json_object_get(node, "outputs")), passed};
    Symbols outside = {.names = reader->symbols.names};
    Symbols inside = {.names = json_object()};
    reader->symbols.names = inside.names;
    pass_on(reader, &outside, lists[0], lists[1], false);
    calls_read(reader, body);
    reader->symbols.names = outside.names;
    pass_on(reader, &inside, lists[2], lists[3], detaches);
    json_decref(inside.names);
    for (int i = 0; i < COUNT_OF(lists); i++) {
        json_decref(lists[i]);
    }
}

/* Checks at run time, and the truth values that only they read. */
static bool is_assertion(const json_t *node)
{
    const json_t *first = json_array_get(json_object_get(node, "outputs"), 0);
    return !first || json_object_get(first, "as_none") || json_object_get(first, "as_sym_bool");
}

static void check_limits(Reader *reader)
{
    Composer *composer = &reader->composer;
    bool is_too_long = ++reader->calls >= MAX_CALLS ||
                       larger(reader->symbols.count, reader->results) >= MAX_SYMBOLS ||
                       composer->model->graph.node_count >= MAX_NODES;
    if (is_too_long && !reader->is_past_limits) {
        composer->has_failed = false;
        compose_fail(composer, "is past the limits of %s calls, %s tensors and %s ops",
                     text_count(MAX_CALLS).text, text_count(MAX_SYMBOLS).text,
                     text_count(MAX_NODES).text);
    }
    reader->failures += composer->has_failed;
    reader->is_past_limits |= is_too_long || reader->failures >= MAX_FAILURES;
}

static void read_node(Reader *reader, const json_t *node)
{
    Target target = target_of(node);
    Origin origin = origin_of(node);
    const json_t *first =
        json_object_get(json_array_get(json_object_get(node, "inputs"), 0), "arg");
    bool sets_grad = text_equal(target.name.text, HIGHER_ORDER "wrap_with_set_grad_enabled");
    layering_choose(reader, &origin, target.name.text);
    if (reader->depth < MAX_DEPTH &&
        (sets_grad || text_equal(target.name.text, HIGHER_ORDER "wrap_with_autocast"))) {
        read_block(reader, node, sets_grad && !record_flag(first, "as_bool"));
    } else if (!is_assertion(node) || target.is_in_place) {
        read_call(reader, node, &target);
    }
    check_limits(reader);
    if (reader->composer.has_failed) {
        note_trouble(reader, &target, &origin);
        reader->composer.has_failed = false;
    }
}

static json_t *find_read_names(const json_t *graph)
{
    const json_t *nodes = json_object_get(graph, "nodes");
    json_t *read = json_object();
    for (size_t index = 0; index <= json_array_size(nodes); index++) {
        json_t *names = index < json_array_size(nodes)
                            ? input_names(json_array_get(nodes, index), 0)
                            : result_names(json_object_get(graph, "outputs"));
        for (size_t i = 0; i < json_array_size(names); i++) {
            json_object_set_new(read, json_string_value(json_array_get(names, i)), json_true());
        }
        json_decref(names);
    }
    return read;
}

void calls_read(Reader *reader, const json_t *graph)
{
    const json_t *outer = reader->graph;
    json_t *read_outside = reader->read_names;
    reader->read_names = find_read_names(graph);
    const json_t *nodes = json_object_get(graph, "nodes");
    reader->graph = graph;
    reader->depth++;
    for (size_t i = 0; i < json_array_size(nodes) && !reader->is_past_limits; i++) {
        read_node(reader, json_array_get(nodes, i));
    }
    reader->depth--;
    reader->graph = outer;
    json_decref(reader->read_names);
    reader->read_names = read_outside;
}

/* Small programs that are cut from real ones. What the calls read from outside the cut becomes an
 * input or a weight. */
#include "exported.h"

#include "torch/arguments.h"
#include "torch/calls.h"

#include <archive.h>
#include <archive_entry.h>
#include <glob.h>
#include <string.h>

enum {
    WEIGHT_BYTES = 1 << 16, /* in the one entry that all weights share */
    FLOAT32 = 7,
};

#define FIRST_INPUT "first"

/* For each op, a list of its calls, as [graph, place among its nodes, the batch's size]. */
static json_t *calls_by_op;

static void learn_calls(const TorchModel *torch, json_t *lists)
{
    json_t *graph = (json_t *)torch->signature.graph;
    const json_t *input =
        json_object_get(json_object_get(graph, "tensor_values"), torch->signature.symbols[0]);
    json_t *batch = json_array_get(json_object_get(input, "sizes"), 0);
    size_t index = 0;
    const json_t *node = NULL;
    json_array_foreach (json_object_get(graph, "nodes"), index, node) {
        const char *op = record_text(node, "target");
        if (!json_object_get(lists, op)) {
            json_object_set_new(lists, op, json_array());
            json_array_append(calls_by_op, json_object_get(lists, op));
        }
        json_array_append_new(json_object_get(lists, op),
                              json_pack("[OiO]", graph, (int)index, batch));
    }
}

static void learn_models(const char *folder)
{
    glob_t files;
    if (glob(path_join(folder, "*.pt2").text, 0, NULL, &files) != 0) {
        abort();
    }
    calls_by_op = json_array();
    json_t *lists = json_object();
    for (size_t i = 0; i < files.gl_pathc; i++) {
        Error error;
        TorchModel *torch = torch_open(files.gl_pathv[i], &error);
        if (torch) {
            learn_calls(torch, lists);
        }
        torch_close(torch);
    }
    json_decref(lists);
    globfree(&files);
}

static json_t *choose_among(Choices *choices, const json_t *list)
{
    return json_array_get(list, choose(choices, json_array_size(list)));
}

/* A rare op is as likely as a common one. */
static const json_t *choose_place(Choices *choices)
{
    return choose_among(choices, choose_among(choices, calls_by_op));
}

json_t *excerpt_choose_call(Choices *choices)
{
    const json_t *place = choose_place(choices);
    return json_array_get(json_object_get(json_array_get(place, 0), "nodes"),
                          (size_t)json_integer_value(json_array_get(place, 1)));
}

/* ---- Cutting ---- */

typedef struct {
    Excerpt excerpt;
    json_t *made;      /* names */
    json_t *batch;     /* its size, as the inputs have it */
    const char *last;  /* the latest tensor */
    bool keeps_shapes; /* of results, which the reader then compares with its own */
    bool keeps_origins;
    bool carries_on;   /* the next tensor that is missing is to be the latest */
    bool has_no_batch; /* the latest, as far as its record shows */
} Cutter;

static json_t *reference_to(const char *name)
{
    return json_pack("{s{ss}}", "as_tensor", "name", name);
}

static json_t *argument(const char *name, json_t *value)
{
    return json_pack("{ssso}", "name", name, "arg", value);
}

static void add_call(Cutter *cutter, const char *op, json_t *result, json_t *self, json_t *other)
{
    json_array_append_new(cutter->excerpt.nodes,
                          json_pack("{sss[oo*]s[o]}", "target",
                                    text_label("torch.ops.aten.%s.default", op).text, "inputs",
                                    argument("self", self), other, "outputs", result));
}

static void add_input(Cutter *cutter, const char *name, json_t *record)
{
    json_array_set_new(json_object_get(record, "sizes"), 0, json_deep_copy(cutter->batch));
    json_object_set_new(cutter->excerpt.tensors, name, record);
    json_array_append_new(cutter->excerpt.inputs,
                          json_pack("{s{so}}", "user_input", "arg", reference_to(name)));
}

static void add_weight(Cutter *cutter, const char *name, const json_t *record)
{
    const json_t *shape = json_object_get(record, "sizes");
    json_t *sizes = json_array();
    json_t *strides = json_array();
    json_int_t stride = 1;
    for (size_t i = json_array_size(shape); i-- > 0;) {
        json_int_t size = size_hint(json_array_get(shape, i));
        json_array_insert_new(sizes, 0, json_pack("{sI}", "as_int", size));
        json_array_insert_new(strides, 0, json_pack("{sI}", "as_int", stride));
        stride *= size;
    }
    bool is_buffer = text_starts_with(name, "b_") || record_integer(record, "dtype") != FLOAT32;
    int offset = (int)json_object_size(cutter->excerpt.weights);
    json_t *meta = json_pack("{sOsososbs{si}}", "dtype", json_object_get(record, "dtype"), "sizes",
                             sizes, "strides", strides, "requires_grad", !is_buffer,
                             "storage_offset", "as_int", offset);
    json_object_set_new(cutter->excerpt.weights, name,
                        json_pack("{sssbsbso}", "path_name", "weight_0", "is_param", !is_buffer,
                                  "use_pickle", false, "tensor_meta", meta));
    json_array_append_new(cutter->excerpt.inputs,
                          json_pack("{s{s{ss}ss}}", is_buffer ? "buffer" : "parameter", "arg",
                                    "name", name, is_buffer ? "buffer_name" : "parameter_name",
                                    name));
}

/* A name with no record is a size, and most of those are the batch's. */
static void supply(Cutter *cutter, const char *name, const json_t *record, const json_t *batch)
{
    const json_t *sizes = json_object_get(record, "sizes");
    bool is_stored = strchr("pbc", name[0]) && name[1] == '_';
    if (!record) {
        add_call(cutter, "sym_size", json_pack("{s{ss}}", "as_sym_int", "as_name", name),
                 reference_to(FIRST_INPUT), NULL);
    } else if (!is_stored && cutter->carries_on) {
        add_call(cutter, "alias", reference_to(name), reference_to(cutter->last), NULL);
        cutter->carries_on = false;
    } else if (!is_stored && size_hint(json_array_get(sizes, 0)) == size_hint(batch)) {
        add_input(cutter, name, json_deep_copy(record));
    } else {
        add_weight(cutter, name, record);
    }
}

/* The names in a call's inputs or outputs that are new to the excerpt, which now has them. */
static json_t *new_names(Cutter *cutter, const json_t *list)
{
    json_t *found = json_array();
    size_t index = 0;
    const json_t *entry = NULL;
    json_array_foreach (list, index, entry) {
        const json_t *value = json_object_get(entry, "arg");
        json_t *names = argument_names(value ? value : entry);
        for (size_t i = 0; i < json_array_size(names); i++) {
            const char *name = json_string_value(json_array_get(names, i));
            if (name && *name && !json_object_get(cutter->made, name)) {
                json_object_set_new(cutter->made, name, json_true());
                json_array_append(found, json_array_get(names, i));
            }
        }
        json_decref(names);
    }
    return found;
}

static void take_call(Cutter *cutter, const json_t *node, const json_t *records,
                      const json_t *batch)
{
    size_t index = 0;
    const json_t *name = NULL;
    json_t *read = new_names(cutter, json_object_get(node, "inputs"));
    json_array_foreach (read, index, name) {
        const char *text = json_string_value(name);
        supply(cutter, text, json_object_get(records, text), batch);
    }
    json_t *made = new_names(cutter, json_object_get(node, "outputs"));
    json_array_foreach (made, index, name) {
        const json_t *record = json_object_get(records, json_string_value(name));
        if (record && cutter->keeps_shapes) {
            json_object_set_new(cutter->excerpt.tensors, json_string_value(name),
                                json_deep_copy(record));
        }
    }
    json_decref(read);
    json_decref(made);

    json_t *copy = json_deep_copy(node);
    if (!cutter->keeps_origins) {
        json_object_del(copy, "metadata");
    }
    json_array_append_new(cutter->excerpt.nodes, copy);
    const char *result = reference_name(json_array_get(json_object_get(node, "outputs"), 0));
    if (result) {
        const json_t *sizes = json_object_get(json_object_get(records, result), "sizes");
        cutter->last = result;
        cutter->has_no_batch = size_hint(json_array_get(sizes, 0)) != size_hint(batch);
    }
}

static void take_calls(Cutter *cutter, Choices *choices)
{
    const json_t *place = choose_place(choices);
    const json_t *graph = json_array_get(place, 0);
    const json_t *nodes = json_object_get(graph, "nodes");
    int64_t middle = json_integer_value(json_array_get(place, 1));
    int64_t first = larger(middle - (int64_t)choose(choices, 4), 0);
    int64_t end =
        smaller(middle + 1 + (int64_t)choose(choices, 3), (int64_t)json_array_size(nodes));
    if (!cutter->batch) {
        cutter->batch = json_array_get(place, 2);
        add_input(cutter, FIRST_INPUT,
                  json_pack("{sis[n{si}]}", "dtype", FLOAT32, "sizes", "as_int", 3));
    }
    for (int64_t i = first; i < end; i++) {
        take_call(cutter, json_array_get(nodes, (size_t)i), json_object_get(graph, "tensor_values"),
                  json_array_get(place, 2));
    }
}

/* One way or another, the last tensor becomes an output that has a batch and a weight behind it. */
static void add_output(Cutter *cutter, Choices *choices)
{
    json_t *scalar = json_pack("{sis[]}", "dtype", FLOAT32, "sizes");
    add_weight(cutter, "gain", scalar);
    json_decref(scalar);
    json_t *last = reference_to(cutter->last);
    switch (choose(choices, cutter->has_no_batch ? 4 : 2)) {
    case 0:
        add_call(cutter, "flatten", reference_to("end"), last,
                 argument("start_dim", json_pack("{si}", "as_int", 1)));
        break;
    case 1:
        add_call(cutter, "alias", reference_to("end"), last, NULL);
        break;
    default:
        add_call(cutter, "sum", reference_to("total"), last, NULL);
        add_call(cutter, "add", reference_to("end"), reference_to("total"),
                 argument("other", reference_to(FIRST_INPUT)));
    }
    add_call(cutter, "mul", reference_to("output"), reference_to("end"),
             argument("other", reference_to("gain")));
    json_array_append_new(cutter->excerpt.outputs,
                          json_pack("{s{so}}", "user_output", "arg", reference_to("output")));
}

/* ---- Writing ---- */

static void write_entry(struct archive *zip, const char *name, const void *bytes, size_t size)
{
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, name);
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_set_size(entry, (la_int64_t)size);
    archive_write_header(zip, entry);
    archive_write_data(zip, bytes, size);
    archive_entry_free(entry);
}

static void write_document(struct archive *zip, const char *name, json_t *document)
{
    char *text = json_dumps(document, JSON_COMPACT);
    write_entry(zip, name, text, strlen(text));
    free(text);
    json_decref(document);
}

/* Takes the excerpt's parts. */
static void write_archive(const Excerpt *excerpt, const char *path)
{
    static float weights[WEIGHT_BYTES / sizeof(float)];
    for (int i = 0; i < COUNT_OF(weights) && weights[COUNT_OF(weights) - 1] == 0; i++) {
        weights[i] = (float)(i % 7) / 4;
    }
    struct archive *zip = archive_write_new();
    archive_write_set_format_zip(zip);
    archive_write_zip_set_compression_store(zip);
    archive_write_open_filename(zip, path);
    write_document(zip, "model/models/model.json",
                   json_pack("{s{si}s{s{sosos[o]}s{soso}}}", "schema_version", "major",
                             ARCHIVE_SCHEMA_MAJOR, "graph_module", "graph", "nodes", excerpt->nodes,
                             "tensor_values", excerpt->tensors, "outputs", reference_to("output"),
                             "signature", "input_specs", excerpt->inputs, "output_specs",
                             excerpt->outputs));
    write_document(zip, "model/data/weights/model_weights_config.json",
                   json_pack("{so}", "config", excerpt->weights));
    write_entry(zip, "model/data/weights/weight_0", weights, sizeof weights);
    archive_write_free(zip);
}

void excerpt_write(Choices *choices, const char *models, const char *path)
{
    if (!calls_by_op) {
        learn_models(models);
    }
    Cutter cutter = {{json_array(), json_object(), json_array(), json_array(), json_object()},
                     .made = json_object(),
                     .last = FIRST_INPUT};
    cutter.keeps_shapes = choose(choices, 4) == 1;
    cutter.keeps_origins = choose(choices, 8) == 1;
    for (int cuts = choose(choices, 3) == 1 ? 2 : 1; cuts > 0; cuts--) {
        take_calls(&cutter, choices);
        cutter.carries_on = true;
    }
    for (size_t left = choose(choices, 5); left > 0; left--) {
        excerpt_mutate(&cutter.excerpt, choices);
    }
    add_output(&cutter, choices);
    if (choose(choices, 16) == 1) {
        excerpt_mutate(&cutter.excerpt, choices);
    }
    write_archive(&cutter.excerpt, path);
    json_decref(cutter.made);
}

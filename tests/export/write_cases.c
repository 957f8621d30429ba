/* Usage: write_cases FOLDER
 * Exports each op's self-test cases, the self-test's models, random models and single nodes as
 * N.onnx, each with an N.json of inputs and of the reference's output, for read_back.py. */
#include "cases.h"

#include "export/export.h"
#include "graph/cases.h"
#include "graph/interpreter.h"
#include "onnx/file.h"
#include "tests/numerics/random_model.h"

enum {
    BATCH = 3,
    RANDOM_MODELS = 40,
    APART_EVERY = 5, /* one case in so many has its weights in a file of their own */
};

/* Where a spelling in ONNX takes another way than in its op's own cases. */
static const OpCase further_cases[] = {
    {"resize",
     "{type: upsample, size: [7, 3], mode: bilinear}, {type: upsample, scale: 2, mode: bilinear, "
     "align_corners: true}",
     IMAGE(4, 5, 3), .batch = 2},
    {"resize to one",
     "{type: upsample, size: [1, 6], mode: bilinear}, {type: upsample, size: [3, 1], mode: "
     "bilinear, align_corners: true}",
     IMAGE(4, 5, 3), .batch = 2},
    {"nearest", "{type: upsample, scale: 3}, {type: upsample, scale: [1, 4]}", IMAGE(3, 5, 2),
     .batch = 2},
    {"constant padding of a sequence", "{type: pad, padding: [-2, 3], value: 2}", SEQUENCE(5, 3),
     .batch = 2},
    {"wide dilated pool",
     "{type: maxpool, kernel: 2, stride: 4, dilation: 3, padding: 1, ceil_mode: true}",
     IMAGE(8, 7, 3), .batch = 2},
    {"output padding",
     "{type: conv_transpose, channels: 2, kernel: 3, dilation: 3, padding: 2, output_padding: 2}",
     IMAGE(4, 3, 3), .batch = 2},
    {"norms of vectors", "{type: groupnorm, groups: 2}, rmsnorm, layernorm, softmax", VECTOR(8),
     .batch = 2},
    {0},
};

static const char *folder;
static int case_count;

void require(bool succeeded, const char *subject, const Error *error)
{
    if (!succeeded) {
        fprintf(stderr, "%s: %s\n", subject, error->text);
        exit(EXIT_FAILURE);
    }
}

/* A batch of a value, in PyTorch's order. */
static json_t *list_of(const Interpreter *interpreter, const Value *value)
{
    const double *numbers = array_of(interpreter, value);
    int64_t size = shape_size(value->shape);
    int64_t rows = shape_rows(value->shape);
    json_t *list = json_array();
    for (int64_t i = 0; i < BATCH * size; i++) {
        int64_t at = i % size;
        at = value->shape.kind == SHAPE_IMAGE ? at % rows * value->shape.channels + at / rows : at;
        json_array_append_new(list, record_make_number(numbers[i / size * size + at]));
    }
    return list;
}

static void bind_weights(Interpreter *interpreter, const Model *model, Weights weights)
{
    for (int id = 0; id < model->graph.value_count; id++) {
        const Value *value = model->graph.values[id];
        if (value_is_state(value)) {
            const Parameter *parameter = model_parameter(model, value);
            double *array = interpreter_allocate(interpreter, parameter->size);
            for (int64_t i = 0; i < parameter->size; i++) {
                array[i] = weights_of(weights, parameter)[i];
            }
            interpreter_bind(interpreter, value, array);
        }
    }
}

/* Real numbers are multiples of a quarter at every third place, so that some are equal. */
static void draw_input(Interpreter *interpreter, const Value *value)
{
    uint32_t key = random_key((uint32_t)case_count, STREAM_DATA, (uint64_t)value->id);
    double *array = interpreter_allocate(interpreter, count_of(interpreter, value));
    for (uint32_t i = 0; i < count_of(interpreter, value); i++) {
        float real = 2 * random_normal(key, i);
        array[i] = value->type.scalar == SCALAR_ID
                       ? (double)(random_bits(key, i) % (uint32_t)value->type.ids)
                       : (i % 3 ? real : roundf(4 * real) / 4);
    }
    interpreter_bind(interpreter, value, array);
}

static json_t *run_reference(const Model *model, Weights weights)
{
    const Graph *graph = &model->graph;
    Interpreter interpreter;
    interpreter_open(&interpreter, graph, BATCH);
    bind_weights(&interpreter, model, weights);
    json_t *inputs = json_array();
    for (int i = 0; i < graph->input_count; i++) {
        if (graph->inputs[i].value != model->targets) {
            draw_input(&interpreter, graph->inputs[i].value);
            json_array_append_new(inputs, list_of(&interpreter, graph->inputs[i].value));
        }
    }
    for (int i = 0; i < graph->node_count; i++) {
        interpreter_run(&interpreter, &graph->nodes[i]);
    }
    json_t *record =
        json_pack("{soso}", "inputs", inputs, "output", list_of(&interpreter, model->output));
    record_set_flag(record, "is_random", model_find_node(model, &op_noise) != NULL);
    interpreter_close(&interpreter);
    return record;
}

void write_case(const char *name, const Model *model)
{
    const ParameterStore *store = &model->store;
    float *memory =
        memory_new((size_t)(store->parameter_floats + store->statistic_floats) + 1, sizeof(float));
    Weights weights = {memory, .statistics = memory + store->parameter_floats};
    store_initialise(store, (uint32_t)case_count, weights);
    store_disturb_constants(store, (uint32_t)case_count, weights);

    Job *job = NEW(Job);
    job->model = *model;
    OnnxRequest request = {
        job, weights, .max_inline_bytes = case_count % APART_EVERY ? ONNX_MAX_INLINE_BYTES : 0};
    json_t *record = run_reference(model, weights);
    record_set_text(record, "name", name);
    Error error;
    require(export_onnx(&request, path_format("%s/%d.onnx", folder, case_count).text, &error) &&
                record_save(record, path_format("%s/%d.json", folder, case_count).text, &error),
            name, &error);
    case_count++;
    json_decref(record);
    free(job);
    free(memory);
}

static void write_run(const char *name, SelftestRun *run, bool opened, const Error *error)
{
    require(opened, name, error);
    write_case(name, &run->job.model);
    selftest_close(run);
}

int main(int argc, char **argv)
{
    folder = argc > 1 ? argv[1] : ".";
    static SelftestRun run;
    Error error;
    Settings flags = settings_default();
    require(settings_set_named(&flags, "device", "cpu", &error), "device", &error);

    for (const OpType *const *op = ALL_OPS; *op; op++) {
        for (const OpCase *test = (*op)->cases; (*op)->role == ROLE_LAYER && test->name; test++) {
            write_run(selftest_op_name(*op, test).text, &run,
                      selftest_open_op(&run, test, &flags, &error), &error);
        }
    }
    for (const OpCase *test = further_cases; test->name; test++) {
        write_run(test->name, &run, selftest_open_op(&run, test, &flags, &error), &error);
    }
    for (const SelftestCase *test = selftest_cases; test < selftest_cases + selftest_case_count;
         test++) {
        write_run(test->name, &run, selftest_open(&run, test, &flags, &error), &error);
    }
    for (uint32_t seed = 1; seed <= RANDOM_MODELS; seed++) {
        static RandomModel model;
        random_model_make(&model, seed);
        write_run(model.test.name, &run, selftest_open(&run, &model.test, &flags, &error), &error);
    }
    write_single_nodes();
    return EXIT_SUCCESS;
}

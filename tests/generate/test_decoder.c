/* Generation against the reference's logits for the whole window, on each back end. */
#include "diagnose/selftest.h"
#include "generate/decoder.h"
#include "generate/generator.h"
#include "graph/cases.h"
#include "tests/numerics/setups.h"

#include <string.h>

#define TOLERANCE 1e-4 /* of the logits' root mean square */

enum {
    VOCABULARY = 37,
    CONTEXT = 72, /* two chunks of a prompt, and some tokens more */
    SHORT_CONTEXT = 8,
    SHORT_CONTEXT_KEPT = 6,
    BATCH = 2,
};

typedef struct {
    const char *name;
    const char *layers;
    bool has_caches;
    const char *train; /* further settings */
} Design;

#define TABLE "{type: embedding, name: table, units: 18, std: 0.5}, "
#define HEAD "{type: linear, units: auto, bias: false, share: table}"

static const Design gpt2 = {"GPT-2",
                            TABLE
                            "positions, dropout, "
                            "{type: residual, body: [layernorm, {type: linear, units: 54}, "
                            "{type: dot_product_attention, heads: 3, causal: true, dropout: 0.1}, "
                            "{type: linear, units: 18}]}, "
                            "{type: residual, body: [layernorm, {type: linear, units: 21}, gelu, "
                            "{type: linear, units: 18}]}, "
                            "{type: attention, heads: 1, causal: true}, layernorm, " HEAD,
                            true, ""};

#define LLAMA                                                                                      \
    TABLE "{type: rmsnorm, name: x}, {type: linear, name: q, units: 24}, "                         \
          "{type: rotary, name: query, heads: 4}, {type: linear, units: 12, from: x}, "            \
          "{type: rotary, name: key, heads: 2}, {type: linear, name: value, units: 70, from: x}, " \
          "{type: dot_product_attention, heads: 4, kv_heads: 2, causal: true, "                    \
          "from: [query, key, value]}, {type: linear, name: mixed, units: 18}, "                   \
          "{type: linear, name: up, units: 18}, {type: swiglu, from: [mixed, up]}, rmsnorm, " HEAD

static const Design llama = {"Llama", LLAMA, true, ""};
static const Design adapted = {"Llama with LoRA", LLAMA, true, "lora: 2"};

static const Design bigram = {
    "no attention", TABLE "{type: tanh, name: bent}, {type: multiply, from: [bent, table]}, " HEAD,
    true, ""};

static const Design lstm = {"LSTM", TABLE "{type: lstm, hidden: 18, output: sequence}, " HEAD,
                            false, ""};

/* The padding that follows a prompt is hidden from it only because the mask is causal too. */
static const Design masked = {
    "stored mask", TABLE "{type: attention, heads: 2, causal: true, stored_mask: true}, " HEAD,
    false, ""};

static void open_design(SelftestRun *run, const Design *design, int context, Setup setup)
{
    Label train = text_label("loss: cross_entropy, optimizer: adam, lr: 0.05, batch_size: %d, %s",
                             BATCH, design->train);
    SelftestCase test = {
        design->name,
        design->layers,
        train.text,
        {VECTOR(context), SEQUENCE(context, 1), .classes = VOCABULARY, .ids = VOCABULARY},
        .samples = 3 * BATCH};
    Settings flags = setup_apply(setup);
    Error error;
    require(selftest_open(run, &test, &flags, &error) && selftest_reset(run, &error), &error);
}

static void train_a_step(SelftestRun *run)
{
    Error error;
    require(engine_step(&run->engine, NULL, &error) && selftest_read(run, &error), &error);
    for (Outcome outcome; engine_take(&run->engine, &outcome);) {
    }
}

/* (context, VOCABULARY), by the model's own graph in double precision. They last as long as the
 * interpreter. */
static const double *plain_logits(Interpreter *plain, const SelftestRun *run, const int32_t *ids,
                                  int count)
{
    const Model *model = &run->job.model;
    interpreter_open(plain, &model->graph, 1);
    for (int id = 0; id < model->graph.value_count; id++) {
        const Value *value = model->graph.values[id];
        int64_t size = value_is_state(value) ? count_of(plain, value) : 0;
        double *numbers =
            size > 0 ? interpreter_bind(plain, value, interpreter_allocate(plain, size)) : NULL;
        for (int64_t i = 0; i < size; i++) {
            numbers[i] = run->state[value->state][model_parameter(model, value)->offset + i];
        }
    }
    double *input =
        interpreter_bind(plain, model->graph.inputs[0].value, interpreter_allocate(plain, CONTEXT));
    for (int i = 0; i < count; i++) {
        input[i] = ids[i];
    }
    for (int i = 0; i < model->graph.node_count; i++) {
        interpreter_run(plain, &model->graph.nodes[i]);
    }
    return array_of(plain, model->output);
}

static void expect_logits(Decoder *decoder, const int32_t *ids, int count, const double *all,
                          const char *name)
{
    Error error;
    const float *found = decoder_logits(decoder, ids, count, &error);
    require(found != NULL, &error);
    const double *wanted = all + (count - 1) * VOCABULARY;
    for (int id = 0; id < VOCABULARY; id++) {
        if (!(fabs(found[id] - wanted[id]) <= TOLERANCE * root_mean_square(wanted, VOCABULARY))) {
            fail_msg("%s: after %d tokens, logit %d is %.7g, not %.7g", name, count, id, found[id],
                     wanted[id]);
        }
    }
}

/* Prompts with no chunk, with a part of one, and with two and then single tokens. */
static void expect_design_to_decode(const Design *design, Setup setup)
{
    static const int prompts[] = {1, 6, CONTEXT - 5};
    int32_t ids[CONTEXT];
    for (uint32_t i = 0; i < CONTEXT; i++) {
        ids[i] = (int32_t)(random_bits(1, i) % VOCABULARY);
    }
    SelftestRun run;
    open_design(&run, design, CONTEXT, setup);
    train_a_step(&run); /* LoRA's adapters start as zeros */
    Interpreter plain;
    const double *wanted = plain_logits(&plain, &run, ids, CONTEXT);

    Decoder decoder;
    Error error;
    Backend *backend = run.engine.backend;
    require(decoder_open(&decoder, &run.engine, CONTEXT, &error), &error);
    assert_int_equal(decoder.has_caches, design->has_caches);
    for (int i = 0; i < COUNT_OF(prompts); i++) {
        require(decoder_restart(&decoder, &error) &&
                    backend->calls->fill_arena(backend, 0xff, &error),
                &error);
        int last = prompts[i] == CONTEXT - 5 ? CONTEXT : prompts[i] + 1;
        for (int count = prompts[i]; count <= last; count++) {
            expect_logits(&decoder, ids, count, wanted, design->name);
        }
    }
    decoder_close(&decoder);
    interpreter_close(&plain);
    selftest_close(&run);
}

static void expect_all_to_decode(Setup setup)
{
    const Design *designs[] = {&gpt2, &llama, &adapted, &bigram, &lstm, &masked};
    for (int i = 0; i < COUNT_OF(designs); i++) {
        expect_design_to_decode(designs[i], setup);
    }
}

static void logits_are_the_whole_windows_on_the_cpu(void **state __attribute__((unused)))
{
    const char *const sets[] = {"baseline", "avx2", "avx512"};
    for (int i = 0; i < COUNT_OF(sets) && processor_runs(sets[i]); i++) {
        expect_all_to_decode((Setup){"cpu", sets[i], "", 1});
    }
}

static void logits_are_the_whole_windows_on_a_gpu(void **state __attribute__((unused)))
{
    expect_all_to_decode(setup_of_standin());
}

static void threads_share_rows_and_heads(void **state __attribute__((unused)))
{
    const Design wide = {"wide",
                         TABLE "{type: linear, units: 1545}, "
                               "{type: dot_product_attention, heads: 5, causal: true}, "
                               "{type: linear, units: 12001}, {type: linear, units: 18}, " HEAD,
                         true, "freeze: [1, 3, 4]"};
    expect_design_to_decode(&wide, (Setup){"cpu", "", "", MAX_TEST_THREADS});
}

static int32_t likeliest_after(const SelftestRun *run, const int32_t *ids, int count)
{
    Interpreter plain;
    const double *logits = plain_logits(&plain, run, ids, count) + (count - 1) * VOCABULARY;
    int32_t best = 0;
    for (int32_t id = 0; id < VOCABULARY; id++) {
        best = logits[id] > logits[best] ? id : best;
    }
    interpreter_close(&plain);
    return best;
}

static void expect_window_to_move(const Design *design, Setup setup)
{
    SelftestRun run;
    open_design(&run, design, SHORT_CONTEXT, setup);
    Tokens text = {0};
    for (int32_t id = 0; id < SHORT_CONTEXT + 2; id++) {
        tokens_add(&text, 3 * id);
    }
    Error error;
    Generator *generator = generator_open(&run.engine, CONTEXT, &error);
    require(generator && generator_begin(generator, &text, (Sampling){0}, &error), &error);

    int kept = design->has_caches ? SHORT_CONTEXT_KEPT : SHORT_CONTEXT;
    for (int seen = SHORT_CONTEXT; text.count < 3 * SHORT_CONTEXT;) {
        int32_t id = 0;
        require(generator_next(generator, VOCABULARY, &id, &error), &error);
        assert_int_equal(id, likeliest_after(&run, text.ids + text.count - seen, seen));
        tokens_add(&text, id);
        seen = seen < SHORT_CONTEXT ? seen + 1 : kept;
    }
    generator_close(generator);
    tokens_free(&text);
    selftest_close(&run);
}

static void expect_windows_to_move(Setup setup)
{
    expect_window_to_move(&gpt2, setup);
    expect_window_to_move(&llama, setup);
    expect_window_to_move(&lstm, setup);
}

static void a_full_window_moves_on_on_the_cpu(void **state __attribute__((unused)))
{
    expect_windows_to_move((Setup){"cpu", "", "", 1});
}

static void a_full_window_moves_on_on_a_gpu(void **state __attribute__((unused)))
{
    expect_windows_to_move(setup_of_standin());
}

static void write_a_little(Generator *generator)
{
    int32_t ids[] = {1, 2, 3, 4, 5};
    int32_t id = 0;
    Error error;
    require(generator_begin(generator, &(Tokens){ids, .count = COUNT_OF(ids)},
                            (Sampling){1, .top_p = 1}, &error) &&
                generator_next(generator, VOCABULARY, &id, &error) &&
                generator_next(generator, VOCABULARY, &id, &error),
            &error);
}

/* With the first-use check on, which on a GPU replaces the weights for a while. */
static void expect_training_to_be_unchanged(Setup setup, Precision precision)
{
    SelftestRun runs[2];
    Error error;
    for (int writes = false; writes <= true; writes++) {
        SelftestRun *run = &runs[writes];
        open_design(run, &gpt2, SHORT_CONTEXT, setup);
        run->job.settings.precision = (int)precision;
        run->job.settings.mode = MODE_DETERMINISTIC;
        Generator *generator = generator_open(&run->engine, SHORT_CONTEXT, &error);
        require(generator != NULL, &error);
        for (int step = 0; step < 3; step++) {
            train_a_step(run);
            run->job.settings.verify = true;
            if (writes) {
                write_a_little(generator);
            }
        }
        generator_close(generator);
        require(selftest_read(run, &error), &error);
    }
    for (StateKind kind = 0; kind < STATE_KIND_COUNT; kind++) {
        assert_memory_equal(runs[0].state[kind], runs[1].state[kind],
                            model_state_floats(&runs[0].job.model, kind) * sizeof(float));
    }
    selftest_close(&runs[0]);
    selftest_close(&runs[1]);
}

static void training_is_unchanged_on_the_cpu(void **state __attribute__((unused)))
{
    expect_training_to_be_unchanged((Setup){"cpu", "", "", 1}, PRECISION_FP32);
}

static void training_in_bf16_is_unchanged_on_a_gpu(void **state __attribute__((unused)))
{
    expect_training_to_be_unchanged(setup_of_standin(), PRECISION_BF16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(logits_are_the_whole_windows_on_the_cpu),
        cmocka_unit_test(logits_are_the_whole_windows_on_a_gpu),
        cmocka_unit_test(threads_share_rows_and_heads),
        cmocka_unit_test(a_full_window_moves_on_on_the_cpu),
        cmocka_unit_test(a_full_window_moves_on_on_a_gpu),
        cmocka_unit_test(training_is_unchanged_on_the_cpu),
        cmocka_unit_test(training_in_bf16_is_unchanged_on_a_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

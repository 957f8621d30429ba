/* cuDNN's fused attention: where it is chosen, and what takes its place. The real cuDNN compiles a
 * kernel for each plan, so there are few. */
#include "tests/cuda/rig.h"

#include <stdlib.h>
#include <string.h>

enum {
    STEPS = 2,
    GPT2_CONTEXT = 1024,
    TEXT_BYTES = 32 * GPT2_CONTEXT,
    FIRST_FUSING_CUDNN = 91002,
};

#define BF16_LOSS_TOLERANCE 0.01f

/* The first layer's keys and values need no gradient. The second's each cover half of theirs. */
static const Subject crossed = {
    "layers: [{type: linear, name: wide, units: 32},\n"
    "  {type: dot_product_attention, name: one, heads: 4, kv_heads: 1, from: [wide, input, "
    "input]},\n"
    "  {type: dot_product_attention, heads: 2, kv_heads: 1, from: [one, one]},\n"
    "  {type: linear, units: auto}]\n"
    "train: {loss: mse, optimizer: sgd, lr: 0.3, batch_size: 2}",
    "{generator: sequences, shape: [128, 8], samples: 4, held_out: 0}",
};

static void expect_engine(const Program *program, const char *engine)
{
    int passes = 0;
    for (int i = 0; i < program->graph->node_count; i++) {
        if (program->graph->nodes[i].op == &op_attention) {
            assert_string_equal(program->reports[i].engine, engine);
            passes++;
        }
    }
    assert_true(passes >= 2);
}

static const char *best_engine(const Rig *rig)
{
    return rig->engine.backend->device.cudnn_version >= FIRST_FUSING_CUDNN ? "attention-fused"
                                                                           : "attention-batched";
}

static Path write_text(void)
{
    Path path = path_join(getenv("XDG_CACHE_HOME"), "text.txt");
    char text[TEXT_BYTES];
    memset(text, 'a', sizeof text);
    Error error;
    assert_true(file_write(path.text, text, sizeof text, &error));
    return path;
}

/* The built-in model, at its own context and batch size. Its layers share one plan. */
static void gpt2_is_planned_for_an_a100_and_an_h100(void **state)
{
    (void)state;
    const char *const cards[] = {"a100", "h100"};
    Path text = write_text();
    for (int i = 0; i < COUNT_OF(cards); i++) {
        setenv("STANDIN_CARD", cards[i], true);
        standin.reset();
        unsetenv("STANDIN_CARD");
        Rig *rig = rig_new((Subject){"gpt2", text.text}, "precision=bf16 tokenizer=bytes", true);
        assert_int_equal(task_context(&rig->job.model.task), GPT2_CONTEXT);
        Engine *engine = &rig->engine;
        rig_expect(rig, engine_open(engine, &rig->job, (Progress){0}, ENGINE_INSISTS, &rig->error));
        ProgramKey key = engine_key(engine, PURPOSE_TRAIN, engine_full_batch(engine), PART_TRAIN);
        const Program *program = engine_plan(engine, key, &rig->error);
        rig_expect(rig, program != NULL);
        expect_engine(program, best_engine(rig));
        rig_close(rig);
    }
}

static Rig *train(const char *settings)
{
    Rig *rig = rig_open(crossed, settings);
    rig_expect(rig, rig_train(rig, STEPS));
    return rig;
}

static void deterministic_mode_does_without_it(void **state)
{
    (void)state;
    Rig *plain = train("precision=bf16 mode=deterministic");
    expect_engine(rig_make_ready(plain), "attention-batched");
    assert_int_equal(standin_counters().executed_nondeterministic_plans, 0);

    Rig *fused = train("precision=bf16 verify=on");
    expect_engine(rig_make_ready(fused), best_engine(fused));
    assert_int_equal(fused->fallbacks, 0);
    for (int step = 0; step < STEPS; step++) {
        assert_float_equal(fused->losses[step], plain->losses[step],
                           BF16_LOSS_TOLERANCE * plain->losses[step]);
    }
    rig_close(fused);
    rig_close(plain);
}

static void a_wrong_engine_gives_way_to_batched_products(void **state)
{
    (void)state;
    standin.wrong_engine(STANDIN_ALL_ENGINES);
    Rig *rig = train("precision=bf16 verify=on");
    expect_engine(rig_make_ready(rig), "attention-batched");
    if (rig->engine.backend->device.cudnn_version >= FIRST_FUSING_CUDNN) {
        assert_contains(rig->notices, "attention-fused gives wrong numbers");
    }
    rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(gpt2_is_planned_for_an_a100_and_an_h100),
        RIG_TEST(deterministic_mode_does_without_it),
        RIG_TEST(a_wrong_engine_gives_way_to_batched_products),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* What a language model's step holds, by its plan. Nothing here is run. */
#include "backend/cpu/cpu.h"
#include "model/model.h"
#include "support.h"

enum {
    WIDTH = 64,
    VOCABULARY = 50000,
    CONTEXT = 256,
};

static const char transformer[] =
    "blocks:\n"
    "  block:\n"
    "    layers: [layernorm, {type: attention, name: mixed, heads: 4, causal: true},\n"
    "             {type: add, name: sum, from: [input, mixed]}, layernorm,\n"
    "             {type: linear, units: 256}, gelu, {type: linear, name: out, units: 64},\n"
    "             {type: add, from: [sum, out]}]\n"
    "layers: [{type: embedding, units: 64}, {type: block, repeat: 16}, layernorm,\n"
    "         {type: linear, units: auto}]\n";

static double arena_bytes(ProgramKey key, int vocabulary)
{
    Error error;
    YamlDocument document;
    Model model;
    Program program;
    ModelRequest request = {
        .task = {shape_vector(CONTEXT), shape_sequence(CONTEXT, 1), vocabulary, vocabulary},
        .loss = LOSS_CROSS_ENTROPY,
        .freeze = "",
        .dataset = "text"};
    key.threads = 2;
    key.unchained = true; /* as large layers are */
    Backend *cpu = cpu_open(&error);
    expect_success(yaml_parse(&document, "m.yaml", transformer, strlen(transformer), &error) &&
                       model_build(&model, &document, &request, &error) &&
                       program_compile(&program, &model, key,
                                       cpu->calls->storage(cpu, key.precision), &error) &&
                       cpu->calls->prepare(cpu, &program, &error),
                   &error);
    program_plan_memory(&program);
    double bytes = (double)program.arena_bytes;
    cpu->calls->release(cpu, &program);
    cpu->calls->close(cpu);
    program_free(&program);
    model_free(&model);
    yaml_close(&document);
    return bytes;
}

static double logit_bytes(int batch)
{
    return (double)batch * CONTEXT * VOCABULARY * sizeof(float);
}

TEST(a_batchs_logits_never_exist_at_once)
{
    /* At this size they would also pass the limit on one tensor. */
    ProgramKey key = {.purpose = PURPOSE_TRAIN, .batch = 256};
    assert_true(arena_bytes(key, VOCABULARY) - arena_bytes(key, WIDTH) < logit_bytes(2));
    key = (ProgramKey){.purpose = PURPOSE_EVALUATE, .batch = 32};
    assert_true(arena_bytes(key, VOCABULARY) < logit_bytes(2));
    key.keeps_output = true;
    assert_true(arena_bytes(key, VOCABULARY) > logit_bytes(key.batch));
}

TEST(recomputing_holds_about_a_block_and_the_cuts)
{
    ProgramKey key = {.purpose = PURPOSE_TRAIN, .batch = 32};
    double plain = arena_bytes(key, WIDTH);
    key.recomputes = true;
    double recomputed = arena_bytes(key, WIDTH);
    printf("measured: recomputing 16 blocks takes %.2f of the memory\n", recomputed / plain);
    assert_true(recomputed < plain / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_batchs_logits_never_exist_at_once),
        cmocka_unit_test(recomputing_holds_about_a_block_and_the_cuts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

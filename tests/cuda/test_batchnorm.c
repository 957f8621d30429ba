/* Batchnorms of many rows: on chip, in pairs and with pooling, against the plain kernels. */
#include "tests/cuda/rig.h"

#include "prepare/faults.h"
#include "program/fusions.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* So few that a tensor takes several rounds, and a pair's gradients need narrow tiles. */
    MULTIPROCESSORS = 9,
    SHARED_BYTES = 48 * 1024,
};

/* A ResNet's stem and its two kinds of block, with odd sizes. */
static const Subject residual = {
    "layers: [{type: conv, channels: 35, kernel: 1, bias: false}, batchnorm, relu,\n"
    "  {type: maxpool, kernel: 3, stride: 2, padding: 1},\n"
    "  {type: residual, body: [batchnorm, relu, batchnorm], shortcut: [tanh, batchnorm]}, relu,\n"
    "  {type: residual, body: [batchnorm]}, relu, global_avgpool, {type: linear, units: auto}]\n"
    "train: {loss: cross_entropy, optimizer: sgd, lr: 0.1, batch_size: 4, precision: fp32}",
    "{generator: shapes, shape: [3, 37, 36], samples: 8, held_out: 0}",
};

static int set_up_small_card(void **state)
{
    if (rig_set_up(state) != 0) {
        return -1;
    }
    json_t *card = json_load_file("tests/standin/cards/h100.json", 0, NULL);
    json_object_set_new(card, "multiProcessorCount", json_integer(MULTIPROCESSORS));
    json_object_set_new(card, "maxSharedMemoryPerBlockOptin", json_integer(SHARED_BYTES));
    Path path = path_format("%s/card.json", getenv("XDG_CONFIG_HOME"));
    int status = json_dump_file(card, path.text, 0);
    json_decref(card);
    setenv("STANDIN_CARD", path.text, true);
    standin.reset();
    unsetenv("STANDIN_CARD");
    return status;
}

#define SMALL_CARD_TEST(test)                                                                      \
    cmocka_unit_test_setup_teardown(test, set_up_small_card, rig_tear_down)

static int regions_of(const Program *program, const char *engine)
{
    int count = 0;
    for (int i = 0; i < program->region_count; i++) {
        count += text_equal(program->regions[i].reports->engine, engine);
    }
    return count;
}

/* Weights that are negative or 0 change which input a pooling takes. */
static Rig *step_with_mixed_weights(const char *settings)
{
    Rig *rig = rig_open(residual, settings);
    const ParameterStore *store = &rig->job.model.store;
    float *values = rig_read(rig, STATE_PARAMETERS);
    for (const Parameter *each = store->parameters; each < store->parameters + store->count;
         each++) {
        for (int i = 0; parameter_trains(each) && each->size == 35 && i < each->size; i++) {
            values[each->offset + i] = strstr(each->name, "weight") ? (float)(i % 5 - 2) : 0.25f;
        }
    }
    Backend *backend = rig->engine.backend;
    rig_expect(rig, backend->calls->write_state(backend, STATE_PARAMETERS, values, &rig->error) &&
                        rig_train(rig, 1));
    free(values);
    return rig;
}

static void assert_same_state(Rig *rig, Rig *plain, StateKind kind)
{
    float *got = rig_read(rig, kind);
    float *wanted = rig_read(plain, kind);
    for (int64_t i = 0; i < model_state_floats(&rig->job.model, kind); i++) {
        assert_true(fabsf(got[i] - wanted[i]) <= 1e-5f * (1 + fabsf(wanted[i])));
    }
    free(got);
    free(wanted);
}

static void a_step_is_that_of_the_plain_kernels(void **state)
{
    (void)state;
    Rig *fused = step_with_mixed_weights("");
    Rig *recomputing = step_with_mixed_weights("recompute=on");
    const char *list = "engines: [" BATCHNORM_ON_CHIP_ENGINE ", " BATCHNORM_POOLED_ENGINE "]";
    Error error;
    assert_true(file_make_folders(path_config_home().text, &error) &&
                file_write(faults_list_path().text, list, strlen(list), &error));
    Rig *plain = step_with_mixed_weights("");

    /* Four norms, of which two are a pair, in each of two passes. */
    assert_int_equal(regions_of(rig_make_ready(fused), BATCHNORM_ON_CHIP_ENGINE), 6);
    assert_int_equal(regions_of(rig_make_ready(fused), BATCHNORM_POOLED_ENGINE), 2);
    assert_int_equal(regions_of(rig_make_ready(plain), BATCHNORM_ON_CHIP_ENGINE), 0);
    assert_int_equal(regions_of(rig_make_ready(plain), BATCHNORM_POOLED_ENGINE), 0);
    Rig *rigs[] = {fused, recomputing};
    for (int i = 0; i < COUNT_OF(rigs); i++) {
        assert_same_state(rigs[i], plain, STATE_GRADIENTS);
        assert_same_state(rigs[i], plain, STATE_STATISTICS);
        rig_close(rigs[i]);
    }
    rig_close(plain);
}

static void sound_kernels_pass_the_first_use_check_in_16_bits(void **state)
{
    (void)state;
    Rig *rig = rig_open(residual, "precision=bf16 verify=on graph=off");
    assert_int_equal(regions_of(rig_make_ready(rig), BATCHNORM_ON_CHIP_ENGINE), 6);
    assert_string_equal(rig->notices, "");
    rig_close(rig);
}

static void a_pooling_stays_with_its_norm_when_dropout_follows(void **state)
{
    (void)state;
    Subject subject = {"layers: [batchnorm, relu, {type: maxpool, kernel: 2}, dropout,\n"
                       "  global_avgpool, {type: linear, units: auto}]\n"
                       "train: {loss: cross_entropy, batch_size: 4}",
                       "{generator: shapes, shape: [3, 18, 16], samples: 8, held_out: 0}"};
    Rig *rig = rig_open(subject, "verify=on graph=off");
    assert_int_equal(regions_of(rig_make_ready(rig), BATCHNORM_POOLED_ENGINE), 2);
    assert_string_equal(rig->notices, "");
    rig_close(rig);
}

static void a_wrong_kernel_gives_way_to_the_plain_ones(void **state)
{
    (void)state;
    Subject small = {"layers: [batchnorm, relu, {type: maxpool, kernel: 2}, batchnorm,\n"
                     "  global_avgpool, {type: linear, units: auto}]\n"
                     "train: {loss: cross_entropy, batch_size: 4, precision: fp32}",
                     "{generator: shapes, shape: [3, 34, 32], samples: 8, held_out: 0}"};
    static const struct {
        const char *kernel;
        const char *engine;
    } plants[] = {
        {"normalise_on_chip", BATCHNORM_ON_CHIP_ENGINE},
        {"gradient_on_chip", BATCHNORM_ON_CHIP_ENGINE},
        {"PooledMoments", BATCHNORM_POOLED_ENGINE},
    };
    for (int i = 0; i < COUNT_OF(plants); i++) {
        standin.wrong_kernel(plants[i].kernel);
        Rig *rig = rig_open(small, "verify=on graph=off");
        assert_int_equal(regions_of(rig_make_ready(rig), plants[i].engine), 0);
        assert_contains(rig->notices, text_label("%s gives wrong numbers", plants[i].engine).text);
        file_remove_tree(path_cache_home().text);
        rig_close(rig);
    }
}

static void a_card_that_refuses_the_grid_is_a_fallback(void **state)
{
    (void)state;
    Subject subject = {"layers: [{type: conv, channels: 4, kernel: 1}, batchnorm,\n"
                       "  global_avgpool, {type: linear, units: auto}]\n"
                       "train: {loss: cross_entropy, batch_size: 4}",
                       "{generator: shapes, shape: [3, 18, 16], samples: 8, held_out: 0}"};
    standin.fail_cooperation(true);
    Rig *rig = rig_open(subject, "graph=on");
    rig_expect(rig, rig_train(rig, 1));
    assert_contains(rig->notices, "takes the place of " BATCHNORM_ON_CHIP_ENGINE);
    assert_int_equal(rig->fallbacks, 1);
    assert_true(rig_make_ready(rig)->has_graph);
    rig_close(rig);
}

static int on_chip_when_planned(Rig *rig, ProgramKey key, const char *preferred)
{
    const Program *usual = engine_plan(&rig->engine, key, &rig->error);
    rig_expect(rig, usual != NULL);
    PreparedProgram prepared = {0};
    for (int i = 0; usual && i < usual->graph->node_count; i++) {
        rulings_add(&prepared.winners, node_problem(usual, &usual->graph->nodes[i]).text,
                    preferred);
    }
    rig_expect(rig, preparer_plan(&rig->engine.preparer, &prepared, key, &rig->error));
    int count = regions_of(&prepared.program, BATCHNORM_ON_CHIP_ENGINE);
    preparer_release(&rig->engine.preparer, &prepared);
    return count;
}

static void two_passes_serve_where_the_chip_does_not(void **state)
{
    (void)state;
    Rig *rig = rig_open(residual, "");
    ProgramKey key = engine_key(&rig->engine, PURPOSE_TRAIN, 4, PART_TRAIN);
    assert_int_equal(on_chip_when_planned(rig, key, ""), 6);
    assert_int_equal(on_chip_when_planned(rig, key, "batchnorm-two-passes"), 0);
    key.batch = 8; /* going forward, a norm fits, but no pair; going backward, neither */
    assert_int_equal(on_chip_when_planned(rig, key, ""), 4);
    key.batch = 16;
    assert_int_equal(on_chip_when_planned(rig, key, ""), 0);
    rig_close(rig);
}

static void nothing_that_runs_beside_the_sums_over_ranks_is_on_chip(void **state)
{
    (void)state;
    Rig *rig = rig_open(residual, "");
    ProgramKey key = engine_key(&rig->engine, PURPOSE_TRAIN, 4, PART_TRAIN);
    key.ranks = 2;
    assert_int_equal(on_chip_when_planned(rig, key, ""), 3);
    key.recomputes = true;
    assert_int_equal(on_chip_when_planned(rig, key, ""), 0);
    rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SMALL_CARD_TEST(a_step_is_that_of_the_plain_kernels),
        SMALL_CARD_TEST(sound_kernels_pass_the_first_use_check_in_16_bits),
        SMALL_CARD_TEST(a_pooling_stays_with_its_norm_when_dropout_follows),
        SMALL_CARD_TEST(a_wrong_kernel_gives_way_to_the_plain_ones),
        SMALL_CARD_TEST(a_card_that_refuses_the_grid_is_a_fallback),
        SMALL_CARD_TEST(two_passes_serve_where_the_chip_does_not),
        SMALL_CARD_TEST(nothing_that_runs_beside_the_sums_over_ranks_is_on_chip),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

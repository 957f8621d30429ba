/* The fused kernels and the forks around products and norms, against the plain ways behind them. */
#include "tests/cuda/rig.h"

#include "prepare/faults.h"
#include "program/fusions.h"

#include <stdlib.h>
#include <string.h>

enum {
    STEPS = 2
};

/* The layers of cifar-cnn, with fewer channels. */
static const Subject convolutions = {
    "layers: [{type: conv, channels: 5, kernel: 3, padding: 1}, relu,\n"
    "  {type: conv, channels: 5, kernel: 3, padding: 1}, {type: maxpool, kernel: 2}, relu, "
    "dropout,\n"
    "  {type: conv, channels: 5, kernel: 3, padding: 1}, relu,\n"
    "  {type: conv, channels: 5, kernel: 3, padding: 1}, {type: maxpool, kernel: 2}, relu, "
    "dropout,\n"
    "  flatten, {type: linear, units: 9}, relu, dropout, {type: linear, units: auto}]\n"
    "train: {loss: cross_entropy, optimizer: sgd, lr: 0.1, batch_size: 4, precision: fp32}",
    "{generator: shapes, shape: [3, 8, 8], samples: 24, held_out: 0}",
};

/* Those of bn-mlp. */
static const Subject norms = {
    "layers: [{type: linear, units: 10}, tanh, batchnorm, {type: linear, units: 5}, tanh,\n"
    "  batchnorm, {type: linear, units: auto}]\n"
    "train: {loss: mse, optimizer: sgd, lr: 0.1, batch_size: 16, precision: fp32}",
    "{generator: quadratic, shape: [9], samples: 64, held_out: 0}",
};

static const Subject global_average = {
    "layers: [global_avgpool, {type: linear, units: auto}]\n"
    "train: {loss: cross_entropy, batch_size: 4}",
    "{generator: shapes, shape: [3, 8, 8], samples: 24, held_out: 0}",
};

static Rig *train(Subject subject, const char *settings)
{
    Rig *rig = rig_open(subject, settings);
    rig_expect(rig, rig_train(rig, STEPS));
    return rig;
}

static long kernels_in_a_step(Rig *rig)
{
    long before = standin_counters().executed_kernels;
    rig_expect(rig, rig_train(rig, 1));
    return standin_counters().executed_kernels - before;
}

static void assert_same_losses(const Rig *rig, const Rig *other)
{
    for (int i = 0; i < smaller(rig->loss_count, other->loss_count); i++) {
        assert_float_equal(rig->losses[i], other->losses[i], 1e-5);
    }
}

static void check_saving(Subject subject, const char *engine, int launches)
{
    Rig *fused = train(subject, "");
    Label list = text_label("engines: [%s]", engine);
    Error error;
    assert_true(file_make_folders(path_config_home().text, &error) &&
                file_write(faults_list_path().text, list.text, strlen(list.text), &error));
    Rig *plain = train(subject, "");
    assert_int_equal(kernels_in_a_step(plain) - kernels_in_a_step(fused), launches);
    assert_same_losses(fused, plain);
    rig_close(plain);
    rig_close(fused);
}

static void tails_save_fourteen_launches(void **state)
{
    (void)state;
    check_saving(convolutions, TAIL_ENGINE, 14);
}

static void two_small_batchnorms_save_eight_launches(void **state)
{
    (void)state;
    check_saving(norms, BATCHNORM_AT_ONCE_ENGINE, 8);
}

static void a_wrong_fused_kernel_gives_way_to_the_plain_ones(void **state)
{
    (void)state;
    static const struct {
        const Subject *subject;
        const char *kernel;
        const char *notice;
    } plants[] = {
        {&convolutions, "apply_tail", TAIL_ENGINE " gives wrong numbers"},
        {&convolutions, "TailSums", TAIL_ENGINE " gives wrong numbers"},
        {&norms, "normalise_at_once", BATCHNORM_AT_ONCE_ENGINE " gives wrong numbers"},
        {&norms, "gradient_at_once", BATCHNORM_AT_ONCE_ENGINE " gives wrong numbers"},
    };
    for (int i = 0; i < COUNT_OF(plants); i++) {
        Rig *sound = train(*plants[i].subject, "verify=on");
        assert_string_equal(sound->notices, "");
        file_remove_tree(path_cache_home().text);

        standin.wrong_kernel(plants[i].kernel);
        Rig *rig = train(*plants[i].subject, "verify=on");
        assert_contains(rig->notices, plants[i].notice);
        assert_same_losses(rig, sound);
        standin.wrong_kernel(NULL);
        file_remove_tree(path_cache_home().text);
        rig_close(rig);
        rig_close(sound);
    }
}

static void a_block_shares_a_global_average_and_is_checked(void **state)
{
    (void)state;
    Rig *rig = rig_open(global_average, "verify=on");
    standin.wrong_kernel("take_averages_together");
    assert_null(engine_make_ready(&rig->engine, &rig->error));
    assert_contains(rig->error.text, "(global_avgpool forward");
    rig_close(rig);
}

/* The stand-in runs a fork as late as its join allows, so memory that is reused too soon shows. */
static void weight_gradients_beside_the_chain_change_no_number(void **state)
{
    (void)state;
    static const char *const precisions[] = {"precision=fp32", "precision=bf16"};
    for (int i = 0; i < COUNT_OF(precisions); i++) {
        Rig *forked = train(convolutions, precisions[i]);
        Rig *eager = train(convolutions, text_label("%s graph=off", precisions[i]).text);
        const Program *program = rig_make_ready(forked);
        int forks = 0;
        for (int region = 0; region < program->region_count; region++) {
            forks += program->regions[region].overlaps > 0;
        }
        assert_int_equal(forks, 4); /* nothing comes after the first layer's */

        float *got = rig_read(forked, STATE_PARAMETERS);
        float *wanted = rig_read(eager, STATE_PARAMETERS);
        assert_memory_equal(
            got, wanted, model_state_floats(&eager->job.model, STATE_PARAMETERS) * sizeof(float));
        free(got);
        free(wanted);
        rig_close(eager);
        rig_close(forked);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(tails_save_fourteen_launches),
        RIG_TEST(two_small_batchnorms_save_eight_launches),
        RIG_TEST(a_wrong_fused_kernel_gives_way_to_the_plain_ones),
        RIG_TEST(a_block_shares_a_global_average_and_is_checked),
        RIG_TEST(weight_gradients_beside_the_chain_change_no_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

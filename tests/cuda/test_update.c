/* What the update's options ask of the device, and that the first-use check covers Muon. */
#include "tests/cuda/rig.h"

#include "base/update.h"

enum {
    STEADY_STEPS = 4,
    /* Two to start, one in each Newton-Schulz step, and one to finish. */
    MUON_KERNELS_FOR_A_SHAPE = 2 + MUON_STEPS + 1,
    ENDING_KERNELS = 1, /* of a step whose update does not come last */
};

/* Its five hidden matrices have three shapes. */
static const Subject subject = {
    "layers: [{type: linear, units: 13}, tanh, {type: linear, units: 6}, tanh,\n"
    "  {type: linear, units: 13}, tanh, {type: linear, units: 6}, {type: linear, units: 6},\n"
    "  {type: linear, units: auto}]\n"
    "train: {batch_size: 16, lr: 0.01}\n",
    "{generator: quadratic, samples: 200, shape: [6]}\n",
};

static struct standin_counters count_steady_steps(const char *settings)
{
    Rig *rig = rig_open(subject, settings);
    rig_expect(rig, rig_train(rig, 2));
    standin.reset();
    rig_edit(rig, "beta2=0.9 epsilon=0.001 momentum=0.5 weight_decay=0.2");
    rig_expect(rig, rig_train(rig, STEADY_STEPS));
    struct standin_counters counters = standin_counters();
    rig_close(rig);

    assert_int_equal(counters.captures, 0);
    assert_int_equal(counters.allocations, 0);
    assert_int_equal(counters.blocking_copies, 0);
    assert_int_equal(counters.synchronisations, 0);
    return counters;
}

static long kernels_in_a_step(const char *settings)
{
    struct standin_counters counters = count_steady_steps(settings);
    assert_int_equal(counters.graph_launches, STEADY_STEPS);
    assert_int_equal(counters.kernel_launches, 0);
    return counters.executed_kernels / STEADY_STEPS;
}

static void only_muon_adds_launches_and_equal_shapes_share_them(void **state)
{
    (void)state;
    long plain = kernels_in_a_step("optimizer=adamw");
    assert_int_equal(kernels_in_a_step("optimizer=adamw no_decay=vectors"), plain);
    assert_int_equal(kernels_in_a_step("optimizer=muon"),
                     plain + 3L * MUON_KERNELS_FOR_A_SHAPE + ENDING_KERNELS);
}

static void muon_passes_the_first_use_check_in_each_precision(void **state)
{
    (void)state;
    static const char *const variants[] = {"precision=fp32 accumulate=2", "precision=tf32",
                                           "precision=bf16 clip_norm=1 no_decay=vectors"};
    for (int i = 0; i < COUNT_OF(variants); i++) {
        Rig *rig = rig_open(subject, text_label("optimizer=muon verify=on %s", variants[i]).text);
        rig_expect(rig, rig_train(rig, 2));
        assert_int_equal(rig->fallbacks, 0);
        rig_close(rig);
    }
}

/* Another optimizer's program has passed by then, which must not excuse Muon's. */
static void a_wrong_kernel_of_muon_is_found_at_the_switch(void **state)
{
    (void)state;
    static const char *const kernels[] = {"sum_direction_squares", "copy_directions",
                                          "make_polynomial", "follow_directions"};
    for (int i = 0; i < COUNT_OF(kernels); i++) {
        standin.wrong_kernel(kernels[i]);
        Rig *rig = rig_open(subject, "optimizer=adamw verify=on precision=bf16");
        rig_expect(rig, rig_train(rig, 1));
        rig_edit(rig, "optimizer=muon");
        assert_false(rig_train(rig, 1));
        assert_contains(rig->error.text, "the update op (bf16) gives wrong numbers");
        rig_close(rig);
    }
}

/* The call that such a graph leaves out is Muon's last product. */
static void a_wrong_graph_of_muon_is_not_used(void **state)
{
    (void)state;
    standin.wrong_graph(true);
    Rig *rig = rig_open(subject, "optimizer=muon verify=on");
    assert_false(rig_make_ready(rig)->has_graph);
    assert_contains(rig->notices, "the graph is faulty");
    rig_close(rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(only_muon_adds_launches_and_equal_shapes_share_them),
        RIG_TEST(muon_passes_the_first_use_check_in_each_precision),
        RIG_TEST(a_wrong_kernel_of_muon_is_found_at_the_switch),
        RIG_TEST(a_wrong_graph_of_muon_is_not_used),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

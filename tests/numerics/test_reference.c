/* The reference's gradients against finite differences of its own loss. */
#include "diagnose/selftest.h"
#include "setups.h"

enum {
    PROBES_PER_TENSOR = 3
};

#define NUDGE 1e-6
#define RELATIVE_TOLERANCE 1e-6
#define ROUNDING_NOISE 1e-8

static double slope_by_differences(Reference *reference, const ReferenceBatch *batch, int64_t at)
{
    double *parameter = &reference->state[STATE_PARAMETERS][at];
    double original = *parameter;
    *parameter = original + NUDGE;
    double above = reference_forward(reference, batch);
    *parameter = original - NUDGE;
    double below = reference_forward(reference, batch);
    *parameter = original;
    return (above - below) / (2 * NUDGE);
}

static void probe_tensors(Reference *reference, const ReferenceBatch *batch, const char *name)
{
    reference_forward(reference, batch);
    reference_backward(reference);
    for (int i = 0; i < reference->model->store.count; i++) {
        const Parameter *tensor = &reference->model->store.parameters[i];
        for (int probe = 0; parameter_trains(tensor) && probe < PROBES_PER_TENSOR; probe++) {
            int64_t at = tensor->offset + random_bits(i, probe) % tensor->size;
            double found = reference->state[STATE_GRADIENTS][at];
            double wanted = slope_by_differences(reference, batch, at);
            if (!(fabs(found - wanted) <= RELATIVE_TOLERANCE * fabs(wanted) + ROUNDING_NOISE)) {
                fail_msg("%s: %s has slope %.9g, not %.9g", name, tensor->name, wanted, found);
            }
        }
    }
}

static void probe_cases(bool training)
{
    Settings flags = setup_apply((Setup){"cpu", "", "", 1});
    for (int i = 0; i < selftest_case_count; i++) {
        SelftestRun run;
        Error error;
        require(selftest_open(&run, &selftest_cases[i], &flags, &error) &&
                    selftest_reset(&run, &error),
                &error);
        selftest_share(&run, STATE_PARAMETERS);
        selftest_share(&run, STATE_STATISTICS);
        ReferenceBatch batch = selftest_next_batch(&run);
        batch.count = (int)smaller(batch.count, 5);
        batch.training = training;
        probe_tensors(&run.reference, &batch, selftest_cases[i].name);
        selftest_close(&run);
    }
}

static void gradients_hold_in_training(void **state __attribute__((unused)))
{
    probe_cases(true);
}

static void gradients_hold_with_running_statistics(void **state __attribute__((unused)))
{
    probe_cases(false);
}

static void cases_cover_every_layer_loss_and_optimizer(void **state __attribute__((unused)))
{
    unsigned ops = 0;
    unsigned activations = 0;
    unsigned losses = 0;
    unsigned optimizers = 0;
    Settings flags = setup_apply((Setup){"cpu", "", "", 1});
    for (int i = 0; i < selftest_case_count; i++) {
        SelftestRun run;
        Error error;
        require(selftest_open(&run, &selftest_cases[i], &flags, &error), &error);
        const Model *model = &run.job.model;
        for (int node = 0; node < model->graph.node_count; node++) {
            activations |= 1U << model->graph.nodes[node].attributes.activation;
        }
        for (int op = 0; ALL_OPS[op]; op++) {
            ops |= (unsigned)(model_find_node(model, ALL_OPS[op]) != NULL) << op;
        }
        losses |= 1U << run.job.settings.loss;
        optimizers |= 1U << run.job.settings.optimizer;
        selftest_close(&run);
    }
    for (int op = 0; ALL_OPS[op]; op++) {
        if (ALL_OPS[op]->role == ROLE_LAYER && !(ops >> op & 1)) {
            fail_msg("no case has %s", ALL_OPS[op]->name);
        }
    }
    assert_int_equal(activations, (2U << ACTIVATION_GELU) - 1);
    assert_int_equal(losses, (1U << LOSS_AUTO) - 1);
    assert_int_equal(optimizers, (2U << OPTIMIZER_MUON) - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_hold_in_training),
        cmocka_unit_test(gradients_hold_with_running_statistics),
        cmocka_unit_test(cases_cover_every_layer_loss_and_optimizer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

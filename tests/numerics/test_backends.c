/* The back ends against the reference.
 *
 * NNTUI_RANDOM_MODELS asks for more random models. About one in a hundred of those then differs in
 * a gradient that a batchnorm cancels, where there is nothing but rounding to compare. */
#include "random_model.h"
#include "setups.h"

#include <string.h>

enum {
    RANDOM_MODELS = 150,
    RANDOM_MODELS_ON_STANDIN = 12,
};

static bool agrees(const SelftestCase *test, Setup setup, const Settings *flags)
{
    SelftestRun run;
    Error error;
    Discrepancy worst = {0};
    bool ran = selftest_open(&run, test, flags, &error) && selftest_check(&run, &worst, &error);
    selftest_close(&run);
    if (ran && discrepancy_is_tolerable(&worst)) {
        return true;
    }
    fprintf(stderr, "%s on %s: %s (off by %.1e)\n  [%s]\n  {%s}\n  %d samples of %s\n", test->name,
            setup_label(setup).text, ran ? worst.subject.text : error.text, worst.error,
            test->layers, test->train, test->samples, shape_label(test->task.input).text);
    return false;
}

static int failing_cases(Setup setup, const Settings *flags)
{
    int failures = 0;
    for (int i = 0; i < selftest_case_count; i++) {
        failures += !agrees(&selftest_cases[i], setup, flags);
    }
    return failures;
}

static int64_t random_model_count(int64_t usual)
{
    const char *wanted = getenv("NNTUI_RANDOM_MODELS");
    assert_true(!wanted || text_to_integer(wanted, &usual));
    return usual;
}

static int failing_random_models(const Setup *setups, int setup_count, int64_t usual_count)
{
    int64_t models = random_model_count(usual_count);
    int failures = 0;
    for (uint32_t seed = 1; setup_count > 0 && seed <= models; seed++) {
        RandomModel model;
        random_model_make(&model, seed);
        Setup setup = setups[seed % setup_count];
        Settings flags = setup_apply(setup);
        failures += !agrees(&model.test, setup, &flags);
    }
    return failures;
}

static void every_cpu_path_agrees(void **state __attribute__((unused)))
{
    Setup setups[MAX_SETUPS];
    int count = setups_of_cpu(setups);
    int failures = 0;
    for (int i = 0; i < count; i++) {
        Settings flags = setup_apply(setups[i]);
        failures += failing_cases(setups[i], &flags);
    }
    assert_int_equal(failures, 0);
}

static void random_models_agree_on_the_cpu(void **state __attribute__((unused)))
{
    Setup setups[MAX_SETUPS];
    int count = setups_of_cpu(setups);
    assert_int_equal(failing_random_models(setups, count, RANDOM_MODELS), 0);
}

static void random_models_agree_on_the_standin(void **state __attribute__((unused)))
{
    Setup setup = setup_of_standin();
    assert_int_equal(failing_random_models(&setup, 1, RANDOM_MODELS_ON_STANDIN), 0);
}

static int failures_with_recompute(Setup setup, int64_t models)
{
    Settings flags = setup_apply(setup);
    Error error;
    require(settings_set_named(&flags, "recompute", "on", &error), &error);
    int failures = 0;
    for (uint32_t seed = 1; seed <= random_model_count(models); seed++) {
        RandomModel model;
        random_model_make(&model, seed);
        failures += !agrees(&model.test, setup, &flags);
    }
    return failures + (text_equal(setup.device, "cpu") ? failing_cases(setup, &flags) : 0);
}

static void recomputing_changes_no_result(void **state __attribute__((unused)))
{
    assert_int_equal(failures_with_recompute((Setup){"cpu", "", "", 2}, RANDOM_MODELS / 3), 0);
    assert_int_equal(failures_with_recompute(setup_of_standin(), RANDOM_MODELS_ON_STANDIN / 2), 0);
}

/* Returns the largest share of its limit that any error took. */
static double strain_of_first_use(const SelftestCase *test, Setup setup, Precision precision)
{
    Settings flags = setup_apply(setup);
    SelftestRun run;
    Error error;
    require(settings_set_named(&flags, "verify", "on", &error) &&
                settings_set_named(&flags, "precision", precision_names[precision], &error) &&
                selftest_open(&run, test, &flags, &error),
            &error);
    if (!device_runs(&run.engine.backend->device, &run.job.model, precision)) {
        run.job.settings.precision = PRECISION_TF32;
    }
    while (!engine_epoch_is_over(&run.engine)) {
        require(engine_step(&run.engine, NULL, &error), &error);
    }
    require(selftest_read(&run, &error), &error);
    assert_string_equal(run.fallback.text, "");
    assert_true(engine_take_costs(&run.engine).ops_checked > 0);
    double strain = run.engine.preparer.verifier.strain;
    selftest_close(&run);
    return strain;
}

/* A false alarm would end a sound run, so rounding must stay well short of the limits. */
static void the_first_use_check_has_room_for_rounding(void **state __attribute__((unused)))
{
    Setup setup = setup_of_standin();
    int64_t models = random_model_count(RANDOM_MODELS_ON_STANDIN);
    double strains[PRECISION_AUTO] = {0};
    for (int i = 0; i < selftest_case_count + models; i++) {
        RandomModel model;
        random_model_make(&model, (uint32_t)i);
        Precision precision = (Precision)(i % PRECISION_AUTO);
        const SelftestCase *test = i < selftest_case_count ? &selftest_cases[i] : &model.test;
        double strain = strain_of_first_use(test, setup, precision);
        strains[precision] = fmax(strains[precision], strain);
        if (strain > 0.5) {
            fail_msg("%s in %s takes %.2f of the limit: [%s]", test->name,
                     precision_names[precision], strain, test->layers);
        }
    }
    printf("measured: the first-use check's limits are used to %.3f in fp32, %.3f in tf32, %.3f "
           "in bf16 and %.3f in fp16\n",
           strains[PRECISION_FP32], strains[PRECISION_TF32], strains[PRECISION_BF16],
           strains[PRECISION_FP16]);
}

static void train_deterministically(SelftestRun *run, const SelftestCase *test, Setup setup)
{
    Settings flags = setup_apply(setup);
    Error error;
    require(settings_set_named(&flags, "mode", "deterministic", &error) &&
                selftest_open(run, test, &flags, &error),
            &error);
    while (!engine_epoch_is_over(&run->engine)) {
        require(engine_step(&run->engine, NULL, &error), &error);
    }
    require(selftest_read(run, &error), &error);
}

static void expect_repeats(Setup setup)
{
    for (int i = 0; i < selftest_case_count; i++) {
        SelftestRun first;
        SelftestRun second;
        train_deterministically(&first, &selftest_cases[i], setup);
        train_deterministically(&second, &selftest_cases[i], setup);
        for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
            size_t bytes = model_state_floats(&first.job.model, (StateKind)kind) * sizeof(float);
            if (memcmp(first.state[kind], second.state[kind], bytes) != 0) {
                fail_msg("%s does not repeat on %s", selftest_cases[i].name,
                         setup_label(setup).text);
            }
        }
        selftest_close(&first);
        selftest_close(&second);
    }
}

static void deterministic_mode_repeats_on_the_cpu(void **state __attribute__((unused)))
{
    expect_repeats((Setup){"cpu", "", "", MAX_TEST_THREADS});
    expect_repeats((Setup){"cpu", "", "onednn", 2});
}

static void deterministic_mode_repeats_on_the_standin(void **state __attribute__((unused)))
{
    expect_repeats(setup_of_standin());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_cpu_path_agrees),
        cmocka_unit_test(random_models_agree_on_the_cpu),
        cmocka_unit_test(deterministic_mode_repeats_on_the_cpu),
        cmocka_unit_test(random_models_agree_on_the_standin),
        cmocka_unit_test(deterministic_mode_repeats_on_the_standin),
        cmocka_unit_test(recomputing_changes_no_result),
        cmocka_unit_test(the_first_use_check_has_room_for_rounding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

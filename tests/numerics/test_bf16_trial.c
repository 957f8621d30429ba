/* The trial of the forms of our product in bf16, and the pick among them. */
#include "backend/cpu/processor.h"
#include "cpu/bf16.h"
#include "setups.h"

static const CpuKernels *widest(void)
{
    Error error;
    const CpuKernels *kernels = processor_kernels(&error);
    require(kernels != NULL, &error);
    return kernels;
}

static float mistake;

static void multiply_with_mistake(const MatrixProduct *product, Range rows, Range columns,
                                  float *scratch)
{
    MatrixProduct in_fp32 = *product;
    in_fp32.bf16 = NULL;
    widest()->matrix->multiply(&in_fp32, (Share){0, 1}, scratch);
    product->c[rows.end * columns.end - 1] += mistake;
}

static double speed_with(float in_last_sum)
{
    mistake = in_last_sum;
    return bf16_measure_speed(widest(), &(Bf16Kernels){.multiply_part = multiply_with_mistake});
}

static void a_form_with_one_wrong_sum_has_no_speed(void **state __attribute__((unused)))
{
    assert_true(speed_with(0) > 0);
    assert_true(speed_with(1) == 0);
    assert_true(speed_with(NAN) == 0);
}

static void emulated_amx_is_right_and_slower(void **state __attribute__((unused)))
{
    double speed = bf16_measure_speed(widest(), &amx_kernels_emulated);
    assert_true(speed > 0 && speed < 1);
}

static void expect_pick(Bf16Form first, Bf16Form second, Mode mode, const Bf16Kernels *kernels,
                        bool gains)
{
    Bf16Pick pick = bf16_pick((Bf16Form[]){first, second}, 2, mode);
    assert_ptr_equal(pick.kernels, kernels);
    assert_int_equal(pick.gains, gains);
}

static const Bf16Kernels *const pairs = &bf16_kernels_emulated;
static const Bf16Kernels *const amx = &amx_kernels_emulated;

static void the_quickest_right_form_is_picked(void **state __attribute__((unused)))
{
    expect_pick((Bf16Form){pairs, 1, 0.5}, (Bf16Form){amx, 4, 3}, MODE_DEFAULT, amx, true);
    expect_pick((Bf16Form){pairs, 1, 1.8}, (Bf16Form){amx, 4, 0.9}, MODE_DEFAULT, pairs, true);
    expect_pick((Bf16Form){pairs, 2, 1.1}, (Bf16Form){amx, 4, 0}, MODE_BENCHMARK, pairs, false);
    expect_pick((Bf16Form){pairs, 2, 0}, (Bf16Form){amx, 4, 0}, MODE_DEFAULT, NULL, false);
}

static void no_timing_decides_in_deterministic_mode(void **state __attribute__((unused)))
{
    const Mode mode = MODE_DETERMINISTIC;
    expect_pick((Bf16Form){pairs, 1, 1.8}, (Bf16Form){amx, 4, 0.9}, mode, amx, true);
    expect_pick((Bf16Form){pairs, 1, 1.8}, (Bf16Form){amx, 4, 0}, mode, pairs, false);
    expect_pick((Bf16Form){pairs, 2, 0.5}, (Bf16Form){amx, 4, 0}, mode, pairs, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_form_with_one_wrong_sum_has_no_speed),
        cmocka_unit_test(emulated_amx_is_right_and_slower),
        cmocka_unit_test(the_quickest_right_form_is_picked),
        cmocka_unit_test(no_timing_decides_in_deterministic_mode),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The products in bf16 by themselves: emulated, and on the instructions where this processor has
 * them. Their operands are not exact in bf16, and the reference rounds them by its own means, so
 * only fp32's sums may differ. */
#include "backend/cpu/processor.h"
#include "cpu/bf16.h"
#include "setups.h"

#include <float.h>
#include <string.h>

enum {
    SIGNIFICANT_BITS = 8,
    C_PADDING = 3,
    RANDOM_PRODUCTS = 60,
};

static float scratch[BF16_SCRATCH_FLOATS];

static float multiply_row_by_column(const float *a, const float *b, int depth)
{
    float c = NAN;
    MatrixProduct product = {1, 1, depth, {a, depth, 1}, {b, 1, 1}, .c = &c};
    bf16_kernels_emulated.multiply_part(&product, (Range){0, 1}, (Range){0, 1}, scratch);
    return c;
}

static float times(float a, float b)
{
    return multiply_row_by_column(&a, &b, 1);
}

static void the_emulation_rounds_to_nearest_even(void **state __attribute__((unused)))
{
    assert_true(times(0x1.01p0f, 1) == 1);
    assert_true(times(0x1.010002p0f, 1) == 0x1.02p0f);
    assert_true(times(1, -0x1.03p0f) == -0x1.04p0f);
    assert_true(times(1, 0x1.02fffep0f) == 0x1.02p0f);
    assert_true(times(FLT_MAX, 0.5f) == INFINITY);

    /* Rounded like a number, this one would carry into its sign and become zero. */
    float full_nan;
    memcpy(&full_nan, &(uint32_t){0x7fffffff}, sizeof full_nan);
    assert_true(isnan(times(full_nan, 1)));
}

static void the_emulation_flushes_denormals(void **state __attribute__((unused)))
{
    assert_true(times(FLT_MIN, 0x1p100f) == 0x1p-26f);
    assert_true(times(0x1.fffffcp-127f, 0x1p100f) == 0);
    assert_true(times(FLT_MIN, 0.5f) == 0);
    /* A product is not rounded before it is added. */
    const float least[] = {FLT_MIN, FLT_MIN};
    assert_true(multiply_row_by_column(least, (float[]){0.5f, 1}, 2) == 1.5f * FLT_MIN);
    assert_true(multiply_row_by_column(least, (float[]){1, 0.5f}, 2) == FLT_MIN);
}

static void the_emulation_adds_the_second_of_a_pair_first(void **state __attribute__((unused)))
{
    const float ones[] = {1, 1, 1, 1};
    assert_true(multiply_row_by_column((float[]){1, 0, 0x1p-30f, -1}, ones, 4) == 0x1p-30f);
    assert_true(multiply_row_by_column((float[]){1, 0, -1, 0x1p-30f}, ones, 4) == 0);
}

/* ---- Whole products ---- */

static double rounded(float value)
{
    int exponent;
    double fraction = frexp(value, &exponent);
    return ldexp(nearbyint(ldexp(fraction, SIGNIFICANT_BITS)), exponent - SIGNIFICANT_BITS);
}

static float *random_floats(int64_t count, uint32_t key)
{
    float *values = memory_new((size_t)count, sizeof *values);
    for (uint32_t i = 0; i < count; i++) {
        values[i] = random_between(key, i, -1, 1);
    }
    return values;
}

static double element_of(Matrix matrix, int64_t row, int64_t column)
{
    return rounded(matrix.data[row * matrix.row_step + column * matrix.column_step]);
}

static double wanted_at(const MatrixProduct *product, int64_t row, int64_t column, float before)
{
    const Epilogue *epilogue = &product->epilogue;
    int64_t place = row * (product->columns + product->c_padding) + column;
    double sum = epilogue->accumulate ? before : epilogue->addend ? epilogue->addend[place] : 0;
    for (int64_t term = 0; term < product->depth; term++) {
        sum += element_of(product->a, row, term) * element_of(product->b, term, column);
    }
    sum += epilogue->bias ? epilogue->bias[column] : 0;
    sum = epilogue->relu ? fmax(sum, 0) : sum;
    return epilogue->gate && epilogue->gate[place] <= 0 ? 0 : sum;
}

/* What lies outside the part must stay as it was. */
static void expect_part(const MatrixProduct *product, Range rows, Range columns,
                        const float *before)
{
    int64_t c_row = product->columns + product->c_padding;
    for (int64_t place = 0; place < product->rows * c_row; place++) {
        int64_t row = place / c_row;
        int64_t column = place % c_row;
        bool is_inside = row >= rows.begin && column >= columns.begin && column < columns.end;
        double wanted = is_inside ? wanted_at(product, row, column, before[place]) : before[place];
        double tolerance = (double)(product->depth + 2) * FLT_EPSILON * (1 + fabs(wanted));
        if (!(fabs(product->c[place] - wanted) <= tolerance)) {
            fail_msg("(%d, %d) of %d by %d, with %d terms, is %g and should be %g", (int)row,
                     (int)column, (int)product->rows, (int)product->columns, (int)product->depth,
                     product->c[place], wanted);
        }
    }
}

/* The low bits of `form` transpose A and B, and its key decides the epilogue. */
static void check_product(const Bf16Kernels *kernels, MatrixProduct product, uint32_t form)
{
    uint32_t key = random_key(form, STREAM_DATA, 0);
    int64_t c_floats = product.rows * (product.columns + C_PADDING);
    float *a = random_floats(product.rows * product.depth, key + 1);
    float *b = random_floats(product.depth * product.columns, key + 2);
    float *before = random_floats(c_floats, key + 3);
    float *extras = random_floats(c_floats, key + 4);
    product.a = form & 1 ? (Matrix){a, 1, product.rows} : (Matrix){a, product.depth, 1};
    product.b = form & 2 ? (Matrix){b, 1, product.depth} : (Matrix){b, product.columns, 1};
    product.c = random_floats(c_floats, key + 3);
    product.c_padding = C_PADDING;
    product.epilogue = (Epilogue){.accumulate = key & 1,
                                  .bias = key & 2 ? extras : NULL,
                                  .relu = key & 4,
                                  .gate = key & 8 ? extras : NULL,
                                  .addend = key & 16 ? extras : NULL};

    Range rows = {product.rows / 8, product.rows};
    Range columns = {product.columns / 16, product.columns};
    memset(scratch, 0xff, sizeof scratch); /* NaNs, in both formats */
    kernels->multiply_part(&product, rows, columns, scratch);
    expect_part(&product, rows, columns, before);
    free(a);
    free(b);
    free(before);
    free(extras);
    free(product.c);
}

static void check_products(const Bf16Kernels *kernels)
{
    /* Each has several blocks, or several of AMX's tiles, along one or two axes. */
    static const MatrixProduct large[] = {{.rows = 2, .columns = 587, .depth = 67},
                                          {.rows = 119, .columns = 3, .depth = 515},
                                          {.rows = 2, .columns = 71, .depth = 1024},
                                          {.rows = 57, .columns = 53, .depth = 35}};
    const uint32_t forms = 4;
    for (uint32_t i = 0; i < forms * COUNT_OF(large); i++) {
        check_product(kernels, large[i / forms], i);
    }
    for (uint32_t i = 0; i < RANDOM_PRODUCTS; i++) {
        MatrixProduct small = {.rows = 1 + random_bits(1, i) % 21,
                               .columns = 1 + random_bits(2, i) % 80,
                               .depth = 1 + random_bits(3, i) % 70};
        check_product(kernels, small, i);
    }
}

/* Segments of an odd length, as a window's rows may be, end their pairs anywhere in a vector. */
static void check_segments(const Bf16Kernels *kernels)
{
    enum {
        ROWS = 2,
        SEGMENTS = 3,
        DEPTH = 11,
        TERMS = SEGMENTS * DEPTH
    };
    for (int segments = 1; segments <= SEGMENTS; segments++) {
        float *a = random_floats(ROWS * TERMS, 1);
        float *b = random_floats(TERMS, 2);
        float c[ROWS];
        Gemm gemm = {ROWS,
                     1,
                     segments,
                     DEPTH,
                     .a = a,
                     .a_row = TERMS,
                     .a_segment = DEPTH,
                     .a_step = 1,
                     .b = b,
                     .b_segment = DEPTH,
                     .b_step = 1,
                     .c = c,
                     .c_row = 1};
        memset(scratch, 0xff, sizeof scratch);
        kernels->multiply(&gemm, 1, scratch);
        MatrixProduct product = {ROWS, 1, segments * DEPTH, {a, TERMS, 1}, {b, 1, 1}, .c = c};
        expect_part(&product, (Range){0, ROWS}, (Range){0, 1}, (float[ROWS]){0});
        free(a);
        free(b);
    }
}

static void check_form(const Bf16Kernels *kernels)
{
    check_products(kernels);
    check_segments(kernels);
}

static void products_agree_with_the_reference(void **state __attribute__((unused)))
{
    check_form(&bf16_kernels_emulated);
    check_form(&amx_kernels_emulated);

    const Bf16Form *forms;
    int count = processor_bf16_forms(&forms);
    printf("measured: bf16 products were checked emulated, and in %d forms on this processor\n",
           count);
    for (int i = 0; i < count; i++) {
        check_form(forms[i].kernels);
        assert_true(forms[i].measured_speed > 0);
        printf("measured: form %d has %.2f times the speed of fp32\n", i + 1,
               forms[i].measured_speed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_emulation_rounds_to_nearest_even),
        cmocka_unit_test(the_emulation_flushes_denormals),
        cmocka_unit_test(the_emulation_adds_the_second_of_a_pair_first),
        cmocka_unit_test(products_agree_with_the_reference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The blocked product, on small whole numbers, whose sums are exact in any order; and products that
 * take the addition after them. */
#include "backend/cpu/processor.h"
#include "base/memory.h"
#include "base/random.h"
#include "diagnose/selftest.h"
#include "graph/cases.h"
#include "ops/ops.h"
#include "setups.h"

enum {
    SLACK_FLOATS = 16, /* that a kernel may read past a tensor */
};

typedef struct {
    int64_t rows;
    int64_t columns;
    int64_t depth;
    int threads;
    bool transposes_a;
    bool transposes_b;
    bool has_parts_to_claim;
} Problem;

static const Problem problems[] = {
    {20, 531, 333, .transposes_b = true, .threads = 2, .has_parts_to_claim = true},
    {1601, 37, 9, .threads = 2, .has_parts_to_claim = true},
    {101, 1203, 11, .transposes_a = true, .threads = 3, .has_parts_to_claim = true},
    {8, 130, 700, .transposes_a = true, .transposes_b = true, .threads = 1},
    {7, 5, 3, .threads = 5},
};

static float *whole_numbers(int64_t count, uint32_t key)
{
    float *numbers = memory_new((size_t)count + SLACK_FLOATS, sizeof *numbers);
    for (int64_t i = 0; i < count; i++) {
        numbers[i] = (float)(random_bits(key, (uint32_t)i) % 9) - 4;
    }
    return numbers;
}

static Matrix matrix_of(const float *data, int64_t rows, int64_t columns, bool is_transposed)
{
    return is_transposed ? (Matrix){data, 1, rows} : (Matrix){data, columns, 1};
}

static float element(Matrix matrix, int64_t row, int64_t column)
{
    return matrix.data[row * matrix.row_step + column * matrix.column_step];
}

static void expect_sums(const MatrixProduct *product, const float *added)
{
    for (int64_t at = 0; at < product->rows * product->columns; at++) {
        float sum = added[at];
        for (int64_t term = 0; term < product->depth; term++) {
            sum += element(product->a, at / product->columns, term) *
                   element(product->b, term, at % product->columns);
        }
        if (product->c[at] != sum) {
            fail_msg("element %lld is %g, not %g", (long long)at, product->c[at], sum);
        }
    }
}

/* The threads run one after another, so the first claims all that can be claimed. A part that is
 * taken twice shows where C accumulates. */
static void solve(const MatrixKernels *kernels, Problem problem, bool accumulates)
{
    int64_t count = problem.rows * problem.columns;
    float *a = whole_numbers(problem.rows * problem.depth, 1);
    float *b = whole_numbers(problem.depth * problem.columns, 2);
    float *added = whole_numbers(count, 3);
    float *c = whole_numbers(count, accumulates ? 3 : 4);
    float *scratch = memory_new(kernels->scratch_floats, sizeof *scratch);
    atomic_int claimed = 0;
    MatrixProduct product = {
        .rows = problem.rows,
        .columns = problem.columns,
        .depth = problem.depth,
        .a = matrix_of(a, problem.rows, problem.depth, problem.transposes_a),
        .b = matrix_of(b, problem.depth, problem.columns, problem.transposes_b),
        .c = c,
        .epilogue = {.accumulate = accumulates, .addend = accumulates ? NULL : added},
        .claimed = &claimed};

    for (int thread = 0; thread < problem.threads; thread++) {
        kernels->multiply(&product, (Share){thread, problem.threads}, scratch);
    }
    expect_sums(&product, added);
    assert_int_equal(claimed > 0, problem.has_parts_to_claim);
    free(a);
    free(b);
    free(added);
    free(c);
    free(scratch);
}

static void each_element_gets_its_sum_and_its_addend_once(void **state __attribute__((unused)))
{
    const char *const sets[] = {"baseline", "avx2", "avx512"};
    int tried = 0;
    for (int set = 0; set < COUNT_OF(sets); set++) {
        setenv("NNTUI_CPU_KERNELS", sets[set], 1);
        Error error;
        const CpuKernels *kernels = processor_kernels(&error);
        for (int i = 0; kernels && i < COUNT_OF(problems); i++, tried++) {
            solve(kernels->matrix, problems[i], false);
            solve(kernels->matrix, problems[i], true);
        }
    }
    assert_true(tried > 0);
}

/* clang-format off */
static const SelftestCase adapted = {
    "adapted",
    "{type: linear, name: x, units: 270}, {type: linear, name: base, units: 330}, "
    "{type: linear, units: 8, from: x}, {type: linear, name: change, units: 330}, "
    "{type: add, from: [base, change]}, tanh, {type: linear, units: auto}",
    "loss: mse, optimizer: sgd, lr: 0.1, batch_size: 2",
    {SEQUENCE(19, 3), SEQUENCE(19, 2), .classes = 0}, .samples = 2};
/* clang-format on */

static int additions_taken(const Program *program, Pass pass)
{
    int count = 0;
    for (int i = 0; i < program->graph->node_count; i++) {
        count += node_is(&program->graph->nodes[i], &op_add, pass) && program->reports[i].joined;
    }
    return count;
}

static void a_product_takes_the_addition_after_it(void **state __attribute__((unused)))
{
    const char *const algorithms[] = {"direct", "panels"};
    for (int i = 0; i < COUNT_OF(algorithms); i++) {
        Settings flags = setup_apply((Setup){"cpu", "", algorithms[i], 2});
        SelftestRun run;
        Discrepancy worst;
        Error error;
        require(selftest_open(&run, &adapted, &flags, &error) &&
                    selftest_check(&run, &worst, &error),
                &error);
        assert_true(discrepancy_is_tolerable(&worst));

        ProgramKey key = engine_key(&run.engine, PURPOSE_TRAIN, adapted.samples, PART_TRAIN);
        const Program *program = engine_plan(&run.engine, key, &error);
        require(program != NULL, &error);
        assert_int_equal(additions_taken(program, PASS_FORWARD), 1);
        assert_int_equal(additions_taken(program, PASS_BACKWARD), 1);
        selftest_close(&run);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_element_gets_its_sum_and_its_addend_once),
        cmocka_unit_test(a_product_takes_the_addition_after_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

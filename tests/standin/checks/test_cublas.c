/* The stand-in's cuBLAS products against the definition, and the mistakes that it catches. */
#include "support.h"

#include <cublas_v2.h>

enum {
    M = 11,
    N = 3,
    K = 70,
    LEADING = 73,
    COUNT = LEADING * K,
};

struct gemm {
    cublasOperation_t operations[2];
    int m, n, k, leading;
    float alpha, beta;
    const void *a, *b;
    float *c;
    cudaDataType input_type;
    cublasComputeType_t compute;
};

static cublasStatus_t run(struct gemm gemm)
{
    cublasHandle_t handle;
    assert_ok(cublasCreate(&handle));
    assert_ok(cublasSetStream(handle, test_stream));
    const cublasStatus_t status = cublasGemmEx(
        handle, gemm.operations[0], gemm.operations[1], gemm.m, gemm.n, gemm.k, &gemm.alpha, gemm.a,
        gemm.input_type, gemm.leading, gemm.b, gemm.input_type, gemm.leading, &gemm.beta, gemm.c,
        CUDA_R_32F, gemm.leading, gemm.compute, CUBLAS_GEMM_DEFAULT);
    assert_ok(cublasDestroy(handle));
    return status;
}

static float element(const float *matrix, cublasOperation_t operation, int row, int column)
{
    return operation == CUBLAS_OP_N ? matrix[column * LEADING + row]
                                    : matrix[row * LEADING + column];
}

static void compare(cublasOperation_t first, cublasOperation_t second)
{
    static float a[COUNT], b[COUNT], before[COUNT], after[COUNT];
    fill_random(a, COUNT);
    fill_random(b, COUNT);
    fill_random(before, COUNT);
    float *c = device_floats(before, COUNT);
    assert_ok(run((struct gemm){{first, second},
                                M,
                                N,
                                K,
                                LEADING,
                                2,
                                0.5F,
                                device_floats(a, COUNT),
                                device_floats(b, COUNT),
                                c,
                                CUDA_R_32F,
                                CUBLAS_COMPUTE_32F}));
    download(after, c, COUNT);

    for (int index = 0; index < COUNT; index++) {
        const int row = index % LEADING;
        const int column = index / LEADING;
        double expected = before[index];
        if (row < M && column < N) {
            expected /= 2;
            for (int inner = 0; inner < K; inner++) {
                expected += 2 * element(a, first, row, inner) * element(b, second, inner, column);
            }
        }
        assert_near(after[index], expected, 1e-4);
    }
}

static void every_transpose_matches_the_definition(void **state)
{
    (void)state;
    compare(CUBLAS_OP_N, CUBLAS_OP_N);
    compare(CUBLAS_OP_N, CUBLAS_OP_T);
    compare(CUBLAS_OP_T, CUBLAS_OP_N);
    compare(CUBLAS_OP_T, CUBLAS_OP_T);
}

/* A product of 1 x 1 matrices, into fresh memory. */
static struct gemm square_of(const void *value, cudaDataType type, cublasComputeType_t compute)
{
    const void *device = device_bytes(value, type == CUDA_R_32F ? sizeof(float) : sizeof(uint16_t));
    return (struct gemm){{CUBLAS_OP_N, CUBLAS_OP_N}, 1,    1,      1, 1, 1, 0, device, device,
                         device_floats(NULL, 1),     type, compute};
}

static float result_of(struct gemm gemm)
{
    assert_ok(run(gemm));
    return download_one(gemm.c);
}

static void inputs_have_their_precision(void **state)
{
    (void)state;
    const float fine = 1 + 0x1p-13F;
    const uint16_t three_in_bf16 = 0x4040;
    assert_near(result_of(square_of(&fine, CUDA_R_32F, CUBLAS_COMPUTE_32F)), 1 + 0x1p-12, 0);
    assert_near(result_of(square_of(&fine, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32)), 1, 0);
    assert_near(result_of(square_of(&three_in_bf16, CUDA_R_16BF, CUBLAS_COMPUTE_32F)), 9, 0);

    reset_with("STANDIN_CARD", "t4");
    assert_near(result_of(square_of(&fine, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32)), 1 + 0x1p-12,
                0);
    assert_int_equal(run(square_of(&three_in_bf16, CUDA_R_16BF, CUBLAS_COMPUTE_32F)),
                     CUBLAS_STATUS_NOT_SUPPORTED);
}

static struct gemm mistaken;

static void run_mistaken(void)
{
    run(mistaken);
}

static void mistakes_are_caught(void **state)
{
    (void)state;
    const struct gemm good = square_of(NULL, CUDA_R_32F, CUBLAS_COMPUTE_32F);
    mistaken = good;
    mistaken.m = 2;
    assert_int_equal(run(mistaken), CUBLAS_STATUS_INVALID_VALUE);

    mistaken.leading = 2;
    assert_dies(run_mistaken, "not within an allocation");

    mistaken = good;
    mistaken.a = mistaken.c;
    assert_dies(run_mistaken, "C overlaps A");
}

enum {
    BATCH = 3,
    RESULT_LEADING = BATCH * M,
    RESULT_COUNT = RESULT_LEADING * N,
};

/* Every product has the same A, and the next columns of B. */
static struct {
    const float *a, *b;
    float *c;
    long long c_stride;
    int count;
} batch;

static cublasStatus_t run_batch(void)
{
    const float one = 1;
    const float zero = 0;
    cublasHandle_t handle;
    assert_ok(cublasCreate(&handle));
    assert_ok(cublasSetStream(handle, test_stream));
    const cublasStatus_t status = cublasGemmStridedBatchedEx(
        handle, CUBLAS_OP_T, CUBLAS_OP_N, M, N, K, &one, batch.a, CUDA_R_32F, LEADING, 0, batch.b,
        CUDA_R_32F, LEADING, N * LEADING, &zero, batch.c, CUDA_R_32F, RESULT_LEADING,
        batch.c_stride, batch.count, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    assert_ok(cublasDestroy(handle));
    return status;
}

static void run_mistaken_batch(void)
{
    run_batch();
}

static void batches_may_interleave_but_not_overlap(void **state)
{
    (void)state;
    static float a[COUNT], b[COUNT], c[RESULT_COUNT];
    fill_random(a, COUNT);
    fill_random(b, COUNT);
    batch.a = device_floats(a, COUNT);
    batch.b = device_floats(b, COUNT);
    batch.c = device_floats(NULL, RESULT_COUNT);
    batch.c_stride = M;
    batch.count = BATCH;
    assert_ok(run_batch());
    download(c, batch.c, RESULT_COUNT);
    for (int index = 0; index < RESULT_COUNT; index++) {
        const int column = index % RESULT_LEADING / M * N + index / RESULT_LEADING;
        double expected = 0;
        for (int inner = 0; inner < K; inner++) {
            expected +=
                element(a, CUBLAS_OP_T, index % M, inner) * element(b, CUBLAS_OP_N, inner, column);
        }
        assert_near(c[index], expected, 1e-4);
    }

    batch.c_stride = M - 1;
    assert_dies(run_mistaken_batch, "C[1] overlaps C[0]");
    batch.c_stride = M + 1;
    assert_dies(run_mistaken_batch, "not within an allocation");
    batch.count = -1;
    assert_int_equal(run_batch(), CUBLAS_STATUS_INVALID_VALUE);
}

int main(void)
{
    const struct CMUnitTest checks[] = {
        CHECK(every_transpose_matches_the_definition),
        CHECK(inputs_have_their_precision),
        CHECK(mistakes_are_caught),
        CHECK(batches_may_interleave_but_not_overlap),
    };
    return cmocka_run_group_tests_name("stand-in cuBLAS", checks, NULL, NULL);
}

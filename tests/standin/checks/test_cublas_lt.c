/* The stand-in's cuBLASLt against the definition, and the mistakes that it catches. */
#include "support.h"

#include <cublasLt.h>
#include <cublas_v2.h>

enum {
    M = 8,
    N = 4,
    K = 5,
    WORKSPACE_BYTES = 512,
};

/* D is A times the transpose of B, plus half of C. */
struct matmul {
    uint32_t epilogue;
    int leading; /* of A */
    int64_t auxiliary_leading;
    size_t workspace_bytes;
    int bias_shift; /* floats, once the heuristic has seen its address */
    bool changes_epilogue;
    float a[2 * M * K], b[N * K], c[M * N], d[M * N], bias[M], auxiliary[M * N];
};

static struct matmul usual(uint32_t epilogue)
{
    struct matmul matmul = {epilogue, M, M, .workspace_bytes = WORKSPACE_BYTES};
    fill_random(matmul.a, sizeof matmul.a / sizeof(float));
    fill_random(matmul.b, sizeof matmul.b / sizeof(float));
    fill_random(matmul.c, sizeof matmul.c / sizeof(float));
    fill_random(matmul.bias, M);
    fill_random(matmul.auxiliary, sizeof matmul.auxiliary / sizeof(float));
    return matmul;
}

#define SET(operation, name, value)                                                                \
    assert_ok(cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_##name, &(value),     \
                                             sizeof(value)))

static cublasStatus_t run_with(cublasLtHandle_t handle, struct matmul *matmul)
{
    const int32_t transposed = CUBLAS_OP_T;
    const uint64_t promised = WORKSPACE_BYTES;
    float *const vector = device_floats(matmul->bias, M);
    float *const auxiliary = device_bytes(matmul->auxiliary, sizeof matmul->auxiliary);
    float *const d = device_bytes(NULL, sizeof matmul->d);
    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatrixLayoutOpaque_t a, b, c;
    cublasLtMatmulPreferenceOpaque_t preference;
    assert_ok(cublasLtMatmulDescInit(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    SET(&operation, TRANSB, transposed);
    SET(&operation, EPILOGUE, matmul->epilogue);
    SET(&operation, BIAS_POINTER, vector);
    SET(&operation, EPILOGUE_AUX_POINTER, auxiliary);
    SET(&operation, EPILOGUE_AUX_LD, matmul->auxiliary_leading);
    assert_ok(cublasLtMatrixLayoutInit(&a, CUDA_R_32F, M, K, matmul->leading));
    assert_ok(cublasLtMatrixLayoutInit(&b, CUDA_R_32F, N, K, N));
    assert_ok(cublasLtMatrixLayoutInit(&c, CUDA_R_32F, M, N, M));
    assert_ok(cublasLtMatmulPreferenceInit(&preference));
    assert_ok(cublasLtMatmulPreferenceSetAttribute(
        &preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &promised, sizeof promised));

    cublasLtMatmulHeuristicResult_t best;
    int count = 0;
    cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(handle, &operation, &a, &b, &c, &c,
                                                           &preference, 1, &best, &count);
    if (status) {
        return status;
    }
    float *const shifted = vector + matmul->bias_shift;
    const uint32_t epilogue = matmul->changes_epilogue ? CUBLASLT_EPILOGUE_RELU : matmul->epilogue;
    SET(&operation, BIAS_POINTER, shifted);
    SET(&operation, EPILOGUE, epilogue);
    status =
        cublasLtMatmul(handle, &operation, &(float){1}, device_bytes(matmul->a, sizeof matmul->a),
                       &a, device_bytes(matmul->b, sizeof matmul->b), &b, &(float){0.5F},
                       device_bytes(matmul->c, sizeof matmul->c), &c, d, &c, &best.algo,
                       device_bytes(NULL, WORKSPACE_BYTES), matmul->workspace_bytes, test_stream);
    download_bytes(matmul->d, d, sizeof matmul->d);
    download_bytes(matmul->auxiliary, auxiliary, sizeof matmul->auxiliary);
    download(matmul->bias, vector, M);
    return status;
}

static cublasStatus_t run(struct matmul *matmul)
{
    cublasHandle_t handle;
    assert_ok(cublasCreate(&handle));
    const cublasStatus_t status = run_with((cublasLtHandle_t)handle, matmul);
    assert_ok(cublasDestroy(handle));
    return status;
}

static double sum_at(const struct matmul *matmul, int index)
{
    double sum = 0.5 * matmul->c[index];
    for (int k = 0; k < K; k++) {
        sum += (double)matmul->a[k * M + index % M] * matmul->b[k * N + index / M];
    }
    return sum;
}

static double gelu(double x)
{
    return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

static void epilogues_follow_the_definition(void **state)
{
    (void)state;
    const double step = 1e-5;
    struct matmul rectified = usual(CUBLASLT_EPILOGUE_RELU_BIAS);
    struct matmul smoothed = usual(CUBLASLT_EPILOGUE_GELU_AUX_BIAS);
    struct matmul derived = usual(CUBLASLT_EPILOGUE_DGELU);
    assert_ok(run(&rectified));
    assert_ok(run(&smoothed));
    assert_ok(run(&derived));
    for (int i = 0; i < M * N; i++) {
        const double input = sum_at(&smoothed, i) + smoothed.bias[i % M];
        const double x = derived.auxiliary[i];
        assert_near(rectified.d[i], fmax(sum_at(&rectified, i) + rectified.bias[i % M], 0), 1e-5);
        assert_near(smoothed.auxiliary[i], input, 1e-5);
        assert_near(smoothed.d[i], gelu(input), 1e-5);
        assert_near(derived.d[i],
                    sum_at(&derived, i) * (gelu(x + step) - gelu(x - step)) / (2 * step), 1e-5);
    }
}

static void expect_sums(uint32_t epilogue, int count)
{
    struct matmul matmul = usual(epilogue);
    const float *factor = epilogue == CUBLASLT_EPILOGUE_BGRADA ? matmul.a : matmul.b;
    assert_ok(run(&matmul));
    for (int i = 0; i < count; i++) {
        double sum = 0;
        for (int k = 0; k < K; k++) {
            sum += factor[k * count + i];
        }
        assert_near(matmul.bias[i], sum, 1e-5);
        assert_near(matmul.d[i], sum_at(&matmul, i), 1e-5);
    }
}

static void a_bias_gradient_sums_a_factor(void **state)
{
    (void)state;
    expect_sums(CUBLASLT_EPILOGUE_BGRADA, M);
    expect_sums(CUBLASLT_EPILOGUE_BGRADB, N);
}

static void what_the_manual_forbids_is_refused(void **state)
{
    (void)state;
    struct matmul matmul = usual(CUBLASLT_EPILOGUE_BIAS);
    matmul.leading = M + 1;
    assert_int_equal(run(&matmul), CUBLAS_STATUS_NOT_SUPPORTED);
    assert_int_equal(counters().refusals, 0);
    matmul.leading = M - 4;
    assert_int_equal(run(&matmul), CUBLAS_STATUS_INVALID_VALUE);

    matmul = usual(CUBLASLT_EPILOGUE_GELU_AUX);
    matmul.auxiliary_leading = M + 4;
    assert_int_equal(run(&matmul), CUBLAS_STATUS_INVALID_VALUE);

    matmul = usual(CUBLASLT_EPILOGUE_BIAS);
    matmul.workspace_bytes--;
    assert_int_equal(run(&matmul), CUBLAS_STATUS_INVALID_VALUE);

    matmul = usual(CUBLASLT_EPILOGUE_BIAS);
    matmul.changes_epilogue = true;
    assert_int_equal(run(&matmul), CUBLAS_STATUS_NOT_SUPPORTED);

    cublasLtMatmulDescOpaque_t operation;
    assert_ok(cublasLtMatmulDescInit(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    assert_int_equal(cublasLtMatmulDescSetAttribute(&operation,
                                                    CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD,
                                                    &(int32_t){M}, sizeof(int32_t)),
                     CUBLAS_STATUS_INVALID_VALUE);
}

static void shift_the_bias(void)
{
    struct matmul matmul = usual(CUBLASLT_EPILOGUE_BGRADB);
    matmul.bias_shift = 4;
    run(&matmul);
}

static void share_a_workspace(void)
{
    cublasHandle_t handle;
    cudaStream_t streams[2] = {test_stream};
    void *workspace = device_bytes(NULL, WORKSPACE_BYTES);
    float *factor = device_floats(NULL, 1);
    assert_ok(cublasCreate(&handle));
    assert_ok(cudaStreamCreateWithFlags(&streams[1], cudaStreamNonBlocking));
    for (int i = 0; i < 2; i++) {
        assert_ok(cublasSetStream(handle, streams[i]));
        assert_ok(cublasSetWorkspace(handle, workspace, WORKSPACE_BYTES));
        cublasGemmEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &(float){1}, factor, CUDA_R_32F, 1,
                     factor, CUDA_R_32F, 1, &(float){0}, device_floats(NULL, 1), CUDA_R_32F, 1,
                     CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    }
}

static void what_would_be_undefined_is_fatal(void **state)
{
    (void)state;
    assert_dies(shift_the_bias, "the bias is not aligned to 256 bytes");
    assert_dies(share_a_workspace, "another stream has used this workspace");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CHECK(epilogues_follow_the_definition),
        CHECK(a_bias_gradient_sums_a_factor),
        CHECK(what_the_manual_forbids_is_refused),
        CHECK(what_would_be_undefined_is_fatal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Activations, dropout and addition. A result may be written over its source. */
#include "cpu/curves.h"
#include "cpu/families.h"

INLINE void activate_all(const Curve curve, const float *input, float *output, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES) {
        store_some(output + i, curve_at(curve, load_some(input + i, count - i)), count - i);
    }
}

INLINE void take_all_back(const Curve curve, const float *gradient, const float *kept,
                          float *result, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES) {
        Vector value = curve_gradient(curve, load_some(gradient + i, count - i),
                                      load_some(kept + i, count - i));
        store_some(result + i, value, count - i);
    }
}

/* Each kind has loops of its own. */
#define DEFINE_LOOPS(KIND, ...)                                                                    \
    static void forward_##KIND(Curve curve, const float *input, float *output, int64_t count)      \
    {                                                                                              \
        activate_all((Curve){ACTIVATION_##KIND, curve.a, curve.b}, input, output, count);          \
    }                                                                                              \
    static void backward_##KIND(Curve curve, const float *gradient, const float *kept,             \
                                float *result, int64_t count)                                      \
    {                                                                                              \
        take_all_back((Curve){ACTIVATION_##KIND, curve.a, curve.b}, gradient, kept, result,        \
                      count);                                                                      \
    }
EACH_CURVE(DEFINE_LOOPS)

#define LOOPS_ENTRY(KIND, ...) [ACTIVATION_##KIND] = {forward_##KIND, backward_##KIND},
static const struct {
    void (*forward)(Curve, const float *, float *, int64_t);
    void (*backward)(Curve, const float *, const float *, float *, int64_t);
} loops[ACTIVATION_COUNT] = {EACH_CURVE(LOOPS_ENTRY)};

static void activate(Curve curve, const float *input, float *output, int64_t count)
{
    loops[curve.kind].forward(curve, input, output, count);
}

static void activation_gradient(Curve curve, const float *gradient, const float *kept,
                                float *result, int64_t count)
{
    loops[curve.kind].backward(curve, gradient, kept, result, count);
}

static void dropout(DropoutMask mask, uint32_t first, const float *source, float *result,
                    int64_t count)
{
#pragma omp simd
    for (int32_t i = 0; i < (int32_t)count; i++) {
        result[i] = source[i] * dropout_factor(mask, first + (uint32_t)i);
    }
}

static void add(const float *a, const float *b, float *sum, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES) {
        store_some(sum + i, load_some(a + i, count - i) + load_some(b + i, count - i), count - i);
    }
}

const ElementwiseKernels elementwise_kernels = {activate, activation_gradient, dropout, add};

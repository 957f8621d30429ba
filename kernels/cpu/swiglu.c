#include "cpu/swiglu.h"

#include "cpu/families.h"
#include "cpu/vector_math.h"

static void forward(const Swiglu *shared)
{
    const Swiglu work = *shared; /* a copy that no store can alias */
    for (int64_t i = 0; i < work.count; i += LANES) {
        int64_t lanes = work.count - i;
        Vector gate = load_some(work.gate + i, lanes);
        store_some(work.output + i, gate * vector_sigmoid(gate) * load_some(work.up + i, lanes),
                   lanes);
    }
}

static void backward(const Swiglu *shared)
{
    const Swiglu work = *shared;
    for (int64_t i = 0; i < work.count; i += LANES) {
        int64_t lanes = work.count - i;
        Vector gate = load_some(work.gate + i, lanes);
        Vector share = vector_sigmoid(gate);
        Vector passed = load_some(work.output + i, lanes) * share;
        if (work.gate_gradient) {
            Vector up = load_some(work.up + i, lanes);
            store_some(work.gate_gradient + i, passed * up * (1 + gate * (1 - share)), lanes);
        }
        if (work.up_gradient) {
            store_some(work.up_gradient + i, passed * gate, lanes);
        }
    }
}

const SwigluKernels swiglu_kernels = {forward, backward};

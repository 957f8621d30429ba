/* With exact inputs, a result has two kinds of error.
 *
 * Arithmetic is fp32 in every precision. Each addition in a sum of n terms loses at most one last
 * place, 2^-23, of a partial sum, even if it truncates as tensor cores do. Partial sums of random
 * terms are about as large as the result or its neighbours. So in any order the sum is off by about
 * n last places at most, and by far less when its errors do not all point one way.
 *
 * A narrower precision then loses its unit roundoff u whenever it holds a number that was computed.
 * That happens a few times in one node, and once more for each node that is fused with it:
 *
 *     tolerance = growth * ((n + FUNCTION_PLACES) * 2^-23 + (NODE_ROUNDINGS + fused nodes) * u)
 *
 * Each op gives its own n and growth, as a Rounding. */
#include "prepare/tolerance.h"

#include <float.h>

enum {
    FUNCTION_PLACES = 64, /* for exp, erf and the like, and the few operations around a sum */
    NODE_ROUNDINGS = 3,   /* the parts of a divided sum, their total, and that with a bias */
};

static const double unit_roundoffs[] = {
    [PRECISION_FP32] = 0,       /* already counted, as arithmetic */
    [PRECISION_TF32] = 0x1p-10, /* a whole last place, since a card may truncate to it */
    [PRECISION_BF16] = 0x1p-8,  /* half of one, since it is rounded to nearest */
    [PRECISION_FP16] = 0x1p-11, /* likewise */
};

/* These are for the worst of millions of values, and must allow for engines that transform their
 * inputs, as Winograd's does, and for a recurrent layer's many steps. */
static const double first_use_tolerances[] = {
    [PRECISION_FP32] = 1e-3,
    [PRECISION_TF32] = 1.0 / 64,
    [PRECISION_BF16] = 1.0 / 16,
    [PRECISION_FP16] = 1.0 / 64,
};

double tolerance_at_first_use(Precision precision)
{
    return first_use_tolerances[precision];
}

static Rounding rounding_of(const Region *region, int batch)
{
    Rounding total = {.growth = 1};
    for (const Node *node = region->nodes; node < region->nodes + region->count; node++) {
        if (node->op->rounding) {
            Rounding own = node->op->rounding(node, batch);
            total.terms += own.terms;
            total.growth *= own.growth;
        }
    }
    return total;
}

double tolerance_derived(const Program *program, const Region *region, Precision precision)
{
    Rounding rounding = rounding_of(region, program->key.batch);
    int fused_nodes = region->count - 1;
    double arithmetic = (double)(rounding.terms + FUNCTION_PLACES) * FLT_EPSILON;
    double narrowing = (NODE_ROUNDINGS + fused_nodes) * unit_roundoffs[precision];
    return fmin(rounding.growth * (arithmetic + narrowing), tolerance_at_first_use(precision));
}

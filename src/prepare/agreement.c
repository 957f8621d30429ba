#include "prepare/agreement.h"

#include "base/element.h"

#include <string.h>

enum {
    FP32_FRACTION_BITS = 23
};

static const int fraction_bits[] = {
    [PRECISION_FP32] = FP32_FRACTION_BITS,
    [PRECISION_TF32] = 10,
    [PRECISION_BF16] = 7,
};

float agreement_round(float value, Precision precision)
{
    if (precision == PRECISION_FP16) {
        return fp16_widen(fp16_truncate(value));
    }
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    bits &= UINT32_MAX << (FP32_FRACTION_BITS - fraction_bits[precision]);
    memcpy(&value, &bits, sizeof value);
    return value;
}

double root_mean_square(const double *values, int64_t count)
{
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        squares += isfinite(values[i]) ? values[i] * values[i] : 0;
    }
    return count > 0 ? sqrt(squares / (double)count) : 0;
}

static bool is_out_of_range(float found, double wanted, double tolerance)
{
    return (isinf(found) || fabsf(found) == FP16_HUGE) && (found > 0) == (wanted > 0) &&
           fabs(wanted) * (1 + tolerance) > FP16_LARGEST;
}

void agreement_compare(Agreement *agreement, Yardstick yardstick, const float *found,
                       const double *wanted, Range positions)
{
    double scale = agreement->scale > 0 ? agreement->scale : 1;
    int64_t worst = -1;
    for (int64_t i = 0; i < positions.end - positions.begin && isfinite(agreement->strain); i++) {
        double error = fabs(found[i] / scale - wanted[i]);
        double limit = yardstick.tolerance * (fabs(wanted[i]) + yardstick.typical);
        if (!(error <= agreement->strain * limit) && isfinite(wanted[i]) &&
            !(agreement->is_in_fp16 &&
              is_out_of_range(found[i], scale * wanted[i], yardstick.tolerance))) {
            agreement->strain = isnan(error) ? INFINITY : error / limit;
            worst = i;
        }
    }
    if (worst >= 0 || agreement->strain == 0) {
        agreement->tolerance = yardstick.tolerance;
    }
    if (worst >= 0) {
        TEXT_FORMAT(agreement->account.text, "value %s of %s is %.4g and should be %.4g",
                    text_count(positions.begin + worst).text, yardstick.name, found[worst] / scale,
                    wanted[worst]);
    }
}

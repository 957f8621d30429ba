/* The limits here come from counting instructions and bytes, and none from a timing. */
#include "backend/cpu/bf16_choice.h"

#include <string.h>

enum {
    /* Rounding a vector of pairs costs about as much as six multiplications of such. With this many
     * rows and columns, rounding both operands takes under half of the time that bf16 saves. */
    LEAST_EXTENT = 32,
    /* oneDNN rounds and reorders whole operands, through memory. That takes a few cycles for each
     * number, and a multiplication in bf16 saves about a fortieth of one. */
    LEAST_MULTIPLICATIONS_EACH = 192,
};

static bool has_own_form(const CpuKernels *kernels, Choice choice)
{
    return choice.method == METHOD_PANELS ||
           (choice.method == METHOD_TILES && choice.algorithm == kernels->direct) ||
           (choice.method == METHOD_BATCH && choice.batch_algorithm == kernels->unfolded);
}

static Choice narrowed(Choice choice, Bf16Support support)
{
    choice.in_bf16 = true;
    choice.bf16 = choice.method == METHOD_ONEDNN ? NULL : support.kernels;
    return choice;
}

int bf16_add_candidates(const CpuKernels *kernels, Bf16Support support,
                        Choice candidates[MAX_CHOICES], int count)
{
    Choice forms[MAX_CHOICES];
    int added = 0;
    for (int i = 0; i < count; i++) {
        if ((support.kernels && has_own_form(kernels, candidates[i])) ||
            (support.has_onednn && candidates[i].method == METHOD_ONEDNN)) {
            forms[added++] = narrowed(candidates[i], support);
        }
    }
    memmove(candidates + added, candidates, (size_t)count * sizeof *candidates);
    memcpy(candidates, forms, (size_t)added * sizeof *candidates);
    return added + count;
}

bool bf16_has_rows(const Product *product)
{
    /* With a window, the weights' gradient is summed sample by sample. */
    bool by_sample = product->pass == PASS_WEIGHTS && !window_is_pointwise(product->window);
    return (by_sample ? 1 : product->tile) * shape_rows(product->output) >= LEAST_EXTENT;
}

static bool is_wide(const Product *product)
{
    return smaller(product->input.channels, product->output.channels) / product->groups >=
           LEAST_EXTENT;
}

static bool repays_reordering(const Product *product)
{
    double weights = (double)window_taps(product->window) * product->output.channels *
                     product->input.channels / product->groups;
    double values =
        (double)product->tile * (double)(shape_size(product->input) + shape_size(product->output));
    double multiplications = weights * product->tile * (double)shape_rows(product->output);
    return multiplications >= LEAST_MULTIPLICATIONS_EACH * (weights + values);
}

Choice bf16_choose(const CpuKernels *kernels, Bf16Support support, const Product *product,
                   Choice in_fp32)
{
    if (support.kernels_gain && has_own_form(kernels, in_fp32) && is_wide(product) &&
        bf16_has_rows(product)) {
        Choice choice = narrowed(in_fp32, support);
        choice.needs_rows = true;
        return choice;
    }
    /* A stage would take its chain apart by leaving it, and Winograd saves as much as bf16. */
    bool is_plain_region = in_fp32.method == METHOD_PANELS || in_fp32.method == METHOD_ONEDNN;
    bool suits_onednn = support.onednn_gains && is_plain_region && repays_reordering(product);
    return suits_onednn || support.onednn_emulates
               ? narrowed((Choice){.method = METHOD_ONEDNN}, support)
               : in_fp32;
}

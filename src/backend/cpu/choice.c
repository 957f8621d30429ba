#include "backend/cpu/choice.h"

#include "backend/cpu/bf16_choice.h"
#include "backend/cpu/team.h"
#include "cpu/batch_product.h"
#include "ops/ops.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* Larger weights no longer stay in a core's cache while tiles of samples pass. */
    MAX_TILED_WEIGHTS = 140000,
    /* In tiles its weights take four times their size, and their gradient so for each thread. */
    MAX_WINOGRAD_WEIGHTS = 600000,
    MIN_WINOGRAD_CHANNELS = 24,
    /* Fewer do not repay a thread's copy of a gradient that is four times the weights' size. */
    MIN_WINOGRAD_PIXELS_EACH = 512,
    /* By the batch, there must be this much to repay transforming the patches and the weights. */
    MIN_BATCH_CHANNELS = 96,
    MIN_BATCH_PIXELS = 256,
    /* With narrower vectors than these, oneDNN's convolutions are slower than ours at any size. */
    ONEDNN_LANES = 16,
    MIN_ROWS_EACH = 96,               /* to repay a thread's fetching all of the weights */
    MAX_CACHED_COPY_FLOATS = 1 << 20, /* of one gradient, over all threads */
    PASSES_OVER_COPY = 3,             /* it is cleared, added to, and summed */
    ONEDNN_IMPLEMENTATIONS = 3,
};

/* Threads each keep a copy of the weights' gradient; this is the most floats for all together. */
#define MAX_SUM_FLOATS 64e6

Product product_of(const Program *program, const Node *node)
{
    Geometry geometry = product_geometry(node);
    return (Product){.pass = geometry.pass,
                     .input = geometry.sliding.input,
                     .output = geometry.sliding.output,
                     .window = geometry.sliding.window,
                     .groups = geometry.groups,
                     .tile = program->key.batch};
}

Label choice_name(Choice choice)
{
    const char *suffix = choice_suffix(choice.in_bf16);
    switch (choice.method) {
    case METHOD_TILES:
        return text_label("%s%s", choice.algorithm->name, suffix);
    case METHOD_BATCH:
        return text_label("%s%s", choice.batch_algorithm->name, suffix);
    case METHOD_PANELS:
        return text_label("panels%s", suffix);
    default:
        return text_label("oneDNN %d%s", choice.implementation, suffix);
    }
}

static bool tiles_suit(const TileAlgorithm *algorithm, const Program *program,
                       const Product *product)
{
    return algorithm->suits(product) &&
           (double)algorithm->needs(product).sum_floats * program->threads <= MAX_SUM_FLOATS;
}

int choice_candidates(const CpuKernels *kernels, const Program *program, const Node *node,
                      Choice candidates[MAX_CHOICES])
{
    Product product = product_of(program, node);
    const TileAlgorithm *tiled[] = {kernels->depthwise, kernels->direct, kernels->winograd};
    const BatchAlgorithm *batched[] = {kernels->batch_winograd, kernels->unfolded};
    int count = 0;

    for (int i = 0; i < COUNT_OF(tiled); i++) {
        if (tiles_suit(tiled[i], program, &product)) {
            candidates[count++] = (Choice){METHOD_TILES, .algorithm = tiled[i]};
        }
    }
    for (int i = 0; i < COUNT_OF(batched); i++) {
        if (batched[i]->suits(&product)) {
            candidates[count++] = (Choice){METHOD_BATCH, .batch_algorithm = batched[i]};
        }
    }
    if (window_is_pointwise(product.window) && product.groups == 1) {
        candidates[count++] = (Choice){.method = METHOD_PANELS};
    }
    for (int i = 0; i < ONEDNN_IMPLEMENTATIONS; i++) {
        candidates[count++] = (Choice){METHOD_ONEDNN, .implementation = i};
    }
    return bf16_add_candidates(kernels, processor_bf16(kernels, program->key), candidates, count);
}

/* Winograd's method works in whole patches of 4 x 4. */
static double covered_pixels(Shape shape)
{
    return (double)round_up(shape.height, 4) * (double)round_up(shape.width, 4);
}

/* Its transforms cost the same for any number of channels. */
static bool winograd_pays(const Product *product, int64_t weights, int threads)
{
    Shape output = product->output;
    double covered = covered_pixels(output);
    if (product->pass == PASS_WEIGHTS &&
        covered * product->tile < (double)MIN_WINOGRAD_PIXELS_EACH * threads) {
        return false;
    }
    return smaller(product->input.channels, output.channels) >= MIN_WINOGRAD_CHANNELS &&
           (double)shape_rows(output) >= 0.6 * covered && weights <= MAX_WINOGRAD_WEIGHTS &&
           covered * product->tile >= 2048;
}

static bool batch_pays(const CpuKernels *kernels, const Product *product, int threads,
                       const BatchAlgorithm *algorithm)
{
    Shape output = product->output;
    if (2 * algorithm->needs(product).parts < threads || output.channels < MIN_BATCH_CHANNELS) {
        return false;
    }
    if (algorithm == kernels->unfolded) {
        return kernels->lanes < ONEDNN_LANES;
    }
    return product->input.channels >= MIN_BATCH_CHANNELS &&
           (double)shape_rows(output) >= 0.5 * covered_pixels(output) &&
           covered_pixels(output) * product->tile >= MIN_BATCH_PIXELS;
}

static bool has_tile_for_each_thread(const Program *program, const Product *product)
{
    int64_t rows = product->tile * shape_rows(product->output);
    return product->tile >= program->threads ||
           (team_needs_rows(program) && window_is_pointwise(product->window) &&
            rows >= (int64_t)MIN_ROWS_EACH * program->threads);
}

/* Threads that divide a gradient between them need no copies of it. But they stand in a square, and
 * each reads the part of the batch's values that its row and its column need. */
static bool copies_cost_more(const Product *product, int64_t weights, int threads)
{
    double values =
        (double)product->tile * (double)(shape_size(product->input) + shape_size(product->output));
    return product->pass == PASS_WEIGHTS &&
           weights * (threads - SMALL_TEAM) > MAX_CACHED_COPY_FLOATS &&
           PASSES_OVER_COPY * (double)weights > values / sqrt(threads);
}

/* For a convolution with large weights that has no better method. */
static bool direct_beats_onednn(const CpuKernels *kernels, const Product *product, int threads)
{
    const BatchAlgorithm *winograd = kernels->batch_winograd;
    return kernels->lanes < ONEDNN_LANES && product->pass != PASS_WEIGHTS &&
           !window_is_pointwise(product->window) &&
           product->tile * shape_rows(product->output) >= (int64_t)MIN_ROWS_EACH * threads &&
           !(winograd->suits(product) && batch_pays(kernels, product, threads, winograd));
}

static bool is_default(const CpuKernels *kernels, const Program *program, const Node *node,
                       Choice choice)
{
    Product product = product_of(program, node);
    int64_t weights = shape_size(node_operand(node, OPERAND_WEIGHT)->shape);
    if (choice.method == METHOD_BATCH) {
        return batch_pays(kernels, &product, program->threads, choice.batch_algorithm);
    }
    if (choice.method != METHOD_TILES) {
        return true;
    }

    if (!has_tile_for_each_thread(program, &product) && program_flops(program, node) > 1e7) {
        return false;
    }
    if (choice.algorithm == kernels->depthwise) {
        /* A group wider than a vector makes a fair matrix product. */
        Shape result = product.pass == PASS_BACKWARD ? product.input : product.output;
        return result.channels / product.groups <= kernels->lanes;
    }
    bool by_winograd =
        kernels->winograd->suits(&product) && winograd_pays(&product, weights, program->threads);
    if (choice.algorithm == kernels->winograd) {
        return by_winograd;
    }
    bool fits = weights / product.groups <= MAX_TILED_WEIGHTS;
    return !by_winograd && (fits || direct_beats_onednn(kernels, &product, program->threads)) &&
           !copies_cost_more(&product, weights, program->threads);
}

Choice choice_for(const CpuKernels *kernels, const Program *program, const Node *node)
{
    Choice candidates[MAX_CHOICES];
    int count = choice_candidates(kernels, program, node, candidates);

    const char *preferred = rulings_find(program->preferred, node_problem(program, node).text);
    for (int i = 0; i < count; i++) {
        if (text_equal(choice_name(candidates[i]).text, preferred)) {
            return candidates[i];
        }
    }
    const char *forced = getenv("NNTUI_CPU_ALGORITHM");
    for (int i = 0; forced && *forced && i < count; i++) {
        if (strncasecmp(choice_name(candidates[i]).text, forced, strlen(forced)) == 0) {
            return candidates[i];
        }
    }
    Product product = product_of(program, node);
    Bf16Support bf16 = processor_bf16(kernels, program->key);
    for (int i = 0; i < count; i++) {
        if (!candidates[i].in_bf16 && is_default(kernels, program, node, candidates[i])) {
            return bf16_choose(kernels, bf16, &product, candidates[i]);
        }
    }
    return (Choice){.method = METHOD_ONEDNN};
}

/* Of the methods by tiles, only `direct` suits a pointwise product with one group. */
static bool takes_addend(const Program *program, const Node *node, Choice choice)
{
    Product product = product_of(program, node);
    return (choice.method == METHOD_TILES || choice.method == METHOD_PANELS) &&
           window_is_pointwise(product.window) && product.groups == 1;
}

Fusion choice_fusion(const Program *program, int first, Choice choice)
{
    Fusion sum = fusion_of_sum(program, first);
    if (sum.add && takes_addend(program, sum.main, choice)) {
        return sum;
    }
    Fusion fusion = fusion_of_product(program, first);
    bool absorbs = fusion.activation &&
                   fusion.activation->attributes.activation == ACTIVATION_RELU &&
                   (choice.method != METHOD_ONEDNN || fusion.main->pass == PASS_FORWARD);
    return absorbs ? fusion : fusion_without_activation(fusion);
}

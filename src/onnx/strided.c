/* Strides become Reshape, Slice and Transpose, and a Gather only where those cannot do.
 *
 * Strides go through an image with its channels last, and ONNX has them first. Where it can, this
 * restates the loops in ONNX's order, so that no image is transposed there and back. */
#include "onnx/strided.h"

#include "base/memory.h"

/* A tensor, and the sizes of its axes after the first. That one is the batch, or has size 1. */
typedef struct {
    OnnxTensor tensor;
    Integers sizes; /* a count of -1 if it has no such first axis yet */
} Shaped;

static bool same_sizes(Integers a, Integers b)
{
    bool same = a.count == b.count;
    for (int i = 0; same && i < a.count; i++) {
        same = a.items[i] == b.items[i];
    }
    return same;
}

static Integers after(int64_t first, Integers rest)
{
    Integers all = INTEGERS(first);
    for (int i = 0; i < rest.count; i++) {
        integers_add(&all, rest.items[i]);
    }
    return all;
}

static Integers sample_sizes(const Value *value)
{
    Integers sizes = {0};
    for (int i = 1; i < value->type.rank; i++) {
        integers_add(&sizes, value->type.axes[i].size);
    }
    return value_has_batch(value) ? sizes : (Integers){.count = -1};
}

static Shaped reshaped(Onnx *onnx, Shaped x, Integers sizes)
{
    if (same_sizes(x.sizes, sizes)) {
        return x;
    }
    int64_t first = x.sizes.count < 0 ? 1 : ONNX_SAME;
    return (Shaped){onnx_reshape(onnx, x.tensor, after(first, sizes)), sizes};
}

/* ---- From channels last to channels first ---- */

/* An image's memory is (pixels, channels). With one of either, the order makes no difference. */
typedef struct {
    int64_t pixels;
    int64_t channels;
} Image;

static bool is_reordered(const Value *value, Image *image)
{
    *image = (Image){shape_rows(value->shape), value->shape.channels};
    return value->type.layout == LAYOUT_CHANNELS_LAST &&
           (!value_has_batch(value) || (image->pixels > 1 && image->channels > 1));
}

static void copy_loop(Loops *to, int place, const Loops *from, int loop)
{
    to->sizes[place] = from->sizes[loop];
    for (int i = 0; i < LOOP_OPERANDS; i++) {
        to->operands[i].strides[place] = from->operands[i].strides[loop];
    }
}

/* Makes two of one loop, of which the inner makes so many turns. */
static bool split_loop(Loops *loops, int loop, int64_t turns)
{
    if (loops->count == MAX_LOOPS || loops->sizes[loop] % turns != 0) {
        return false;
    }
    for (int i = loops->count++; i > loop; i--) {
        copy_loop(loops, i, loops, i - 1);
    }
    loops->sizes[loop] /= (int32_t)turns;
    loops->sizes[loop + 1] = (int32_t)turns;
    for (int i = 0; i < LOOP_OPERANDS; i++) {
        loops->operands[i].strides[loop] *= (int32_t)turns;
    }
    return true;
}

/* Moves the loops over the result's channels to the outside. */
static bool turn_result(Loops *loops, Image image)
{
    int first = loops->count; /* of the loops over channels */
    for (int64_t left = image.channels; left > 1; left /= loops->sizes[first]) {
        first--;
        if (loops->sizes[first] > left && split_loop(loops, first, left)) {
            first++;
        } else if (left % loops->sizes[first] != 0) {
            return false;
        }
    }
    Loops before = *loops;
    for (int i = 0; i < loops->count; i++) {
        copy_loop(loops, i, &before, (first + i) % loops->count);
    }
    return true;
}

/* Splits a loop that runs on from an operand's channels into its pixels. */
static void split_at_pixels(Loops *loops, int operand, Image image)
{
    for (int loop = 0; loop < loops->count; loop++) {
        int64_t stride = labs(loops->operands[operand].strides[loop]);
        if (stride > 0 && stride < image.channels && image.channels % stride == 0 &&
            loops->sizes[loop] > image.channels / stride) {
            split_loop(loops, loop, image.channels / stride);
        }
    }
}

/* Restates an access for (channels, pixels), if each loop keeps to the one or the other. */
static bool turn_operand(Loops *loops, int operand, Image image)
{
    Access turned = loops->operands[operand];
    int64_t lowest = turned.offset % image.channels;
    int64_t highest = lowest;
    turned.offset = (int32_t)(lowest * image.pixels + turned.offset / image.channels);
    for (int loop = 0; loop < loops->count; loop++) {
        int64_t stride = loops->sizes[loop] > 1 ? turned.strides[loop] : 0;
        if (stride % image.channels == 0) {
            turned.strides[loop] = (int32_t)(stride / image.channels);
        } else {
            *(stride < 0 ? &lowest : &highest) += stride * (loops->sizes[loop] - 1);
            turned.strides[loop] = (int32_t)(stride * image.pixels);
        }
    }
    if (lowest < 0 || highest >= image.channels) {
        return false;
    }
    loops->operands[operand] = turned;
    return true;
}

/* ---- Reading one operand ---- */

/* The loops along which an operand changes, from the largest stride to the smallest. */
typedef struct {
    int count;
    struct Walk {
        int loop;
        int64_t turns;
        int64_t stride; /* positive */
        bool is_reversed;
    } walks[MAX_LOOPS];
    int64_t lowest; /* of the places that it reaches */
} Reading;

static Reading reading_of(const Loops *loops, int operand)
{
    const Access *access = &loops->operands[operand];
    Reading reading = {.lowest = access->offset};
    for (int loop = 0; loop < loops->count; loop++) {
        int64_t stride = access->strides[loop];
        struct Walk walk = {loop, loops->sizes[loop], labs(stride), stride < 0};
        if (stride == 0 || walk.turns == 1) {
            continue;
        }
        reading.lowest += walk.is_reversed ? stride * (walk.turns - 1) : 0;
        int place = reading.count++;
        for (; place > 0 && reading.walks[place - 1].stride < walk.stride; place--) {
            reading.walks[place] = reading.walks[place - 1];
        }
        reading.walks[place] = walk;
    }
    return reading;
}

/* A shape for an operand in which each walk is a slice of one axis. */
typedef struct {
    Integers sizes;
    Integers starts;
    Integers ends;
    Integers axes; /* only those of which it takes less than all, or takes it backwards */
    Integers steps;
} Grid;

static int64_t common_divisor(int64_t a, int64_t b)
{
    return b == 0 ? a : common_divisor(b, a % b);
}

static bool find_grid(const Reading *reading, int64_t size, Grid *grid)
{
    *grid = (Grid){0};
    int64_t block = size; /* what the axes that are still to come hold together */
    for (int i = 0; i < reading->count; i++) {
        struct Walk walk = reading->walks[i];
        int64_t unit = i == reading->count - 1 ? 1 : common_divisor(block, walk.stride);
        int64_t length = block / unit;
        int64_t step = walk.stride / unit;
        int64_t first = reading->lowest % block / unit;
        int64_t last = first + (walk.turns - 1) * step;
        if (last >= length) {
            return false;
        }
        integers_add(&grid->sizes, length);
        if (walk.turns < length || walk.is_reversed) {
            int64_t before_first = first > 0 ? first - 1 : -length - 1; /* -1 is the end */
            integers_add(&grid->starts, walk.is_reversed ? last : first);
            integers_add(&grid->ends, walk.is_reversed ? before_first : last + 1);
            integers_add(&grid->axes, i + 1);
            integers_add(&grid->steps, walk.is_reversed ? -step : step);
        }
        block = unit;
    }
    return true;
}

static OnnxTensor slice(Onnx *onnx, OnnxTensor x, const Grid *grid)
{
    OnnxTensor starts = onnx_list(onnx, grid->starts);
    OnnxTensor ends = onnx_list(onnx, grid->ends);
    OnnxTensor axes = onnx_list(onnx, grid->axes);
    return ONNX(onnx, "Slice", x, starts, ends, axes, onnx_list(onnx, grid->steps));
}

/* Keeps so many elements in a row. */
static Shaped cut(Onnx *onnx, Shaped x, int64_t size, Range kept)
{
    if (size == kept.end - kept.begin) {
        return x;
    }
    OnnxTensor flat = reshaped(onnx, x, INTEGERS(size)).tensor;
    return (Shaped){onnx_slice(onnx, flat, 1, kept), INTEGERS(kept.end - kept.begin)};
}

static Shaped read_by_grid(Onnx *onnx, Shaped x, const Reading *reading, const Grid *grid)
{
    Integers order = INTEGERS(0);
    Integers sizes = {0};
    bool moves = false;
    for (int loop = 0; loop < MAX_LOOPS; loop++) {
        for (int i = 0; i < reading->count; i++) {
            if (reading->walks[i].loop == loop) {
                moves |= i != sizes.count;
                integers_add(&order, i + 1);
                integers_add(&sizes, reading->walks[i].turns);
            }
        }
    }
    if (!moves && grid->axes.count == 0) {
        return x;
    }
    OnnxTensor tensor = reshaped(onnx, x, grid->sizes).tensor;
    tensor = grid->axes.count > 0 ? slice(onnx, tensor, grid) : tensor;
    return (Shaped){onnx_transpose(onnx, tensor, order), sizes};
}

static Shaped read_by_index(Onnx *onnx, Shaped x, int64_t size, Loops loops, int operand)
{
    for (int loop = 0; loop < loops.count; loop++) {
        loops.sizes[loop] = loops.operands[operand].strides[loop] == 0 ? 1 : loops.sizes[loop];
    }
    int64_t count = loops_turns(&loops);
    int64_t *places = memory_new((size_t)count, sizeof *places);
    for (int64_t turn = 0; turn < count; turn++) {
        places[turn] = loops_place(&loops, operand, turn);
    }
    OnnxTensor indices = onnx_indices(onnx, INTEGERS(count), places);
    free(places);
    return (Shaped){onnx_gather(onnx, reshaped(onnx, x, INTEGERS(size)).tensor, 1, indices),
                    INTEGERS(count)};
}

/* The elements that the loops find among the `size` of x, in the loops' order and each once. */
static Shaped read_elements(Onnx *onnx, Shaped x, int64_t size, const Loops *loops, int operand)
{
    Reading reading = reading_of(loops, operand);
    if (reading.count == 0) {
        return cut(onnx, x, size, (Range){reading.lowest, reading.lowest + 1});
    }
    Grid grid;
    if (find_grid(&reading, size, &grid)) {
        return read_by_grid(onnx, x, &reading, &grid);
    }
    Range span = {reading.lowest,
                  reading.lowest + reading.walks[0].turns * reading.walks[0].stride};
    reading.lowest = 0;
    if (span.end <= size && find_grid(&reading, span.end - span.begin, &grid)) {
        return read_by_grid(onnx, cut(onnx, x, size, span), &reading, &grid);
    }
    return read_by_index(onnx, x, size, *loops, operand);
}

/* With an axis for each loop, of size 1 where the operand repeats. */
static Shaped read_operand(Onnx *onnx, const Node *node, int input, Loops loops, int operand)
{
    const Value *value = node->inputs[input];
    Shaped x = {onnx_operand(onnx, node, input), sample_sizes(value)};
    Image image;
    if (is_reordered(value, &image) &&
        !(value_has_batch(value) && turn_operand(&loops, operand, image))) {
        x.tensor = onnx_to_memory_order(onnx, x.tensor, value);
        Shape shape = value->shape;
        x.sizes = x.sizes.count < 0 ? x.sizes : INTEGERS(shape.height, shape.width, shape.channels);
    }
    Integers sizes = {0};
    for (int loop = 0; loop < loops.count; loop++) {
        integers_add(&sizes, loops.operands[operand].strides[loop] == 0 ? 1 : loops.sizes[loop]);
    }
    return reshaped(onnx, read_elements(onnx, x, shape_size(value->shape), &loops, operand), sizes);
}

OnnxTensor onnx_strided_operand(Onnx *onnx, const Node *node, int input, Loops loops)
{
    return read_operand(onnx, node, input, loops, 0).tensor;
}

/* ---- The whole node ---- */

/* Returns whether the result is then dense in the order of its own axes, and not of its memory. */
static bool restate(const Node *node, Loops *loops)
{
    Image image;
    for (int i = 0; i < LOOP_OPERANDS; i++) {
        const Value *operand = node->inputs[i];
        if (operand && value_has_batch(operand) && is_reordered(operand, &image)) {
            split_at_pixels(loops, i, image);
        }
    }
    const Value *result = node->outputs[0];
    return !is_reordered(result, &image) || (value_has_batch(result) && turn_result(loops, image));
}

OnnxTensor onnx_over_loops(Onnx *onnx, const Node *node, Loops loops, OnnxCombiner *combine)
{
    const Value *result = node->outputs[0];
    bool is_in_order = restate(node, &loops);
    Integers sizes = {0};
    Integers reached = {.count = loops.count};
    for (int loop = 0; loop < loops.count; loop++) {
        integers_add(&sizes, loops.sizes[loop]);
    }

    OnnxTensor operands[LOOP_OPERANDS] = {0};
    bool lacks_batch = value_has_batch(result);
    for (int i = 0; i < LOOP_OPERANDS; i++) {
        if (node->inputs[i]) {
            Shaped operand = read_operand(onnx, node, i, loops, i);
            operands[i] = operand.tensor;
            lacks_batch &= !value_has_batch(node->inputs[i]);
            for (int loop = 0; loop < loops.count; loop++) {
                reached.items[loop] = larger(reached.items[loop], operand.sizes.items[loop]);
            }
        }
    }

    OnnxTensor y = combine(onnx, node, operands);
    if (!y) {
        return NULL;
    }
    if (lacks_batch || !same_sizes(reached, sizes)) {
        y = onnx_expand(onnx, y, after(lacks_batch ? ONNX_SAME : 1, sizes));
    }
    if (!is_in_order) {
        return onnx_from_memory_order(onnx, y, result);
    }
    return same_sizes(sizes, sample_sizes(result)) ? y
                                                   : onnx_reshape(onnx, y, onnx_shape_of(result));
}

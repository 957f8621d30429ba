/* What the ops that slide a window over an image or a sequence have in common. A sequence
 * [time, channels] counts as an image of width 1. */
#ifndef GRAPH_WINDOW_H
#define GRAPH_WINDOW_H

#include "graph/op.h"

enum {
    /* Of any of a window's numbers, its span, its taps, and an axis that it slides along. Sums of a
     * few of these stay within an int. */
    MAX_WINDOW_REACH = 1 << 28
};

/* A window with the shapes of the samples that it slides over and that it gives. */
typedef struct {
    Shape input;
    Shape output;
    Window window;
} Sliding;

/* The convolution that one pass of a product amounts to. */
typedef struct {
    Sliding sliding;
    int groups;
    Pass pass;
    bool is_adjoint; /* its input is the product's output, and its output the product's source */
} Geometry;

/* Whether the node's first input is images or sequences, and its window is well formed for them. */
bool window_fits(const Node *node, Misfit *misfit);

/* The shape rule, for an output of so many channels. With `ceil_mode` a last window may overhang
 * the padding, if it starts before the image's end. */
int window_infer(const Node *node, int channels, Type *output, Misfit *misfit);

/* The same for a pool, every one of whose windows must hold a value. */
int window_infer_pool(const Node *node, Type *output, Misfit *misfit);

/* Gives `output` this height, width and number of channels, unless that is too large. */
int window_output(const Node *node, const int64_t sizes[2], int channels, Type *output,
                  Misfit *misfit);

static inline Sliding window_sliding(const Node *node)
{
    return (Sliding){node_operand(node, 0)->shape, node_result(node, 0)->shape,
                     node->attributes.window};
}

/* The input row under one tap of an output row's window; -1 in the padding. */
static inline int64_t window_row_under(const Sliding *sliding, int64_t output_row, int tap)
{
    Shape input = sliding->input;
    Shape output = sliding->output;
    WindowAxis down = sliding->window.down;
    WindowAxis across = sliding->window.across;
    int64_t sample = output_row / shape_rows(output);
    int64_t pixel = output_row % shape_rows(output);
    int64_t y = pixel / output.width * down.stride - down.before +
                (int64_t)(tap / across.size) * down.dilation;
    int64_t x = pixel % output.width * across.stride - across.before +
                (int64_t)(tap % across.size) * across.dilation;
    if (y < 0 || y >= input.height || x < 0 || x >= input.width) {
        return -1;
    }
    return (sample * input.height + y) * input.width + x;
}

/* Likewise for an element of a pool's output, in the same channel. */
static inline int64_t window_element_under(const Node *node, int64_t element, int tap)
{
    Sliding sliding = window_sliding(node);
    int channels = sliding.input.channels;
    int64_t row = window_row_under(&sliding, element / channels, tap);
    return row < 0 ? -1 : row * channels + element % channels;
}

/* One operation for each tap of each output. */
double window_flops(const Node *node);

/* For an op's `describe`. A number that is the same on both axes is given once. */
void window_describe(const Node *node, Phrase *problem);

#endif

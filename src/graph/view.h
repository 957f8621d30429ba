/* A tensor as PyTorch's user sees it, laid over a value whose memory may be in another order.
 *
 * A value always has its batch outermost, or none. A view may have it at any axis, and within a
 * product such as B * heads. Permuting, reshaping, slicing and broadcasting change only the view.
 * All of this is arithmetic on strides; spelling/compose.h adds nodes where that is not enough. */
#ifndef GRAPH_VIEW_H
#define GRAPH_VIEW_H

#include "base/loops.h"
#include "graph/graph.h"

enum {
    MAX_VIEW_RANK = 8,
    MAX_FACTORS = 6,
};

/* Strides count elements within one sample. The batch has size 1 and stride 0. */
typedef struct {
    int32_t size;
    int32_t stride;
    bool is_batch;
} Factor;

/* An index along it is a number whose digits are its factors, the most significant first. An axis
 * of size 1 has none. */
typedef struct {
    int count;
    Factor factors[MAX_FACTORS];
} ViewAxis;

/* With no batch among its axes, a view of a value that has one is the same in every sample. */
typedef struct {
    const Value *value; /* NULL if every element is `constant` */
    float constant;
    bool is_whole; /* integers or truth values, which must stay exact in every precision */
    int32_t offset;
    int rank;
    ViewAxis axes[MAX_VIEW_RANK];
} View;

typedef struct {
    int rank;
    Dimension axes[MAX_VIEW_RANK];
} Sizes;

/* Axis i of a permuted view is axis `axes[i]` of the original. */
typedef struct {
    int axes[MAX_VIEW_RANK];
} AxisOrder;

typedef struct {
    int64_t start;
    int64_t count;
    int64_t step; /* may be negative */
} Slice;

/* ---- Making ---- */

/* With the axes of its type. */
View view_of(const Value *value);
View view_of_constant(float constant); /* of rank 0 */
/* The axes of `like`, over a value that holds them densely and in their order. */
View view_dense(const View *like, const Value *value);

/* ---- Asking ---- */

Dimension view_size(const View *view, int axis);
Sizes view_sizes(const View *view);
int64_t view_count(const View *view);  /* of elements in one sample */
int view_batch_axis(const View *view); /* or -1 */
/* How many places come before the batch's in the order of its elements; 0 if it has no batch. */
int64_t view_batch_place(const View *view);
/* As PyTorch would print it, without the batch. */
Label view_sample_label(const View *view);
/* Whether it is the same all along that axis. */
bool view_repeats(const View *view, int axis);
/* Whether its value is exactly its elements, in the order of its axes. */
bool view_is_dense(const View *view);
/* Whether it shows each element of its value once, in whatever order. */
bool view_covers_value(const View *view);
/* Its axes from the outermost in memory to the innermost. Those with no stride come first. */
AxisOrder view_memory_order(const View *view);

/* Saturates just past MAX_TENSOR_ELEMENTS. */
int64_t sizes_count(const Sizes *sizes);
/* As in [batch, 3, 32, 32]. */
Phrase sizes_label(const Sizes *sizes);

static inline bool view_has_samples(const View *view)
{
    return view->value && value_has_batch(view->value);
}

static inline bool dimension_equal(Dimension a, Dimension b)
{
    return a.size == b.size && a.per_sample == b.per_sample;
}

static inline bool dimension_is_one(Dimension dimension)
{
    return dimension.size == 1 && !dimension.per_sample;
}

/* ---- Changing; axes must be in range ---- */

View view_permute(const View *view, AxisOrder order);
View view_unpermute(const View *view, AxisOrder order);
View view_transpose(const View *view, int first, int second);
View view_move_axis(const View *view, int from, int to);
/* The new axis has size 1. The rank must be below MAX_VIEW_RANK. */
View view_insert_axis(const View *view, int axis);
/* Keeps index 0 of that axis. */
View view_remove_axis(const View *view, int axis);
/* An axis along which nothing changes. */
ViewAxis axis_repeating(Dimension size);

/* These return false, and change nothing, where strides cannot express the result. */
bool view_reshape(View *view, const Sizes *sizes);
bool view_slice(View *view, int axis, Slice slice);
/* Turns so many repeats, at the outside of an axis, into the batch. */
bool view_take_batch(View *view, int axis, int64_t repeats);

/* ---- For the nodes that read views ---- */

/* Loops through views of equal sizes, in the order of their axes. False if there are none. */
bool views_loops(const View *views, int count, Loops *loops);
/* The type of a value that holds the view densely, with its last axis as the channels; and that of
 * a batch of activations with so many channels. */
Type view_type(const View *view, bool has_batch);
Type view_rows_type(const View *view, int64_t channels);

#endif

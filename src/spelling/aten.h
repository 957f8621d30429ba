/* What an op's spelling in ATen sees: one call of an exported PyTorch program, with its arguments
 * already looked up. Anything amiss fails the composer. */
#ifndef SPELLING_ATEN_H
#define SPELLING_ATEN_H

#include "spelling/compose.h"

enum {
    MAX_ITEMS = 4096,      /* in a list of arguments or results */
    STREAMS_PER_CALL = 128 /* of random numbers */
};

typedef enum {
    ITEM_NONE,
    ITEM_TENSOR,
    ITEM_INTEGER, /* truth values too */
    ITEM_NUMBER,
    ITEM_TEXT,
    ITEM_SAMPLE_NUMBERS, /* torch.arange(batch), which only indexing takes */
} ItemKind;

/* How a result that shares its first argument's memory comes from that: permuted, then sliced, and
 * then reshaped. A write to either is seen in both. */
typedef struct {
    bool is_alias;
    bool permutes;
    AxisOrder order;
    int axis;
    Slice slice; /* none if its count is 0 */
} Derivation;

typedef struct {
    ItemKind kind;
    Dimension integer; /* which may be a multiple of the batch */
    double number;
    const char *text;
    View tensor;
    Derivation derivation;
} Item;

/* One item, or a list. */
typedef struct {
    const char *name;
    Item *items;
    int count;
} Argument;

typedef struct Call {
    Composer *composer;
    const char *name; /* with no namespace, overload or closing underscore */
    bool is_in_place;
    int variant; /* the spelling's */
    int stream;  /* the first of its own; stored runs depend on it */
    const Argument *arguments;
    int argument_count;
    int64_t scalar_type;     /* of its first result, by PyTorch's number */
    bool reads_truth_values; /* after its first argument */
    uint32_t unread_results; /* as bits */
    Item *results;
    int result_count;
} Call;

struct AtenSpelling {
    const char *name;
    void (*read)(Call *call);
    int variant; /* tells apart the names that share a function */
};

#define call_fail(call, ...) compose_fail((call)->composer, __VA_ARGS__)

/* ---- Arguments. "self" is the first, whatever it is called. One that is None counts as absent. */

const Argument *call_argument(const Call *call, const char *name);
bool call_has(const Call *call, const char *name);
bool call_has_tensor(const Call *call, const char *name);

/* These are required. A number is a tensor of rank 0. */
View call_tensor(Call *call, const char *name);
View item_tensor(Call *call, const Item *item);
Sizes call_sizes(Call *call, const char *name);
/* Those of a tensor to be made: the argument `size`, or else the first argument's own. */
Sizes call_created_sizes(Call *call);

int64_t call_integer(Call *call, const char *name, int64_t otherwise);
double call_number(Call *call, const char *name, double otherwise);
const char *call_text(const Call *call, const char *name, const char *otherwise);
/* Entry `index` of a list, whose only entry stands for all. It is within `int`, and not negative.
 */
int call_entry(Call *call, const char *name, int index, int otherwise);

/* An axis of a tensor of this rank, which may be counted from the end. */
int call_axis(Call *call, const char *name, int otherwise, int rank);
int item_axis(Call *call, const Item *item, int rank);
/* A list of them, as bits; all if it is absent or empty. */
unsigned call_axes(Call *call, const char *name, int rank);

/* One that the op updates, and that starts afresh at `start`; NULL if it is absent. */
const Value *call_statistic(Call *call, const char *name, float start);
/* If it is a parameter, says how to draw it afresh. */
void call_initialises(Call *call, const View *view, Fill fill);
/* The same, and lays it out as a weight; NULL if it is absent. */
const Value *call_weight(Call *call, const char *name, ValueLayout layout, Fill fill);
const Value *item_weight(Call *call, const Item *item, ValueLayout layout, Fill fill);

/* From `kernel_size`, `stride`, `padding` and `dilation`, for a batch of images or sequences. A
 * convolution's weight gives its kernel; without one it is a pool's, whose stride is its size. */
Window call_window(Call *call, const View *input, const View *weight);

/* ---- Results, in order ---- */

Item *call_return(Call *call, View tensor);
void call_return_item(Call *call, Item item);
/* For a pool, which gives no indices. */
void call_refuse_second_result(Call *call);

/* ---- Tensors that spellings often need ---- */

/* What PyTorch draws most weights from. */
Fill fill_for_inputs(int64_t inputs);
View view_of_number(double number);
/* 0, 1, 2 and so on, of rank 1. */
View call_range(Call *call, int64_t count);
View call_curve(Call *call, View x, Curve curve);
/* Where the batch is fixed, a first axis of its size along which a tensor repeats becomes it. */
View call_with_fixed_batch(Call *call, View view);
/* Without those axes, which have size 1. */
View view_without_axes(View view, unsigned axes);

#endif

/* Goes through an exported program's calls in order, and has each one's spelling add its nodes. */
#ifndef TORCH_CALLS_H
#define TORCH_CALLS_H

#include "torch/origin.h"
#include "torch/symbols.h"

/* Calls of one op that failed for one reason. */
typedef struct {
    Label op;
    Phrase why;
    Origin first;
    int count;
} Trouble;

typedef struct {
    Composer composer;
    Symbols symbols;
    /* If it is not 0, the inputs are the example's, with a batch of this size, and each result is
     * compared with the shape that PyTorch found. */
    int64_t example_batch;
    bool presumes_batch; /* as in Signature */

    /* A call that fails stops only those that depend on it. */
    Trouble *troubles;
    int trouble_count;
    bool changes_state;  /* one of those would write to a parameter or a buffer */
    bool is_past_limits; /* so that later calls were not read */

    /* Private. */
    const json_t *graph;
    json_t *read_names; /* those that some call of that graph, or its output, reads */
    int depth;
    int calls;
    int failures;
    int64_t results;       /* named or not */
    Origin origin;         /* of the last layer */
    double heaviest_flops; /* of its calls so far; -1 before the first that adds a node */
} Reader;

/* The graph's inputs must have symbols. */
void calls_read(Reader *reader, const json_t *graph);

/* The name in {"as_tensor": {"name": ...}} and its like; or NULL. */
const char *reference_name(const json_t *argument);
/* A size in tensor_values, as it was in the example. */
int64_t size_hint(const json_t *size);

/* The spellings that are made of views and general ops, and so belong to no one op's file. */
extern const AtenSpelling aten_views[], aten_sizes[], aten_creation[], aten_arithmetic[],
    aten_reductions[], aten_indexing[], aten_products[];

#endif

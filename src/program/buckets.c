#include "program/buckets.h"

#include "base/memory.h"
#include "ops/ops.h"

/* The first is small, so that the links start early. The sizes are those of PyTorch's DDP. */
#define FIRST_BUCKET_FLOATS ((int64_t)(MEBIBYTE / sizeof(float)))
#define BUCKET_FLOATS (25 * FIRST_BUCKET_FLOATS)

typedef struct {
    Range floats;
    int ready; /* after so many nodes */
} Bucket;

/* For each parameter, how many nodes have run once its gradient is whole. A layer's backward nodes
 * stay together, since they may be fused. */
static int *find_ready_places(const Graph *graph, const ParameterStore *store)
{
    int *ready = memory_new((size_t)store->count, sizeof *ready);
    for (int index = 0; index < graph->node_count; index++) {
        const Node *node = &graph->nodes[index];
        int end = index + 1;
        while (node->primal && end < graph->node_count &&
               graph->nodes[end].primal == node->primal) {
            end++;
        }
        for (int i = 0; i < MAX_OPERANDS; i++) {
            const Value *output = node->outputs[i];
            if (output && value_is_state(output) && output->state == STATE_GRADIENTS) {
                ready[output->parameter] = end;
            }
        }
    }
    return ready;
}

/* Gradients become whole roughly from the last parameter to the first. Returns how many buckets. */
static int fill_buckets(const Graph *graph, const ParameterStore *store, Bucket *buckets)
{
    int *ready = find_ready_places(graph, store);
    int count = 0;
    Bucket next = {.floats = {store->trainable_floats, store->trainable_floats}};
    for (int i = store->count - 1; i >= 0; i--) {
        if (!parameter_trains(&store->parameters[i])) {
            continue;
        }
        next.floats.begin = store->parameters[i].offset;
        next.ready = (int)larger(next.ready, ready[i]);
        int64_t size = next.floats.end - next.floats.begin;
        if (size >= (count == 0 ? FIRST_BUCKET_FLOATS : BUCKET_FLOATS) || next.floats.begin == 0) {
            buckets[count++] = next;
            next.floats.end = next.floats.begin;
        }
    }
    free(ready);
    return count;
}

static void add_sum(Graph *graph, Range floats)
{
    graph_add_node(graph, (Node){&op_all_reduce, PASS_BACKWARD, .attributes.floats = floats,
                                 .layer = NO_LAYER});
}

static void interleave_sums(Graph *graph, const ParameterStore *store)
{
    Bucket *buckets = memory_new((size_t)store->count, sizeof *buckets);
    int bucket_count = fill_buckets(graph, store, buckets);
    Node *nodes = graph->nodes;
    int node_count = graph->node_count;
    graph->nodes = NULL;
    graph->node_count = 0;
    for (int done = 1, next = 0; done <= node_count; done++) {
        graph_add_node(graph, nodes[done - 1]);
        for (; next < bucket_count && buckets[next].ready <= done; next++) {
            add_sum(graph, buckets[next].floats);
        }
    }
    free(nodes);
    free(buckets);
}

void buckets_add(Graph *graph, const ParameterStore *store, ProgramKey key)
{
    if (key.purpose == PURPOSE_UPDATE) {
        add_sum(graph, (Range){0, store->trainable_floats});
    } else if (!key.accumulates) {
        interleave_sums(graph, store);
    }
    graph_add_node(graph, (Node){&op_await_ranks, PASS_BACKWARD, .layer = NO_LAYER});
}

/* Segments hold about the geometric mean of all that the backward pass reads and of what crosses
 * the narrowest cut, since that minimises one segment plus all the cuts. For a transformer it makes
 * about a block each. Random masks come from counters, so a second run of a node equals its first.
 */
#include "program/recompute.h"

#include "base/memory.h"

/* A segment ends at the narrowest cut between these multiples of its ideal size. */
#define SHORTEST_SEGMENT 0.5
#define LONGEST_SEGMENT 1.5

/* What is known of one forward value. */
typedef struct {
    int producer;          /* among the forward nodes; -1 if none */
    int last_reader;       /* likewise */
    bool is_read_backward; /* by a backward node, or by a node that runs again */
    const Value *stand_in; /* from running its producer again; or NULL */
} Use;

typedef struct {
    const Graph *forward;
    int batch;
    Use *uses;
    Node *primals;
    Graph *graph;
} Rewrite;

static Use *use_of(const Rewrite *rewrite, const Value *value)
{
    return value && value->id < rewrite->forward->value_count ? &rewrite->uses[value->id] : NULL;
}

/* In elements for each sample. What an op saves is small beside its other values. */
static double size_of(const Value *value)
{
    bool counts = value && value_has_batch(value) && value->type.scalar != SCALAR_OPAQUE;
    return counts ? (double)shape_size(value->shape) : 0;
}

static void find_uses(Rewrite *rewrite, const Node *nodes, int count)
{
    const Graph *forward = rewrite->forward;
    for (int id = 0; id < forward->value_count; id++) {
        rewrite->uses[id] = (Use){.producer = -1, .last_reader = -1};
    }
    for (int index = 0; index < forward->node_count; index++) {
        for (int i = 0; i < NODE_VALUES; i++) {
            Use *use = use_of(rewrite, node_value(&forward->nodes[index], i));
            if (use) {
                *(i < MAX_OPERANDS ? &use->last_reader : &use->producer) = index;
            }
        }
    }
    for (const Node *node = nodes; node < nodes + count; node++) {
        for (int i = 0; node->primal && i < MAX_OPERANDS; i++) {
            if (use_of(rewrite, node->inputs[i])) {
                use_of(rewrite, node->inputs[i])->is_read_backward = true;
            }
        }
    }
}

/* ---- Choosing the cuts ---- */

/* For the cut before each forward node, and the one after the last. */
typedef struct {
    double stored;   /* for the backward pass, by all the nodes before it */
    double crossing; /* made before it, and read by a forward node after it */
} Cut;

static Cut *measure_cuts(const Rewrite *rewrite)
{
    const Graph *forward = rewrite->forward;
    Cut *cuts = memory_new((size_t)forward->node_count + 1, sizeof *cuts);
    for (int id = 0; id < forward->value_count; id++) {
        const Use *use = &rewrite->uses[id];
        double size = use->producer >= 0 ? size_of(forward->values[id]) : 0;
        cuts[use->producer + 1].stored += use->is_read_backward ? size : 0;
        if (use->last_reader > use->producer) {
            cuts[use->producer + 1].crossing += size;
            cuts[use->last_reader + 1].crossing -= size;
        }
    }
    for (int i = 1; i <= forward->node_count; i++) {
        cuts[i].stored += cuts[i - 1].stored;
        cuts[i].crossing += cuts[i - 1].crossing;
    }
    return cuts;
}

static int by_crossing(const void *a, const void *b)
{
    double difference = ((const Cut *)a)->crossing - ((const Cut *)b)->crossing;
    return (difference > 0) - (difference < 0);
}

/* The very narrowest cuts lie in a model's head, so the lower quartile stands for those chosen. */
static double ideal_segment(const Cut *cuts, int node_count)
{
    Cut *sorted = memory_new((size_t)node_count + 1, sizeof *sorted);
    for (int i = 0; i <= node_count; i++) {
        sorted[i] = cuts[i];
    }
    qsort(sorted, (size_t)node_count + 1, sizeof *sorted, by_crossing);
    double narrow = sorted[node_count / 4].crossing;
    free(sorted);
    return sqrt(cuts[node_count].stored * narrow);
}

/* Where the segment that ends at `end` begins. */
static int choose_cut(const Cut *cuts, int end, double ideal)
{
    int best = 0;
    for (int cut = end - 1; cut > 0; cut--) {
        double stored = cuts[end].stored - cuts[cut].stored;
        if (best > 0 && stored > LONGEST_SEGMENT * ideal) {
            break;
        }
        bool is_long_enough = stored > 0 && stored >= SHORTEST_SEGMENT * ideal;
        if (is_long_enough && (best == 0 || cuts[cut].crossing < cuts[best].crossing)) {
            best = cut;
        }
    }
    return cuts[end].stored <= LONGEST_SEGMENT * ideal ? 0 : best;
}

/* ---- Running a segment again ---- */

/* Over a single value, a batchnorm without its running statistics would be another function. */
static bool can_repeat(const Rewrite *rewrite, const Node *node)
{
    return value_has_batch(node->outputs[0]) &&
           !(node_uses_batch(node, true) &&
             rewrite->batch * shape_rows(node->inputs[0]->shape) == 1);
}

/* What a later segment reads is kept anyway. */
static bool is_worth_repeating(const Rewrite *rewrite, const Node *node, Range segment)
{
    bool is_wanted = false;
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const Use *use = use_of(rewrite, node->outputs[i]);
        is_wanted |= use && use->is_read_backward && use->last_reader < segment.end;
    }
    return is_wanted && can_repeat(rewrite, node);
}

static const Value *current(const Rewrite *rewrite, const Value *value)
{
    const Use *use = use_of(rewrite, value);
    return use && use->stand_in ? use->stand_in : value;
}

static Node with_stand_ins(const Rewrite *rewrite, Node node)
{
    for (int i = 0; i < MAX_OPERANDS; i++) {
        node.inputs[i] = current(rewrite, node.inputs[i]);
        node.outputs[i] = current(rewrite, node.outputs[i]);
    }
    return node;
}

/* The first run has already moved any running statistics. */
static void repeat_node(Rewrite *rewrite, const Node *original)
{
    Node node = with_stand_ins(rewrite, *original);
    node.attributes.training = true;
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const Value *input = node.inputs[i];
        if (input && value_is_state(input) && input->state == STATE_STATISTICS &&
            node_uses_batch(original, true)) {
            node.inputs[i] = NULL;
        }
    }
    graph_add_node(rewrite->graph, node);
}

static void repeat_segment(Rewrite *rewrite, Range segment)
{
    const Node *nodes = rewrite->forward->nodes;
    for (int64_t index = segment.end - 1; index >= segment.begin; index--) {
        const Node *node = &nodes[index];
        if (!is_worth_repeating(rewrite, node, segment)) {
            continue;
        }
        for (int i = 0; i < MAX_OPERANDS; i++) {
            if (node->inputs[i]) {
                use_of(rewrite, node->inputs[i])->is_read_backward = true;
            }
            if (node->outputs[i]) {
                use_of(rewrite, node->outputs[i])->stand_in =
                    graph_add_value(rewrite->graph, node->outputs[i]->type);
            }
        }
    }
    for (int64_t index = segment.begin; index < segment.end; index++) {
        if (use_of(rewrite, nodes[index].outputs[0])->stand_in) {
            repeat_node(rewrite, &nodes[index]);
        }
    }
}

Node *recompute_activations(Graph *graph, const Graph *forward, int batch)
{
    Node *nodes = graph->nodes;
    int count = graph->node_count;
    graph->nodes = NULL;
    graph->node_count = 0;
    Rewrite rewrite = {forward, batch, memory_new((size_t)forward->value_count, sizeof(Use)),
                       memory_new((size_t)forward->node_count, sizeof(Node)), graph};
    find_uses(&rewrite, nodes, count);
    Cut *cuts = measure_cuts(&rewrite);
    double ideal = ideal_segment(cuts, forward->node_count);

    /* The backward pass comes to the segments from the last to the first. */
    int begin = choose_cut(cuts, forward->node_count, ideal);
    for (int i = 0; i < count; i++) {
        Node node = nodes[i];
        if (node.primal) {
            int64_t index = node.primal - forward->nodes;
            while (index < begin) {
                int end = begin;
                begin = choose_cut(cuts, end, ideal);
                repeat_segment(&rewrite, (Range){begin, end});
            }
            rewrite.primals[index] = with_stand_ins(&rewrite, *node.primal);
            node = with_stand_ins(&rewrite, node);
            node.primal = &rewrite.primals[index];
        }
        graph_add_node(graph, node);
    }
    free(cuts);
    free(rewrite.uses);
    free(nodes);
    return rewrite.primals;
}

/* Max pooling, an activation and dropout in one launch, with the bias of the product beside them.
 */
#include "cuda/tail.h"

#include "backend/cuda/rule.h"

typedef struct {
    RegionPlan region;
    TailFusion fusion;
} TailPlan;

static const Value *source_of(const Region *region)
{
    return region->nodes->inputs[0];
}

static const Value *result_of(const Region *region)
{
    return region->nodes[region->count - 1].outputs[0];
}

/* Where a node of the tail stores its output, if that is wanted besides the tail's result. */
static void *side_result(const Context *context, const Region *region, const Node *node)
{
    bool is_inner = node && node->outputs[0] != result_of(region);
    return is_inner ? context_address(context, node->outputs[0]) : NULL;
}

static const void *kept_by(const Context *context, const Node *activation)
{
    return activation ? context_address(context, op_activation_kept(activation)) : NULL;
}

static Movement movement_of(const Context *context, const Region *region, const Node *pool)
{
    Movement movement = {
        .forward = region->nodes->pass == PASS_FORWARD,
        .source = context_address(context, source_of(region)),
        .result = context_address(context, result_of(region)),
    };
    if (pool) {
        movement.input = node_operand(pool, 0)->shape;
        movement.output = node_result(pool, 0)->shape;
        movement.input_stride = context_extent(context, node_operand(pool, 0)).stride;
        movement.window = pool->attributes.window;
        movement.places = context_address(context, node_saved(pool));
    }
    return movement;
}

static Dropout dropout_of(const Context *context, const Node *node)
{
    if (!node) {
        return (Dropout){0};
    }
    return (Dropout){.state = context->step_state,
                     .stream = node->attributes.stream,
                     .rate = node->attributes.rate,
                     .per_sample = (int)value_sample_size(node->inputs[0])};
}

static bool run(const Context *context, const Region *region)
{
    TailFusion fusion = ((const TailPlan *)region->plan)->fusion;
    bool forward = region->nodes->pass == PASS_FORWARD;
    Tail tail = {
        .input = context_extent(context, forward ? source_of(region) : result_of(region)),
        .output = context_extent(context, forward ? result_of(region) : source_of(region)),
        .pool = movement_of(context, region, fusion.pool),
        .curve = node_curve(fusion.activation),
        .dropout = dropout_of(context, fusion.dropout),
    };
    void *bias = context_address(context, region_borrowed_bias(region));
    if (forward) {
        tail.bias = bias;
        tail.pooled = side_result(context, region, fusion.pool);
        tail.activated = side_result(context, region, fusion.activation);
    } else {
        tail.kept = kept_by(context, fusion.activation);
        tail.earlier_curve = node_curve(fusion.earlier_activation);
        tail.earlier_kept = kept_by(context, fusion.earlier_activation);
        tail.bias_gradient = bias;
        tail.scratch = context_column_scratch(context, region);
    }
    return CUDA_CALL(context->error, launch_tail(context->queue, &tail));
}

static int match(const Program *program, int first)
{
    return fusion_of_tail(program, first).length;
}

static bool plan_tail(const Context *context, Region *region)
{
    const Program *program = context->program;
    TailFusion fusion = fusion_of_tail(program, region->first);
    ((TailPlan *)region->plan)->fusion = fusion;
    region->lender = fusion.lender;
    if (region->nodes->pass != PASS_FORWARD) {
        context_plan_column_sums(context, region, context_extent(context, result_of(region)));
    } else if (fusion.pool) {
        const Value *pooled = fusion.pool->outputs[0];
        int64_t places = shape_rows(pooled->shape) * context_extent(context, pooled).stride;
        program_report(program, fusion.pool)->saved.per_sample = (size_t)places * sizeof(uint16_t);
        region->saves_jointly = fusion.lender != NULL;
    }
    region_report(region, fusion.lender ? "own kernel, fused with a bias" : "own kernel, fused");
    region_report_engine(region, TAIL_ENGINE);
    region_report_bytes(region, region_bytes(program, region));
    return true;
}

const Rule cuda_tail = {
    .match = match, .plan = plan_tail, .plan_bytes = sizeof(TailPlan), .run = run};

/* Attention: a stage of a chain where the batch keeps the threads busy, and otherwise a region
 * whose threads take a head, or going forward a block of a head's queries, at a time. */
#include "cpu/attention.h"

#include "backend/cpu/stage.h"
#include "backend/cpu/team.h"
#include "ops/attention.h"

#include <stdatomic.h>
#include <string.h>

/* A value's samples in a tile, and the floats in one of its rows. */
static HeadRows rows_of(const Tile *tile, const Value *value)
{
    return (HeadRows){tile_address(tile, value), value ? value->shape.channels : 0};
}

static HeadRows part_rows(const Tile *tile, const Node *node, const Value *value, int part,
                          Plane plane)
{
    HeadRows rows = rows_of(tile, value);
    if (value) {
        rows.first += attention_start(&node->attributes.attention, part, plane, rows.stride);
    }
    return rows;
}

static HeadRows output_rows(const Tile *tile, const Node *node, const Value *value, Plane plane)
{
    HeadRows rows = rows_of(tile, value);
    rows.first += attention_output_start(&node->attributes.attention, plane, rows.stride);
    return rows;
}

static const float *mask_of(const Tile *tile, const Node *node, Plane plane)
{
    const Value *mask = node_operand(node, ATTENTION_MASK);
    if (!mask) {
        return NULL;
    }
    const float *sample = value_has_batch(mask)
                              ? tile_address(tile, mask) + plane.sample * shape_size(mask->shape)
                              : step_address(tile->step, mask);
    return sample + attention_mask_start(&node->attributes.attention, plane);
}

/* `index` counts the tile's planes. */
static AttentionHead head_at(const Tile *tile, const Node *node, int64_t index)
{
    const Attention *attention = &node->attributes.attention;
    Plane plane = attention_plane(attention, index);
    DropoutMask dropout = dropout_mask(tile->step->inputs, node->attributes.stream,
                                       attention_rate(node), attention_planes(attention, 1));
    AttentionHead head = {
        .attention = attention,
        .output = output_rows(tile, node, node_result(node, 0), plane),
        .saved = tile_address(tile, node_saved(node)) +
                 index * ATTENTION_SAVED_FLOATS * attention->queries,
        .mask = mask_of(tile, node, plane),
        .dropout =
            attention_dropout(dropout, attention_planes(attention, tile->samples.begin) + index),
        .scratch = tile->scratch,
        .adds = plane.head % attention_sharers(attention) > 0,
    };
    for (int part = 0; part < ATTENTION_PARTS; part++) {
        head.parts[part] = part_rows(tile, node, node_operand(node, part), part, plane);
    }
    if (node->pass != PASS_FORWARD) {
        head.output_gradient = output_rows(tile, node, node->inputs[0], plane);
        for (int part = 0; part < ATTENTION_PARTS; part++) {
            const Value *gradient = op_attention_gradient(node, part);
            head.gradients[part] = part_rows(tile, node, gradient, part, plane);
        }
    }
    return head;
}

static void clear_gaps(const Tile *tile, const Node *node)
{
    for (int i = 0; node->pass != PASS_FORWARD && i < ATTENTION_PARTS; i++) {
        if (op_attention_leaves_gaps(node, i)) {
            memset(tile_address(tile, node->outputs[i]), 0,
                   (size_t)tile_count(tile, node->outputs[i]) * sizeof(float));
        }
    }
}

static void report_saved(const Node *node, NodeReport *report)
{
    const Attention *attention = &node->attributes.attention;
    report->saved.per_sample = (size_t)attention_planes(attention, 1) * (size_t)attention->queries *
                               ATTENTION_SAVED_FLOATS * sizeof(float);
}

/* ---- As a stage ---- */

static void plan_stage(const Planning *planning, Stage *stage)
{
    report_saved(stage->node, stage->report);
    TEXT_COPY(stage->report->algorithm, "blocks, by sample");
    stage->needs.scratch_floats =
        planning->kernels->attention->scratch_floats(&stage->node->attributes.attention);
}

static ProductNeeds needs(Stage *stage, int tile)
{
    (void)tile;
    return stage->needs;
}

static void run_stage(const Stage *stage, const Tile *tile)
{
    const AttentionKernels *kernels = tile->step->kernels->attention;
    const Node *node = stage->node;
    const Attention *attention = &node->attributes.attention;
    clear_gaps(tile, node);
    for (int64_t index = 0; index < attention_planes(attention, tile_samples(tile)); index++) {
        AttentionHead head = head_at(tile, node, index);
        if (node->pass == PASS_FORWARD) {
            kernels->forward(&head, (Range){0, attention->queries});
        } else {
            kernels->backward(&head);
        }
    }
}

const Rule cpu_attention = {&op_attention,
                            .stage = &(const StageCalls){run_stage, plan_stage, .needs = needs}};

/* ---- As a region ---- */

/* The workspace is each thread's scratch. Where heads share keys, each plane's own gradients of its
 * keys and values follow, (S, D + Dv), so that no two threads add to one place. */
typedef struct {
    Plan plan;
    size_t scratch_floats;
    size_t shares_offset;
    bool has_shares;
} HeadsPlan;

static int match_heads(const Planning *planning, int first)
{
    const Program *program = planning->program;
    return program->graph->nodes[first].op == &op_attention && !team_divides_batch(program);
}

static int64_t share_floats(const Attention *attention)
{
    return (int64_t)attention->keys * (attention->key_width + attention->value_width);
}

static bool plan_heads(const Planning *planning, Region *region)
{
    HeadsPlan *plan = region->plan;
    const Attention *attention = &region->nodes->attributes.attention;
    plan->scratch_floats = planning->kernels->attention->scratch_floats(attention);
    plan->has_shares = region->nodes->pass != PASS_FORWARD && attention_sharers(attention) > 1;
    int64_t planes =
        plan->has_shares ? attention_planes(attention, planning->program->key.batch) : 0;

    arena_take(&region->workspace_bytes,
               (size_t)plan->plan.threads * plan->scratch_floats * sizeof(float));
    plan->shares_offset = arena_take(&region->workspace_bytes,
                                     (size_t)(planes * share_floats(attention)) * sizeof(float));
    region->reports->workspace_bytes = region->workspace_bytes;
    report_saved(region->nodes, region->reports);
    TEXT_COPY(region->reports->algorithm, "blocks, by head");
    return true;
}

static HeadRows share_rows(const Tile *tile, const Region *region, int64_t index, int part)
{
    const Attention *attention = &region->nodes->attributes.attention;
    float *shares = step_workspace(tile->step, region, ((HeadsPlan *)region->plan)->shares_offset);
    return (HeadRows){shares + index * share_floats(attention) +
                          (part == ATTENTION_VALUE ? attention->key_width : 0),
                      attention->key_width + attention->value_width};
}

static int64_t claim(atomic_llong *next)
{
    return atomic_fetch_add_explicit(next, 1, memory_order_relaxed);
}

/* The last blocks come first, since causal ones are the longest. */
static void share_forward(const Tile *tile, const Node *node, atomic_llong *next)
{
    const Attention *attention = &node->attributes.attention;
    int64_t blocks = divide_up(attention->queries, ATTENTION_QUERY_BLOCK);
    int64_t tasks = blocks * attention_planes(attention, tile_samples(tile));
    for (int64_t task = claim(next); task < tasks; task = claim(next)) {
        AttentionHead head = head_at(tile, node, task / blocks);
        int64_t first = (blocks - 1 - task % blocks) * ATTENTION_QUERY_BLOCK;
        Range queries = {first, smaller(first + ATTENTION_QUERY_BLOCK, attention->queries)};
        tile->step->kernels->attention->forward(&head, queries);
    }
}

static void share_backward(const Tile *tile, const Region *region, atomic_llong *next)
{
    const HeadsPlan *plan = region->plan;
    int64_t planes = attention_planes(&region->nodes->attributes.attention, tile_samples(tile));
    for (int64_t index = claim(next); index < planes; index = claim(next)) {
        AttentionHead head = head_at(tile, region->nodes, index);
        for (int part = ATTENTION_KEY; head.adds && part < ATTENTION_PARTS; part++) {
            head.gradients[part] = share_rows(tile, region, index, part);
        }
        head.adds &= !plan->has_shares;
        tile->step->kernels->attention->backward(&head);
    }
}

/* The first of the heads that share keys has written its gradients in place. */
static void add_shares(const Tile *tile, const Region *region, Range keys)
{
    const Attention *attention = &region->nodes->attributes.attention;
    for (int64_t index = 0; index < attention_planes(attention, tile_samples(tile)); index++) {
        AttentionHead head = head_at(tile, region->nodes, index);
        for (int part = ATTENTION_KEY; head.adds && part < ATTENTION_PARTS; part++) {
            HeadRows total = head.gradients[part];
            HeadRows share = share_rows(tile, region, index, part);
            for (int64_t key = keys.begin; total.first && key < keys.end; key++) {
                float *row = total.first + key * total.stride;
                tile->step->kernels->elementwise->add(row, share.first + key * share.stride, row,
                                                      attention_width(attention, part));
            }
        }
    }
}

static bool run_heads(Step *step, const Region *region)
{
    const HeadsPlan *plan = region->plan;
    const Node *node = region->nodes;
    Tile batch = {step, .samples = {0, step->program->key.batch}, .cuts = 1,
                  .offsets = step->program->plan};
    _Alignas(64) atomic_llong next = 0;
    clear_gaps(&batch, node);

#pragma omp parallel num_threads(step_threads(step, region))
    {
        Share share = processor_join();
        Tile tile = batch;
        tile.scratch =
            (float *)step_workspace(step, region, 0) + (size_t)share.index * plan->scratch_floats;
        if (node->pass == PASS_FORWARD) {
            share_forward(&tile, node, &next);
        } else {
            share_backward(&tile, region, &next);
        }
        if (plan->has_shares) {
#pragma omp barrier
            add_shares(&tile, region, share_of(share, node->attributes.attention.keys, 1));
        }
    }
    return true;
}

const Rule cpu_attention_by_head = {
    .match = match_heads, .plan = plan_heads, .run = run_heads, .plan_bytes = sizeof(HeadsPlan)};

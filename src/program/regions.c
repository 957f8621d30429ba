/* Groups nodes into regions, and places their values in the arena. */
#include "program/program.h"

#include "base/memory.h"
#include "ops/ops.h"
#include "program/arena.h"

int program_grouped_nodes(const Program *program)
{
    if (program->region_count == 0) {
        return 0;
    }
    const Region *last = &program->regions[program->region_count - 1];
    return last->first + last->count;
}

Region *program_add_region(Program *program, int count)
{
    int first = program_grouped_nodes(program);
    Region *region = APPEND(program->regions, program->region_count);
    *region =
        (Region){program->graph->nodes + first, program->reports + first, first, .count = count};
    for (int i = 1; i < count; i++) {
        region->reports[i].joined = true;
    }
    return region;
}

static int compare_with_region(const void *node, const void *member)
{
    int index = *(const int *)node;
    const Region *region = member;
    return index < region->first ? -1 : index >= region->first + region->count;
}

const Region *program_region_of(const Program *program, int node)
{
    return bsearch(&node, program->regions, (size_t)program->region_count, sizeof(Region),
                   compare_with_region);
}

/* What a single node makes for no one is still its working memory. */
bool region_encloses(const Program *program, const Region *region, const Value *value)
{
    const Buffer *buffer = program_buffer(program, value);
    return !value_is_state(value) && !buffer->kept && buffer->first_node != buffer->last_node &&
           buffer->first_node >= region->first && buffer->last_node < region->first + region->count;
}

const Node *region_leader(const Region *region)
{
    for (int i = 0; i < region->count; i++) {
        if (node_has_parameters(&region->nodes[i])) {
            return &region->nodes[i];
        }
    }
    return region->nodes;
}

const Node *region_find(const Region *region, const OpType *op)
{
    for (int i = 0; i < region->count; i++) {
        if (region->nodes[i].op == op) {
            return &region->nodes[i];
        }
    }
    return NULL;
}

const Value *region_borrowed_bias(const Region *region)
{
    const Node *lender = region->lender;
    return lender ? (lender->pass == PASS_FORWARD ? lender->inputs : lender->outputs)[OPERAND_BIAS]
                  : NULL;
}

double region_bytes(const Program *program, const Region *region)
{
    double bytes = 0;
    for (int index = 0; index < region->count * NODE_VALUES; index++) {
        const Value *value = node_value(&region->nodes[index / NODE_VALUES], index % NODE_VALUES);
        bool is_read = index % NODE_VALUES < MAX_OPERANDS;
        if (value && (is_read ? value_is_state(value) ||
                                    program_buffer(program, value)->first_node < region->first
                              : !region_encloses(program, region, value))) {
            Size size = program_value_size(program, value);
            bytes += (double)program->key.batch * (double)size.per_sample + (double)size.fixed;
        }
    }
    return bytes;
}

Size program_value_size(const Program *program, const Value *value)
{
    const Buffer *buffer = program_buffer(program, value);
    if (value->type.scalar == SCALAR_OPAQUE) {
        return program->reports[buffer->first_node].saved;
    }
    size_t bytes = (size_t)(shape_rows(value->shape) * buffer->stride * buffer->element_bytes);
    return value_has_batch(value) ? (Size){.per_sample = bytes} : (Size){.fixed = bytes};
}

/* Moments are counted in regions. Memory that a region uses is not free until those that may run
 * beside it have ended. */
static int last_moment(const Program *program, const Region *region)
{
    return (int)(region - program->regions) + region->overlaps;
}

/* A stack of recurrent levels keeps such a value in what it saves. */
static bool lies_between_levels(const Program *program, const Region *region, const Value *value)
{
    const Node *producer = program_producer(program, value);
    return producer->op->is_recurrent && value->type.scalar == SCALAR_ACTIVATION &&
           producer + 1 < region->nodes + region->count && producer[1].op == producer->op;
}

static void add_uses(Program *program, const Region *region, Allocation *allocations)
{
    for (int index = 0; index < region->count * NODE_VALUES; index++) {
        const Value *value = node_value(&region->nodes[index / NODE_VALUES], index % NODE_VALUES);
        if (!value || value_is_state(value) || program_buffer(program, value)->is_input) {
            continue;
        }
        int home = program_buffer(program, value)->home;
        Buffer *buffer = &program->buffers[home];
        Allocation *allocation = &allocations[home];
        if (buffer->first_node >= region->first) {
            Size size = program_value_size(program, value);
            buffer->internal = !region->stores_all && (region_encloses(program, region, value) ||
                                                       lies_between_levels(program, region, value));
            allocation->first = (int)(region - program->regions);
            allocation->bytes =
                buffer->internal ? 0 : (size_t)program->key.batch * size.per_sample + size.fixed;
        }
        allocation->last = (int)larger(
            allocation->last, buffer->kept ? program->region_count : last_moment(program, region));
    }
}

void program_plan_memory(Program *program)
{
    int value_count = program->graph->value_count;
    int count = value_count + program->region_count;
    Allocation *allocations = memory_new((size_t)count, sizeof *allocations);
    Allocation *workspaces = allocations + value_count;
    for (int i = 0; i < program->region_count; i++) {
        const Region *region = &program->regions[i];
        add_uses(program, region, allocations);
        workspaces[i] =
            (Allocation){region->workspace_bytes, i, .last = last_moment(program, region)};
    }

    size_t start = program->lasting_bytes;
    program->arena_bytes = start + arena_place(allocations, count, BUFFER_ALIGNMENT);

    for (int id = 0; id < value_count; id++) {
        Buffer *buffer = &program->buffers[id];
        buffer->offset =
            buffer->is_input ? buffer->offset : start + allocations[buffer->home].offset;
        buffer->internal = program->buffers[buffer->home].internal;
        if (buffer->first_node >= 0) {
            buffer->size = program_value_size(program, program->graph->values[id]);
        }
    }
    for (int i = 0; i < program->region_count; i++) {
        program->regions[i].workspace_offset = start + workspaces[i].offset;
        program->workspace_bytes =
            (size_t)larger((int64_t)program->workspace_bytes, (int64_t)workspaces[i].bytes);
    }
    free(allocations);
}

#include "backend/cuda/context.h"

#include "program/arena.h"

void region_report(const Region *region, const char *algorithm)
{
    for (int i = 0; i < region->count; i++) {
        TEXT_COPY(region->reports[i].algorithm, algorithm);
    }
}

void region_report_engine(const Region *region, const char *engine)
{
    for (int i = 0; i < region->count; i++) {
        TEXT_COPY(region->reports[i].engine, engine);
    }
}

void region_report_bytes(const Region *region, double moved_bytes)
{
    for (int i = 0; i < region->count; i++) {
        region->reports[i].moved_bytes = moved_bytes;
    }
}

static ProgramPlan *plan_of(const Context *context)
{
    return context->program->plan;
}

static int state_offset(const Context *context, const Value *value)
{
    return (int)model_parameter(context->program->model, value)->offset;
}

size_t context_take_copy(const Context *context, size_t bytes)
{
    return arena_take(&plan_of(context)->copy_bytes, bytes);
}

void context_add_packing(const Context *context, const Region *region, const Value *weight,
                         Packing packing)
{
    if (value_is_state(weight)) {
        ProgramPlan *plan = plan_of(context);
        packing.state_offset += state_offset(context, weight);
        *APPEND(plan->packings, plan->packing_count) = packing;
    } else {
        Transfers *list = &((RegionPlan *)region->plan)->packings;
        *APPEND(list->transfers, list->count) = (Transfer){packing, weight};
    }
}

bool context_find_packing(const Context *context, const Value *weight, Packing *packing)
{
    const ProgramPlan *plan = plan_of(context);
    for (int i = 0; value_is_state(weight) && i < plan->packing_count; i++) {
        const Packing *known = &plan->packings[i];
        if (known->state_offset == packing->state_offset + state_offset(context, weight) &&
            known->rows == packing->rows && known->taps == packing->taps &&
            known->columns == packing->columns && known->padded_rows == packing->padded_rows &&
            known->padded_columns == packing->padded_columns) {
            packing->copy_offset = known->copy_offset;
            return true;
        }
    }
    return false;
}

void context_add_unpacking(const Context *context, const Region *region, const Value *gradient,
                           Packing packing)
{
    if (value_is_state(gradient)) {
        ProgramPlan *plan = plan_of(context);
        packing.state_offset += state_offset(context, gradient);
        *APPEND(plan->unpackings, plan->unpacking_count) = packing;
    } else {
        Transfers *list = &((RegionPlan *)region->plan)->unpackings;
        *APPEND(list->transfers, list->count) = (Transfer){packing, gradient};
    }
}

Range context_claim_unpackings(const Context *context, Range floats)
{
    ProgramPlan *plan = plan_of(context);
    int first = plan->claimed_unpackings;
    for (int i = first; i < plan->unpacking_count; i++) {
        Packing unpacking = plan->unpackings[i];
        if (unpacking.state_offset >= floats.begin && unpacking.state_offset < floats.end) {
            plan->unpackings[i] = plan->unpackings[plan->claimed_unpackings];
            plan->unpackings[plan->claimed_unpackings++] = unpacking;
        }
    }
    return (Range){first, plan->claimed_unpackings};
}

void context_plan_column_sums(const Context *context, Region *region, Extent extent)
{
    RegionPlan *plan = region->plan;
    plan->scratch_offset =
        arena_take(&region->workspace_bytes, column_scratch_bytes(extent, context->queue.narrow));
}

Extent context_extent(const Context *context, const Value *value)
{
    int rows = (int)(context->program->key.batch * shape_rows(value->shape));
    return (Extent){rows, value->shape.channels, program_buffer(context->program, value)->stride};
}

void *context_address(const Context *context, const Value *value)
{
    if (!value) {
        return NULL;
    }
    if (value_is_state(value)) {
        return context->state->buffers[value->state] + state_offset(context, value);
    }
    const Buffer *buffer = program_buffer(context->program, value);
    return buffer->internal ? NULL : context->arena + buffer->offset;
}

void *context_operand(const Context *context, const Node *node, int index)
{
    return context_address(context, node_operand(node, index));
}

char *context_copies(const Context *context)
{
    return context->arena;
}

char *context_workspace(const Context *context, const Region *region)
{
    return context->arena + region->workspace_offset;
}

ColumnScratch context_column_scratch(const Context *context, const Region *region)
{
    const RegionPlan *plan = region->plan;
    return (ColumnScratch){(float *)(context_workspace(context, region) + plan->scratch_offset),
                           context->step_state->tickets};
}

/* The whole arena takes the state's place, so that one launch serves several values. */
static bool transfer(const Context *context, Transfers list, bool packs)
{
    float *arena = (float *)context->arena;
    char *copies = context_copies(context);
    bool going = true;
    for (int first = 0; going && first < list.count; first += MAX_PACKINGS) {
        Packing packings[MAX_PACKINGS];
        int count = (int)smaller(list.count - first, MAX_PACKINGS);
        for (int i = 0; i < count; i++) {
            const Transfer *next = &list.transfers[first + i];
            packings[i] = next->packing;
            packings[i].state_offset += (float *)context_address(context, next->value) - arena;
        }
        Queue queue = context->queue;
        going =
            packs ? CUDA_CALL(context->error, launch_pack(queue, packings, count, arena, copies))
                  : CUDA_CALL(context->error, launch_unpack(queue, packings, count, copies, arena));
    }
    return going;
}

bool context_pack_region(const Context *context, const Region *region)
{
    return transfer(context, ((const RegionPlan *)region->plan)->packings, true);
}

bool context_unpack_region(const Context *context, const Region *region)
{
    return transfer(context, ((const RegionPlan *)region->plan)->unpackings, false);
}

bool context_unpack_some(const Context *context, Range unpackings)
{
    int count = (int)(unpackings.end - unpackings.begin);
    return count == 0 ||
           CUDA_CALL(context->error,
                     launch_unpack(context->queue, plan_of(context)->unpackings + unpackings.begin,
                                   count, context_copies(context),
                                   context->state->buffers[STATE_GRADIENTS]));
}

bool context_unpack_gradients(const Context *context)
{
    const ProgramPlan *plan = plan_of(context);
    return context_unpack_some(context, (Range){plan->claimed_unpackings, plan->unpacking_count});
}

/* Groups ops into regions and places their buffers in the arena. */
#include "program/program.h"

#include "base/memory.h"
#include "program/packing.h"

Region *program_group(Program *program, int op_count)
{
    int first = 0;
    if (program->region_count > 0) {
        const Region *previous = &program->regions[program->region_count - 1];
        first = previous->first_op + previous->op_count;
    }
    int end = first + op_count;

    for (int i = first; i < end; i++) {
        program->ops[i].region = program->region_count;
        for (int slot = 0; slot < SLOT_COUNT; slot++) {
            Buffer *buffer = op_buffer(program, &program->ops[i], (Slot)slot);
            /* What a single op saves for no one is still its working memory. */
            if (buffer && buffer->first_op != buffer->last_op) {
                buffer->internal =
                    !buffer->kept && buffer->first_op >= first && buffer->last_op < end;
            }
        }
    }

    Region *region = APPEND(program->regions, program->region_count);
    region->first_op = first;
    region->op_count = op_count;
    return region;
}

void program_plan_memory(Program *program)
{
    int count = program->buffer_count + program->region_count;
    Tenancy *buffers = memory_new((size_t)count, sizeof *buffers);
    Tenancy *workspaces = buffers + program->buffer_count;

    for (int i = 0; i < program->buffer_count; i++) {
        const Buffer *buffer = &program->buffers[i];
        buffers[i].bytes = buffer->internal ? 0 : buffer_bytes(program, buffer);
        buffers[i].first = program->ops[buffer->first_op].region;
        buffers[i].last =
            buffer->kept ? program->region_count : program->ops[buffer->last_op].region;
    }
    for (int i = 0; i < program->region_count; i++) {
        workspaces[i] =
            (Tenancy){.bytes = program->regions[i].workspace_bytes, .first = i, .last = i};
    }

    program->arena_bytes = packing_place(buffers, count, BUFFER_ALIGNMENT);

    for (int i = 0; i < program->buffer_count; i++) {
        program->buffers[i].offset = buffers[i].offset;
    }
    for (int i = 0; i < program->region_count; i++) {
        program->regions[i].workspace_offset = workspaces[i].offset;
        program->workspace_bytes =
            (size_t)larger((int64_t)program->workspace_bytes, (int64_t)workspaces[i].bytes);
    }
    free(buffers);
}

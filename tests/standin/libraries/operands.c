/* Range, alignment and overlap checks. See operands.h. */
#include "operands.h"

#include "../runtime/memory.h"
#include "../runtime/state.h"

#include <string.h>

enum {
    WORKSPACE_ALIGNMENT = 16,
    SCRIBBLED_BYTES = 128 * 1024,
};

static const double CALL_NANOSECONDS = 4000;
static const double PLAIN_MULTIPLY_ADDS_PER_NANOSECOND = 20e3;
static const double TENSOR_MULTIPLY_ADDS_PER_NANOSECOND = 150e3;

struct operand operand_of(const char *name, const struct tensor *tensor, bool written)
{
    const int64_t count = tensor_count(tensor);
    int64_t extent = 1;
    for (int axis = 0; axis < TENSOR_RANK; axis++) {
        extent += (tensor->sizes[axis] - 1) * tensor->strides[axis];
    }
    return (struct operand){
        .name = name,
        .start = tensor->data,
        .bytes = count > 0 ? extent * number_bytes(tensor->type) : 0,
        .alignment = number_bytes(tensor->type),
        .written = written,
        .gapped = extent > count,
    };
}

struct operand operand_of_workspace(const char *name, struct workspace workspace)
{
    return (struct operand){name, workspace.start, workspace.bytes, WORKSPACE_ALIGNMENT, true,
                            false};
}

static bool conflict(const struct operand *first, const struct operand *second)
{
    if (!(first->written || second->written) || first->gapped || second->gapped) {
        return false;
    }
    const uintptr_t one = (uintptr_t)first->start;
    const uintptr_t other = (uintptr_t)second->start;
    return second->bytes > 0 && one < other + second->bytes && other < one + first->bytes;
}

void operands_check(const char *call, const struct operand *operands, size_t count)
{
    for (const struct operand *operand = operands; operand < operands + count; operand++) {
        if (operand->bytes == 0) {
            continue;
        }
        if (!memory_holds(operand->start, operand->bytes)) {
            violation("%s: %s, %zu bytes at %p, is not within an allocation", call, operand->name,
                      operand->bytes, operand->start);
        }
        if ((uintptr_t)operand->start % operand->alignment != 0) {
            violation("%s: %s is not aligned to %zu bytes", call, operand->name,
                      operand->alignment);
        }
        for (const struct operand *earlier = operands; earlier < operand; earlier++) {
            if (conflict(operand, earlier)) {
                violation("%s: %s overlaps %s", call, operand->name, earlier->name);
            }
        }
    }
}

void workspace_scribble(struct workspace workspace)
{
    if (workspace.bytes == 0) {
        return;
    }
    const size_t bytes = workspace.bytes < SCRIBBLED_BYTES ? workspace.bytes : SCRIBBLED_BYTES;
    memset(workspace.start, POISON, bytes);
    memset((unsigned char *)workspace.start + workspace.bytes - bytes, POISON, bytes);
}

double library_nanoseconds(double multiply_adds, bool tensor_cores)
{
    const double rate =
        tensor_cores ? TENSOR_MULTIPLY_ADDS_PER_NANOSECOND : PLAIN_MULTIPLY_ADDS_PER_NANOSECOND;
    return CALL_NANOSECONDS + multiply_adds / rate;
}

#include "backend/cuda/planes.h"

#include "cuda/transposition.h"
#include "program/arena.h"

static const Role written_by[] = {
    [PASS_FORWARD] = ROLE_OUTPUT, [PASS_BACKWARD] = ROLE_INPUT, [PASS_WEIGHTS] = ROLE_WEIGHTS};

Planes planes_plan(const ConvolutionProblem *problem, size_t library_bytes)
{
    Planes planes = {0};
    arena_take(&planes.workspace_bytes, library_bytes);
    for (Role role = 0; problem->is_planar && role < ROLE_COUNT; role++) {
        Shape shape = engines_images(problem, role).shape;
        size_t bytes = engines_tensor_bytes(problem, role);
        planes.is_copied[role] = shape_rows(shape) > 1 && shape.channels > 1;
        if (planes.is_copied[role]) {
            planes.offsets[role] = arena_take(&planes.workspace_bytes, bytes);
            planes.moved_bytes += 2 * bytes;
        }
    }
    return planes;
}

void *planes_address(const Planes *planes, const StoredTensors *stored, Role role)
{
    return planes->is_copied[role] ? stored->workspace + planes->offsets[role]
                                   : stored->tensors[role];
}

static bool copy(Queue queue, const ConvolutionProblem *problem, const Planes *planes,
                 const StoredTensors *stored, Role role, Error *error)
{
    Images images = engines_images(problem, role);
    int count = (int)images.count;
    int pixels = (int)shape_rows(images.shape);
    int channels = images.shape.channels;
    float *in_rows = stored->tensors[role];
    float *in_planes = planes_address(planes, stored, role);
    Transposition work = role == written_by[problem->pass]
                             ? (Transposition){count, channels, pixels, in_planes, in_rows}
                             : (Transposition){count, pixels, channels, in_rows, in_planes};
    return !planes->is_copied[role] || CUDA_CALL(error, launch_transposition(queue, &work));
}

bool planes_copy_in(Queue queue, const ConvolutionProblem *problem, const Planes *planes,
                    const StoredTensors *stored, Error *error)
{
    bool going = true;
    for (Role role = 0; going && role < ROLE_COUNT; role++) {
        going =
            role == written_by[problem->pass] || copy(queue, problem, planes, stored, role, error);
    }
    return going;
}

bool planes_copy_out(Queue queue, const ConvolutionProblem *problem, const Planes *planes,
                     const StoredTensors *stored, Error *error)
{
    return copy(queue, problem, planes, stored, written_by[problem->pass], error);
}

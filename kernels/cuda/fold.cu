/* Extremes along an axis, running totals, and noise. A line is the elements that fold into one. */
#include "cuda/any_tensor.cuh"

#include <math.h>

inline namespace nntui_kernels
{
namespace
{

/* The largest so far, once multiplied by the reduction's sign. */
struct Extreme {
    float best;
    int place;  /* of the first */
    int equals; /* 0 if there is no element yet */
};

__device__ inline Extreme better_of(Extreme a, Extreme b)
{
    const bool a_is_nan = a.best != a.best;
    const bool b_is_nan = b.best != b.best;
    if (a.equals == 0 || b.equals == 0) {
        return a.equals == 0 ? b : a;
    }
    if (a.best == b.best || (a_is_nan && b_is_nan)) {
        return {a.best, a.place < b.place ? a.place : b.place, a.equals + b.equals};
    }
    return a.best > b.best || a_is_nan ? a : b;
}

__device__ inline unsigned line_start(Fold fold, unsigned line)
{
    return line / fold.inner * fold.count * fold.inner + line % fold.inner;
}

__device__ inline void clear_pad_lanes(const AnyTensor &tensor)
{
    const unsigned pad = tensor.extent.stride - tensor.extent.channels;
    for (unsigned i = first_index(); i < tensor.extent.rows * pad; i += index_stride()) {
        store_index(tensor, i / pad * tensor.extent.stride + tensor.extent.channels + i % pad, 0);
    }
}

/* A group of `width` threads has a line. `count` threads have work, in whole warps. */
__global__ void fold_extremes(const Folding work, int width, unsigned count)
{
    const Fold fold = work.fold;
    const float sign = reduction_sign(work.reduction);
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const unsigned line = index / width;
        const int member = index % width;
        const int length = line < (unsigned)fold.outer * fold.inner ? fold.count : 0;
        const unsigned start = line_start(fold, line);

        Extreme extreme = {0, 0, 0};
        for (int n = member; n < length; n += width) {
            extreme =
                better_of(extreme, {sign * load_place(work.input, start + n * fold.inner), n, 1});
        }
        for (int distance = width / 2; distance > 0; distance /= 2) {
            extreme = better_of(extreme, {__shfl_xor_sync(WHOLE_WARP, extreme.best, distance),
                                          __shfl_xor_sync(WHOLE_WARP, extreme.place, distance),
                                          __shfl_xor_sync(WHOLE_WARP, extreme.equals, distance)});
        }

        if (work.forward && member == 0 && length > 0) {
            const bool gives_place = reduction_gives_places(work.reduction);
            store_place(work.result, line,
                        gives_place ? (float)extreme.place : sign * extreme.best);
        }
        const bool shares = reduction_shares(work.reduction);
        for (int n = member; !work.forward && n < length; n += width) {
            const unsigned place = start + n * fold.inner;
            const bool takes = n == extreme.place ||
                               (shares && sign * load_place(work.input, place) == extreme.best);
            const float share = shares ? (float)extreme.equals : 1.0f;
            store_place(work.result, place, takes ? load_place(work.gradient, line) / share : 0.0f);
        }
    }
    clear_pad_lanes(work.result);
}

/* Going backward, the totals run from the end. */
__global__ void total_lines(const Folding work, unsigned count)
{
    const Fold fold = work.fold;
    const AnyTensor source = work.forward ? work.input : work.gradient;
    for (unsigned line = first_index(); line < count; line += index_stride()) {
        float total = 0;
        for (int n = 0; n < fold.count; n++) {
            const unsigned place =
                line_start(fold, line) + (work.forward ? n : fold.count - 1 - n) * fold.inner;
            total += load_place(source, place);
            store_place(work.result, place, total);
        }
    }
    clear_pad_lanes(work.result);
}

__global__ void make_noise(const Noise work, unsigned count)
{
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const int place = place_of(work.result, index);
        const StepInputs *inputs = &work.state->request.inputs;
        store_index(work.result, index,
                    place < 0
                        ? 0.0f
                        : noise_at(inputs, work.stream, work.distribution, work.per_sample, place));
    }
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_folding(Queue queue, const Folding *folding)
{
    const Fold fold = folding->fold;
    const int64_t lines = (int64_t)fold.outer * fold.inner;
    if (folding->reduction == REDUCTION_CUMSUM) {
        return launch_over(queue, (unsigned)lines, total_lines, *folding);
    }

    /* Where neighbouring lines lie together, a warp is wide enough across them already. */
    constexpr int LEAST_ELEMENTS = 4;
    const int widest = fold.inner < WARP_LANES ? WARP_LANES : LEAST_ELEMENTS;
    int width = 1;
    while (width < widest && 2 * width * LEAST_ELEMENTS <= fold.count) {
        width *= 2;
    }
    return launch_over(queue, (unsigned)round_up(lines * width, WARP_LANES), fold_extremes,
                       *folding, width);
}

cudaError_t launch_noise(Queue queue, const Noise *noise)
{
    return launch_over(queue, indices_of(noise->result), make_noise, *noise);
}

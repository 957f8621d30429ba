/* Sweeps. The target, padding included, is cut into slots of one element or of one packet. Each
 * slot works out which turns of the loops reach it, so no two threads write to one place, and what
 * is not reached is cleared by the same launch. */
#include "base/element.h"
#include "cuda/activations.cuh"
#include "cuda/any_tensor.cuh"
#include "cuda/columns.cuh"

inline namespace nntui_kernels
{
namespace
{

struct Plan {
    /* The loops that move through the target come first, by falling stride; then the summed ones.
     * In slots of a packet, the last of the former runs along the lanes. */
    SweepWork work;
    int kept;
    int width; /* of a slot */
    bool is_aligned[SWEEP_SOURCES];
    unsigned slots;

    /* A sum's terms are dealt out to the members of a block, and to the rows of the grid. */
    unsigned terms;
    unsigned members;
    bool members_adjoin; /* in the block, since the terms do in memory */
    dim3 grid;
};

template <int WIDTH>
struct Slot {
    float lanes[WIDTH];
};

/* Where a slot's first lane finds its sources. */
struct Turn {
    int places[SWEEP_SOURCES];
    int lanes; /* that the sweep reaches */
};

template <int WIDTH>
__device__ inline Turn find_turn(const Plan &plan, unsigned slot)
{
    const Sweep &sweep = plan.work.sweep;
    Turn turn = {{sweep.offsets[0], sweep.offsets[1], sweep.offsets[2]}, 1};
    const int place = place_of(plan.work.tensors[SWEEP_TARGET], slot * WIDTH);
    bool is_reached = place >= sweep.offsets[SWEEP_TARGET];
    unsigned rest = place - sweep.offsets[SWEEP_TARGET];
    for (int index = 0; is_reached && index < plan.kept; index++) {
        const SweepLoop &loop = sweep.loops[index];
        const unsigned stride = loop.strides[SWEEP_TARGET];
        const int count = stride == 1 ? rest : rest / stride;
        rest -= count * stride;
        turn.lanes = loop.size - count;
        is_reached = turn.lanes > 0;
        UNROLLED
        for (int i = 0; i < SWEEP_SOURCES; i++) {
            turn.places[i] += is_reached ? count * loop.strides[i] : 0;
        }
    }
    turn.lanes = is_reached && rest == 0 ? turn.lanes : 0;
    return turn;
}

__device__ inline Turn at_term(const Plan &plan, Turn turn, unsigned term)
{
    for (int index = plan.work.sweep.count - 1; index >= plan.kept; index--) {
        const SweepLoop &loop = plan.work.sweep.loops[index];
        const unsigned outer = index > plan.kept ? term / loop.size : 0;
        const int count = term - outer * loop.size;
        term = outer;
        UNROLLED
        for (int i = 0; i < SWEEP_SOURCES; i++) {
            turn.places[i] += count * loop.strides[i];
        }
    }
    return turn;
}

/* ---- Loading and storing ---- */

/* A slot is one narrow packet, or one or two of floats. */
template <typename T, int WIDTH>
__device__ inline void load_packets(const void *data, unsigned index, Slot<WIDTH> &slot)
{
    UNROLLED
    for (int part = 0; part < WIDTH / LANES<T>; part++) {
        const Packet<T> packet = load_packet<T>(data, index / LANES<T> + part);
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            slot.lanes[part * LANES<T> + lane] = packet[lane];
        }
    }
}

template <typename T, int WIDTH>
__device__ inline void store_packets(void *data, unsigned index, const Slot<WIDTH> &slot)
{
    UNROLLED
    for (int part = 0; part < WIDTH / LANES<T>; part++) {
        Packet<T> packet;
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            packet[lane] = slot.lanes[part * LANES<T> + lane];
        }
        store_packet(data, index / LANES<T> + part, packet);
    }
}

template <int WIDTH>
__device__ inline Slot<WIDTH> load_source(const Plan &plan, int source, const Turn &turn)
{
    const AnyTensor &tensor = plan.work.tensors[source];
    const int place = turn.places[source];
    Slot<WIDTH> slot = {};
    if constexpr (WIDTH > 1) {
        if (plan.is_aligned[source]) {
            if (tensor.narrow) {
                load_packets<Narrow>(tensor.data, index_of(tensor, place), slot);
            } else {
                load_packets<float>(tensor.data, index_of(tensor, place), slot);
            }
            return slot;
        }
    }
    const int stride = WIDTH > 1 ? plan.work.sweep.loops[plan.kept - 1].strides[source] : 0;
    slot.lanes[0] = tensor.data ? load_place(tensor, place) : plan.work.sweep.constants[source];
    UNROLLED
    for (int lane = 1; lane < WIDTH; lane++) {
        const bool differs = stride != 0 && lane < turn.lanes;
        slot.lanes[lane] = differs ? load_place(tensor, place + lane * stride) : slot.lanes[0];
    }
    return slot;
}

/* Only the first so many lanes are kept. */
template <int WIDTH>
__device__ inline void store_slot(const Plan &plan, unsigned index, Slot<WIDTH> slot, int lanes)
{
    const AnyTensor &target = plan.work.tensors[SWEEP_TARGET];
    UNROLLED
    for (int lane = 0; lane < WIDTH; lane++) {
        slot.lanes[lane] = lane < lanes ? slot.lanes[lane] : 0.0f;
    }
    if constexpr (WIDTH == 1) {
        store_index(target, index, slot.lanes[0]);
    } else if (target.narrow) {
        store_packets<Narrow>(target.data, index * WIDTH, slot);
    } else {
        store_packets<float>(target.data, index * WIDTH, slot);
    }
}

/* ---- The kernels ---- */

#define LANES_FORMULA_CASE(NAME, value)                                                            \
    case NAME:                                                                                     \
        UNROLLED                                                                                   \
        for (int lane = 0; lane < WIDTH; lane++) {                                                 \
            a.lanes[lane] =                                                                        \
                formulas::common_formula(NAME, a.lanes[lane], b.lanes[lane], c.lanes[lane]);       \
        }                                                                                          \
        break;

/* Only slots of one element have the rare formulas. */
template <int WIDTH>
__device__ inline Slot<WIDTH> evaluate(const Plan &plan, const Turn &turn)
{
    const Sweep &sweep = plan.work.sweep;
    Slot<WIDTH> a = load_source<WIDTH>(plan, 0, turn);
    if (sweep.formula == FUNCTION_COPY) {
        return a;
    }
    const Slot<WIDTH> b = load_source<WIDTH>(plan, 1, turn);
    const Slot<WIDTH> c = load_source<WIDTH>(plan, 2, turn);
    switch (sweep.formula) {
        EACH_COMMON_FORMULA(LANES_FORMULA_CASE)
    default:
        if constexpr (WIDTH == 1) {
            a.lanes[0] = formulas::any_formula(sweep.formula, sweep.curve, a.lanes[0], b.lanes[0],
                                               c.lanes[0]);
        }
    }
    return a;
}

template <int WIDTH>
__device__ inline void saturate(Slot<WIDTH> &slot)
{
    UNROLLED
    for (int lane = 0; lane < WIDTH; lane++) {
        const float value = slot.lanes[lane];
        const bool is_too_large = fabsf(value) > FP16_LARGEST && isfinite(value);
        slot.lanes[lane] = is_too_large ? copysignf(FP16_HUGE, value) : value;
    }
}

template <int WIDTH>
__global__ void fill_slots(const Plan plan, unsigned count)
{
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const Turn turn = find_turn<WIDTH>(plan, index);
        Slot<WIDTH> slot = turn.lanes > 0 ? evaluate<WIDTH>(plan, turn) : Slot<WIDTH>{};
        if (plan.work.saturates) {
            saturate(slot);
        }
        store_slot(plan, index, slot, turn.lanes);
    }
}

template <int WIDTH>
__device__ inline void add_to(Slot<WIDTH> &sum, const Slot<WIDTH> &term)
{
    UNROLLED
    for (int lane = 0; lane < WIDTH; lane++) {
        sum.lanes[lane] += term.lanes[lane];
    }
}

/* Member 0 gets the total. The whole block must call it. */
template <int WIDTH>
__device__ inline void add_members(const Plan &plan, unsigned member, Slot<WIDTH> &sum)
{
    __shared__ float sums[WIDTH][BLOCK_THREADS];
    const unsigned spacing = plan.members_adjoin ? 1 : BLOCK_THREADS / plan.members;
    for (unsigned half = plan.members / 2; half > 0; half /= 2) {
        UNROLLED
        for (int lane = 0; lane < WIDTH; lane++) {
            if (member >= half && member < 2 * half) {
                sums[lane][threadIdx.x] = sum.lanes[lane];
            }
        }
        __syncthreads();
        UNROLLED
        for (int lane = 0; lane < WIDTH; lane++) {
            sum.lanes[lane] += member < half ? sums[lane][threadIdx.x + half * spacing] : 0.0f;
        }
    }
}

/* The partial sums are (rows of the grid, slots, WIDTH). */
template <int WIDTH>
__device__ inline Slot<WIDTH> add_partials(const Plan &plan, unsigned index, unsigned member)
{
    Slot<WIDTH> sum = {};
    for (unsigned share = member; index < plan.slots && share < gridDim.y; share += plan.members) {
        const float *partial = plan.work.scratch.partials + (share * plan.slots + index) * WIDTH;
        UNROLLED
        for (int lane = 0; lane < WIDTH; lane++) {
            sum.lanes[lane] += __ldcg(partial + lane);
        }
    }
    return sum;
}

template <int WIDTH>
__global__ void __launch_bounds__(BLOCK_THREADS) sum_slots(const Plan plan)
{
    const unsigned in_block = BLOCK_THREADS / plan.members;
    const unsigned member =
        plan.members_adjoin ? threadIdx.x % plan.members : threadIdx.x / in_block;
    const unsigned index = blockIdx.x * in_block + (plan.members_adjoin ? threadIdx.x / plan.members
                                                                        : threadIdx.x % in_block);
    const bool leads = member == 0 && index < plan.slots;
    const Turn turn = index < plan.slots ? find_turn<WIDTH>(plan, index) : Turn{};

    Slot<WIDTH> sum = {};
    for (unsigned term = blockIdx.y * plan.members + member; turn.lanes > 0 && term < plan.terms;
         term += gridDim.y * plan.members) {
        add_to(sum, evaluate<WIDTH>(plan, at_term(plan, turn, term)));
    }
    add_members(plan, member, sum);

    if (gridDim.y > 1) {
        UNROLLED
        for (int lane = 0; lane < WIDTH; lane++) {
            if (leads) {
                plan.work.scratch.partials[(blockIdx.y * plan.slots + index) * WIDTH + lane] =
                    sum.lanes[lane];
            }
        }
        if (!is_last_share(plan.work.scratch.tickets)) {
            return;
        }
        sum = add_partials<WIDTH>(plan, index, member);
        add_members(plan, member, sum);
    }
    if (leads) {
        store_slot(plan, index, sum, turn.lanes);
    }
}

/* ---- Planning ---- */

int32_t target_stride(const Sweep &sweep, int loop)
{
    return sweep.loops[loop].strides[SWEEP_TARGET];
}

void order_loops(Plan &plan)
{
    Sweep &sweep = plan.work.sweep;
    for (int loop = 1; loop < sweep.count; loop++) {
        int place = loop;
        while (place > 0 && target_stride(sweep, place - 1) < target_stride(sweep, loop)) {
            place--;
        }
        sweep_move_loop(&sweep, loop, place);
    }
    sweep_simplify(&sweep);
    while (plan.kept < sweep.count && target_stride(sweep, plan.kept) != 0) {
        plan.kept++;
    }
}

/* A loop through several of a padded target's rows becomes one over the rows and one along each. */
void split_rows(Plan &plan)
{
    Sweep &sweep = plan.work.sweep;
    const AnyTensor &target = plan.work.tensors[SWEEP_TARGET];
    const int channels = target.extent.channels;
    SweepLoop &rows = sweep.loops[plan.kept - 1];
    if (!is_padded(target) || rows.size <= channels || rows.size % channels != 0) {
        return;
    }
    sweep.loops[sweep.count] = rows;
    sweep.loops[sweep.count].size = channels;
    rows.size /= channels;
    for (int32_t &stride : rows.strides) {
        stride *= channels;
    }
    sweep_move_loop(&sweep, sweep.count++, plan.kept++);
}

/* Whether each run along the lanes starts a packet of the tensor, and shares none with another. */
bool is_aligned(const Plan &plan, int which, int width)
{
    const Sweep &sweep = plan.work.sweep;
    const AnyTensor &tensor = plan.work.tensors[which];
    const SweepLoop &run = sweep.loops[plan.kept - 1];
    const int unit = is_padded(tensor) ? tensor.extent.channels : width;
    const int start = sweep.offsets[which] % unit;
    bool fits = is_padded(tensor) ? tensor.extent.stride % width == 0 && start + run.size <= unit
                                  : run.size % width == 0;
    for (int loop = 0; loop < sweep.count; loop++) {
        fits &= loop == plan.kept - 1 || sweep.loops[loop].strides[which] % unit == 0;
    }
    return fits && start % width == 0 && run.strides[which] == 1;
}

#define COMMON_CASE(NAME, value) case NAME:

bool is_common(int formula)
{
    switch (formula) {
        EACH_COMMON_FORMULA(COMMON_CASE)
        return true;
    default:
        return false;
    }
}

void choose_width(Plan &plan, int width)
{
    const unsigned indices = indices_of(plan.work.tensors[SWEEP_TARGET]);
    plan.width = 1;
    if (plan.kept > 0 && target_stride(plan.work.sweep, plan.kept - 1) == 1 &&
        is_common(plan.work.sweep.formula) && indices % width == 0) {
        Plan wide = plan;
        split_rows(wide);
        wide.width = width;
        for (int i = 0; i < SWEEP_SOURCES; i++) {
            wide.is_aligned[i] = is_aligned(wide, i, width);
        }
        plan = is_aligned(wide, SWEEP_TARGET, width) ? wide : plan;
    }
    plan.slots = indices / plan.width;
}

/* A sum gets more threads only while the device has too few, and each has some terms left. */
void share_terms(Plan &plan)
{
    constexpr int64_t BUSY_THREADS = (int64_t)MAX_PARTIAL_SUMS * BLOCK_THREADS;
    constexpr int LEAST_TERMS = 4;
    constexpr int ADJOINING_SLOTS = 8;
    const Sweep &sweep = plan.work.sweep;
    for (int i = 0; i < SWEEP_SOURCES; i++) {
        plan.members_adjoin |= abs(sweep.loops[sweep.count - 1].strides[i]) == 1;
    }
    const int64_t busy = divide_up(BUSY_THREADS, plan.slots);
    const int64_t wanted =
        smaller(plan.terms / LEAST_TERMS, plan.members_adjoin ? larger(busy, WARP_LANES) : busy);
    const int64_t most =
        BLOCK_THREADS / (plan.members_adjoin ? 1 : smaller(plan.slots, ADJOINING_SLOTS));
    plan.members = 1;
    while (2 * plan.members <= smaller(wanted, most)) {
        plan.members *= 2;
    }
    const int64_t tiles = divide_up(plan.slots, BLOCK_THREADS / plan.members);
    const int64_t shares = clamped(wanted / plan.members, 1, MAX_PARTIAL_SUMS / tiles);
    plan.grid = dim3((unsigned)tiles, (unsigned)shares);
}

Plan plan_for(const SweepWork &work, bool narrow)
{
    Plan plan = {};
    plan.work = work;
    order_loops(plan);
    choose_width(plan, lanes_of(narrow));
    plan.terms = (unsigned)sweep_terms(&plan.work.sweep);
    if (plan.terms > 1) {
        share_terms(plan);
    }
    return plan;
}

template <int WIDTH>
cudaError_t launch_plan(Queue queue, const Plan &plan)
{
    return plan.terms > 1 ? launch(queue, plan.grid, BLOCK_THREADS, sum_slots<WIDTH>, plan)
                          : launch_over(queue, plan.slots, fill_slots<WIDTH>, plan);
}

} // namespace
} // namespace nntui_kernels

size_t sweep_scratch_bytes(const SweepWork *work, bool narrow)
{
    const Plan plan = plan_for(*work, narrow);
    return plan.grid.y > 1 ? sizeof(float) * plan.grid.y * plan.slots * plan.width : 0;
}

cudaError_t launch_sweep(Queue queue, const SweepWork *work)
{
    const Plan plan = plan_for(*work, queue.narrow);
    if (plan.width == 1) {
        return launch_plan<1>(queue, plan);
    }
    return queue.narrow ? launch_plan<LANES<Narrow>>(queue, plan)
                        : launch_plan<LANES<float>>(queue, plan);
}

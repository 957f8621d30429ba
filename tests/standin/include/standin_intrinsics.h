/*
 * CUDA's device functions for kernels compiled as host C++. Include cuda_runtime.h, not this file.
 *
 * Only one CUDA thread runs at a time, so atomics are plain arithmetic. They take integers alone,
 * on purpose: a floating-point atomic would make a run unrepeatable, so it does not compile.
 */
#ifndef STANDIN_INTRINSICS_H
#define STANDIN_INTRINSICS_H

#include "standin_kernel.h"

#ifdef __cplusplus

#include <math.h>
#include <string.h>
#include <type_traits>
#include <vector_functions.h>

namespace standin
{

template <typename To, typename From>
To reinterpret(From from)
{
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <typename Value>
Value shuffle(standin_exchange kind, unsigned mask, Value value, int operand, int width)
{
    static_assert(sizeof(Value) <= sizeof(uint64_t) && !std::is_pointer_v<Value>);
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    bits = standin_warp_exchange(kind, mask, bits, operand, width);
    memcpy(static_cast<void *>(&value), &bits, sizeof value);
    return value;
}

/* Value itself, where CUDA has integer atomics for it. */
template <typename Value>
using Atomic = std::enable_if_t<std::is_same_v<Value, int> || std::is_same_v<Value, unsigned> ||
                                    std::is_same_v<Value, unsigned long long>,
                                Value>;

template <typename Value>
Value replace(Value *address, Value value)
{
    const Value old = *address;
    *address = value;
    return old;
}

inline float reciprocal_root(float value)
{
    return 1.0F / sqrtf(value);
}

} // namespace standin

/* Barriers, shuffles and fences */

inline void __syncthreads(const char *file = __builtin_FILE(), int line = __builtin_LINE())
{
    standin_block_barrier(file, line);
}

inline void __syncwarp(unsigned mask = ~0U)
{
    standin_warp_exchange(STANDIN_EXCHANGE_NOTHING, mask, 0, 0, STANDIN_WARP_SIZE);
}

template <typename Value>
Value __shfl_sync(unsigned mask, Value value, int lane, int width = STANDIN_WARP_SIZE)
{
    return standin::shuffle(STANDIN_EXCHANGE_INDEX, mask, value, lane, width);
}

template <typename Value>
Value __shfl_up_sync(unsigned mask, Value value, unsigned delta, int width = STANDIN_WARP_SIZE)
{
    return standin::shuffle(STANDIN_EXCHANGE_UP, mask, value, delta, width);
}

template <typename Value>
Value __shfl_down_sync(unsigned mask, Value value, unsigned delta, int width = STANDIN_WARP_SIZE)
{
    return standin::shuffle(STANDIN_EXCHANGE_DOWN, mask, value, delta, width);
}

template <typename Value>
Value __shfl_xor_sync(unsigned mask, Value value, int lane_mask, int width = STANDIN_WARP_SIZE)
{
    return standin::shuffle(STANDIN_EXCHANGE_XOR, mask, value, lane_mask, width);
}

inline void __threadfence()
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

inline void __threadfence_block()
{
    __threadfence();
}

inline void __threadfence_system()
{
    __threadfence();
}

/* Atomics */

template <typename Value>
Value atomicAdd(Value *address, standin::Atomic<Value> value)
{
    Value sum;
    __builtin_add_overflow(*address, value, &sum);
    return standin::replace(address, sum);
}

template <typename Value>
Value atomicMax(Value *address, standin::Atomic<Value> value)
{
    return standin::replace(address, value > *address ? value : *address);
}

template <typename Value>
Value atomicMin(Value *address, standin::Atomic<Value> value)
{
    return standin::replace(address, value < *address ? value : *address);
}

template <typename Value>
Value atomicOr(Value *address, standin::Atomic<Value> value)
{
    return standin::replace(address, *address | value);
}

template <typename Value>
Value atomicExch(Value *address, standin::Atomic<Value> value)
{
    return standin::replace(address, value);
}

inline unsigned atomicInc(unsigned *address, unsigned limit)
{
    return standin::replace(address, *address >= limit ? 0 : *address + 1);
}

/* Loads and the clock */

template <typename Value>
Value __ldg(const Value *address)
{
    return *address;
}

template <typename Value>
Value __ldcg(const Value *address)
{
    return *address;
}

inline long long clock64()
{
    return standin_clock();
}

/* Arithmetic. The C library declares some of these names for its own use, hence the macros. */

#define __expf(value) expf(value)
#define __logf(value) logf(value)
#define rsqrtf(value) standin::reciprocal_root(value)

/* As documented, a divisor between 2^126 and 2^128 gives zero. */
inline float __fdividef(float dividend, float divisor)
{
    return fabsf(divisor) > 0x1p126F ? dividend * 0.0F : dividend / divisor;
}

inline unsigned __float_as_uint(float value)
{
    return standin::reinterpret<unsigned>(value);
}

inline float __uint_as_float(unsigned bits)
{
    return standin::reinterpret<float>(bits);
}

inline int __float_as_int(float value)
{
    return standin::reinterpret<int>(value);
}

inline float __int_as_float(int bits)
{
    return standin::reinterpret<float>(bits);
}

inline unsigned __umulhi(unsigned left, unsigned right)
{
    return (static_cast<uint64_t>(left) * right) >> 32;
}

/* On floating-point numbers these are fmin and fmax, which drop a NaN. */
template <typename Left, typename Right, typename Common = std::common_type_t<Left, Right>>
Common min(Left left, Right right)
{
    if constexpr (std::is_floating_point_v<Common>) {
        return fmin(left, right);
    } else {
        return static_cast<Common>(left) < static_cast<Common>(right) ? left : right;
    }
}

template <typename Left, typename Right, typename Common = std::common_type_t<Left, Right>>
Common max(Left left, Right right)
{
    if constexpr (std::is_floating_point_v<Common>) {
        return fmax(left, right);
    } else {
        return static_cast<Common>(left) > static_cast<Common>(right) ? left : right;
    }
}

#endif

#endif

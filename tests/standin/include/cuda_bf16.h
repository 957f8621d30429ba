/*
 * Takes the place of the toolkit's cuda_bf16.h. The type is for storage: it converts to and from
 * float and has no arithmetic of its own.
 */
#ifndef STANDIN_CUDA_BF16_H
#define STANDIN_CUDA_BF16_H

#include "standin_rounding.h"

#ifdef __cplusplus

struct __nv_bfloat16 {
    __nv_bfloat16() = default;

    __nv_bfloat16(float value) : bits(standin_to_bf16(value))
    {
    }

    operator float() const
    {
        return standin_from_bf16(bits);
    }

  private:
    uint16_t bits;

    friend unsigned short __bfloat16_as_ushort(__nv_bfloat16 value);
    friend __nv_bfloat16 __ushort_as_bfloat16(unsigned short bits);
};

struct alignas(4) __nv_bfloat162 {
    __nv_bfloat16 x;
    __nv_bfloat16 y;
};

inline __nv_bfloat16 __float2bfloat16(float value)
{
    return value;
}

inline __nv_bfloat16 __float2bfloat16_rn(float value)
{
    return value;
}

inline float __bfloat162float(__nv_bfloat16 value)
{
    return value;
}

inline unsigned short __bfloat16_as_ushort(__nv_bfloat16 value)
{
    return value.bits;
}

inline __nv_bfloat16 __ushort_as_bfloat16(unsigned short bits)
{
    __nv_bfloat16 value;
    value.bits = bits;
    return value;
}

#endif

#endif

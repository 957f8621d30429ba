/*
 * Takes the place of the toolkit's cuda_fp16.h. The type is for storage: it converts to and from
 * float and has no arithmetic of its own.
 */
#ifndef STANDIN_CUDA_FP16_H
#define STANDIN_CUDA_FP16_H

#include "standin_rounding.h"

#ifdef __cplusplus

struct __half {
    __half() = default;

    __half(float value) : bits(standin_to_fp16(value))
    {
    }

    operator float() const
    {
        return standin_from_fp16(bits);
    }

  private:
    uint16_t bits;

    friend unsigned short __half_as_ushort(__half value);
    friend __half __ushort_as_half(unsigned short bits);
};

inline __half __float2half(float value)
{
    return value;
}

inline float __half2float(__half value)
{
    return value;
}

inline unsigned short __half_as_ushort(__half value)
{
    return value.bits;
}

inline __half __ushort_as_half(unsigned short bits)
{
    __half value;
    value.bits = bits;
    return value;
}

#endif

#endif

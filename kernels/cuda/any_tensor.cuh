/* Single elements of an AnyTensor. A place leaves the padding out, and an index counts it. */
#ifndef CUDA_ANY_TENSOR_CUH
#define CUDA_ANY_TENSOR_CUH

#include "cuda/map.h"
#include "cuda/packets.cuh"

__host__ __device__ inline bool is_padded(const AnyTensor &tensor)
{
    return tensor.extent.stride != tensor.extent.channels;
}

__host__ __device__ inline unsigned indices_of(const AnyTensor &tensor)
{
    return (unsigned)tensor.extent.rows * tensor.extent.stride;
}

__device__ inline unsigned index_of(const AnyTensor &tensor, unsigned place)
{
    const Extent extent = tensor.extent;
    return is_padded(tensor) ? place + place / extent.channels * (extent.stride - extent.channels)
                             : place;
}

/* -1 in the padding. */
__device__ inline int place_of(const AnyTensor &tensor, unsigned index)
{
    if (!is_padded(tensor)) {
        return index;
    }
    const int row = index / tensor.extent.stride;
    const int channel = index - row * tensor.extent.stride;
    return channel < tensor.extent.channels ? row * tensor.extent.channels + channel : -1;
}

__device__ inline float load_place(const AnyTensor &tensor, unsigned place)
{
    const unsigned index = index_of(tensor, place);
    return tensor.narrow ? float(static_cast<const Narrow *>(tensor.data)[index])
                         : static_cast<const float *>(tensor.data)[index];
}

__device__ inline void store_index(const AnyTensor &tensor, unsigned index, float value)
{
    if (tensor.narrow) {
        static_cast<Narrow *>(tensor.data)[index] = value;
    } else {
        static_cast<float *>(tensor.data)[index] = value;
    }
}

__device__ inline void store_place(const AnyTensor &tensor, unsigned place, float value)
{
    store_index(tensor, index_of(tensor, place), value);
}

#endif

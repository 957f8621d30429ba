/* Looking rows of a table up by ids, and the table's gradient. */
#include "cuda/packets.cuh"

inline namespace nntui_kernels
{
namespace
{

constexpr int ID_CLASSES = 256;

__device__ int64_t id_at(const Embedding &work, unsigned row)
{
    return id_within(work.ids[row / work.length * work.id_stride + row % work.length],
                     work.vocabulary);
}

template <typename T>
__global__ void look_up(const Embedding work, unsigned count)
{
    const unsigned columns = work.extent.stride / LANES<T>;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const float *row = work.table + id_at(work, index / columns) * work.extent.channels;
        store_packet(work.rows, index,
                     load_unpadded<T>(row, index % columns, work.extent.channels));
    }
}

/* Ids fall into classes by their remainder. A thread owns one channel of one class's rows, and adds
 * to them in the order of the batch, so that no atomics are needed. */
template <typename T>
__global__ void sum_by_id(const Embedding work, unsigned count)
{
    const int channels = work.extent.channels;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const int own_class = index / channels;
        const T *slopes = static_cast<const T *>(work.rows) + index % channels;
        float *sums = work.table + index % channels;
        for (int64_t id = own_class; id < work.vocabulary; id += ID_CLASSES) {
            sums[id * channels] = 0;
        }
        for (int row = 0; row < work.extent.rows; row++) {
            const int64_t id = id_at(work, row);
            if (id % ID_CLASSES == own_class && id != work.padding_id) {
                sums[id * channels] += float(slopes[(size_t)row * work.extent.stride]);
            }
        }
    }
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_embedding(Queue queue, const Embedding *embedding)
{
    return launch_over(queue, packets_of(queue, embedding->extent), FOR_TYPE(queue, look_up),
                       *embedding);
}

cudaError_t launch_embedding_gradient(Queue queue, const Embedding *embedding)
{
    const int64_t classes = smaller(embedding->vocabulary, ID_CLASSES);
    return launch_over(queue, (unsigned)(classes * embedding->extent.channels),
                       FOR_TYPE(queue, sum_by_id), *embedding);
}

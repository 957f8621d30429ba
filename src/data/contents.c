/* Questions about a loaded dataset. */
#include "data/dataset.h"

#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

const char *dataset_class_name(const Dataset *dataset, int class_number)
{
    const json_t *names = json_object_get(dataset->preparation, "classes");
    const char *name = json_string_value(json_array_get(names, (size_t)class_number));
    return name ? name : "?";
}

size_t dataset_bytes(const Dataset *dataset)
{
    size_t bytes = 0;
    for (int part = 0; part < PART_COUNT; part++) {
        bytes += samples_input_bytes(&dataset->parts[part]) +
                 samples_target_bytes(&dataset->parts[part]);
    }
    return bytes;
}

bool dataset_is_too_large_to_hold(double bytes)
{
    return bytes > 4 * MEBIBYTE && bytes > 0.5 * (double)memory_available();
}

static size_t resident_bytes(const void *data, size_t bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t pages = (bytes + page - 1) / page;
    unsigned char *present = memory_new(pages, 1);
    size_t resident = 0;
    if (pages > 0 && mincore((void *)data, bytes, present) == 0) {
        for (size_t i = 0; i < pages; i++) {
            resident += present[i] & 1 ? page : 0;
        }
    }
    free(present);
    return resident;
}

size_t dataset_resident_bytes(const Dataset *dataset)
{
    size_t bytes = 0;
    for (int i = 0; i < dataset->block_count; i++) {
        bytes += resident_bytes(dataset->blocks[i].data, dataset->blocks[i].bytes);
    }
    /* Mapped floats have been read through, to check them. */
    for (int i = 0; i < dataset->file_count && !dataset->parts[PART_TRAIN].bytes; i++) {
        bytes += resident_bytes(dataset->files[i].data, dataset->files[i].size);
    }
    return bytes;
}

static uLong add_to_checksum(uLong checksum, const void *data, size_t bytes)
{
    const size_t piece = MEBIBYTE;
    size_t stride = (size_t)divide_up((int64_t)bytes, GIBIBYTE) * piece;
    for (size_t at = 0; at < bytes; at += stride) {
        checksum =
            crc32_z(checksum, (const Bytef *)data + at, bytes - at < piece ? bytes - at : piece);
    }
    return checksum;
}

uint32_t dataset_fingerprint(const Dataset *dataset)
{
    uLong checksum = 0;
    for (int part = 0; part < PART_COUNT; part++) {
        const Samples *samples = &dataset->parts[part];
        /* Generated inputs follow from the seed, which shows in their start. */
        size_t input_bytes = samples_input_bytes(samples);
        input_bytes = dataset->synthetic && input_bytes > MEBIBYTE ? MEBIBYTE : input_bytes;
        checksum = add_to_checksum(checksum, samples->inputs, input_bytes);
        checksum = add_to_checksum(checksum, samples->targets, samples_target_bytes(samples));
        checksum = add_to_checksum(checksum, samples->scale, sizeof samples->scale);
        checksum = add_to_checksum(checksum, samples->shift, sizeof samples->shift);
    }
    return (uint32_t)checksum;
}

int64_t *dataset_count_classes(const Dataset *dataset, Subset subset)
{
    int64_t *counts = memory_new((size_t)dataset->task.classes, sizeof *counts);
    const float *labels = dataset->parts[subset.part].targets;
    int64_t rows = shape_rows(dataset->task.target);
    for (uint32_t position = 0; labels && position < subset.count; position++) {
        const float *own = labels + subset_sample(subset, position) * rows;
        for (int64_t row = 0; row < rows; row++) {
            counts[(int)own[row]]++;
        }
    }
    return counts;
}

void dataset_prefetch(const Dataset *dataset, Part part, const BatchOrder *order, int count)
{
    const Samples *samples = &dataset->parts[part];
    size_t element = samples_element_bytes(samples);
    size_t bytes = (size_t)shape_size(samples->task.input) * element;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);

    for (int i = 0; i < count; i++) {
        char *start =
            (char *)samples->inputs + batch_sample(order, (uint32_t)i) * samples->stride * element;
        size_t into_page = (uintptr_t)start % page;
        madvise(start - into_page, into_page + bytes, MADV_WILLNEED);
    }
}

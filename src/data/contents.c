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

Label dataset_spare_name(int output)
{
    return text_label("output %d", output);
}

bool dataset_skips_row(const Dataset *dataset, size_t row)
{
    return json_is_false(json_array_get(json_array_get(dataset->row_names, row), 1));
}

size_t dataset_bytes(const Dataset *dataset)
{
    size_t bytes = 0;
    for (int part = 0; part < PART_COUNT; part++) {
        bytes += samples_bytes(&dataset->parts[part]);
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
    for (int i = 0; i < dataset->file_count && !dataset->parts[PART_TRAIN].inputs[0].bytes; i++) {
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
        input_bytes = samples->document_tokens ? 0 : input_bytes; /* they are only addresses */
        checksum = add_to_checksum(checksum, samples->inputs[0].values, input_bytes);
        checksum = add_to_checksum(checksum, samples->targets, samples_target_bytes(samples));
        checksum = add_to_checksum(checksum, samples->document_tokens, samples->document_bytes);
        size_t order_bytes = samples->listed_order ? (size_t)samples->count * sizeof(uint32_t) : 0;
        checksum = add_to_checksum(checksum, samples->listed_order, order_bytes);
        for (int i = 0; i < task_input_count(&samples->task); i++) {
            SampleColumn column = samples_column(samples, i);
            const StoredValues *stored = &column.stored;
            size_t further_bytes = i > 0 ? column_bytes(&column, samples->count) : 0;
            checksum = add_to_checksum(checksum, stored->values, further_bytes);
            checksum = add_to_checksum(checksum, stored->scale, sizeof stored->scale);
            checksum = add_to_checksum(checksum, stored->shift, sizeof stored->shift);
        }
    }
    return (uint32_t)checksum;
}

int64_t *dataset_count_classes(const Dataset *dataset, Subset subset)
{
    int64_t *counts = memory_new((size_t)dataset->task.classes, sizeof *counts);
    const Samples *samples = &dataset->parts[subset.part];
    SampleColumn column = samples_column(samples, task_input_count(&samples->task));
    int rows = (int)shape_rows(dataset->task.target);
    for (uint32_t position = 0; column.stored.values && position < subset.count; position++) {
        const void *sample = column_sample(&column, subset_sample(subset, position));
        for (int row = 0; row < rows; row++) {
            float label = samples_are_tokens(samples) ? column_token(&column, sample, row)
                                                      : ((const float *)sample)[row];
            if (label != IGNORED_LABEL) {
                counts[(int)label]++;
            }
        }
    }
    return counts;
}

int64_t dataset_batch_weight(const Dataset *dataset, Part part, const BatchOrder *order,
                             int64_t batch)
{
    const StoredValues *stored = &dataset->parts[part].inputs[0];
    if (stored->tokens != TOKENS_DOCUMENTS) {
        return dataset->task.is_text ? batch * task_context(&dataset->task) : batch;
    }
    const Document *documents = stored->values;
    int64_t counted = 0;
    for (uint32_t i = 0; i < batch; i++) {
        counted += documents[batch_sample(order, i)].counted;
    }
    return counted;
}

void dataset_prefetch(const Dataset *dataset, Part part, const BatchOrder *order, int count)
{
    const Samples *samples = &dataset->parts[part];
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    for (int index = 0; index < samples_column_count(samples); index++) {
        SampleColumn column = samples_column(samples, index);
        size_t bytes = column_bytes(&column, 1);
        bool is_worth_it = index == 0 || bytes >= page;
        for (int i = 0; is_worth_it && i < count; i++) {
            char *start = (char *)column_sample(&column, batch_sample(order, (uint32_t)i));
            size_t into_page = (uintptr_t)start % page;
            madvise(start - into_page, into_page + bytes, MADV_WILLNEED);
        }
    }
}

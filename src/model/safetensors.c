#include "model/safetensors.h"

#include "base/memory.h"

#include <endian.h>
#include <string.h>

#define METADATA "__metadata__"
#define LFS_POINTER_START "version https://git-lfs"

enum {
    LENGTH_BYTES = 8,
    RUN_LENGTH = 2048, /* elements that are converted or put in order at a time */
};

static const struct {
    const char *name;
    ElementFormat format;
} data_types[] = {
    {"F64", {ELEMENT_FLOAT, 8, false}},   {"F32", {ELEMENT_FLOAT, 4, false}},
    {"F16", {ELEMENT_FLOAT, 2, false}},   {"BF16", {ELEMENT_BFLOAT, 2, false}},
    {"I64", {ELEMENT_SIGNED, 8, false}},  {"I32", {ELEMENT_SIGNED, 4, false}},
    {"I16", {ELEMENT_SIGNED, 2, false}},  {"I8", {ELEMENT_SIGNED, 1, false}},
    {"U8", {ELEMENT_UNSIGNED, 1, false}}, {"BOOL", {ELEMENT_UNSIGNED, 1, false}},
};

static bool read_format(StoredTensor *tensor, const json_t *entry, Error *error)
{
    const char *type = record_text(entry, "dtype");
    for (int i = 0; i < COUNT_OF(data_types); i++) {
        if (text_equal(data_types[i].name, type)) {
            tensor->format = data_types[i].format;
            return true;
        }
    }
    return error_input(error, "its type is '%.20s'; weights must be F32, F16, BF16 or F64", type);
}

static bool read_entry(StoredTensor *tensor, const json_t *entry, MappedFile data, Error *error)
{
    if (!read_format(tensor, entry, error)) {
        return false;
    }
    const json_t *shape = json_object_get(entry, "shape");
    if (!json_is_array(shape) || json_array_size(shape) > SAFETENSORS_MAX_RANK) {
        return error_input(error, "its shape is not a list of at most %d sizes",
                           SAFETENSORS_MAX_RANK);
    }

    int64_t bytes = tensor->format.bytes;
    tensor->rank = (int)json_array_size(shape);
    for (int i = 0; i < tensor->rank; i++) {
        const json_t *size = json_array_get(shape, (size_t)i);
        tensor->dimensions[i] = json_integer_value(size);
        if (!json_is_integer(size) || tensor->dimensions[i] < 0 ||
            __builtin_mul_overflow(bytes, tensor->dimensions[i], &bytes)) {
            return error_input(error, "its shape is impossible");
        }
    }

    json_int_t begin = 0;
    json_int_t end = 0;
    if (json_unpack(json_object_get(entry, "data_offsets"), "[II!]", &begin, &end) != 0 ||
        begin < 0 || end < begin) {
        return error_input(error, "its data_offsets are not a start and an end");
    }
    if (end - begin != bytes) {
        return error_input(error, "its shape needs %s bytes, but its offsets span %s",
                           text_count(bytes).text, text_count(end - begin).text);
    }
    if ((uint64_t)end > data.size) {
        return error_input(error, "it ends at byte %s of %s; the file is truncated",
                           text_count(end).text, text_count((int64_t)data.size).text);
    }
    tensor->data = data.data + begin;
    return true;
}

static int compare_places(const void *a, const void *b)
{
    const uint8_t *first = ((const StoredTensor *)a)->data;
    const uint8_t *second = ((const StoredTensor *)b)->data;
    return (first > second) - (first < second);
}

static bool check_no_overlap(Safetensors *file, Error *error)
{
    if (file->count > 0) {
        qsort(file->tensors, (size_t)file->count, sizeof *file->tensors, compare_places);
    }
    const uint8_t *taken_until = file->file.data;
    for (int i = 0; i < file->count; i++) {
        const StoredTensor *tensor = &file->tensors[i];
        int64_t bytes = tensor->format.bytes;
        for (int axis = 0; axis < tensor->rank; axis++) {
            bytes *= tensor->dimensions[axis];
        }
        if (bytes > 0 && tensor->data < taken_until) {
            return error_input(error, "tensor '%s' overlaps the one before it", tensor->name);
        }
        taken_until = bytes > 0 ? tensor->data + bytes : taken_until;
    }
    return true;
}

static bool read_header(Safetensors *file, Error *error)
{
    MappedFile whole = file->file;
    if (whole.size >= 2 &&
        (memcmp(whole.data, "PK", 2) == 0 || memcmp(whole.data, "\x80\x02", 2) == 0) &&
        (whole.size <= LENGTH_BYTES || whole.data[LENGTH_BYTES] != '{')) {
        return error_input(error, "this is a zip or pickle file, which holds Python objects; save "
                                  "the state_dict with safetensors.torch.save_file");
    }
    if (whole.size >= strlen(LFS_POINTER_START) &&
        memcmp(whole.data, LFS_POINTER_START, strlen(LFS_POINTER_START)) == 0) {
        return error_input(
            error, "this is a Git LFS pointer, and not the weights; 'git lfs pull' fetches those");
    }
    if (whole.size <= LENGTH_BYTES) {
        return error_input(error, "%zu bytes are too few for a safetensors file", whole.size);
    }
    uint64_t length = element_bits(whole.data, LENGTH_BYTES, false);
    if (length > whole.size - LENGTH_BYTES || length > SAFETENSORS_MAX_HEADER) {
        return error_input(error,
                           "its header claims %s of a %s file; it is truncated or not safetensors",
                           text_bytes((double)length).text, text_bytes((double)whole.size).text);
    }

    json_error_t problem = {.text = "not an object"};
    file->header = json_loadb((const char *)whole.data + LENGTH_BYTES, length,
                              JSON_REJECT_DUPLICATES, &problem);
    if (!json_is_object(file->header)) {
        return error_input(error, "its header is not safetensors JSON (%s)", problem.text);
    }

    MappedFile data = {whole.data + LENGTH_BYTES + length, whole.size - LENGTH_BYTES - length};
    const char *name = NULL;
    json_t *entry = NULL;
    json_object_foreach (file->header, name, entry) {
        if (text_equal(name, METADATA)) {
            continue;
        }
        StoredTensor *tensor = APPEND(file->tensors, file->count);
        tensor->name = name;
        if (!read_entry(tensor, entry, data, error)) {
            return error_within(error, "tensor '%s'", name);
        }
    }
    return check_no_overlap(file, error);
}

bool safetensors_open(Safetensors *file, const char *path, Error *error)
{
    *file = (Safetensors){0};
    if (!file_map(&file->file, path, error)) {
        return false;
    }
    if (!read_header(file, error)) {
        safetensors_close(file);
        return error_within(error, "%s", path);
    }
    return true;
}

const char *safetensors_metadata(const Safetensors *file, const char *key)
{
    return json_string_value(json_object_get(json_object_get(file->header, METADATA), key));
}

void safetensors_close(Safetensors *file)
{
    json_decref(file->header);
    free(file->tensors);
    file_unmap(&file->file);
    *file = (Safetensors){0};
}

StoredTensor *safetensors_find(const Safetensors *file, const char *name)
{
    for (int i = 0; i < file->count; i++) {
        if (text_equal(file->tensors[i].name, name)) {
            return &file->tensors[i];
        }
    }
    return NULL;
}

bool safetensors_same_shape(const StoredTensor *stored, const Parameter *tensor)
{
    return stored->rank == tensor->rank &&
           memcmp(stored->dimensions, parameter_as_filed(tensor).dimensions,
                  (size_t)tensor->rank * sizeof(int64_t)) == 0;
}

/* The commonest types are quick. */
static void read_run(const StoredTensor *stored, int64_t first, int64_t count, float *values)
{
    const uint8_t *bytes = stored->data + first * stored->format.bytes;
    if (stored->format.kind == ELEMENT_FLOAT && stored->format.bytes == sizeof(float)) {
        memcpy(values, bytes, (size_t)count * sizeof(float));
    } else if (stored->format.kind == ELEMENT_BFLOAT) {
        for (int64_t i = 0; i < count; i++) {
            values[i] = bf16_widen((uint16_t)(bytes[2 * i] | bytes[2 * i + 1] << 8));
        }
    } else {
        for (int64_t i = 0; i < count; i++) {
            values[i] = (float)element_read(stored->format, bytes, i);
        }
    }
}

/* The places in memory of a run of a file's elements. */
static void find_places(const Parameter *tensor, int64_t first, int64_t count, int64_t *places)
{
    if (!tensor->is_transposed) {
        for (int64_t i = 0; i < count; i++) {
            places[i] = parameter_position(tensor, first + i);
        }
        return;
    }
    int64_t row = first % tensor->dimensions[0];
    int64_t column = first / tensor->dimensions[0];
    for (int64_t i = 0; i < count; i++) {
        places[i] = row * tensor->dimensions[1] + column;
        if (++row == tensor->dimensions[0]) {
            row = 0;
            column++;
        }
    }
}

static bool is_in_file_order(const Parameter *tensor)
{
    return tensor->layout == LAYOUT_ROW_MAJOR && !tensor->is_transposed;
}

void safetensors_read(const StoredTensor *stored, const Parameter *tensor, float *values)
{
#pragma omp parallel for if (tensor->size > 100000)
    for (int64_t first = 0; first < tensor->size; first += RUN_LENGTH) {
        int64_t count = smaller(RUN_LENGTH, tensor->size - first);
        if (is_in_file_order(tensor)) {
            read_run(stored, first, count, values + first);
            continue;
        }
        float run[RUN_LENGTH];
        int64_t places[RUN_LENGTH];
        read_run(stored, first, count, run);
        find_places(tensor, first, count, places);
        for (int64_t i = 0; i < count; i++) {
            values[places[i]] = run[i];
        }
    }
}

/* Counters come first: being wider than floats, they keep every array aligned that way. */
static json_t *make_header(const OutgoingTensor *tensors, int count)
{
    json_t *header = json_pack("{s{ss}}", METADATA, "format", "pt");
    json_int_t counter_offset = 0;
    json_int_t float_offset = 0;
    for (int i = 0; i < count; i++) {
        float_offset += parameter_is_counter(tensors[i].tensor) ? (json_int_t)sizeof(int64_t) : 0;
    }

    for (int i = 0; i < count; i++) {
        const Parameter *tensor = tensors[i].tensor;
        json_t *shape = json_array();
        for (int axis = 0; axis < tensor->rank; axis++) {
            json_array_append_new(shape, json_integer(parameter_as_filed(tensor).dimensions[axis]));
        }
        json_int_t *offset = parameter_is_counter(tensor) ? &counter_offset : &float_offset;
        json_int_t begin = *offset;
        *offset += tensor->size *
                   (json_int_t)(parameter_is_counter(tensor) ? sizeof(int64_t) : sizeof(float));

        Phrase name;
        TEXT_FORMAT(name.text, "%s%s", tensors[i].prefix, tensors[i].name);
        json_object_set_new(header, name.text,
                            json_pack("{sssos[II]}", "dtype",
                                      parameter_is_counter(tensor) ? "I64" : "F32", "shape", shape,
                                      "data_offsets", begin, *offset));
    }
    return header;
}

static void write_integer(uint64_t value, FILE *stream)
{
    uint64_t little_endian = htole64(value);
    fwrite(&little_endian, sizeof little_endian, 1, stream);
}

static void write_floats(const Parameter *tensor, const float *values, FILE *stream)
{
    if (is_in_file_order(tensor)) {
        fwrite(values, sizeof(float), (size_t)tensor->size, stream);
        return;
    }
    for (int64_t first = 0; first < tensor->size; first += RUN_LENGTH) {
        int64_t count = smaller(RUN_LENGTH, tensor->size - first);
        float run[RUN_LENGTH];
        int64_t places[RUN_LENGTH];
        find_places(tensor, first, count, places);
        for (int64_t i = 0; i < count; i++) {
            run[i] = values[places[i]];
        }
        fwrite(run, sizeof(float), (size_t)count, stream);
    }
}

/* Only one merged weight exists at a time. */
static bool write_tensor(const OutgoingTensor *outgoing, FILE *stream, Error *error)
{
    const Parameter *tensor = outgoing->tensor;
    if (outgoing->change.rank == 0) {
        write_floats(tensor, outgoing->values, stream);
        return true;
    }
    Block merged;
    if (!block_allocate(&merged, (size_t)tensor->size * sizeof(float), "a merged weight", error)) {
        return false;
    }
    lora_merge(tensor, outgoing->values, outgoing->change, merged.data);
    write_floats(tensor, merged.data, stream);
    block_free(&merged);
    return true;
}

bool safetensors_write(const char *path, const OutgoingTensor *tensors, int count, Error *error)
{
    return safetensors_write_with(path, tensors, count, NULL, error);
}

bool safetensors_write_with(const char *path, const OutgoingTensor *tensors, int count,
                            json_t *metadata, Error *error)
{
    NewFile file;
    if (!new_file_open(&file, path, error)) {
        return false;
    }

    json_t *header = make_header(tensors, count);
    if (metadata) {
        json_object_update(json_object_get(header, METADATA), metadata);
    }
    char *text = record_line(header);
    int length = (int)round_up((int64_t)strlen(text), LENGTH_BYTES);
    write_integer((uint64_t)length, file.stream);
    fprintf(file.stream, "%-*s", length, text);
    free(text);
    json_decref(header);

    for (int i = 0; i < count; i++) {
        if (parameter_is_counter(tensors[i].tensor)) {
            write_integer((uint64_t)fminf(fmaxf(tensors[i].values[0], 0), 1e18f), file.stream);
        }
    }
    for (int i = 0; i < count; i++) {
        if (!parameter_is_counter(tensors[i].tensor) &&
            !write_tensor(&tensors[i], file.stream, error)) {
            new_file_abandon(&file);
            return false;
        }
    }
    return new_file_commit(&file, error);
}

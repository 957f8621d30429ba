/* The tensors in a .pt2 file: each is a strided view of a raw entry, which others may share. */
#include "torch/archive.h"

enum {
    /* A broadcast tensor has more elements than its entry has bytes, but not more than this. */
    MAX_REPEATED = 1 << 22
};

/* By the numbers in torch/_export/serde/schema.py. */
static const ElementFormat scalar_types[] = {
    [1] = {ELEMENT_UNSIGNED, .bytes = 1},  [2] = {ELEMENT_SIGNED, .bytes = 1},
    [3] = {ELEMENT_SIGNED, .bytes = 2},    [4] = {ELEMENT_SIGNED, .bytes = 4},
    [5] = {ELEMENT_SIGNED, .bytes = 8},    [6] = {ELEMENT_FLOAT, .bytes = 2},
    [7] = {ELEMENT_FLOAT, .bytes = 4},     [8] = {ELEMENT_FLOAT, .bytes = 8},
    [12] = {ELEMENT_UNSIGNED, .bytes = 1}, [13] = {ELEMENT_BFLOAT, .bytes = 2},
    [28] = {ELEMENT_UNSIGNED, .bytes = 2},
};

/* It has no bytes if nntui has no such numbers. */
static ElementFormat format_of(int64_t scalar_type)
{
    return scalar_types[scalar_type > 0 && scalar_type < COUNT_OF(scalar_types) ? scalar_type : 0];
}

bool scalar_type_is_whole(int64_t scalar_type)
{
    ElementFormat format = format_of(scalar_type);
    return format.bytes > 0 && (format.kind == ELEMENT_UNSIGNED || format.kind == ELEMENT_SIGNED);
}

static bool read_extent(const json_t *meta, int64_t bytes, ArchivedTensor *tensor)
{
    const json_t *sizes = json_object_get(meta, "sizes");
    const json_t *strides = json_object_get(meta, "strides");
    tensor->offset = record_integer(json_object_get(meta, "storage_offset"), "as_int");
    double count = 1;
    double last = (double)tensor->offset;
    bool is_sound = tensor->offset >= 0;
    for (int i = 0; i < tensor->rank; i++) {
        tensor->sizes[i] = record_integer(json_array_get(sizes, (size_t)i), "as_int");
        tensor->strides[i] = record_integer(json_array_get(strides, (size_t)i), "as_int");
        is_sound &= tensor->sizes[i] > 0 && tensor->strides[i] >= 0;
        count *= (double)tensor->sizes[i];
        last += ((double)tensor->sizes[i] - 1) * (double)tensor->strides[i];
    }
    is_sound &= (last + 1) * tensor->format.bytes <= (double)bytes &&
                count <= (double)clamped(bytes, MAX_REPEATED, MAX_TENSOR_ELEMENTS);
    tensor->count = is_sound ? (int64_t)count : 0;
    return is_sound;
}

bool archive_find_tensor(const Archive *archive, const char *name, ArchivedTensor *tensor,
                         Error *error)
{
    const json_t *weight = json_object_get(archive->weights, name);
    const json_t *record = weight ? weight : json_object_get(archive->constants, name);
    const json_t *meta = json_object_get(record, "tensor_meta");
    *tensor = (ArchivedTensor){
        .entry = text_label("data/%s/%s", weight ? "weights" : "constants",
                            record_text(record, "path_name")),
        .format = format_of(record_integer(meta, "dtype")),
        .trains = json_is_true(json_object_get(meta, "requires_grad")),
        .rank = (int)smaller((int64_t)json_array_size(json_object_get(meta, "sizes")), INT_MAX),
    };
    const char *trouble = NULL;
    if (!record || !json_object_get(archive->entries, tensor->entry.text)) {
        trouble = "is missing from the archive";
    } else if (json_is_true(json_object_get(record, "use_pickle"))) {
        trouble = "is stored as a pickle, as a quantised one or a subclass is";
    } else if (text_equal(record_text(json_object_get(meta, "device"), "type"), "meta")) {
        trouble = "has no values, since the model was on the meta device";
    } else if (tensor->format.bytes == 0) {
        trouble = "holds complex or quantised numbers";
    } else if (tensor->rank > MAX_RANK) {
        trouble = "has more than four axes, as in a three-dimensional convolution";
    } else if (!read_extent(meta, record_integer(archive->entries, tensor->entry.text), tensor)) {
        trouble = "is empty, or has sizes that its bytes do not hold";
    }
    return !trouble || error_input(error, "tensor '%.200s' %s", text_shown(name).text, trouble);
}

static void convert(const TensorRequest *request, const uint8_t *bytes)
{
    const ArchivedTensor *tensor = request->tensor;
    int64_t indices[MAX_RANK] = {0};
    int64_t place = tensor->offset;
    for (int64_t i = 0; i < tensor->count; i++) {
        request->values[parameter_position(request->parameter, i)] =
            (float)element_read(tensor->format, bytes, place);
        int axis = tensor->rank - 1;
        for (; axis >= 0 && ++indices[axis] == tensor->sizes[axis]; axis--) {
            place -= (tensor->sizes[axis] - 1) * tensor->strides[axis];
            indices[axis] = 0;
        }
        place += axis >= 0 ? tensor->strides[axis] : 0;
    }
}

typedef struct {
    const TensorRequest *requests;
    json_t *by_entry; /* lists of places among the requests */
} Reading;

static bool take_tensors(void *taker, const char *name, char *bytes, size_t size, Error *error)
{
    (void)size;
    (void)error;
    const Reading *reading = taker;
    size_t index = 0;
    const json_t *place = NULL;
    json_array_foreach (json_object_get(reading->by_entry, name), index, place) {
        convert(&reading->requests[json_integer_value(place)], (const uint8_t *)bytes);
    }
    return true;
}

bool archive_read_tensors(const Archive *archive, const TensorRequest *requests, int count,
                          Error *error)
{
    Reading reading = {requests, json_object()};
    for (int i = 0; i < count; i++) {
        const char *entry = requests[i].tensor->entry.text;
        if (!json_object_get(reading.by_entry, entry)) {
            json_object_set_new(reading.by_entry, entry, json_array());
        }
        json_array_append_new(json_object_get(reading.by_entry, entry), json_integer(i));
    }
    bool read = count == 0 ||
                archive_read_entries(archive, reading.by_entry, take_tensors, &reading, error);
    json_decref(reading.by_entry);
    return read || error_within(error, "%s", archive->path.text);
}

/* Turns arrays of any element type and order into samples. An array that is already laid out as
 * nntui wants is used where it lies, which for a mapped file means that it is never copied. */
#include "data/loader.h"

#include <string.h>

enum {
    STRETCH_VALUES = 16 << 20 /* read between two reports of progress */
};

typedef enum {
    LAYOUT_AUTO,
    LAYOUT_CHANNELS_FIRST,
    LAYOUT_CHANNELS_LAST,
    LAYOUT_GREY,
    LAYOUT_SEQUENCE,
    LAYOUT_VECTOR,
} ArrayLayout;

static const char *const layout_names[] = {"auto",     "nchw",   "nhwc", "grey",
                                           "sequence", "vector", NULL};

int64_t array_bytes(const Array *array)
{
    int64_t bytes = array->format.bytes;
    for (int axis = 0; axis < array->rank; axis++) {
        if (array->dimensions[axis] < 0 ||
            __builtin_mul_overflow(bytes, array->dimensions[axis], &bytes)) {
            return -1;
        }
    }
    return bytes;
}

static double array_value(const Array *array, int64_t sample, const int64_t *indices)
{
    int64_t at = 0;
    if (array->fortran_order) {
        for (int axis = array->rank - 1; axis > 0; axis--) {
            at = at * array->dimensions[axis] + indices[axis - 1];
        }
        at = at * array->dimensions[0] + sample;
    } else {
        at = sample;
        for (int axis = 1; axis < array->rank; axis++) {
            at = at * array->dimensions[axis] + indices[axis - 1];
        }
    }
    return element_read(array->format, array->data, at);
}

int64_t array_row_of(const Array *array, int64_t at)
{
    int64_t rows = array->dimensions[0];
    return array->fortran_order ? at % rows
                                : at / (array_bytes(array) / array->format.bytes / rows);
}

bool array_is_whole(const Array *array)
{
    return array->format.kind == ELEMENT_UNSIGNED || array->format.kind == ELEMENT_SIGNED;
}

bool array_holds_pixels(const Array *array)
{
    return array->format.kind == ELEMENT_UNSIGNED && array->format.bytes == 1 && !array->boolean;
}

static bool can_be_channels(int64_t size)
{
    return size == 1 || size == 3 || size == 4;
}

static bool size_fits(int64_t size, int64_t wanted)
{
    return wanted == 0 || size == wanted;
}

bool array_has_channels_last(const Array *array, Shape image, bool if_both_fit)
{
    const int64_t *sizes = array->dimensions;
    bool fits_first = size_fits(sizes[1], image.channels) && size_fits(sizes[2], image.height) &&
                      size_fits(sizes[3], image.width);
    bool fits_last = size_fits(sizes[3], image.channels) && size_fits(sizes[1], image.height) &&
                     size_fits(sizes[2], image.width);
    bool says_nothing = image.channels == 0 && image.height == 0 && image.width == 0;
    if (says_nothing || (!fits_first && !fits_last)) {
        return can_be_channels(sizes[3]) && !can_be_channels(sizes[1]);
    }
    return fits_first && fits_last ? if_both_fit : fits_last;
}

static int wanted_size(const InputRequest *input, int axis)
{
    return (int)clamped(input->sizes[axis], 0, MAX_TENSOR_ELEMENTS);
}

static ArrayLayout guess_layout(const Array *array, const InputRequest *input)
{
    int64_t values = array_bytes(array) / array->format.bytes / larger(array->dimensions[0], 1);
    if (array->rank < 3 || (input->rank == 1 && input->sizes[0] == values)) {
        return LAYOUT_VECTOR;
    }
    if (array->rank == 3) {
        bool is_image = input->rank == 3 || (input->rank != 2 && array_holds_pixels(array));
        return is_image ? LAYOUT_GREY : LAYOUT_SEQUENCE;
    }
    Shape image = input->rank == 3 ? shape_image(wanted_size(input, 1), wanted_size(input, 2),
                                                 wanted_size(input, 0))
                                   : shape_image(0, 0, 0);
    return array_has_channels_last(array, image, false) ? LAYOUT_CHANNELS_LAST
                                                        : LAYOUT_CHANNELS_FIRST;
}

static bool find_shape(Loader *loader, const Array *array, ArrayLayout layout, Shape *shape)
{
    const int64_t *sizes = array->dimensions;
    if (array_bytes(array) == 0) {
        return error_input(loader->error, "%s is empty", array->name);
    }
    int64_t values = array_bytes(array) / array->format.bytes / sizes[0];
    if (values > MAX_TENSOR_ELEMENTS) {
        return error_input(loader->error, "%s has more than %s values in a sample", array->name,
                           text_count(MAX_TENSOR_ELEMENTS).text);
    }
    int wanted_rank = layout <= LAYOUT_CHANNELS_LAST ? 4 : 3;
    if (array->rank > 4 || (layout != LAYOUT_VECTOR && array->rank != wanted_rank)) {
        return error_input(
            loader->error, "%s has %d axes, but %s", array->name, array->rank,
            array->rank > 4
                ? "inputs may have at most 4"
                : text_label("layout '%s' has %d", layout_names[layout], wanted_rank).text);
    }

    switch (layout) {
    case LAYOUT_CHANNELS_FIRST:
        *shape = shape_image((int)sizes[2], (int)sizes[3], (int)sizes[1]);
        break;
    case LAYOUT_CHANNELS_LAST:
        *shape = shape_image((int)sizes[1], (int)sizes[2], (int)sizes[3]);
        break;
    case LAYOUT_GREY:
        *shape = shape_image((int)sizes[1], (int)sizes[2], 1);
        break;
    case LAYOUT_SEQUENCE:
        *shape = shape_sequence((int)sizes[1], (int)sizes[2]);
        break;
    default:
        *shape = shape_vector((int)values);
    }
    return true;
}

/* An array on its way to becoming a column. */
typedef struct {
    const Array *array;
    Shape shape;
    bool planar;   /* the array is; what it is converted to has channels last */
    bool to_bytes; /* or to floats */
    void *values;  /* which may be the array's own */
} Conversion;

/* Reads one sample in the array's own order, and writes it with channels last. */
static void convert_sample(const Conversion *conversion, int64_t sample)
{
    const Array *array = conversion->array;
    Shape shape = conversion->shape;
    int64_t indices[MAX_ARRAY_RANK] = {0};
    for (int64_t i = 0; i < shape_size(shape); i++) {
        double value = array_value(array, sample, indices);
        int64_t at =
            sample * shape_size(shape) +
            (conversion->planar ? i % shape_rows(shape) * shape.channels + i / shape_rows(shape)
                                : i);
        if (conversion->to_bytes) {
            ((uint8_t *)conversion->values)[at] = (uint8_t)value;
        } else {
            ((float *)conversion->values)[at] = (float)value;
        }
        for (int axis = array->rank - 1; axis > 0 && ++indices[axis - 1] == array->dimensions[axis];
             axis--) {
            indices[axis - 1] = 0;
        }
    }
}

static void convert_samples(const Conversion *conversion, int64_t first, int64_t end)
{
#pragma omp parallel for
    for (int64_t sample = first; sample < end; sample++) {
        convert_sample(conversion, sample);
    }
}

static bool check_finite(Loader *loader, const Conversion *conversion, int64_t first, int64_t end)
{
    const float *values = conversion->values;
    int64_t size = shape_size(conversion->shape);
    int64_t first_bad = end;
#pragma omp parallel for reduction(min : first_bad)
    for (int64_t sample = first; sample < end; sample++) {
        float zero_unless_bad = 0;
#pragma omp simd reduction(+ : zero_unless_bad)
        for (int64_t i = 0; i < size; i++) {
            zero_unless_bad += values[sample * size + i] * 0;
        }
        first_bad = isnan(zero_unless_bad) ? smaller(first_bad, sample) : first_bad;
    }
    return first_bad == end ||
           error_input(loader->error, "%s holds NaN or infinity in row %lld (counting from 0)",
                       conversion->array->name, (long long)first_bad);
}

/* Converts the samples unless they lie in the array itself, and checks those that are floats. */
static bool read_samples(Loader *loader, const Conversion *conversion)
{
    int64_t count = conversion->array->dimensions[0];
    int64_t stretch = divide_up(STRETCH_VALUES, larger(shape_size(conversion->shape), 1));
    for (int64_t first = 0; first < count; first += stretch) {
        int64_t end = smaller(first + stretch, count);
        if (conversion->values != conversion->array->data) {
            convert_samples(conversion, first, end);
        }
        if ((!conversion->to_bytes && !check_finite(loader, conversion, first, end)) ||
            !loader_progress(loader, "reading", (double)end / (double)count)) {
            return false;
        }
    }
    return true;
}

static double converted_bytes(const Conversion *conversion)
{
    return (double)conversion->array->dimensions[0] * (double)shape_size(conversion->shape) *
           (double)(conversion->to_bytes ? sizeof(uint8_t) : sizeof(float));
}

/* Afterwards the array's own values are gone. NULL if it fails. */
static void *convert(Loader *loader, Conversion conversion)
{
    conversion.values = loader_allocate_paged(loader, converted_bytes(&conversion));
    if (!conversion.values || !read_samples(loader, &conversion)) {
        return NULL;
    }
    loader_release(loader, conversion.array->data);
    return conversion.values;
}

float *loader_copy_floats(Loader *loader, const Array *array, Shape shape, bool planar)
{
    return convert(loader, (Conversion){array, shape, planar, .to_bytes = false});
}

/* Rows take the `sample_shape`. An earlier run's is passed over for samples that have their own. */
static bool shape_rows_of(Loader *loader, const Array *array, ArrayLayout *layout, Shape *shape)
{
    if (!*loader->options.sample_shape || (array->rank > 2 && loader->request->preparation)) {
        return true;
    }
    if (array->rank > 2) {
        return error_input(loader->error, "'sample_shape' is for flat rows, but %s has %d axes",
                           array->name, array->rank);
    }
    bool shaped = loader_shape_samples(loader, shape_size(*shape), array->name, shape);
    *layout = shape->kind == SHAPE_IMAGE ? LAYOUT_CHANNELS_FIRST : *layout;
    return shaped;
}

/* Where it can, it leaves the values in the array. */
static bool store_input(Loader *loader, Conversion conversion, StoredValues *stored)
{
    const Array *array = conversion.array;
    *stored =
        (StoredValues){array->data, shape_size(conversion.shape), .bytes = conversion.to_bytes};
    if (!array->data) {
        return true; /* an outline */
    }

    bool is_float = array->format.kind == ELEMENT_FLOAT && array->format.bytes == sizeof(float) &&
                    !array->format.big_endian && (uintptr_t)array->data % sizeof(float) == 0;
    bool usable = (stored->bytes || is_float) && !array->fortran_order;
    if (usable &&
        (!conversion.planar || dataset_is_too_large_to_hold(converted_bytes(&conversion)))) {
        stored->planar = conversion.planar;
        conversion.values = (void *)array->data;
        return stored->bytes || read_samples(loader, &conversion);
    }
    stored->values = convert(loader, conversion);
    return stored->values != NULL;
}

static bool check_count(Loader *loader, const ArraySet *set, int index)
{
    const Array *array = &set->inputs[index];
    const Array *first = &set->inputs[0];
    return array->dimensions[0] == first->dimensions[0] ||
           error_input(loader->error, "%s has %s rows, but %s has %s", array->name,
                       text_count(array->dimensions[0]).text, first->name,
                       text_count(first->dimensions[0]).text);
}

static bool take_input(Loader *loader, const ArraySet sets[PART_COUNT], int index,
                       ArrayLayout layout)
{
    Dataset *dataset = loader->dataset;
    bool is_whole = loader->inputs.items[index].is_whole;
    TaskInput input = {.ids = 0};
    if (is_whole && !loader_check_whole(loader, sets, index, &input.ids)) {
        return false;
    }

    for (int part = 0; part < PART_COUNT && sets[part].inputs[index].rank > 0; part++) {
        const Array *array = &sets[part].inputs[index];
        ArrayLayout own_layout = layout;
        Shape shape;
        if (!check_count(loader, &sets[part], index) ||
            !find_shape(loader, array, layout, &shape) ||
            (index == 0 && !shape_rows_of(loader, array, &own_layout, &shape))) {
            return false;
        }
        input.shape = part == PART_TRAIN ? shape : input.shape;
        if (!shape_equal(shape, input.shape)) {
            return error_input(loader->error, "%s has samples of %s, but %s has %s", array->name,
                               shape_label(shape).text, sets[PART_TRAIN].inputs[index].name,
                               shape_label(input.shape).text);
        }
        Conversion conversion = {
            array, shape, .planar = own_layout == LAYOUT_CHANNELS_FIRST && shape.channels > 1,
            .to_bytes = array_holds_pixels(array) || (is_whole && array->boolean)};
        dataset->parts[part].count = array->dimensions[0];
        if (!store_input(loader, conversion, &dataset->parts[part].inputs[index])) {
            return false;
        }
    }
    task_set_input(&dataset->task, index, input);
    return true;
}

/* The YAML's or an earlier run's `layout` is the first input's. */
static bool choose_layouts(Loader *loader, const ArraySet *set, ArrayLayout layouts[MAX_INPUTS])
{
    int stated = (int)larger(
        text_find_name(layout_names, record_text(loader->request->preparation, "layout")), 0);
    if (!yaml_choice(yaml_get(loader->yaml, "layout"), "layout", layout_names, &stated,
                     loader->error)) {
        return false;
    }
    record_set_text(loader->dataset->preparation, "layout", layout_names[stated]);
    for (int i = 0; i < loader->inputs.count; i++) {
        layouts[i] = i == 0 && stated != LAYOUT_AUTO
                         ? (ArrayLayout)stated
                         : guess_layout(&set->inputs[i], &loader->inputs.items[i]);
    }
    return true;
}

bool loader_take_arrays(Loader *loader, const ArraySet sets[PART_COUNT], bool labelled)
{
    Dataset *dataset = loader->dataset;
    ArrayLayout layouts[MAX_INPUTS] = {LAYOUT_AUTO};
    if (!choose_layouts(loader, &sets[PART_TRAIN], layouts)) {
        return false;
    }
    dataset->task.further_count = loader->inputs.count - 1;
    for (int i = 0; i < loader->inputs.count; i++) {
        TEXT_COPY(dataset->task.names[i], loader->inputs.items[i].name);
        if (!take_input(loader, sets, i, layouts[i])) {
            return false;
        }
    }
    return loader_scale_pixels(loader, loader->request->images) &&
           loader_take_targets(loader, sets, labelled, layouts[0] == LAYOUT_CHANNELS_LAST);
}

/* Loads a synthetic dataset by drawing its samples. */
#include "data/generators.h"
#include "data/loader.h"

enum {
    MAX_GENERATORS = 16,
    MAX_SIDE = 100000,
    PROGRESS_BYTES = 32 << 20,
};

#define MAX_VALUES 1e15

static const Generator *choose_generator(Loader *loader)
{
    const char *names[MAX_GENERATORS + 1] = {0};
    for (int i = 0; i < generator_count; i++) {
        names[i] = generators[i].name;
    }
    int chosen = -1;
    if (!yaml_choice(yaml_get(loader->yaml, "generator"), "generator", names, &chosen,
                     loader->error)) {
        return NULL;
    }
    if (chosen < 0) {
        error_set(loader->error, ERROR_INPUT, "%s needs 'generator'", loader->dataset->name);
    }
    return chosen < 0 ? NULL : &generators[chosen];
}

static bool read_shape(Loader *loader, const Generator *generator, Task *task)
{
    const YamlNode *node = yaml_get(loader->yaml, "shape");
    if (!node) {
        return true;
    }
    ShapeKind kind = task->input.kind;
    int rank = kind == SHAPE_IMAGE ? 3 : kind == SHAPE_SEQUENCE ? 2 : 1;
    if (node->kind != YAML_LIST || node->count != rank) {
        return yaml_error(loader->error, node, "'shape' must be a list like %s",
                          shape_label(task->input).text);
    }

    int sizes[3] = {0};
    for (int i = 0; i < rank; i++) {
        int low = i == (kind == SHAPE_SEQUENCE) ? generator->min_channels : 1;
        if (!yaml_integer(node->entries[i].value, "shape", low, MAX_SIDE, &sizes[i],
                          loader->error)) {
            return false;
        }
    }
    if (kind == SHAPE_SEQUENCE) {
        task->input = shape_sequence(sizes[0], sizes[1]);
        task->target.height = sizes[0];
    } else {
        task->input = kind == SHAPE_IMAGE ? shape_image(sizes[1], sizes[2], sizes[0])
                                          : shape_vector(sizes[0]);
    }
    if (task->target.kind == SHAPE_IMAGE) {
        task->target = shape_image(sizes[1], sizes[2], 1);
    }
    return shape_within_limit(task->input) ||
           yaml_error(loader->error, node, "'shape' has more than %s values",
                      text_count(MAX_TENSOR_ELEMENTS).text);
}

static float *draw_directions(Loader *loader, uint32_t key)
{
    Shape input = loader->dataset->task.input;
    int count = GENERATOR_DIRECTIONS * input.channels;
    float *directions = memory_new((size_t)count, sizeof(float));
    for (int i = 0; i < count; i++) {
        directions[i] = random_normal(key, (uint32_t)i) / sqrtf((float)input.channels);
    }
    return directions;
}

static bool draw_part(Loader *loader, const Generator *generator, uint32_t seed, Part part)
{
    Samples *samples = &loader->dataset->parts[part];
    size_t sample_bytes =
        (size_t)samples->inputs[0].stride * stored_element_bytes(&samples->inputs[0]);
    char *inputs = loader_allocate(loader, (double)samples->count * (double)sample_bytes);
    float *targets = inputs ? loader_allocate(loader, (double)samples_target_bytes(samples)) : NULL;
    samples->inputs[0].values = inputs;
    samples->targets = targets;

    float *directions = draw_directions(loader, random_key(seed, STREAM_DATA, PART_COUNT));
    uint32_t key = random_key(seed, STREAM_DATA, part);
    int64_t chunk = divide_up(PROGRESS_BYTES, larger((int64_t)sample_bytes, 1));
    bool going = targets != NULL;
    for (int64_t first = 0; going && first < samples->count; first += chunk) {
        int64_t end = smaller(first + chunk, samples->count);
#pragma omp parallel for
        for (int64_t i = first; i < end; i++) {
            Draw draw = {&samples->task, random_bits(key, (uint32_t)i),
                         inputs + (size_t)i * sample_bytes,
                         targets + i * shape_size(samples->task.target), directions};
            generator->draw(&draw);
        }
        going = loader_progress(loader, "generating", (double)end / (double)samples->count);
    }
    free(directions);
    return going;
}

static bool read_generated(Loader *loader)
{
    Dataset *dataset = loader->dataset;
    const Generator *generator = choose_generator(loader);
    if (!generator) {
        return false;
    }
    dataset->synthetic = true;
    dataset->task = generator->task;

    int counts[PART_COUNT] = {1000, 0};
    int seed = 0;
    const YamlNode *yaml = loader->yaml;
    if (!read_shape(loader, generator, &dataset->task) ||
        !yaml_integer(yaml_get(yaml, "samples"), "samples", 1, MAX_SAMPLES, &counts[PART_TRAIN],
                      loader->error) ||
        !yaml_integer(yaml_get(yaml, "held_out"), "held_out", 0, MAX_SAMPLES,
                      &counts[PART_HELD_OUT], loader->error) ||
        !yaml_integer(yaml_get(yaml, "seed"), "seed", 0, INT32_MAX, &seed, loader->error)) {
        return false;
    }

    for (int part = 0; part < PART_COUNT; part++) {
        if ((double)counts[part] * (double)shape_size(dataset->task.input) > MAX_VALUES) {
            return yaml_error(loader->error, yaml, "a dataset may have at most %g values",
                              MAX_VALUES);
        }
        StoredValues stored = {.stride = shape_size(dataset->task.input),
                               .bytes = generator->bytes};
        dataset->parts[part] = (Samples){{stored}, .count = counts[part], .task = dataset->task};
        if (!loader->request->outline_only && counts[part] > 0 &&
            !draw_part(loader, generator, (uint32_t)seed, (Part)part)) {
            return false;
        }
    }
    return loader_scale_pixels(loader, NULL);
}

const Format format_generated = {"generated", NULL, read_generated};

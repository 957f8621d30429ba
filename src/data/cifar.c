/* CIFAR-10's binary version: records of one label byte and three planes of 32x32 pixels. */
#include "data/loader.h"

#include <string.h>

enum {
    SIDE = 32,
    PLANE = SIDE * SIDE,
    CHANNELS = 3,
    RECORD_BYTES = 1 + CHANNELS * PLANE,
    CLASSES = 10,
    TRAINING_FILES = 5,
};

/* The archive unpacks into a folder of its own. */
static Path batches_folder(const char *path)
{
    Path inner = path_join(path, "cifar-10-batches-bin");
    return file_is_folder(inner.text) ? inner : path_format("%s", path);
}

/* The Python version: its archive, its folder or one of its batches. */
static bool is_pickled(const char *path)
{
    const char *name = path_name(path);
    if (file_is_folder(path)) {
        return file_exists(path_join(path, "data_batch_1").text) &&
               !file_exists(path_join(batches_folder(path).text, "data_batch_1.bin").text);
    }
    bool is_batch = text_starts_with(name, "data_batch_") || text_equal(name, "test_batch");
    return file_exists(path) &&
           ((is_batch && !strchr(name, '.')) || text_equal(name, "cifar-10-python.tar.gz"));
}

static bool recognises(const char *path)
{
    if (is_pickled(path)) {
        return true; /* so as to say what it is */
    }
    if (file_is_folder(path)) {
        return file_exists(path_join(batches_folder(path).text, "data_batch_1.bin").text);
    }
    return file_exists(path) && text_has_suffix(path, ".bin");
}

static bool copy_records(Loader *loader, const char *path, MappedFile file, Samples *samples)
{
    for (size_t record = 0; record < file.size / RECORD_BYTES; record++, samples->count++) {
        const uint8_t *from = file.data + record * RECORD_BYTES;
        if (from[0] >= CLASSES) {
            return error_input(loader->error,
                               "%s has the label %d in row %zu (counting from 0), but "
                               "CIFAR-10's are 0 to 9",
                               path, from[0], record);
        }
        ((float *)samples->targets)[samples->count] = from[0];

        uint8_t *to =
            (uint8_t *)samples->inputs[0].values + samples->count * samples->inputs[0].stride;
        for (int pixel = 0; pixel < PLANE && !loader->request->outline_only; pixel++) {
            for (int channel = 0; channel < CHANNELS; channel++) {
                *to++ = from[1 + channel * PLANE + pixel];
            }
        }
    }
    return true;
}

static bool read_part(Loader *loader, const Path *paths, int count, Samples *samples)
{
    MappedFile files[TRAINING_FILES];
    size_t records = 0;
    for (int i = 0; i < count; i++) {
        if (!loader_map(loader, paths[i].text, &files[i])) {
            return false;
        }
        if (files[i].size == 0 || files[i].size % RECORD_BYTES != 0) {
            return error_input(loader->error,
                               "%s is truncated or not CIFAR-10: %s bytes are no whole "
                               "number of 3,073-byte records",
                               paths[i].text, text_count((int64_t)files[i].size).text);
        }
        records += files[i].size / RECORD_BYTES;
    }

    void *pixels = loader_allocate(loader, (double)records * CHANNELS * PLANE);
    *samples = (Samples){.inputs = {{pixels, CHANNELS * PLANE, .bytes = true}}};
    samples->targets = pixels ? loader_allocate(loader, (double)records * sizeof(float)) : NULL;
    for (int i = 0; samples->targets && i < count; i++) {
        if (!loader_progress(loader, "reading", (double)i / count) ||
            !copy_records(loader, paths[i].text, files[i], samples)) {
            return false;
        }
        loader_release(loader, files[i].data);
    }
    return samples->targets != NULL;
}

static bool read_cifar(Loader *loader)
{
    if (is_pickled(loader->path.text)) {
        return error_input(loader->error,
                           "%s is CIFAR-10's Python version, which is pickled, and nntui never "
                           "unpickles; get the binary version with 'nntui fetch cifar10'",
                           loader->path.text);
    }
    Dataset *dataset = loader->dataset;
    dataset->task = (Task){shape_image(SIDE, SIDE, CHANNELS), shape_vector(1), .classes = CLASSES};

    Path training[TRAINING_FILES] = {loader->path};
    Path test = loader->held_out_path;
    int count = 1;
    if (file_is_folder(loader->path.text)) {
        Path folder = batches_folder(loader->path.text);
        for (int i = 0; i < TRAINING_FILES; i++) {
            training[i] = path_format("%s/data_batch_%d.bin", folder.text, i + 1);
            count = file_exists(training[i].text) ? i + 1 : count;
        }
        Path own_test = path_join(folder.text, "test_batch.bin");
        test = !*test.text && file_exists(own_test.text) ? own_test : test;
        if (count < TRAINING_FILES) {
            loader_notice(loader, "%s has only %d of CIFAR-10's five training files", folder.text,
                          count);
        }
    }
    return read_part(loader, training, count, &dataset->parts[PART_TRAIN]) &&
           (!*test.text || read_part(loader, &test, 1, &dataset->parts[PART_HELD_OUT])) &&
           loader_scale_pixels(loader, loader->request->images);
}

const Format format_cifar = {"cifar10", recognises, read_cifar};

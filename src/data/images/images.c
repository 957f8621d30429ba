/* Folders of images: one subfolder for each class, directly or under train/ and val/. */
#include "data/images/cache.h"
#include "data/images/fit.h"
#include "data/images/folders.h"

enum {
    DEFAULT_SIDE = 64, /* unless the images are smaller */
    MAX_FOLDERS_SAMPLED = 50,
};

static bool recognises(const char *path)
{
    if (!file_is_folder(path)) {
        return name_is_of_picture(path) && file_exists(path);
    }
    Path folder = image_rules_newest.training_folder(path);
    Listing classes = folder_list_folders(folder.text);
    int with_images = 0;
    for (int i = 0; i < smaller(classes.count, MAX_FOLDERS_SAMPLED) && with_images < 2; i++) {
        with_images += folder_holds_pictures(path_join(folder.text, classes.names[i]).text);
    }
    listing_free(&classes);
    return with_images >= 2;
}

static const ImageRules *choose_rules(Loader *loader)
{
    int64_t number = loader_image_rules(loader);
    if (number == FIRST_IMAGE_RULES) {
        loader_notice(loader,
                      "this run reads images as the version that began it did: JPEG and PNG only, "
                      "not turned upright, and not scaled as torchvision scales them");
        return &image_rules_first;
    }
    if (number != NEWEST_IMAGE_RULES) {
        error_set(loader->error, ERROR_INPUT,
                  "the run reads images by rules number %lld, which this version does not have",
                  (long long)number);
        return NULL;
    }
    return &image_rules_newest;
}

static bool choose_side(Loader *loader, const PictureFiles *files, int *side)
{
    *side =
        (int)clamped(record_integer(loader->request->preparation, "image_size"), 0, MAX_IMAGE_SIZE);
    *side = *side ? *side : (int)loader->options.image_size;
    if (*side == 0 && !yaml_integer(yaml_get(loader->request->images, "size"), "size", 1,
                                    MAX_IMAGE_SIZE, side, loader->error)) {
        return false;
    }
    *side = *side ? *side : fit_side(loader);
    for (int i = 0; *side == 0 && i < files->count; i++) {
        *side = (int)smaller(picture_shorter_side(files->paths[i]), DEFAULT_SIDE);
    }
    *side = *side ? *side : DEFAULT_SIDE;
    record_set_integer(loader->dataset->preparation, "image_size", *side);
    return true;
}

static bool load_part(Loader *loader, const ImageJob *job, Samples *samples)
{
    Dataset *dataset = loader->dataset;
    const PictureFiles *files = job->files;
    if (files->count == 0) {
        return error_input(loader->error, "%s holds no %s images%s", files->folder.text,
                           job->rules->formats,
                           dataset->row_names ? "" : " in subfolders named for the classes");
    }
    DecodedImages images = {0};
    float *targets = loader_allocate(loader, (double)files->count * sizeof(float));
    if (!targets || (!loader->request->outline_only && !image_cache_open(loader, job, &images))) {
        return false;
    }

    *samples =
        (Samples){.task = dataset->task,
                  .inputs = {{images.pixels, shape_size(dataset->task.input), .bytes = true}},
                  .targets = targets};
    for (int i = 0; i < files->count; i++) {
        bool usable = !images.states || images.states[i] != IMAGE_BROKEN;
        targets[samples->count] = (float)files->labels[i];
        samples->count += usable;
        if (dataset->row_names) {
            json_t *name = record_make_text(picture_files_name(files, files->paths[i]));
            json_array_append_new(dataset->row_names, json_pack("[ob]", name, usable));
        }
    }
    Shape shape = dataset->task.input;
    Label cut = shape.height != shape.width
                    ? text_label(", cut to %d x %d", shape.height, shape.width)
                    : (Label){""};
    loader_report(loader, "%s: %s images, resized to %d x %d%s%s", files->folder.text,
                  text_count(samples->count).text, job->side, job->side, cut.text,
                  shape.channels == 1 ? ", made grey" : "");
    return fit_pictures(loader, job->side, samples);
}

static void report_emptied_classes(Loader *loader)
{
    const Dataset *dataset = loader->dataset;
    Subset all = {.part = PART_TRAIN, .count = (uint32_t)dataset->parts[PART_TRAIN].count};
    int64_t *counts = dataset_count_classes(dataset, all);
    for (int label = 0; label < dataset->task.classes; label++) {
        if (counts[label] == 0) {
            loader_notice(loader, "the class '%s' has no usable image to train on",
                          dataset_class_name(dataset, label));
        }
    }
    free(counts);
}

static bool load_parts(Loader *loader, const ImageRules *rules, PictureFiles parts[PART_COUNT])
{
    Dataset *dataset = loader->dataset;
    const json_t *earlier = json_object_get(loader->request->preparation, "classes");
    json_t *classes = json_is_array(earlier) ? json_deep_copy(earlier) : json_array();
    json_object_set_new(dataset->preparation, "classes", classes);
    dataset->row_names = loader->request->for_prediction ? json_array() : NULL;

    int side = 0;
    if (!gather_pictures(loader, rules, classes, parts) ||
        !choose_side(loader, &parts[PART_TRAIN], &side)) {
        return false;
    }
    dataset->task =
        (Task){fit_shape(loader, side), shape_vector(1), .classes = (int)json_array_size(classes)};
    for (int part = 0; part < PART_COUNT && *parts[part].folder.text; part++) {
        ImageJob job = {rules, &parts[part], side, .needs_some = part == PART_TRAIN};
        if (!load_part(loader, &job, &dataset->parts[part])) {
            return false;
        }
    }
    if (!loader->request->preparation && !loader->request->for_prediction) {
        report_emptied_classes(loader);
    }
    return true;
}

static bool read_images(Loader *loader)
{
    const ImageRules *rules = choose_rules(loader);
    PictureFiles parts[PART_COUNT] = {0};
    bool read = rules && load_parts(loader, rules, parts);
    for (int part = 0; part < PART_COUNT; part++) {
        picture_files_free(&parts[part]);
    }
    return read && loader_scale_pixels(loader, loader->request->images);
}

const Format format_images = {"images", recognises, read_images};

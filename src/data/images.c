/* Folders of images: one subfolder for each class, directly or under train/ and val/. */
#include "data/image_cache.h"
#include "data/picture.h"

#include <string.h>

enum {
    MAX_FOLDER_DEPTH = 8,
    DEFAULT_SIDE = 64, /* unless the images are smaller */
};

typedef struct {
    Path folder;
    char **paths;
    int *labels;
    int count;
    int label_count;
    int strays;
} Found;

static bool is_image_name(const char *name)
{
    return text_has_suffix(name, ".jpg") || text_has_suffix(name, ".jpeg") ||
           text_has_suffix(name, ".png");
}

static bool is_clutter(const char *name)
{
    return text_equal(name, "__MACOSX") || text_equal(name, "__pycache__");
}

static Path subfolder(const char *folder, const char *const *names)
{
    Path found = {""};
    Listing listing;
    Error ignored;
    file_list(&listing, folder, &ignored);
    for (; *names && !*found.text; names++) {
        for (int i = 0; i < listing.count; i++) {
            Path path = path_join(folder, listing.names[i]);
            found = text_same_name(listing.names[i], *names) && file_is_folder(path.text) ? path
                                                                                          : found;
        }
    }
    listing_free(&listing);
    return found;
}

static Path training_folder(const char *folder)
{
    Path inner = subfolder(folder, (const char *[]){"train", "training", NULL});
    bool holds_images =
        *inner.text &&
        *loader_find_file(inner.text, (const char *[]){".jpg|.jpeg|.png", NULL}).text;
    return *inner.text && !holds_images ? inner : path_format("%s", folder);
}

static bool recognises(const char *path)
{
    if (!file_is_folder(path)) {
        return is_image_name(path) && file_exists(path);
    }
    Path folder = training_folder(path);
    Listing listing;
    Error ignored;
    file_list(&listing, folder.text, &ignored);
    int with_images = 0;
    for (int i = 0; i < smaller(listing.count, 50) && with_images < 2; i++) {
        Path inner = path_join(folder.text, listing.names[i]);
        with_images +=
            *loader_find_file(inner.text, (const char *[]){".jpg|.jpeg|.png", NULL}).text != '\0';
    }
    listing_free(&listing);
    return with_images >= 2;
}

static bool gather(Loader *loader, Found *found, const char *path, int label, int depth)
{
    if (!file_is_folder(path)) {
        found->strays += !is_image_name(path);
        if (is_image_name(path)) {
            *APPEND(found->paths, found->count) = memory_copy_text(path);
            *APPEND(found->labels, found->label_count) = label;
        }
        return true;
    }
    if (depth > MAX_FOLDER_DEPTH) {
        return error_input(loader->error, "%s is more than %d folders deep", path,
                           MAX_FOLDER_DEPTH);
    }
    Listing listing;
    bool going = file_list(&listing, path, loader->error) && loader_progress(loader, "listing", 0);
    for (int i = 0; going && i < listing.count; i++) {
        going = is_clutter(listing.names[i]) ||
                gather(loader, found, path_join(path, listing.names[i]).text, label, depth + 1);
    }
    listing_free(&listing);
    return going;
}

static int find_class(const json_t *classes, const char *name)
{
    json_t *wanted = record_make_text(name);
    int position = -1;
    for (size_t i = 0; i < json_array_size(classes); i++) {
        const char *known = json_string_value(json_array_get(classes, i));
        if (known && (text_equal(known, json_string_value(wanted)) ||
                      (position < 0 && strcasecmp(known, name) == 0))) {
            position = (int)i;
        }
    }
    json_decref(wanted);
    return position;
}

/* With `defines`, each subfolder that holds images becomes a class; otherwise it must be one. */
static bool gather_classes(Loader *loader, Found *found, json_t *classes, bool defines)
{
    Listing listing;
    bool going = file_list(&listing, found->folder.text, loader->error);
    for (int i = 0; going && i < listing.count; i++) {
        Path path = path_join(found->folder.text, listing.names[i]);
        if (!file_is_folder(path.text) || is_clutter(listing.names[i])) {
            found->strays++;
            continue;
        }
        int before = found->count;
        int label = defines ? (int)json_array_size(classes) : find_class(classes, listing.names[i]);
        going = gather(loader, found, path.text, label, 1);
        if (going && found->count == before) {
            loader_notice(loader, "%s holds no JPEG or PNG images, so this empty class is left out",
                          path.text);
        } else if (going && defines) {
            json_array_append_new(classes, record_make_text(listing.names[i]));
        } else if (going && label < 0) {
            going = error_input(loader->error, "%s is a class that the training images do not have",
                                path.text);
        }
    }
    listing_free(&listing);
    return going &&
           (!defines || json_array_size(classes) >= 2 ||
            error_input(loader->error,
                        "%s is not a dataset: it needs IDX, CIFAR or .npy files, or a subfolder "
                        "of JPEG or PNG images for each of two or more classes",
                        found->folder.text));
}

static bool choose_side(Loader *loader, const Found *found, int *side)
{
    *side =
        (int)clamped(record_integer(loader->request->preparation, "image_size"), 0, MAX_IMAGE_SIZE);
    *side = *side ? *side : (int)loader->options.image_size;
    if (*side == 0 && !yaml_integer(yaml_get(loader->request->images, "size"), "size", 1,
                                    MAX_IMAGE_SIZE, side, loader->error)) {
        return false;
    }
    for (int i = 0; *side == 0 && i < found->count; i++) {
        *side = (int)smaller(picture_shorter_side(found->paths[i]), DEFAULT_SIDE);
    }
    *side = *side ? *side : DEFAULT_SIDE;
    record_set_integer(loader->dataset->preparation, "image_size", *side);
    return true;
}

static bool load_part(Loader *loader, const Found *found, int side, Samples *samples)
{
    Dataset *dataset = loader->dataset;
    if (found->count == 0) {
        return error_input(loader->error, "%s holds no JPEG or PNG images", found->folder.text);
    }
    DecodedImages images = {0};
    float *targets = loader_allocate(loader, (double)found->count * sizeof(float));
    if (!targets || (!loader->request->outline_only &&
                     !image_cache_open(loader, found->folder.text, found->paths, found->count, side,
                                       &images))) {
        return false;
    }

    *samples = (Samples){.inputs = images.pixels,
                         .targets = targets,
                         .stride = shape_size(dataset->task.input),
                         .bytes = true};
    for (int i = 0; i < found->count; i++) {
        bool usable = !images.usable || images.usable[i];
        targets[samples->count] = (float)found->labels[i];
        samples->count += usable;
        const char *inside = found->paths[i] + strlen(found->folder.text);
        if (dataset->row_names) {
            json_array_append_new(dataset->row_names,
                                  json_pack("[ob]",
                                            record_make_text(*inside ? inside + (*inside == '/')
                                                                     : path_name(found->paths[i])),
                                            usable));
        }
    }
    loader_report(loader, "%s: %s images, resized to %d x %d", found->folder.text,
                  text_count(samples->count).text, side, side);
    if (found->strays > 0) {
        loader_notice(loader, "%s: skipped %d file%s that %s no class's JPEG or PNG",
                      found->folder.text, found->strays, found->strays > 1 ? "s" : "",
                      found->strays > 1 ? "are" : "is");
    }
    return true;
}

static bool read_found(Loader *loader, Found found[PART_COUNT])
{
    Dataset *dataset = loader->dataset;
    const json_t *earlier = json_object_get(loader->request->preparation, "classes");
    json_t *classes = earlier ? json_deep_copy(earlier) : json_array();
    json_object_set_new(dataset->preparation, "classes", classes);

    if (loader->request->for_prediction) {
        dataset->row_names = json_array();
        found[PART_TRAIN].folder = loader->path;
        return gather(loader, &found[PART_TRAIN], loader->path.text, 0, 0);
    }
    if (!file_is_folder(loader->path.text)) {
        return error_input(loader->error,
                           "%s is one image; give a folder with a subfolder for each class",
                           loader->path.text);
    }
    found[PART_TRAIN].folder = training_folder(loader->path.text);
    found[PART_HELD_OUT].folder = loader->held_out_path;
    if (!*loader->held_out_path.text &&
        !text_equal(found[PART_TRAIN].folder.text, loader->path.text)) {
        found[PART_HELD_OUT].folder = subfolder(
            loader->path.text, (const char *[]){"val", "valid", "validation", "test", NULL});
    }
    return gather_classes(loader, &found[PART_TRAIN], classes, !earlier) &&
           (!*found[PART_HELD_OUT].folder.text ||
            gather_classes(loader, &found[PART_HELD_OUT], classes, false));
}

static bool read_images(Loader *loader)
{
    Dataset *dataset = loader->dataset;
    Found *found = memory_new(PART_COUNT, sizeof *found);
    int side = 0;
    bool read = read_found(loader, found) && choose_side(loader, &found[PART_TRAIN], &side);
    dataset->task = (Task){shape_image(side, side, PICTURE_CHANNELS), shape_vector(1),
                           (int)json_array_size(json_object_get(dataset->preparation, "classes"))};

    for (int part = 0; part < PART_COUNT; part++) {
        read = read && (!*found[part].folder.text ||
                        load_part(loader, &found[part], side, &dataset->parts[part]));
        listing_free(&(Listing){found[part].paths, found[part].count});
        free(found[part].labels);
    }
    free(found);
    return read && loader_scale_pixels(loader, loader->request->images);
}

const Format format_images = {"images", recognises, read_images};

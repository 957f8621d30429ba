/* Services for the readers. */
#include "data/loader.h"

#include <stdarg.h>
#include <string.h>

void *loader_allocate(Loader *loader, double bytes)
{
    Dataset *dataset = loader->dataset;
    Block *block = APPEND(dataset->blocks, dataset->block_count);
    return block_allocate(block, (size_t)fmin(bytes, LARGEST_BLOCK), dataset->name, loader->error)
               ? block->data
               : NULL;
}

void *loader_allocate_paged(Loader *loader, double bytes)
{
    if (!dataset_is_too_large_to_hold(bytes)) {
        return loader_allocate(loader, bytes);
    }
    MappedFile file;
    Path folder = path_cache_home();
    if (!file_map_scratch(&file, folder.text, (size_t)fmin(bytes, LARGEST_BLOCK), loader->error)) {
        error_within(loader->error, "%s needs %s, too much for memory or for the disk",
                     loader->dataset->name, text_bytes(bytes).text);
        return NULL;
    }
    *APPEND(loader->dataset->files, loader->dataset->file_count) = file;
    loader_notice(loader, "%s needs %s, too much to hold in memory, and is paged through %s",
                  loader->dataset->name, text_bytes(bytes).text, folder.text);
    return (void *)file.data;
}

void loader_release(Loader *loader, const void *data)
{
    Dataset *dataset = loader->dataset;
    for (int i = 0; i < dataset->block_count; i++) {
        const char *start = dataset->blocks[i].data;
        if (start && (const char *)data >= start &&
            (const char *)data <= start + dataset->blocks[i].bytes) {
            block_free(&dataset->blocks[i]);
        }
    }
    for (int i = 0; i < dataset->file_count; i++) {
        const uint8_t *start = dataset->files[i].data;
        if (start && (const uint8_t *)data >= start &&
            (const uint8_t *)data < start + dataset->files[i].size) {
            file_unmap(&dataset->files[i]);
        }
    }
}

bool loader_map(Loader *loader, const char *path, MappedFile *file)
{
    if (!file_map(file, path, loader->error)) {
        return false;
    }
    *APPEND(loader->dataset->files, loader->dataset->file_count) = *file;
    return true;
}

bool loader_progress(Loader *loader, const char *activity, double share)
{
    Phrase text;
    TEXT_FORMAT(text.text, "%s %s", activity, loader->dataset->name);
    return progress_report(&loader->request->progress, text.text, share, loader->error);
}

static void add_line(Loader *loader, bool at_once, const char *format, va_list arguments)
{
    char line[700];
    vsnprintf(line, sizeof line, format, arguments);
    json_array_append_new(loader->dataset->report, record_make_text(line));
    if (at_once) {
        progress_notice(&loader->request->progress, "%s", line);
    }
}

void loader_report(Loader *loader, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_line(loader, false, format, arguments);
    va_end(arguments);
}

void loader_notice(Loader *loader, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_line(loader, true, format, arguments);
    va_end(arguments);
}

bool loader_split(Loader *loader, bool in_time_order)
{
    Dataset *dataset = loader->dataset;
    const DataRequest *request = loader->request;
    int64_t count = dataset->parts[PART_TRAIN].count;
    int64_t held_out = dataset->parts[PART_HELD_OUT].count;
    if (count == 0 || count > MAX_SAMPLES || held_out > MAX_SAMPLES) {
        return error_input(loader->error, "%s has %s samples; it needs from 1 to %s", dataset->name,
                           text_count(held_out > MAX_SAMPLES ? held_out : count).text,
                           text_count(MAX_SAMPLES).text);
    }

    dataset->train = (Subset){.part = PART_TRAIN, .count = (uint32_t)count};
    dataset->validation = (Subset){.part = PART_HELD_OUT};
    bool own_split = held_out > 0 || yaml_get(loader->yaml, "held_out");
    if (request->validation_share < 0 && own_split) {
        dataset->validation.count = (uint32_t)held_out;
        return true;
    }

    bool given = request->validation_share >= 0;
    double share = given ? request->validation_share : DEFAULT_VALIDATION_SHARE;
    int64_t taken = share > 0 ? clamped(llround(share * (double)count), given, count - 1) : 0;
    if (given && share > 0 && count < 2) {
        return error_input(loader->error, "%s has one sample, too few for val_split",
                           dataset->name);
    }
    if (taken == 0) {
        return true;
    }

    if (request->shuffle && !in_time_order) {
        dataset->train.split =
            permutation_make((uint32_t)count, random_key(request->seed, STREAM_SPLIT, 0));
    }
    dataset->train.count = (uint32_t)(count - taken);
    dataset->validation =
        (Subset){PART_TRAIN, dataset->train.split, dataset->train.count, (uint32_t)taken};
    return true;
}

/* One number for all channels, or a list with one for each. */
static bool read_per_channel(Loader *loader, const YamlNode *node, const char *key, double low,
                             double values[MAX_PIXEL_CHANNELS])
{
    int channels = loader->dataset->task.input.channels;
    bool listed = node && node->kind == YAML_LIST;
    if (listed && node->count != 1 && (node->count != channels || channels > MAX_PIXEL_CHANNELS)) {
        return yaml_error(
            loader->error, node,
            "'%s' lists %d values for %d channels; give one, or one each for up to %d", key,
            node->count, channels, MAX_PIXEL_CHANNELS);
    }
    for (int i = 0; i < MAX_PIXEL_CHANNELS; i++) {
        const YamlNode *value = listed ? node->entries[i < node->count ? i : 0].value : node;
        if (!yaml_number(value, key, low, 1e30, &values[i], loader->error)) {
            return false;
        }
    }
    return true;
}

static const YamlNode *own_or(const Loader *loader, const YamlNode *otherwise, const char *key)
{
    const YamlNode *own = yaml_get(loader->yaml, key);
    return own ? own : yaml_get(otherwise, key);
}

bool loader_scale_pixels(Loader *loader, const YamlNode *otherwise)
{
    Dataset *dataset = loader->dataset;
    double mean[MAX_PIXEL_CHANNELS] = {0, 0, 0, 0};
    double deviation[MAX_PIXEL_CHANNELS] = {1, 1, 1, 1};
    double given_scale = 0;
    if (!read_per_channel(loader, own_or(loader, otherwise, "mean"), "mean", -1e30, mean) ||
        !read_per_channel(loader, own_or(loader, otherwise, "std"), "std", 1e-30, deviation) ||
        !yaml_number(yaml_get(loader->yaml, "scale"), "scale", 1e-30, 1e30, &given_scale,
                     loader->error)) {
        return false;
    }

    const json_t *earlier = json_object_get(loader->request->preparation, "pixels");
    json_t *recorded = json_array();
    for (int i = 0; i < MAX_PIXEL_CHANNELS; i++) {
        const json_t *channel = json_array_get(earlier, (size_t)i);
        if (channel) {
            mean[i] = record_number(channel, "mean");
            deviation[i] = record_number(channel, "std");
            given_scale = record_number(channel, "scale");
        }
        json_array_append_new(recorded, json_pack("{sfsfsf}", "mean", mean[i], "std", deviation[i],
                                                  "scale", given_scale));

        for (int part = 0; part < PART_COUNT; part++) {
            Samples *samples = &dataset->parts[part];
            double scale = given_scale > 0 ? given_scale : samples->bytes ? 1 / 255.0 : 1;
            samples->scale[i] = (float)(scale / deviation[i]);
            samples->shift[i] = (float)(-mean[i] / deviation[i]);
            samples->scaled |= samples->bytes || samples->scale[i] != 1 || samples->shift[i] != 0;
        }
    }
    json_object_set_new(dataset->preparation, "pixels", recorded);
    return true;
}

static bool holds_word(const char *name, const char *word)
{
    Label alternatives = text_label("%s", word);
    char *rest = NULL;
    for (char *one = strtok_r(alternatives.text, "|", &rest); one;
         one = strtok_r(NULL, "|", &rest)) {
        if (strcasestr(name, one)) {
            return true;
        }
    }
    return false;
}

Path loader_find_file(const char *folder, const char *const *words)
{
    Path found = {""};
    Listing listing;
    Error ignored;
    if (!file_list(&listing, folder, &ignored)) {
        return found;
    }
    for (int i = 0; i < listing.count && !*found.text; i++) {
        bool matches = !text_has_suffix(listing.names[i], ".partial");
        for (const char *const *word = words; matches && *word; word++) {
            matches = holds_word(listing.names[i], *word);
        }
        found = matches ? path_join(folder, listing.names[i]) : found;
    }
    listing_free(&listing);
    return found;
}

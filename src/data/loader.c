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
            (const char *)data < start + dataset->blocks[i].bytes) {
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

static bool holds_word(const char *name, const char *word)
{
    Path alternatives = path_format("%s", word);
    char *rest = NULL;
    for (char *one = strtok_r(alternatives.text, "|", &rest); one;
         one = strtok_r(NULL, "|", &rest)) {
        if (*one == '^' ? strncasecmp(name, one + 1, strlen(one + 1)) == 0
                        : strcasestr(name, one) != NULL) {
            return true;
        }
    }
    return false;
}

static Path find_entry(const char *folder, const char *const *words, bool is_folder)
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
        if (matches && file_is_folder(path_join(folder, listing.names[i]).text) == is_folder) {
            found = path_join(folder, listing.names[i]);
        }
    }
    listing_free(&listing);
    return found;
}

Path loader_find_file(const char *folder, const char *const *words)
{
    return find_entry(folder, words, false);
}

Path loader_find_folder(const char *folder, const char *const *words)
{
    return find_entry(folder, words, true);
}

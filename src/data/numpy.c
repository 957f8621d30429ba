/* NumPy datasets: one .npz archive, or .npy files side by side, which are mapped and not read. */
#include "data/npy.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>
#include <sys/stat.h>

enum {
    READ_BYTES = 8 << 20,
};

/* Names for the training inputs and targets, then the held-out ones. */
static const char *const role_names[][7] = {
    {"x", "x_train", "train_x", NULL},
    {"y", "y_train", "train_y", NULL},
    {"x_test", "test_x", "x_val", "val_x", "x_valid", NULL},
    {"y_test", "test_y", "y_val", "val_y", "y_valid", NULL},
};

/* The array that a file of this name is for; NULL if none, or if it has been read already. */
static Array *array_called(ArrayPair pairs[PART_COUNT], const char *file_name)
{
    Label stem = text_label("%s", path_name(file_name));
    if (!text_has_suffix(stem.text, ".npy")) {
        return NULL;
    }
    stem.text[strlen(stem.text) - strlen(".npy")] = '\0';
    for (int role = 0; role < COUNT_OF(role_names); role++) {
        Array *array = role % 2 ? &pairs[role / 2].targets : &pairs[role / 2].inputs;
        if (text_find_name(role_names[role], stem.text) >= 0 && array->rank == 0) {
            return array;
        }
    }
    return NULL;
}

static bool recognises(const char *path)
{
    if (file_is_folder(path)) {
        return *loader_find_file(path, (const char *[]){"x.npy|x_train.npy", NULL}).text;
    }
    return file_exists(path) && (text_has_suffix(path, ".npz") || text_has_suffix(path, ".npy"));
}

static bool refuse_archive(Loader *loader, struct archive *archive, const char *name)
{
    const char *cause = archive_error_string(archive);
    return error_input(loader->error, "%s is truncated or corrupt, or not a .npz file (%s)", name,
                       cause ? cause : "it ends early");
}

static bool read_entry(Loader *loader, struct archive *archive, int64_t size, int64_t archive_size,
                       Array *array)
{
    if (size < 0 || size / MAX_DEFLATE_RATIO > archive_size) {
        return error_input(loader->error, "%s claims %s, more than the archive can hold",
                           array->name, text_bytes((double)size).text);
    }
    uint8_t *bytes = loader_allocate_paged(loader, (double)size + 1);
    if (!bytes) {
        return false;
    }

    /* Asking for one byte too many is what makes libarchive check the checksum. */
    int64_t done = 0;
    la_ssize_t count = 1;
    while (count > 0 && done <= size) {
        if (!loader_progress(loader, "reading", (double)done / (double)(size + 1))) {
            return false;
        }
        count =
            archive_read_data(archive, bytes + done, (size_t)smaller(READ_BYTES, size + 1 - done));
        done += larger(count, 0);
    }
    if (count < 0 || done != size) {
        return refuse_archive(loader, archive, array->name);
    }
    return npy_parse(array, bytes, (size_t)size, loader->error);
}

static bool read_entries(Loader *loader, struct archive *archive, const char *path,
                         ArrayPair pairs[PART_COUNT], Phrase *present)
{
    struct stat status = {0};
    stat(path, &status);
    if (archive_read_open_filename(archive, path, MEBIBYTE) != ARCHIVE_OK) {
        return refuse_archive(loader, archive, path);
    }

    for (;;) {
        struct archive_entry *entry = NULL;
        int outcome = archive_read_next_header(archive, &entry);
        if (outcome == ARCHIVE_EOF) {
            return true;
        }
        if (outcome < ARCHIVE_WARN) {
            return refuse_archive(loader, archive, path);
        }
        const char *name = archive_entry_pathname(entry) ? archive_entry_pathname(entry) : "";
        int stem = (int)strcspn(name, ".");
        TEXT_APPEND(present->text, "%s'%.*s'", *present->text ? ", " : "", stem, name);

        Array *array = array_called(pairs, name);
        if (array) {
            TEXT_FORMAT(array->name, "'%.*s' in %s", stem, name, path);
            if (!read_entry(loader, archive, archive_entry_size(entry), status.st_size, array)) {
                return false;
            }
        }
    }
}

static bool read_archive(Loader *loader, const char *path, ArrayPair pairs[PART_COUNT],
                         Phrase *present)
{
    struct archive *archive = archive_read_new();
    archive_read_support_format_zip_seekable(archive);
    bool read = read_entries(loader, archive, path, pairs, present);
    archive_read_free(archive);
    return read;
}

static bool map_array(Loader *loader, const char *path, Array *array)
{
    MappedFile file;
    TEXT_COPY(array->name, path);
    return loader_map(loader, path, &file) && npy_parse(array, file.data, file.size, loader->error);
}

static bool read_folder(Loader *loader, const char *folder, ArrayPair pairs[PART_COUNT])
{
    Listing listing;
    bool read = file_list(&listing, folder, loader->error);
    for (int i = 0; read && i < listing.count; i++) {
        Array *array = array_called(pairs, listing.names[i]);
        read = !array || map_array(loader, path_join(folder, listing.names[i]).text, array);
    }
    listing_free(&listing);
    return read;
}

/* The targets of sales_x.npy are in sales_y.npy, and those of x_train.npy in y_train.npy. */
static bool read_with_sibling(Loader *loader, const char *path, ArrayPair *pair)
{
    if (!map_array(loader, path, &pair->inputs)) {
        return false;
    }
    for (size_t at = (size_t)(path_name(path) - path); path[at]; at++) {
        for (const char *letter = "yY"; *letter && (path[at] == 'x' || path[at] == 'X'); letter++) {
            Path sibling = path_format("%.*s%c%s", (int)at, path, *letter, path + at + 1);
            if (file_exists(sibling.text)) {
                return map_array(loader, sibling.text, &pair->targets);
            }
        }
    }
    return loader->request->for_prediction ||
           error_input(loader->error,
                       "%s has no targets beside it; name the two files x.npy and y.npy", path);
}

static bool read_source(Loader *loader, const char *path, ArrayPair pairs[PART_COUNT])
{
    Phrase present = {""};
    if (text_has_suffix(path, ".npy")) {
        return read_with_sibling(loader, path, &pairs[PART_TRAIN]);
    }
    if (!(file_is_folder(path) ? read_folder(loader, path, pairs)
                               : read_archive(loader, path, pairs, &present))) {
        return false;
    }

    for (int part = 0; part < PART_COUNT; part++) {
        bool has_inputs = pairs[part].inputs.rank > 0;
        bool has_targets =
            pairs[part].targets.rank > 0 || (has_inputs && loader->request->for_prediction);
        if (has_inputs != has_targets || (part == PART_TRAIN && !has_inputs)) {
            return error_input(loader->error,
                               "%s has no array '%s'; it needs x and y, or x_train, y_train, "
                               "x_test and y_test%s%s",
                               path, role_names[2 * part + has_inputs][0],
                               *present.text ? ", and has " : "", present.text);
        }
    }
    return true;
}

static bool read_numpy(Loader *loader)
{
    ArrayPair pairs[PART_COUNT] = {0};
    if (!read_source(loader, loader->path.text, pairs)) {
        return false;
    }
    if (*loader->held_out_path.text) {
        ArrayPair held_out[PART_COUNT] = {0};
        if (!read_source(loader, loader->held_out_path.text, held_out)) {
            return false;
        }
        pairs[PART_HELD_OUT] = held_out[PART_TRAIN];
    }
    return (!loader->request->inputs.items[0].is_ids || loader_take_ids(loader, pairs)) &&
           loader_take_arrays(loader, pairs, false);
}

const Format format_numpy = {"numpy", recognises, read_numpy};

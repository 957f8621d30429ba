/* IDX, the format of MNIST and Fashion-MNIST, gzipped or not. */
#include "data/loader.h"

#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

enum {
    MAGIC_BYTES = 4,
    SIZE_BYTES = 4,
    READ_BYTES = 4 << 20,
};

/* Unpacking often puts each file into a folder of its own name. */
static Path find_unpacked(const char *folder, const char *const *words)
{
    Path file = loader_find_file(folder, words);
    Path own_folder = loader_find_folder(folder, words);
    return *file.text || !*own_folder.text ? file : loader_find_file(own_folder.text, words);
}

static Path find_in(const char *folder, Part part, const char *contents)
{
    const char *words[] = {part == PART_TRAIN ? "train" : "t10k|test", contents, "idx", NULL};
    return find_unpacked(folder, words);
}

/* What comes before "train" in a name, such as "emnist-digits-". */
static Path set_of(const char *name)
{
    const char *word = strcasestr(name, "train");
    return path_format("%.*s", word ? (int)(word - name) : 0, name);
}

static Path find_in_set(const char *folder, const char *set, Part part, const char *contents)
{
    Path start = part == PART_TRAIN ? path_format("^%strain", set)
                                    : path_format("^%st10k|^%stest", set, set);
    return find_unpacked(folder, (const char *[]){start.text, contents, "idx", NULL});
}

/* The name of training images in the folder that are not of this set; "" if there are none. */
static Path find_other_set(const char *folder, const char *set)
{
    Path other = {""};
    Listing listing;
    Error ignored;
    if (!file_list(&listing, folder, &ignored)) {
        return other;
    }
    for (int i = 0; i < listing.count && !*other.text; i++) {
        const char *name = listing.names[i];
        if (strcasestr(name, "train") && strcasestr(name, "images") && strcasestr(name, "idx") &&
            strcasecmp(set_of(name).text, set) != 0) {
            other = path_format("%s", name);
        }
    }
    listing_free(&listing);
    return other;
}

static bool is_idx_name(const char *name)
{
    return strcasestr(name, "-ubyte") || text_has_suffix(name, ".idx") ||
           text_has_suffix(name, ".idx.gz");
}

/* The file that a path stands for: itself, or what lies in a folder of its own name; "" if none. */
static Path named_file(const char *path)
{
    if (!file_is_folder(path)) {
        return path_format("%s", path);
    }
    return is_idx_name(path_name(path_absolute(path).text))
               ? loader_find_file(path, (const char *[]){"images|labels", "idx", NULL})
               : (Path){""};
}

static bool recognises(const char *path)
{
    if (file_is_folder(path)) {
        return *find_in(path, PART_TRAIN, "images|labels").text || *named_file(path).text;
    }
    return file_exists(path) && is_idx_name(path_name(path));
}

/* zlib inflates ahead, so damage further on can already stop the header. */
static bool refuse_short_header(Loader *loader, gzFile file, const Array *array)
{
    int status = Z_OK;
    gzerror(file, &status);
    return error_input(loader->error, "%s is %s", array->name,
                       status == Z_DATA_ERROR ? "corrupt: it does not decompress"
                                              : "truncated: it ends inside its header");
}

static bool read_header(Loader *loader, gzFile file, Array *array)
{
    static const ElementFormat formats[] = {
        [0x08] = {ELEMENT_UNSIGNED, 1, true}, [0x09] = {ELEMENT_SIGNED, 1, true},
        [0x0b] = {ELEMENT_SIGNED, 2, true},   [0x0c] = {ELEMENT_SIGNED, 4, true},
        [0x0d] = {ELEMENT_FLOAT, 4, true},    [0x0e] = {ELEMENT_FLOAT, 8, true},
    };
    uint8_t magic[MAGIC_BYTES];
    if (gzread(file, magic, MAGIC_BYTES) != MAGIC_BYTES) {
        return refuse_short_header(loader, file, array);
    }
    if (magic[0] || magic[1] || magic[2] >= COUNT_OF(formats) || !formats[magic[2]].bytes ||
        magic[3] < 1 || magic[3] > 4) {
        return error_input(loader->error,
                           "%s is not an IDX file: its magic number is %02x %02x %02x %02x",
                           array->name, magic[0], magic[1], magic[2], magic[3]);
    }

    array->format = formats[magic[2]];
    array->rank = magic[3];
    for (int axis = 0; axis < array->rank; axis++) {
        uint8_t size[SIZE_BYTES];
        if (gzread(file, size, SIZE_BYTES) != SIZE_BYTES) {
            return refuse_short_header(loader, file, array);
        }
        array->dimensions[axis] = (int64_t)element_bits(size, SIZE_BYTES, true);
    }

    struct stat status = {0};
    stat(array->name, &status);
    double most = (double)status.st_size * (gzdirect(file) ? 1 : MAX_DEFLATE_RATIO);
    if (array_bytes(array) < 0 || (double)array_bytes(array) > most) {
        return error_input(
            loader->error,
            "%s is truncated: its header promises %s items, more than its %s can hold", array->name,
            text_count(array->dimensions[0]).text, text_bytes((double)status.st_size).text);
    }
    return true;
}

static bool read_body(Loader *loader, gzFile file, Array *array)
{
    int64_t bytes = array_bytes(array);
    uint8_t *data = loader_allocate(loader, (double)bytes);
    array->data = data;
    int64_t done = 0;
    int count = 1;
    while (data && done < bytes && count > 0) {
        if (!loader_progress(loader, "reading", (double)done / (double)bytes)) {
            return false;
        }
        count = gzread(file, data + done, (unsigned)smaller(READ_BYTES, bytes - done));
        done += larger(count, 0);
    }
    if (!data) {
        return false;
    }

    /* Reading on is what makes zlib check the stream's checksum. */
    bool has_more = gzgetc(file) >= 0;
    int status = Z_OK;
    gzerror(file, &status);
    if (status != Z_OK && status != Z_BUF_ERROR) {
        return error_input(loader->error, "%s is corrupt: it does not decompress", array->name);
    }
    if (done < bytes || status == Z_BUF_ERROR) {
        return error_input(loader->error, "%s is truncated: it has %s of %s bytes", array->name,
                           text_count(done).text, text_count(bytes).text);
    }
    return !has_more ||
           error_input(loader->error, "%s is longer than its header says", array->name);
}

static bool read_array(Loader *loader, const char *path, bool header_only, Array *array)
{
    TEXT_COPY(array->name, path);
    gzFile file = gzopen(path, "rbe");
    if (!file) {
        return error_input(loader->error, "cannot read %s: %m", path);
    }
    gzbuffer(file, 256 * KIBIBYTE);
    bool read = read_header(loader, file, array) && (header_only || read_body(loader, file, array));
    gzclose(file);
    return read;
}

static bool read_pair(Loader *loader, const char *images, const char *labels, ArraySet *pair)
{
    bool wants_labels = !loader->request->for_prediction;
    if (!*images || (wants_labels && !*labels)) {
        return error_input(loader->error, "%s has no file of %s to go with it",
                           *images ? images : labels, *images ? "labels" : "images");
    }
    if (!read_array(loader, images, loader->request->outline_only, &pair->inputs[0]) ||
        (wants_labels && !read_array(loader, labels, false, &pair->targets))) {
        return false;
    }
    if (pair->inputs[0].rank < 2) {
        return error_input(loader->error, "%s is the wrong IDX file: it holds labels, not images",
                           images);
    }
    if (pair->targets.rank > 2) {
        return error_input(loader->error, "%s is the wrong IDX file: it holds images, not labels",
                           labels);
    }
    return true;
}

/* Labels whose name begins as the images' does are preferred, except by the first rules. */
static Path find_labels(const Loader *loader, const char *folder, const char *start)
{
    Path own = find_unpacked(
        folder, (const char *[]){"labels", path_format("^%slabels", start).text, NULL});
    return *own.text && !loader->dataset->by_first_rules
               ? own
               : find_unpacked(folder, (const char *[]){"labels", *start ? start : NULL, NULL});
}

/* One file of images was named. Its labels' name has "labels" where it has "images". */
static bool read_named(Loader *loader, const char *path, ArraySet *pair)
{
    const char *name = path_name(path);
    const char *word = strcasestr(name, "images");
    Label start = text_label("%.*s", word ? (int)(word - name) : 0, name);
    Path folder = path_folder(path);
    Path labels = find_labels(loader, folder.text, start.text);
    if (!*labels.text && is_idx_name(path_name(path_absolute(folder.text).text))) {
        labels = find_labels(loader, path_folder(path_absolute(folder.text).text).text, start.text);
    }
    return read_pair(loader, path, labels.text, pair);
}

/* A file of the folder's first set. Only where that set is alone may its names begin differently.
 * The first rules take the first file of each kind. */
static Path find_for(const Loader *loader, const char *set, bool is_alone, Part part,
                     const char *contents)
{
    Path own = find_in_set(loader->path.text, set, part, contents);
    return loader->dataset->by_first_rules || (is_alone && !*own.text)
               ? find_in(loader->path.text, part, contents)
               : own;
}

static bool read_folder(Loader *loader, ArraySet pairs[PART_COUNT])
{
    const char *path = loader->path.text;
    Path first = find_in(path, PART_TRAIN, "images");
    Path set = set_of(path_name(first.text));
    Path other = find_other_set(path, set.text);
    if (*other.text) {
        loader_notice(loader,
                      "%s holds several IDX sets, and that of %s is taken; for another, name its "
                      "images, such as %s, or give them as 'path' and 'test' in a dataset's YAML",
                      path, path_name(first.text), other.text);
    }
    bool read = true;
    for (int part = 0; read && part < PART_COUNT; part++) {
        Path images = find_for(loader, set.text, !*other.text, (Part)part, "images");
        Path labels = find_for(loader, set.text, !*other.text, (Part)part, "labels");
        if (*images.text || *labels.text) {
            read = read_pair(loader, images.text, labels.text, &pairs[part]);
        } else if (part == PART_TRAIN) {
            read = error_input(loader->error, "%s has no train-images-idx3-ubyte", path);
        }
    }
    return read;
}

static bool read_idx(Loader *loader)
{
    ArraySet pairs[PART_COUNT] = {0};
    const char *path = loader->path.text;
    const char *held_out = loader->held_out_path.text;
    bool holds_pair =
        *find_in(path, PART_TRAIN, "images").text && *find_in(path, PART_TRAIN, "labels").text;
    if (!holds_pair && *named_file(path).text) {
        Path own_file = named_file(held_out);
        bool read = read_named(loader, named_file(path).text, &pairs[PART_TRAIN]) &&
                    (!*held_out || read_named(loader, *own_file.text ? own_file.text : held_out,
                                              &pairs[PART_HELD_OUT]));
        return read && loader_take_arrays(loader, pairs, true);
    }

    if (*held_out) {
        loader_notice(loader, "%s is left out: 'test' goes with a 'path' that names one IDX file",
                      held_out);
    }
    return read_folder(loader, pairs) && loader_take_arrays(loader, pairs, true);
}

const Format format_idx = {"idx", recognises, read_idx};

/* NumPy datasets: one .npz archive, or .npy files side by side, which are mapped and not read. */
#include "data/npy.h"
#include "graph/columns.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>
#include <sys/stat.h>

enum {
    READ_BYTES = 8 << 20,
};

/* How an array's name can say which part it is for. */
typedef struct {
    Part part;
    const char *before;
    const char *after;
} NameForm;

static const NameForm name_forms[] = {
    {PART_TRAIN, "", ""},         {PART_TRAIN, "", "_train"},    {PART_TRAIN, "train_", ""},
    {PART_HELD_OUT, "", "_test"}, {PART_HELD_OUT, "test_", ""},  {PART_HELD_OUT, "", "_val"},
    {PART_HELD_OUT, "val_", ""},  {PART_HELD_OUT, "", "_valid"},
};

/* One archive or folder, as it is read. A lone input is looked for as x, and in the second place by
 * its own name. */
typedef struct {
    const char *path;
    Label inputs[MAX_INPUTS];
    int input_count;
    const char *targets;
    ArraySet sets[PART_COUNT];
    bool has_validation; /* its held-out arrays are called that, and not test */
    Phrase present;      /* the names of all arrays, for messages */
    InputList others;    /* training arrays that were not asked for */
} Source;

static void name_columns(const InputList *inputs, Source *source)
{
    source->input_count = 0;
    source->targets = COLUMN_TARGETS;
    if (inputs->count == 1) {
        source->inputs[source->input_count++] = text_label(COLUMN_INPUTS);
    }
    for (int i = 0; i < inputs->count; i++) {
        source->inputs[source->input_count++] = text_label("%s", inputs->items[i].name);
        if (inputs->count > 1 && text_same_name(inputs->items[i].name, COLUMN_TARGETS)) {
            source->targets = COLUMN_OTHER_TARGETS;
        }
    }
}

/* Whether a name has this form; if so, `column` is what is left of it. */
static bool has_form(const char *name, const NameForm *form, Label *column)
{
    size_t before = strlen(form->before);
    size_t around = before + strlen(form->after);
    if (strlen(name) <= around || strncasecmp(name, form->before, before) != 0 ||
        strcasecmp(name + strlen(name) - strlen(form->after), form->after) != 0) {
        return false;
    }
    *column = text_label("%.*s", (int)(strlen(name) - around), name + before);
    return true;
}

static Array *array_of_column(Source *source, Part part, const char *column)
{
    if (text_same_name(column, source->targets)) {
        return &source->sets[part].targets;
    }
    for (int i = 0; i < source->input_count; i++) {
        if (text_same_name(column, source->inputs[i].text)) {
            return &source->sets[part].inputs[i];
        }
    }
    return NULL;
}

/* The array that a file of this name is for; NULL if none, or if it has been read already. */
static Array *array_called(Source *source, const char *file_name)
{
    Label stem = text_label("%s", path_name(file_name));
    if (!text_has_suffix(stem.text, ".npy")) {
        return NULL;
    }
    stem.text[strlen(stem.text) - strlen(".npy")] = '\0';
    TEXT_APPEND(source->present.text, "%s'%s'", *source->present.text ? ", " : "", stem.text);

    Label column = {""};
    Part part = PART_HELD_OUT;
    for (const NameForm *form = name_forms; form < name_forms + COUNT_OF(name_forms); form++) {
        if (has_form(stem.text, form, &column)) {
            part = form->part;
            Array *array = array_of_column(source, part, column.text);
            if (array) {
                source->has_validation |= strstr(form->before, "val") || strstr(form->after, "val");
                return array->rank == 0 ? array : NULL;
            }
        }
    }
    if (part == PART_TRAIN && source->others.count < MAX_INPUTS) {
        InputRequest *other = &source->others.items[source->others.count++];
        other->rank = UNKNOWN_RANK;
        TEXT_COPY(other->name, column.text);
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

static bool read_entries(Loader *loader, struct archive *archive, Source *source)
{
    const char *path = source->path;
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
        Array *array = array_called(source, name);
        if (array) {
            TEXT_FORMAT(array->name, "'%.*s' in %s", (int)strcspn(name, "."), name, path);
            if (!read_entry(loader, archive, archive_entry_size(entry), status.st_size, array)) {
                return false;
            }
        }
    }
}

static bool read_archive(Loader *loader, Source *source)
{
    struct archive *archive = archive_read_new();
    archive_read_support_format_zip_seekable(archive);
    bool read = read_entries(loader, archive, source);
    archive_read_free(archive);
    return read;
}

static bool map_array(Loader *loader, const char *path, Array *array)
{
    MappedFile file;
    TEXT_COPY(array->name, path);
    return loader_map(loader, path, &file) && npy_parse(array, file.data, file.size, loader->error);
}

static bool read_folder(Loader *loader, Source *source)
{
    const char *folder = source->path;
    Listing listing;
    bool read = file_list(&listing, folder, loader->error);
    for (int i = 0; read && i < listing.count; i++) {
        Array *array = array_called(source, listing.names[i]);
        read = !array || map_array(loader, path_join(folder, listing.names[i]).text, array);
    }
    listing_free(&listing);
    return read;
}

/* The targets of sales_x.npy are in sales_y.npy, and those of x_train.npy in y_train.npy. */
static bool read_with_sibling(Loader *loader, const char *path, ArraySet *set)
{
    if (!map_array(loader, path, &set->inputs[0])) {
        return false;
    }
    for (size_t at = (size_t)(path_name(path) - path); path[at]; at++) {
        for (const char *letter = "yY"; *letter && (path[at] == 'x' || path[at] == 'X'); letter++) {
            Path sibling = path_format("%.*s%c%s", (int)at, path, *letter, path + at + 1);
            if (file_exists(sibling.text)) {
                return map_array(loader, sibling.text, &set->targets);
            }
        }
    }
    return loader->request->for_prediction ||
           error_input(loader->error,
                       "%s has no targets beside it; name the two files x.npy and y.npy", path);
}

static bool read_arrays(Loader *loader, Source *source)
{
    name_columns(&loader->inputs, source);
    source->present.text[0] = '\0';
    if (!(file_is_folder(source->path) ? read_folder : read_archive)(loader, source)) {
        return false;
    }
    for (int part = 0; loader->inputs.count == 1 && part < PART_COUNT; part++) {
        Array *inputs = source->sets[part].inputs;
        if (inputs[0].rank == 0) {
            inputs[0] = inputs[1];
        } else if (inputs[1].rank > 0) {
            loader_release(loader, inputs[1].data);
        }
        inputs[1] = (Array){.rank = 0};
    }
    return true;
}

static bool refuse_missing(Loader *loader, const Source *source, Part part, const char *column)
{
    Phrase needs = {"x and y, or x_train, y_train, x_test and y_test"};
    if (loader->inputs.count > 1) {
        TEXT_COPY(needs.text, "one for each of the model's inputs (");
        for (int i = 0; i < source->input_count; i++) {
            TEXT_APPEND(needs.text, "%s%s", i > 0 ? ", " : "", source->inputs[i].text);
        }
        TEXT_APPEND(needs.text, ") and %s for the targets%s", source->targets,
                    part == PART_HELD_OUT ? ", held out alike" : "");
    }
    return error_input(loader->error, "%s has no array '%s%s'; it needs %s%s%s", source->path,
                       column, part == PART_HELD_OUT ? "_test" : "", needs.text,
                       *source->present.text ? ", and has " : "", source->present.text);
}

/* A part has all of its arrays, or if it is the held-out one perhaps none. */
static bool check_part(Loader *loader, const Source *source, Part part)
{
    const ArraySet *set = &source->sets[part];
    bool has_any = part == PART_TRAIN || set->targets.rank > 0;
    for (int i = 0; i < loader->inputs.count; i++) {
        has_any |= set->inputs[i].rank > 0;
    }
    for (int i = 0; has_any && i < loader->inputs.count; i++) {
        if (set->inputs[i].rank == 0) {
            return refuse_missing(loader, source, part, source->inputs[i].text);
        }
    }
    return !has_any || set->targets.rank > 0 || loader->request->for_prediction ||
           refuse_missing(loader, source, part, source->targets);
}

static bool check_names(Loader *loader, const Source *source)
{
    for (int i = 0; loader->inputs.count > 1 && i < source->input_count; i++) {
        if (text_same_name(source->inputs[i].text, source->targets)) {
            return error_input(loader->error, "the model has inputs called " COLUMN_TARGETS
                                              " and " COLUMN_OTHER_TARGETS
                                              ", which leaves no name for the targets' array");
        }
    }
    return true;
}

static bool read_source(Loader *loader, Source *source)
{
    if (text_has_suffix(source->path, ".npy")) {
        return loader->inputs.count == 1
                   ? read_with_sibling(loader, source->path, &source->sets[PART_TRAIN])
                   : error_input(loader->error,
                                 "the model has %d inputs, but %s is one array; give a .npz file, "
                                 "or a folder, with an array named after each",
                                 loader->inputs.count, source->path);
    }
    if (!read_arrays(loader, source) || !check_names(loader, source)) {
        return false;
    }

    const ArraySet *training = &source->sets[PART_TRAIN];
    bool is_first = source->path == loader->path.text;
    if (loader->request->has_no_model && is_first && training->inputs[0].rank == 0 &&
        training->targets.rank > 0 && source->others.count > 0) {
        loader->inputs = source->others;
        if (!read_arrays(loader, source)) {
            return false;
        }
    }
    return check_part(loader, source, PART_TRAIN) && check_part(loader, source, PART_HELD_OUT);
}

/* With no model to say so, integers that have a label each are taken for ids. */
static void guess_ids(Loader *loader, const ArraySet sets[PART_COUNT])
{
    const DataRequest *request = loader->request;
    bool wants_values = loader->options.task == TASK_REGRESSION ||
                        (request->loss_is_firm && request->loss != LOSS_CROSS_ENTROPY);
    bool is_scaled = yaml_get(loader->yaml, "scale") || yaml_get(loader->yaml, "mean") ||
                     yaml_get(loader->yaml, "std");
    if (request->has_no_model && !wants_values && !is_scaled && arrays_look_like_ids(sets)) {
        loader->inputs.items[0].is_whole = true;
        loader->inputs.items[0].is_ids = true;
        loader_report(loader, "it is read as for a model that starts with an embedding");
    }
}

static bool read_numpy(Loader *loader)
{
    Source source = {.path = loader->path.text};
    Source held_out = {.path = loader->held_out_path.text};
    if (!read_source(loader, &source) || (*held_out.path && !read_source(loader, &held_out))) {
        return false;
    }
    if (*held_out.path) {
        source.sets[PART_HELD_OUT] = held_out.sets[PART_TRAIN];
    }
    loader->dataset->held_out_is_validation = source.has_validation && !*held_out.path;
    guess_ids(loader, source.sets);
    return loader_take_arrays(loader, source.sets, false);
}

const Format format_numpy = {"numpy", recognises, read_numpy};

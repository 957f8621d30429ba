#include "data/images/gather.h"

#include "data/images/folders.h"

#include <string.h>

enum {
    MAX_FOLDER_DEPTH = 8,
    MAX_NAMED_FILES = 3,
};

/* Files that are left out for one reason. */
typedef struct {
    int count;
    Phrase names; /* of the first few */
} Skipped;

typedef struct {
    Loader *loader;
    const ImageRules *rules;
    json_t *classes;
    PictureFiles *files;
    Skipped unreadable; /* pictures in other formats */
    Skipped unlabelled; /* pictures outside the classes' folders */
    Skipped others;
} Walk;

const char *picture_files_name(const PictureFiles *files, const char *path)
{
    /* path_join() leaves "." out. */
    const char *folder = files->folder.text;
    const char *inside = text_equal(folder, ".") ? path : path + strlen(folder);
    return *inside ? inside + (*inside == '/') : path_name(path);
}

static void skip(const Walk *walk, Skipped *skipped, const char *path)
{
    if (++skipped->count <= MAX_NAMED_FILES) {
        TEXT_APPEND(skipped->names.text, "%s%s", skipped->count > 1 ? ", " : "",
                    picture_files_name(walk->files, path));
    }
}

static void report_skipped(const Walk *walk, const Skipped *skipped, const char *noun,
                           const char *reason)
{
    if (skipped->count > 0) {
        loader_notice(walk->loader, "%s: skipped %s %s%s %s: %s%s", walk->files->folder.text,
                      text_count(skipped->count).text, noun, skipped->count > 1 ? "s" : "", reason,
                      skipped->names.text, skipped->count > MAX_NAMED_FILES ? ", ..." : "");
    }
}

static void report_all_skipped(const Walk *walk)
{
    const char *formats = walk->rules->formats;
    report_skipped(walk, &walk->unreadable, "picture",
                   text_label("in a format other than %s", formats).text);
    report_skipped(walk, &walk->unlabelled, "picture", "outside the classes' folders");
    report_skipped(walk, &walk->others, "file", text_label("not named as a %s", formats).text);
}

/* A file gets a row of a prediction even if it can have no answer, as far as the rules allow. */
static void take_file(Walk *walk, const char *path, int label)
{
    PictureFiles *files = walk->files;
    bool gets_a_row = walk->loader->request->for_prediction && walk->rules == &image_rules_newest;
    if (name_has_suffix_in(path, walk->rules->suffixes) ||
        (gets_a_row && name_is_of_picture(path))) {
        files->labels = memory_grow(files->labels, (size_t)files->count, sizeof *files->labels);
        files->labels[files->count] = label;
        *APPEND(files->paths, files->count) = memory_copy_text(path);
    } else {
        skip(walk, name_is_of_picture(path) ? &walk->unreadable : &walk->others, path);
    }
}

static bool take_all(Walk *walk, const char *path, int label, int depth)
{
    Loader *loader = walk->loader;
    if (!file_is_folder(path)) {
        take_file(walk, path, label);
        return true;
    }
    if (depth > MAX_FOLDER_DEPTH) {
        return error_input(loader->error, "%s is more than %d folders deep", path,
                           MAX_FOLDER_DEPTH);
    }
    Listing listing;
    bool going = file_list(&listing, path, loader->error) && loader_progress(loader, "listing", 0);
    for (int i = 0; going && i < listing.count; i++) {
        going = name_is_of_clutter(listing.names[i]) ||
                take_all(walk, path_join(path, listing.names[i]).text, label, depth + 1);
    }
    listing_free(&listing);
    return going;
}

/* Names that are not UTF-8 can be stored alike, so the class that is due in order comes first. */
static int find_class(const Walk *walk, const char *name)
{
    const PictureFiles *files = walk->files;
    int due = files->count > 0 ? files->labels[files->count - 1] + 1 : 0;
    json_t *stored_name = record_make_text(name);
    bool is_due = json_equal(json_array_get(walk->classes, (size_t)due), stored_name);
    json_decref(stored_name);
    return is_due ? due : name_find_class(walk->classes, name);
}

/* With `defines`, a folder that holds pictures becomes a class; otherwise it must be one. */
static bool take_class(Walk *walk, const char *path, bool defines)
{
    int label = defines ? (int)json_array_size(walk->classes) : find_class(walk, path_name(path));
    if (label < 0) {
        loader_notice(walk->loader, "%s is left out: the training images have no such class", path);
        return true;
    }
    int before = walk->files->count;
    if (!take_all(walk, path, label, 1)) {
        return false;
    }
    if (walk->files->count == before) {
        loader_notice(walk->loader, "%s holds no %s images, so this empty class is left out", path,
                      walk->rules->formats);
    } else if (defines) {
        json_array_append_new(walk->classes, record_make_text(path_name(path)));
    }
    return true;
}

static bool take_classes(Walk walk, PictureFiles *files, bool defines)
{
    walk.files = files;
    Listing listing;
    bool going = file_list(&listing, files->folder.text, walk.loader->error);
    for (int i = 0; going && i < listing.count; i++) {
        Path path = path_join(files->folder.text, listing.names[i]);
        if (!file_is_folder(path.text)) {
            skip(&walk, name_is_of_picture(path.text) ? &walk.unlabelled : &walk.others, path.text);
        } else if (!name_is_of_clutter(listing.names[i])) {
            going = take_class(&walk, path.text, defines);
        }
    }
    listing_free(&listing);
    report_all_skipped(&walk);
    return going;
}

static bool check_classes(const Walk *walk, const char *folder)
{
    size_t count = json_array_size(walk->classes);
    if (count < 2) {
        const char *only = json_string_value(json_array_get(walk->classes, 0));
        return error_input(walk->loader->error,
                           "%s is not a dataset: it needs IDX, CIFAR or .npy files, or a subfolder "
                           "of %s images for each of two or more classes%s%s",
                           folder, walk->rules->formats,
                           only ? "; its only subfolder with images is " : "", only ? only : "");
    }
    const char *training = NULL;
    const char *held_out = NULL;
    for (size_t i = 0; i < count; i++) {
        const char *name = json_string_value(json_array_get(walk->classes, i));
        training = name_is_of_training(name) ? name : training;
        held_out = name_is_of_held_out(name) ? name : held_out;
    }
    if (training && held_out) {
        loader_notice(walk->loader,
                      "'%s' and '%s' are taken for classes; if they are parts of the dataset, each "
                      "needs a subfolder for each class",
                      training, held_out);
    }
    return true;
}

static bool lies_in(const char *path, const char *folder)
{
    return *path && text_starts_with(path_format("%s/", path_absolute(path).text).text,
                                     path_format("%s/", path_absolute(folder).text).text);
}

static void report_unused_folder(const Walk *walk, const char *folder)
{
    const char *reason = "it is neither the training folder nor the one that is held out";
    if (!folder_holds_a_class(folder_unwrapped(folder).text, walk->classes) &&
        name_is_of_held_out(path_name(folder))) {
        reason = "it has no classes' folders, so it is for 'nntui predict'";
    }
    loader_notice(walk->loader, "%s is left out: %s", folder, reason);
}

/* Names whatever lies beside the parts. */
static void report_unused(Walk walk, const char *parent, const PictureFiles parts[PART_COUNT])
{
    PictureFiles beside = {.folder = path_format("%s", parent)};
    walk.files = &beside;
    Listing listing;
    Error ignored;
    file_list(&listing, parent, &ignored);
    for (int i = 0; i < listing.count; i++) {
        Path path = path_join(parent, listing.names[i]);
        if (!file_is_folder(path.text) && name_is_of_picture(path.text)) {
            skip(&walk, &walk.unlabelled, path.text);
        } else if (file_is_folder(path.text) && !name_is_of_clutter(listing.names[i]) &&
                   !lies_in(parts[PART_TRAIN].folder.text, path.text) &&
                   !lies_in(parts[PART_HELD_OUT].folder.text, path.text)) {
            report_unused_folder(&walk, path.text);
        }
    }
    listing_free(&listing);
    report_all_skipped(&walk);
}

static bool take_parts(Walk walk, PictureFiles parts[PART_COUNT])
{
    Loader *loader = walk.loader;
    const char *root = loader->path.text;
    PictureFiles *training = &parts[PART_TRAIN];
    PictureFiles *held_out = &parts[PART_HELD_OUT];
    bool defines = json_array_size(walk.classes) == 0;
    training->folder = walk.rules->training_folder(root);
    if (!take_classes(walk, training, defines) ||
        (defines && !check_classes(&walk, training->folder.text))) {
        return false;
    }

    Path parent = folder_unwrapped(root);
    held_out->folder = loader->held_out_path;
    if (!text_equal(training->folder.text, root) &&
        !text_equal(training->folder.text, parent.text)) {
        if (!*held_out->folder.text) {
            held_out->folder = walk.rules->held_out_folder(root, walk.classes);
            loader->dataset->held_out_is_validation =
                !strcasestr(path_name(held_out->folder.text), "test");
        }
        report_unused(walk, parent.text, parts);
    }
    if (*held_out->folder.text && loader->request->validation_share > 0) {
        loader_notice(loader, "%s is left out: val_split validates on training images instead",
                      held_out->folder.text);
    }
    return !*held_out->folder.text || take_classes(walk, held_out, false);
}

bool gather_pictures(Loader *loader, const ImageRules *rules, json_t *classes,
                     PictureFiles parts[PART_COUNT])
{
    Walk walk = {.loader = loader, .rules = rules, .classes = classes, .files = &parts[PART_TRAIN]};
    if (loader->request->for_prediction) {
        parts[PART_TRAIN].folder = loader->path;
        bool taken = take_all(&walk, loader->path.text, 0, 0);
        report_all_skipped(&walk);
        return taken;
    }
    if (!file_is_folder(loader->path.text)) {
        return error_input(loader->error,
                           "%s is one image; give a folder with a subfolder for each class",
                           loader->path.text);
    }
    return take_parts(walk, parts);
}

void picture_files_free(PictureFiles *files)
{
    listing_free(&(Listing){files->paths, files->count});
    free(files->labels);
}

/* What a format's reader sees while a dataset is loaded. */
#ifndef DATA_LOADER_H
#define DATA_LOADER_H

#include "base/element.h"
#include "data/dataset.h"

typedef struct {
    Dataset *dataset;
    const DataRequest *request;
    const YamlNode *yaml; /* the dataset's own; NULL when the data was named directly */
    DataOptions options;  /* from the flags and the YAML together */
    InputList inputs;     /* the request's, and at least one */
    Path path;
    Path held_out_path; /* "" unless the YAML names one */
    /* What a reader knows of each sample of the training part, for the split; or NULL. */
    const float *strata;    /* its first target */
    const uint32_t *groups; /* its group, numbered from 0 without gaps */
    Error *error;
} Loader;

typedef struct {
    const char *name;
    bool (*recognises)(const char *path);
    /* Fills in the parts and the task. It may call loader_split() itself, when it needs to know
     * the training samples. */
    bool (*read)(Loader *loader);
} Format;

extern const Format format_generated, format_idx, format_cifar, format_numpy, format_table,
    format_images, format_text;

/* Zeroed memory, or a mapped file, that lives as long as the dataset. */
void *loader_allocate(Loader *loader, double bytes);
void *loader_allocate_paged(Loader *loader, double bytes); /* through the disk, if it is large */
void loader_release(Loader *loader, const void *data);
bool loader_map(Loader *loader, const char *path, MappedFile *file);

bool loader_progress(Loader *loader, const char *activity, double share);

/* Adds a line to the dataset's report. A notice goes to the user at once as well. */
void loader_report(Loader *loader, const char *format, ...) PRINTF_LIKE(2);
void loader_notice(Loader *loader, const char *format, ...) PRINTF_LIKE(2);

/* Divides the parts, whose counts must be known, into training and validation. */
bool loader_split(Loader *loader, bool in_time_order);

/* Likewise in order, with a share of its own for when none is given. */
bool loader_split_off_end(Loader *loader, double usual_share);

/* A key of the preparation, which only a dataset of text has. */
#define PREPARATION_TEXT "text"

/* The shape that `sample_shape` gives to rows of so many values. `source` is for messages. */
bool loader_shape_samples(Loader *loader, int64_t values, const char *source, Shape *shape);

/* Sets the scale and shift of both parts: as an earlier run did, or from the YAML's `scale`, `mean`
 * and `std`. For images of bytes, `model_images`, which may be NULL, gives what the YAML does not.
 * That is for the first input, and for further images like it; other bytes are divided by 255, and
 * whole numbers stay as they are.
 */
bool loader_scale_pixels(Loader *loader, const YamlNode *model_images);

/* A key of the preparation for several inputs: a list that says it of each. */
#define INPUTS_ARE_BYTES "inputs_are_bytes"

enum {
    FIRST_IMAGE_RULES = 1,
    NEWEST_IMAGE_RULES = 2,
};

/* The number of the rules by which picture files are read: an earlier run's, or the newest. Every
 * run on images records it, since one that was trained on arrays can predict from files. */
int64_t loader_image_rules(const Loader *loader);

/* The first file, or folder, in a folder whose name holds all of these words, in any letter case;
 * "" if none. A word may be alternatives, as in "t10k|test", and one after a ^ must begin the name.
 */
Path loader_find_file(const char *folder, const char *const *words);
Path loader_find_folder(const char *folder, const char *const *words);

enum {
    MAX_ARRAY_RANK = 8,
    MAX_DEFLATE_RATIO = 1040, /* no compressed stream expands further */
};

/* A view of an array whose size has been checked against the bytes behind it. */
typedef struct {
    char name[400]; /* for messages */
    ElementFormat format;
    bool boolean;
    bool fortran_order;
    int rank; /* 0 when there is no such array */
    int64_t dimensions[MAX_ARRAY_RANK];
    const uint8_t *data;
} Array;

/* The arrays of one part. */
typedef struct {
    Array inputs[MAX_INPUTS];
    Array targets;
} ArraySet;

/* Bytes that an array of these dimensions takes; negative if that overflows. */
int64_t array_bytes(const Array *array);

/* The sample that element number `at` belongs to. */
int64_t array_row_of(const Array *array, int64_t at);

bool array_is_whole(const Array *array);     /* integers or booleans */
bool array_holds_pixels(const Array *array); /* bytes */

/* For an array of four axes, and an image of this height and width, which may be 0 for unknown. */
bool array_has_channels_last(const Array *array, Shape image, bool if_both_fit);

/* Makes both parts from arrays, checking every value. `labelled` says that the format's targets
 * are always classes. */
bool loader_take_arrays(Loader *loader, const ArraySet sets[PART_COUNT], bool labelled);

/* Copies an array as finite floats with channels last. NULL if that fails. */
float *loader_copy_floats(Loader *loader, const Array *array, Shape shape, bool planar);

/* ---- own_units.c ---- */

/* Sets what the dataset says of its targets, if its preparation is a table's. */
void dataset_adopt_targets(Dataset *dataset);

/* ---- array_targets.c ---- */

/* It comes after the inputs are scaled. `channels_last` is how the first input's array lies. */
bool loader_take_targets(Loader *loader, const ArraySet sets[PART_COUNT], bool labelled,
                         bool channels_last);

/* ---- whole_inputs.c ---- */

/* Checks that one input's arrays hold whole numbers that it can take, and gives its `ids`. */
bool loader_check_whole(Loader *loader, const ArraySet sets[PART_COUNT], int index, int *ids);

/* Whether x could be ids, and y a class for each of them. */
bool arrays_look_like_ids(const ArraySet sets[PART_COUNT]);

/* ---- image_targets.c ---- */

/* Whether bytes have too many levels to be a mask of classes. */
bool image_targets_look_like_pictures(const Samples parts[PART_COUNT]);

/* Makes 255 in masks class 1, if 0 is their only other label, or else an ignored label. `classes`
 * is how many were stated, or 0. */
void loader_settle_white(Loader *loader, const Array *array, int classes);

/* Takes over an earlier run's scaling of targets that were bytes; and scales such targets. */
bool loader_restore_pixel_targets(Loader *loader);
bool loader_scale_image_targets(Loader *loader, const ArraySet sets[PART_COUNT]);

#endif

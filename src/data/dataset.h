/* A dataset: samples in memory, what they mean, and their division into training and validation. */
#ifndef DATA_DATASET_H
#define DATA_DATASET_H

#include "base/file.h"
#include "base/memory.h"
#include "base/progress.h"
#include "base/record.h"
#include "base/step.h"
#include "base/yaml.h"
#include "text/tokenizer.h"

enum {
    MAX_WINDOW_ROWS = 65535,
    MAX_IMAGE_SIZE = 4096,
    MAX_CLASSES = 100000,
    MAX_CONTEXT = 1 << 20,
    MAX_FOLDS = 100,
    OPTION_TEXT = 256,
    /* A preparation's "rules", by which its files are read. One without has the first rules. */
    PREPARATION_RULES = 2,
};

#define DEFAULT_VALIDATION_SHARE 0.2

/* In each of these, zero means that the reader decides. */
typedef enum {
    TASK_AUTO,
    TASK_CLASSIFICATION,
    TASK_REGRESSION,
} TaskChoice;

typedef enum {
    ANSWER_AUTO,
    ANSWER_YES,
    ANSWER_NO,
} Answer;

typedef enum {
    SEPARATOR_AUTO,
    SEPARATOR_COMMA,
    SEPARATOR_SEMICOLON,
    SEPARATOR_TAB,
    SEPARATOR_PIPE,
    SEPARATOR_SPACE, /* any run of spaces and tabs */
} Separator;

typedef enum {
    DECIMAL_AUTO,
    DECIMAL_POINT,
    DECIMAL_COMMA,
} DecimalMark;

typedef enum {
    DATE_ORDER_AUTO,
    DATE_ORDER_DAY_FIRST,
    DATE_ORDER_MONTH_FIRST,
    DATE_ORDER_YEAR_FIRST,
} DateOrder;

typedef enum {
    SPLIT_AUTO,
    SPLIT_RANDOM,
    SPLIT_STRATIFIED,
} SplitChoice;

typedef enum {
    TRANSFORM_AUTO,
    TRANSFORM_NONE,
    TRANSFORM_LOG,
    TRANSFORM_LOG1P,
} TargetTransform;

extern const char *const task_names[];
extern const char *const answer_names[];
extern const char *const separator_names[];
extern const char *const decimal_names[];
extern const char *const split_names[];
extern const char *const transform_names[];
extern const char *const date_order_names[];

/* Options that are flags as well as keys of a dataset's YAML. Flags win. */
typedef struct {
    char target[OPTION_TEXT];
    char ignore[OPTION_TEXT];      /* column names, as base/names.h reads them */
    char categorical[OPTION_TEXT]; /* likewise */
    char group[OPTION_TEXT];
    char encoding[OPTION_TEXT];
    char sample_shape[OPTION_TEXT];
    char tokenizer[4 * OPTION_TEXT];
    int task;             /* TaskChoice */
    int separator;        /* Separator */
    int decimal;          /* DecimalMark */
    int date_order;       /* DateOrder */
    int header;           /* Answer */
    int flip;             /* Answer */
    int split;            /* SplitChoice */
    int target_transform; /* TargetTransform */
    int64_t folds;
    int64_t fold; /* from 1: the one to validate on; 0 for the usual split */
    int64_t window;
    int64_t image_size;
    int64_t crop;
    int64_t cutout;
    double resized_crop;
    int64_t context;
} DataOptions;

typedef struct {
    const char *name; /* built in, or a YAML file, or data itself */
    DataOptions options;
    bool crop_is_given; /* since 0 is a crop too; likewise the next two */
    bool resized_crop_is_given;
    bool cutout_is_given;
    double validation_share; /* negative when not given */
    uint32_t seed;
    bool shuffle;
    Loss loss;
    bool loss_is_firm;         /* otherwise it is only the model's habit */
    const YamlNode *images;    /* the model's size, mean and std for image folders; or NULL */
    const json_t *preparation; /* an earlier run's, to apply instead of fitting anew; or NULL */
    bool is_other_data;        /* than that run was trained on */
    bool for_prediction;       /* targets may be missing, and no row may be left out */
    const char *keep;          /* a table's columns to keep as they are written, by name; or NULL */
    bool has_no_model;         /* so whatever looks like an input, or like ids, is taken for that */
    bool outline_only;         /* shapes and counts will do */
    InputList inputs;          /* the model's */
    const Tokenizer *tokenizer; /* for text; NULL unless the model's one input is ids */
    int longest_context;        /* that the model can take; 0 for any */
    bool context_is_firm; /* otherwise it is only the model's habit, which short documents shrink */
    int output_rank;      /* of one sample of the model's output; 0 if it is not known */
    Progress progress;
} DataRequest;

/* Some of one part's samples: those at split(first) to split(first + count - 1). */
typedef struct {
    Part part;
    Permutation split;
    uint32_t first;
    uint32_t count;
} Subset;

/* How bytes became targets: byte * scale + shift. Channels past the last entry use the first. */
typedef struct {
    bool applies;
    float scale[MAX_PIXEL_CHANNELS];
    float shift[MAX_PIXEL_CHANNELS];
} PixelScaling;

/* How a table's target is stored: it, or log(it + log_offset), is stored * scale + shift. */
typedef struct {
    double scale;
    double shift;
    bool is_log;
    double log_offset;
} TargetScaling;

/* Some columns' cells, as their files have them. */
typedef struct {
    json_t *names; /* NULL if there are none */
    Block texts;   /* row by row in the files' order, each cell with a NUL after it */
    size_t used;
} KeptCells;

/* What is known of a dataset of text. */
typedef struct {
    const Tokenizer *tokenizer; /* the request's */
    int64_t tokens;             /* in all of its samples, without padding */
    double sample_tokens;       /* that the model reads in a sample, on average, without padding */
    bool is_estimate;           /* as the counts are in an outline of a large corpus */
} TextSummary;

typedef struct {
    char name[128];
    char description[256];
    bool synthetic;
    Task task;
    Samples parts[PART_COUNT];
    Subset train;
    Subset validation;
    bool held_out_is_validation; /* by its name, and so is no test set */
    Augmentation augmentation;
    TextSummary text;

    /* What eval and predict need to treat new data alike. Always has "classes", a list of names,
     * when there are classes, unless they are tokens. */
    json_t *preparation;
    bool by_first_rules; /* as its preparation asks */
    bool has_labels; /* the targets are a table's columns, each stored as 0 for no or 1 for yes */
    int standardised_targets; /* that many: all of a table's targets if they are numbers; else 0 */
    TargetScaling *target_scalings;
    KeptCells kept;
    PixelScaling pixel_targets; /* which stay scaled in the loss and the metric */
    json_t *report;             /* lines that say how the data was understood */
    json_t *row_names; /* for prediction from files: [name, whether it gave a sample] for each */
    int window; /* of a series: so many of a part's earliest rows have too little before them */
    /* For prediction from a series that was put in time order: where each row of the file went. */
    const int64_t *places_in_time[PART_COUNT];
    char largest_label[256];
    char largest_ids[MAX_INPUTS][512]; /* clauses that say which each is, and where */
    char *paths[PART_COUNT];           /* absolute, of the data itself and not its YAML; or NULL */

    Block *blocks;
    MappedFile *files;
    int block_count;
    int file_count;
} Dataset;

bool dataset_load(Dataset *dataset, const DataRequest *request, Error *error);
void dataset_free(Dataset *dataset);

/* The dataset of the request's `preparation`, with no samples: enough to build its model. The
 * second adds the scaling of its training part, for which only the oldest runs need their data. */
void dataset_recall(Dataset *dataset, const DataRequest *request, const Task *task);
bool dataset_recall_scaling(Dataset *dataset, const DataRequest *request, Error *error);

/* Reads "1,28,28" (channels, height, width), "30,4" (time, features) or "784". */
bool sample_shape_parse(const char *text, Shape *shape, Error *error);

/* Whether this is the file that either part was read from. */
bool dataset_is_read_from(const Dataset *dataset, const char *path);

const char *dataset_class_name(const Dataset *dataset, int class_number);

/* For an output past the dataset's classes, which a model that is too wide can predict. */
Label dataset_spare_name(int output);

/* For prediction from files: whether this row of `row_names` gave no sample. */
bool dataset_skips_row(const Dataset *dataset, size_t row);

/* A value of one channel of the targets, in their own units. */
double dataset_own_units(const Dataset *dataset, double value, int channel);

/* The column that a channel of the targets, or their one class, comes from; NULL unless a table's.
 */
const char *dataset_target_name(const Dataset *dataset, int channel);

/* How a table of labels spells one's yes or no. */
const char *dataset_label_answer(const Dataset *dataset, int channel, bool is_yes);

size_t dataset_bytes(const Dataset *dataset);

/* How much of it is in this process's memory now; of an outline, little. */
size_t dataset_resident_bytes(const Dataset *dataset);

/* Changes when the data does. Of data over a gigabyte it reads evenly spread pieces. */
uint32_t dataset_fingerprint(const Dataset *dataset);

/* How many of a subset's targets fall in each class, which ignored ones do not; to be freed. */
int64_t *dataset_count_classes(const Dataset *dataset, Subset subset);

/* What a batch weighs beside others in a mean over them: its samples, or for text its tokens that
 * count. It is cheap. */
int64_t dataset_batch_weight(const Dataset *dataset, Part part, const BatchOrder *order,
                             int64_t batch);

static inline uint32_t subset_sample(Subset subset, uint32_t position)
{
    return permutation_at(subset.split, subset.first + position);
}

/* Asks the system to fetch a coming batch of a dataset that is mapped from a file. */
void dataset_prefetch(const Dataset *dataset, Part part, const BatchOrder *order, int count);

/* Whether data of this size would leave too little memory for training. */
bool dataset_is_too_large_to_hold(double bytes);

/* Whether a file or folder looks, by its name and listing alone, like something nntui reads. */
bool dataset_looks_like_data(const char *path);
bool dataset_is_described_by(const YamlDocument *document);

#endif

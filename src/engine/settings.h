/* Every setting, in one table that drives flags, YAML keys, the live editor, help and completion.
 */
#ifndef ENGINE_SETTINGS_H
#define ENGINE_SETTINGS_H

#include "backend/backend.h"
#include "data/dataset.h"

typedef enum {
    SCHEDULE_CONSTANT,
    SCHEDULE_COSINE,
    SCHEDULE_STEP,
    SCHEDULE_ONE_CYCLE,
} Schedule;

typedef enum {
    DATA_RESIDENT,
    DATA_STREAM,
} DataPath;

enum {
    SETTING_COUNT = 69, /* the rows of settings_table */
    SETTING_TEXT = 1024,
    MAX_BATCH_SIZE = 1 << 30,
    MAX_THREADS = 1024,
};

/* Choices are ints, each holding the enum named beside it. */
typedef struct {
    char device[16];
    char devices[128]; /* "0,1", "all" or "" */
    int mode;          /* Mode */
    int precision;     /* Precision */
    int optimizer;     /* Optimizer */
    int schedule;      /* Schedule */
    int loss;          /* Loss */
    int data_path;     /* DataPath */
    int graph;         /* 0 off, 1 on */
    int sync;          /* likewise */
    int verify;        /* likewise */
    int recompute;     /* likewise */
    int64_t batch_size;
    int64_t epochs;
    int64_t steps;   /* 0: go by epochs */
    int64_t threads; /* 0: as many as there are cores */
    int64_t accumulate;
    int64_t val_every;
    int64_t val_steps; /* 0: only after epochs */
    int64_t lora;      /* 0: no adapters */
    int64_t seed;
    int64_t patience;         /* 0: never stop early */
    int64_t checkpoint_every; /* steps; 0: by time */
    double rank_timeout;      /* seconds */
    double lr;
    double weight_decay;
    double clip_norm; /* 0: no clipping */
    double momentum;
    double beta2;
    double epsilon;
    double lora_alpha; /* 0: twice the rank */
    double dropout_scale;
    double label_smoothing;
    double smooth_l1_beta;
    double ema; /* 0: no average of the weights is kept */
    double warmup;
    double val_split; /* counts only when given */
    bool paused;
    bool shuffle;
    bool reinitialise;
    bool keep_best;
    bool freeze_statistics;
    char freeze[SETTING_TEXT];
    char no_decay[SETTING_TEXT];
    char sample_prompt[SETTING_TEXT];
    char class_weights[SETTING_TEXT];
    DataOptions data;

    bool given[SETTING_COUNT]; /* for each row of the table, whether a user or a model has set it */
} Settings;

typedef enum {
    VALUE_INTEGER,
    VALUE_NUMBER,
    VALUE_CHOICE,
    VALUE_SWITCH,
    VALUE_TEXT,
} ValueType;

/* What a device must be able to do for a setting to mean anything. */
typedef enum {
    NEEDS_NOTHING,
    NEEDS_GRAPHS,
    NEEDS_ASYNCHRONY,
    NEEDS_OWN_MEMORY,
    NEEDS_CHECKING,
} SettingNeed;

typedef struct {
    const char *name;
    size_t offset;
    size_t size;
    const char *const *choices;
    double low;
    double high;
    ValueType type;
    bool live;
    SettingNeed need;
    const char *help;
} Setting;

extern const Setting settings_table[];
extern const char *const loss_names[];

Settings settings_default(void);

/* NULL, with a suggestion in `error`, for an unknown name. `error` may be NULL. */
const Setting *setting_find(const char *name, Error *error);

const Setting *setting_find_live(const char *name, Error *error);

bool setting_applies(const Setting *setting, const Device *device);

/* "--batch-size" for "batch_size". */
Label flag_for(const char *name);

/* Parses and checks `text`; marks the setting as given. Leaves it unchanged on failure. */
bool settings_set(Settings *settings, const Setting *setting, const char *text, Error *error);
bool settings_set_named(Settings *settings, const char *name, const char *text, Error *error);

/* For a value that nntui wrote: also takes a default that lies outside the range to mean "not set".
 */
bool settings_restore(Settings *settings, const Setting *setting, const char *text, Error *error);
void settings_unset(Settings *settings, const Setting *setting);

bool settings_given(const Settings *settings, const char *name);
bool settings_is_given(const Settings *settings, const Setting *setting);
bool settings_differ(const Settings *a, const Settings *b, const Setting *setting);

/* Copies the settings given in `overrides`. */
void settings_override(Settings *settings, const Settings *overrides);

/* Reads a model's `train:` map, which may also hold `dataset`. */
bool settings_read_yaml(Settings *settings, const YamlNode *train, Error *error);

/* Gives lr, momentum and weight_decay the optimizer's PyTorch defaults, unless they were given. */
void settings_follow_optimizer(Settings *settings);
bool setting_follows_optimizer(const Setting *setting);

/* Whether a run's result is its best validation's weights, and not its last. */
static inline bool settings_keep_best(const Settings *settings)
{
    return settings->keep_best || settings->patience > 0;
}

/* For update `number`, counted from 1, at the rate that the schedule gives. */
UpdateSettings settings_for_update(const Settings *settings, double rate, int64_t number);

typedef struct {
    char text[SETTING_TEXT];
} SettingText;

SettingText settings_text(const Settings *settings, const Setting *setting);
json_t *settings_value(const Settings *settings, const Setting *setting);
SettingText setting_text_of_value(const json_t *value);

/* What the setting accepts: "1 to 1,024", or "a, b or c". */
Phrase setting_range(const Setting *setting);

/* An object with every value, and "given": the names of those that were given. Reading ignores
 * names that it does not know. */
json_t *settings_to_json(const Settings *settings);
bool settings_from_json(Settings *settings, const json_t *object, Error *error);

#endif

#include "search/space.h"

#include "base/random.h"

#include <string.h>

enum {
    DRAWS_PER_CANDIDATE = 20, /* on the board, before the space counts as used up */
    LEAST_DRAWS = 1000,
    NOTCHES = 10, /* a drawn number is rounded to no less than this fine a share of its scale */
};

/* A range whose ends differ by this factor is drawn on a logarithmic scale. */
#define WIDE_RATIO 4.0

static const char *const for_training[] = {
    "lr",       "optimizer", "batch_size", "epochs",        "steps",
    "momentum", "beta2",     "epsilon",    "weight_decay",  "clip_norm",
    "schedule", "warmup",    "accumulate", "dropout_scale", "label_smoothing",
    "patience", "precision", "ema",        "freeze",        "freeze_statistics",
    "no_decay", "lora",      "lora_alpha", "reinitialise",  "shuffle",
    NULL};
static const char *const for_inputs[] = {"ignore",       "categorical", "sample_shape",
                                         "image_size",   "crop",        "flip",
                                         "resized_crop", "cutout",      NULL};
static const char *const for_the_split[] = {"seed", "val_split", "split",   "group",  "folds",
                                            "fold", "window",    "context", "header", NULL};
static const char *const for_the_loss[] = {
    "loss", "class_weights", "target",         "target_transform",
    "task", "tokenizer",     "smooth_l1_beta", NULL};
static const char *const near_one[] = {"momentum", "beta2", "ema", NULL};

static bool is_among(const char *const *names, const Setting *setting)
{
    return text_find_name(names, setting->name) >= 0;
}

bool setting_can_be_searched(const Setting *setting)
{
    return is_among(for_training, setting) || is_among(for_inputs, setting);
}

static bool has_dimension(const Space *space, const char *name)
{
    for (int i = 0; i < space->count; i++) {
        if (text_equal(space->dimensions[i].setting->name, name)) {
            return true;
        }
    }
    return false;
}

static bool check_key(const Space *space, const Setting *setting, const Settings *flags,
                      Error *error)
{
    if (!setting_can_be_searched(setting)) {
        const char *why = is_among(for_the_split, setting)
                              ? "changes the validation samples, so candidates could not be ranked"
                          : is_among(for_the_loss, setting)
                              ? "changes what the loss means, so candidates could not be ranked"
                              : "is not a setting to tune";
        return error_input(error, "%s %s; give it one value with %s", setting->name, why,
                           flag_for(setting->name).text);
    }
    if (settings_is_given(flags, setting)) {
        return error_input(error, "%s fixes %s; give one or the other",
                           flag_for(setting->name).text, setting->name);
    }
    return !has_dimension(space, setting->name) ||
           error_input(error, "%s has a --try already; list all of its values in one",
                       setting->name);
}

/* NULL if the setting does not take it. */
static json_t *value_of_text(const Setting *setting, const char *text, Error *error)
{
    Settings trial = settings_default();
    return settings_set(&trial, setting, text, error) ? settings_value(&trial, setting) : NULL;
}

static bool holds(const json_t *values, const json_t *value)
{
    for (size_t i = 0; i < json_array_size(values); i++) {
        if (json_equal(json_array_get(values, i), value)) {
            return true;
        }
    }
    return false;
}

static char *trimmed(char *text)
{
    for (size_t length = strlen(text); length > 0 && text[length - 1] == ' '; length--) {
        text[length - 1] = '\0';
    }
    return text + strspn(text, " ");
}

static bool parse_list(SearchDimension *dimension, char *text, Error *error)
{
    dimension->values = json_array();
    for (char *word; (word = strsep(&text, ","));) {
        json_t *value = value_of_text(dimension->setting, trimmed(word), error);
        if (!value) {
            return false;
        }
        if (!holds(dimension->values, value)) {
            json_array_append(dimension->values, value);
        }
        json_decref(value);
    }
    return true;
}

static bool parse_end(const Setting *setting, char *text, double *end, Error *error)
{
    json_t *value = value_of_text(setting, trimmed(text), error);
    bool is_valid = value != NULL;
    *end = json_number_value(value);
    json_decref(value);
    return is_valid;
}

static SearchScale scale_for(const SearchDimension *dimension)
{
    if (is_among(near_one, dimension->setting)) {
        bool is_wide =
            dimension->high < 1 && 1 - dimension->low >= WIDE_RATIO * (1 - dimension->high);
        return is_wide ? SCALE_NEAR_ONE : SCALE_LINEAR;
    }
    return dimension->low > 0 && dimension->high >= WIDE_RATIO * dimension->low ? SCALE_LOG
                                                                                : SCALE_LINEAR;
}

static bool parse_range(SearchDimension *dimension, char *text, char *dots, Error *error)
{
    const Setting *setting = dimension->setting;
    char *upper = dots + strlen("..");
    if (setting->type != VALUE_INTEGER && setting->type != VALUE_NUMBER) {
        return error_input(error, "%s is not a number, so list its values with commas",
                           setting->name);
    }
    if (strchr(text, ',') || *upper == '.') {
        return error_input(error, "a range is LOW..HIGH, with two dots and no comma");
    }
    *dots = '\0';
    if (!parse_end(setting, text, &dimension->low, error) ||
        !parse_end(setting, upper, &dimension->high, error)) {
        return false;
    }
    dimension->scale = scale_for(dimension);
    return dimension->low < dimension->high ||
           error_input(error, "a range's first end must be below its second");
}

static bool add_dimension(Space *space, char *text, const Settings *flags, Error *error)
{
    char *key = trimmed(strsep(&text, "="));
    if (!text || !*text) {
        return error_input(error, "expected KEY=A,B,C or KEY=LOW..HIGH, as in lr=1e-4..1e-2");
    }
    const Setting *setting = setting_find(key + strspn(key, "-"), error);
    if (!setting || !check_key(space, setting, flags, error)) {
        return false;
    }
    SearchDimension *dimension = &space->dimensions[space->count++];
    *dimension = (SearchDimension){.setting = setting, .scale = SCALE_LIST};
    char *dots = strstr(text, "..");
    return dots && setting->type != VALUE_TEXT ? parse_range(dimension, text, dots, error)
                                               : parse_list(dimension, text, error);
}

bool space_parse(Space *space, TextList tries, const Settings *flags, Error *error)
{
    space->count = 0;
    for (int i = 0; i < tries.count; i++) {
        char *text = memory_copy_text(tries.items[i]);
        bool added = add_dimension(space, text, flags, error);
        free(text);
        if (!added) {
            return error_within(error, "--try %.80s", tries.items[i]);
        }
    }
    bool counts_steps = has_dimension(space, "steps") || settings_given(flags, "steps");
    return !(counts_steps && has_dimension(space, "epochs")) ||
           error_input(error, "--try epochs would change nothing, since steps sets the length");
}

void space_free(Space *space)
{
    for (; space->count > 0; space->count--) {
        json_decref(space->dimensions[space->count - 1].values);
    }
}

bool space_changes_inputs(const Space *space)
{
    for (int i = 0; i < space->count; i++) {
        if (is_among(for_inputs, space->dimensions[i].setting)) {
            return true;
        }
    }
    return false;
}

double space_size(const Space *space)
{
    double size = 1;
    for (int i = 0; i < space->count; i++) {
        const json_t *values = space->dimensions[i].values;
        size *= values ? (double)json_array_size(values) : INFINITY;
    }
    return size;
}

/* ---- Drawing ---- */

static double log_between(double low, double high, double share)
{
    return exp(log(low) + share * (log(high) - log(low)));
}

/* So that it is short to read and to type again. */
static double rounded(double value, double extent)
{
    double notch = pow(10, floor(log10(extent / NOTCHES)));
    return strtod(text_label("%.14g", round(value / notch) * notch).text, NULL);
}

static double draw_number(const SearchDimension *dimension, double share)
{
    double span = dimension->high - dimension->low;
    if (dimension->scale == SCALE_LOG) {
        double value = log_between(dimension->low, dimension->high, share);
        return rounded(value, value);
    }
    if (dimension->scale == SCALE_NEAR_ONE) {
        double distance = log_between(1 - dimension->high, 1 - dimension->low, share);
        return rounded(1 - distance, distance);
    }
    return rounded(dimension->low + share * span, span / 2);
}

static double draw_whole_number(const SearchDimension *dimension, double share)
{
    double past = dimension->high + 1;
    return floor(dimension->scale == SCALE_LOG ? log_between(dimension->low, past, share)
                                               : dimension->low + share * (past - dimension->low));
}

static json_t *draw_value(const SearchDimension *dimension, double share)
{
    if (dimension->scale == SCALE_LIST) {
        size_t index = (size_t)(share * (double)json_array_size(dimension->values));
        return json_incref(json_array_get(dimension->values, index));
    }
    bool is_whole = dimension->setting->type == VALUE_INTEGER;
    double value = is_whole ? draw_whole_number(dimension, share) : draw_number(dimension, share);
    value = fmin(fmax(value, dimension->low), dimension->high);
    return is_whole ? json_integer((json_int_t)value) : json_real(value);
}

static json_t *draw_values(const Space *space, uint32_t key)
{
    json_t *values = json_object();
    for (int i = 0; i < space->count; i++) {
        const SearchDimension *dimension = &space->dimensions[i];
        json_object_set_new(values, dimension->setting->name,
                            draw_value(dimension, random_uniform(key, (uint32_t)i)));
    }
    return values;
}

static bool was_tried(const Board *board, const json_t *values)
{
    for (int i = 0; i < board->count; i++) {
        if (json_equal(board->candidates[i].settings, values)) {
            return true;
        }
    }
    return false;
}

json_t *space_draw(const Space *space, uint32_t seed, const Board *board)
{
    uint32_t key = random_bits(random_mix(seed + 1), (uint32_t)board->count);
    bool is_used_up = board->count >= space_size(space);
    int draws = is_used_up ? 0 : LEAST_DRAWS + DRAWS_PER_CANDIDATE * board->count;
    for (int i = 0; i < draws; i++) {
        json_t *values = draw_values(space, random_bits(key, (uint32_t)i));
        if (!was_tried(board, values)) {
            return values;
        }
        json_decref(values);
    }
    return NULL;
}

json_t *space_values_of(const Space *space, const Settings *settings)
{
    json_t *values = json_object();
    for (int i = 0; i < space->count; i++) {
        const Setting *setting = space->dimensions[i].setting;
        json_object_set_new(values, setting->name, settings_value(settings, setting));
    }
    return values;
}

bool space_apply(json_t *values, Settings *settings, Error *error)
{
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (values, name, value) {
        if (!settings_set_named(settings, name, setting_text_of_value(value).text, error)) {
            return false;
        }
    }
    return true;
}

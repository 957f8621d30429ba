/* Reading and writing settings through their table. */
#include "engine/settings.h"

#include "backend/devices.h"
#include <ctype.h>
#include <string.h>

static void *field(const Settings *settings, const Setting *setting)
{
    return (char *)settings + setting->offset;
}

static ptrdiff_t row_of(const Setting *setting)
{
    return setting - settings_table;
}

static void list_names(const char *names[SETTING_COUNT + 2])
{
    for (int i = 0; i < SETTING_COUNT; i++) {
        names[i] = settings_table[i].name;
    }
}

const Setting *setting_find(const char *name, Error *error)
{
    const char *names[SETTING_COUNT + 2] = {0};
    list_names(names);
    int index = text_find_name(names, name);
    if (index < 0 && error) {
        bool spelled_out = text_same_name(name, "learning_rate");
        error_set(error, ERROR_INPUT, "there is no setting called '%.80s'; %s", name,
                  text_suggest(names, spelled_out ? "lr" : name).text);
    }
    return index < 0 ? NULL : &settings_table[index];
}

const Setting *setting_find_live(const char *name, Error *error)
{
    const Setting *setting = setting_find(name, error);
    if (setting && !setting->live) {
        error_set(error, ERROR_INPUT, "%s cannot change while a run is going", setting->name);
        return NULL;
    }
    return setting;
}

bool setting_applies(const Setting *setting, const Device *device)
{
    switch (setting->need) {
    case NEEDS_NOTHING:
        return true;
    case NEEDS_GRAPHS:
        return device->has_graphs;
    case NEEDS_ASYNCHRONY:
        return device->is_asynchronous;
    case NEEDS_OWN_MEMORY:
        return device->has_own_memory;
    case NEEDS_CHECKING:
        return device->can_be_checked;
    }
    return false;
}

Label flag_for(const char *name)
{
    Label flag = text_label("--%s", name);
    for (char *letter = strchr(flag.text, '_'); letter; letter = strchr(letter, '_')) {
        *letter = '-';
    }
    return flag;
}

Phrase setting_range(const Setting *setting)
{
    Phrase range = {""};
    switch (setting->type) {
    case VALUE_INTEGER:
        TEXT_FORMAT(range.text, "a whole number from %s to %s",
                    text_count((int64_t)setting->low).text,
                    text_count((int64_t)setting->high).text);
        break;
    case VALUE_NUMBER:
        TEXT_FORMAT(range.text, "a number from %.9g to %.9g", setting->low, setting->high);
        break;
    case VALUE_CHOICE:
        for (const char *const *name = setting->choices; *name; name++) {
            TEXT_APPEND(range.text, "%s%s",
                        name == setting->choices ? ""
                        : name[1]                ? ", "
                                                 : " or ",
                        *name);
        }
        break;
    case VALUE_SWITCH:
        TEXT_COPY(range.text, "true or false");
        break;
    case VALUE_TEXT:
        TEXT_FORMAT(range.text, "text of at most %zu bytes", setting->size - 1);
        break;
    }
    return range;
}

/* Besides its own names, a choice takes true and false for yes and no or on and off, and
 * punctuation for its name. */
static int find_choice(const Setting *setting, const char *text)
{
    int choice = text_find_name(setting->choices, text_spell_mark(text));
    bool on = false;
    if (choice < 0 && text_to_switch(text, &on)) {
        choice = (int)larger(text_find_name(setting->choices, on ? "on" : "off"),
                             text_find_name(setting->choices, on ? "yes" : "no"));
    }
    return choice;
}

static bool is_device_name(const char *text)
{
    int64_t number = 0;
    return text_equal(text, "auto") || text_equal(text, "cpu") || text_equal(text, "cuda") ||
           (text_starts_with(text, "cuda:") && isdigit((unsigned char)text[5]) &&
            text_to_integer(text + 5, &number) && number < 1000);
}

/* Other text names something, and is matched without its control characters. */
static bool holds_lines(const Setting *setting)
{
    return setting->offset == offsetof(Settings, sample_prompt);
}

static bool can_be_stored_whole(const char *lines)
{
    json_t *stored = record_make_lines(lines);
    bool is_whole = text_equal(json_string_value(stored), lines);
    json_decref(stored);
    return is_whole;
}

static bool parse_into(void *value, const Setting *setting, const char *text)
{
    switch (setting->type) {
    case VALUE_INTEGER:
        return text_to_integer(text, value) && (double)*(int64_t *)value >= setting->low &&
               (double)*(int64_t *)value <= setting->high;
    case VALUE_NUMBER:
        return text_to_number(text, value) && *(double *)value >= setting->low &&
               *(double *)value <= setting->high;
    case VALUE_CHOICE:
        *(int *)value = find_choice(setting, text);
        return *(int *)value >= 0;
    case VALUE_SWITCH:
        return text_to_switch(text, value);
    default:
        return text_copy(value, setting->size, text);
    }
}

bool settings_set(Settings *settings, const Setting *setting, const char *text, Error *error)
{
    Settings changed = *settings;
    bool parsed = parse_into(field(&changed, setting), setting, text);
    if (setting->offset == offsetof(Settings, device)) {
        for (char *letter = changed.device; *letter; letter++) {
            *letter = (char)tolower((unsigned char)*letter);
        }
        if (!parsed || !is_device_name(changed.device)) {
            return error_input(error, "device must be auto, cpu, cuda or cuda:N, not '%.60s'%s",
                               text, strchr(text, ',') ? "; --devices takes several" : "");
        }
    }
    GpuList gpus;
    if (setting->offset == offsetof(Settings, devices) && *text &&
        !gpu_list_parse(text, &gpus, error)) {
        return false;
    }
    Shape shape;
    if (setting->offset == offsetof(Settings, data.sample_shape) && *text &&
        !sample_shape_parse(text, &shape, error)) {
        return false;
    }
    if (holds_lines(setting) && !can_be_stored_whole(text)) {
        return error_input(error,
                           "%s must be UTF-8 text with no control character but newline and tab",
                           setting->name);
    }
    if (!parsed && setting->type == VALUE_TEXT) {
        return error_input(error, "%s must be %s, and this is longer", setting->name,
                           setting_range(setting).text);
    }
    if (!parsed) {
        Passage hint = setting->type == VALUE_CHOICE ? text_suggest_or(setting->choices, text, "")
                                                     : (Passage){""};
        if (setting->choices == split_names && strcasestr(text, "group")) {
            TEXT_COPY(hint.text, "--group COLUMN keeps each group's rows on one side");
        }
        return error_input(error, "%s must be %s, not '%.60s'%s%s", setting->name,
                           setting_range(setting).text, text, *hint.text ? "; " : "", hint.text);
    }
    *settings = changed;
    settings->given[row_of(setting)] = true;
    return true;
}

bool settings_set_named(Settings *settings, const char *name, const char *text, Error *error)
{
    const Setting *setting = setting_find(name, error);
    return setting && settings_set(settings, setting, text, error);
}

void settings_unset(Settings *settings, const Setting *setting)
{
    Settings defaults = settings_default();
    memcpy(field(settings, setting), field(&defaults, setting), setting->size);
    settings->given[row_of(setting)] = false;
}

bool settings_restore(Settings *settings, const Setting *setting, const char *text, Error *error)
{
    Settings defaults = settings_default();
    if (settings_set(settings, setting, text, error)) {
        return true;
    }
    if (!text_equal(text, settings_text(&defaults, setting).text)) {
        return false;
    }
    settings_unset(settings, setting);
    return true;
}

bool settings_is_given(const Settings *settings, const Setting *setting)
{
    return settings->given[row_of(setting)];
}

bool settings_given(const Settings *settings, const char *name)
{
    return settings_is_given(settings, setting_find(name, NULL));
}

bool settings_differ(const Settings *a, const Settings *b, const Setting *setting)
{
    return !text_equal(settings_text(a, setting).text, settings_text(b, setting).text);
}

void settings_override(Settings *settings, const Settings *overrides)
{
    for (const Setting *setting = settings_table; setting < settings_table + SETTING_COUNT;
         setting++) {
        if (settings_is_given(overrides, setting)) {
            memcpy(field(settings, setting), field(overrides, setting), setting->size);
            settings->given[row_of(setting)] = true;
        }
    }
    /* Asking for epochs overrules a number of steps from further down. */
    if (settings_given(overrides, "epochs") && !settings_given(overrides, "steps")) {
        settings_unset(settings, setting_find("steps", NULL));
    }
}

static bool lists_names(const Setting *setting)
{
    static const char *const names[] = {"freeze", "no_decay", "ignore", "categorical", NULL};
    return text_find_name(names, setting->name) >= 0;
}

static bool read_yaml_entry(Settings *settings, const Setting *setting, const YamlNode *value,
                            Error *error)
{
    if (value->kind == YAML_MAP || (value->kind == YAML_LIST && setting->type != VALUE_TEXT)) {
        return yaml_error(error, value, "%s must be %s", setting->name,
                          setting_range(setting).text);
    }
    if (!yaml_check_flat(value, setting->name, error)) {
        return false;
    }
    char text[2 * SETTING_TEXT]; /* so what is cut to fit is still too long for a setting */
    yaml_join(value, lists_names(setting), text, sizeof text);
    return settings_set(settings, setting, text, error) ||
           error_within(error, "%s:%d", value->file, value->line);
}

bool settings_read_yaml(Settings *settings, const YamlNode *train, Error *error)
{
    const char *names[SETTING_COUNT + 2] = {0};
    list_names(names);
    names[SETTING_COUNT] = "dataset";
    if (!train || (train->kind == YAML_TEXT && !*train->text)) {
        return true;
    }
    if (train->kind != YAML_MAP) {
        return yaml_check_keys(train, names, "'train'", error);
    }

    for (int i = 0; i < train->count; i++) {
        const YamlNode *key = train->entries[i].key;
        if (text_same_name(key->text, "learning_rate")) {
            return yaml_error(error, key, "unknown key '%s' in 'train'; did you mean 'lr'?",
                              key->text);
        }
        const Setting *setting = setting_find(key->text, NULL);
        const YamlNode *value = train->entries[i].value;
        if (setting && !value->is_null && !read_yaml_entry(settings, setting, value, error)) {
            return false;
        }
    }
    return yaml_check_keys(train, names, "'train'", error);
}

json_t *settings_value(const Settings *settings, const Setting *setting)
{
    const void *value = field(settings, setting);
    switch (setting->type) {
    case VALUE_INTEGER:
        return json_integer(*(const int64_t *)value);
    case VALUE_NUMBER:
        return json_real(*(const double *)value);
    case VALUE_CHOICE:
        return json_string(setting->choices[*(const int *)value]);
    case VALUE_SWITCH:
        return json_boolean(*(const bool *)value);
    default:
        return holds_lines(setting) ? record_make_lines(value) : record_make_text(value);
    }
}

SettingText setting_text_of_value(const json_t *value)
{
    SettingText text = {""};
    if (json_is_integer(value)) {
        TEXT_FORMAT(text.text, "%lld", (long long)json_integer_value(value));
    } else if (json_is_real(value)) {
        TEXT_COPY(text.text, text_exact(json_real_value(value)).text);
    } else if (json_is_boolean(value)) {
        TEXT_COPY(text.text, json_is_true(value) ? "true" : "false");
    } else if (json_is_string(value)) {
        TEXT_COPY(text.text, json_string_value(value));
    }
    return text;
}

SettingText settings_text(const Settings *settings, const Setting *setting)
{
    json_t *value = settings_value(settings, setting);
    SettingText text = setting_text_of_value(value);
    json_decref(value);
    return text;
}

json_t *settings_to_json(const Settings *settings)
{
    json_t *object = json_object();
    json_t *given = json_array();
    for (const Setting *setting = settings_table; setting < settings_table + SETTING_COUNT;
         setting++) {
        json_object_set_new(object, setting->name, settings_value(settings, setting));
        if (settings_is_given(settings, setting)) {
            json_array_append_new(given, json_string(setting->name));
        }
    }
    json_object_set_new(object, "given", given);
    return object;
}

bool settings_from_json(Settings *settings, const json_t *object, Error *error)
{
    *settings = settings_default();
    for (const Setting *setting = settings_table; setting < settings_table + SETTING_COUNT;
         setting++) {
        const json_t *value = json_object_get(object, setting->name);
        if (value &&
            !settings_restore(settings, setting, setting_text_of_value(value).text, error)) {
            return false;
        }
    }

    memset(settings->given, 0, sizeof settings->given);
    size_t index = 0;
    const json_t *name = NULL;
    json_array_foreach (json_object_get(object, "given"), index, name) {
        const Setting *setting =
            json_is_string(name) ? setting_find(json_string_value(name), NULL) : NULL;
        if (setting) {
            settings->given[row_of(setting)] = true;
        }
    }
    return true;
}

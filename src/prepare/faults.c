#include "prepare/faults.h"

#include "base/yaml.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

typedef struct {
    const char *engine;
    int architecture; /* 0 for all */
    int cudnn_from;
    int cudnn_before;
} Fault;

/* cuDNN numbers its engines anew from release to release, hence the ranges. */
static const Fault published[] = {
    /* Differs from run to run, though not marked so (pytorch/pytorch#188318, #189483). */
    {"conv-forward-5", 86, 92301, 92400},
    /* May reach a cuBLASLt kernel that reads out of bounds (pytorch/pytorch#190112, #191701). */
    {"conv-forward-58", 120, 92300, INT_MAX},
    {"conv-backward-63", 120, 92300, INT_MAX},
    {"conv-weights-63", 120, 92300, INT_MAX},
};

Path faults_list_path(void)
{
    return path_join(path_config_home().text, "faulty-engines.yaml");
}

static void add_if_it_applies(const Device *device, Fault fault, Rulings *barred)
{
    if ((fault.architecture == 0 || fault.architecture == device->architecture) &&
        device->cudnn_version >= fault.cudnn_from && device->cudnn_version < fault.cudnn_before) {
        rulings_add(barred, "", fault.engine);
    }
}

static bool is_engine_name(const char *name)
{
    static const char *const named[] = {
        "attention-fused",  "attention-batched", "batchnorm-at-once",  "batchnorm-on-chip",
        "batchnorm-pooled", "conv-nchw",         "epilogue-backward",  "epilogue-forward",
        "epilogue-weights", "fused-tail",        "lstm-on-chip",       "lstm-persistent",
        "lstm-standard",    "lstm-stacked",      "perceptron-on-chip", NULL};
    const char *digits = name + strlen(name);
    while (digits > name && isdigit((unsigned char)digits[-1])) {
        digits--;
    }
    long number = strtol(digits, NULL, 10);
    for (int pass = 0; pass_names[pass]; pass++) {
        if (text_same_name(text_label("conv-%s-%ld", pass_names[pass], number).text, name)) {
            return true;
        }
    }
    return text_find_name(named, name) >= 0;
}

/* Up to three numbers with dots between them. Returns how many, or 0 for other text. */
static int read_dotted(const char *text, long parts[3])
{
    for (int count = 1; count <= 3 && isdigit((unsigned char)*text); count++) {
        char *end = NULL;
        parts[count - 1] = strtol(text, &end, 10);
        if (parts[count - 1] > 9999 || *end != '.') {
            return parts[count - 1] <= 9999 && !*end ? count : 0;
        }
        text = end + 1;
    }
    return 0;
}

static bool read_architecture(const YamlNode *node, int *architecture, Error *error)
{
    const char *text = NULL;
    if (!yaml_text(node, "architecture", &text, error) || !text) {
        return !node;
    }
    const char *number = strncasecmp(text, "sm", 2) == 0 ? text + 2 + (text[2] == '_') : text;
    long parts[3] = {0};
    int count = read_dotted(number, parts);
    *architecture = (int)(count == 2 ? 10 * parts[0] + parts[1] : parts[0]);
    return ((count == 1 || count == 2) && *architecture >= 50) ||
           yaml_error(error, node, "architecture must be like sm_90 or 9.0, not '%.40s'", text);
}

static bool read_version(const YamlNode *entry, const char *key, int *version, Error *error)
{
    const YamlNode *node = yaml_get(entry, key);
    const char *text = NULL;
    if (!yaml_text(node, key, &text, error) || !text) {
        return !node;
    }
    long parts[3] = {0};
    bool is_version =
        read_dotted(text, parts) > 0 && parts[0] < 100 && parts[1] < 100 && parts[2] < 100;
    *version = (int)(10000 * parts[0] + 100 * parts[1] + parts[2]);
    return is_version ||
           yaml_error(error, node, "%s must be like 9.19 or 9.23.1, not '%.40s'", key, text);
}

/* An entry is a name, or a map that also says where the fault is. */
static bool read_entry(const YamlNode *entry, Fault *fault, Error *error)
{
    static const char *const keys[] = {"name", "architecture", "cudnn_from", "cudnn_before", NULL};
    bool is_map = entry->kind == YAML_MAP;
    *fault = (Fault){.engine = "", .cudnn_before = INT_MAX};
    if (is_map &&
        !(yaml_check_keys(entry, keys, "an engine", error) &&
          read_architecture(yaml_get(entry, "architecture"), &fault->architecture, error) &&
          read_version(entry, "cudnn_from", &fault->cudnn_from, error) &&
          read_version(entry, "cudnn_before", &fault->cudnn_before, error))) {
        return false;
    }
    if (fault->cudnn_from >= fault->cudnn_before) {
        return yaml_error(error, entry, "cudnn_before must be later than cudnn_from");
    }
    return yaml_text(is_map ? yaml_get(entry, "name") : entry, "name", &fault->engine, error) &&
           (is_engine_name(fault->engine) ||
            yaml_error(error, entry,
                       "'%.40s' is no engine's name; the profile gives them, such as "
                       "conv-forward-5, conv-backward-25, conv-weights-47 or lstm-persistent",
                       fault->engine));
}

static bool read_list(const Device *device, const YamlNode *root, Rulings *barred, Error *error)
{
    if (!yaml_check_keys(root, (const char *const[]){"engines", NULL}, "this file", error)) {
        return false;
    }
    const YamlNode *list = yaml_get(root, "engines");
    if (!list || (list->kind == YAML_TEXT && !*list->text)) {
        return true;
    }
    bool is_list = list->kind == YAML_LIST;
    for (int i = 0; i < (is_list ? list->count : 1); i++) {
        Fault fault;
        if (!read_entry(is_list ? list->entries[i].value : list, &fault, error)) {
            return false;
        }
        add_if_it_applies(device, fault, barred);
    }
    return true;
}

bool faults_find(const Device *device, Rulings *barred, Error *error)
{
    for (int i = 0; i < COUNT_OF(published); i++) {
        add_if_it_applies(device, published[i], barred);
    }
    Path path = faults_list_path();
    if (!file_exists(path.text)) {
        return true;
    }
    YamlDocument document;
    if (!yaml_load_even_empty(&document, path.text, error)) {
        return false;
    }
    bool read = !document.root || read_list(device, document.root, barred, error);
    yaml_close(&document);
    return read;
}

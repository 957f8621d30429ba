#include "model/references.h"

#include "base/memory.h"

#include <string.h>

#define INPUT_NAME "input"

BuiltEntry *references_add(References *references, const LayerSpec *spec, const Value *output)
{
    BuiltEntry *entry = APPEND(references->entries, references->count);
    TEXT_COPY(entry->name, spec->name);
    entry->output = output;
    entry->line = spec->node->line;
    return entry;
}

static const BuiltEntry *find(const References *references, const char *prefix, const char *name)
{
    for (int length = (int)strlen(prefix); length >= 0; length--) {
        bool ends_a_part = length == 0 || prefix[length - 1] == '.';
        for (int i = references->count - 1; ends_a_part && i >= 0; i--) {
            const BuiltEntry *entry = &references->entries[i];
            if (strncmp(entry->name, prefix, (size_t)length) == 0 &&
                text_equal(entry->name + length, name)) {
                return entry;
            }
        }
    }
    return NULL;
}

/* The entry of this name among those that are being built or are still to come; or NULL. */
static const YamlNode *find_unfinished(const References *references, const char *name)
{
    for (const OpenList *open = references->innermost; open; open = open->outer) {
        for (int i = open->position; i < open->list->count; i++) {
            const YamlNode *entry = open->list->entries[i].value;
            const YamlNode *given = yaml_get(entry, "name");
            if (given && given->kind == YAML_TEXT && text_equal(given->text, name)) {
                return entry;
            }
        }
    }
    return NULL;
}

static bool refuse_name(const References *references, Builder *builder, const LayerSpec *spec,
                        const char *key, const YamlNode *name)
{
    const YamlNode *unfinished = find_unfinished(references, name->text);
    if (unfinished) {
        Label why =
            unfinished == spec->node
                ? text_label("that is this layer itself")
                : text_label("the one on line %d must come before this one", unfinished->line);
        return yaml_error(builder->error, name, "%s: no earlier layer is called '%.80s'; %s", key,
                          name->text, why.text);
    }
    const char **names = memory_new((size_t)references->count + 2, sizeof *names);
    int count = 0;
    for (int i = 0; i < references->count; i++) {
        const char *full = references->entries[i].name;
        names[count++] = full + (text_starts_with(full, spec->prefix) ? strlen(spec->prefix) : 0);
    }
    names[count] = text_equal(key, "from") || count == 0 ? INPUT_NAME : NULL;
    yaml_error(builder->error, name, "%s: no earlier layer is called '%.80s'; %s", key, name->text,
               strchr(name->text, ',') ? "put several names in brackets, as in [a, b]"
                                       : text_suggest(names, name->text).text);
    free(names);
    return false;
}

static void notice_other_meaning(const References *references, Model *model, const YamlNode *name,
                                 const BuiltEntry *chosen)
{
    bool is_an_input = false;
    for (int i = 0; i < model->graph.input_count; i++) {
        is_an_input |= model->graph.inputs[i].value == chosen->output;
    }
    if (text_same_name(name->text, INPUT_NAME) && !is_an_input) {
        model_notice(model,
                     "%s:%d: from: '%s' is the layer of that name on line %d, not what enters the "
                     "model or block; rename that layer",
                     name->file, name->line, name->text, chosen->line);
    }
    for (const BuiltEntry *entry = references->entries; entry < chosen; entry++) {
        if (text_equal(entry->name, chosen->name) && entry->output != chosen->output) {
            model_notice(model,
                         "%s:%d: from: the layers on lines %d and %d are both called '%.80s'; the "
                         "later is used",
                         name->file, name->line, entry->line, chosen->line, name->text);
            return;
        }
    }
}

static bool read_source(const References *references, Builder *builder, const LayerSpec *spec,
                        const YamlNode *written, const Value **source)
{
    const YamlNode *node = NULL;
    const char *name = "";
    if (!spec_substitute(builder, written, spec->scope, &node) ||
        !yaml_text(node, "from", &name, builder->error)) {
        return false;
    }
    const BuiltEntry *entry = find(references, spec->prefix, name);
    if (!entry && !text_same_name(name, INPUT_NAME)) {
        return refuse_name(references, builder, spec, "from", node ? node : written);
    }
    if (entry && node) {
        notice_other_meaning(references, builder->model, node, entry);
    }
    *source = entry ? entry->output : spec->scope ? spec->scope->input : builder->input;
    return true;
}

bool references_read_sources(const References *references, Builder *builder, const LayerSpec *spec,
                             const Value **sources, int *count)
{
    const YamlNode *from = NULL;
    if (!spec_option(builder, spec, "from", &from)) {
        return false;
    }
    if (!from) {
        return true;
    }
    bool is_list = from->kind == YAML_LIST;
    *count = is_list ? from->count : 1;
    if (*count < 1 || *count > MAX_SOURCES) {
        return yaml_error(builder->error, from, "'from' must name between 1 and %d layers",
                          MAX_SOURCES);
    }
    for (int i = 0; i < *count; i++) {
        if (!read_source(references, builder, spec, is_list ? from->entries[i].value : from,
                         &sources[i])) {
            return false;
        }
    }
    return true;
}

bool references_read_share(const References *references, Builder *builder, const LayerSpec *spec,
                           BuiltEntry *other)
{
    const YamlNode *node = NULL;
    const char *name = NULL;
    if (!spec_option(builder, spec, "share", &node) ||
        !yaml_text(node, "share", &name, builder->error)) {
        return false;
    }
    const BuiltEntry *entry = name ? find(references, spec->prefix, name) : NULL;
    if (entry) {
        *other = *entry;
    }
    return entry || !name || refuse_name(references, builder, spec, "share", node);
}

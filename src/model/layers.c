#include "model/layers.h"

#include "base/memory.h"
#include "model/references.h"
#include "ops/ops.h"

#include <limits.h>
#include <string.h>

#define RESIDUAL "residual"

enum {
    MAX_NESTING = 32,
    MAX_REPEAT = 1000,
    MAX_BLOCKS = 100,
    MAX_OPTIONS = 32, /* of a block or a layer */
};

/* The keys that every entry may have. */
static const char *const common_keys[] = {"type", "name", "repeat", "first", "from", "share"};

typedef struct {
    char text[MAX_NAME_LENGTH];
} Name;

typedef struct {
    Builder *builder;
    const YamlNode *blocks;
    References references;
    int depth;
    int64_t entries_read;
    Error *error;
} Walk;

/* What an entry's type stands for. With neither, it is a residual. */
typedef struct {
    const Spelling *spelling;
    bool takes_ids;
    const YamlNode *block;
    BuiltEntry shared; /* its name is "" if the entry shares nothing */
} Meaning;

/* Unnamed entries are called `positions` plus their position, named ones `prefix` plus their name.
 */
static bool add_list(Walk *walk, const YamlNode *list, const Scope *scope, const char *positions,
                     const char *prefix);

static bool check_keys(const Walk *walk, const LayerSpec *spec, const char *const *options)
{
    const char *keys[COUNT_OF(common_keys) + MAX_OPTIONS + 1] = {0};
    memcpy(keys, common_keys, sizeof common_keys);
    const char **own_keys = keys + COUNT_OF(common_keys);
    for (int i = 0; options && options[i]; i++) {
        own_keys[i] = options[i];
    }
    Label where = text_label("a %.60s layer", spec->type);
    return (spec->node->kind != YAML_MAP ||
            yaml_check_keys(spec->node, keys, where.text, walk->error)) &&
           (!spec->first || yaml_check_keys(spec->first, own_keys, "'first'", walk->error));
}

/* ---- The three kinds of entry ---- */

/* A survey has no data, so it follows only what feeds what. */
static void survey_layer(Builder *builder, const LayerSpec *spec, const Meaning *meaning)
{
    int input = builder_find_input(builder, spec->sources[0]);
    bool finds_own_ids = text_equal(spec->type, "categories");
    if (input >= 0 && meaning->takes_ids && !finds_own_ids) {
        builder->survey->inputs.items[input].is_whole = true;
        builder->survey->inputs.items[input].is_ids = true;
    }
    int length = 0;
    if (text_equal(spec->type, "positions") &&
        spec_integer(builder, spec, "length", 1, INT_MAX, &length)) {
        int known = builder->survey->positions;
        builder->survey->positions = known > 0 ? (int)smaller(known, length) : length;
    }
    builder->last = graph_add_value(&builder->model->graph, builder->input->type);
}

static bool add_layer(Walk *walk, const LayerSpec *spec, const Meaning *meaning)
{
    const Spelling *spelling = meaning->spelling;
    if (!check_keys(walk, spec, spelling->options)) {
        return false;
    }
    if (walk->builder->survey) {
        survey_layer(walk->builder, spec, meaning);
        return true;
    }
    builder_begin_layer(walk->builder, spec);
    return spelling->build(walk->builder, spec);
}

static bool add_block(Walk *walk, const LayerSpec *spec, const YamlNode *block)
{
    if (!yaml_check_keys(block, OPTIONS("parameters", "layers"), "a block", walk->error)) {
        return false;
    }
    const YamlNode *defaults = yaml_get(block, "parameters");
    const YamlNode *layers = yaml_get(block, "layers");
    if (!layers) {
        return yaml_error(walk->error, block, "a block needs 'layers'");
    }
    if (defaults && (defaults->kind != YAML_MAP || defaults->count > MAX_OPTIONS)) {
        return yaml_error(walk->error, defaults,
                          "'parameters' must map at most %d names to a default or to 'required'",
                          MAX_OPTIONS);
    }

    const char *options[MAX_OPTIONS + 1] = {0};
    for (int i = 0; defaults && i < defaults->count; i++) {
        options[i] = defaults->entries[i].key->text;
    }
    Scope scope = {defaults, spec->node, spec->first, spec->scope, spec->sources[0]};
    Name inside;
    TEXT_FORMAT(inside.text, "%s.", spec->name);
    walk->builder->last = spec->sources[0];
    return check_keys(walk, spec, options) &&
           add_list(walk, layers, &scope, inside.text, inside.text);
}

/* Returns the branch's output, or NULL. An absent branch passes its input on. */
static const Value *add_branch(Walk *walk, const LayerSpec *spec, const YamlNode *list,
                               const char *branch)
{
    Name positions;
    TEXT_FORMAT(positions.text, "%s.%s.", spec->name, branch);
    walk->builder->last = spec->sources[0];
    return !list || add_list(walk, list, spec->scope, positions.text, spec->prefix)
               ? walk->builder->last
               : NULL;
}

/* body(x) + shortcut(x). A `projection` is a shortcut that is built only when the body changes the
 * shape, which is what lets one block describe every stage of a ResNet. */
static bool add_residual(Walk *walk, const LayerSpec *spec)
{
    const YamlNode *body = spec_node(spec, "body");
    const YamlNode *shortcut = spec_node(spec, "shortcut");
    const YamlNode *projection = spec_node(spec, "projection");
    if (!check_keys(walk, spec, OPTIONS("body", "shortcut", "projection"))) {
        return false;
    }
    if (!body || (shortcut && projection)) {
        return yaml_error(
            walk->error, spec->node,
            "a residual needs 'body', and at most one of 'shortcut' and 'projection'");
    }

    const Value *ends[2] = {add_branch(walk, spec, body, "body")};
    if (ends[0] && projection && !shape_equal(spec->sources[0]->shape, ends[0]->shape)) {
        shortcut = projection;
    }
    ends[1] = ends[0] ? add_branch(walk, spec, shortcut, "shortcut") : NULL;
    if (!ends[1]) {
        return false;
    }
    if (!shape_equal(ends[0]->shape, ends[1]->shape)) {
        return yaml_error(walk->error, spec->node,
                          "layer '%s' (residual) cannot add its body's %s to its %s's %s",
                          spec->name, shape_label(ends[0]->shape).text,
                          shortcut ? "shortcut" : "input", shape_label(ends[1]->shape).text);
    }
    LayerSpec sum = *spec;
    sum.sources = ends;
    sum.source_count = COUNT_OF(ends);
    builder_begin_layer(walk->builder, &sum);
    return builder_fold(walk->builder, &sum, &op_add);
}

/* ---- Any entry ---- */

static bool check_entry(Walk *walk, const LayerSpec *spec, const Meaning *meaning)
{
    if (++walk->entries_read > 10 * MAX_LAYERS || walk->builder->model->layer_count >= MAX_LAYERS) {
        return yaml_error(walk->error, spec->node, "a model may have at most %s layers",
                          text_count(MAX_LAYERS).text);
    }
    if (strlen(spec->name) + 1 >= MAX_NAME_LENGTH) {
        return yaml_error(walk->error, spec->node, "a layer's full name may be at most %d bytes",
                          MAX_NAME_LENGTH - 2);
    }
    bool joins = meaning->spelling && meaning->spelling->joins;
    bool may_join = meaning->spelling && meaning->spelling->may_join;
    if (!may_join && joins != (spec->source_count > 1)) {
        return yaml_error(walk->error, spec->node, "layer '%s' (%s) %s", spec->name, spec->type,
                          joins ? "needs two inputs or more, as in 'from: [a, b]'"
                                : "takes one input; join several with add, multiply or concat");
    }
    return true;
}

static bool add_once(Walk *walk, const LayerSpec *spec, const Meaning *meaning)
{
    Builder *builder = walk->builder;
    Sharing *outer = builder->sharing;
    Sharing sharing = {spec->name, meaning->shared.name, 0};
    builder->sharing = *sharing.other ? &sharing : outer;
    bool added = check_entry(walk, spec, meaning) &&
                 (meaning->spelling ? add_layer(walk, spec, meaning)
                  : meaning->block  ? add_block(walk, spec, meaning->block)
                                    : add_residual(walk, spec));
    builder->sharing = outer;
    references_add(&walk->references, spec, builder->last);
    if (added && !builder->survey && *sharing.other && sharing.found == 0) {
        Phrase remedy = {""};
        if (meaning->shared.repetitions > 0) {
            TEXT_FORMAT(remedy.text, "; name one of its repetitions, such as %s.0", sharing.other);
        }
        return yaml_error(walk->error, spec->node, "layer '%s' (%s) has no weights that '%s' has%s",
                          spec->name, spec->type, sharing.other, remedy.text);
    }
    return added;
}

/* Two repeated entries share repetition for repetition. */
static Meaning meaning_of_repetition(const Meaning *meaning, int repetition)
{
    Meaning once = *meaning;
    if (meaning->shared.repetitions > 0) {
        TEXT_APPEND(once.shared.name, ".%d", repetition);
        once.shared.repetitions = 0;
    }
    return once;
}

/* The first repetition takes the entry's sources, and each other the one before it. */
static bool add_repeated(Walk *walk, const LayerSpec *spec, const Meaning *meaning)
{
    int repeat = 0;
    if (!spec_integer(walk->builder, spec, "repeat", 0, MAX_REPEAT, &repeat)) {
        return false;
    }
    const BuiltEntry *shared = &meaning->shared;
    if (shared->repetitions > 0 && repeat > shared->repetitions) {
        return yaml_error(walk->error, spec->node,
                          "layer '%s' (%s) has %d repetitions, but '%s' has only %d to share; to "
                          "share one with all, name it, as in %s.0",
                          spec->name, spec->type, repeat, shared->name, shared->repetitions,
                          shared->name);
    }
    walk->builder->last = spec->sources[0];
    for (int i = 0; i < repeat; i++) {
        Name name;
        Name prefix;
        TEXT_FORMAT(name.text, "%s.%d", spec->name, i);
        TEXT_FORMAT(prefix.text, "%s.", name.text);
        const Value *previous = walk->builder->last;
        LayerSpec once = *spec;
        once.name = name.text;
        once.prefix = prefix.text;
        once.first = i == 0 ? yaml_get(spec->node, "first") : NULL;
        once.sources = i == 0 ? spec->sources : &previous;
        once.source_count = i == 0 ? spec->source_count : 1;
        Meaning meant = meaning_of_repetition(meaning, i);
        if (!add_once(walk, &once, &meant)) {
            return false;
        }
    }
    references_add(&walk->references, spec, walk->builder->last)->repetitions = repeat;
    return true;
}

static bool read_type(Walk *walk, LayerSpec *spec)
{
    const YamlNode *node = spec->node;
    const YamlNode *written = node->kind == YAML_TEXT ? node : yaml_get(node, "type");

    const YamlNode *type = NULL;
    if (!spec_substitute(walk->builder, written, spec->scope, &type)) {
        return false;
    }
    if (type) {
        return yaml_text(type, "type", &spec->type, walk->error);
    }
    const char *key = node->kind == YAML_MAP && node->count ? node->entries[0].key->text : "";
    if (text_nearest(OPTIONS("type"), key)) {
        return yaml_error(walk->error, node, "unknown key '%.80s'; did you mean 'type'?", key);
    }
    return yaml_error(walk->error, node, "a layer needs 'type', as in {type: linear, units: 10}");
}

static bool refuse_type(const Walk *walk, const LayerSpec *spec)
{
    const char **names = NULL;
    int count = 0;
    for (const OpType *const *op = ALL_OPS; *op; op++) {
        for (const Spelling *each = (*op)->spellings; each && each->name; each++) {
            *APPEND(names, count) = each->name;
        }
    }
    *APPEND(names, count) = RESIDUAL;
    for (int i = 0; walk->blocks && i < smaller(walk->blocks->count, MAX_BLOCKS); i++) {
        *APPEND(names, count) = walk->blocks->entries[i].key->text;
    }
    *APPEND(names, count) = NULL;
    yaml_error(walk->error, spec->node, "unknown layer type '%.80s'; %s", spec->type,
               text_suggest(names, spec->type).text);
    free(names);
    return false;
}

static bool find_meaning(const Walk *walk, LayerSpec *spec, Meaning *meaning)
{
    if (text_same_name(spec->type, RESIDUAL)) {
        spec->type = RESIDUAL;
        return true;
    }
    const YamlNode *block = yaml_get(walk->blocks, spec->type);
    for (const OpType *const *op = ALL_OPS; *op; op++) {
        for (const Spelling *each = (*op)->spellings; each && each->name; each++) {
            if (text_same_name(each->name, spec->type) && !(block && each->yields_to_blocks)) {
                meaning->spelling = each;
                meaning->takes_ids = (*op)->takes_ids;
                spec->type = each->name;
                return true;
            }
        }
    }
    meaning->block = block;
    return block || refuse_type(walk, spec);
}

/* A block's own parameter wins over a key of that name. */
static bool is_block_parameter(const Meaning *meaning, const char *key)
{
    return yaml_get_even_null(yaml_get(meaning->block, "parameters"), key) != NULL;
}

static bool add_entry(Walk *walk, LayerSpec spec)
{
    Builder *builder = walk->builder;
    const Value *sources[MAX_SOURCES] = {builder->last};
    spec.sources = sources;
    spec.source_count = 1;
    Meaning meaning = {0};
    const YamlNode *name_node = NULL;
    const YamlNode *repeat = NULL;
    const char *given = "";
    if (!read_type(walk, &spec) || !find_meaning(walk, &spec, &meaning) ||
        !spec_option(builder, &spec, "name", &name_node) ||
        !yaml_text(name_node, "name", &given, walk->error) ||
        !spec_option(builder, &spec, "repeat", &repeat) ||
        !(is_block_parameter(&meaning, "from") ||
          references_read_sources(&walk->references, builder, &spec, sources,
                                  &spec.source_count)) ||
        !(is_block_parameter(&meaning, "share") ||
          references_read_share(&walk->references, builder, &spec, &meaning.shared))) {
        return false;
    }

    Name name;
    Name prefix;
    if (*given) {
        TEXT_FORMAT(name.text, "%s%s", spec.prefix, given);
        text_replace_controls(name.text);
        TEXT_FORMAT(prefix.text, "%s.", name.text);
        spec.name = name.text;
        spec.prefix = prefix.text;
    }
    if (repeat) {
        return add_repeated(walk, &spec, &meaning);
    }
    if (yaml_get(spec.node, "first")) {
        return yaml_error(walk->error, spec.node, "'first' needs 'repeat'");
    }
    return add_once(walk, &spec, &meaning);
}

static bool add_list(Walk *walk, const YamlNode *list, const Scope *scope, const char *positions,
                     const char *prefix)
{
    if (list->kind != YAML_LIST) {
        return yaml_error(walk->error, list, "expected a list of layers, each after a '- '");
    }
    if (walk->depth >= MAX_NESTING) {
        return yaml_error(walk->error, list,
                          "blocks and residuals nest more than %d deep; does a block use itself?",
                          MAX_NESTING);
    }

    walk->depth++;
    OpenList open = {list, 0, walk->references.innermost};
    walk->references.innermost = &open;
    bool added = true;
    for (; added && open.position < list->count; open.position++) {
        Name name;
        TEXT_FORMAT(name.text, "%s%d", positions, open.position);
        const YamlNode *node = list->entries[open.position].value;
        added = add_entry(
            walk, (LayerSpec){.node = node, .scope = scope, .name = name.text, .prefix = prefix});
    }
    walk->references.innermost = open.outer;
    walk->depth--;
    return added;
}

bool layers_build(Builder *builder, const YamlNode *layers, const YamlNode *blocks,
                  const YamlNode *inputs)
{
    Walk walk = {.builder = builder, .blocks = blocks, .error = builder->error};
    for (int i = 0; inputs && i < inputs->count; i++) {
        const YamlNode *name = inputs->entries[i].value;
        references_add(&walk.references, &(LayerSpec){.node = name, .name = name->text},
                       builder->model->graph.inputs[i].value);
    }
    bool built = add_list(&walk, layers, NULL, "", "");
    free(walk.references.entries);
    return built;
}

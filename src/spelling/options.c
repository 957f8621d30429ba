/* Reading a layer's options, with the parameters of the enclosing block put in. */
#include "spelling/spelling.h"

#include "base/memory.h"
#include "graph/objective.h"

#include <string.h>

static bool look_up(Builder *builder, const YamlNode *node, const char *name, const Scope *scope,
                    const YamlNode **value)
{
    const YamlNode *fallback = scope ? yaml_get_even_null(scope->defaults, name) : NULL;
    if (!fallback) {
        return yaml_error(builder->error, node, "'$%s' is not a parameter of an enclosing block",
                          name);
    }

    const YamlNode *given = yaml_get(scope->first, name);
    given = given ? given : yaml_get(scope->use, name);
    if (!spec_substitute(builder, given, scope->outer, value)) {
        return false;
    }
    if (*value) {
        return true;
    }
    if (text_equal(fallback->text, "required")) {
        return yaml_error(builder->error, scope->use, "this block needs a value for '%s'", name);
    }
    *value = fallback->is_null ? NULL : fallback;
    return true;
}

static const YamlNode *computed_node(Builder *builder, const YamlNode *origin, double number)
{
    YamlNode *node = NEW(YamlNode);
    node->next = builder->computed;
    builder->computed = node;
    node->file = origin->file;
    node->line = origin->line;
    node->text = memory_copy_text(text_exact(number).text);
    return node;
}

/* A value is a plain one, a parameter such as $width, or a product such as 4 * $width. A parameter
 * that is null gives NULL. */
bool spec_substitute(Builder *builder, const YamlNode *node, const Scope *scope,
                     const YamlNode **value)
{
    *value = node;
    if (!node || !strchr(node->text, '$')) {
        return true;
    }

    Phrase factors;
    TEXT_COPY(factors.text, node->text);
    bool is_product = strchr(factors.text, '*') != NULL;
    double product = 1;
    char *rest = NULL;
    for (char *word = strtok_r(factors.text, "* ", &rest); word;
         word = strtok_r(NULL, "* ", &rest)) {
        const char *text = word;
        if (word[0] == '$') {
            if (!look_up(builder, node, word + 1, scope, value)) {
                return false;
            }
            text = *value ? (*value)->text : "";
        }
        if (!is_product && word[0] == '$' && !*rest) {
            return true;
        }

        double factor = 0;
        if (!is_product || !text_to_number(text, &factor)) {
            return yaml_error(builder->error, node,
                              "'%.80s' is neither a parameter nor a product such as 4 * $width",
                              node->text);
        }
        product *= factor;
    }
    *value = computed_node(builder, node, product);
    return true;
}

const YamlNode *spec_node(const LayerSpec *spec, const char *key)
{
    const YamlNode *overridden = yaml_get(spec->first, key);
    return overridden ? overridden : yaml_get(spec->node, key);
}

bool spec_option(Builder *builder, const LayerSpec *spec, const char *key, const YamlNode **value)
{
    return spec_substitute(builder, spec_node(spec, key), spec->scope, value);
}

bool spec_integer(Builder *builder, const LayerSpec *spec, const char *key, int low, int high,
                  int *integer)
{
    const YamlNode *node = NULL;
    if (!spec_option(builder, spec, key, &node) ||
        !yaml_integer(node, key, low, high, integer, builder->error)) {
        return false;
    }
    if (*integer < low) {
        return yaml_error(builder->error, spec->node, "layer '%s' (%s) needs '%s'", spec->name,
                          spec->type, key);
    }
    return true;
}

bool spec_number(Builder *builder, const LayerSpec *spec, const char *key, double low, double high,
                 double *number)
{
    const YamlNode *node = NULL;
    return spec_option(builder, spec, key, &node) &&
           yaml_number(node, key, low, high, number, builder->error);
}

bool spec_switch(Builder *builder, const LayerSpec *spec, const char *key, bool *on)
{
    const YamlNode *node = NULL;
    return spec_option(builder, spec, key, &node) && yaml_switch(node, key, on, builder->error);
}

bool spec_deviation(Builder *builder, const LayerSpec *spec, Fill *fill)
{
    double deviation = NAN;
    if (!spec_number(builder, spec, "std", 0, MAX_WIDTH, &deviation)) {
        return false;
    }
    if (!isnan(deviation)) {
        *fill = (Fill){FILL_NORMAL, (float)deviation};
    }
    return true;
}

bool spec_width(Builder *builder, const LayerSpec *spec, const char *key, int *width)
{
    const YamlNode *node = NULL;
    if (!spec_option(builder, spec, key, &node)) {
        return false;
    }
    if (!node || !text_same_name(node->text, "auto")) {
        *width = 0;
        return spec_integer(builder, spec, key, 1, MAX_WIDTH, width);
    }

    *width = objective_output_width(builder->request);
    return true;
}

/* An argument is an object of one key, such as "as_int" or "as_tensors", which says what its value
 * is. Entries of lists, and symbolic numbers, may be wrapped likewise. */
#include "torch/arguments.h"

#include "base/memory.h"

#include <math.h>
#include <string.h>

static const json_t *unwrapped(const json_t *wrapper)
{
    return json_object_iter_value(json_object_iter((json_t *)wrapper));
}

static const char *name_in(const json_t *value)
{
    for (; json_is_object(value); value = unwrapped(value)) {
        const json_t *name = json_object_get(value, "name");
        name = name ? name : json_object_get(value, "as_name");
        if (name) {
            return json_string_value(name);
        }
    }
    return NULL;
}

static size_t count_entries(const json_t *value)
{
    return json_is_array(value) ? json_array_size(value) : 1;
}

static const json_t *entry_of(const json_t *value, size_t index)
{
    return json_is_array(value) ? json_array_get(value, index) : value;
}

json_t *argument_names(const json_t *argument)
{
    json_t *names = json_array();
    const json_t *value = unwrapped(argument);
    for (size_t i = 0; i < count_entries(value); i++) {
        const char *name = name_in(entry_of(value, i));
        json_array_append_new(names, name ? json_string(name) : json_null());
    }
    return names;
}

static Item literal_item(const char *kind, const json_t *value)
{
    for (; json_is_object(value) && json_object_size(value) == 1; value = unwrapped(value)) {
        kind = json_object_iter_key(json_object_iter((json_t *)value));
    }
    const char *text = json_string_value(value);
    if (text_equal(kind, "as_none")) {
        return (Item){.kind = ITEM_NONE};
    }
    if (strstr(kind, "float")) {
        /* archive.c has made texts of the infinities and NaN. */
        double special = text && *text == 'n' ? NAN : text && *text == '-' ? -INFINITY : INFINITY;
        return (Item){ITEM_NUMBER, .number = text ? special : json_number_value(value)};
    }
    if (json_is_integer(value) || json_is_boolean(value)) {
        return (Item){ITEM_INTEGER,
                      .integer.size = json_integer_value(value) + json_is_true(value)};
    }
    return (Item){ITEM_TEXT, .text = text ? text : ""};
}

static Item read_item(Symbols *symbols, const char *kind, const json_t *value, Arguments *arguments)
{
    const char *name = text_equal(kind, "as_graph") ? NULL : name_in(value);
    if (!name) {
        return literal_item(kind, value);
    }
    int symbol = symbols_find(symbols, name);
    if (symbol == NO_SYMBOL) {
        compose_fail(symbols->composer, "reads '%.80s', which nothing has made", name);
        return (Item){.kind = ITEM_NONE};
    }
    if (arguments->count == 1 && text_equal(kind, "as_tensor")) {
        arguments->first_symbol = symbol;
    }
    if (symbols_owner(symbols, symbol)->is_unknown) {
        arguments->any_unknown = true;
        return (Item){.kind = ITEM_NONE};
    }
    return symbols_read(symbols, symbol);
}

Arguments arguments_read(Symbols *symbols, const json_t *node)
{
    Arguments arguments = {.first_symbol = NO_SYMBOL};
    size_t items = 0;
    size_t index = 0;
    json_t *input = NULL;
    json_array_foreach (json_object_get(node, "inputs"), index, input) {
        json_t *wrapper = json_object_get(input, "arg");
        const char *kind = text_or_empty(json_object_iter_key(json_object_iter(wrapper)));
        const json_t *value = unwrapped(wrapper);
        size_t count = count_entries(value);
        items += count + 1;
        if (items > MAX_ITEMS) {
            compose_fail(symbols->composer, "has more than %d arguments", MAX_ITEMS);
            break;
        }
        Argument *argument = APPEND(arguments.items, arguments.count);
        *argument =
            (Argument){record_text(input, "name"), memory_new(count + 1, sizeof(Item)), (int)count};
        for (size_t i = 0; i < count; i++) {
            argument->items[i] = read_item(symbols, kind, entry_of(value, i), &arguments);
        }
    }
    return arguments;
}

void arguments_free(Arguments *arguments)
{
    for (int i = 0; i < arguments->count; i++) {
        free(arguments->items[i].items);
    }
    free(arguments->items);
}

/* One change to a program's JSON, which mostly leaves it well formed. */
#include "exported.h"

#include <string.h>

/* Where a value is in its object or list. */
typedef struct {
    json_t *parent;
    const char *key; /* NULL in a list */
    size_t index;
    json_t *value;
} Slot;

typedef struct {
    Slot *items;
    int count;
} Slots;

/* Those under `parent` that have this key, or with NULL those of this type. */
typedef struct {
    const char *key;
    json_type type;
} Wanted;

static void find_slots(json_t *parent, Wanted wanted, Slots *found);

static void consider(Slot slot, Wanted wanted, Slots *found)
{
    const char *key = text_or_empty(slot.key);
    json_type type = json_is_boolean(slot.value) ? JSON_TRUE : json_typeof(slot.value);
    if (wanted.key ? text_equal(key, wanted.key)
                   : type == wanted.type && !text_equal(key, "kind")) {
        *APPEND(found->items, found->count) = slot;
    }
    find_slots(slot.value, wanted, found);
}

static void find_slots(json_t *parent, Wanted wanted, Slots *found)
{
    const char *key = NULL;
    size_t index = 0;
    json_t *value = NULL;
    json_object_foreach (parent, key, value) {
        consider((Slot){parent, key, .value = value}, wanted, found);
    }
    json_array_foreach (parent, index, value) {
        consider((Slot){parent, .index = index, .value = value}, wanted, found);
    }
}

/* It has no value if there is none such. */
static Slot choose_slot(Choices *choices, json_t *parent, Wanted wanted)
{
    Slots found = {0};
    find_slots(parent, wanted, &found);
    Slot slot = found.count > 0 ? found.items[choose(choices, (size_t)found.count)] : (Slot){0};
    free(found.items);
    return slot;
}

/* Takes `value`. */
static void replace(Slot slot, json_t *value)
{
    if (slot.key) {
        json_object_set_new(slot.parent, slot.key, value);
    } else {
        json_array_set_new(slot.parent, slot.index, value);
    }
}

static json_t *choose_integer(Choices *choices)
{
    static const json_int_t extremes[] = {255,       4096,      46341,      65536,
                                          1 << 24,   1 << 30,   2000000000, INT32_MAX,
                                          1LL << 32, 1LL << 53, 1LL << 62,  INT64_MAX};
    if (choose(choices, 3) > 0) {
        return json_integer((json_int_t)choose(choices, 20) - 5);
    }
    json_int_t extreme = extremes[choose(choices, COUNT_OF(extremes))];
    return json_integer(choose(choices, 4) == 1 ? -extreme - 1 : extreme);
}

/* The reader takes a text for NaN or an infinity. */
static json_t *choose_real(Choices *choices)
{
    static const double reals[] = {0, 1, -1, 0.5, 2.5, 1e-30, 1e9, 1e30, -1e30, 1e300};
    static const char *const specials[] = {"n", "inf", "-inf"};
    return choose(choices, 4) == 1 ? json_string(specials[choose(choices, COUNT_OF(specials))])
                                   : json_real(reals[choose(choices, COUNT_OF(reals))]);
}

/* Its start, then some other characters many times or few, and its end. */
static json_t *spoilt_text(Choices *choices, const char *text)
{
    static const char *const pieces[] = {"",   "\033[2J", ",", ";", ".",  "...", "->",     "a",
                                         "ab", "\n",      "_", "é", "%n", "../", "File \""};
    size_t start = choose(choices, strlen(text) + 1);
    size_t end = start + choose(choices, strlen(text) - start + 1);
    const char *piece = pieces[choose(choices, COUNT_OF(pieces))];
    Passage spoilt;
    TEXT_FORMAT(spoilt.text, "%.*s", (int)start, text);
    for (int left = choose(choices, 4) == 1 ? 100 : 1; left > 0; left--) {
        TEXT_APPEND(spoilt.text, "%s", piece);
    }
    TEXT_APPEND(spoilt.text, "%s", text + end);
    return json_string(spoilt.text);
}

static void change_length(Choices *choices, json_t *list)
{
    size_t place = choose(choices, json_array_size(list));
    size_t way = choose(choices, 8);
    if (way == 0) {
        json_array_clear(list);
    } else if (way < 4) {
        json_array_remove(list, place);
    }
    for (size_t left = way == 4 ? 5 : way > 4; left > 0; left--) {
        json_array_insert_new(list, place, json_deep_copy(json_array_get(list, place)));
    }
}

static void change_value(Choices *choices, json_t *part)
{
    static const json_type types[] = {JSON_INTEGER, JSON_INTEGER, JSON_INTEGER, JSON_INTEGER,
                                      JSON_ARRAY,   JSON_ARRAY,   JSON_REAL,    JSON_TRUE,
                                      JSON_STRING,  JSON_OBJECT};
    json_type type = types[choose(choices, COUNT_OF(types))];
    Slot slot = choose_slot(choices, part, (Wanted){.type = type});
    if (!slot.value) {
        return;
    }
    if (type == JSON_ARRAY) {
        change_length(choices, slot.value);
        return;
    }
    replace(slot, type == JSON_INTEGER  ? choose_integer(choices)
                  : type == JSON_REAL   ? choose_real(choices)
                  : type == JSON_TRUE   ? json_boolean(json_is_false(slot.value))
                  : type == JSON_STRING ? spoilt_text(choices, json_string_value(slot.value))
                                        : json_null());
}

/* A size that changes everywhere at once may well leave the program valid. */
static void change_throughout(Choices *choices, const Excerpt *excerpt)
{
    Wanted integers = {.type = JSON_INTEGER};
    json_t *sizes = choose_slot(choices, excerpt->tensors, (Wanted){.key = "sizes"}).value;
    json_int_t old = json_integer_value(choose_slot(choices, sizes, integers).value);
    json_t *size = choose_integer(choices);
    Slots found = {0};
    find_slots(excerpt->nodes, integers, &found);
    find_slots(excerpt->tensors, integers, &found);
    find_slots(excerpt->weights, integers, &found);
    for (int i = 0; i < found.count; i++) {
        Slot slot = found.items[i];
        if (json_integer_value(slot.value) == old &&
            !text_equal(text_or_empty(slot.key), "dtype")) {
            replace(slot, json_copy(size));
        }
    }
    free(found.items);
    json_decref(size);
}

/* Replaces what has this key among the calls by what has it in `source`. */
static void borrow(Choices *choices, json_t *nodes, const char *key, json_t *source)
{
    Slot from = choose_slot(choices, source, (Wanted){.key = key});
    Slot to = choose_slot(choices, nodes, (Wanted){.key = key});
    if (from.value && to.value) {
        replace(to, json_deep_copy(from.value));
    }
}

/* add becomes add_, which writes to its first argument. */
static void make_in_place(Choices *choices, json_t *nodes)
{
    Slot slot = choose_slot(choices, nodes, (Wanted){.key = "target"});
    const char *op = text_or_empty(json_string_value(slot.value));
    const char *overload = strrchr(op, '.');
    if (overload) {
        replace(slot, json_string(text_label("%.*s_%s", (int)(overload - op), op, overload).text));
    }
}

void excerpt_mutate(Excerpt *excerpt, Choices *choices)
{
    json_t *nodes = excerpt->nodes;
    json_t *parts[] = {nodes,
                       nodes,
                       nodes,
                       nodes,
                       nodes,
                       excerpt->tensors,
                       excerpt->tensors,
                       excerpt->weights,
                       excerpt->weights,
                       excerpt->inputs};
    switch (choose(choices, 14)) {
    case 1:
        borrow(choices, nodes, "target", excerpt_choose_call(choices));
        break;
    case 2:
        borrow(choices, nodes, "arg", excerpt_choose_call(choices));
        break;
    case 3:
        borrow(choices, nodes, "arg", nodes);
        break;
    case 4:
        borrow(choices, nodes, "as_tensor", nodes);
        break;
    case 5:
        make_in_place(choices, nodes);
        break;
    case 6:
    case 7:
        change_throughout(choices, excerpt);
        break;
    default:
        change_value(choices, parts[choose(choices, COUNT_OF(parts))]);
    }
}

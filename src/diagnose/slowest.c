#include "diagnose/slowest.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <math.h>
#include <string.h>

#define DIGITS "0123456789"

/* ---- Names ---- */

/* A number, an asterisk that stands for one, or else one byte. */
static size_t piece_length(const char *text)
{
    size_t digits = strspn(text, DIGITS);
    return digits > 0 ? digits : *text != '\0';
}

static bool is_number(const char *text)
{
    return *text && strchr(DIGITS "*", *text);
}

/* An asterisk takes the place of each number that differs, or of the whole rest where something
 * else does. Which call of a module a layer is, as in "relu#2", is left out. */
static Phrase common_name(const char *first, const char *second)
{
    Phrase common = {""};
    while ((*first && *first != '#') || (*second && *second != '#')) {
        size_t length = piece_length(first);
        if (length == piece_length(second) && strncmp(first, second, length) == 0) {
            TEXT_APPEND(common.text, "%.*s", (int)length, first);
        } else if (is_number(first) && is_number(second)) {
            TEXT_APPEND(common.text, "*");
        } else {
            TEXT_APPEND(common.text, "%s", text_has_suffix(common.text, "*") ? "" : "*");
            break;
        }
        first += length;
        second += piece_length(second);
    }
    return common;
}

/* ---- Sums ---- */

/* What is fused with a layer may differ from one use of its line to the next. */
static int compare_lines(const LayerProfile *first, const LayerProfile *second)
{
    int order = strcmp(text_or_empty(first->source), text_or_empty(second->source));
    size_t length = strcspn(first->type, "+");
    size_t other_length = strcspn(second->type, "+");
    order = order ? order : (length > other_length) - (length < other_length);
    return order ? order : strncmp(first->type, second->type, length);
}

static int by_line(const void *a, const void *b)
{
    const LayerProfile *first = *(const LayerProfile *const *)a;
    const LayerProfile *second = *(const LayerProfile *const *)b;
    int order = compare_lines(first, second);
    return order ? order : (first > second) - (first < second);
}

static void keep_if_shared(const char **name, const char *other)
{
    if (*name && !(other && text_equal(*name, other))) {
        schema_set_text(name, "various");
    }
}

static void keep_shared_names(NamesByPass *names, const NamesByPass *other)
{
    keep_if_shared(&names->forward, other->forward);
    keep_if_shared(&names->backward, other->backward);
    keep_if_shared(&names->weights, other->weights);
}

static void add_layer(LayerProfile *sum, const LayerProfile *layer)
{
    schema_set_text(&sum->name, common_name(sum->name, layer->name).text);
    if (!text_equal(sum->type, layer->type)) {
        schema_set_text(&sum->type,
                        text_label("%.*s", (int)strcspn(sum->type, "+"), sum->type).text);
    }
    sum->ms += layer->ms;
    sum->forward_ms += layer->forward_ms;
    sum->backward_ms += layer->backward_ms;
    sum->is_divided |= layer->is_divided;
    sum->flops += layer->flops;
    sum->bytes += layer->bytes;
    sum->workspace_bytes = larger(sum->workspace_bytes, layer->workspace_bytes);
    sum->tensor_cores &= layer->tensor_cores;
    sum->deterministic &= layer->deterministic;
    keep_shared_names(&sum->algorithms, &layer->algorithms);
    keep_shared_names(&sum->engines, &layer->engines);
    sum->summed.value++;
}

LayerProfileList profile_by_line(const ProfileEvent *profile)
{
    const LayerProfile *layers = profile->layers.items;
    size_t count = (size_t)profile->layers.count;
    const LayerProfile **sorted = memory_new(count + 1, sizeof(const LayerProfile *));
    for (size_t i = 0; i < count; i++) {
        sorted[i] = &layers[i];
    }
    qsort(sorted, count, sizeof(const LayerProfile *), by_line);

    /* Each sum first lies in the place of its first layer. */
    LayerProfileList lines = {memory_new(count + 1, sizeof *lines.items), 0};
    LayerProfile *sum = NULL;
    for (size_t i = 0; i < count; i++) {
        if (sum && sum->source && compare_lines(sum, sorted[i]) == 0) {
            add_layer(sum, sorted[i]);
        } else {
            sum = &lines.items[sorted[i] - layers];
            schema_copy(&layer_profile_schema, sorted[i], sum);
            sum->summed = some_integer(1);
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (lines.items[i].summed.is_present) {
            lines.items[lines.count++] = lines.items[i];
        }
    }
    free(sorted);
    return lines;
}

/* ---- The slowest ---- */

static int slowest_first(const void *a, const void *b)
{
    double first = fmax(((const LayerProfile *)a)->ms, 0);
    double second = fmax(((const LayerProfile *)b)->ms, 0);
    return (first < second) - (first > second);
}

/* The steps that were timed op by op may have taken longer than the others. */
static double whole_ms(const ProfileEvent *profile)
{
    double timed_ms = 0;
    for (int i = 0; i < profile->layers.count; i++) {
        timed_ms += fmax(profile->layers.items[i].ms, 0);
    }
    return fmax(profile->step_ms, timed_ms);
}

static LayerProfileList keep_slowest(LayerProfileList list, int most, double step_ms)
{
    qsort(list.items, (size_t)list.count, sizeof *list.items, slowest_first);
    while (list.count > most) {
        schema_release(&layer_profile_schema, &list.items[--list.count]);
    }
    for (int i = 0; i < list.count; i++) {
        list.items[i].share = some_number(list.items[i].ms / step_ms);
    }
    return list;
}

LayerProfileList slowest_layers(const ProfileEvent *profile, int most)
{
    int count = profile->layers.count;
    LayerProfileList layers = {memory_new((size_t)count + 1, sizeof *layers.items), count};
    for (int i = 0; i < count; i++) {
        schema_copy(&layer_profile_schema, &profile->layers.items[i], &layers.items[i]);
    }
    return keep_slowest(layers, most, whole_ms(profile));
}

LayerProfileList slowest_lines(const ProfileEvent *profile, int most)
{
    return keep_slowest(profile_by_line(profile), most, whole_ms(profile));
}

void slowest_free(LayerProfileList *list)
{
    for (int i = 0; i < list->count; i++) {
        schema_release(&layer_profile_schema, &list->items[i]);
    }
    free(list->items);
    *list = (LayerProfileList){0};
}

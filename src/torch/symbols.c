#include "torch/symbols.h"

#include "base/memory.h"

enum {
    MAX_ALIAS_DEPTH = 64
};

int symbols_find(const Symbols *symbols, const char *name)
{
    const json_t *number = json_object_get(symbols->names, name);
    return number ? (int)json_integer_value(number) : NO_SYMBOL;
}

void symbols_name(Symbols *symbols, const char *name, int symbol)
{
    json_object_set_new(symbols->names, name, json_integer(symbol));
}

Symbol *symbols_owner(const Symbols *symbols, int symbol)
{
    while (symbols->symbols[symbol].parent != NO_SYMBOL) {
        symbol = symbols->symbols[symbol].parent;
    }
    return &symbols->symbols[symbol];
}

int symbols_add(Symbols *symbols, Item item, int parent)
{
    Symbol symbol = {item, .parent = NO_SYMBOL};
    if (item.derivation.is_alias && parent != NO_SYMBOL) {
        symbol.depth = symbols->symbols[parent].depth + 1;
        symbol.is_unknown = symbol.depth > MAX_ALIAS_DEPTH;
        symbol.parent = symbol.is_unknown ? NO_SYMBOL : parent;
        symbol.writes = symbol.is_unknown ? 0 : symbols_owner(symbols, parent)->writes;
    }
    if (symbol.is_unknown) {
        compose_fail(symbols->composer, "is past the limit of %d views, each of the one before",
                     MAX_ALIAS_DEPTH);
    }
    *APPEND(symbols->symbols, symbols->count) = symbol;
    return symbols->count - 1;
}

/* ---- From a parent to its alias ---- */

static View permuted(const Derivation *derivation, View parent)
{
    return derivation->permutes ? view_permute(&parent, derivation->order) : parent;
}

static View sliced(Composer *composer, const Derivation *derivation, View whole)
{
    return derivation->slice.count > 0
               ? compose_slice(composer, whole, derivation->axis, derivation->slice)
               : whole;
}

/* Only a broadcast has other elements than its parent. */
static View resized(Composer *composer, View view, Sizes sizes)
{
    View like = compose_expand(composer, view_of_constant(0), sizes);
    bool repeats = view_count(&like) != view_count(&view) ||
                   (view_batch_axis(&like) < 0) != (view_batch_axis(&view) < 0);
    return (repeats ? compose_expand : compose_reshape)(composer, view, sizes);
}

Item symbols_read(Symbols *symbols, int index)
{
    Symbol *symbol = &symbols->symbols[index];
    int writes = symbols_owner(symbols, index)->writes;
    if (symbol->writes != writes) {
        const Derivation *derivation = &symbol->item.derivation;
        View view = permuted(derivation, symbols_read(symbols, symbol->parent).tensor);
        symbol->item.tensor =
            resized(symbols->composer, sliced(symbols->composer, derivation, view),
                    view_sizes(&symbol->item.tensor));
        symbol->writes = writes;
        /* What a failure leaves must not pass for the tensor in a later call. */
        symbols_owner(symbols, index)->is_unknown |= symbols->composer->has_failed;
    }
    return symbol->item;
}

/* ---- And back ---- */

/* What lies from the first element of a slice to its last, with the slice's own replaced. */
static View interleaved(Composer *composer, View whole, const Derivation *derivation, View part)
{
    int axis = derivation->axis;
    Slice slice = derivation->slice;
    Slice span = {0, (slice.count - 1) * slice.step + 1, 1};
    part = compose_insert_axis(composer, part, axis + 1);
    Sizes sizes = view_sizes(&part);
    sizes.axes[axis + 1].size = slice.step;
    part = compose_expand(composer, part, sizes);
    sizes = view_sizes(&whole);
    sizes.axes[axis].size = slice.count * slice.step;
    part = compose_slice(composer, compose_reshape(composer, part, sizes), axis, span);

    Call call = {.composer = composer};
    View is_between = compose_binary(composer, FUNCTION_REMAINDER, call_range(&call, span.count),
                                     view_of_number((double)slice.step));
    for (int i = axis + 1; i < whole.rank; i++) {
        is_between = compose_insert_axis(composer, is_between, is_between.rank);
    }
    span.start = slice.start;
    return compose_where(composer, is_between, compose_slice(composer, whole, axis, span), part);
}

static View with_slice_replaced(Composer *composer, View whole, const Derivation *derivation,
                                View part)
{
    int axis = derivation->axis;
    Slice slice = derivation->slice;
    int64_t end = slice.start + (slice.count - 1) * slice.step + 1;
    int64_t size = view_size(&whole, axis).size;
    View parts[3];
    int count = 0;
    if (slice.start > 0) {
        parts[count++] = compose_slice(composer, whole, axis, (Slice){0, slice.start, 1});
    }
    bool has_gaps = slice.count > 1 && slice.step > 1;
    parts[count++] = has_gaps ? interleaved(composer, whole, derivation, part) : part;
    if (end < size) {
        parts[count++] = compose_slice(composer, whole, axis, (Slice){end, size - end, 1});
    }
    return compose_concat(composer, parts, count, axis);
}

static View written_back(Composer *composer, View parent, const Derivation *derivation, View alias)
{
    View whole = permuted(derivation, parent);
    View old_part = sliced(composer, derivation, whole);
    Sizes sizes = view_sizes(&old_part);
    /* A tensor made with a fixed batch's size learns here that the axis is the batch. */
    for (int i = 0; view_batch_axis(&alias) >= 0 && view_batch_axis(&old_part) < 0; i++) {
        if (i == sizes.rank || sizes.axes[i].size == composer->fixed_batch) {
            sizes.axes[i % MAX_VIEW_RANK] = (Dimension){1, true};
            break;
        }
    }
    View part = compose_reshape(composer, alias, sizes);
    if (derivation->slice.count > 0) {
        part = with_slice_replaced(composer, whole, derivation, part);
    }
    part.is_whole = parent.is_whole;
    return derivation->permutes ? view_unpermute(&part, derivation->order) : part;
}

void symbols_write(Symbols *symbols, int index, View tensor)
{
    symbols_read(symbols, index);
    int writes = ++symbols_owner(symbols, index)->writes;
    for (; index != NO_SYMBOL; index = symbols->symbols[index].parent) {
        Symbol *symbol = &symbols->symbols[index];
        symbol->item.tensor = tensor;
        symbol->writes = writes;
        if (symbol->parent != NO_SYMBOL) {
            tensor = written_back(symbols->composer, symbols->symbols[symbol->parent].item.tensor,
                                  &symbol->item.derivation, tensor);
        }
    }
}

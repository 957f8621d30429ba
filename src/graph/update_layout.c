#include "graph/update_layout.h"

#include <stdlib.h>

bool parameter_suits_muon(const Parameter *parameter)
{
    return parameter_trains(parameter) && parameter->is_hidden_matrix && parameter->rank == 2;
}

HiddenMatrix parameter_as_matrix(const Parameter *parameter)
{
    Type type = parameter_type(parameter);
    return (HiddenMatrix){parameter->offset, (int)type.axes[0].size, (int)type.axes[1].size};
}

double hidden_matrix_flops(HiddenMatrix matrix)
{
    double order = hidden_matrix_order(matrix);
    return MUON_STEPS * 2 * order * (2 * (double)hidden_matrix_size(matrix) + order * order);
}

double store_muon_flops(const ParameterStore *store)
{
    double flops = 0;
    for (int i = 0; i < store->count; i++) {
        if (parameter_suits_muon(&store->parameters[i])) {
            flops += hidden_matrix_flops(parameter_as_matrix(&store->parameters[i]));
        }
    }
    return flops;
}

static void add_span(UpdateLayout *layout, UpdateSpan span)
{
    UpdateSpan *last = layout->span_count > 0 ? &layout->spans[layout->span_count - 1] : NULL;
    if (last && last->no_decay == span.no_decay &&
        last->is_orthogonalised == span.is_orthogonalised) {
        last->floats.end = span.floats.end;
    } else {
        *APPEND(layout->spans, layout->span_count) = span;
    }
}

static int by_shape(const void *first, const void *second)
{
    const HiddenMatrix *a = first;
    const HiddenMatrix *b = second;
    if (a->rows != b->rows) {
        return a->rows - b->rows;
    }
    if (a->columns != b->columns) {
        return a->columns - b->columns;
    }
    return (a->offset > b->offset) - (a->offset < b->offset);
}

UpdateLayout update_layout_make(const ParameterStore *store, bool orthogonalises)
{
    UpdateLayout layout = {0};
    for (int i = 0; i < store->count; i++) {
        const Parameter *parameter = &store->parameters[i];
        if (!parameter_trains(parameter)) {
            continue;
        }
        UpdateSpan span = {
            .floats = {parameter->offset,
                       parameter->offset + round_up(parameter->size, PARAMETER_ALIGNMENT)},
            .no_decay = parameter->no_decay,
            .is_orthogonalised = orthogonalises && parameter_suits_muon(parameter),
        };
        add_span(&layout, span);
        if (span.is_orthogonalised) {
            *APPEND(layout.matrices, layout.matrix_count) = parameter_as_matrix(parameter);
        }
    }
    if (layout.matrices) {
        qsort(layout.matrices, (size_t)layout.matrix_count, sizeof *layout.matrices, by_shape);
    }
    return layout;
}

void update_layout_free(UpdateLayout *layout)
{
    free(layout->spans);
    free(layout->matrices);
    *layout = (UpdateLayout){0};
}

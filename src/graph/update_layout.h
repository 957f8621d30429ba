/* How an update divides the parameters that train. */
#ifndef GRAPH_UPDATE_LAYOUT_H
#define GRAPH_UPDATE_LAYOUT_H

#include "base/update.h"
#include "graph/parameters.h"

typedef struct {
    UpdateSpan *spans; /* in order, and with no gaps */
    int span_count;
    HiddenMatrix *matrices; /* those that are orthogonalised, with equal shapes side by side */
    int matrix_count;
} UpdateLayout;

UpdateLayout update_layout_make(const ParameterStore *store, bool orthogonalises);
void update_layout_free(UpdateLayout *layout);

/* Whether Muon orthogonalises this parameter's steps; and if so, how it lies in memory. */
bool parameter_suits_muon(const Parameter *parameter);
HiddenMatrix parameter_as_matrix(const Parameter *parameter);

/* Of the products that orthogonalise one matrix, and all of a store's. */
double hidden_matrix_flops(HiddenMatrix matrix);
double store_muon_flops(const ParameterStore *store);

#endif

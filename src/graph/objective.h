/* Fits a model's output to its task's targets, for any front end. */
#ifndef GRAPH_OBJECTIVE_H
#define GRAPH_OBJECTIVE_H

#include "graph/model.h"

/* A front end's own words for an output that does not fit. Each remedy may be NULL. */
typedef struct {
    const char *place;           /* "file:line"; or NULL */
    const char *subject;         /* comes before "gives [10], but ...": "the model" will do */
    const char *for_an_image;    /* where the targets are none */
    const char *for_a_sequence;  /* where the targets are vectors */
    const char *for_other_sizes; /* where the kind of shape is right */
} OutputWording;

/* How many channels an output needs: one for each class or value, or one logit for bce. */
int objective_output_width(const ModelRequest *request);

/* Sets the objective of a model whose `output` is set. An output may have more channels than there
 * are classes. */
bool objective_fit(Model *model, const ModelRequest *request, const OutputWording *wording,
                   Error *error);

#endif

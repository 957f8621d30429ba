/* The update's reference. */
#ifndef OPS_UPDATE_H
#define OPS_UPDATE_H

#include "base/step.h"
#include "graph/parameters.h"

/* Some values of one parameter, with their gradient and their moments. */
typedef struct {
    double *values;
    const double *gradient;
    double *first;
    double *second;
    int64_t count;
} PlainValues;

/* What a gradient with this sum of squares is multiplied by. */
double update_plain_clipping(const UpdateSettings *settings, double squares);

/* The part of an update that treats each value by itself. Of a matrix that Muon takes, that leaves
 * the direction in `second`, and the step along it undone. */
void update_plain_values(const UpdateSettings *settings, const Parameter *parameter,
                         double clipping, PlainValues part);

/* What Muon's steps make of a singular value, in a matrix whose norm is 1. */
double update_plain_singular_value(double value);

/* A whole update, of buffers that are laid out as a back end's. */
void update_plain(const UpdateSettings *settings, const ParameterStore *store, double *parameters,
                  const double *gradient, double *moments);

#endif

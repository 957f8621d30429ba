/* The definitions of the functions of one number, in double precision, and their spellings. */
#ifndef OPS_CURVES_H
#define OPS_CURVES_H

#include "spelling/aten.h"
#include "spelling/spelling.h"

/* What a derivative is worked out from. */
typedef enum {
    KEEPS_INPUT,
    KEEPS_OUTPUT,
    KEEPS_NOTHING, /* since it is zero */
} Kept;

const char *curve_name(Activation kind);
Kept curve_keeps(Curve curve);

double curve_value(Curve curve, double x);
double curve_slope(Curve curve, double kept);

/* How far x is from the nearest corner or jump, with either sign; infinite if there is none. */
double curve_margin(Curve curve, double x);

/* Whether it names a function, with parameters that make sense for that. */
bool curve_is_sound(Curve curve);

/* Appends ", hardtanh 0 6". */
void curve_describe(Curve curve, Phrase *problem);

/* Whether an activation's node has no jump or pole, at which it would magnify the rounding of a
 * node that it was fused with past what a check of the two allows. */
bool op_activation_is_gentle(const Node *node);

OnnxTensor curve_onnx(Onnx *onnx, Curve curve, OnnxTensor x);

extern const Spelling curve_spellings[];
extern const AtenSpelling curve_calls[];

#endif

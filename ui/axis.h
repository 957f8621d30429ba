/* The arithmetic of charts: round numbers, and where values fall between them. */
#ifndef UI_AXIS_H
#define UI_AXIS_H

#include "base/text.h"

/* On a logarithmic axis the three numbers are powers of ten. */
typedef struct {
    double low;
    double high;
    double step; /* ticks are at its multiples */
    bool is_log;
} Axis;

/* The least of 1, 2 and 5 times a power of ten that is at least `size`. */
double axis_round_step(double size);

/* An axis between round numbers that holds both values, with about `ticks` ticks at most. */
Axis axis_around(double low, double high, int ticks, bool is_log);

/* A linear axis with exactly these ends, and ticks at whole numbers. */
Axis axis_between(double low, double high, int ticks);

/* 0 at the low end and 1 at the high end. */
double axis_share(Axis axis, double value);

/* Tick `index`, counted from the low end; NaN past the last. */
double axis_tick(Axis axis, int index);
Label axis_label(Axis axis, double value);

/* The highest value worth showing: the greatest of `highs`, unless a few of them would flatten
 * the rest. Sorts them. */
double axis_ceiling(double *highs, int count, double low);

/* The next rung up (1) or down (-1) the ladder 1, 1.5, 2, 3, 5, 7, 10 and so on. */
double ladder_step(double value, int direction);

#endif

/* Synthetic datasets. A sample depends only on the dataset's seed and the sample's number. */
#ifndef DATA_GENERATORS_H
#define DATA_GENERATORS_H

#include "base/samples.h"

typedef struct {
    const Task *task;
    uint32_t key; /* the sample's own */
    void *input;
    float *target;
    const float
        *directions; /* GENERATOR_DIRECTIONS random unit vectors, the same for all samples */
} Draw;

enum {
    GENERATOR_DIRECTIONS = 4
};

typedef struct {
    const char *name;
    Task task;        /* its input's shape is the default */
    int min_channels; /* that the input's shape may be given */
    bool bytes;
    void (*draw)(const Draw *draw);
} Generator;

extern const Generator generators[];
extern const int generator_count;

#endif

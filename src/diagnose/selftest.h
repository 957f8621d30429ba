/* Compares a device with the reference: each op by itself, and small, awkward models as wholes. */
#ifndef DIAGNOSE_SELFTEST_H
#define DIAGNOSE_SELFTEST_H

#include "diagnose/reference.h"
#include "engine/engine.h"

typedef struct {
    const char *name;
    const char *layers; /* a YAML list, without its brackets */
    const char *train;  /* a YAML map, without its braces */
    Task task;
    int samples; /* one epoch's worth, and as many again to evaluate */
    bool bytes;
    bool planar;
    bool overlapping; /* sequences are windows on one series */
    Augmentation augmentation;
} SelftestCase;

extern const SelftestCase selftest_cases[];
extern const int selftest_case_count;

/* A case on a device. It points into itself, so it must not move. Its mode, precision and threads
 * may change between checks. */
typedef struct {
    Job job;
    Engine engine;
    Reference reference;
    float *state[STATE_KIND_COUNT]; /* as last read from the device */
    Phrase fallback;                /* why one was needed; "" if none was */
} SelftestRun;

/* `flags` override the case's settings. Close the run even if this fails. */
bool selftest_open(SelftestRun *run, const SelftestCase *test, const Settings *flags, Error *error);
void selftest_close(SelftestRun *run);

/* Starts afresh from the settings' seed, with batchnorm's tensors random too. */
bool selftest_reset(SelftestRun *run, Error *error);

/* Waits for the device, then fills the run's state. */
bool selftest_read(SelftestRun *run, Error *error);

/* Gives the reference one buffer of that state. */
void selftest_share(SelftestRun *run, StateKind kind);

/* The next training batch, worked out apart from the engine. */
ReferenceBatch selftest_next_batch(const SelftestRun *run);

/* The comparison that came nearest to its tolerance, or went furthest past it. */
typedef struct {
    double error; /* relative: of a model's tensor, or an op's single value; infinite for NaN */
    double tolerance;
    Phrase subject;
    int steps_at_kinks; /* of a model, whose gradients differed and were excused */
} Discrepancy;

/* In both checks, false means that the case could not run, or not without a fallback. */

/* Trains for an epoch and evaluates, in fp32 only. Each step starts the reference from the device's
 * state, so that errors do not grow. The reference goes first. If it finds a value so near a kink
 * that either side's gradient would be right, that step's gradients may differ; but a model in
 * which no step's gradients agree fails. */
bool selftest_check(SelftestRun *run, Discrepancy *worst, Error *error);

/* Opens the model around one of an op's cases; and probes the op in it, in training and in
 * evaluation. */
bool selftest_open_op(SelftestRun *run, const OpCase *test, const Settings *flags, Error *error);
bool selftest_check_op(SelftestRun *run, const OpType *op, Discrepancy *worst, Error *error);
Label selftest_op_name(const OpType *op, const OpCase *test);

/* For those two: returns `ran`, unless there has been a fallback since the last call. */
bool selftest_conclude(SelftestRun *run, bool ran, Error *error);

static inline bool discrepancy_is_tolerable(const Discrepancy *discrepancy)
{
    return discrepancy->error <= discrepancy->tolerance;
}

#endif

/* A probe runs one region of a program by itself, at its real shapes and in its real place in the
 * arena, and compares all that it writes with the plain path.
 *
 * Its inputs and weights are random, of ordinary size, and exact in the precision. So no error
 * grows from layer to layer, no ReLU decides otherwise, and the user's data cannot cause a false
 * alarm. A large batch is made of a few distinct samples in shuffled order: the host then computes
 * only those, and still checks every value of the device's. */
#ifndef PREPARE_PROBE_H
#define PREPARE_PROBE_H

#include "graph/interpreter.h"
#include "prepare/agreement.h"
#include "prepare/rehearsal.h"

enum {
    NAN_BYTE = 0xff
};

typedef struct {
    const Rehearsal *rehearsal;
    Program *program;
    Weights weights; /* those on the device */
    bool is_strict;  /* it has the self-test's tolerances, not the first-use check's */
    Agreement agreement;

    /* Private. */
    const Region *region;
    int distinct; /* samples */
    Permutation order;
    Interpreter plain; /* over the distinct samples */
} Probe;

/* Fills in the agreement. False means that the region could not run. */
bool probe_region(Probe *probe, const Region *region);

/* ---- For the files that do it. Arrays are zeroed, and last until the probe ends. ---- */

double *probe_array(Probe *probe, int64_t count);

/* Of ordinary size, and exact in the precision. */
double *probe_random_numbers(Probe *probe, int64_t count);

/* The size of a random gradient for this value: 1, unless the sums over its rows would overflow. */
double probe_gradient_size(const Probe *probe, const Value *value);

/* For a region that has the loss: what is compared from now on has been scaled with it. */
void probe_expect_scaled_gradients(Probe *probe);

/* Runs a node as if each of its rows were a sample. */
void probe_follow_by_rows(Interpreter *plain, const Node *node);

/* How often one of the distinct samples comes in the batch. */
int probe_repeats(const Probe *probe, int which);

/* Gives a value these numbers, on the device too. */
bool probe_write(Probe *probe, const Value *value, double *numbers);

/* Replaces a value's numbers by those that the device has. */
bool probe_read(Probe *probe, const Value *value);

/* Gives random ones to each of a node's inputs that has none. */
bool probe_provide_inputs(Probe *probe, const Node *node);

bool probe_run(const Probe *probe, const Region *region, const StepInputs *inputs,
               StepResult *result);

/* For those of the region's results that are computed in this precision. */
double probe_tolerance(const Probe *probe, Precision precision);

/* These compare a value in the arena with the plain path's. `natural` is the size of its numbers
 * when nothing cancels. `least` is the smallest size to measure errors against. */
bool probe_compare_above(Probe *probe, const Value *value, const char *name, double least);
bool probe_compare(Probe *probe, const Value *value, const char *name, double natural);
bool probe_compare_by(Probe *probe, const Value *value, Yardstick yardstick);

/* Compares a value that has no batch, in the state or in the arena. */
bool probe_compare_whole(Probe *probe, const Value *value, Yardstick yardstick);

/* Compares a node's output that is a weight's gradient. `follows_rounding`: a node before it in the
 * region may have rounded its source. */
bool probe_compare_gradient(Probe *probe, const Node *node, int index, bool follows_rounding);

/* For a region that has a lender: before its nodes are followed, and after it has run. */
bool probe_add_borrowed_bias(Probe *probe, const Region *region);
bool probe_compare_borrowed_gradient(Probe *probe, const Region *region);

bool probe_nodes(Probe *probe, const Region *region);
bool probe_gather(Probe *probe, const Region *region);
bool probe_loss(Probe *probe, const Region *region);
bool probe_output(Probe *probe, const Region *region);
bool probe_perceptron(Probe *probe, const Region *region);
bool probe_update(Probe *probe, const Region *region);

/* A label, which may be ignored if the task has such, or a value from 0 to 1. */
float probe_random_target(const Task *task, uint32_t key, uint32_t index);
double *probe_random_targets(Probe *probe, const Value *value);

#endif

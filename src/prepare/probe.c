/* A probe's samples, and moving them to and from the device. */
#include "prepare/probe.h"

#include "base/scaler.h"
#include "ops/ops.h"
#include "prepare/tolerance.h"
#include "program/fusions.h"

enum {
    PROBE_SEED = 17,
    CHUNK_VALUES = 1 << 20,
    FEW_SAMPLES = 3,
    /* With this many rows, a variance is the same however often they are repeated. */
    BATCHNORM_ROWS = 4096,
    WORK_PER_VALUE = 50,
    ARRAYS_PER_OP = 5,
    /* A sum over this many rows of products of random numbers stays within fp16. */
    ROWS_WITHIN_FP16 = 1 << 13,
};

/* In floating-point operations: some hundredths of a second on the plain path. */
#define PLAIN_WORK 1e8

/* Their deviation is about 1. Their mean is not 0, so that one left out shows. */
#define LEAST_RANDOM (-1.5f)
#define GREATEST_RANDOM 2.0f

double *probe_array(Probe *probe, int64_t count)
{
    return interpreter_allocate(&probe->plain, count);
}

/* Each array has its own. */
static uint32_t newest_key(const Probe *probe)
{
    return random_key(PROBE_SEED, STREAM_DATA, (uint64_t)probe->plain.owned_count);
}

double *probe_random_numbers(Probe *probe, int64_t count)
{
    double *numbers = probe_array(probe, count);
    uint32_t key = newest_key(probe);
    for (uint32_t i = 0; i < count; i++) {
        numbers[i] = agreement_round(random_between(key, i, LEAST_RANDOM, GREATEST_RANDOM),
                                     probe->program->key.precision);
    }
    return numbers;
}

static double *random_numbers(Probe *probe, const Value *value)
{
    int64_t count = count_of(&probe->plain, value);
    if (value->type.scalar != SCALAR_ID) {
        return probe_random_numbers(probe, count);
    }
    double *ids = probe_array(probe, count);
    uint32_t key = newest_key(probe);
    for (uint32_t i = 0; i < count; i++) {
        ids[i] = random_bits(key, i) % (uint32_t)value->type.ids;
    }
    return ids;
}

/* A value with no batch is one sample. */
static int64_t samples_of(const Probe *probe, const Value *value)
{
    return value_has_batch(value) ? probe->program->key.batch : 1;
}

static double *sample_of(const Probe *probe, const Value *value, int64_t sample)
{
    int64_t which = permutation_at(probe->order, (uint32_t)sample) % (uint32_t)probe->distinct;
    return array_of(&probe->plain, value) +
           (value_has_batch(value) ? which * shape_size(value->shape) : 0);
}

int probe_repeats(const Probe *probe, int which)
{
    return (int)divide_up(probe->program->key.batch - which, probe->distinct);
}

static int64_t chunk_samples(const Probe *probe, const Value *value)
{
    return clamped(CHUNK_VALUES / shape_size(value->shape), 1, samples_of(probe, value));
}

static const Value *home_of(const Probe *probe, const Value *value)
{
    return probe->program->graph->values[program_buffer(probe->program, value)->home];
}

bool probe_write(Probe *probe, const Value *value, double *numbers)
{
    Backend *backend = probe->rehearsal->backend;
    int64_t batch = samples_of(probe, value);
    int64_t size = shape_size(value->shape);
    int64_t most = chunk_samples(probe, value);
    float *chunk = memory_new((size_t)(most * size), sizeof *chunk);
    interpreter_bind(&probe->plain, value, numbers);
    interpreter_bind(&probe->plain, home_of(probe, value), numbers);

    bool written = true;
    for (int64_t first = 0; written && first < batch; first += most) {
        Range samples = {first, smaller(first + most, batch)};
        for (int64_t sample = samples.begin; sample < samples.end; sample++) {
            const double *from = sample_of(probe, value, sample);
            for (int64_t i = 0; i < size; i++) {
                chunk[(sample - first) * size + i] = (float)from[i];
            }
        }
        written = backend->calls->write_buffer(backend, probe->program, value, samples, chunk,
                                               probe->rehearsal->error);
    }
    free(chunk);
    return written;
}

bool probe_read(Probe *probe, const Value *value)
{
    Backend *backend = probe->rehearsal->backend;
    int64_t batch = samples_of(probe, value);
    int64_t size = shape_size(value->shape);
    int64_t most = chunk_samples(probe, value);
    float *chunk = memory_new((size_t)(most * size), sizeof *chunk);
    bool read = true;
    for (int64_t first = 0; read && first < batch; first += most) {
        Range samples = {first, smaller(first + most, batch)};
        read = backend->calls->read_buffer(backend, probe->program, value, samples, chunk,
                                           probe->rehearsal->error);
        for (int64_t sample = samples.begin; read && sample < samples.end; sample++) {
            double *to = sample_of(probe, value, sample);
            for (int64_t i = 0; i < size; i++) {
                to[i] = chunk[(sample - first) * size + i];
            }
        }
    }
    free(chunk);
    return read;
}

/* Steps would magnify any rounding without bound, if a matrix's rows summed to more than about 1.
 * A power of two keeps its numbers exact. */
static void shrink_matrix(Probe *probe, const Value *value, double *numbers)
{
    int exponent = ilogb((double)value->type.axes[1].size);
    for (int64_t i = 0; i < count_of(&probe->plain, value); i++) {
        numbers[i] = ldexp(numbers[i], -exponent);
    }
}

double probe_gradient_size(const Probe *probe, const Value *value)
{
    int64_t rows = samples_of(probe, value) * shape_rows(value->shape);
    if (probe->program->key.precision != PRECISION_FP16 || rows <= ROWS_WITHIN_FP16) {
        return 1;
    }
    return ldexp(1, ilogb((double)ROWS_WITHIN_FP16 / (double)rows));
}

static bool is_arriving_gradient(const Node *node, const Value *value)
{
    bool found = false;
    for (int i = 0; node->primal && i < node_result_count(node); i++) {
        found |= node->inputs[i] == value;
    }
    return found && value_has_batch(value);
}

static void shrink_gradient(Probe *probe, const Value *value, double *numbers)
{
    double size = probe_gradient_size(probe, value);
    for (int64_t i = 0; size < 1 && i < count_of(&probe->plain, value); i++) {
        numbers[i] = agreement_round((float)(size * numbers[i]), probe->program->key.precision);
    }
}

static bool provide(Probe *probe, const Node *node, const Value *value)
{
    double *known = array_of(&probe->plain, home_of(probe, value));
    if (known) {
        interpreter_bind(&probe->plain, value, known);
        return true;
    }
    if (!value_is_state(value)) {
        double *numbers = random_numbers(probe, value);
        if (node->op->is_recurrent && !value_has_batch(value) && value->type.rank == 2) {
            shrink_matrix(probe, value, numbers);
        } else if (is_arriving_gradient(node, value)) {
            shrink_gradient(probe, value, numbers);
        }
        return probe_write(probe, value, numbers);
    }
    const Parameter *parameter = model_parameter(probe->program->model, value);
    double *copy = interpreter_bind(&probe->plain, value, probe_array(probe, parameter->size));
    for (int64_t at = 0; at < parameter->size; at++) {
        copy[at] = weights_of(probe->weights, parameter)[at];
    }
    return true;
}

bool probe_provide_inputs(Probe *probe, const Node *node)
{
    bool going = true;
    for (int i = 0; going && i < MAX_OPERANDS; i++) {
        going = !node->inputs[i] || provide(probe, node, node->inputs[i]);
    }
    return going;
}

bool probe_run(const Probe *probe, const Region *region, const StepInputs *inputs,
               StepResult *result)
{
    return rehearsal_step(probe->rehearsal, probe->program, inputs, (RunOptions){.only = region},
                          result);
}

void probe_expect_scaled_gradients(Probe *probe)
{
    probe->agreement.scale = scaler_factor(probe->plain.step.scaler);
}

double probe_tolerance(const Probe *probe, Precision precision)
{
    return probe->is_strict ? tolerance_derived(probe->program, probe->region, precision)
                            : tolerance_at_first_use(precision);
}

bool probe_compare_by(Probe *probe, const Value *value, Yardstick yardstick)
{
    Backend *backend = probe->rehearsal->backend;
    int64_t batch = samples_of(probe, value);
    int64_t size = shape_size(value->shape);
    int64_t most = chunk_samples(probe, value);
    float *chunk = memory_new((size_t)(most * size), sizeof *chunk);
    bool read = true;
    for (int64_t first = 0; read && first < batch; first += most) {
        Range samples = {first, smaller(first + most, batch)};
        read = backend->calls->read_buffer(backend, probe->program, value, samples, chunk,
                                           probe->rehearsal->error);
        for (int64_t sample = samples.begin; read && sample < samples.end; sample++) {
            agreement_compare(&probe->agreement, yardstick, chunk + (sample - first) * size,
                              sample_of(probe, value, sample),
                              (Range){sample * size, (sample + 1) * size});
        }
    }
    free(chunk);
    return read;
}

bool probe_compare_above(Probe *probe, const Value *value, const char *name, double least)
{
    const Interpreter *plain = &probe->plain;
    double typical = root_mean_square(array_of(plain, value), count_of(plain, value));
    return probe_compare_by(probe, value,
                            (Yardstick){name, probe_tolerance(probe, probe->program->key.precision),
                                        fmax(typical, least)});
}

bool probe_compare(Probe *probe, const Value *value, const char *name, double natural)
{
    /* A few rows may all be small by chance, or because a batchnorm cancels them. */
    return probe_compare_above(probe, value, name,
                               natural / (2 * (double)rows_of(&probe->plain, value)));
}

/* What the plain path needs for each sample of a region. */
typedef struct {
    double work;
    double values;
    int64_t least_samples;
    bool repeats_evenly; /* or statistics over the distinct samples would not be the batch's */
} Needs;

static double values_per_sample(const Value *value)
{
    return value ? (double)value_sample_size(value) : 0;
}

/* The probes of such regions repeat a few rows, and not samples. */
static bool joins_layers_and_loss(const Region *region)
{
    return region->nodes->op->role == ROLE_LAYER && region_find(region, &op_loss);
}

static Needs needs_of(const Program *program, const Region *region)
{
    if (joins_layers_and_loss(region)) {
        double inputs = values_per_sample(region->nodes->inputs[0]);
        return (Needs){PLAIN_WORK, ARRAYS_PER_OP * inputs, .least_samples = program->key.batch};
    }
    Needs needs = {.least_samples = FEW_SAMPLES};
    for (const Node *node = region->nodes; node < region->nodes + region->count; node++) {
        double values =
            values_per_sample(node_operand(node, 0)) + values_per_sample(node_result(node, 0));
        needs.values += ARRAYS_PER_OP * values;
        needs.work += WORK_PER_VALUE * values + node_flops(node) * (node->primal ? 2 : 1);

        bool drops = node->attributes.training && node->attributes.rate > 0;
        if (node->op->dependence == DEPENDS_ON_PLACE ||
            (node->op->dependence == DEPENDS_ON_DROPOUT && drops)) {
            needs.least_samples = program->key.batch;
        } else if (node_uses_batch(node, node->attributes.training)) {
            int64_t rows = shape_rows(node_operand(node, 0)->shape);
            needs.repeats_evenly = true;
            needs.least_samples = larger(needs.least_samples, divide_up(BATCHNORM_ROWS, rows));
        }
    }
    return needs;
}

static int distinct_samples(int batch, Needs needs)
{
    int64_t affordable = (int64_t)fmin(PLAIN_WORK / needs.work, batch);
    int count = (int)smaller(larger(affordable, needs.least_samples), batch);
    while (needs.repeats_evenly && batch % count != 0) {
        count++;
    }
    return count;
}

static bool (*const probes_by_role[])(Probe *, const Region *) = {
    [ROLE_LAYER] = probe_nodes,
    [ROLE_DATA] = probe_gather,
    [ROLE_LOSS] = probe_loss,
    [ROLE_OPTIMIZER] = probe_update,
};

static bool probe_by_kind(Probe *probe, const Region *region)
{
    if (!joins_layers_and_loss(region)) {
        return probes_by_role[region->nodes->op->role](probe, region);
    }
    return fusion_of_output(probe->program, region->first).length > 0
               ? probe_output(probe, region)
               : probe_perceptron(probe, region);
}

bool probe_region(Probe *probe, const Region *region)
{
    Backend *backend = probe->rehearsal->backend;
    Error *error = probe->rehearsal->error;
    int batch = probe->program->key.batch;
    Needs needs = needs_of(probe->program, region);
    probe->agreement = (Agreement){.is_in_fp16 = probe->program->key.precision == PRECISION_FP16};
    probe->region = region;
    probe->distinct = distinct_samples(batch, needs);
    probe->order =
        probe->distinct < batch ? permutation_make((uint32_t)batch, PROBE_SEED) : (Permutation){0};

    double bytes = probe->distinct * needs.values * sizeof(double);
    if (bytes > 4 * MEBIBYTE && bytes > (double)memory_available()) {
        return error_memory(error, "the plain path needs %s of host memory, and %s is free",
                            text_bytes(bytes).text, text_bytes((double)memory_available()).text);
    }
    const Rehearsal *rehearsal = probe->rehearsal;
    interpreter_open(&probe->plain, probe->program->graph, probe->distinct);
    probe->plain.step = rehearsal->inputs;
    probe->plain.samples = &rehearsal->workload->parts[probe->program->key.part];
    probe->plain.class_weights = rehearsal->workload->class_weights;

    /* An earlier probe may have moved statistics that this region shares. */
    bool ran = rehearsal_write(rehearsal, STATE_STATISTICS, probe->weights.statistics) &&
               backend->calls->fill_arena(backend, NAN_BYTE, error) && probe_by_kind(probe, region);
    interpreter_close(&probe->plain);
    return ran;
}

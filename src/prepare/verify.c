#include "prepare/verify.h"

#include "prepare/findings.h"
#include "prepare/probe.h"
#include "prepare/tolerance.h"

#include <string.h>

enum {
    WEIGHTS_SEED = 5
};

#define STEP_RATE 0.1f

/* Random weights that the program's precision holds exactly, in one block. */
static bool make_weights(const Rehearsal *rehearsal, Precision precision, Block *block,
                         Weights *weights)
{
    const Model *model = rehearsal->workload->model;
    int64_t count = model->store.parameter_floats + model->store.statistic_floats;
    if (!block_allocate(block, (size_t)count * sizeof(float), "a copy of the weights",
                        rehearsal->error)) {
        return false;
    }
    float *values = block->data;
    *weights =
        (Weights){.parameters = values, .statistics = values + model->store.parameter_floats};
    store_initialise(&model->store, WEIGHTS_SEED, *weights);
    store_disturb_constants(&model->store, WEIGHTS_SEED, *weights);
    for (int64_t i = 0; i < count; i++) {
        values[i] = agreement_round(values[i], precision);
    }
    return true;
}

static bool write_weights(const Rehearsal *rehearsal, Weights weights)
{
    return rehearsal_write(rehearsal, STATE_PARAMETERS, weights.parameters) &&
           rehearsal_write(rehearsal, STATE_STATISTICS, weights.statistics);
}

/* With NaN in every gradient and buffer, work that is left out, or that adds to what was there,
 * cannot pass for done. */
static bool spoil_results(const Rehearsal *rehearsal, ProgramKey key)
{
    Backend *backend = rehearsal->backend;
    const Model *model = rehearsal->workload->model;
    if (!backend->calls->fill_arena(backend, NAN_BYTE, rehearsal->error)) {
        return false;
    }
    if (!rehearsal_touches(key, STATE_GRADIENTS)) {
        return true;
    }
    Block gradients;
    if (!block_allocate(&gradients, (size_t)model->store.trainable_floats * sizeof(float),
                        "a copy of the gradients", rehearsal->error)) {
        return false;
    }
    for (const Parameter *tensor = model->store.parameters;
         tensor < model->store.parameters + model->store.count; tensor++) {
        for (int64_t at = 0; parameter_trains(tensor) && at < tensor->size; at++) {
            ((float *)gradients.data)[tensor->offset + at] = NAN;
        }
    }
    bool written = rehearsal_write(rehearsal, STATE_GRADIENTS, gradients.data);
    block_free(&gradients);
    return written;
}

static bool clear_results(const Rehearsal *rehearsal, ProgramKey key)
{
    Backend *backend = rehearsal->backend;
    return backend->calls->fill_arena(backend, 0, rehearsal->error) &&
           (!rehearsal_touches(key, STATE_GRADIENTS) ||
            rehearsal_write(rehearsal, STATE_GRADIENTS, NULL));
}

/* ---- Region by region ---- */

bool verify_regions(Verifier *verifier, const Rehearsal *rehearsal, Program *program,
                    Disagreement **disagreements, int *count)
{
    Probe probe = {.rehearsal = rehearsal, .program = program};
    json_t *probed = json_object();
    Block block = {0};
    bool going = make_weights(rehearsal, program->key.precision, &block, &probe.weights) &&
                 write_weights(rehearsal, probe.weights) && spoil_results(rehearsal, program->key);

    for (int i = 0; going && i < program->region_count; i++) {
        const Region *region = &program->regions[i];
        Label fingerprint = region_fingerprint(program, region);
        if (region->nodes->op->role == ROLE_COMMUNICATION ||
            json_object_get(verifier->passed, fingerprint.text) ||
            json_object_get(probed, fingerprint.text)) {
            continue;
        }
        record_set_flag(probed, fingerprint.text, true);
        going = progress_report(&rehearsal->backend->progress, "checking the GPU's results, once",
                                (double)i / program->region_count, rehearsal->error) &&
                probe_region(&probe, region);
        if (going && agreement_holds(&probe.agreement)) {
            record_set_flag(verifier->passed, fingerprint.text, true);
            verifier->ops_checked += region->count;
            verifier->strain = fmax(verifier->strain, probe.agreement.strain);
        } else if (going) {
            *APPEND(*disagreements, *count) =
                (Disagreement){region_leader(region), probe.agreement};
        }
    }
    json_decref(probed);
    block_free(&block);
    return going;
}

static void add_to_finding(OpFinding *finding, const Probe *probe, const Region *region)
{
    if (finding->regions == 0 || probe->agreement.strain > finding->agreement.strain) {
        finding->agreement = probe->agreement;
        finding->problem = node_problem(probe->program, region_leader(region));
    }
    finding->regions++;
}

bool verify_op(const Rehearsal *rehearsal, Program *program, OpFinding *finding)
{
    Probe probe = {.rehearsal = rehearsal, .program = program, .is_strict = true};
    Block block = {0};
    bool going = make_weights(rehearsal, program->key.precision, &block, &probe.weights) &&
                 write_weights(rehearsal, probe.weights) && spoil_results(rehearsal, program->key);
    for (int i = 0; going && i < program->region_count; i++) {
        const Region *region = &program->regions[i];
        if (region_find(region, finding->op)) {
            going = probe_region(&probe, region);
            add_to_finding(finding, &probe, region);
        }
    }
    block_free(&block);
    return going;
}

/* ---- The whole step ---- */

/* What a whole step leaves behind. */
typedef struct {
    StepResult result;
    Block state[STATE_KIND_COUNT];
} Aftermath;

static void aftermath_free(Aftermath *aftermath)
{
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
        block_free(&aftermath->state[kind]);
    }
}

/* Plain descent leaves the second moments alone, and Muon's program follows whatever directions lie
 * there. Weights serve better than gradients, whose rounding it would blow up as Adam does. */
static bool reset_moments(const Rehearsal *rehearsal, ProgramKey key, Weights weights)
{
    if (!key.orthogonalises) {
        return rehearsal_write(rehearsal, STATE_OPTIMIZER, NULL);
    }
    size_t bytes = (size_t)rehearsal->workload->model->store.trainable_floats * sizeof(float);
    Block moments;
    if (!block_allocate(&moments, OPTIMIZER_MOMENTS * bytes, "a copy of the optimizer's state",
                        rehearsal->error)) {
        return false;
    }
    memcpy((char *)moments.data + bytes, weights.parameters, bytes);
    bool written = rehearsal_write(rehearsal, STATE_OPTIMIZER, moments.data);
    block_free(&moments);
    return written;
}

static bool take_step(const Rehearsal *rehearsal, Program *program, Weights weights,
                      RunOptions options, Aftermath *aftermath)
{
    /* Plain descent, since Adam would blow up the rounding in a gradient near zero. */
    StepInputs inputs = rehearsal->inputs;
    inputs.update = (UpdateRule){.optimizer = OPTIMIZER_SGD, .rate = STEP_RATE, .clip_norm = 1};
    inputs.average_share = 1;
    ProgramKey key = program->key;
    bool going =
        write_weights(rehearsal, weights) &&
        (!rehearsal_touches(key, STATE_OPTIMIZER) || reset_moments(rehearsal, key, weights)) &&
        (!rehearsal_touches(key, STATE_ACCUMULATED) ||
         rehearsal_write(rehearsal, STATE_ACCUMULATED, weights.parameters)) &&
        (!key.averages || rehearsal_write(rehearsal, STATE_AVERAGE, NULL)) &&
        rehearsal_step(rehearsal, program, &inputs, options, &aftermath->result);
    for (StateKind kind = 0; going && kind < STATE_KIND_COUNT; kind++) {
        going = !rehearsal_touches(key, kind) ||
                rehearsal_read(rehearsal, kind, &aftermath->state[kind]);
    }
    return going;
}

/* The root mean square of a whole buffer: the least to measure a tensor against, since a bias
 * before a batchnorm has no gradient but rounding. */
static double overall_size(const Block *state)
{
    const float *values = state->data;
    size_t count = state->bytes / sizeof *values;
    double squares = 0;
    for (size_t i = 0; i < count; i++) {
        squares += isfinite(values[i]) ? (double)values[i] * values[i] : 0;
    }
    return sqrt(squares / fmax((double)count, 1));
}

static void compare_state(const Program *program, StateKind kind, const Block *found,
                          const Block *plain, Agreement *agreement)
{
    static const char *const roles[STATE_KIND_COUNT] = {
        [STATE_PARAMETERS] = "",
        [STATE_GRADIENTS] = "the gradient of ",
        [STATE_OPTIMIZER] = "the momentum of ",
        [STATE_STATISTICS] = "",
        [STATE_ACCUMULATED] = "the mean gradient of ",
        [STATE_AVERAGE] = "the average of ",
    };
    const Model *model = program->model;
    double least = overall_size(plain);
    for (const Parameter *tensor = model->store.parameters;
         tensor < model->store.parameters + model->store.count; tensor++) {
        if (kind == STATE_STATISTICS ? tensor->state != kind : !parameter_trains(tensor)) {
            continue;
        }
        double *wanted = memory_new((size_t)tensor->size, sizeof *wanted);
        for (int64_t at = 0; at < tensor->size; at++) {
            wanted[at] = ((const float *)plain->data)[tensor->offset + at];
        }
        Phrase name;
        TEXT_FORMAT(name.text, "%s%s", roles[kind], tensor->name);
        Yardstick yardstick = {name.text, tolerance_at_first_use(program->key.precision),
                               fmax(least, root_mean_square(wanted, tensor->size))};
        agreement_compare(agreement, yardstick, (const float *)found->data + tensor->offset, wanted,
                          (Range){0, tensor->size});
        free(wanted);
    }
}

static void compare_aftermaths(const Program *program, const Aftermath *found,
                               const Aftermath *plain, Agreement *agreement)
{
    Yardstick yardstick = {"the loss", tolerance_at_first_use(program->key.precision), 0};
    agreement_compare(agreement, yardstick, &found->result.loss, &(double){plain->result.loss},
                      (Range){0, 1});
    for (StateKind kind = 0; kind < STATE_KIND_COUNT; kind++) {
        if (plain->state[kind].data) {
            compare_state(program, kind, &found->state[kind], &plain->state[kind], agreement);
        }
    }
}

bool verify_step(const Rehearsal *rehearsal, Program *program, bool as_graph, Agreement *agreement)
{
    *agreement = (Agreement){0};
    Block block = {0};
    Weights weights;
    Aftermath plain = {0};
    bool going = make_weights(rehearsal, program->key.precision, &block, &weights) &&
                 clear_results(rehearsal, program->key) &&
                 take_step(rehearsal, program, weights, (RunOptions){0}, &plain);

    /* Training has a second graph, for the steps that are profiled. */
    int variants = as_graph && program->key.purpose == PURPOSE_TRAIN ? 2 : 1;
    for (int i = 0; going && i < variants; i++) {
        Aftermath found = {0};
        going = spoil_results(rehearsal, program->key) &&
                take_step(rehearsal, program, weights,
                          (RunOptions){.graph = as_graph, .profile = i > 0}, &found);
        if (going) {
            compare_aftermaths(program, &found, &plain, agreement);
        }
        aftermath_free(&found);
    }
    aftermath_free(&plain);
    block_free(&block);
    return going;
}

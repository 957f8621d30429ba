/* Probes the update, with every optimizer that a live edit could choose without another program,
 * and the accumulation of gradients. */
#include "prepare/probe.h"

#include "base/scaler.h"
#include "graph/update_layout.h"
#include "ops/update.h"
#include "prepare/probe_muon.h"
#include "prepare/tolerance.h"

enum {
    PIECE_VALUES = 4096,
    /* Padded copies of gradients are unpacked first, so they must hold numbers. */
    SMALL_NUMBER_BYTE = 0x3c,
    UPDATE_NUMBER = 3,
};

#define MEAN_SHARE 0.25f /* of what a running mean takes in */
#define SMALL_SCALE 1.5f

/* Each of Muon's steps rounds three products, and later steps magnify that several times over. A
 * card that truncates to TF32 is then off by up to 5%, and one in bf16 by up to 8%. */
#define MUON_GROWTH 32
#define LOOSEST_MUON_TOLERANCE (3.0 / 16)

/* The parts of the state, before the region has run and after. */
typedef struct {
    Block before[STATE_KIND_COUNT];
    Block after[STATE_KIND_COUNT];
} Transition;

static bool is_involved(const Probe *probe, StateKind kind)
{
    return kind != STATE_STATISTICS && rehearsal_touches(probe->program->key, kind);
}

static bool fill_state(const Probe *probe, Transition *transition)
{
    for (StateKind kind = 0; kind < STATE_KIND_COUNT; kind++) {
        if (!is_involved(probe, kind)) {
            continue;
        }
        int64_t count = model_state_floats(probe->program->model, kind);
        Block *block = &transition->before[kind];
        if (!block_allocate(block, (size_t)count * sizeof(float), "checking the update",
                            probe->rehearsal->error)) {
            return false;
        }
        float *values = block->data;
        for (int64_t i = 0; i < count; i++) {
            values[i] = random_between(kind, (uint32_t)i, kind == STATE_OPTIMIZER ? 0.1f : -1, 1);
        }
    }
    return true;
}

static bool run(const Probe *probe, const Region *region, const StepInputs *inputs,
                Transition *transition)
{
    const Rehearsal *rehearsal = probe->rehearsal;
    bool going = true;
    for (StateKind kind = 0; going && kind < STATE_KIND_COUNT; kind++) {
        going = !is_involved(probe, kind) ||
                rehearsal_write(rehearsal, kind, transition->before[kind].data);
    }
    StepResult unused;
    going = going && probe_run(probe, region, inputs, &unused);
    for (StateKind kind = 0; going && kind < STATE_KIND_COUNT; kind++) {
        block_free(&transition->after[kind]);
        going =
            !is_involved(probe, kind) || rehearsal_read(rehearsal, kind, &transition->after[kind]);
    }
    return going;
}

static void compare(Probe *probe, const char *name, const Block *found, const double *wanted,
                    Range positions)
{
    Yardstick yardstick = {name, probe_tolerance(probe, PRECISION_FP32), 1};
    agreement_compare(&probe->agreement, yardstick, (const float *)found->data + positions.begin,
                      wanted, positions);
}

/* With a small scale, since the gradients and their copies are of ordinary size with it. */
static Scaler scaler_of(const Probe *probe)
{
    bool scales = precision_scales_loss(probe->program->key.precision);
    return (Scaler){scales ? SMALL_SCALE : 0, .updates = UPDATE_NUMBER - 1, .average_weight = 1};
}

/* What the gradients in this part of the state have been multiplied by. */
static double scale_of(const Probe *probe, StateKind kind)
{
    return kind == STATE_GRADIENTS ? scaler_factor(scaler_of(probe)) : 1;
}

static void compare_mean(Probe *probe, const Transition *transition, StateKind of, StateKind mean)
{
    const char *name = of == STATE_GRADIENTS ? "the mean gradient" : "the average of the weights";
    const float *values = transition->after[of].data;
    const float *means = transition->before[mean].data;
    int64_t count = probe->program->model->store.trainable_floats;
    double wanted[PIECE_VALUES];
    for (int64_t first = 0; first < count; first += PIECE_VALUES) {
        Range piece = {first, smaller(first + PIECE_VALUES, count)};
        for (int64_t i = piece.begin; i < piece.end; i++) {
            wanted[i - first] =
                (1.0 - MEAN_SHARE) * means[i] + MEAN_SHARE * (values[i] / scale_of(probe, of));
        }
        compare(probe, name, &transition->after[mean], wanted, piece);
    }
}

/* One update that has run, and is being compared. */
typedef struct {
    Probe *probe;
    const Transition *transition;
    UpdateSettings settings;
    const float *gradients; /* as the device had them */
    double factor;          /* that unscales and clips them */
} Comparison;

static StateKind followed_kind(const Probe *probe)
{
    return probe->program->key.purpose == PURPOSE_UPDATE ? STATE_ACCUMULATED : STATE_GRADIENTS;
}

static Comparison comparison_of(Probe *probe, const Transition *transition, UpdateSettings settings)
{
    const float *gradients = transition->after[followed_kind(probe)].data;
    double scale = scale_of(probe, followed_kind(probe));
    double squares = 0;
    for (int64_t i = 0; i < probe->program->model->store.trainable_floats; i++) {
        squares += (double)gradients[i] * gradients[i];
    }
    return (Comparison){probe, transition, settings, gradients,
                        update_plain_clipping(&settings, squares / (scale * scale)) / scale};
}

static double muon_step_size(const Comparison *comparison)
{
    return comparison->settings.rate * MUON_STEP_SIZE;
}

/* Sets a matrix's momentum so that the same gradient will lead to a known direction, and makes the
 * matrix no larger than its step. */
static void plant_direction(const Comparison *comparison, HiddenMatrix matrix)
{
    float *values = (float *)comparison->transition->before[STATE_PARAMETERS].data + matrix.offset;
    float *first = (float *)comparison->transition->before[STATE_OPTIMIZER].data + matrix.offset;
    double kept = pow(comparison->settings.momentum, 2);
    KnownMatrix known = known_matrix_make(matrix);
    for (int64_t i = 0; i < hidden_matrix_size(matrix); i++) {
        double slope = comparison->factor * comparison->gradients[matrix.offset + i];
        first[i] = (float)((known_matrix_at(&known, i) - (1 - kept) * slope) / kept);
        values[i] *= (float)muon_step_size(comparison);
    }
    known_matrix_free(&known);
}

/* `wanted` has these positions' values without their step along the planted direction. */
static void compare_matrix(const Comparison *comparison, const KnownMatrix *direction,
                           double *wanted, Range positions)
{
    Probe *probe = comparison->probe;
    double rate = comparison->settings.rate * muon_rate_factor(direction->matrix);
    for (int64_t i = positions.begin; i < positions.end; i++) {
        wanted[i - positions.begin] -=
            rate * known_matrix_at(direction, i - direction->matrix.offset);
    }
    Precision precision = probe->program->key.precision;
    double tolerance =
        fmin(MUON_GROWTH * tolerance_derived(probe->program, probe->region, precision),
             LOOSEST_MUON_TOLERANCE);
    Yardstick yardstick = {"the orthogonalised parameters",
                           fmax(tolerance, probe_tolerance(probe, precision)),
                           muon_step_size(comparison)};
    const float *found = comparison->transition->after[STATE_PARAMETERS].data;
    agreement_compare(&probe->agreement, yardstick, found + positions.begin, wanted, positions);
}

/* `direction` is NULL unless Muon takes the parameter. */
static void compare_piece(const Comparison *comparison, const Parameter *parameter,
                          const KnownMatrix *direction, Range piece)
{
    Probe *probe = comparison->probe;
    const Transition *transition = comparison->transition;
    const float *parameters = transition->before[STATE_PARAMETERS].data;
    const float *moments = transition->before[STATE_OPTIMIZER].data;
    int64_t floats = probe->program->model->store.trainable_floats;
    double values[PIECE_VALUES];
    double gradient[PIECE_VALUES];
    double first[PIECE_VALUES];
    double second[PIECE_VALUES];
    for (int64_t i = piece.begin; i < piece.end; i++) {
        values[i - piece.begin] = parameters[i];
        gradient[i - piece.begin] = comparison->gradients[i];
        first[i - piece.begin] = moments[i];
        second[i - piece.begin] = moments[floats + i];
    }
    update_plain_values(&comparison->settings, parameter, comparison->factor,
                        (PlainValues){values, gradient, first, second, piece.end - piece.begin});

    const Block *state = &transition->after[STATE_OPTIMIZER];
    compare(probe, "the optimizer's state", state, first, piece);
    compare(probe, "the optimizer's state", state, second,
            (Range){floats + piece.begin, floats + piece.end});
    if (direction) {
        compare_matrix(comparison, direction, values, piece);
    } else {
        compare(probe, "the parameters", &transition->after[STATE_PARAMETERS], values, piece);
    }
}

/* Piece by piece, since a whole model in double precision may not fit. */
static void compare_parameter(const Comparison *comparison, const Parameter *parameter)
{
    bool is_matrix =
        comparison->settings.optimizer == OPTIMIZER_MUON && parameter_suits_muon(parameter);
    KnownMatrix direction = {0};
    if (is_matrix) {
        direction = known_matrix_make(parameter_as_matrix(parameter));
        known_matrix_orthogonalise(&direction);
    }
    int64_t end = parameter->offset + parameter->size;
    for (int64_t first = parameter->offset; first < end; first += PIECE_VALUES) {
        compare_piece(comparison, parameter, is_matrix ? &direction : NULL,
                      (Range){first, smaller(first + PIECE_VALUES, end)});
    }
    known_matrix_free(&direction);
}

/* Runs the update once, to learn what gradients it finds after unpacking any copies of them. */
static bool plant_directions(Probe *probe, const StepInputs *inputs, UpdateSettings settings,
                             Transition *transition)
{
    if (!run(probe, probe->region, inputs, transition)) {
        return false;
    }
    const ParameterStore *store = &probe->program->model->store;
    Comparison comparison = comparison_of(probe, transition, settings);
    for (int i = 0; i < store->count; i++) {
        if (parameter_suits_muon(&store->parameters[i])) {
            plant_direction(&comparison, parameter_as_matrix(&store->parameters[i]));
        }
    }
    return true;
}

static UpdateSettings settings_for(const Probe *probe, Optimizer optimizer)
{
    /* About half of the norm that the gradient has. */
    double clip_norm = 0.3 * sqrt((double)probe->program->model->store.trainable_floats);
    return (UpdateSettings){optimizer,
                            .rate = 0.5,
                            .momentum = 0.8,
                            .beta2 = 0.95,
                            .epsilon = 0.1,
                            .weight_decay = 0.1,
                            .clip_norm = probe->program->key.clips ? clip_norm : 0,
                            .number = UPDATE_NUMBER};
}

/* With a scale, the device works the same out from the scaler. */
static StepInputs inputs_for(const Probe *probe, UpdateSettings settings)
{
    StepInputs inputs = probe->rehearsal->inputs;
    inputs.update = update_rule_of(settings);
    inputs.average_share = MEAN_SHARE;
    inputs.scaler = scaler_of(probe);
    inputs.average_decay = 1 - MEAN_SHARE;
    return inputs;
}

static bool try_optimizer(Probe *probe, Optimizer optimizer, Transition *transition)
{
    const ParameterStore *store = &probe->program->model->store;
    UpdateSettings settings = settings_for(probe, optimizer);
    StepInputs inputs = inputs_for(probe, settings);
    if ((optimizer == OPTIMIZER_MUON && !plant_directions(probe, &inputs, settings, transition)) ||
        !run(probe, probe->region, &inputs, transition)) {
        return false;
    }
    Comparison comparison = comparison_of(probe, transition, settings);
    for (int i = 0; i < store->count; i++) {
        if (parameter_trains(&store->parameters[i])) {
            compare_parameter(&comparison, &store->parameters[i]);
        }
    }
    if (probe->program->key.averages) {
        compare_mean(probe, transition, STATE_PARAMETERS, STATE_AVERAGE);
    }
    return true;
}

static void compare_unchanged(Probe *probe, const Transition *transition, StateKind kind)
{
    const float *before = transition->before[kind].data;
    int64_t count = (int64_t)(transition->before[kind].bytes / sizeof *before);
    double wanted[PIECE_VALUES];
    for (int64_t first = 0; first < count; first += PIECE_VALUES) {
        Range piece = {first, smaller(first + PIECE_VALUES, count)};
        for (int64_t i = piece.begin; i < piece.end; i++) {
            wanted[i - first] = before[i];
        }
        compare(probe, "the state after an overflow", &transition->after[kind], wanted, piece);
    }
}

/* The copies of gradients become NaN, and one that has no copy is made infinite. */
static bool try_overflow(Probe *probe, Transition *transition)
{
    const Rehearsal *rehearsal = probe->rehearsal;
    Optimizer optimizer = probe->program->key.orthogonalises ? OPTIMIZER_MUON : OPTIMIZER_ADAMW;
    StepInputs inputs = inputs_for(probe, settings_for(probe, optimizer));
    *(float *)transition->before[followed_kind(probe)].data = INFINITY;
    if (!rehearsal->backend->calls->fill_arena(rehearsal->backend, NAN_BYTE, rehearsal->error) ||
        !run(probe, probe->region, &inputs, transition)) {
        return false;
    }
    compare_unchanged(probe, transition, STATE_PARAMETERS);
    compare_unchanged(probe, transition, STATE_OPTIMIZER);
    compare_unchanged(probe, transition, STATE_AVERAGE);
    return true;
}

bool probe_update(Probe *probe, const Region *region)
{
    const Rehearsal *rehearsal = probe->rehearsal;
    Transition transition = {0};
    bool going = rehearsal->backend->calls->fill_arena(rehearsal->backend, SMALL_NUMBER_BYTE,
                                                       rehearsal->error) &&
                 fill_state(probe, &transition);
    if (probe->program->key.accumulates) {
        StepInputs inputs = rehearsal->inputs;
        inputs.batch_share = MEAN_SHARE;
        inputs.scaler = scaler_of(probe);
        going = going && run(probe, region, &inputs, &transition);
        if (going) {
            compare_mean(probe, &transition, STATE_GRADIENTS, STATE_ACCUMULATED);
        }
    } else if (probe->program->key.orthogonalises) {
        going = going && try_optimizer(probe, OPTIMIZER_MUON, &transition);
    } else {
        for (Optimizer optimizer = 0; going && optimizer <= OPTIMIZER_RMSPROP; optimizer++) {
            going = try_optimizer(probe, optimizer, &transition);
        }
    }
    if (scaler_is_on(scaler_of(probe)) && !probe->program->key.accumulates) {
        going = going && try_overflow(probe, &transition);
    }
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
        block_free(&transition.before[kind]);
        block_free(&transition.after[kind]);
    }
    return going;
}

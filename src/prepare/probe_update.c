/* Probes the update, with every optimizer since a live edit needs no other program, and the
 * accumulation of gradients. */
#include "prepare/probe.h"

enum {
    PIECE_VALUES = 4096,
    /* Padded copies of gradients are unpacked first, so they must hold numbers. */
    SMALL_NUMBER_BYTE = 0x3c,
    UPDATE_NUMBER = 3,
};

#define BATCH_SHARE 0.25f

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

static void compare_accumulation(Probe *probe, const Transition *transition)
{
    const float *gradients = transition->after[STATE_GRADIENTS].data;
    const float *means = transition->before[STATE_ACCUMULATED].data;
    int64_t count = probe->program->model->store.trainable_floats;
    double wanted[PIECE_VALUES];
    for (int64_t first = 0; first < count; first += PIECE_VALUES) {
        Range piece = {first, smaller(first + PIECE_VALUES, count)};
        for (int64_t i = piece.begin; i < piece.end; i++) {
            wanted[i - first] = (1.0 - BATCH_SHARE) * means[i] + (double)BATCH_SHARE * gradients[i];
        }
        compare(probe, "the mean gradient", &transition->after[STATE_ACCUMULATED], wanted, piece);
    }
}

static double clipping_of(const float *gradients, int64_t count, double clip_norm)
{
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        squares += (double)gradients[i] * gradients[i];
    }
    return clip_norm > 0 ? fmin(1, clip_norm / (sqrt(squares) + CLIP_EPSILON)) : 1;
}

/* Piece by piece, since a whole model in double precision may not fit. */
static void compare_update(Probe *probe, const Transition *transition, Descent descent)
{
    bool accumulated = probe->program->key.purpose == PURPOSE_UPDATE;
    const float *gradients =
        transition->after[accumulated ? STATE_ACCUMULATED : STATE_GRADIENTS].data;
    const float *parameters = transition->before[STATE_PARAMETERS].data;
    const float *moments = transition->before[STATE_OPTIMIZER].data;
    int64_t count = probe->program->model->store.trainable_floats;
    double clipping = clipping_of(gradients, count, descent.clip_norm);
    descent.clip_norm = 0;

    double *wanted = probe_array(probe, PIECE_VALUES);
    double *clipped = probe_array(probe, PIECE_VALUES);
    double *wanted_moments = probe_array(probe, (int64_t)OPTIMIZER_MOMENTS * PIECE_VALUES);
    for (int64_t first = 0; first < count; first += PIECE_VALUES) {
        int64_t length = smaller(PIECE_VALUES, count - first);
        for (int64_t i = 0; i < length; i++) {
            wanted[i] = parameters[first + i];
            clipped[i] = clipping * gradients[first + i];
            wanted_moments[i] = moments[first + i];
            wanted_moments[length + i] = moments[count + first + i];
        }
        update_reference(&descent, wanted, clipped, wanted_moments, length);
        compare(probe, "the parameters", &transition->after[STATE_PARAMETERS], wanted,
                (Range){first, first + length});
        for (int moment = 0; moment < OPTIMIZER_MOMENTS; moment++) {
            int64_t start = moment * count + first;
            compare(probe, "the optimizer's state", &transition->after[STATE_OPTIMIZER],
                    wanted_moments + moment * length, (Range){start, start + length});
        }
    }
}

static bool try_optimizer(Probe *probe, const Region *region, Optimizer optimizer,
                          Transition *transition)
{
    /* About half of the norm that the gradient has. */
    double clip_norm = 0.3 * sqrt((double)probe->program->model->store.trainable_floats);
    Descent descent = {optimizer,
                       .rate = 0.5,
                       .momentum = 0.8,
                       .weight_decay = 0.1,
                       .clip_norm = probe->program->key.clips ? clip_norm : 0,
                       .number = UPDATE_NUMBER};
    StepInputs inputs = probe->rehearsal->inputs;
    inputs.update = update_rule_of((UpdateSettings){
        optimizer, descent.rate, descent.momentum, ADAM_SECOND_BETA, OPTIMIZER_EPSILON,
        descent.weight_decay, descent.clip_norm, descent.number});
    if (!run(probe, region, &inputs, transition)) {
        return false;
    }
    compare_update(probe, transition, descent);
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
        inputs.batch_share = BATCH_SHARE;
        going = going && run(probe, region, &inputs, &transition);
        if (going) {
            compare_accumulation(probe, &transition);
        }
    } else {
        for (Optimizer optimizer = 0; going && optimizer <= OPTIMIZER_RMSPROP; optimizer++) {
            going = try_optimizer(probe, region, optimizer, &transition);
        }
    }
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
        block_free(&transition.before[kind]);
        block_free(&transition.after[kind]);
    }
    return going;
}

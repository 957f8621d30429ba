/* The two ends of a training step, which work on the state's whole buffers and so have no operands:
 * adding the gradient to a running mean, and clipping it and updating the parameters and their
 * average.
 *
 * The reference follows the pseudocode in torch.optim's documentation. */
#include "ops/update.h"

#include "graph/update_layout.h"
#include "ops/op_file.h"

double update_plain_clipping(const UpdateSettings *settings, double squares)
{
    double limit = settings->clip_norm;
    return limit > 0 ? fmin(1, limit / (sqrt(squares) + CLIP_EPSILON)) : 1;
}

static UpdateSettings settings_for(const UpdateSettings *general, const Parameter *parameter)
{
    UpdateSettings own = *general;
    own.weight_decay = parameter->no_decay ? 0 : own.weight_decay;
    if (own.optimizer == OPTIMIZER_MUON && !parameter_suits_muon(parameter)) {
        own.optimizer = OPTIMIZER_ADAMW;
        own.momentum = ADAM_FIRST_BETA;
    }
    return own;
}

void update_plain_values(const UpdateSettings *settings, const Parameter *parameter,
                         double clipping, PlainValues part)
{
    UpdateSettings own = settings_for(settings, parameter);
    double momentum = own.momentum;
    double first_mass = 1 - pow(momentum, (double)own.number);
    double second_mass = 1 - pow(own.beta2, (double)own.number);
    bool decoupled = own.optimizer == OPTIMIZER_ADAMW || own.optimizer == OPTIMIZER_MUON;

    for (int64_t i = 0; i < part.count; i++) {
        double *first = &part.first[i];
        double *second = &part.second[i];
        double decay = own.weight_decay * part.values[i];
        double slope = clipping * part.gradient[i] + (decoupled ? 0 : decay);
        double direction = 0;

        if (own.optimizer == OPTIMIZER_SGD) {
            *first = momentum * *first + slope;
            direction = *first;
        } else if (own.optimizer == OPTIMIZER_RMSPROP) {
            *second = RMSPROP_ALPHA * *second + (1 - RMSPROP_ALPHA) * slope * slope;
            *first = momentum * *first + slope / (sqrt(*second) + own.epsilon);
            direction = *first;
        } else if (own.optimizer == OPTIMIZER_MUON) {
            *first = momentum * *first + (1 - momentum) * slope;
            *second = momentum * *first + (1 - momentum) * slope;
        } else {
            *first = momentum * *first + (1 - momentum) * slope;
            *second = own.beta2 * *second + (1 - own.beta2) * slope * slope;
            direction = *first / first_mass / (sqrt(*second / second_mass) + own.epsilon);
        }
        part.values[i] -= own.rate * (direction + (decoupled ? decay : 0));
    }
}

double update_plain_singular_value(double value)
{
    for (int step = 0; step < MUON_STEPS; step++) {
        value = MUON_LINEAR * value + MUON_CUBIC * pow(value, 3) + MUON_QUINTIC * pow(value, 5);
    }
    return value;
}

/* G (rows, rows) times X (rows, columns); to be freed. */
static double *gram_times(const double *gram, const double *x, int64_t rows, int64_t columns)
{
    double *product = memory_new((size_t)(rows * columns), sizeof *product);
    for (int64_t i = 0; i < rows * rows; i++) {
        plain_add_scaled(product + i / rows * columns, x + i % rows * columns, columns, gram[i]);
    }
    return product;
}

static void take_newton_schulz_step(double *x, int64_t rows, int64_t columns)
{
    double *gram = memory_new((size_t)(rows * rows), sizeof *gram);
    for (int64_t i = 0; i < rows * rows; i++) {
        gram[i] = plain_dot(x + i / rows * columns, x + i % rows * columns, columns);
    }
    double *cubic = gram_times(gram, x, rows, columns);
    double *quintic = gram_times(gram, cubic, rows, columns);
    for (int64_t i = 0; i < rows * columns; i++) {
        x[i] = MUON_LINEAR * x[i] + MUON_CUBIC * cubic[i] + MUON_QUINTIC * quintic[i];
    }
    free(gram);
    free(cubic);
    free(quintic);
}

static void follow_direction(HiddenMatrix matrix, double rate, PlainValues whole)
{
    double norm = sqrt(plain_dot(whole.second, whole.second, whole.count));
    double *x = memory_new((size_t)whole.count, sizeof *x);
    plain_add_scaled(x, whole.second, whole.count, 1 / fmax(norm, MUON_LEAST_NORM));
    for (int step = 0; step < MUON_STEPS; step++) {
        take_newton_schulz_step(x, matrix.rows, matrix.columns);
    }
    plain_add_scaled(whole.values, x, whole.count, -rate * muon_rate_factor(matrix));
    free(x);
}

void update_plain(const UpdateSettings *settings, const ParameterStore *store, double *parameters,
                  const double *gradient, double *moments)
{
    int64_t floats = store->trainable_floats;
    double clipping = update_plain_clipping(settings, plain_dot(gradient, gradient, floats));
    for (int i = 0; i < store->count; i++) {
        const Parameter *parameter = &store->parameters[i];
        if (!parameter_trains(parameter)) {
            continue;
        }
        int64_t at = parameter->offset;
        PlainValues whole = {parameters + at, gradient + at, moments + at, moments + floats + at,
                             parameter->size};
        update_plain_values(settings, parameter, clipping, whole);
        if (settings->optimizer == OPTIMIZER_MUON && parameter_suits_muon(parameter)) {
            follow_direction(parameter_as_matrix(parameter), settings->rate, whole);
        }
    }
}

static const OpCase accumulate_cases[] = {
    {"odd", NULL, VECTOR(37), .batch = 3, .train = "loss: mse, accumulate: 2"},
    {0},
};

const OpType op_accumulate = {
    .name = "accumulate",
    .role = ROLE_OPTIMIZER,
    .cases = accumulate_cases,
};

/* Each is run with every optimizer that its program can serve. */
static const OpCase update_cases[] = {
    {"plain", NULL, VECTOR(37), .batch = 3, .train = "loss: mse"},
    {"clipped", NULL, VECTOR(301), .batch = 3, .train = "loss: mse, clip_norm: 1",
     .target = VECTOR(19)},
    {"accumulated", NULL, VECTOR(37), .batch = 3,
     .train = "loss: mse, clip_norm: 1, accumulate: 2"},
    {"averaged", NULL, VECTOR(37), .batch = 3, .train = "loss: mse, ema: 0.9"},
    {"no decay", "{type: linear, units: 5}", VECTOR(37), .batch = 3,
     .train = "loss: mse, no_decay: vectors"},
    {"muon",
     "{type: linear, units: 21}, {type: linear, units: 9}, {type: linear, units: 21}, "
     "{type: linear, name: kept, units: 21}, {type: linear, units: 1}",
     VECTOR(9), .batch = 3, .train = "loss: mse, optimizer: muon, no_decay: [kept], clip_norm: 1"},
    {"muon, accumulated", "{type: linear, units: 5}", VECTOR(37), .batch = 3,
     .train = "loss: mse, optimizer: muon, accumulate: 2, ema: 0.9"},
    {0},
};

const OpType op_update = {
    .name = "update",
    .role = ROLE_OPTIMIZER,
    .cases = update_cases,
};

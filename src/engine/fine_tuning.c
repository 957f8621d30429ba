#include "engine/fine_tuning.h"

#include "base/memory.h"
#include "base/statistics.h"
#include "engine/crew.h"
#include "model/weights.h"

/* A step of Adam moves each weight by about the rate, however large the weights are, and published
 * ones differ tenfold in size for the same network. So the rate is a share of their size. */
#define RATE_FOR_SIZE 0.005
#define LEAST_RATE 2e-5
#define MOST_RATE 3e-3
#define ADAPTERS_RATE 1e-3
#define HEAD_ALONE_RATE 1e-2

enum {
    MEASURED_FLOATS = 4096, /* of each parameter */
    SMALL_SET = 2000,       /* samples */
    SMALL_BATCH = 16,       /* this and the next are for each rank, whose statistics are its own */
    USUAL_BATCH = 32,
    WANTED_STEPS = 300,
    LEAST_EPOCHS = 5,
    MOST_EPOCHS = 30,
};

typedef struct {
    Engine *engine;
    const Settings *stated;
    Phrase flags; /* that amount to what has been chosen */
    Error *error;
} Chooser;

typedef bool ParameterFilter(const Model *model, const Parameter *parameter);

static bool is_trained_matrix(const Model *model, const Parameter *parameter)
{
    const Node *head = model_head(model);
    return parameter_trains(parameter) && parameter->rank > 1 &&
           !(head && parameter->layer == head->layer);
}

static bool starts_as_ones(const Model *model, const Parameter *parameter)
{
    (void)model;
    return parameter->state == STATE_PARAMETERS && parameter->fill.kind == FILL_CONSTANT &&
           parameter->fill.amount == 1;
}

static double typical_size(const float *values, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += (double)values[i] * values[i];
    }
    return sqrt(sum / (double)count);
}

/* The median of some parameters' root mean squares; NaN if there are none. */
static bool measure(const Engine *engine, ParameterFilter *counts, double *size, Error *error)
{
    const Model *model = &engine->job->model;
    Backend *backend = engine->backend;
    float values[MEASURED_FLOATS];
    double *sizes = NULL;
    int count = 0;
    bool read = true;
    for (int i = 0; read && i < model->store.count; i++) {
        const Parameter *parameter = &model->store.parameters[i];
        int64_t floats = smaller(parameter->size, MEASURED_FLOATS);
        if (counts(model, parameter)) {
            read = backend->calls->read_parameters(
                backend, (Range){parameter->offset, parameter->offset + floats}, values, error);
            *APPEND(sizes, count) = read ? typical_size(values, floats) : 0;
        }
    }
    *size = count > 0 ? statistics_quantile(sizes, count, 0.5) : NAN;
    free(sizes);
    return read;
}

/* A file whose last layer fits may as well be a run's own, or a start that must match PyTorch's.
 * A .pt2 file has weights even if it was never trained, but then its norms' scales are still 1. */
static bool is_for_another_task(const Engine *engine, const char *weights, bool *is_so,
                                Error *error)
{
    const Job *job = engine->job;
    if (*weights) {
        *is_so = published_names_weights(weights) || weights_have_other_head(&job->model, weights);
        return true;
    }
    bool has_new_head = job->torch && !job->settings.reinitialise &&
                        model_output(&job->model).channels != job->torch->output.channels;
    double scale = NAN;
    bool measured = !has_new_head || measure(engine, starts_as_ones, &scale, error);
    *is_so = !isnan(scale) && scale != 1;
    return measured;
}

/* Whoever names both has a recipe already. The rates here are for Adam's steps alone. */
static bool has_own_recipe(const Settings *stated)
{
    bool steps_as_adam = stated->optimizer == OPTIMIZER_ADAM ||
                         stated->optimizer == OPTIMIZER_ADAMW ||
                         stated->optimizer == OPTIMIZER_MUON;
    return settings_given(stated, "optimizer") && (settings_given(stated, "lr") || !steps_as_adam);
}

static bool choose(Chooser *chooser, const char *name, const char *value)
{
    if (settings_given(chooser->stated, name)) {
        return true;
    }
    TEXT_APPEND(chooser->flags.text, " %s %s", flag_for(name).text, value);
    return settings_set_named(chooser->engine->settings, name, value, chooser->error);
}

static bool choose_count(Chooser *chooser, const char *name, int64_t count)
{
    return choose(chooser, name, text_label("%lld", (long long)count).text);
}

static bool choose_rate(Chooser *chooser)
{
    double size = NAN;
    if (!measure(chooser->engine, is_trained_matrix, &size, chooser->error)) {
        return false;
    }
    double rate = chooser->engine->settings->lora > 0 ? ADAPTERS_RATE
                  : isnan(size)                       ? HEAD_ALONE_RATE
                                : fmin(fmax(RATE_FOR_SIZE * size, LEAST_RATE), MOST_RATE);
    return choose(chooser, "lr", text_label("%.2g", rate).text);
}

/* It never grows, since the memory was found to suffice for the present one. */
static bool choose_batch_size(Chooser *chooser)
{
    const Engine *engine = chooser->engine;
    int64_t each = engine->job->dataset.train.count < SMALL_SET ? SMALL_BATCH : USUAL_BATCH;
    return choose_count(chooser, "batch_size",
                        smaller(each * engine_rank_count(engine), engine->settings->batch_size));
}

static bool choose_length(Chooser *chooser)
{
    const Engine *engine = chooser->engine;
    int64_t steps = divide_up(engine->job->dataset.train.count, engine->settings->batch_size);
    int64_t epochs = smaller(larger(divide_up(WANTED_STEPS, steps), LEAST_EPOCHS), MOST_EPOCHS);
    return engine->settings->steps > 0 || choose_count(chooser, "epochs", epochs);
}

static bool choose_for_images(Chooser *chooser)
{
    return choose(chooser, "optimizer", "adamw") && choose_rate(chooser) &&
           choose(chooser, "schedule", "one_cycle") && choose_batch_size(chooser) &&
           choose_length(chooser);
}

/* As a published language model does, when it is named as the model. */
static bool choose_for_text(Chooser *chooser)
{
    Tuning tuning = chooser->engine->settings->lora > 0 ? TUNING_ADAPTERS : TUNING_ALL_WEIGHTS;
    return choose(chooser, "optimizer", "adamw") && choose(chooser, "lr", tuning_rate(tuning)) &&
           choose(chooser, "schedule", "cosine") && choose(chooser, "warmup", "0.05");
}

bool fine_tuning_choose(Engine *engine, const char *weights, const Settings *stated, Error *error)
{
    const Dataset *dataset = &engine->job->dataset;
    if (has_own_recipe(stated)) {
        return true;
    }
    bool is_text = dataset->task.is_text;
    bool is_due = is_text && published_names_weights(weights);
    if (dataset->task.input.kind == SHAPE_IMAGE &&
        !is_for_another_task(engine, weights, &is_due, error)) {
        return false;
    }
    if (!is_due) {
        return true;
    }
    Chooser chooser = {engine, stated, .error = error};
    if (!(is_text ? choose_for_text(&chooser) : choose_for_images(&chooser))) {
        return false;
    }
    settings_follow_optimizer(engine->settings);
    if (*chooser.flags.text) {
        progress_notice(&engine->progress, "to fine-tune these weights on %s samples, it takes%s",
                        text_count(dataset->train.count).text, chooser.flags.text);
    }
    return true;
}

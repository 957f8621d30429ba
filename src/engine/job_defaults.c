/* Settings that a model leaves to its data: the loss for values, the epochs and the decay. */
#include "engine/job.h"

#include <limits.h>

bool job_value_loss(const Job *job, Loss *loss, Error *error)
{
    static const Loss losses[] = {LOSS_MSE, LOSS_MAE, LOSS_SMOOTH_L1};
    const char *const names[] = {loss_names[losses[0]], loss_names[losses[1]],
                                 loss_names[losses[2]], NULL};
    int choice = 0;
    bool read = yaml_choice(yaml_get(job->document.root, MODEL_VALUE_LOSS_KEY),
                            MODEL_VALUE_LOSS_KEY, names, &choice, error);
    *loss = losses[choice];
    return read;
}

typedef struct {
    int steps;
    int least_epochs;
    int most_epochs;
} Length;

static bool read_length(const YamlNode *node, Length *length, Error *error)
{
    static const char *const keys[] = {"steps", "least_epochs", "most_epochs", NULL};
    int most = (int)fmin(setting_find("epochs", NULL)->high, INT_MAX);
    *length = (Length){.least_epochs = 1, .most_epochs = most};
    return yaml_check_keys(node, keys, "'" MODEL_LENGTH_KEY "'", error) &&
           yaml_integer(yaml_get(node, "steps"), "steps", 1, INT_MAX, &length->steps, error) &&
           yaml_integer(yaml_get(node, "least_epochs"), "least_epochs", 1, most,
                        &length->least_epochs, error) &&
           yaml_integer(yaml_get(node, "most_epochs"), "most_epochs", length->least_epochs, most,
                        &length->most_epochs, error) &&
           (length->steps > 0 || yaml_error(error, node, "'" MODEL_LENGTH_KEY "' needs 'steps'"));
}

static bool settle_length(Job *job, const Dataset *dataset, Error *error)
{
    const YamlNode *node = yaml_get(job->document.root, MODEL_LENGTH_KEY);
    Settings *settings = &job->settings;
    Length length;
    if (!node || !read_length(node, &length, error)) {
        return !node;
    }
    if (settings_given(settings, "epochs") || settings_given(settings, "steps") ||
        dataset->train.count == 0) {
        return true;
    }
    int64_t epoch_steps = divide_up(dataset->train.count, settings->batch_size);
    int64_t epochs =
        clamped(divide_up(length.steps, epoch_steps), length.least_epochs, length.most_epochs);
    return settings_set_named(settings, "epochs", text_label("%lld", (long long)epochs).text,
                              error);
}

typedef struct {
    double total;
    double most;
} Decay;

static bool read_decay(const YamlNode *node, Decay *decay, Error *error)
{
    static const char *const keys[] = {"total", "most", NULL};
    double most = setting_find("weight_decay", NULL)->high;
    *decay = (Decay){.total = -1, .most = most};
    return yaml_check_keys(node, keys, "'" MODEL_DECAY_KEY "'", error) &&
           yaml_number(yaml_get(node, "total"), "total", 0, most, &decay->total, error) &&
           yaml_number(yaml_get(node, "most"), "most", 0, most, &decay->most, error) &&
           (decay->total >= 0 || yaml_error(error, node, "'" MODEL_DECAY_KEY "' needs 'total'"));
}

/* The total is weighed against the sum of the samples' losses, and a step sees their mean. */
static bool settle_decay(Job *job, const Dataset *dataset, Error *error)
{
    const YamlNode *node = yaml_get(job->document.root, MODEL_DECAY_KEY);
    Decay decay;
    if (!node || !read_decay(node, &decay, error)) {
        return !node;
    }
    if (settings_given(&job->settings, "weight_decay") || dataset->train.count == 0) {
        return true;
    }
    double settled = fmin(decay.total / dataset->train.count, decay.most);
    return settings_set_named(&job->settings, "weight_decay", text_label("%.3g", settled).text,
                              error);
}

bool job_follow_sample_count(Job *job, const Dataset *dataset, Error *error)
{
    return settle_length(job, dataset, error) && settle_decay(job, dataset, error);
}

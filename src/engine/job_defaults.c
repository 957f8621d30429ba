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

/* A penalty on the sum of the samples' losses, and not on their mean, matters less with more data.
 */
static bool settle_decay(Job *job, const Dataset *dataset, Error *error)
{
    const YamlNode *node = yaml_get(job->document.root, MODEL_TOTAL_DECAY_KEY);
    double total = 0;
    if (!yaml_number(node, MODEL_TOTAL_DECAY_KEY, 0, setting_find("weight_decay", NULL)->high,
                     &total, error)) {
        return false;
    }
    if (!node || settings_given(&job->settings, "weight_decay") || dataset->train.count == 0) {
        return true;
    }
    return settings_set_named(&job->settings, "weight_decay",
                              text_label("%.3g", total / dataset->train.count).text, error);
}

bool job_follow_sample_count(Job *job, const Dataset *dataset, Error *error)
{
    return settle_length(job, dataset, error) && settle_decay(job, dataset, error);
}

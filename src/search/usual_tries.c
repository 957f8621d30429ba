/* What a search tries when it is told nothing. */
#include "search/survey.h"

/* Factors on the model's own values. */
#define LOWEST_RATE 0.5
#define HIGHEST_RATE 8.0
#define SHORTEST_RUN 0.5
#define LONGEST_RUN 4.0

#define HIGHEST_DROPOUT_RATE 0.3

/* Only a model that trains in so few operations has its length and its batch searched. */
#define CHEAP_FLOPS 1e12

typedef struct {
    TextList list;
    const Settings *flags;
} Tries;

static void add(Tries *tries, const char *name, Label values)
{
    if (!settings_given(tries->flags, name)) {
        *APPEND(tries->list.items, tries->list.count) = memory_format("%s=%s", name, values.text);
    }
}

static void add_regularisers(Tries *tries, const Survey *survey)
{
    Optimizer optimizer = (Optimizer)survey->settings.optimizer;
    bool is_decoupled = optimizer == OPTIMIZER_ADAMW || optimizer == OPTIMIZER_MUON;
    add(tries, "weight_decay", text_label(is_decoupled ? "0.003..1" : "1e-6..0.003"));
    if (survey->dropout_rate > 0) {
        double highest = fmin(fmax(HIGHEST_DROPOUT_RATE / survey->dropout_rate, 1), 100);
        add(tries, "dropout_scale", text_label("0..%.2g", highest));
    }
}

static void add_length(Tries *tries, const Survey *survey)
{
    const Settings *settings = &survey->settings;
    long long batch = smaller(settings->batch_size, survey->train_samples);
    double length = (double)(settings->steps > 0 ? settings->steps : settings->epochs);
    double samples = length * (double)(settings->steps > 0 ? batch : survey->train_samples);
    if (samples * survey->flops > CHEAP_FLOPS) {
        return;
    }
    add(tries, "batch_size", text_label("%lld,%lld,%lld", batch, 2 * batch, 4 * batch));
    if (!settings_given(tries->flags, "epochs") && !settings_given(tries->flags, "steps")) {
        add(tries, settings->steps > 0 ? "steps" : "epochs",
            text_label("%.0f..%.0f", ceil(SHORTEST_RUN * length), LONGEST_RUN * length));
    }
}

/* These calm the validation loss, so that the best of many is less often a lucky one. */
static void add_steadiers(Tries *tries, const Settings *settings)
{
    if (settings->ema == 0) {
        add(tries, "ema", text_label("0.97..0.997"));
    }
    if (settings->clip_norm == 0 && settings->optimizer != OPTIMIZER_SGD) {
        add(tries, "clip_norm", text_label("0.2..1"));
    }
}

TextList survey_usual_tries(const Survey *survey, const Settings *flags)
{
    Tries tries = {.flags = flags};
    double rate = survey->settings.lr;
    if (rate > 0) {
        add(&tries, "lr", text_label("%.2g..%.2g", LOWEST_RATE * rate, HIGHEST_RATE * rate));
    }
    add_regularisers(&tries, survey);
    add_length(&tries, survey);
    add_steadiers(&tries, &survey->settings);
    return tries.list;
}

/* Divides a dataset's samples into those that train and those that validate. */
#include "data/loader.h"

#include "data/deal.h"

static bool has_one_target_row(const Dataset *dataset)
{
    return shape_rows(dataset->task.target) == 1 && dataset->parts[PART_TRAIN].targets;
}

/* The flag that asks for more than a random split; NULL if none does. */
static const char *dealing_flag(const DataOptions *options)
{
    if (options->fold > 0) {
        return "--folds";
    }
    if (*options->group) {
        return "--group";
    }
    return options->split == SPLIT_STRATIFIED ? "--split stratified" : NULL;
}

static bool check_options(Loader *loader, bool in_time_order)
{
    const DataOptions *options = &loader->options;
    const Dataset *dataset = loader->dataset;
    const char *flag = options->folds > 0 ? "--folds" : dealing_flag(options);
    int64_t count = dataset->parts[PART_TRAIN].count;
    if (options->fold > options->folds) {
        return error_input(loader->error, "--fold %lld needs --folds of at least that many",
                           (long long)options->fold);
    }
    if (flag && in_time_order) {
        return error_input(loader->error,
                           "%s is not for %s, whose samples follow each other in time; it "
                           "validates on its end",
                           flag, dataset->name);
    }
    if (options->folds > count) {
        return error_input(loader->error, "%s has %s samples, too few for --folds %lld",
                           dataset->name, text_count(count).text, (long long)options->folds);
    }
    if (*options->group && !loader->groups) {
        return error_input(loader->error, "'group' is for tables, and %s is not one",
                           dataset->name);
    }
    return options->split != SPLIT_STRATIFIED || loader->strata || has_one_target_row(dataset) ||
           error_input(loader->error,
                       "--split stratified needs one target for each sample, and %s has one for "
                       "each position or pixel",
                       dataset->name);
}

static Deal deal_of(const Loader *loader, int64_t validated)
{
    const Dataset *dataset = loader->dataset;
    const DataOptions *options = &loader->options;
    const Samples *samples = &dataset->parts[PART_TRAIN];
    Deal deal = {
        .count = (uint32_t)samples->count,
        .groups = loader->groups,
        .key = random_key(loader->request->seed, STREAM_SPLIT, 0),
        .shuffles = loader->request->shuffle,
        .folds = options->fold > 0 ? (int)options->folds : 0,
        .fold = (int)options->fold - 1,
        .validation_share = (double)validated / (double)samples->count,
    };
    if (options->split == SPLIT_STRATIFIED) {
        deal.targets = loader->strata ? loader->strata : samples->targets;
        deal.target_stride = loader->strata ? 1 : shape_size(dataset->task.target);
        deal.are_classes = dataset->task.classes > 0;
    }
    return deal;
}

static bool split_by_dealing(Loader *loader, int64_t validated)
{
    Dataset *dataset = loader->dataset;
    Deal deal = deal_of(loader, validated);
    uint32_t *order = loader_allocate(loader, (double)deal.count * sizeof *order);
    uint32_t trained = 0;
    if (!order) {
        return false;
    }
    if (!deal_samples(&deal, order, &trained, loader->error)) {
        return error_within(loader->error, "%s", dataset->name);
    }
    dataset->parts[PART_TRAIN].listed_order = order;
    dataset->train = (Subset){PART_TRAIN, {.listed = order}, 0, trained};
    dataset->validation = (Subset){PART_TRAIN, {.listed = order}, trained, deal.count - trained};
    return true;
}

static void split_at_random(Loader *loader, int64_t validated, bool in_time_order)
{
    Dataset *dataset = loader->dataset;
    Subset *train = &dataset->train;
    if (loader->request->shuffle && !in_time_order) {
        train->split =
            permutation_make(train->count, random_key(loader->request->seed, STREAM_SPLIT, 0));
    }
    train->count -= (uint32_t)validated;
    dataset->validation = (Subset){PART_TRAIN, train->split, train->count, (uint32_t)validated};
}

static bool split(Loader *loader, double usual_share, bool in_time_order)
{
    Dataset *dataset = loader->dataset;
    const DataRequest *request = loader->request;
    int64_t count = dataset->parts[PART_TRAIN].count;
    int64_t held_out = dataset->parts[PART_HELD_OUT].count;
    if (count == 0 || count > MAX_SAMPLES || held_out > MAX_SAMPLES) {
        return error_input(loader->error, "%s has %s samples; it needs from 1 to %s", dataset->name,
                           text_count(held_out > MAX_SAMPLES ? held_out : count).text,
                           text_count(MAX_SAMPLES).text);
    }

    dataset->train = (Subset){.part = PART_TRAIN, .count = (uint32_t)count};
    dataset->validation = (Subset){.part = PART_HELD_OUT};
    bool is_for_training = !request->is_other_data && !request->for_prediction;
    if (is_for_training && !check_options(loader, in_time_order)) {
        return false;
    }
    const char *flag = is_for_training ? dealing_flag(&loader->options) : NULL;
    if (flag && loader->options.fold > 0) {
        return split_by_dealing(loader, 0);
    }

    bool given = request->validation_share >= 0;
    if (!given && (held_out > 0 || yaml_get(loader->yaml, "held_out"))) {
        dataset->validation.count = (uint32_t)held_out;
        return !flag || loader->options.folds > 0 ||
               error_input(loader->error,
                           "%s has validation samples of its own, so %s would do nothing; add "
                           "--val-split to divide its training samples",
                           dataset->name, flag);
    }

    double share = given ? request->validation_share : usual_share;
    int64_t validated = share > 0 ? clamped(llround(share * (double)count), given, count - 1) : 0;
    if (given && share > 0 && count < 2) {
        return error_input(loader->error, "%s has one sample, too few for val_split",
                           dataset->name);
    }
    if (validated > 0 && flag) {
        return split_by_dealing(loader, validated);
    }
    if (validated > 0) {
        split_at_random(loader, validated, in_time_order);
    }
    return true;
}

bool loader_split(Loader *loader, bool in_time_order)
{
    return split(loader, DEFAULT_VALIDATION_SHARE, in_time_order);
}

bool loader_split_off_end(Loader *loader, double usual_share)
{
    return split(loader, usual_share, true);
}

#include "cli/cli.h"

#include "run/trained.h"
#include "train/insight.h"

enum {
    SHOWN_CLASSES = 30,
    NAME_WIDTH = 24,
};

/* A dataset's own held-out part if it has one. Otherwise the run's validation samples or, of
 * another dataset, all. */
static Subset choose_subset(const Dataset *dataset, bool is_own, const char **name)
{
    if (dataset->parts[PART_HELD_OUT].count > 0) {
        *name = "held-out";
        return (Subset){.part = PART_HELD_OUT,
                        .count = (uint32_t)dataset->parts[PART_HELD_OUT].count};
    }
    bool validates = is_own && dataset->validation.count > 0;
    *name = validates ? "validation" : "all";
    return validates
               ? dataset->validation
               : (Subset){.part = PART_TRAIN, .count = (uint32_t)dataset->parts[PART_TRAIN].count};
}

static void print_classes(const EvalEvent *eval)
{
    for (int i = 0; i < eval->classes.count; i++) {
        const ClassScore *score = &eval->classes.items[i];
        if (eval->counts && score->samples == 0 && !score->iou.is_present) {
            continue;
        }
        Label iou = score->iou.is_present ? text_label(", IoU %.2f%%", 100 * score->iou.value)
                                          : (Label){""};
        printf("  %s %8s of %s%s%s right%s\n", text_column(score->name, NAME_WIDTH).text,
               text_count(score->right).text, text_count(score->samples).text,
               eval->counts ? " " : "", eval->counts ? eval->counts : "", iou.text);
    }
}

static Label percentage(int64_t part, int64_t whole)
{
    return whole ? text_label("%.2f%%", 100 * ((double)part / (double)whole)) : text_label("-");
}

static void print_labels(const LabelScoreList *labels)
{
    const char *format = "  %-6s %9s %10s %9s %10s\n";
    printf(format, "label", "right", "precision", "recall", "positives");
    for (int i = 0; i < labels->count; i++) {
        const LabelScore *score = &labels->items[i];
        printf(format, text_label("%d", i).text, percentage(score->right, score->cases).text,
               percentage(score->found, score->predicted).text,
               percentage(score->found, score->positives).text, text_count(score->positives).text);
    }
}

static void print_score(const EvalEvent *eval)
{
    printf("%s, %s samples (%s), at step %lld\nloss %s\n", text_shown(eval->dataset).text,
           text_count(eval->samples).text, eval->part, (long long)eval->step,
           text_measure(eval->loss).text);
    if (eval->scores.perplexity.is_present) {
        printf("perplexity %s\n", text_measure(eval->scores.perplexity.value).text);
    }
    if (eval->by_label) {
        printf("accuracy %.2f%% by label; %s of samples have every label right\n",
               100 * eval->scores.accuracy.value,
               percentage(eval->all_right.value, eval->samples).text);
    } else if (eval->scores.accuracy.is_present) {
        printf("accuracy %.2f%%%s%s\n", 100 * eval->scores.accuracy.value,
               eval->counts ? " of " : "", eval->counts ? eval->counts : "");
    } else {
        printf("mae %s\n", text_measure(eval->scores.mae.value).text);
    }
    if (eval->scores.miou.is_present) {
        printf("miou %.2f%%\n", 100 * eval->scores.miou.value);
    }

    if (eval->classes.count <= SHOWN_CLASSES) {
        print_classes(eval);
    }
    if (eval->labels.count > 0 && eval->labels.count <= SHOWN_CLASSES) {
        print_labels(&eval->labels);
    }
}

static void add_classes(ClassScoreList *classes, const ClassScoreList *more)
{
    for (int label = 0; label < classes->count; label++) {
        ClassScore *score = &classes->items[label];
        const ClassScore *other = &more->items[label];
        score->samples += other->samples;
        score->right += other->right;
        for (int i = 0; i < score->predicted_as.count; i++) {
            score->predicted_as.items[i] += other->predicted_as.items[i];
        }
    }
}

/* The `evaluation` event, or NULL. */
static Event *score_in_detail(Engine *engine, Subset subset, Score *score, Error *error)
{
    return engine_evaluate(engine, subset, NULL, score, error)
               ? insight_evaluation(engine, subset, error)
               : NULL;
}

/* An evaluation keeps only so many predictions, so the samples after those are passed through
 * again. A tally has them all. */
static bool count_the_rest(Engine *engine, Subset subset, ClassScoreList *classes, Error *error)
{
    while (!engine->tally && classes->count > 0 && subset.count > MAX_PREDICTIONS) {
        subset.first += MAX_PREDICTIONS;
        subset.count -= MAX_PREDICTIONS;
        Subset stretch = subset;
        stretch.count = (uint32_t)smaller(subset.count, MAX_PREDICTIONS);
        Score score;
        Event *details = score_in_detail(engine, stretch, &score, error);
        if (!details) {
            return false;
        }
        add_classes(classes, &details->evaluation.classes);
        event_free(details);
    }
    return true;
}

static bool evaluate(const Arguments *arguments, Trained *trained, Error *error)
{
    const char *part = NULL;
    Subset subset = choose_subset(&trained->job.dataset, !arguments->words[1], &part);
    Score score;
    Event *details = score_in_detail(&trained->engine, subset, &score, error);
    if (!details ||
        !count_the_rest(&trained->engine, subset, &details->evaluation.classes, error)) {
        event_free(details);
        return false;
    }

    const EvaluationEvent *evaluation = &details->evaluation;
    EvalEvent eval = {
        .dataset = trained->job.dataset.name,
        .part = part,
        .samples = subset.count,
        .step = trained->checkpoint.position.steps,
        .loss = score.loss,
        .scores.miou = evaluation->scores.miou,
        .counts = evaluation->counts,
        .classes = evaluation->classes,
        .labels = evaluation->labels,
        .all_right = evaluation->all_right,
        .by_label = evaluation->labels.count > 1,
    };
    *(trained->job.model.objective.classifies ? &eval.scores.accuracy : &eval.scores.mae) =
        some_number(score.metric);
    if (trained->job.dataset.task.is_text) {
        eval.scores.perplexity = some_number(exp(score.loss));
    }

    cli_clear_progress();
    if (arguments->json) {
        cli_print(&(Event){EVENT_EVAL, .eval = eval});
    } else {
        print_score(&eval);
    }
    event_free(details);
    return true;
}

int command_eval(const Arguments *arguments)
{
    TrainedRequest request = {.run = arguments->words[0],
                              .dataset = arguments->words[1],
                              .checkpoint = arguments->options[OPTION_CHECKPOINT],
                              .flags = arguments->flags,
                              .progress = cli_progress()};
    Trained *trained = NEW(Trained);
    Error error;
    bool done = trained_open(trained, &request, &error) && evaluate(arguments, trained, &error);
    trained_close(trained);
    free(trained);
    return done ? STATUS_DONE : cli_fail(&error);
}

#include "cli/cli.h"

#include "run/own_split.h"
#include "score/basis.h"
#include "score/details.h"

enum {
    SHOWN_CLASSES = 30,
    NAME_WIDTH = 24,
    LABEL_WIDTH = 6,
};

/* A dataset's own held-out part if it has one. Otherwise its validation samples, or all if it
 * has none, as a dataset that is not the run's own does not. */
static Subset choose_subset(const Dataset *dataset, const char **name)
{
    if (dataset->parts[PART_HELD_OUT].count > 0) {
        *name = "held-out";
        return (Subset){.part = PART_HELD_OUT,
                        .count = (uint32_t)dataset->parts[PART_HELD_OUT].count};
    }
    bool validates = dataset->validation.count > 0;
    *name = validates ? "validation" : "all";
    return validates
               ? dataset->validation
               : (Subset){.part = PART_TRAIN, .count = (uint32_t)dataset->parts[PART_TRAIN].count};
}

/* What to call samples of a run's own training part, which it may by now have trained on. */
static const char *vouch_for(const Trained *trained, const char *part, const ScoreBasis *basis)
{
    Progress progress = cli_progress();
    Phrase why = why_split_differs(trained, basis->checksum);
    if (!*why.text) {
        return part;
    }
    progress_notice(&progress,
                    "warning: %s, so these are not the run's validation samples, and it may have "
                    "trained on them; score new ones with 'nntui eval RUN FILE'",
                    why.text);
    return trained->job.dataset.validation.count > 0 ? "resplit" : part;
}

static Label percentage(OptionalNumber share)
{
    return share.is_present ? text_label("%.2f%%", 100 * share.value) : text_label("-");
}

static Label percentage_of(int64_t part, int64_t whole)
{
    return percentage((OptionalNumber){whole > 0, (double)part / (double)whole});
}

static Label decimals(OptionalNumber share)
{
    return share.is_present ? text_label("%.4f", share.value) : text_label("-");
}

static void print_classes(const EvalEvent *eval)
{
    for (int i = 0; i < eval->classes.count; i++) {
        const ClassScore *score = &eval->classes.items[i];
        if (eval->counts && score->samples == 0 && !score->iou.is_present) {
            continue;
        }
        printf("  %s %8s of %s%s%s right", text_column(score->name, NAME_WIDTH).text,
               text_count(score->right).text, text_count(score->samples).text,
               eval->counts ? " " : "", text_or_empty(eval->counts));
        if (score->iou.is_present) {
            printf(", IoU %s", percentage(score->iou).text);
        }
        printf(", precision %s, recall %s\n", percentage(score->detection.precision).text,
               percentage(score->detection.recall).text);
    }
}

static void print_labels(const LabelScoreList *labels)
{
    int width = LABEL_WIDTH;
    for (int i = 0; i < labels->count; i++) {
        width = (int)clamped(text_width(labels->items[i].name), width, NAME_WIDTH);
    }
    const char *format = "  %s %9s %10s %9s %10s %7s %7s\n";
    printf(format, text_column("label", width).text, "right", "precision", "recall", "positives",
           "f1", "auc");
    for (int i = 0; i < labels->count; i++) {
        const LabelScore *score = &labels->items[i];
        printf(format, text_column(score->name, width).text,
               percentage_of(score->right, score->cases).text,
               percentage_of(score->found, score->predicted).text,
               percentage_of(score->found, score->positives).text,
               text_count(score->positives).text, decimals(score->detection.f1).text,
               decimals(score->detection.auc).text);
    }
}

static void print_targets(const TargetScoreList *targets)
{
    const char *format = "  %s %10s %10s %10s\n";
    printf(format, text_column("target", NAME_WIDTH).text, "mae", "rmse", "r2");
    for (int i = 0; i < targets->count; i++) {
        const Scores *scores = &targets->items[i].scores;
        printf(format, text_column(targets->items[i].name, NAME_WIDTH).text,
               score_text(scores_get(scores, SCORE_MAE)).text,
               score_text(scores_get(scores, SCORE_RMSE)).text,
               score_text(scores_get(scores, SCORE_R2)).text);
    }
}

/* What follows a score: what it is of, or how it is averaged. */
static Phrase qualifier_of(const EvalEvent *eval, ScoreKind kind)
{
    Phrase words = {""};
    bool is_by_class = kind == SCORE_AUC || kind == SCORE_F1;
    if (kind == SCORE_ACCURACY && eval->by_label) {
        TEXT_FORMAT(words.text, " by label; %s of samples have every label right",
                    percentage_of(eval->all_right.value, eval->samples).text);
    } else if (kind == SCORE_ACCURACY && eval->counts) {
        TEXT_FORMAT(words.text, " of %s", eval->counts);
    } else if (kind == SCORE_F1 && eval->classes.count == 2) {
        TEXT_FORMAT(words.text, " for '%s'", text_shown(eval->classes.items[1].name).text);
    } else if (is_by_class && (eval->by_label || eval->classes.count > 2)) {
        TEXT_FORMAT(words.text, ", the mean over %s", eval->by_label ? "labels" : "classes");
    } else if (eval->targets.count > 1) {
        TEXT_COPY(words.text, ", the mean over targets");
    }
    return words;
}

static void print_subject(const EvalEvent *eval)
{
    printf("%s, %s samples (%s), ", text_shown(eval->dataset).text, text_count(eval->samples).text,
           eval->part);
    if (eval->weights) {
        printf("with %s\n", text_shown(eval->weights).text);
    } else {
        printf("at step %lld\n", (long long)eval->step.value);
    }
}

static void print_eval(const EvalEvent *eval)
{
    print_subject(eval);
    printf("loss %s%s\n", text_measure(eval->loss).text,
           eval->is_standardised ? " on standardised targets" : "");
    for (ScoreKind kind = 0; kind < SCORE_KIND_COUNT; kind++) {
        NamedScore score = scores_get(&eval->scores, kind);
        if (score.name) {
            printf("%s %s%s\n", score.name, score_text(score).text, qualifier_of(eval, kind).text);
        }
    }
    if (eval->baseline) {
        const char *f1_class = eval->classes.count == 2 ? eval->classes.items[1].name : NULL;
        printf("%s\n", baseline_summary(eval->baseline, f1_class).text);
    }
    if (eval->is_test_set) {
        printf("these samples are " TEST_SET_CAUTION "\n");
    }

    if (eval->classes.count <= SHOWN_CLASSES) {
        print_classes(eval);
    }
    if (eval->labels.count > 0 && eval->labels.count <= SHOWN_CLASSES) {
        print_labels(&eval->labels);
    }
    if (eval->targets.count > 0 && eval->targets.count <= SHOWN_CLASSES) {
        print_targets(&eval->targets);
    }
}

/* It borrows from both. */
static EvalEvent eval_of(const EvaluationEvent *details, const ScoreBasis *basis)
{
    return (EvalEvent){
        .samples = details->samples,
        .scores = details->scores,
        .baseline = basis->baseline,
        .is_test_set = basis->is_test_set,
        .is_standardised = basis->is_standardised,
        .counts = details->counts,
        .classes = details->classes,
        .labels = details->labels,
        .targets = details->targets,
        .all_right = details->all_right,
        .by_label = details->labels.count > 1,
    };
}

static bool evaluate(const Arguments *arguments, Trained *trained, Error *error)
{
    Engine *engine = &trained->engine;
    const Dataset *dataset = &trained->job.dataset;
    const char *part = NULL;
    Subset subset = choose_subset(dataset, &part);
    Score score;
    if (!engine_score_thoroughly(engine, engine->scorer, subset, &score, error)) {
        return false;
    }
    Event *details = event_new(EVENT_EVALUATION);
    scorer_describe(engine->scorer, &details->evaluation);
    ScoreBasis basis = score_basis(&trained->job.model, dataset, dataset->train, subset);

    if (trained->run.description && !arguments->words[1] && subset.part == PART_TRAIN) {
        part = vouch_for(trained, part, &basis);
    }

    EvalEvent eval = eval_of(&details->evaluation, &basis);
    eval.dataset = dataset->name;
    eval.part = part;
    eval.weights = arguments->options[OPTION_WEIGHTS];
    eval.step = (OptionalInteger){!eval.weights, trained->checkpoint.position.steps};
    eval.loss = score.loss;
    cli_clear_progress();
    if (arguments->json) {
        cli_print(&(Event){EVENT_EVAL, .eval = eval});
    } else {
        print_eval(&eval);
    }
    schema_release(&score_basis_schema, &basis);
    event_free(details);
    return true;
}

int command_eval(const Arguments *arguments)
{
    TrainedRequest request = {.run = arguments->words[0],
                              .dataset = arguments->words[1],
                              .checkpoint = arguments->options[OPTION_CHECKPOINT],
                              .weights = arguments->options[OPTION_WEIGHTS],
                              .flags = arguments->flags,
                              .progress = cli_progress()};
    Trained *trained = NEW(Trained);
    Error error;
    bool done = trained_open(trained, &request, &error) && evaluate(arguments, trained, &error);
    trained_close(trained);
    free(trained);
    return done ? STATUS_DONE : cli_fail(&error);
}

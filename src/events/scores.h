/* How good a model is. man/nntui.1 defines each score. */
#ifndef EVENTS_SCORES_H
#define EVENTS_SCORES_H

#include "base/schema.h"

/* Each is present where it applies. */
typedef struct {
    OptionalNumber accuracy;
    OptionalNumber auc;
    OptionalNumber f1;
    OptionalNumber miou;
    OptionalNumber perplexity;
    OptionalNumber r2;
    OptionalNumber mae; /* these two in the targets' own units */
    OptionalNumber rmse;
    bool binary; /* each sample is of one of two classes */
} Scores;

/* What to know when reading a run's validation scores. Older runs have none of it. */
typedef struct {
    Scores *baseline;         /* of always guessing the commonest class or the mean; or NULL */
    bool is_test_set;         /* the samples are the dataset's official test set */
    bool is_standardised;     /* losses are of standardised targets, and not in their own units */
    OptionalInteger checksum; /* of which samples they are */
    const char *f1_class;     /* of two classes, the one that F1 is of; else NULL */
} ScoreBasis;

extern const Schema scores_schema;     /* with names such as "auc" */
extern const Schema val_scores_schema; /* and "val_auc" */
extern const Schema score_basis_schema;

/* In the order in which they are shown. */
typedef enum {
    SCORE_PERPLEXITY,
    SCORE_ACCURACY,
    SCORE_MIOU,
    SCORE_AUC,
    SCORE_F1,
    SCORE_MAE,
    SCORE_RMSE,
    SCORE_R2,
    SCORE_KIND_COUNT,
} ScoreKind;

typedef struct {
    ScoreKind kind;
    const char *name; /* in ASCII, as in JSON without "val_"; NULL if the score is absent */
    double value;     /* NaN if it is absent */
    bool higher_is_better;
    bool is_percentage; /* it is shown as one */
} NamedScore;

/* As the screen has it: "AUC", "R²". */
const char *score_title(ScoreKind kind);

/* `scores` may be NULL, here and below. */
NamedScore scores_get(const Scores *scores, ScoreKind kind);

void scores_set(Scores *scores, ScoreKind kind, double value);

/* The one that says most: perplexity for text, mIoU for pixels, AUC for two classes, accuracy for
 * more, and R² for values. Older runs fall back on accuracy or MAE. */
NamedScore scores_headline(const Scores *scores);

/* Whether it is among the few for which an epoch's line has room. */
bool score_is_in_summary(const Scores *scores, ScoreKind kind);

/* Its value: "91.23%", "0.9512", "-" if it is absent. */
Label score_text(NamedScore score);

/* What follows a score's value: " for 'yes'" if it is the F1 of `f1_class`, which may be NULL. */
Label score_subject(NamedScore score, const char *f1_class);

/* "mae 3.1, rmse 4.2, r2 -0.0012"; and that after "always guessing the mean gives". */
Phrase scores_summary(const Scores *scores, const char *f1_class);
Phrase baseline_summary(const Scores *baseline, const char *f1_class);

#define TEST_SET_CAUTION                                                                           \
    "the dataset's test set: choosing settings or an epoch by it flatters the score"

#endif

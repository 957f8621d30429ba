/* Scores a model on some samples, from its outputs or from a tally that a back end has kept.
 *
 * A validation must stay quick, so it is not given the outputs where a sample has many: of many
 * classes, of pixels. A thorough scoring is given all that it has a use for. */
#ifndef SCORE_SCORER_H
#define SCORE_SCORER_H

#include "score/ranking.h"
#include "score/sums.h"

enum {
    MAX_KEPT_PAIRS = 65536
};

typedef enum {
    SCORING_QUICK,
    SCORING_THOROUGH,
} ScoringDepth;

typedef struct {
    float truth;
    float predicted;
} ValuePair;

/* What a back end says of any evaluation. */
typedef struct {
    double loss;
    double metric; /* accuracy, or the mean absolute error of targets as they are stored */
} BackendMeans;

typedef struct {
    const Model *model;
    Targets targets;
    float *room; /* for one sample's targets, or its confidences */

    /* Of the present scoring, or the last. */
    Subset subset;
    bool takes_outputs;
    uint32_t taken; /* samples */
    TallyCount *tally;
    int64_t all_right; /* samples, with labels */
    ValueSums *sums;   /* one for each column of values */
    ValuePair *pairs;  /* of the first target, from all over the samples */
    int pair_count;
    Ranking *rankings; /* one for each column in `ranked` */
    Range ranked;
    Block keys;
    Scores scores;

    /* Kept from one validation to the next, since fetching scattered targets is slow. */
    Subset known;
    Block truths;       /* in the subset's order; or empty */
    ValueSums variance; /* of pooled values */
} Scorer;

/* The model and the dataset must outlive it. */
Scorer *scorer_new(const Model *model, const Dataset *dataset);
void scorer_free(Scorer *scorer);

bool scorer_takes_outputs(const Scorer *scorer, ScoringDepth depth);

bool scorer_begin(Scorer *scorer, Subset subset, ScoringDepth depth, Error *error);

/* The next samples' outputs, if it takes them. It suits an OutputSink. */
void scorer_take(void *receiver, const float *outputs, int samples);

/* If it took none and the model has a tally, the caller has filled in `tally`. */
Scores scorer_finish(Scorer *scorer, BackendMeans means);

/* After that: a column's ranking if it has an AUC, or else NULL. */
const Ranking *scorer_ranking(const Scorer *scorer, int column);

#endif

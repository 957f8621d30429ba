/* The result of a cross-validation, which is part of its run's history. */
#ifndef EVENTS_FOLDS_H
#define EVENTS_FOLDS_H

#include "events/scores.h"

typedef struct {
    double val_loss;
    Scores scores;
} FoldScores;

typedef struct {
    int64_t val_samples;
    int64_t epoch; /* that was kept */
    FoldScores kept;
} FoldResult;

typedef struct {
    FoldResult *items;
    int count;
} FoldResultList;

typedef struct {
    FoldResultList folds;
    FoldScores mean;      /* of the scores that every fold has */
    FoldScores deviation; /* the sample standard deviation */
    bool keeps_best;      /* each fold gave its best validation, and not its last */
} FoldsEvent;

extern const Schema folds_schema;

/* Works out the mean and the deviation of two folds or more. */
void folds_sum_up(FoldsEvent *folds);

/* "fold 2/5  val_loss 0.3511  val_accuracy 87.41%  (200 samples, epoch 9)", with `fold` from 0. */
Phrase folds_line(const FoldsEvent *folds, int fold);

/* "mean of 5 folds  val_loss 0.3511 (sd 0.012)  val_accuracy 87.41% (sd 0.52%)". */
Phrase folds_summary(const FoldsEvent *folds);

#define KEPT_FOLDS_CAUTION "each fold gives its best validation, which flatters it a little"

#endif

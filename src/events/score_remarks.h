/* What a reader of a run's scores should be told first. */
#ifndef EVENTS_SCORE_REMARKS_H
#define EVENTS_SCORE_REMARKS_H

#include "events/scores.h"

enum {
    MAX_SCORE_REMARKS = 3
};

typedef struct {
    const char *topic; /* in a word */
    Phrase words;
} ScoreRemark;

typedef struct {
    ScoreRemark items[MAX_SCORE_REMARKS];
    int count;
} ScoreRemarks;

ScoreRemarks score_remarks(const ScoreBasis *basis);

#endif

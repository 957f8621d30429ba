/* What is known of a run, built from its events in bounded memory. A live run and a finished
 * run's log give the same history. */
#ifndef RUN_HISTORY_H
#define RUN_HISTORY_H

#include "engine/settings.h"
#include "run/history_effect.h"
#include "run/history_series.h"
#include "run/latest.h"

enum {
    HISTORY_EDITS = 128,
    HISTORY_LINES = 500,
};

typedef enum {
    SERIES_LOSS,
    SERIES_SPEED, /* samples a second, or for text tokens */
    SERIES_RATE,
    SERIES_MEMORY,
    SERIES_VALIDATION,
    SERIES_METRIC, /* the headline score, times history_score_scale() */
    SERIES_COUNT,
} SeriesKind;

typedef enum {
    VERDICT_NONE,     /* it cannot change a step */
    VERDICT_AWAITED,  /* too few steps have come before it, or after it so far */
    VERDICT_LATER,    /* the next edit came too soon, and is judged with it */
    VERDICT_MEASURED, /* its `effects` hold */
} Verdict;

typedef struct {
    int number; /* counts from 1 */
    int64_t step;
    Label key;
    Label previous;
    Label value;
    Stretch before;
    Stretch after; /* without the steps that warm up */
    int since;     /* the first of the edits that are judged with it, or its own number */
    Effects possible;
    Effects effects; /* those that are beyond the noise */
    Verdict verdict;
    bool abandoned;
} Edit;

typedef enum {
    LINE_PLAIN,
    LINE_WARNING,
    LINE_ERROR,
} LineLevel;

typedef struct {
    int64_t step;
    LineLevel level;
    char text[sizeof(Passage)];
} LogLine;

typedef struct {
    Latest latest;          /* of those that still hold */
    EventList rank_reports; /* the last few `ranks` events since an edit, oldest first */
    Settings settings;
    int64_t step;
    int64_t furthest_step;  /* on any branch */
    int64_t warm_step;      /* the first that counts towards speeds */
    int64_t rewinds_to;     /* negative when there is no edit to rewind */
    int64_t partial_step;   /* where the last epoch was cut short; 0 if it was whole */
    EpochEvent *best_epoch; /* that of the best checkpoint, or NULL */
    double seconds;         /* of training, on every branch */
    Stretch recent;         /* weighted towards the last second */
    Series series[SERIES_COUNT];
    NamedScore score; /* the last headline; it has no name before the first */
    bool is_by_label; /* accuracy counts each of a sample's labels by itself */

    Slices slices;             /* since the last edit that can change a step */
    Slices before_edit;        /* and up to it */
    int measured_edit;         /* the number of the one that they are gathered for; or 0 */
    Edit edits[HISTORY_EDITS]; /* the latest, oldest first */
    int edit_count;
    LogLine lines[HISTORY_LINES];
    int64_t line_count; /* ever written */
} History;

History *history_new(void);
void history_free(History *history);

void history_add(History *history, const Event *event);

void history_log(History *history, LineLevel level, const char *format, ...) PRINTF_LIKE(3);

/* Line 0 is the newest. NULL past the oldest that is kept. */
const LogLine *history_line(const History *history, int64_t age);

/* The training loss to headline: the mean of the last few steps or, once the run has ended with an
 * epoch, that epoch's. NaN before the first step. */
double history_loss(const History *history);

/* What a score is multiplied by in SERIES_METRIC. */
static inline double history_score_scale(NamedScore score)
{
    return score.is_percentage ? 100 : 1;
}

/* Whether the run finished before its last epoch or step, as it does when its patience runs out. */
bool history_ended_early(const History *history);

/* "no better validation loss since epoch 7 (patience 5)". */
Phrase history_why_early(const History *history);

/* "epoch 3", or "epoch 3 (partial)". */
Label history_epoch_name(const EpochEvent *epoch);

/* Of the run's time, by the last validation; NaN before it. */
double history_validation_share(const History *history);

/* NaN until there is a speed to go by. */
double history_seconds_left(const History *history);

#endif

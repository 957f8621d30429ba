#include "search/pruning.h"

#include "base/memory.h"
#include "base/statistics.h"

enum {
    CURVE_POINTS = 40,
    LEAST_RIVALS = 3,
    LEADERS = 5,
};

/* Shares of a run. Earlier too little is known, and later too little is saved. */
#define EARLIEST_VERDICT 0.2
#define LATEST_VERDICT 0.85

static double stretch_of(double progress)
{
    return ceil(progress * CURVE_POINTS - SHARE_ROUNDING);
}

void loss_curve_add(LossCurve *curve, CurvePoint point)
{
    CurvePoint *last = curve->count > 0 ? &curve->items[curve->count - 1] : NULL;
    if (last && stretch_of(point.progress) <= stretch_of(last->progress)) {
        *last = (CurvePoint){fmax(last->progress, point.progress),
                             fmin(last->val_loss, point.val_loss)};
    } else {
        *APPEND(curve->items, curve->count) = point;
    }
}

/* Those that were dropped still count, or the bar would rise with each. NaN if there are few. */
static double median_of_rivals(const Board *board, double progress)
{
    double *losses = memory_new((size_t)board->count + 1, sizeof *losses);
    int count = 0;
    for (int i = 0; i < board->count; i++) {
        const CandidateEvent *rival = &board->candidates[i];
        losses[count] = candidate_least_loss(rival, progress);
        count += isfinite(losses[count]) && !candidate_is(rival, CANDIDATE_RUNNING);
    }
    double median = count >= LEAST_RIVALS ? statistics_quantile(losses, count, 0.5) : NAN;
    free(losses);
    return median;
}

/* The least factor by which a leader's loss went on to fall; 0 if none has finished. */
static double greatest_gain(const Board *board, double progress)
{
    const CandidateEvent **ranking = board_ranking(board);
    double factor = 1;
    int leaders = 0;
    for (int i = 0; i < board->count && leaders < LEADERS; i++) {
        if (candidate_is(ranking[i], CANDIDATE_FINISHED)) {
            factor =
                fmin(factor, ranking[i]->val_loss / candidate_least_loss(ranking[i], progress));
            leaders++;
        }
    }
    free(ranking);
    return leaders > 0 ? factor : 0;
}

bool candidate_is_hopeless(const CandidateEvent *candidate, const Board *board)
{
    const LossCurve *curve = &candidate->curve;
    const CandidateEvent *best = board_best(board);
    double progress = curve->count > 0 ? curve->items[curve->count - 1].progress : 0;
    if (!best || progress < EARLIEST_VERDICT || progress > LATEST_VERDICT) {
        return false;
    }
    double loss = candidate_least_loss(candidate, progress);
    return loss > median_of_rivals(board, progress) &&
           loss * greatest_gain(board, progress) > best->val_loss;
}

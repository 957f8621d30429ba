#include "events/score_remarks.h"

ScoreRemarks score_remarks(const ScoreBasis *basis)
{
    ScoreRemarks remarks = {0};
    if (basis->is_test_set) {
        remarks.items[remarks.count++] =
            (ScoreRemark){"validation", {"validating on " TEST_SET_CAUTION}};
    }
    if (basis->is_standardised) {
        remarks.items[remarks.count++] =
            (ScoreRemark){"loss", {"losses are on standardised targets"}};
    }
    if (basis->baseline) {
        remarks.items[remarks.count++] =
            (ScoreRemark){"baseline", baseline_summary(basis->baseline, basis->f1_class)};
    }
    return remarks;
}

#include "events/scores.h"

#include "base/numbers.h"

static const Field scores_fields[] = {
    {"accuracy", MEMBER(Scores, accuracy), FIELD_OPTIONAL_NUMBER},
    {"mae", MEMBER(Scores, mae), FIELD_OPTIONAL_NUMBER},
    {"miou", MEMBER(Scores, miou), FIELD_OPTIONAL_NUMBER},
    {"perplexity", MEMBER(Scores, perplexity), FIELD_OPTIONAL_NUMBER},
    {"r2", MEMBER(Scores, r2), FIELD_OPTIONAL_NUMBER},
    {"rmse", MEMBER(Scores, rmse), FIELD_OPTIONAL_NUMBER},
    {"auc", MEMBER(Scores, auc), FIELD_OPTIONAL_NUMBER},
    {"f1", MEMBER(Scores, f1), FIELD_OPTIONAL_NUMBER},
    {"binary", MEMBER(Scores, binary), FIELD_MARK},
    {0},
};
const Schema scores_schema = {NULL, sizeof(Scores), scores_fields};

static const Field val_scores_fields[] = {
    {"val_accuracy", MEMBER(Scores, accuracy), FIELD_OPTIONAL_NUMBER},
    {"val_mae", MEMBER(Scores, mae), FIELD_OPTIONAL_NUMBER},
    {"val_miou", MEMBER(Scores, miou), FIELD_OPTIONAL_NUMBER},
    {"val_perplexity", MEMBER(Scores, perplexity), FIELD_OPTIONAL_NUMBER},
    {"val_r2", MEMBER(Scores, r2), FIELD_OPTIONAL_NUMBER},
    {"val_rmse", MEMBER(Scores, rmse), FIELD_OPTIONAL_NUMBER},
    {"val_auc", MEMBER(Scores, auc), FIELD_OPTIONAL_NUMBER},
    {"val_f1", MEMBER(Scores, f1), FIELD_OPTIONAL_NUMBER},
    {0},
};
const Schema val_scores_schema = {NULL, sizeof(Scores), val_scores_fields};

static const Field score_basis_fields[] = {
    {"baseline", MEMBER(ScoreBasis, baseline), FIELD_OPTIONAL_OBJECT, &val_scores_schema},
    {"val_is_test_set", MEMBER(ScoreBasis, is_test_set), FIELD_MARK},
    {"standardised_loss", MEMBER(ScoreBasis, is_standardised), FIELD_MARK},
    {"val_checksum", MEMBER(ScoreBasis, checksum), FIELD_OPTIONAL_INTEGER},
    {"f1_class", MEMBER(ScoreBasis, f1_class), FIELD_OPTIONAL_TEXT},
    {0},
};
const Schema score_basis_schema = {NULL, sizeof(ScoreBasis), score_basis_fields};

static const struct {
    const char *name;
    const char *title;
    size_t offset;
    bool higher_is_better;
    bool is_percentage;
} kinds[SCORE_KIND_COUNT] = {
    [SCORE_PERPLEXITY] = {"perplexity", "perplexity", offsetof(Scores, perplexity)},
    [SCORE_ACCURACY] = {"accuracy", "accuracy", offsetof(Scores, accuracy), true, true},
    [SCORE_MIOU] = {"miou", "mean IoU", offsetof(Scores, miou), true, true},
    [SCORE_AUC] = {"auc", "AUC", offsetof(Scores, auc), true},
    [SCORE_F1] = {"f1", "F1", offsetof(Scores, f1), true},
    [SCORE_MAE] = {"mae", "MAE", offsetof(Scores, mae)},
    [SCORE_RMSE] = {"rmse", "RMSE", offsetof(Scores, rmse)},
    [SCORE_R2] = {"r2", "R²", offsetof(Scores, r2), true},
};

const char *score_title(ScoreKind kind)
{
    return kinds[kind].title;
}

NamedScore scores_get(const Scores *scores, ScoreKind kind)
{
    OptionalNumber number = {0};
    if (scores) {
        number = *(const OptionalNumber *)((const char *)scores + kinds[kind].offset);
    }
    return (NamedScore){kind, number.is_present ? kinds[kind].name : NULL, number_or_nan(number),
                        kinds[kind].higher_is_better, kinds[kind].is_percentage};
}

void scores_set(Scores *scores, ScoreKind kind, double value)
{
    *(OptionalNumber *)((char *)scores + kinds[kind].offset) = some_number(value);
}

NamedScore scores_headline(const Scores *scores)
{
    static const ScoreKind preferred[] = {SCORE_PERPLEXITY, SCORE_MIOU, SCORE_ACCURACY, SCORE_R2};
    if (scores && scores->binary && scores->auc.is_present) {
        return scores_get(scores, SCORE_AUC);
    }
    for (int i = 0; i < COUNT_OF(preferred); i++) {
        NamedScore score = scores_get(scores, preferred[i]);
        if (score.name) {
            return score;
        }
    }
    return scores_get(scores, SCORE_MAE);
}

bool score_is_in_summary(const Scores *scores, ScoreKind kind)
{
    if (scores->perplexity.is_present) {
        return kind == SCORE_PERPLEXITY;
    }
    return kind != SCORE_RMSE && kind != SCORE_F1 && (kind != SCORE_AUC || scores->binary);
}

Label score_text(NamedScore score)
{
    if (!score.name) {
        return text_label("-");
    }
    if (score.is_percentage) {
        return text_label("%.2f%%", 100 * score.value);
    }
    bool is_share = score.higher_is_better && fabs(score.value) <= 1;
    Label text = is_share ? text_label("%.4f", score.value) : text_measure(score.value);
    return text_equal(text.text, "-0.0000") ? text_label("0.0000") : text;
}

Label score_subject(NamedScore score, const char *f1_class)
{
    return score.kind == SCORE_F1 && *text_or_empty(f1_class)
               ? text_label(" for '%s'", text_shown(f1_class).text)
               : (Label){""};
}

Phrase scores_summary(const Scores *scores, const char *f1_class)
{
    Phrase summary = {""};
    for (ScoreKind kind = 0; kind < SCORE_KIND_COUNT; kind++) {
        NamedScore score = scores_get(scores, kind);
        if (score.name) {
            TEXT_APPEND(summary.text, "%s%s %s%s", *summary.text ? ", " : "", score.name,
                        score_text(score).text, score_subject(score, f1_class).text);
        }
    }
    return summary;
}

Phrase baseline_summary(const Scores *baseline, const char *f1_class)
{
    Phrase summary;
    TEXT_FORMAT(summary.text, "always guessing the %s gives %s",
                baseline->mae.is_present ? "mean" : "commonest answer",
                scores_summary(baseline, f1_class).text);
    return summary;
}

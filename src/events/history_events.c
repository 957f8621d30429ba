#include "events/history_events.h"

Scores epoch_scores(const EpochEvent *epoch)
{
    if (!epoch) {
        return (Scores){0};
    }
    return (Scores){
        .accuracy = epoch->val_accuracy,
        .auc = epoch->val_auc,
        .f1 = epoch->val_f1,
        .miou = epoch->val_miou,
        .perplexity = epoch->val_perplexity,
        .r2 = epoch->val_r2,
        .mae = epoch->val_mae,
        .rmse = epoch->val_rmse,
        .binary = epoch->binary,
    };
}

void epoch_set_scores(EpochEvent *epoch, const Scores *scores)
{
    epoch->val_accuracy = scores->accuracy;
    epoch->val_auc = scores->auc;
    epoch->val_f1 = scores->f1;
    epoch->val_miou = scores->miou;
    epoch->val_perplexity = scores->perplexity;
    epoch->val_r2 = scores->r2;
    epoch->val_mae = scores->mae;
    epoch->val_rmse = scores->rmse;
    epoch->binary = scores->binary;
}

NamedScore epoch_headline(const EpochEvent *epoch)
{
    Scores scores = epoch_scores(epoch);
    return scores_headline(&scores);
}

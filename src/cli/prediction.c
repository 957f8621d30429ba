#include "cli/prediction.h"

int prediction_class(const Model *model, const float *outputs)
{
    if (!model->objective.one_hot) {
        return outputs[0] > (model->objective.kind == LOSS_BCE ? 0.0f : 0.5f);
    }
    int best = 0;
    for (int i = 1; i < model_output(model).channels; i++) {
        best = outputs[i] > outputs[best] ? i : best;
    }
    return best;
}

double prediction_value(const Job *job, const float *outputs, int channel)
{
    double output = outputs[channel];
    bool is_logit = job->model.objective.kind == LOSS_BCE;
    return dataset_own_units(&job->dataset, is_logit ? 1 / (1 + exp(-output)) : output, channel);
}

#include "graph/objective.h"

int objective_output_width(const ModelRequest *request)
{
    const Task *task = &request->task;
    bool one_logit = task->classes == 2 && request->loss == LOSS_BCE;
    return task->classes > 0 && !one_logit ? task->classes : task->target.channels;
}

static const char *remedy_for(Shape output, Shape wanted, const OutputWording *wording)
{
    if (output.kind == wanted.kind) {
        return wording->for_other_sizes;
    }
    if (output.kind == SHAPE_IMAGE) {
        return wording->for_an_image;
    }
    return output.kind == SHAPE_SEQUENCE && wanted.kind == SHAPE_VECTOR ? wording->for_a_sequence
                                                                        : NULL;
}

static bool refuse_output(Shape output, const ModelRequest *request, const OutputWording *wording,
                          Error *error)
{
    const Task *task = &request->task;
    Shape wanted = task->target;
    Label needs = text_label("has targets of");
    if (task->classes > 0) {
        wanted.channels = task->classes;
        needs = text_label("has %d classes and so needs", task->classes);
    }
    Phrase largest = {""};
    if (output.kind == wanted.kind && task->classes > output.channels && request->largest_label) {
        TEXT_FORMAT(largest.text, " (%s)", request->largest_label);
    }
    bool only_rows_differ = output.kind == wanted.kind && output.channels == wanted.channels;
    const char *remedy = only_rows_differ ? NULL : remedy_for(output, wanted, wording);
    error_set(error, ERROR_INPUT, "%s gives %s, but %s %s %s%s%s%s", wording->subject,
              shape_label(output).text, request->dataset, needs.text, shape_label(wanted).text,
              largest.text, remedy ? "; " : "", remedy ? remedy : "");
    return wording->place && error_within(error, "%s", wording->place);
}

static bool have_same_rows(Shape output, Shape target)
{
    return output.height == target.height && output.width == target.width &&
           (output.kind == target.kind || shape_rows(output) == 1);
}

bool objective_fit(Model *model, const ModelRequest *request, const OutputWording *wording,
                   Error *error)
{
    const Task *task = &request->task;
    if (request->loss == LOSS_CROSS_ENTROPY && task->classes == 0) {
        return error_input(error,
                           "cross_entropy needs class labels, but the targets of %s are values; "
                           "use --loss mse or --loss mae",
                           request->dataset);
    }

    Shape output = model_output(model);
    bool one_logit =
        task->classes == 2 && output.channels == 1 && request->loss != LOSS_CROSS_ENTROPY;
    model->objective = (Objective){
        .kind = request->loss,
        .one_hot = task->classes > 0 && !one_logit,
        .classifies = task->classes > 0 || request->loss == LOSS_BCE,
        .ignores = task->ignores,
        .classes = task->classes,
        .beta = (float)request->smooth_l1_beta,
    };
    bool enough = model->objective.one_hot ? output.channels >= task->classes
                                           : output.channels == task->target.channels;
    return (have_same_rows(output, task->target) && enough) ||
           refuse_output(output, request, wording, error);
}

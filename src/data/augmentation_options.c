#include "data/augmentation_options.h"

/* Every image of a sample moves alike, so a crop needs them all of one size. */
static bool check_moves_with_input(Loader *loader, const char *name, Shape shape)
{
    const Dataset *dataset = loader->dataset;
    Shape input = dataset->task.input;
    bool is_other_size = shape.height != input.height || shape.width != input.width;
    if (dataset->augmentation.crop > 0 && shape.kind == SHAPE_IMAGE && is_other_size) {
        return error_input(loader->error,
                           "crop shifts all of a sample's images alike, but %s has %s of %s beside "
                           "images of %s; use --crop 0",
                           dataset->name, name, shape_label(shape).text, shape_label(input).text);
    }
    if (augmentation_moves(dataset->augmentation, input) &&
        shape_equal(shape, shape_sequence(input.height, input.width))) {
        return error_input(loader->error,
                           "crop and flip cannot move %s of %s with the images of %s; give the "
                           "model and the array an axis of channels there",
                           name, shape_label(shape).text, dataset->name);
    }
    return true;
}

bool augmentation_options_apply(Loader *loader)
{
    Dataset *dataset = loader->dataset;
    const DataOptions *options = &loader->options;
    dataset->augmentation = (Augmentation){(int)options->crop, .flip = options->flip == ANSWER_YES,
                                           .least_area = augmentation_share(options->resized_crop),
                                           .cutout = (int)options->cutout};
    bool shifts = options->crop > 0 || options->flip == ANSWER_YES;
    bool wanted = shifts || options->resized_crop > 0 || options->cutout > 0;
    Task *task = &dataset->task;
    if (!wanted || loader->request->for_prediction) {
        return true;
    }
    if (task->input.kind != SHAPE_IMAGE) {
        return error_input(loader->error, "%s are for images, but %s has samples of %s",
                           shifts ? "crop and flip" : "resized_crop and cutout", dataset->name,
                           shape_label(task->input).text);
    }
    if (options->cutout > larger(task->input.height, task->input.width) &&
        !loader->request->is_other_data) {
        return error_input(loader->error, "cutout is %lld pixels, but %s has images of %s",
                           (long long)options->cutout, dataset->name,
                           shape_label(task->input).text);
    }
    for (int i = 1; i < task_input_count(task); i++) {
        if (!check_moves_with_input(loader, text_label("'%s'", task->names[i]).text,
                                    task_input(task, i).shape)) {
            return false;
        }
    }
    /* What a crop brings into a mask has no label. */
    task->ignores |=
        dataset->augmentation.crop > 0 && task->classes > 0 && task->target.kind == SHAPE_IMAGE;
    return check_moves_with_input(loader, "targets", task->target);
}

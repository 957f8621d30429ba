#include "random_model.h"

/* From `low` to `high`, both included. */
static int draw(RandomModel *model, int low, int high)
{
    return low + (int)(random_bits(model->key, model->draws++) % (uint32_t)(high - low + 1));
}

/* Mostly around the widths of vectors. */
static int draw_width(RandomModel *model)
{
    static const int widths[] = {2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 49, 65};
    return widths[draw(model, 0, COUNT_OF(widths) - 1)];
}

static void add_activation(RandomModel *model)
{
    static const char *const names[] = {"relu", "relu", "tanh", "gelu"};
    TEXT_APPEND(model->layers, "%s, ", names[draw(model, 0, COUNT_OF(names) - 1)]);
}

static void add_window(RandomModel *model, bool pools)
{
    Shape *shape = &model->shape;
    int kernel = (int)smaller(draw(model, 1, 2) == 1 ? 3 : draw(model, 1, 5),
                              smaller(shape->height, shape->width));
    int stride = draw(model, 0, 1) ? 1 : draw(model, 1, 3);
    int padding = draw(model, 0, pools ? kernel / 2 : kernel - 1);
    TEXT_APPEND(model->layers, "kernel: %d, stride: %d, padding: %d}, ", kernel, stride, padding);
    shape->height = (shape->height + 2 * padding - kernel) / stride + 1;
    shape->width = (shape->width + 2 * padding - kernel) / stride + 1;
}

static void add_product(RandomModel *model, int width, bool keeps_size)
{
    const char *bias = draw(model, 0, 2) ? "true" : "false";
    model->shape.channels = width;
    if (model->shape.kind == SHAPE_SEQUENCE && draw(model, 0, 1)) {
        TEXT_APPEND(model->layers, "{type: lstm, hidden: %d}, ", width);
    } else if (model->shape.kind != SHAPE_IMAGE) {
        TEXT_APPEND(model->layers, "{type: linear, units: %d, bias: %s}, ", width, bias);
    } else {
        TEXT_APPEND(model->layers, "{type: conv, channels: %d, bias: %s, ", width, bias);
        if (keeps_size) {
            TEXT_APPEND(model->layers, "kernel: 3, padding: 1}, ");
        } else {
            add_window(model, false);
        }
    }
}

/* A large epsilon keeps channels that barely vary from magnifying rounding. */
static void add_batchnorm(RandomModel *model)
{
    if (model->shape.kind != SHAPE_SEQUENCE) {
        TEXT_APPEND(model->layers, "{type: batchnorm, eps: 0.05}, ");
    }
}

static void add_residual(RandomModel *model)
{
    bool projects = draw(model, 0, 1);
    int width = projects ? draw_width(model) : model->shape.channels;
    TEXT_APPEND(model->layers, "{type: residual, body: [");
    if (draw(model, 0, 1)) {
        add_activation(model);
    }
    add_product(model, width, true);
    if (draw(model, 0, 1)) {
        add_batchnorm(model);
    }
    if (projects) {
        TEXT_APPEND(model->layers, "], shortcut: [");
        add_product(model, width, true);
    }
    TEXT_APPEND(model->layers, "]}, ");
}

static void add_layer(RandomModel *model)
{
    int choice = draw(model, 0, 8);
    if (choice <= 1) {
        add_activation(model);
    } else if (choice == 2) {
        add_batchnorm(model);
    } else if (choice == 3) {
        TEXT_APPEND(model->layers, "{type: dropout, rate: 0.2}, ");
    } else if (choice == 4) {
        add_residual(model);
    } else if (choice <= 6 && model->shape.kind == SHAPE_IMAGE) {
        TEXT_APPEND(model->layers, "{type: %s, ", choice == 5 ? "maxpool" : "avgpool");
        add_window(model, true);
    } else {
        add_product(model, draw_width(model), false);
    }
}

static Shape draw_input(RandomModel *model)
{
    int kind = draw(model, 0, 3);
    int height = draw(model, 1, 11);
    int width = draw(model, 2, 11);
    if (kind == 0) {
        return shape_vector(draw_width(model));
    }
    return kind == 1 ? shape_sequence(height, width)
                     : shape_image(height, width, draw(model, 1, MAX_PIXEL_CHANNELS));
}

void random_model_make(RandomModel *model, uint32_t seed)
{
    static const char *const optimizers[] = {"sgd", "adam", "adamw", "rmsprop"};
    *model = (RandomModel){.name = text_label("random model %u", seed), .key = random_mix(seed)};
    SelftestCase *test = &model->test;
    *test =
        (SelftestCase){.name = model->name.text, .layers = model->layers, .train = model->train};

    model->shape = test->task.input = draw_input(model);
    for (int layers = draw(model, 2, 8); layers > 0; layers--) {
        add_layer(model);
    }
    /* Without dropout, the mean of one normalised image would have no gradient to compare. */
    bool is_image = model->shape.kind == SHAPE_IMAGE;
    TEXT_APPEND(model->layers, "%s, {type: linear, units: auto}",
                is_image && draw(model, 0, 1) ? "dropout, global_avgpool" : "flatten");

    int outputs = draw(model, 2, 9);
    bool classifies = draw(model, 0, 1);
    test->task.target = shape_vector(classifies ? 1 : outputs);
    test->task.classes = classifies ? outputs : 0;
    test->bytes = is_image && draw(model, 0, 1);
    test->planar = is_image && draw(model, 0, 1);

    int batch = draw(model, 1, is_image ? 7 : 40);
    test->samples = batch + draw(model, 1, batch);
    TEXT_FORMAT(model->train, "loss: %s, optimizer: %s, lr: 0.002, batch_size: %d",
                classifies ? "cross_entropy" : "mse",
                optimizers[draw(model, 0, COUNT_OF(optimizers) - 1)], batch);
}

#include "backend/cuda/framing.h"

#include "cuda/reframe.h"
#include "program/arena.h"
#include "program/fusions.h"

static Frame frame_of(const Context *context, Shape shape)
{
    shape.channels = (int)round_up(shape.channels, context->program->storage.channel_multiple);
    return (Frame){.stored = shape, .shown = shape};
}

static bool is_copied(const Frame *frame)
{
    return !shape_equal(frame->stored, frame->shown);
}

static void frame_groups(Framing *framing, Geometry geometry)
{
    int group_inputs = geometry.sliding.input.channels / geometry.groups;
    int group_outputs = geometry.sliding.output.channels / geometry.groups;
    int padded_groups = framing->input.stored.channels / group_inputs;
    if (padded_groups * group_inputs == framing->input.stored.channels &&
        (int64_t)padded_groups * group_outputs == framing->output.stored.channels) {
        framing->groups = padded_groups;
    } else {
        framing->input.shown.channels = geometry.sliding.input.channels;
        framing->output.shown.channels = geometry.sliding.output.channels;
    }
}

/* Moves what one end has more than the other into the image's `length`, unless the windows are the
 * same without it. Returns where the image then starts. */
static int even_out(WindowAxis *axis, int *length, int positions)
{
    int room = *length + 2 * axis->before - window_span(*axis);
    if (room >= 0 && room / axis->stride + 1 == positions) {
        axis->after = axis->before;
        return 0;
    }
    int common = (int)smaller(axis->before, axis->after);
    int start = axis->before - common;
    *length += start + axis->after - common;
    axis->before = axis->after = common;
    return start;
}

static bool take_room(const Context *context, Region *region, Frame *frame)
{
    if (!is_copied(frame)) {
        return true;
    }
    const Program *program = context->program;
    Shape shown = frame->shown;
    double count = (double)program->key.batch * (double)shape_rows(shown) * shown.channels;
    if (count > (double)MAX_TENSOR_ELEMENTS) {
        return error_input(context->error, "with its padding, a batch has more than %s values",
                           text_count(MAX_TENSOR_ELEMENTS).text);
    }
    frame->offset = arena_take(&region->workspace_bytes,
                               (size_t)count * (size_t)program->storage.element_bytes);
    return true;
}

bool framing_plan(const Context *context, Region *region, const Node *node, Framing *framing)
{
    Geometry geometry = product_geometry(node);
    Sliding sliding = geometry.sliding;
    *framing = (Framing){geometry.pass, frame_of(context, sliding.input),
                         frame_of(context, sliding.output), sliding.window, geometry.groups};
    if (geometry.groups > 1) {
        frame_groups(framing, geometry);
    }
    Frame *input = &framing->input;
    input->top = even_out(&framing->window.down, &input->shown.height, sliding.output.height);
    input->left = even_out(&framing->window.across, &input->shown.width, sliding.output.width);
    return take_room(context, region, input) && take_room(context, region, &framing->output);
}

ProductOperands framing_operands(const Framing *framing, ProductOperands stored, char *workspace)
{
    return (ProductOperands){
        is_copied(&framing->input) ? workspace + framing->input.offset : stored.input,
        stored.weights,
        is_copied(&framing->output) ? workspace + framing->output.offset : stored.output,
    };
}

static bool copy_in(const Context *context, const Frame *frame, const void *stored, char *workspace)
{
    Reframing copy = {.batch = context->program->key.batch,
                      .from = frame->stored,
                      .to = frame->shown,
                      .top = frame->top,
                      .left = frame->left,
                      .source = stored,
                      .result = workspace + frame->offset};
    return !is_copied(frame) || CUDA_CALL(context->error, launch_reframe(context->queue, &copy));
}

static bool copy_out(const Context *context, const Frame *frame, void *stored,
                     const char *workspace)
{
    Reframing copy = {.batch = context->program->key.batch,
                      .from = frame->shown,
                      .to = frame->stored,
                      .top = -frame->top,
                      .left = -frame->left,
                      .source = workspace + frame->offset,
                      .result = stored};
    return !is_copied(frame) || CUDA_CALL(context->error, launch_reframe(context->queue, &copy));
}

bool framing_copy_in(const Context *context, const Framing *framing, ProductOperands stored,
                     char *workspace)
{
    return (framing->pass == PASS_BACKWARD ||
            copy_in(context, &framing->input, stored.input, workspace)) &&
           (framing->pass == PASS_FORWARD ||
            copy_in(context, &framing->output, stored.output, workspace));
}

bool framing_copy_out(const Context *context, const Framing *framing, ProductOperands stored,
                      char *workspace)
{
    switch (framing->pass) {
    case PASS_FORWARD:
        return copy_out(context, &framing->output, stored.output, workspace);
    case PASS_BACKWARD:
        return copy_out(context, &framing->input, stored.input, workspace);
    default:
        return true;
    }
}

#include "graph/window.h"

static bool axis_is_sound(WindowAxis axis)
{
    int64_t span = ((int64_t)axis.size - 1) * axis.dilation + 1;
    return smaller(axis.size, smaller(axis.stride, axis.dilation)) >= 1 &&
           smaller(axis.before, axis.after) >= 0 &&
           larger(axis.before, axis.after) <= MAX_WINDOW_REACH &&
           larger(span, larger(axis.stride, axis.dilation)) <= MAX_WINDOW_REACH;
}

bool window_fits(const Node *node, Misfit *misfit)
{
    const Value *source = node->inputs[0];
    Window window = node->attributes.window;
    bool suits_sequences = window_axis_is_pointwise(window.across);
    if (source->shape.kind == SHAPE_VECTOR ||
        (source->shape.kind == SHAPE_SEQUENCE && !suits_sequences)) {
        *misfit = (Misfit){.wanted = {"images, [channels, height, width]"}, .rank = 4};
        return false;
    }
    if (!axis_is_sound(window.down) || !axis_is_sound(window.across) ||
        (int64_t)window.down.size * window.across.size > MAX_WINDOW_REACH) {
        TEXT_FORMAT(misfit->wanted.text,
                    "a kernel, stride and dilation from 1 and a padding from 0, which reach no "
                    "further than %s",
                    text_count(MAX_WINDOW_REACH).text);
        return false;
    }
    return true;
}

int window_output(const Node *node, const int64_t sizes[2], int channels, Type *output,
                  Misfit *misfit)
{
    Shape input = node->inputs[0]->shape;
    if (larger(larger(sizes[0], sizes[1]), larger(input.height, input.width)) > MAX_WINDOW_REACH ||
        (double)sizes[0] * (double)sizes[1] * channels > (double)INT64_MAX / 2) {
        TEXT_FORMAT(misfit->wanted.text, "and gives axes of at most %s",
                    text_count(MAX_WINDOW_REACH).text);
        return 0;
    }
    *output = type_of_batch(SCALAR_ACTIVATION,
                            (Shape){input.kind, (int)sizes[0], (int)sizes[1], channels});
    return 1;
}

/* The length from which on there is a window. */
static int least_length(WindowAxis axis, bool ceil_mode)
{
    return window_span(axis) - axis.before - axis.after - (ceil_mode ? axis.stride - 1 : 0);
}

static int64_t positions_along(WindowAxis axis, int length, bool ceil_mode)
{
    int64_t last = ((int64_t)length - least_length(axis, ceil_mode)) / axis.stride;
    bool starts_past_the_end = last * axis.stride - axis.before >= length;
    return ceil_mode && starts_past_the_end ? last : last + 1;
}

static int refuse_as_too_small(Shape input, int least_height, int least_width, Misfit *misfit)
{
    Shape least = {input.kind, (int)larger(least_height, 1), (int)larger(least_width, 1),
                   input.channels};
    TEXT_FORMAT(misfit->wanted.text, "%s of at least %s",
                input.kind == SHAPE_IMAGE ? "images" : "sequences", shape_label(least).text);
    return 0;
}

int window_infer(const Node *node, int channels, Type *output, Misfit *misfit)
{
    if (!window_fits(node, misfit)) {
        return 0;
    }
    Shape input = node->inputs[0]->shape;
    Window window = node->attributes.window;
    bool ceil_mode = node->attributes.ceil_mode;
    int least_height = least_length(window.down, ceil_mode);
    int least_width = least_length(window.across, ceil_mode);
    if (input.height < least_height || input.width < least_width) {
        return refuse_as_too_small(input, least_height, least_width, misfit);
    }
    int64_t sizes[] = {positions_along(window.down, input.height, ceil_mode),
                       positions_along(window.across, input.width, ceil_mode)};
    return window_output(node, sizes, channels, output, misfit);
}

/* A window that starts in the padding could step over a shorter axis. */
static int least_length_to_touch(WindowAxis axis)
{
    return axis.before > 0 ? axis.dilation : 1;
}

int window_infer_pool(const Node *node, Type *output, Misfit *misfit)
{
    Shape input = node->inputs[0]->shape;
    WindowAxis down = node->attributes.window.down;
    WindowAxis across = node->attributes.window.across;
    if (!window_infer(node, input.channels, output, misfit)) {
        return 0;
    }
    if (larger(down.before, down.after) >= window_span(down) ||
        larger(across.before, across.after) >= window_span(across)) {
        TEXT_COPY(misfit->wanted.text, "less padding than its kernel spans");
        return 0;
    }
    int least_height = least_length_to_touch(down);
    int least_width = least_length_to_touch(across);
    return input.height < least_height || input.width < least_width
               ? refuse_as_too_small(input, least_height, least_width, misfit)
               : 1;
}

double window_flops(const Node *node)
{
    return (double)shape_size(node_result(node, 0)->shape) * window_taps(node->attributes.window);
}

static Label padding_label(WindowAxis axis)
{
    return axis.before == axis.after ? text_label("%d", axis.before)
                                     : text_label("%d+%d", axis.before, axis.after);
}

static void append_pair(Phrase *problem, const char *name, Label down, Label across, bool in_time)
{
    TEXT_APPEND(problem->text, ", %s %s", name, down.text);
    if (!in_time && !text_equal(down.text, across.text)) {
        TEXT_APPEND(problem->text, "x%s", across.text);
    }
}

void window_describe(const Node *node, Phrase *problem)
{
    WindowAxis down = node->attributes.window.down;
    WindowAxis across = node->attributes.window.across;
    bool in_time = node_operand(node, 0)->shape.kind == SHAPE_SEQUENCE;
    TEXT_APPEND(problem->text, ", kernel %d", down.size);
    if (!in_time) {
        TEXT_APPEND(problem->text, "x%d", across.size);
    }
    append_pair(problem, "stride", text_label("%d", down.stride), text_label("%d", across.stride),
                in_time);
    append_pair(problem, "padding", padding_label(down), padding_label(across), in_time);
    if (down.dilation > 1 || across.dilation > 1) {
        append_pair(problem, "dilation", text_label("%d", down.dilation),
                    text_label("%d", across.dilation), in_time);
    }
}

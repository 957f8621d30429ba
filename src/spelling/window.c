/* Reading the options of a layer that slides a window over images or sequences. */
#include "spelling/spelling.h"

static bool slides_in_time(const LayerSpec *spec)
{
    return spec->sources[0]->shape.kind == SHAPE_SEQUENCE;
}

static bool read_pair(Builder *builder, const LayerSpec *spec, const char *key, int low,
                      const int high[2], int pair[2])
{
    int axes = slides_in_time(spec) ? 1 : 2;
    const YamlNode *node = NULL;
    if (!spec_option(builder, spec, key, &node)) {
        return false;
    }
    bool is_list = node && node->kind == YAML_LIST;
    if (is_list && node->count != axes) {
        return yaml_error(builder->error, node, "'%s' of layer '%s' must be one number%s", key,
                          spec->name,
                          axes == 1 ? ", as it takes sequences" : " or [height, width]");
    }
    for (int axis = 0; axis < axes; axis++) {
        const YamlNode *item = node;
        if ((is_list && !spec_substitute(builder, node->entries[axis].value, spec->scope, &item)) ||
            !yaml_integer(item, key, low, high[axis], &pair[axis], builder->error)) {
            return false;
        }
        if (pair[axis] < low) {
            return yaml_error(builder->error, spec->node, "layer '%s' (%s) needs '%s'", spec->name,
                              spec->type, key);
        }
    }
    return true;
}

bool spec_pair(Builder *builder, const LayerSpec *spec, const char *key, int low, int high,
               int pair[2])
{
    return read_pair(builder, spec, key, low, (int[]){high, high}, pair);
}

/* As in PyTorch, an odd total leaves the extra one at the end. */
static void pad_to_same_length(WindowAxis *axis)
{
    int total = window_span(*axis) - 1;
    axis->before = total / 2;
    axis->after = total - axis->before;
}

static bool read_padding(Builder *builder, const LayerSpec *spec, bool pools, Window *window)
{
    const YamlNode *node = NULL;
    if (!spec_option(builder, spec, "padding", &node)) {
        return false;
    }
    if (node && !pools && text_same_name(node->text, "same")) {
        pad_to_same_length(&window->down);
        pad_to_same_length(&window->across);
        return (window->down.stride == 1 && window->across.stride == 1) ||
               yaml_error(builder->error, node,
                          "'padding: same' needs a stride of 1; give layer '%s' a number",
                          spec->name);
    }

    int padding[2] = {0, 0};
    int most[2] = {pools ? window->down.size / 2 : MAX_WINDOW,
                   pools ? window->across.size / 2 : MAX_WINDOW};
    if (!read_pair(builder, spec, "padding", 0, most, padding)) {
        return false;
    }
    window->down.before = window->down.after = padding[0];
    window->across.before = window->across.after = padding[1];
    return true;
}

bool spec_window(Builder *builder, const LayerSpec *spec, bool pools, Window *window)
{
    int kernel[2] = {0, slides_in_time(spec) ? 1 : 0};
    if (!spec_pair(builder, spec, "kernel", 1, MAX_WINDOW, kernel)) {
        return false;
    }
    int stride[2] = {pools ? kernel[0] : 1, pools ? kernel[1] : 1};
    int dilation[2] = {1, 1};
    if (!spec_pair(builder, spec, "stride", 1, MAX_WINDOW, stride) ||
        !spec_pair(builder, spec, "dilation", 1, MAX_DILATION, dilation)) {
        return false;
    }
    window->down = (WindowAxis){kernel[0], stride[0], .dilation = dilation[0]};
    window->across = (WindowAxis){kernel[1], stride[1], .dilation = dilation[1]};
    return read_padding(builder, spec, pools, window);
}

#include "backend/cpu/onednn_versions.h"

#include "base/memory.h"

dnnl_status_t attributes_add_relu(dnnl_primitive_attr_t attributes)
{
    dnnl_post_ops_t operations = NULL;
    dnnl_status_t status = dnnl_post_ops_create(&operations);
    if (status != dnnl_success) {
        return status;
    }
#if DNNL_VERSION_MAJOR >= 3
    status = dnnl_post_ops_append_eltwise(operations, dnnl_eltwise_relu, 0, 0);
#else
    status = dnnl_post_ops_append_eltwise(operations, 1, dnnl_eltwise_relu, 0, 0);
#endif
    if (status == dnnl_success) {
        status = dnnl_primitive_attr_set_post_ops(attributes, operations);
    }
    dnnl_post_ops_destroy(operations);
    return status;
}

/* A window in oneDNN's terms, where a dilation counts the gaps between taps. */
typedef struct {
    dnnl_dims_t strides;
    dnnl_dims_t gaps;
    dnnl_dims_t before;
    dnnl_dims_t after;
} Steps;

static Steps steps_of(Window window)
{
    return (Steps){{window.down.stride, window.across.stride},
                   {window.down.dilation - 1, window.across.dilation - 1},
                   {window.down.before, window.across.before},
                   {window.down.after, window.across.after}};
}

#if DNNL_VERSION_MAJOR >= 3

Layout layout_create(int rank, const dnnl_dims_t dimensions, dnnl_data_type_t type,
                     dnnl_format_tag_t tag)
{
    dnnl_memory_desc_t layout = NULL;
    dnnl_memory_desc_create_with_tag(&layout, rank, dimensions, type, tag);
    return layout;
}

void layout_destroy(Layout layout)
{
    dnnl_memory_desc_destroy((dnnl_memory_desc_t)layout);
}

dnnl_status_t convolution_describe(dnnl_primitive_desc_t *descriptor, const OnednnRequest *request,
                                   const Layout layouts[ONEDNN_COUNT],
                                   const_dnnl_primitive_attr_t attributes, dnnl_engine_t engine)
{
    Steps steps = steps_of(request->product.window);
    Layout input = layouts[ONEDNN_INPUT];
    Layout output = layouts[ONEDNN_OUTPUT];
    Layout weights = layouts[ONEDNN_WEIGHTS];
    Layout bias = layouts[ONEDNN_BIAS];

    dnnl_status_t status;
    if (request->product.pass == PASS_FORWARD) {
        status = dnnl_convolution_forward_primitive_desc_create(
            descriptor, engine, dnnl_forward_training, dnnl_convolution_direct, input, weights,
            bias, output, steps.strides, steps.gaps, steps.before, steps.after, attributes);
    } else if (request->product.pass == PASS_BACKWARD) {
        status = dnnl_convolution_backward_data_primitive_desc_create(
            descriptor, engine, dnnl_convolution_direct, input, weights, output, steps.strides,
            steps.gaps, steps.before, steps.after, NULL, attributes);
    } else {
        status = dnnl_convolution_backward_weights_primitive_desc_create(
            descriptor, engine, dnnl_convolution_direct, input, weights, bias, output,
            steps.strides, steps.gaps, steps.before, steps.after, NULL, attributes);
    }
    for (int i = 0; status == dnnl_success && i < request->implementation; i++) {
        status = dnnl_primitive_desc_next_impl(*descriptor);
    }
    return status;
}

#else

Layout layout_create(int rank, const dnnl_dims_t dimensions, dnnl_data_type_t type,
                     dnnl_format_tag_t tag)
{
    dnnl_memory_desc_t *layout = NEW(dnnl_memory_desc_t);
    if (dnnl_memory_desc_init_by_tag(layout, rank, dimensions, type, tag) != dnnl_success) {
        free(layout);
        return NULL;
    }
    return layout;
}

void layout_destroy(Layout layout)
{
    free((void *)layout);
}

static dnnl_status_t describe_operation(dnnl_convolution_desc_t *operation, const Product *product,
                                        const Layout layouts[ONEDNN_COUNT])
{
    Steps steps = steps_of(product->window);
    Layout input = layouts[ONEDNN_INPUT];
    Layout output = layouts[ONEDNN_OUTPUT];
    Layout weights = layouts[ONEDNN_WEIGHTS];
    Layout bias = layouts[ONEDNN_BIAS];

    if (product->pass == PASS_FORWARD) {
        return dnnl_dilated_convolution_forward_desc_init(
            operation, dnnl_forward_training, dnnl_convolution_direct, input, weights, bias, output,
            steps.strides, steps.gaps, steps.before, steps.after);
    }
    if (product->pass == PASS_BACKWARD) {
        return dnnl_dilated_convolution_backward_data_desc_init(
            operation, dnnl_convolution_direct, input, weights, output, steps.strides, steps.gaps,
            steps.before, steps.after);
    }
    return dnnl_dilated_convolution_backward_weights_desc_init(
        operation, dnnl_convolution_direct, input, weights, bias, output, steps.strides, steps.gaps,
        steps.before, steps.after);
}

dnnl_status_t convolution_describe(dnnl_primitive_desc_t *descriptor, const OnednnRequest *request,
                                   const Layout layouts[ONEDNN_COUNT],
                                   const_dnnl_primitive_attr_t attributes, dnnl_engine_t engine)
{
    dnnl_convolution_desc_t operation;
    dnnl_primitive_desc_iterator_t iterator = NULL;
    dnnl_status_t status = describe_operation(&operation, &request->product, layouts);
    if (status == dnnl_success) {
        status =
            dnnl_primitive_desc_iterator_create(&iterator, &operation, attributes, engine, NULL);
    }
    for (int i = 0; status == dnnl_success && i < request->implementation; i++) {
        status = dnnl_primitive_desc_iterator_next(iterator);
    }
    if (status == dnnl_success) {
        *descriptor = dnnl_primitive_desc_iterator_fetch(iterator);
        status = *descriptor ? dnnl_success : dnnl_out_of_memory;
    }
    dnnl_primitive_desc_iterator_destroy(iterator);
    return status;
}

#endif

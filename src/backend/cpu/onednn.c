#include "backend/cpu/onednn.h"

#include "backend/cpu/onednn_versions.h"
#include "backend/cpu/processor.h"
#include "backend/library.h"
#include "base/memory.h"
#include "program/arena.h"

#include <dnnl_debug.h>
#include <omp.h>
#include <string.h>

/* An operand as nntui has it and, if the primitive wants it otherwise, as converted. */
typedef struct {
    dnnl_memory_t ours;
    dnnl_memory_t converted;
    dnnl_primitive_t conversion;
    size_t offset;
} Binding;

struct OnednnProduct {
    OnednnRequest request;
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    dnnl_primitive_t primitive;
    dnnl_memory_t scratchpad;
    Binding bindings[ONEDNN_COUNT];
    size_t workspace_bytes;
    char name[48];
};

/* oneDNN's argument for each operand in each pass. */
static const int arguments[][ONEDNN_COUNT] = {
    [PASS_FORWARD] = {DNNL_ARG_SRC, DNNL_ARG_DST, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS},
    [PASS_BACKWARD] = {DNNL_ARG_DIFF_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_WEIGHTS, 0},
    [PASS_WEIGHTS] = {DNNL_ARG_SRC, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_BIAS},
};

static bool succeeded(dnnl_status_t status, const char *doing, Error *error)
{
    if (status != dnnl_success) {
        error_set(error, status == dnnl_out_of_memory ? ERROR_MEMORY : ERROR_FAILED,
                  "oneDNN could not %s: %s", doing, dnnl_status2str(status));
    }
    return status == dnnl_success;
}

static bool is_written(Pass pass, OnednnOperand operand)
{
    return pass == PASS_WEIGHTS ? operand >= ONEDNN_WEIGHTS
                                : operand == (pass == PASS_FORWARD ? ONEDNN_OUTPUT : ONEDNN_INPUT);
}

/* The operand's layout as nntui has it, or as it is offered to oneDNN. */
static Layout layout_of(const OnednnRequest *request, OnednnOperand operand, bool offered)
{
    const Product *product = &request->product;
    bool narrow = offered && request->bf16 && !is_written(product->pass, operand);
    dnnl_data_type_t type = narrow ? dnnl_bf16 : dnnl_f32;

    if (operand == ONEDNN_BIAS) {
        dnnl_dims_t filters = {product->output.channels};
        return request->bias ? layout_create(1, filters, dnnl_f32, dnnl_a) : NULL;
    }
    if (operand == ONEDNN_WEIGHTS) {
        int groups = product->groups;
        dnnl_dims_t filters = {groups, product->output.channels / groups,
                               product->input.channels / groups, product->window.down.size,
                               product->window.across.size};
        if (groups > 1) {
            return layout_create(5, filters, type, offered ? dnnl_format_tag_any : dnnl_gohwi);
        }
        dnnl_dims_t ungrouped = {filters[1], filters[2], filters[3], filters[4]};
        return layout_create(4, ungrouped, type, offered ? dnnl_format_tag_any : dnnl_ohwi);
    }

    Shape shape = operand == ONEDNN_INPUT ? product->input : product->output;
    dnnl_dims_t images = {product->tile, shape.channels, shape.height, shape.width};
    if (shape.kind != SHAPE_IMAGE) {
        /* A linear layer's rows are the pixels of one image. */
        images[0] = images[2] = 1;
        images[3] = product->tile * shape_rows(shape);
    }
    return layout_create(4, images, type, dnnl_nhwc);
}

static bool bind(OnednnProduct *product, OnednnOperand operand, Layout wanted, Error *error)
{
    Binding *binding = &product->bindings[operand];
    dnnl_engine_t engine = product->engine;
    Layout ours = layout_of(&product->request, operand, false);
    dnnl_status_t status = dnnl_memory_create(&binding->ours, ours, engine, DNNL_MEMORY_NONE);

    if (status == dnnl_success && !dnnl_memory_desc_equal(ours, wanted)) {
        bool written = is_written(product->request.product.pass, operand);
        dnnl_primitive_desc_t reorder = NULL;
        binding->offset = arena_take(&product->workspace_bytes, dnnl_memory_desc_get_size(wanted));
        status = dnnl_memory_create(&binding->converted, wanted, engine, DNNL_MEMORY_NONE);
        if (status == dnnl_success) {
            status = dnnl_reorder_primitive_desc_create(&reorder, written ? wanted : ours, engine,
                                                        written ? ours : wanted, engine, NULL);
        }
        if (status == dnnl_success) {
            status = dnnl_primitive_create(&binding->conversion, reorder);
        }
        dnnl_primitive_desc_destroy(reorder);
    }
    layout_destroy(ours);
    return succeeded(status, "convert an operand", error);
}

static dnnl_status_t describe(const OnednnProduct *product, dnnl_primitive_desc_t *descriptor)
{
    Layout layouts[ONEDNN_COUNT];
    for (int operand = 0; operand < ONEDNN_COUNT; operand++) {
        layouts[operand] = layout_of(&product->request, (OnednnOperand)operand, true);
    }

    dnnl_primitive_attr_t attributes = NULL;
    dnnl_status_t status = dnnl_primitive_attr_create(&attributes);
    if (status == dnnl_success) {
        status = dnnl_primitive_attr_set_scratchpad_mode(attributes, dnnl_scratchpad_mode_user);
    }
    if (status == dnnl_success && product->request.relu) {
        status = attributes_add_relu(attributes);
    }
    if (status == dnnl_success) {
        status = convolution_describe(descriptor, &product->request, layouts, attributes,
                                      product->engine);
    }

    dnnl_primitive_attr_destroy(attributes);
    for (int operand = 0; operand < ONEDNN_COUNT; operand++) {
        layout_destroy(layouts[operand]);
    }
    return status;
}

static bool instantiate(OnednnProduct *product, const_dnnl_primitive_desc_t descriptor,
                        Error *error)
{
    const char *name = "";
    dnnl_primitive_desc_query(descriptor, dnnl_query_impl_info_str, 0, &name);
    TEXT_COPY(product->name, name);
    if (product->request.implementation > 0 && text_starts_with(name, "ref")) {
        return error_failed(error, "oneDNN has only its reference implementation left");
    }

    Layout scratchpad = dnnl_primitive_desc_query_md(descriptor, dnnl_query_scratchpad_md, 0);
    size_t scratchpad_bytes = scratchpad ? dnnl_memory_desc_get_size(scratchpad) : 0;
    arena_take(&product->workspace_bytes, scratchpad_bytes);
    if (scratchpad_bytes > 0 && !succeeded(dnnl_memory_create(&product->scratchpad, scratchpad,
                                                              product->engine, DNNL_MEMORY_NONE),
                                           "describe its scratchpad", error)) {
        return false;
    }

    for (int operand = 0; operand < (product->request.bias ? ONEDNN_COUNT : ONEDNN_BIAS);
         operand++) {
        int argument = arguments[product->request.product.pass][operand];
        Layout wanted = dnnl_primitive_desc_query_md(descriptor, dnnl_query_exec_arg_md, argument);
        if (!bind(product, (OnednnOperand)operand, wanted, error)) {
            return false;
        }
    }
    return succeeded(dnnl_primitive_create(&product->primitive, descriptor), "build a convolution",
                     error);
}

/* A primitive is built for a number of threads, and waits for ever if it gets fewer. */
static void use_threads(int threads)
{
    omp_set_dynamic(false);
    omp_set_num_threads(threads);
}

OnednnProduct *onednn_create(const OnednnRequest *request, Error *error)
{
    OnednnProduct *product = NEW(OnednnProduct);
    product->request = *request;
    use_threads(request->threads);

    /* Programs keep their own primitives, so oneDNN's cache need only span a model's repeated
     * layers. At its usual size it comes to hold 50 MB. */
    const int cached_primitives = 64;
    dnnl_set_primitive_cache_capacity(cached_primitives);

    dnnl_primitive_desc_t descriptor = NULL;
    bool created =
        succeeded(dnnl_engine_create(&product->engine, dnnl_cpu, 0), "start", error) &&
        succeeded(dnnl_stream_create(&product->stream, product->engine, dnnl_stream_in_order),
                  "start", error) &&
        succeeded(describe(product, &descriptor), "find an implementation", error) &&
        instantiate(product, descriptor, error);
    dnnl_primitive_desc_destroy(descriptor);

    if (!created) {
        onednn_destroy(product);
        return NULL;
    }
    return product;
}

void onednn_destroy(OnednnProduct *product)
{
    for (int operand = 0; operand < ONEDNN_COUNT; operand++) {
        dnnl_primitive_destroy(product->bindings[operand].conversion);
        dnnl_memory_destroy(product->bindings[operand].converted);
        dnnl_memory_destroy(product->bindings[operand].ours);
    }
    dnnl_memory_destroy(product->scratchpad);
    dnnl_primitive_destroy(product->primitive);
    dnnl_stream_destroy(product->stream);
    if (product->engine) {
        dnnl_engine_destroy(product->engine);
    }
    free(product);
}

const char *onednn_name(const OnednnProduct *product)
{
    return product->name;
}

size_t onednn_workspace_bytes(const OnednnProduct *product)
{
    return product->workspace_bytes;
}

/* Converts the operands that the primitive reads, or those that it has written. */
static bool convert(const OnednnProduct *product, bool written, Error *error)
{
    for (int operand = 0; operand < ONEDNN_COUNT; operand++) {
        const Binding *binding = &product->bindings[operand];
        if (!binding->conversion ||
            is_written(product->request.product.pass, (OnednnOperand)operand) != written) {
            continue;
        }
        dnnl_exec_arg_t both[] = {{written ? DNNL_ARG_TO : DNNL_ARG_FROM, binding->ours},
                                  {written ? DNNL_ARG_FROM : DNNL_ARG_TO, binding->converted}};
        if (!succeeded(dnnl_primitive_execute(binding->conversion, product->stream, 2, both),
                       "convert an operand", error)) {
            return false;
        }
    }
    return true;
}

bool onednn_run(const OnednnProduct *product, float *const operands[ONEDNN_COUNT], char *workspace,
                Error *error)
{
    use_threads(product->request.threads);
    processor_join();

    dnnl_exec_arg_t bound[ONEDNN_COUNT + 1];
    int count = 0;
    for (int operand = 0; operand < ONEDNN_COUNT && product->bindings[operand].ours; operand++) {
        const Binding *binding = &product->bindings[operand];
        dnnl_memory_set_data_handle(binding->ours, operands[operand]);
        if (binding->converted) {
            dnnl_memory_set_data_handle(binding->converted, workspace + binding->offset);
        }
        bound[count++] = (dnnl_exec_arg_t){arguments[product->request.product.pass][operand],
                                           binding->converted ? binding->converted : binding->ours};
    }
    if (product->scratchpad) {
        dnnl_memory_set_data_handle(product->scratchpad, workspace);
        bound[count++] = (dnnl_exec_arg_t){DNNL_ARG_SCRATCHPAD, product->scratchpad};
    }

    return convert(product, false, error) &&
           succeeded(dnnl_primitive_execute(product->primitive, product->stream, count, bound),
                     "run a convolution", error) &&
           convert(product, true, error) &&
           succeeded(dnnl_stream_wait(product->stream), "finish a convolution", error);
}

bool onednn_has_amx(void)
{
    /* Each instruction set has the bits of those that it includes. */
    const unsigned amx = dnnl_cpu_isa_avx512_core_amx;
    return (dnnl_get_effective_cpu_isa() & amx) == amx;
}

void onednn_describe(json_t *environment)
{
    const dnnl_version_t *loaded = dnnl_version();
    library_describe(environment, "oneDNN",
                     (LibraryVersion){DNNL_VERSION_MAJOR, DNNL_VERSION_MINOR, DNNL_VERSION_PATCH},
                     (LibraryVersion){loaded->major, loaded->minor, loaded->patch}, "libdnnl.so");
}

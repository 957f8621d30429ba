#include "backend/cuda/engines.h"

#include "backend/cuda/descriptors.h"

enum {
    RANK = 4,
    SPATIAL_RANK = 2,
};

static const cudnnBackendHeurMode_t heuristics_in_order[] = {CUDNN_HEUR_MODE_INSTANT,
                                                             CUDNN_HEUR_MODE_FALLBACK};

typedef struct {
    cudnnBackendDescriptorType_t type;
    cudnnBackendAttributeName_t tensors[ROLE_COUNT];
    cudnnBackendAttributeName_t window;
    cudnnBackendAttributeName_t alpha;
    cudnnBackendAttributeName_t beta;
} Direction;

#define NAMED(suffix) CUDNN_ATTR_OPERATION_CONVOLUTION_##suffix

static const Direction directions[] = {
    [PASS_FORWARD] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                      {NAMED(FORWARD_X), NAMED(FORWARD_W), NAMED(FORWARD_Y)},
                      NAMED(FORWARD_CONV_DESC),
                      NAMED(FORWARD_ALPHA),
                      NAMED(FORWARD_BETA)},
    [PASS_BACKWARD] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                       {NAMED(BWD_DATA_DX), NAMED(BWD_DATA_W), NAMED(BWD_DATA_DY)},
                       NAMED(BWD_DATA_CONV_DESC),
                       NAMED(BWD_DATA_ALPHA),
                       NAMED(BWD_DATA_BETA)},
    [PASS_WEIGHTS] = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                      {NAMED(BWD_FILTER_X), NAMED(BWD_FILTER_DW), NAMED(BWD_FILTER_DY)},
                      NAMED(BWD_FILTER_CONV_DESC),
                      NAMED(BWD_FILTER_ALPHA),
                      NAMED(BWD_FILTER_BETA)},
};

Images engines_images(const ConvolutionProblem *problem, Role role)
{
    if (role == ROLE_WEIGHTS) {
        Shape filter = shape_image(problem->window.down.size, problem->window.across.size,
                                   problem->input.channels / problem->groups);
        return (Images){problem->output.channels, filter};
    }
    return (Images){problem->key.batch, role == ROLE_INPUT ? problem->input : problem->output};
}

size_t engines_tensor_bytes(const ConvolutionProblem *problem, Role role)
{
    Images images = engines_images(problem, role);
    size_t element_bytes = gpu_element_bytes(problem->key.precision);
    return (size_t)(images.count * shape_size(images.shape)) * element_bytes;
}

static Descriptor describe_tensor(EngineSearch *search, Role role)
{
    Images images = engines_images(&search->problem, role);
    Shape shape = images.shape;
    int64_t sizes[RANK] = {images.count, shape.channels, shape.height, shape.width};
    int64_t in_rows[RANK] = {shape_size(shape), 1, (int64_t)shape.width * shape.channels,
                             shape.channels};
    int64_t in_planes[RANK] = {shape_size(shape), shape_rows(shape), shape.width, 1};
    const int64_t *strides = search->problem.is_planar ? in_planes : in_rows;
    cudnnDataType_t type = gpu_cudnn_type(search->problem.key.precision);

    Descriptor tensor = create(search, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    set(search, tensor, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &type);
    set(search, tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, RANK, sizes);
    set(search, tensor, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, RANK, strides);
    set(search, tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &(int64_t){role});
    set(search, tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1,
        &(int64_t){PACKET_BYTES});
    return finalized(search, tensor);
}

static Descriptor describe_window(EngineSearch *search)
{
    Window shape = search->problem.window;
    int64_t paddings[SPATIAL_RANK] = {shape.down.before, shape.across.before};
    int64_t strides[SPATIAL_RANK] = {shape.down.stride, shape.across.stride};
    int64_t dilations[SPATIAL_RANK] = {shape.down.dilation, shape.across.dilation};
    cudnnDataType_t sums = CUDNN_DATA_FLOAT;
    cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;

    Descriptor window = create(search, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    set(search, window, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &sums);
    set(search, window, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode);
    set(search, window, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1,
        &(int64_t){SPATIAL_RANK});
    set(search, window, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, SPATIAL_RANK,
        paddings);
    set(search, window, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, SPATIAL_RANK,
        paddings);
    set(search, window, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, SPATIAL_RANK,
        strides);
    set(search, window, CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, SPATIAL_RANK,
        dilations);
    return finalized(search, window);
}

static Descriptor describe_operation(EngineSearch *search)
{
    const Direction *direction = &directions[search->problem.pass];
    Descriptor tensors[ROLE_COUNT];
    for (int role = 0; role < ROLE_COUNT; role++) {
        tensors[role] = describe_tensor(search, (Role)role);
    }
    Descriptor window = describe_window(search);

    Descriptor operation = create(search, direction->type);
    for (int role = 0; role < ROLE_COUNT; role++) {
        set_descriptor(search, operation, direction->tensors[role], tensors[role]);
    }
    set_descriptor(search, operation, direction->window, window);
    set(search, operation, direction->alpha, CUDNN_TYPE_FLOAT, 1, &(float){1});
    set(search, operation, direction->beta, CUDNN_TYPE_FLOAT, 1, &(float){0});
    return finalized(search, operation);
}

void engines_open(EngineSearch *search, const Gpu *gpu, const ConvolutionProblem *problem,
                  Error *error)
{
    *search = (EngineSearch){.gpu = gpu, .problem = *problem, .error = error};

    Descriptor operation = describe_operation(search);
    Descriptor graph = create(search, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    set(search, graph, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, 1, &gpu->cudnn);
    set_descriptor(search, graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
    search->graph = finalized(search, graph);
}

static void ask_heuristics(EngineSearch *search, cudnnBackendHeurMode_t mode)
{
    Descriptor heuristics = create(search, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    set_descriptor(search, heuristics, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, search->graph);
    set(search, heuristics, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode);
    search->next_configuration = 0;
    search->configuration_count = 0;
    if (search->failed || cudnnBackendFinalize(heuristics) != CUDNN_STATUS_SUCCESS) {
        return; /* with nothing to offer */
    }
    /* All of them, since strict fp32 or determinism may rule out the first few dozen. */
    int offered = get(search, heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS,
                      CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, NULL);
    free(search->configurations);
    search->configurations = memory_new((size_t)offered, sizeof(Descriptor));
    for (int i = 0; i < offered; i++) {
        search->configurations[i] = create(search, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    }
    search->configuration_count =
        get(search, heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
            offered, search->configurations);
}

static bool forbids(ProgramKey key, cudnnBackendNumericalNote_t note)
{
    switch (note) {
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
        return true;
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
        return key.precision == PRECISION_FP32;
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
        return key.mode == MODE_DETERMINISTIC;
    default:
        return false;
    }
}

/* Returns whether the engine's numerical notes and the bars allow it. */
static bool examine_engine(EngineSearch *search, Descriptor configuration, Candidate *candidate)
{
    Descriptor engine = create(search, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    get(search, configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
        &engine);
    int64_t index = 0;
    get(search, engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &index);
    const ConvolutionProblem *problem = &search->problem;
    TEXT_FORMAT(candidate->report.algorithm, "cuDNN engine %d", (int)index);
    TEXT_FORMAT(candidate->report.engine, "conv-%s-%d", pass_names[problem->pass], (int)index);

    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
    int count = get(search, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                    COUNT_OF(notes), notes);
    bool allowed = !search->failed;
    for (int i = 0; i < count; i++) {
        allowed = allowed && !forbids(problem->key, notes[i]);
        candidate->report.tensor_cores |= notes[i] == CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
        candidate->is_winograd |= notes[i] == CUDNN_NUMERICAL_NOTE_WINOGRAD;
        candidate->report.nondeterministic |= notes[i] == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC;
    }

    bool is_barred = rulings_hold(problem->barred, problem->name.text, candidate->report.engine);
    if (allowed && is_barred && !*search->first_barred.text) {
        TEXT_COPY(search->first_barred.text, candidate->report.engine);
    }
    TEXT_COPY(candidate->report.passed_over, search->first_barred.text);
    return allowed && !is_barred;
}

/* The heuristics may offer a configuration that cannot be planned, which is no error. */
static bool make_plan(EngineSearch *search, Descriptor configuration, Candidate *candidate)
{
    Descriptor plan = create(search, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    set(search, plan, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, 1, &search->gpu->cudnn);
    set_descriptor(search, plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
    if (search->failed || cudnnBackendFinalize(plan) != CUDNN_STATUS_SUCCESS) {
        return false;
    }
    int64_t workspace_bytes = 0;
    get(search, plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1,
        &workspace_bytes);
    candidate->plan = plan;
    candidate->report.workspace_bytes = (size_t)workspace_bytes;
    return !search->failed;
}

bool engines_next(EngineSearch *search, Candidate *candidate)
{
    while (!search->failed) {
        if (search->next_configuration == search->configuration_count) {
            if (search->heuristics_asked == COUNT_OF(heuristics_in_order)) {
                return false;
            }
            ask_heuristics(search, heuristics_in_order[search->heuristics_asked++]);
            continue;
        }
        Descriptor configuration = search->configurations[search->next_configuration++];
        *candidate = (Candidate){.report.variant = search->configurations_seen++};
        if (examine_engine(search, configuration, candidate) &&
            make_plan(search, configuration, candidate)) {
            return true;
        }
    }
    return false;
}

void engines_close(EngineSearch *search)
{
    while (search->owned_count > 0) {
        cudnnBackendDestroyDescriptor(search->owned[--search->owned_count]);
    }
    free(search->owned);
    free(search->configurations);
    *search = (EngineSearch){0};
}

Descriptor engines_bind(int count, const int64_t *ids, void *const *pointers, void *workspace,
                        Error *error)
{
    Descriptor pack = NULL;
    if (CUDNN_CALL(error,
                   cudnnBackendCreateDescriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &pack)) &&
        CUDNN_CALL(error, cudnnBackendSetAttribute(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS,
                                                   CUDNN_TYPE_INT64, count, ids)) &&
        CUDNN_CALL(error, cudnnBackendSetAttribute(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS,
                                                   CUDNN_TYPE_VOID_PTR, count, pointers)) &&
        CUDNN_CALL(error, cudnnBackendSetAttribute(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE,
                                                   CUDNN_TYPE_VOID_PTR, 1, &workspace)) &&
        CUDNN_CALL(error, cudnnBackendFinalize(pack))) {
        return pack;
    }
    engines_unbind(pack);
    return NULL;
}

void engines_unbind(Descriptor operands)
{
    if (operands) {
        cudnnBackendDestroyDescriptor(operands);
    }
}

json_t *engines_describe_card(const Gpu *gpu)
{
    json_t *card = NULL;
#if CUDNN_VERSION >= 90800
    Error ignored;
    EngineSearch search = {.gpu = gpu, .error = &ignored};
    Descriptor device = create(&search, CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
    set(&search, device, CUDNN_ATTR_DEVICEPROP_HANDLE, CUDNN_TYPE_HANDLE, 1, &search.gpu->cudnn);
    finalized(&search, device);
    int length =
        get(&search, device, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, 0, NULL);
    char *text = memory_new((size_t)length + 1, 1);
    get(&search, device, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, length, text);
    card = json_loads(text, 0, NULL);
    free(text);
    engines_close(&search);
#else
    (void)gpu;
#endif
    return card;
}

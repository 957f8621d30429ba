/* Holds the back end's parts, and gives each call those that it needs. */
#include "backend/cuda/backend.h"

#include "backend/cuda/arena.h"
#include "backend/cuda/ceilings.h"
#include "backend/cuda/feed.h"
#include "backend/cuda/identity.h"
#include "backend/cuda/output_spool.h"
#include "backend/cuda/steps.h"
#include "backend/cuda/table.h"

typedef struct {
    Backend base;
    Gpu gpu;
    GpuState state;
    GpuArena arena;
    OutputSpool spool;
    Feed feed;
    Collective collective;
    Flight flight;
    ConvolutionCache convolutions;
    FusedAttentionCache attentions;
} CudaBackend;

static Context context_of(Backend *backend, const Program *program, Error *error)
{
    CudaBackend *cuda = (CudaBackend *)backend;
    return (Context){
        .gpu = &cuda->gpu,
        .state = &cuda->state,
        .workload = cuda->feed.workload,
        .arena = cuda->arena.memory,
        .step_state = cuda->flight.step_state,
        .mailbox = cuda->flight.mapped_mailbox,
        .convolutions = &cuda->convolutions,
        .attentions = &cuda->attentions,
        .collective = &cuda->collective,
        .program = program,
        .queue = {.stream = cuda->gpu.stream,
                  .narrow = precision_is_narrow(program->key.precision),
                  .half = program->key.precision == PRECISION_FP16},
        .error = error,
    };
}

/* After anything that may have allocated or freed, even if it failed. */
static void report_memory(CudaBackend *cuda)
{
    const size_t *bytes = cuda->state.bytes;
    cuda->base.memory = (MemoryUse){
        .weights = bytes[STATE_PARAMETERS] + bytes[STATE_STATISTICS],
        .optimizer = bytes[STATE_GRADIENTS] + bytes[STATE_OPTIMIZER] + bytes[STATE_ACCUMULATED] +
                     (cuda->state.buffers[STATE_AVERAGE] ? bytes[STATE_AVERAGE] : 0),
        .arena = cuda->arena.bytes,
        .data = cuda->feed.bytes,
    };
    cuda->base.generation = cuda->arena.moves + cuda->feed.moves;
}

/* Freeing memory waits for the device, and a run that has failed may have left steps in flight. */
static void get_ready_to_free(const CudaBackend *cuda)
{
    Error ignored;
    flight_await_sums(&cuda->flight, &ignored);
}

static void close_backend(Backend *backend)
{
    CudaBackend *cuda = (CudaBackend *)backend;
    collective_close(&cuda->collective);
    gpu_drain(&cuda->gpu);
    gpu_arena_free(&cuda->arena);
    output_spool_free(&cuda->spool);
    feed_free(&cuda->feed);
    state_free(&cuda->state);
    flight_close(&cuda->flight);
    gpu_close(&cuda->gpu);
    free(cuda);
}

static bool load(Backend *backend, const Workload *workload, Error *error)
{
    CudaBackend *cuda = (CudaBackend *)backend;
    const Gpu *gpu = &cuda->gpu;
    bool loaded = gpu_select(gpu, error) && state_load(&cuda->state, gpu, workload, error) &&
                  feed_load(&cuda->feed, gpu, workload, &backend->progress, error);
    backend->device.must_stream = cuda->feed.must_stream;
    report_memory(cuda);
    return loaded;
}

static bool join(Backend *backend, Ranks *ranks, Error *error)
{
    CudaBackend *cuda = (CudaBackend *)backend;
    return collective_join(&cuda->collective, &cuda->gpu, ranks, error);
}

static Storage storage(const Backend *backend, Precision precision)
{
    (void)backend;
    int element_bytes = (int)gpu_element_bytes(precision);
    return (Storage){element_bytes, PACKET_BYTES / element_bytes, .pairs_norms = true};
}

static bool prepare(Backend *backend, Program *program, Error *error)
{
    Context context = context_of(backend, program, error);
    return table_prepare(&context, program);
}

static bool nominate(Backend *backend, const Program *program, const Node *node, Nominee *nominee,
                     Error *error)
{
    Context context = context_of(backend, program, error);
    return table_nominate(&context, node, nominee);
}

static void release(Backend *backend, Program *program)
{
    Context context = context_of(backend, program, NULL);
    get_ready_to_free((CudaBackend *)backend);
    steps_forget_graphs(&context);
    table_release(&context, program);
}

static bool reserve_memory(CudaBackend *cuda, const Program *program, Error *error)
{
    bool reserved =
        gpu_select(&cuda->gpu, error) && flight_await_sums(&cuda->flight, error) &&
        gpu_finish(&cuda->gpu, error) &&
        (!program_takes_samples(program) || feed_reserve(&cuda->feed, &program->key, error)) &&
        (!program->key.averages || state_reserve(&cuda->state, &cuda->gpu, STATE_AVERAGE, error)) &&
        gpu_arena_reserve(&cuda->arena, program, error);
    report_memory(cuda);
    return reserved;
}

static bool activate(Backend *backend, Program *program, RunOptions options, Error *error)
{
    Context context = context_of(backend, program, error);
    steps_forget_graphs(&context);
    if (!reserve_memory((CudaBackend *)backend, program, error)) {
        return false;
    }
    context = context_of(backend, program, error); /* the arena may have moved */
    bool ready = table_bind(&context) && steps_warm_up(&context) &&
                 (!options.graph || steps_capture(&context, &backend->why_no_graph));
    program->has_graph = steps_have_graph(program);
    return ready;
}

static void shrink(Backend *backend)
{
    CudaBackend *cuda = (CudaBackend *)backend;
    get_ready_to_free(cuda);
    gpu_arena_free(&cuda->arena);
    report_memory(cuda);
}

static bool submit(Backend *backend, Program *program, const StepInputs *inputs, RunOptions options,
                   Error *error)
{
    CudaBackend *cuda = (CudaBackend *)backend;
    Context context = context_of(backend, program, error);
    context.communicates = steps_sum_over_ranks(&context) && !options.rehearsal && !options.only;
    StepRequest *request = flight_next_request(&cuda->flight, error);
    if (!request || !flight_make_room(&cuda->flight, options.graph && program->has_graph, error)) {
        return false;
    }
    uint32_t position = options.rehearsal ? MAX_PREDICTIONS : inputs->order.position;
    *request =
        (StepRequest){.inputs = *inputs, .position = position, .is_rehearsal = options.rehearsal};
    if (!feed_batch(&cuda->feed, &program->key, &cuda->flight, request, error) ||
        !steps_launch(&context, options)) {
        return context.communicates && collective_abandon(&cuda->collective, error);
    }
    flight_add(&cuda->flight, program, context.communicates);
    return !options.profile ||
           (flight_await_sums(&cuda->flight, error) && steps_read_profile(&context));
}

static bool collect(Backend *backend, bool wait, StepResult *result, bool *ready, Error *error)
{
    return flight_collect(&((CudaBackend *)backend)->flight, wait, result, ready, error);
}

static bool read_state(Backend *backend, StateKind kind, float *values, Error *error)
{
    CudaBackend *cuda = (CudaBackend *)backend;
    return flight_await_sums(&cuda->flight, error) &&
           state_reserve(&cuda->state, &cuda->gpu, kind, error) &&
           state_read(&cuda->state, &cuda->gpu, kind, values, error);
}

static bool write_state(Backend *backend, StateKind kind, const float *values, Error *error)
{
    CudaBackend *cuda = (CudaBackend *)backend;
    return state_reserve(&cuda->state, &cuda->gpu, kind, error) &&
           state_write(&cuda->state, &cuda->gpu, kind, values, error);
}

static bool read_parameters(Backend *backend, Range floats, float *values, Error *error)
{
    const CudaBackend *cuda = (const CudaBackend *)backend;
    return flight_await_sums(&cuda->flight, error) &&
           state_read_parameters(&cuda->state, &cuda->gpu, floats, values, error);
}

static bool write_parameters(Backend *backend, Range floats, const float *values, Error *error)
{
    const CudaBackend *cuda = (const CudaBackend *)backend;
    return state_write_parameters(&cuda->state, &cuda->gpu, floats, values, error);
}

static bool read_buffer(Backend *backend, const Program *program, const Value *value, Range samples,
                        float *values, Error *error)
{
    const CudaBackend *cuda = (const CudaBackend *)backend;
    ValueSamples part = gpu_samples_of(program, value, samples);
    return gpu_arena_read(&cuda->arena, &cuda->gpu, part, values, error);
}

static bool write_buffer(Backend *backend, const Program *program, const Value *value,
                         Range samples, const float *values, Error *error)
{
    const CudaBackend *cuda = (const CudaBackend *)backend;
    ValueSamples part = gpu_samples_of(program, value, samples);
    return gpu_arena_write(&cuda->arena, &cuda->gpu, part, values, error);
}

static bool fill_arena(Backend *backend, int byte, Error *error)
{
    const CudaBackend *cuda = (const CudaBackend *)backend;
    return gpu_arena_fill(&cuda->arena, &cuda->gpu, byte, error);
}

static bool read_predictions(Backend *backend, float *predictions, int count, Error *error)
{
    const CudaBackend *cuda = (const CudaBackend *)backend;
    return state_read_predictions(&cuda->state, &cuda->gpu, predictions, count, error);
}

static bool spool_output(Backend *backend, const Program *program, int64_t first, int64_t room,
                         Error *error)
{
    CudaBackend *cuda = (CudaBackend *)backend;
    ValueSamples part =
        gpu_samples_of(program, program->model->output, (Range){0, program->key.batch});
    return flight_await_sums(&cuda->flight, error) &&
           output_spool_add(&cuda->spool, &cuda->arena, &cuda->gpu, part, (Range){first, room},
                            error);
}

static bool read_spool(Backend *backend, int64_t samples, float *values, Error *error)
{
    const CudaBackend *cuda = (const CudaBackend *)backend;
    return output_spool_read(&cuda->spool, &cuda->gpu, samples, values, error);
}

static bool take_tally(Backend *backend, TallyCount *tally, Error *error)
{
    const CudaBackend *cuda = (const CudaBackend *)backend;
    return state_take_tally(&cuda->state, &cuda->gpu, tally, error);
}

static size_t free_bytes(const Backend *backend)
{
    const CudaBackend *cuda = (const CudaBackend *)backend;
    return gpu_free_bytes(cuda->gpu.index);
}

static bool measure_ceilings(Backend *backend, ProgramKey key, Ceilings *ceilings, Error *error)
{
    const CudaBackend *cuda = (const CudaBackend *)backend;
    return ceilings_measure(&cuda->gpu, key.precision, ceilings, error);
}

static void describe(const Backend *backend, json_t *environment)
{
    const Nccl *nccl = &((const CudaBackend *)backend)->collective.nccl;
    identity_describe(backend, environment);
    if (nccl->version > 0) {
        nccl_describe(nccl, environment);
    }
}

static json_t *describe_card(const Backend *backend)
{
    const CudaBackend *cuda = (const CudaBackend *)backend;
    return engines_describe_card(&cuda->gpu);
}

static const BackendCalls calls = {
    .close = close_backend,
    .load = load,
    .join = join,
    .storage = storage,
    .prepare = prepare,
    .nominate = nominate,
    .release = release,
    .activate = activate,
    .shrink = shrink,
    .submit = submit,
    .collect = collect,
    .read_state = read_state,
    .write_state = write_state,
    .read_parameters = read_parameters,
    .write_parameters = write_parameters,
    .read_buffer = read_buffer,
    .write_buffer = write_buffer,
    .fill_arena = fill_arena,
    .read_predictions = read_predictions,
    .spool_output = spool_output,
    .read_spool = read_spool,
    .take_tally = take_tally,
    .free_bytes = free_bytes,
    .measure_ceilings = measure_ceilings,
    .describe = describe,
    .describe_card = describe_card,
};

Backend *cuda_backend_open(int index, Error *error)
{
    CudaBackend *cuda = NEW(CudaBackend);
    Backend *backend = &cuda->base;
    backend->calls = &calls;
    cuda->gpu = (Gpu){.index = index,
                      .device = &backend->device,
                      .blame = &backend->blame,
                      .is_lost = &backend->is_lost};
    if (gpu_select(&cuda->gpu, error) && identity_read(index, &backend->device, error) &&
        gpu_open(&cuda->gpu, error) &&
        flight_open(&cuda->flight, &cuda->gpu, &cuda->collective, error)) {
        return backend;
    }
    close_backend(backend);
    return NULL;
}

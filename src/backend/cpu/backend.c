/* The CPU back end's calls: state, arena and steps. A step is over when submit() returns. */
#include "backend/cpu/cpu.h"
#include "backend/cpu/crowding.h"
#include "backend/cpu/loss_terms.h"
#include "backend/cpu/onednn.h"
#include "backend/cpu/table.h"
#include "backend/cpu/tuning.h"
#include "base/clock.h"

#include <string.h>

typedef struct {
    Backend base;
    const CpuKernels *kernels;
    const Workload *workload;
    Block state[STATE_KIND_COUNT];
    bool borrows_parameters; /* from the workload */
    Block arena;
    float *predictions;
    Block tally;
    StepResult result;
    bool has_result;
    Crowding crowding;
    Ranks *ranks;
} CpuBackend;

static void close_backend(Backend *backend)
{
    CpuBackend *cpu = (CpuBackend *)backend;
    if (cpu->borrows_parameters) {
        cpu->state[STATE_PARAMETERS] = (Block){0};
    }
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
        block_free(&cpu->state[kind]);
    }
    block_free(&cpu->arena);
    block_free(&cpu->tally);
    free(cpu->predictions);
    free(cpu);
}

static bool load(Backend *backend, const Workload *workload, Error *error)
{
    CpuBackend *cpu = (CpuBackend *)backend;
    cpu->workload = workload;
    cpu->state[STATE_PARAMETERS] = workload->parameters;
    cpu->borrows_parameters = workload->parameters.data != NULL;
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
        size_t bytes = (size_t)model_state_floats(workload->model, (StateKind)kind) * sizeof(float);
        if (!cpu->state[kind].data &&
            !block_allocate(&cpu->state[kind], bytes, "the model's state", error)) {
            return false;
        }
    }

    MemoryUse *memory = &backend->memory;
    memory->weights = cpu->state[STATE_PARAMETERS].bytes + cpu->state[STATE_STATISTICS].bytes;
    memory->optimizer = cpu->state[STATE_GRADIENTS].bytes + cpu->state[STATE_OPTIMIZER].bytes;
    for (int part = 0; part < PART_COUNT; part++) {
        memory->data += samples_bytes(&workload->parts[part]);
    }
    size_t tally = tally_bytes(model_tally_classes(workload->model));
    return tally == 0 || block_allocate(&cpu->tally, tally, "the counts of each class", error);
}

static bool join(Backend *backend, Ranks *ranks, Error *error)
{
    (void)error;
    ((CpuBackend *)backend)->ranks = ranks;
    return true;
}

static Storage storage(const Backend *backend, Precision precision)
{
    (void)backend;
    (void)precision; /* in bf16 only the products' operands are narrowed */
    return (Storage){sizeof(float), .channel_multiple = 1};
}

static Step step_of(const CpuBackend *cpu, const Program *program)
{
    return (Step){cpu->kernels,    cpu->workload,   cpu->state,        cpu->predictions,
                  cpu->tally.data, cpu->arena.data, .program = program};
}

static bool prepare(Backend *backend, Program *program, Error *error)
{
    return table_prepare(((CpuBackend *)backend)->kernels, program, NULL, error);
}

static bool nominate(Backend *backend, const Program *program, const Node *node, Nominee *nominee,
                     Error *error)
{
    (void)error;
    *nominee = tuning_nominate(step_of((CpuBackend *)backend, program), node);
    return true;
}

static void release(Backend *backend, Program *program)
{
    (void)backend;
    table_release(program);
}

static void shrink(Backend *backend)
{
    block_free(&((CpuBackend *)backend)->arena);
    backend->memory.arena = 0;
    backend->generation++;
}

static bool activate(Backend *backend, Program *program, RunOptions options, Error *error)
{
    (void)options;
    CpuBackend *cpu = (CpuBackend *)backend;
    if (cpu->arena.data && program->arena_bytes <= cpu->arena.bytes) {
        return true;
    }
    shrink(backend);
    Label purpose = text_label("batch size %s", text_count(program->key.batch).text);
    bool allocated = block_allocate(&cpu->arena, program->arena_bytes, purpose.text, error);
    backend->memory.arena = cpu->arena.bytes;
    return allocated;
}

static bool submit(Backend *backend, Program *program, const StepInputs *inputs, RunOptions options,
                   Error *error)
{
    CpuBackend *cpu = (CpuBackend *)backend;
    double started = clock_now();
    Step step = step_of(cpu, program);
    step.inputs = inputs;
    step.only = options.only;
    step.profile = options.profile;
    step.error = error;
    bool sums = program->key.ranks > 0 && program->key.purpose != PURPOSE_EVALUATE;
    step.ranks = sums && !options.rehearsal ? cpu->ranks : NULL;
    /* Another number of threads sums in another order. */
    bool adapts =
        program->threads > 1 && program->key.mode != MODE_DETERMINISTIC && !options.only && !sums;
    double processor_before = adapts ? clock_processor_time() : 0;
    step.thread_limit = adapts ? cpu->crowding.limit : 0;
    LossTerms terms = program_takes_samples(program) ? loss_terms(&step) : (LossTerms){1, 1, 1};
    step.loss_weight = inputs->loss_weight > 0 ? inputs->loss_weight : terms.weight;
    if (!table_run(&step)) {
        return false;
    }
    if (adapts && program->key.purpose == PURPOSE_TRAIN) {
        crowding_observe(&cpu->crowding, program->threads, program->key.batch,
                         clock_now() - started, clock_processor_time() - processor_before);
    }

    double finished = clock_now();
    cpu->result = (StepResult){
        .loss = step.ranks ? step.whole_loss : (float)(step.sums.loss / step.loss_weight),
        .metric = (float)(step.sums.metric / terms.metric_terms),
        .weight = (float)step.loss_weight,
        .counted = (float)terms.counted,
        .finished_at = finished,
        .busy_seconds = finished - started,
        .waiting_seconds = step.waiting_seconds,
    };
    cpu->has_result = true;
    return true;
}

static bool collect(Backend *backend, bool wait, StepResult *result, bool *ready, Error *error)
{
    (void)wait;
    (void)error;
    CpuBackend *cpu = (CpuBackend *)backend;
    *result = cpu->result;
    *ready = cpu->has_result;
    cpu->has_result = false;
    return true;
}

static bool read_state(Backend *backend, StateKind kind, float *values, Error *error)
{
    (void)error;
    const Block *state = &((CpuBackend *)backend)->state[kind];
    memcpy(values, state->data, state->bytes);
    return true;
}

static bool write_state(Backend *backend, StateKind kind, const float *values, Error *error)
{
    (void)error;
    Block *state = &((CpuBackend *)backend)->state[kind];
    if (values) {
        memcpy(state->data, values, state->bytes);
    } else {
        memset(state->data, 0, state->bytes);
    }
    return true;
}

static bool read_parameters(Backend *backend, Range floats, float *values, Error *error)
{
    (void)error;
    const float *parameters = ((CpuBackend *)backend)->state[STATE_PARAMETERS].data;
    memcpy(values, parameters + floats.begin, (size_t)(floats.end - floats.begin) * sizeof(float));
    return true;
}

static bool write_parameters(Backend *backend, Range floats, const float *values, Error *error)
{
    (void)error;
    float *parameters = ((CpuBackend *)backend)->state[STATE_PARAMETERS].data;
    memcpy(parameters + floats.begin, values, (size_t)(floats.end - floats.begin) * sizeof(float));
    return true;
}

static size_t bytes_of(const Value *value, int64_t samples)
{
    return (size_t)(samples * shape_size(value->shape)) * sizeof(float);
}

static char *sample_address(Backend *backend, const Program *program, const Value *value,
                            int64_t sample)
{
    char *arena = ((CpuBackend *)backend)->arena.data;
    return arena + program_buffer(program, value)->offset + bytes_of(value, sample);
}

static bool read_buffer(Backend *backend, const Program *program, const Value *value, Range samples,
                        float *values, Error *error)
{
    (void)error;
    memcpy(values, sample_address(backend, program, value, samples.begin),
           bytes_of(value, samples.end - samples.begin));
    return true;
}

static bool write_buffer(Backend *backend, const Program *program, const Value *value,
                         Range samples, const float *values, Error *error)
{
    (void)error;
    memcpy(sample_address(backend, program, value, samples.begin), values,
           bytes_of(value, samples.end - samples.begin));
    return true;
}

static bool fill_arena(Backend *backend, int byte, Error *error)
{
    (void)error;
    Block *arena = &((CpuBackend *)backend)->arena;
    memset(arena->data, byte, arena->bytes);
    return true;
}

static bool read_predictions(Backend *backend, float *predictions, int count, Error *error)
{
    (void)error;
    memcpy(predictions, ((CpuBackend *)backend)->predictions, (size_t)count * sizeof(float));
    return true;
}

static bool take_tally(Backend *backend, TallyCount *tally, Error *error)
{
    (void)error;
    CpuBackend *cpu = (CpuBackend *)backend;
    size_t bytes = tally_bytes(model_tally_classes(cpu->workload->model));
    memcpy(tally, cpu->tally.data, bytes);
    memset(cpu->tally.data, 0, bytes);
    return true;
}

static size_t free_bytes(const Backend *backend)
{
    (void)backend;
    return memory_available();
}

static bool measure_ceilings(Backend *backend, ProgramKey key, Ceilings *ceilings, Error *error)
{
    return processor_measure_ceilings(((CpuBackend *)backend)->kernels, key.threads, ceilings,
                                      error);
}

static void describe(const Backend *backend, json_t *environment)
{
    const CpuKernels *kernels = ((const CpuBackend *)backend)->kernels;
    record_set_text(environment, "cpu_kernels", processor_kernels_name(kernels).text);
    onednn_describe(environment);
}

Backend *cpu_open(Error *error)
{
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
        .take_tally = take_tally,
        .free_bytes = free_bytes,
        .measure_ceilings = measure_ceilings,
        .describe = describe,
    };
    const CpuKernels *kernels = processor_kernels(error);
    if (!kernels) {
        return NULL;
    }

    CpuBackend *cpu = NEW(CpuBackend);
    cpu->base.calls = &calls;
    cpu->kernels = kernels;
    cpu->predictions = memory_new(MAX_PREDICTIONS, sizeof(float));
    cpu_identify(&cpu->base.device);
    return &cpu->base;
}

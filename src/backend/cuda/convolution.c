#include "backend/cuda/convolution.h"

#include "base/clock.h"
#include "program/packing.h"

enum {
    MAX_TIMED_CANDIDATES = 10
};

struct Convolution {
    Convolution *next;
    int users;
    Phrase name; /* of the problem */
    EngineSearch search;
    Candidate choice;
    bool has_run;
};

/* One candidate on scratch memory. */
typedef struct {
    const Gpu *gpu;
    Descriptor plan;
    Descriptor operands;
} Execution;

Descriptor convolution_bind(ProductOperands operands, void *workspace, Error *error)
{
    int64_t ids[ROLE_COUNT] = {ROLE_INPUT, ROLE_WEIGHTS, ROLE_OUTPUT};
    void *pointers[ROLE_COUNT] = {operands.input, operands.weights, operands.output};
    Descriptor pack = NULL;
    if (CUDNN_CALL(error,
                   cudnnBackendCreateDescriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, &pack)) &&
        CUDNN_CALL(error, cudnnBackendSetAttribute(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS,
                                                   CUDNN_TYPE_INT64, ROLE_COUNT, ids)) &&
        CUDNN_CALL(error, cudnnBackendSetAttribute(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS,
                                                   CUDNN_TYPE_VOID_PTR, ROLE_COUNT, pointers)) &&
        CUDNN_CALL(error, cudnnBackendSetAttribute(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE,
                                                   CUDNN_TYPE_VOID_PTR, 1, &workspace)) &&
        CUDNN_CALL(error, cudnnBackendFinalize(pack))) {
        return pack;
    }
    convolution_unbind(pack);
    return NULL;
}

void convolution_unbind(Descriptor operands)
{
    if (operands) {
        cudnnBackendDestroyDescriptor(operands);
    }
}

static bool execute(const void *subject, Error *error)
{
    const Execution *execution = subject;
    return CUDNN_CALL(
        error, cudnnBackendExecute(execution->gpu->cudnn, execution->plan, execution->operands));
}

/* The arena is already laid out, so a substitute must make do with the same workspace. */
static bool substitute(const Gpu *gpu, Convolution *convolution, Error *error)
{
    convolution->search.error = error;
    OpReport refused = convolution->choice.report;
    for (Candidate candidate; engines_next(&convolution->search, &candidate);) {
        if (candidate.report.workspace_bytes <= refused.workspace_bytes) {
            progress_notice(&gpu->base.progress, "%s takes the place of %s, since %s",
                            candidate.report.algorithm, refused.algorithm, error->text);
            convolution->choice = candidate;
            return true;
        }
    }
    return false;
}

bool convolution_run(const Gpu *gpu, Convolution *convolution, Descriptor operands, Error *error)
{
    while (!execute(&(Execution){gpu, convolution->choice.plan, operands}, error)) {
        if (convolution->has_run || !substitute(gpu, convolution, error)) {
            return false;
        }
    }
    convolution->has_run = true;
    return true;
}

OpReport convolution_report(const Convolution *convolution)
{
    return convolution->choice.report;
}

static Phrase name_of(const ConvolutionProblem *problem)
{
    static const char *const passes[] = {"forward", "backward", "weights"};
    Window window = problem->window;
    Phrase name;
    TEXT_FORMAT(name.text, "conv %s, batch %d, %s to %s, kernel %dx%d, stride %d, padding %d, %s",
                passes[problem->pass], problem->key.batch, shape_label(problem->input).text,
                shape_label(problem->output).text, window.height, window.width, window.stride,
                window.padding, gpu_manner(problem->key).text);
    return name;
}

static bool time_candidate(const Gpu *gpu, const Candidate *candidate, ProductOperands operands,
                           float *milliseconds, Error *error)
{
    void *workspace =
        gpu_allocate(candidate->report.workspace_bytes, "timing a convolution", error);
    Execution execution = {gpu, candidate->plan,
                           workspace ? convolution_bind(operands, workspace, error) : NULL};
    bool timed =
        execution.operands && gpu_time(gpu, (Trial){execute, &execution}, milliseconds, error);
    convolution_unbind(execution.operands);
    cudaFree(workspace);
    return timed;
}

/* A candidate that does not fit or does not run is passed over. If all are, the last error stands.
 */
static bool keep_fastest(const Gpu *gpu, Convolution *convolution,
                         const ConvolutionRequest *request, const Candidate *candidates, int count,
                         ProductOperands operands, Error *error)
{
    Label activity = text_label("timing cuDNN's engines for %s", request->layer_name);
    float best = INFINITY;
    for (int i = 0; i < count; i++) {
        float milliseconds = 0;
        if (!progress_report(&gpu->base.progress, activity.text, request->share_done, error)) {
            return false;
        }
        if (time_candidate(gpu, &candidates[i], operands, &milliseconds, error) &&
            milliseconds < best) {
            best = milliseconds;
            convolution->choice = candidates[i];
        }
    }
    return isfinite(best) && gpu_finish(gpu, error);
}

static bool time_candidates(const Gpu *gpu, Convolution *convolution,
                            const ConvolutionRequest *request, const Candidate *candidates,
                            int count, Error *error)
{
    size_t bytes = 0;
    size_t offsets[ROLE_COUNT];
    for (int role = 0; role < ROLE_COUNT; role++) {
        offsets[role] = packing_take(&bytes, engines_tensor_bytes(&request->problem, (Role)role));
    }
    Label purpose = text_label("timing batch size %s", text_count(request->problem.key.batch).text);
    char *scratch = gpu_allocate_scratch(gpu, bytes, purpose.text, error);
    if (!scratch) {
        return false;
    }
    ProductOperands operands = {scratch + offsets[ROLE_INPUT], scratch + offsets[ROLE_WEIGHTS],
                                scratch + offsets[ROLE_OUTPUT]};
    bool timed = keep_fastest(gpu, convolution, request, candidates, count, operands, error);
    cudaFree(scratch);
    return timed;
}

static bool is_remembered(const json_t *tuning, const Candidate *candidate)
{
    return tuning && record_integer(tuning, "rank") == candidate->rank &&
           record_integer(tuning, "engine") == candidate->engine;
}

/* The heuristics' first candidate is the choice so far. */
static bool benchmark(const Gpu *gpu, Convolution *convolution, const ConvolutionRequest *request,
                      Error *error)
{
    double started = clock_now();
    const json_t *remembered = gpu_recall_tuning(gpu, convolution->name.text);
    Candidate candidates[MAX_TIMED_CANDIDATES] = {convolution->choice};
    int count = 0;
    do {
        if (is_remembered(remembered, &candidates[count])) {
            convolution->choice = candidates[count];
            return true;
        }
    } while (++count < MAX_TIMED_CANDIDATES &&
             engines_next(&convolution->search, &candidates[count]));

    if (convolution->search.failed ||
        !time_candidates(gpu, convolution, request, candidates, count, error)) {
        return false;
    }
    json_t *tuning = json_object();
    record_set_integer(tuning, "rank", convolution->choice.rank);
    record_set_integer(tuning, "engine", convolution->choice.engine);
    gpu_keep_tuning(gpu, convolution->name.text, tuning);
    *request->tuning_seconds += clock_now() - started;
    return true;
}

static bool choose(const Gpu *gpu, Convolution *convolution, const ConvolutionRequest *request,
                   Error *error)
{
    engines_open(&convolution->search, gpu, &request->problem, error);
    if (!engines_next(&convolution->search, &convolution->choice)) {
        return !convolution->search.failed &&
               error_input(error,
                           "cuDNN has no engine for %s; try another precision, mode or batch size",
                           convolution->name.text);
    }
    return request->problem.key.mode != MODE_BENCHMARK ||
           benchmark(gpu, convolution, request, error);
}

Convolution *convolution_acquire(Gpu *gpu, const ConvolutionRequest *request, Error *error)
{
    Phrase name = name_of(&request->problem);
    for (Convolution *known = gpu->convolutions; known; known = known->next) {
        if (text_equal(known->name.text, name.text)) {
            known->users++;
            return known;
        }
    }

    Convolution *convolution = NEW(Convolution);
    convolution->name = name;
    if (!choose(gpu, convolution, request, error)) {
        engines_close(&convolution->search);
        free(convolution);
        return NULL;
    }
    convolution->users = 1;
    convolution->next = gpu->convolutions;
    gpu->convolutions = convolution;
    return convolution;
}

void convolution_release(Gpu *gpu, Convolution *convolution)
{
    if (!convolution || --convolution->users > 0) {
        return;
    }
    Convolution **link = &gpu->convolutions;
    while (*link != convolution) {
        link = &(*link)->next;
    }
    *link = convolution->next;
    engines_close(&convolution->search);
    free(convolution);
}

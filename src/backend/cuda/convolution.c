#include "backend/cuda/convolution.h"

#include "program/arena.h"

enum {
    MAX_TIMED_CANDIDATES = 10
};

struct Convolution {
    Convolution *next;
    int users;
    Label preferred;
    EngineSearch search;
    Candidate choice;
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
    return engines_bind(ROLE_COUNT, ids, pointers, workspace, error);
}

static bool execute(const void *subject, Error *error)
{
    const Execution *execution = subject;
    return CUDNN_CALL(
        error, cudnnBackendExecute(execution->gpu->cudnn, execution->plan, execution->operands));
}

bool convolution_run(const Gpu *gpu, const Convolution *convolution, Descriptor operands,
                     Error *error)
{
    return execute(&(Execution){gpu, convolution->choice.plan, operands}, error);
}

NodeReport convolution_report(const Convolution *convolution)
{
    return convolution->choice.report;
}

/* One engine comes in many configurations. */
static Label full_name(const Candidate *candidate)
{
    return text_label("%s/%d", candidate->report.engine, candidate->report.variant);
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
    engines_unbind(execution.operands);
    cudaFree(workspace);
    return timed;
}

/* The first candidate is the one in use. Any other that does not fit or run is passed over. */
static bool find_fastest(const Gpu *gpu, EngineSearch *search, ProductOperands operands,
                         Nominee *nominee)
{
    float present = INFINITY;
    Candidate candidate;
    for (int i = 0; i < MAX_TIMED_CANDIDATES && engines_next(search, &candidate); i++) {
        float milliseconds = 0;
        if (!time_candidate(gpu, &candidate, operands, &milliseconds, search->error)) {
            gpu_note_failure(gpu, search->problem.name, candidate.report.engine);
            if (*gpu->is_lost || i == 0) {
                return !*gpu->is_lost;
            }
            continue;
        }
        present = i == 0 ? milliseconds : present;
        double saved = 1e-3 * (present - milliseconds);
        if (saved > nominee->seconds_saved) {
            *nominee = (Nominee){full_name(&candidate), saved};
        }
    }
    return !search->failed;
}

bool convolution_nominate(const Gpu *gpu, const Convolution *convolution, Nominee *nominee,
                          Error *error)
{
    const ConvolutionProblem *problem = &convolution->search.problem;
    size_t bytes = 0;
    size_t offsets[ROLE_COUNT];
    for (int role = 0; role < ROLE_COUNT; role++) {
        offsets[role] = arena_take(&bytes, engines_tensor_bytes(problem, (Role)role));
    }
    Label purpose = text_label("timing batch size %s", text_count(problem->key.batch).text);
    char *scratch = gpu_allocate_scratch(gpu, bytes, purpose.text, error);
    if (!scratch) {
        return false;
    }
    ProductOperands operands = {scratch + offsets[ROLE_INPUT], scratch + offsets[ROLE_WEIGHTS],
                                scratch + offsets[ROLE_OUTPUT]};
    EngineSearch search;
    engines_open(&search, gpu, problem, error);
    bool timed = find_fastest(gpu, &search, operands, nominee);
    engines_close(&search);
    cudaFree(scratch);
    return timed;
}

static bool choose(const Gpu *gpu, Convolution *convolution, const ConvolutionProblem *problem,
                   Error *error)
{
    EngineSearch *search = &convolution->search;
    engines_open(search, gpu, problem, error);
    if (!engines_next(search, &convolution->choice)) {
        return !search->failed &&
               error_input(
                   error,
                   "cuDNN has no engine for %s in %s mode%s; try another precision, mode or "
                   "batch size",
                   problem->name.text, mode_names[problem->key.mode],
                   *search->first_barred.text ? " but those " LEFT_OUT_AS_FAULTY : "");
    }
    const char *preferred = convolution->preferred.text;
    Candidate candidate;
    for (int i = 1; *preferred && i < MAX_TIMED_CANDIDATES && engines_next(search, &candidate);
         i++) {
        if (text_equal(full_name(&candidate).text, preferred)) {
            convolution->choice = candidate;
            break;
        }
    }
    return !search->failed;
}

static bool serves(const Convolution *known, const ConvolutionProblem *problem,
                   const char *preferred)
{
    const ConvolutionProblem *solved = &known->search.problem;
    return text_equal(solved->name.text, problem->name.text) &&
           (solved->key.mode == MODE_DETERMINISTIC) == (problem->key.mode == MODE_DETERMINISTIC) &&
           text_equal(known->preferred.text, preferred) &&
           !rulings_hold(problem->barred, problem->name.text, known->choice.report.engine);
}

Convolution *convolution_acquire(ConvolutionCache *cache, const Gpu *gpu,
                                 const ConvolutionProblem *problem, const char *preferred,
                                 Error *error)
{
    for (Convolution *known = cache->first; known; known = known->next) {
        if (serves(known, problem, preferred)) {
            known->users++;
            return known;
        }
    }

    Convolution *convolution = NEW(Convolution);
    TEXT_COPY(convolution->preferred.text, preferred);
    if (!choose(gpu, convolution, problem, error)) {
        engines_close(&convolution->search);
        free(convolution);
        return NULL;
    }
    convolution->users = 1;
    convolution->next = cache->first;
    cache->first = convolution;
    return convolution;
}

void convolution_release(ConvolutionCache *cache, Convolution *convolution)
{
    if (!convolution || --convolution->users > 0) {
        return;
    }
    Convolution **link = &cache->first;
    while (*link != convolution) {
        link = &(*link)->next;
    }
    *link = convolution->next;
    engines_close(&convolution->search);
    free(convolution);
}

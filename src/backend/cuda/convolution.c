#include "backend/cuda/convolution.h"

#include "program/arena.h"

#define PLANAR_ENGINE "conv-nchw"

enum {
    MAX_TIMED_CANDIDATES = 10,
    MAX_TIMED_PLANAR_CANDIDATES = 4,
    /* Winograd's method saves more than half of the arithmetic, and no card does more than about 60
     * operations in fp32 while it moves a byte. */
    LEAST_FLOPS_PER_COPIED_BYTE = 128,
};

/* A candidate, with all that it needs to run. */
typedef struct {
    ConvolutionProblem problem;
    Candidate candidate;
    Planes planes;
} Choice;

struct Convolution {
    Convolution *next;
    int users;
    Label preferred;
    EngineSearch search;
    Choice choice;
    bool passed_over_planes; /* since they are barred */
};

static bool next_choice(EngineSearch *search, Choice *choice)
{
    *choice = (Choice){.problem = search->problem};
    if (!engines_next(search, &choice->candidate)) {
        return false;
    }
    choice->planes = planes_plan(&choice->problem, choice->candidate.report.workspace_bytes);
    return true;
}

static size_t all_tensor_bytes(const ConvolutionProblem *problem)
{
    size_t bytes = 0;
    for (Role role = 0; role < ROLE_COUNT; role++) {
        bytes += engines_tensor_bytes(problem, role);
    }
    return bytes;
}

/* All that run in NCHW are one engine, since the copies may be at fault. */
static NodeReport report_of(const Choice *choice)
{
    NodeReport report = choice->candidate.report;
    if (choice->problem.is_planar) {
        TEXT_APPEND(report.algorithm, ", in NCHW");
        TEXT_COPY(report.engine, PLANAR_ENGINE);
        report.workspace_bytes = choice->planes.workspace_bytes;
        report.moved_bytes =
            (double)(all_tensor_bytes(&choice->problem) + choice->planes.moved_bytes);
    }
    return report;
}

NodeReport convolution_report(const Convolution *convolution)
{
    NodeReport report = report_of(&convolution->choice);
    if (convolution->passed_over_planes) {
        TEXT_COPY(report.passed_over, PLANAR_ENGINE);
    }
    return report;
}

/* One engine comes in many configurations. */
static Label full_name(const Choice *choice)
{
    NodeReport report = report_of(choice);
    return text_label("%s/%d", report.engine, report.variant);
}

/* Tensor cores want NHWC. */
static bool may_be_planar(const ConvolutionProblem *problem)
{
    return problem->key.precision == PRECISION_FP32;
}

static bool bars_planes(const ConvolutionProblem *problem)
{
    return rulings_hold(problem->barred, problem->name.text, PLANAR_ENGINE);
}

static ConvolutionProblem in_layout(const ConvolutionProblem *problem, bool is_planar)
{
    ConvolutionProblem changed = *problem;
    changed.is_planar = is_planar;
    return changed;
}

static int most_candidates(const ConvolutionProblem *problem)
{
    return problem->is_planar ? MAX_TIMED_PLANAR_CANDIDATES : MAX_TIMED_CANDIDATES;
}

/* ---- Running ---- */

typedef struct {
    const Gpu *gpu;
    Queue queue;
    const Choice *choice;
    const BoundOperands *operands;
} Execution;

static bool bind(const Choice *choice, ProductOperands operands, void *workspace,
                 BoundOperands *bound, Error *error)
{
    bound->stored = (StoredTensors){{operands.input, operands.weights, operands.output}, workspace};
    int64_t ids[ROLE_COUNT];
    void *pointers[ROLE_COUNT];
    for (Role role = 0; role < ROLE_COUNT; role++) {
        ids[role] = role;
        pointers[role] = planes_address(&choice->planes, &bound->stored, role);
    }
    bound->pack = engines_bind(ROLE_COUNT, ids, pointers, workspace, error);
    return bound->pack != NULL;
}

bool convolution_bind(const Convolution *convolution, ProductOperands operands, void *workspace,
                      BoundOperands *bound, Error *error)
{
    return bind(&convolution->choice, operands, workspace, bound, error);
}

static bool execute(const void *subject, Error *error)
{
    const Execution *execution = subject;
    const Choice *choice = execution->choice;
    const StoredTensors *stored = &execution->operands->stored;
    return planes_copy_in(execution->queue, &choice->problem, &choice->planes, stored, error) &&
           CUDNN_CALL(error, cudnnBackendExecute(execution->gpu->cudnn, choice->candidate.plan,
                                                 execution->operands->pack)) &&
           planes_copy_out(execution->queue, &choice->problem, &choice->planes, stored, error);
}

bool convolution_run(const Gpu *gpu, Queue queue, const Convolution *convolution,
                     const BoundOperands *operands, Error *error)
{
    return execute(&(Execution){gpu, queue, &convolution->choice, operands}, error);
}

/* ---- Benchmark mode ---- */

typedef struct {
    const Gpu *gpu;
    const Choice *present;
    ProductOperands scratch;
    float present_milliseconds;
    Nominee *nominee;
    Error *error;
} Race;

static bool time_choice(const Race *race, const Choice *choice, float *milliseconds)
{
    const Gpu *gpu = race->gpu;
    NodeReport report = report_of(choice);
    void *workspace = gpu_allocate(report.workspace_bytes, "timing a convolution", race->error);
    BoundOperands operands = {0};
    Execution execution = {gpu, {.stream = gpu->stream}, choice, &operands};
    bool timed = workspace && bind(choice, race->scratch, workspace, &operands, race->error) &&
                 gpu_time(gpu, (Trial){execute, &execution}, milliseconds, race->error);
    engines_unbind(operands.pack);
    cudaFree(workspace);
    if (!timed) {
        gpu_note_failure(gpu, choice->problem.name, report.engine);
    }
    return timed;
}

/* Any that does not fit or run is passed over. */
static bool race_layout(const Race *race, bool is_planar)
{
    ConvolutionProblem problem = in_layout(&race->present->problem, is_planar);
    EngineSearch search;
    engines_open(&search, race->gpu, &problem, race->error);
    Choice choice;
    for (int i = 0;
         i < most_candidates(&problem) && !*race->gpu->is_lost && next_choice(&search, &choice);
         i++) {
        float milliseconds = 0;
        if (text_equal(full_name(&choice).text, full_name(race->present).text) ||
            !time_choice(race, &choice, &milliseconds)) {
            continue;
        }
        double saved = 1e-3 * (race->present_milliseconds - milliseconds);
        if (saved > race->nominee->seconds_saved) {
            *race->nominee = (Nominee){full_name(&choice), saved};
        }
    }
    bool raced = !search.failed && !*race->gpu->is_lost;
    engines_close(&search);
    return raced;
}

static bool find_fastest(Race *race)
{
    if (!time_choice(race, race->present, &race->present_milliseconds)) {
        return !*race->gpu->is_lost;
    }
    const ConvolutionProblem *problem = &race->present->problem;
    return race_layout(race, false) &&
           (!may_be_planar(problem) || bars_planes(problem) || race_layout(race, true));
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
    bool timed =
        find_fastest(&(Race){gpu, &convolution->choice, operands, .nominee = nominee, error});
    cudaFree(scratch);
    return timed;
}

/* ---- Choosing ---- */

/* Moves on from the first choice to the preferred one, if that comes soon after it. */
static bool seek_preferred(EngineSearch *search, const char *preferred, Choice *choice)
{
    Choice next = *choice;
    for (int i = 1; !text_equal(full_name(&next).text, preferred); i++) {
        if (i == most_candidates(&search->problem) || !next_choice(search, &next)) {
            return false;
        }
    }
    *choice = next;
    return true;
}

/* Whether the copies cost little beside what Winograd's method would save. */
static bool is_worth_copying(const ConvolutionProblem *planar)
{
    Images filters = engines_images(planar, ROLE_WEIGHTS);
    double flops = 2.0 * planar->key.batch * (double)shape_size(planar->output) *
                   (double)shape_size(filters.shape);
    Window window = planar->window;
    return window_taps(window) > 1 && window.down.stride == 1 && window.across.stride == 1 &&
           flops >= LEAST_FLOPS_PER_COPIED_BYTE * (double)planes_plan(planar, 0).moved_bytes;
}

/* Takes NCHW if it is preferred, or if only there cuDNN's first choice is Winograd's method. */
static bool consider_planes(Convolution *convolution, bool is_preferred)
{
    EngineSearch *usual = &convolution->search;
    ConvolutionProblem problem = in_layout(&usual->problem, true);
    if (!may_be_planar(&problem) || (!is_preferred && (convolution->choice.candidate.is_winograd ||
                                                       !is_worth_copying(&problem)))) {
        return true;
    }
    EngineSearch search;
    engines_open(&search, usual->gpu, &problem, usual->error);
    Choice choice;
    bool wins = next_choice(&search, &choice) &&
                (is_preferred ? seek_preferred(&search, convolution->preferred.text, &choice)
                              : choice.candidate.is_winograd);
    bool failed = search.failed;
    convolution->passed_over_planes = wins && bars_planes(&problem);
    if (wins && !bars_planes(&problem)) {
        engines_close(usual);
        *usual = search;
        convolution->choice = choice;
    } else {
        engines_close(&search);
    }
    return !failed;
}

static bool choose(const Gpu *gpu, Convolution *convolution, const ConvolutionProblem *problem,
                   Error *error)
{
    EngineSearch *search = &convolution->search;
    engines_open(search, gpu, problem, error);
    if (!next_choice(search, &convolution->choice)) {
        return !search->failed &&
               error_input(
                   error,
                   "cuDNN has no engine for %s in %s mode%s; try another precision, mode or "
                   "batch size",
                   problem->name.text, mode_names[problem->key.mode],
                   *search->first_barred.text ? " but those " LEFT_OUT_AS_FAULTY : "");
    }
    const char *preferred = convolution->preferred.text;
    if (!*preferred || text_starts_with(preferred, PLANAR_ENGINE)) {
        return consider_planes(convolution, *preferred);
    }
    return seek_preferred(search, preferred, &convolution->choice) || !search->failed;
}

static bool serves(const Convolution *known, const ConvolutionProblem *problem,
                   const char *preferred)
{
    const ConvolutionProblem *solved = &known->search.problem;
    return text_equal(solved->name.text, problem->name.text) &&
           (solved->key.mode == MODE_DETERMINISTIC) == (problem->key.mode == MODE_DETERMINISTIC) &&
           text_equal(known->preferred.text, preferred) &&
           !rulings_hold(problem->barred, problem->name.text,
                         known->choice.candidate.report.engine) &&
           !(solved->is_planar && bars_planes(problem));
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

/* Runs a chain: pack the weights, pass every tile through every stage, add up the threads' sums. */
#include "backend/cpu/chain.h"

#include "base/clock.h"

#include <stdatomic.h>
#include <string.h>

typedef struct {
    const Step *step;
    const Chain *chain;
    char *workspace;
    Share share;
    double lap_started; /* when profiling */
} Worker;

static char *local_memory(const Worker *worker, int thread)
{
    return worker->workspace + worker->chain->shared_bytes +
           (size_t)thread * worker->chain->local_bytes;
}

/* The first thread's times stand for all. */
static void end_lap(Worker *worker, const Stage *stage)
{
    if (worker->step->profile && worker->share.index == 0) {
        double now = clock_now();
        if (stage) {
            stage->report->milliseconds += (float)((now - worker->lap_started) * 1000);
        }
        worker->lap_started = now;
    }
}

/* A small layer has work for only a few threads, so each stage gives it to different ones. */
static Share share_at(const Worker *worker, int stage)
{
    return (Share){(worker->share.index + stage) % worker->share.count, worker->share.count};
}

static void pack_weights(Worker *worker)
{
    for (int i = 0; i < worker->chain->stage_count; i++) {
        const Stage *stage = &worker->chain->stages[i];
        if (stage->calls->pack) {
            float *packed = (float *)(worker->workspace + stage->packed_offset);
            stage->calls->pack(stage, worker->step, packed, share_at(worker, i));
            end_lap(worker, stage);
        }
    }
}

static void run_tiles(Worker *worker, atomic_int *next_tile)
{
    const Chain *chain = worker->chain;
    char *local = local_memory(worker, worker->share.index);
    Tile tile = {worker->step,
                 .cuts = chain->cuts,
                 .offsets = chain->tile_offsets,
                 .workspace = worker->workspace,
                 .local = local,
                 .scratch = (float *)(local + chain->scratch_offset),
                 .loss = (LossSums *)local};
    int64_t batch = chain->samples;

    for (int64_t index = worker->share.index; index * chain->tile < batch;) {
        tile.samples = (Range){index * chain->tile, smaller((index + 1) * chain->tile, batch)};
        for (int i = 0; i < chain->stage_count; i++) {
            chain->stages[i].calls->run(&chain->stages[i], &tile);
            end_lap(worker, &chain->stages[i]);
        }
        index = worker->share.count +
                (chain->claims_tiles ? atomic_fetch_add_explicit(next_tile, 1, memory_order_relaxed)
                                     : index);
    }
}

/* Adds every other thread's gradient sums to the first's, always in the same order. */
static void merge_sums(const Worker *worker)
{
    const size_t start = BUFFER_ALIGNMENT; /* past the LossSums */
    int64_t floats = (int64_t)((worker->chain->zeroed_bytes - start) / sizeof(float));
    Range mine = share_of(worker->share, floats, 64);
    float *total = (float *)(local_memory(worker, 0) + start) + mine.begin;
    int workers = chain_workers(worker->chain, worker->share.count);
    for (int thread = 1; thread < workers; thread++) {
        const float *sums = (const float *)(local_memory(worker, thread) + start) + mine.begin;
        worker->step->kernels->elementwise->add(total, sums, total, mine.end - mine.begin);
    }
}

static void write_gradients(Worker *worker)
{
    for (int i = 0; i < worker->chain->stage_count; i++) {
        const Stage *stage = &worker->chain->stages[i];
        if (stage->needs.sum_floats == 0) {
            continue;
        }
        const float *sums = (const float *)(local_memory(worker, 0) + stage->sums_offset);
        stage->calls->finish(stage, worker->step, sums, share_at(worker, i));
        end_lap(worker, stage);
    }
}

static void work(Worker *worker, atomic_int *next_tile)
{
    const Chain *chain = worker->chain;
    bool has_tiles = (int64_t)worker->share.index * chain->tile < chain->samples;
    end_lap(worker, NULL);
    if (has_tiles) {
        memset(local_memory(worker, worker->share.index), 0, chain->zeroed_bytes);
    }
    if (chain->shared_bytes > 0) {
        pack_weights(worker);
#pragma omp barrier
    }

    end_lap(worker, NULL);
    if (has_tiles) {
        run_tiles(worker, next_tile);
    }

    if (chain->zeroed_bytes > BUFFER_ALIGNMENT) {
#pragma omp barrier
        merge_sums(worker);
#pragma omp barrier
        end_lap(worker, NULL);
        write_gradients(worker);
    }
}

bool chain_run(Step *step, const Region *region)
{
    const Chain *chain = region->plan;
    Worker team = {.step = step, .chain = chain, .workspace = step_workspace(step, region, 0)};
    _Alignas(64) atomic_int next_tile = 0;
    int threads = 1;

#pragma omp parallel num_threads(step_threads(step, region))
    {
        Worker worker = {step, chain, team.workspace, .share = processor_join()};
        if (worker.share.index == 0) {
            threads = worker.share.count;
        }
        work(&worker, &next_tile);
    }

    for (int thread = 0; thread < chain_workers(chain, threads); thread++) {
        const LossSums *sums = (const LossSums *)local_memory(&team, thread);
        step->sums.loss += sums->loss;
        step->sums.metric += sums->metric;
    }
    return true;
}

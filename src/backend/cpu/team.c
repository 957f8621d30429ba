#include "backend/cpu/team.h"

#include <omp.h>

/* Work is counted in floating-point operations, with a byte moved costing about this many. */
#define WORK_PER_BYTE 4.0

/* Less work than this for each thread does not repay waking it and waiting for it. */
#define PROGRAM_WORK_PER_THREAD 8e6
#define REGION_WORK_PER_THREAD 3e5

#define LEAST_BUSY_SHARE 0.85

static double work_of(const Program *program, const Node *nodes, int count)
{
    double work = 0;
    for (const Node *node = nodes; node < nodes + count; node++) {
        work += program_flops(program, node) + WORK_PER_BYTE * program_bytes(program, node);
    }
    return work;
}

int team_for_program(const Program *program)
{
    const Graph *graph = program->graph;
    double worth = work_of(program, graph->nodes, graph->node_count) / PROGRAM_WORK_PER_THREAD;
    return (int)fmax(1, fmin(worth, fmin(program->key.threads, omp_get_thread_limit())));
}

int team_for_region(const Program *program, const Region *region)
{
    double work = work_of(program, region->nodes, region->count);
    /* Replicas must sum a gradient's norm in one order, whatever their shares of the batch. */
    bool is_replicated = program->key.ranks > 0 && region->nodes->op->role == ROLE_OPTIMIZER;
    int threads = is_replicated ? program->key.threads : program->threads;
    return work >= REGION_WORK_PER_THREAD * fmin(threads, 4) ? threads : 1;
}

bool team_divides_batch(const Program *program)
{
    int batch = program->key.batch;
    return batch > 1 && batch >= LEAST_BUSY_SHARE * (double)round_up(batch, program->threads);
}

bool team_needs_rows(const Program *program)
{
    return program->threads > larger(program->key.batch, SMALL_TEAM);
}

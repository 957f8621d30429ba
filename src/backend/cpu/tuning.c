/* Benchmark mode: times each candidate for a product as a one-op program on scratch buffers. The
 * only state it touches is the gradients, which every step writes before it reads them. */
#include "backend/cpu/internal.h"

#include "base/clock.h"

#include <string.h>

enum {
    MIN_TRIALS = 3,
    MAX_TRIALS = 30
};

#define SECONDS_PER_CANDIDATE 0.01

/* The default stays unless another wins by more than the noise, and more than fusion is worth. */
#define REQUIRED_GAIN 0.93

static Phrase tuning_key(const CpuBackend *cpu, const Program *program, const Op *op)
{
    Product product = product_of(program, op);
    Phrase key;
    TEXT_FORMAT(key.text,
                "%s threads=%d precision=%d pass=%d batch=%d %s>%s kernel=%d stride=%d padding=%d",
                cpu->kernels->name, plan_team(program), program->key.precision, op->pass,
                program->key.batch, shape_label(product.input).text,
                shape_label(product.output).text, product.window.height, product.window.stride,
                product.window.padding);
    return key;
}

static Program isolate(const Program *program, const Op *op)
{
    Program trial = {.model = program->model, .key = program->key, .storage = program->storage};
    trial.key.threads = plan_team(program);
    Op *copy = APPEND(trial.ops, trial.op_count);
    *copy = *op;
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        const Buffer *buffer = op_buffer(program, op, (Slot)slot);
        if (buffer) {
            copy->buffers[slot] = trial.buffer_count;
            *APPEND(trial.buffers, trial.buffer_count) =
                (Buffer){.shape = buffer->shape,
                         .stride = buffer->stride,
                         .sample_bytes = buffer->sample_bytes};
        }
    }
    return trial;
}

static double best_time(CpuBackend *cpu, Program *trial, Block arena, double to_beat)
{
    Error ignored;
    Step step = {.cpu = cpu, .program = trial, .arena = arena.data, .error = &ignored};
    memset(arena.data, 0, arena.bytes);

    double best = INFINITY;
    double began = clock_now();
    for (int i = 0;
         i < MIN_TRIALS || (i < MAX_TRIALS && clock_now() - began < SECONDS_PER_CANDIDATE); i++) {
        double started = clock_now();
        if (!cpu_run_regions(&step)) {
            return INFINITY;
        }
        best = fmin(best, clock_now() - started);
        if (best > (i == 0 ? 4 : 1.5) * to_beat) {
            break;
        }
    }
    return best;
}

/* Infinite for a candidate that does not exist or does not fit. */
static double time_candidate(CpuBackend *cpu, const Program *program, const Op *op, Choice choice,
                             double to_beat)
{
    Program trial = isolate(program, op);
    Error ignored;
    bool planned = true;
    if (choice.method == METHOD_TILES) {
        chain_plan(cpu, &trial, 0, &choice);
    } else {
        planned = product_plan(cpu, &trial, 0, choice, &ignored);
    }

    double seconds = INFINITY;
    if (planned) {
        program_plan_memory(&trial);
        Block arena;
        if (block_allocate(&arena, trial.arena_bytes, "timing", &ignored)) {
            seconds = best_time(cpu, &trial, arena, to_beat);
            block_free(&arena);
        }
    }
    cpu_release(&cpu->base, &trial);
    program_free(&trial);
    return seconds;
}

bool tuning_choose(CpuBackend *cpu, Program *program, const Op *op, Choice *choice, Error *error)
{
    Choice candidates[MAX_CHOICES];
    int count = choice_candidates(cpu, program, op, candidates);
    Phrase key = tuning_key(cpu, program, op);
    const char *known = record_text(cpu->workload->tunings, key.text);
    for (int i = 0; i < count; i++) {
        if (text_equal(choice_name(candidates[i]).text, known)) {
            *choice = candidates[i];
            return true;
        }
    }

    double share = (double)(op - program->ops) / program->op_count;
    if (!progress_report(&cpu->base.progress, "timing algorithms", share, error)) {
        return false;
    }
    double started = clock_now();
    Label usual = choice_name(*choice);
    double to_beat = REQUIRED_GAIN * time_candidate(cpu, program, op, *choice, INFINITY);
    for (int i = 0; i < count; i++) {
        if (text_equal(choice_name(candidates[i]).text, usual.text)) {
            continue;
        }
        double seconds = time_candidate(cpu, program, op, candidates[i], to_beat);
        if (seconds < to_beat) {
            to_beat = seconds;
            *choice = candidates[i];
        }
    }
    record_set_text(cpu->workload->tunings, key.text, choice_name(*choice).text);
    program->tuning_seconds += clock_now() - started;
    return true;
}

/* Forms a chain, and sizes its tiles and its memory. */
#include "backend/cpu/chain.h"

#include "backend/cpu/team.h"

enum {
    TILE_BYTES = 256 * 1024, /* a tile's values, to leave room for the weights in cache */
    MAX_TILE_SAMPLES = 96,
    LINE_BYTES = 64,
    MANY_TILES = 8, /* for each thread: with so many, it matters little if some have one more */
};

int64_t chain_cuts(const Planning *planning, int first)
{
    Match match = planning->matches[first];
    if (!match.rule->stage->takes_rows || !team_needs_rows(planning->program)) {
        return 1;
    }
    const Node *nodes = &planning->program->graph->nodes[first];
    int64_t rows = shape_rows(nodes->inputs[0]->shape);
    for (int index = 0; index < match.length * NODE_VALUES; index++) {
        const Value *value = node_value(&nodes[index / NODE_VALUES], index % NODE_VALUES);
        if (value && value_has_batch(value) && value->type.scalar != SCALAR_OPAQUE &&
            shape_rows(value->shape) != rows) {
            return 1;
        }
    }
    return rows;
}

static void add_stages(const Planning *planning, const Region *region)
{
    Chain *chain = region->plan;
    for (int i = 0; i < region->count; i += planning->matches[region->first + i].length) {
        Match match = planning->matches[region->first + i];
        Stage *stage = APPEND(chain->stages, chain->stage_count);
        *stage = (Stage){match.rule->stage, &region->nodes[i], match.length,
                         .report = &region->reports[i], .cuts = chain->cuts};
        stage->report->joined = false;
        if (stage->calls->plan) {
            stage->calls->plan(planning, stage);
        }
    }
}

/* Counts through a stage's values, up to its length times NODE_VALUES. NULL for those that are in
 * no memory, since they pass from one of its nodes to the next. */
static const Value *stage_value(const Program *program, const Stage *stage, int index)
{
    const Value *value = node_value(&stage->node[index / NODE_VALUES], index % NODE_VALUES);
    Region own = {.first = program_index(program, stage->node), .count = stage->length};
    return value && !region_encloses(program, &own, value) ? value : NULL;
}

static size_t sample_bytes_of(const Program *program, const Chain *chain, const Value *value)
{
    return program_value_size(program, value).per_sample / (size_t)chain->cuts;
}

/* Places the values that stay inside the chain, for tiles of this many samples. Returns the bytes
 * that they take. */
static size_t place_values(const Planning *planning, const Region *region, int tile, size_t start)
{
    const Program *program = planning->program;
    const Chain *chain = region->plan;
    int count = program->graph->value_count;
    Allocation *pieces = memory_new((size_t)count, sizeof *pieces);
    for (int i = 0; i < chain->stage_count; i++) {
        for (int index = 0; index < chain->stages[i].length * NODE_VALUES; index++) {
            const Value *value = stage_value(program, &chain->stages[i], index);
            if (value && region_encloses(program, region, value)) {
                Allocation *piece = &pieces[program_buffer(program, value)->home];
                piece->first = piece->bytes ? piece->first : i;
                piece->last = i;
                piece->bytes = (size_t)tile * sample_bytes_of(program, chain, value);
            }
        }
    }

    size_t bytes = arena_place(pieces, count, LINE_BYTES);
    for (int id = 0; id < count; id++) {
        if (pieces[id].bytes > 0) {
            planning->tile_offsets[id] = start + pieces[id].offset;
        }
    }
    free(pieces);
    return bytes;
}

static int choose_tile(const Planning *planning, const Region *region)
{
    const Program *program = planning->program;
    const Chain *chain = region->plan;
    int64_t sample_bytes =
        (int64_t)place_values(planning, region, MAX_TILE_SAMPLES, 0) / MAX_TILE_SAMPLES;
    int64_t needed = 1;
    for (const Stage *stage = chain->stages; stage < chain->stages + chain->stage_count; stage++) {
        for (int index = 0; index < stage->length * NODE_VALUES; index++) {
            const Value *value = stage_value(program, stage, index);
            size_t bytes = value ? sample_bytes_of(program, chain, value) : 1;
            sample_bytes = larger(sample_bytes, (int64_t)bytes);
        }
        needed = larger(needed, stage->least_samples);
    }
    int64_t most = clamped(TILE_BYTES / larger(sample_bytes, 1), needed, MAX_TILE_SAMPLES);

    /* As many tiles for each thread, all of about one size. */
    int64_t batch = chain->samples;
    int64_t tile = divide_up(batch, round_up(divide_up(batch, most), chain->plan.threads));
    bool many_tiles = batch >= MANY_TILES * larger(chain->plan.threads, SMALL_TEAM) * tile;
    return (int)(many_tiles && tile > TILE_GRAIN ? round_up(tile, TILE_GRAIN) : tile);
}

static void lay_out_memory(const Planning *planning, Region *region)
{
    Chain *chain = region->plan;
    size_t scratch_floats = 0;
    size_t workers = (size_t)chain_workers(chain, chain->plan.threads);
    arena_take(&chain->local_bytes, sizeof(LossSums));

    for (Stage *stage = chain->stages; stage < chain->stages + chain->stage_count; stage++) {
        if (!stage->calls->needs) {
            continue;
        }
        ProductNeeds needs = stage->needs = stage->calls->needs(stage, chain->tile);
        stage->packed_offset =
            arena_take(&chain->shared_bytes, needs.packed_floats * sizeof(float));
        stage->sums_offset = arena_take(&chain->local_bytes, needs.sum_floats * sizeof(float));
        scratch_floats = (size_t)larger((int64_t)scratch_floats, (int64_t)needs.scratch_floats);

        size_t each_thread = needs.scratch_floats + needs.sum_floats;
        stage->report->workspace_bytes =
            (needs.packed_floats + workers * each_thread) * sizeof(float);
        stage->report->nondeterministic = chain->claims_tiles && needs.sum_floats > 0;
    }

    chain->zeroed_bytes = chain->local_bytes;
    arena_take(&chain->local_bytes,
               place_values(planning, region, chain->tile, chain->local_bytes));
    chain->scratch_offset = arena_take(&chain->local_bytes, scratch_floats * sizeof(float));

    /* Whole pages for each thread, or one's prefetcher would steal the other's lines. */
    chain->local_bytes = (size_t)round_up((int64_t)chain->local_bytes + 4096, 4096);
    region->workspace_bytes = chain->shared_bytes + workers * chain->local_bytes;
}

static bool plan(const Planning *planning, Region *region)
{
    const ProgramKey *key = &planning->program->key;
    Chain *chain = region->plan;
    chain->cuts = chain_cuts(planning, region->first);
    chain->samples = key->batch * chain->cuts;
    chain->plan.threads = chain->samples == 1 ? 1 : chain->plan.threads;
    chain->tile_offsets = planning->tile_offsets;

    add_stages(planning, region);
    chain->tile = choose_tile(planning, region);
    chain->claims_tiles = key->mode != MODE_DETERMINISTIC && chain->plan.threads > 1 &&
                          chain->samples > (int64_t)chain->tile * chain->plan.threads;
    lay_out_memory(planning, region);
    return true;
}

static void release(void *chain)
{
    free(((Chain *)chain)->stages);
}

const Rule cpu_chain = {
    .plan = plan, .run = chain_run, .release = release, .plan_bytes = sizeof(Chain)};

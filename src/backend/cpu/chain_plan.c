/* Forms a chain, and sizes its tiles and its memory. */
#include "backend/cpu/chain.h"

enum {
    TILE_BYTES = 256 * 1024, /* a tile's buffers, to leave room for the weights in cache */
    MAX_TILE_SAMPLES = 96,
    WEIGHTS_PER_ROW = 1024, /* rows needed to repay fetching the weights: one for this many */
    MAX_ROWS_NEEDED = 96,
    WINOGRAD_PATCH_PIXELS = 16,
};

bool chain_accepts(const Program *program, int index, const Choice *choices)
{
    if (index >= program->op_count || batchnorm_length(program, index) > 0) {
        return false;
    }
    const Op *op = &program->ops[index];
    return stage_exists_for(op->kind) &&
           (!op_is_product(op) || choices[index].method == METHOD_TILES);
}

static void add_stages(const CpuBackend *cpu, Program *program, const Region *region,
                       const Choice *choices)
{
    Chain *chain = region->plan;
    for (int i = region->first_op; i < region->first_op + region->op_count; i++) {
        Op *op = &program->ops[i];
        Stage *stage = APPEND(chain->stages, chain->stage_count);
        stage->op = op;
        stage->layer = op_layer(program, op);
        op->report.joined = false;
        for (int slot = 0; slot < SLOT_COUNT; slot++) {
            stage->places[slot].buffer = op_buffer(program, op, (Slot)slot);
        }

        if (op->kind == OP_MAXPOOL) {
            Shape output = stage->layer->output;
            int64_t places = shape_rows(output) * round_up(output.channels, cpu->kernels->lanes);
            op_buffer(program, op, SLOT_SAVED)->sample_bytes = (size_t)places * sizeof(uint16_t);
        }
        if (op_is_product(op)) {
            stage->algorithm = choices[i].algorithm;
            stage->product = product_of(program, op);
            stage->absorbs_relu = plan_absorbs_relu(program, i);
        }
        if (stage->absorbs_relu) {
            stage->places[SLOT_RESULT].buffer = op_buffer(program, op + 1, SLOT_RESULT);
            stage->places[SLOT_OUTPUT].buffer = op_buffer(program, op + 1, SLOT_OUTPUT);
            i++;
        }
    }
}

/* Places the internal buffers for tiles of this many samples, and returns the bytes they take. */
static size_t place_buffers(const Program *program, Chain *chain, int tile, size_t start)
{
    Tenancy *pieces = memory_new((size_t)program->buffer_count, sizeof *pieces);
    for (int i = 0; i < chain->stage_count; i++) {
        for (int slot = 0; slot < SLOT_COUNT; slot++) {
            const Buffer *buffer = chain->stages[i].places[slot].buffer;
            if (buffer && buffer->internal) {
                Tenancy *piece = &pieces[buffer - program->buffers];
                piece->first = piece->bytes ? piece->first : i;
                piece->last = i;
                piece->bytes = (size_t)tile * buffer->sample_bytes;
            }
        }
    }

    size_t bytes = packing_place(pieces, program->buffer_count, 64);
    for (int i = 0; i < chain->stage_count; i++) {
        for (int slot = 0; slot < SLOT_COUNT; slot++) {
            Place *place = &chain->stages[i].places[slot];
            place->local_offset =
                place->buffer ? start + pieces[place->buffer - program->buffers].offset : 0;
        }
    }
    free(pieces);
    return bytes;
}

static int64_t samples_needed(const CpuBackend *cpu, const Program *program, const Stage *stage)
{
    int64_t weights = program->model->tensors[stage->layer->first_tensor].size;
    int64_t rows = shape_rows(stage->layer->output);
    if (stage->algorithm == cpu->kernels->winograd) {
        rows = divide_up(rows, WINOGRAD_PATCH_PIXELS);
    }
    return divide_up(smaller(weights / WEIGHTS_PER_ROW, MAX_ROWS_NEEDED), rows);
}

static int choose_tile(const CpuBackend *cpu, const Program *program, Chain *chain)
{
    size_t sample_bytes = place_buffers(program, chain, MAX_TILE_SAMPLES, 0) / MAX_TILE_SAMPLES;
    int64_t needed = 1;
    for (int i = 0; i < chain->stage_count; i++) {
        const Stage *stage = &chain->stages[i];
        for (int slot = 0; slot < SLOT_COUNT; slot++) {
            const Buffer *buffer = stage->places[slot].buffer;
            sample_bytes =
                (size_t)larger((int64_t)sample_bytes, buffer ? (int64_t)buffer->sample_bytes : 1);
        }
        needed = larger(needed, stage->algorithm ? samples_needed(cpu, program, stage) : 1);
    }
    int64_t most = clamped(TILE_BYTES / larger((int64_t)sample_bytes, 1), needed, MAX_TILE_SAMPLES);

    /* As many tiles for each thread, all of about one size. */
    int64_t batch = program->key.batch;
    int64_t tile = divide_up(batch, round_up(divide_up(batch, most), chain->plan.threads));
    bool many_tiles = batch >= 16 * tile;
    return (int)(many_tiles && tile > TILE_GRAIN ? round_up(tile, TILE_GRAIN) : tile);
}

static void lay_out_memory(const Program *program, Region *region)
{
    Chain *chain = region->plan;
    size_t scratch_floats = 0;
    packing_take(&chain->local_bytes, sizeof(LossSums));

    for (int i = 0; i < chain->stage_count; i++) {
        Stage *stage = &chain->stages[i];
        if (!stage->algorithm) {
            continue;
        }
        stage->product.tile = chain->tile;
        ProductNeeds needs = stage->algorithm->needs(&stage->product);
        size_t bias_floats = needs.sum_floats ? (size_t)stage->layer->output.channels : 0;
        stage->sum_floats = needs.sum_floats;
        stage->packed_offset =
            packing_take(&chain->shared_bytes, needs.packed_floats * sizeof(float));
        stage->sums_offset =
            packing_take(&chain->local_bytes, (needs.sum_floats + bias_floats) * sizeof(float));
        scratch_floats =
            needs.scratch_floats > scratch_floats ? needs.scratch_floats : scratch_floats;

        OpReport *report = &stage->op->report;
        size_t each_thread = needs.scratch_floats + needs.sum_floats;
        report->workspace_bytes =
            (needs.packed_floats + (size_t)chain->plan.threads * each_thread) * sizeof(float);
        report->nondeterministic = chain->claims_tiles && stage->op->pass == PASS_WEIGHTS;
        TEXT_FORMAT(report->algorithm, "%s, tiles of %d", stage->algorithm->name, chain->tile);
        if (stage->absorbs_relu) {
            stage->op[1].report.joined = true;
        }
    }

    chain->zeroed_bytes = chain->local_bytes;
    packing_take(&chain->local_bytes,
                 place_buffers(program, chain, chain->tile, chain->local_bytes));
    chain->scratch_offset = packing_take(&chain->local_bytes, scratch_floats * sizeof(float));

    /* Whole pages for each thread, or one's prefetcher would steal the other's lines. */
    chain->local_bytes = (size_t)round_up((int64_t)chain->local_bytes + 4096, 4096);
    region->workspace_bytes =
        chain->shared_bytes + (size_t)chain->plan.threads * chain->local_bytes;
}

static void release(Plan *plan)
{
    free(((Chain *)plan)->stages);
}

void chain_plan(const CpuBackend *cpu, Program *program, int first, const Choice *choices)
{
    int count = 1;
    while (chain_accepts(program, first + count, choices)) {
        count++;
    }
    Region *region = plan_region(program, count, sizeof(Chain), chain_run);
    Chain *chain = region->plan;
    chain->plan.release = release;
    chain->plan.threads = program->key.batch == 1 ? 1 : chain->plan.threads;

    add_stages(cpu, program, region, choices);
    chain->tile = choose_tile(cpu, program, chain);
    chain->claims_tiles = program->key.mode != MODE_DETERMINISTIC && chain->plan.threads > 1 &&
                          program->key.batch > chain->tile * chain->plan.threads;
    lay_out_memory(program, region);
}

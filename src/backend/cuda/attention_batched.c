#include "backend/cuda/attention_batched.h"

#include "cuda/attention.h"
#include "ops/attention.h"

/* The scores of one turn, unless a single stack has more. */
#define MOST_SCORES ((int64_t)1 << 26)

/* ---- Planning ---- */

static int padded(const Context *context, int channels)
{
    return (int)round_up(channels, context->program->storage.channel_multiple);
}

static size_t piece_bytes(const Piece *piece, int64_t stacks)
{
    return (size_t)stacks * (size_t)piece->rows * (size_t)piece->stride *
           (size_t)piece->element_bytes;
}

static void add_piece(Region *region, PieceKind kind, Piece piece)
{
    BatchedPlan *plan = region->plan;
    int64_t stacks = kind >= SCORES ? plan->stacks_in_turn : plan->stacks;
    piece.offset = arena_take(&region->workspace_bytes, piece_bytes(&piece, stacks));
    plan->pieces[kind] = piece;
}

static void add_heads(const Context *context, Region *region, PieceKind kind, int rows, int width)
{
    int stride = padded(context, width);
    add_piece(region, kind,
              (Piece){0, rows, stride, stride, context->program->storage.element_bytes});
}

/* Products in fp32, and what the softmax makes of them, which lies over them if it can. */
static void add_scores(const Context *context, Region *region, PieceKind products, PieceKind result)
{
    BatchedPlan *plan = region->plan;
    int keys = region->nodes->attributes.attention.keys;
    Piece piece = {0, plan->pieces[QUERIES].rows, keys, padded(context, keys), sizeof(float)};
    add_piece(region, products, piece);
    plan->pieces[result] = plan->pieces[products];
    if (context->queue.narrow) {
        piece.element_bytes = context->program->storage.element_bytes;
        add_piece(region, result, piece);
    }
}

void batched_attention_plan(const Context *context, Region *region)
{
    BatchedPlan *plan = region->plan;
    const Node *node = region->nodes;
    const Attention *attention = &node->attributes.attention;
    int stacked = attention->queries * attention_sharers(attention);
    plan->stacks =
        attention_planes(attention, context->program->key.batch) / attention_sharers(attention);
    int64_t most = larger(MOST_SCORES / ((int64_t)stacked * padded(context, attention->keys)), 1);
    plan->stacks_in_turn = divide_up(plan->stacks, divide_up(plan->stacks, most));

    for (int part = 0; part < ATTENTION_PARTS; part++) {
        int rows = part == ATTENTION_QUERY ? stacked : attention->keys;
        add_heads(context, region, QUERIES + part, rows, attention_width(attention, part));
        if (node->pass != PASS_FORWARD && op_attention_gradient(node, part)) {
            add_heads(context, region, QUERY_GRADIENT + part, rows,
                      attention_width(attention, part));
        }
    }
    add_heads(context, region, OUTPUT, stacked, attention->value_width);
    add_scores(context, region, SCORES, SHARES);
    if (node->pass != PASS_FORWARD) {
        add_scores(context, region, SHARE_GRADIENT, SCORE_GRADIENT);
    }
    region_report(region, "cuBLAS, batched");
}

/* ---- One turn ---- */

typedef struct {
    const Context *context;
    const Region *region;
    const Piece *pieces;
    Range stacks;
} Turn;

static void *piece_address(const Turn *turn, PieceKind kind)
{
    const Piece *piece = &turn->pieces[kind];
    return context_workspace(turn->context, turn->region) + piece->offset +
           piece_bytes(piece, kind >= SCORES ? 0 : turn->stacks.begin);
}

typedef enum {
    AS_THEY_ARE,
    LEFT_TRANSPOSED,
    RIGHT_TRANSPOSED,
} Transposition;

static int64_t piece_step(const Piece *piece)
{
    return (int64_t)piece->rows * piece->stride;
}

/* A result that was not planned is not wanted. */
static bool multiply(const Turn *turn, PieceKind result, PieceKind left, PieceKind right,
                     Transposition how)
{
    const Piece *pieces = turn->pieces;
    Gemm gemm = {
        .precision = turn->context->program->key.precision,
        .rows = pieces[result].rows,
        .columns = pieces[result].columns,
        .depth = how == LEFT_TRANSPOSED ? pieces[left].rows : pieces[left].columns,
        .left = {piece_address(turn, left), pieces[left].stride, how == LEFT_TRANSPOSED},
        .right = {piece_address(turn, right), pieces[right].stride, how == RIGHT_TRANSPOSED},
        .result = piece_address(turn, result),
        .result_stride = pieces[result].stride,
        .result_is_fp32 = pieces[result].element_bytes == sizeof(float),
    };
    GemmBatch batch = {(int)(turn->stacks.end - turn->stacks.begin), piece_step(&pieces[left]),
                       piece_step(&pieces[right]), piece_step(&pieces[result])};
    return gemm.rows == 0 ||
           gpu_multiply_batch(turn->context->gpu, &gemm, batch, turn->context->error);
}

static bool take_softmax(const Turn *turn)
{
    const Context *context = turn->context;
    const Node *node = turn->region->nodes;
    int sharers = attention_sharers(&node->attributes.attention);
    AttentionScores scores = {
        .attention = node->attributes.attention,
        .planes = {turn->stacks.begin * sharers, turn->stacks.end * sharers},
        .stride = turn->pieces[SCORES].stride,
        .state = context->step_state,
        .stream = node->attributes.stream,
        .rate = attention_rate(node),
        .scores = piece_address(turn, SCORES),
        .shares = piece_address(turn, SHARES),
    };
    const Value *mask = node_operand(node, ATTENTION_MASK);
    if (mask) {
        scores.mask = context_address(context, mask);
        scores.mask_extent = context_extent(context, mask);
        scores.mask_extent.rows = value_has_batch(mask) ? (int)shape_rows(mask->shape) : 0;
        scores.mask_is_narrow = context->queue.narrow && mask->type.scalar == SCALAR_ACTIVATION;
    }
    if (node->pass != PASS_FORWARD) {
        scores.share_gradient = piece_address(turn, SHARE_GRADIENT);
        scores.score_gradient = piece_address(turn, SCORE_GRADIENT);
    }
    return CUDA_CALL(context->error, launch_attention_softmax(context->queue, &scores));
}

static bool forward_turn(const Turn *turn)
{
    return multiply(turn, SCORES, QUERIES, KEYS, RIGHT_TRANSPOSED) && take_softmax(turn) &&
           multiply(turn, OUTPUT, SHARES, VALUES, AS_THEY_ARE);
}

static bool backward_turn(const Turn *turn)
{
    return multiply(turn, SCORES, QUERIES, KEYS, RIGHT_TRANSPOSED) &&
           multiply(turn, SHARE_GRADIENT, OUTPUT, VALUES, RIGHT_TRANSPOSED) && take_softmax(turn) &&
           multiply(turn, VALUE_GRADIENT, SHARES, OUTPUT, LEFT_TRANSPOSED) &&
           multiply(turn, QUERY_GRADIENT, SCORE_GRADIENT, KEYS, AS_THEY_ARE) &&
           multiply(turn, KEY_GRADIENT, SCORE_GRADIENT, QUERIES, LEFT_TRANSPOSED);
}

/* ---- Heads in and out ---- */

static HeadTensor heads_of(const Turn *all, PieceKind kind, const Value *value)
{
    const Context *context = all->context;
    const Attention *attention = &all->region->nodes->attributes.attention;
    int part = kind == OUTPUT ? ATTENTION_QUERY : (int)kind % ATTENTION_PARTS;
    int stride = context_extent(context, value).stride;
    return (HeadTensor){
        .joined = context_address(context, value),
        .split = piece_address(all, kind),
        .groups = context->program->key.batch * attention->groups,
        .rows = attention_rows(attention, part),
        .stride = stride,
        .first_channel = kind == OUTPUT ? 0 : attention->offsets[part],
        .heads = attention_heads(attention, part),
        .width = kind == OUTPUT ? attention->value_width : attention_width(attention, part),
        .padded_width = all->pieces[kind].stride,
        .written = stride,
    };
}

/* Parts that share a gradient divide its channels: each writes up to where the next begins. */
static void divide_channels(HeadTensors *heads)
{
    const HeadTensor *end = heads->tensors + heads->count;
    for (HeadTensor *own = heads->tensors; own < end; own++) {
        int last = own->stride;
        for (const HeadTensor *other = heads->tensors; other < end; other++) {
            if (other->joined == own->joined && other->first_channel < own->first_channel) {
                own->first_written = own->first_channel;
            } else if (other->joined == own->joined && other != own) {
                last = (int)smaller(last, other->first_channel);
            }
        }
        own->written = last - own->first_written;
    }
}

static bool split_sources(const Turn *all)
{
    const Node *node = all->region->nodes;
    HeadTensors heads = {0};
    for (int part = 0; part < ATTENTION_PARTS; part++) {
        heads.tensors[heads.count++] = heads_of(all, QUERIES + part, node_operand(node, part));
    }
    if (node->pass != PASS_FORWARD) {
        heads.tensors[heads.count++] = heads_of(all, OUTPUT, node->inputs[0]);
    }
    return CUDA_CALL(all->context->error, launch_split_heads(all->context->queue, &heads));
}

static bool join_results(const Turn *all)
{
    const Node *node = all->region->nodes;
    HeadTensors heads = {0};
    if (node->pass == PASS_FORWARD) {
        heads.tensors[heads.count++] = heads_of(all, OUTPUT, node->outputs[0]);
    }
    for (int part = 0; node->pass != PASS_FORWARD && part < ATTENTION_PARTS; part++) {
        const Value *gradient = op_attention_gradient(node, part);
        if (gradient) {
            heads.tensors[heads.count++] = heads_of(all, QUERY_GRADIENT + part, gradient);
        }
    }
    divide_channels(&heads);
    return CUDA_CALL(all->context->error, launch_join_heads(all->context->queue, &heads));
}

bool batched_attention_run(const Context *context, const Region *region)
{
    const BatchedPlan *plan = region->plan;
    const Turn all = {context, region, plan->pieces, {0, plan->stacks}};
    bool going = split_sources(&all);
    for (int64_t first = 0; going && first < plan->stacks; first += plan->stacks_in_turn) {
        Turn turn = all;
        turn.stacks = (Range){first, smaller(first + plan->stacks_in_turn, plan->stacks)};
        going = region->nodes->pass == PASS_FORWARD ? forward_turn(&turn) : backward_turn(&turn);
    }
    return going && join_results(&all);
}

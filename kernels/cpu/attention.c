/* Attention in blocks of queries and keys, so that a head's scores never exist at once. The forward
 * pass keeps a running softmax, and the backward pass computes each block's scores again.
 *
 * Blocks are held transposed, with one query in each lane. A softmax's maximum and sum then need no
 * work across lanes, and keys and values are broadcast from where they lie, whatever their width.
 * Lanes past the last query hold anything, and are never written out. */
#include "cpu/attention.h"

#include "cpu/families.h"
#include "cpu/vector_math.h"

#include <float.h>

enum {
    BLOCK = ATTENTION_QUERY_BLOCK, /* and the floats between the rows of everything in scratch */
    KEY_BLOCK = 192,
    DIAGONAL_KEYS = 16, /* a causal diagonal is followed in steps of this many */
    ROW_STATISTICS = 3,
    /* Rows as far apart as a packed projection's share a few sets of the cache. When they are this
     * many and this wide, that costs more than copying those of each block together. */
    LEAST_KEYS_TO_COPY = 128,
    LEAST_WIDTH_TO_COPY = 33,
};

/* One block of queries, and its places in scratch. */
typedef struct {
    const AttentionHead *head;
    Range queries;
    float *query;           /* (D, BLOCK), scaled */
    float *output_gradient; /* (Dv, BLOCK) */
    float *result;          /* (Dv, BLOCK) of the output, or (D, BLOCK) of the query's gradient */
    float *scores;          /* (KEY_BLOCK, BLOCK) */
    float *slopes;          /* (KEY_BLOCK, BLOCK) */
    float *room;            /* (2, KEY_BLOCK + BLOCK, D or Dv), for copies of rows */
    HeadRows
        rows[ATTENTION_PARTS]; /* the strip's own queries, and its latest patch's keys and values */
    HeadRows gradient_rows;    /* the strip's own, of the output's gradient */
    float *peak;               /* (BLOCK); each query's greatest score */
    float *sum;                /* (BLOCK); of exp(score - peak), or going backward its inverse */
    float *mean_slope;         /* (BLOCK) */
} Strip;

/* Some keys, and those of a strip's queries that see any of them. */
typedef struct {
    Range keys;
    Range lanes; /* whole vectors */
} Patch;

static int64_t length_of(Range range)
{
    return range.end - range.begin;
}

static float *row_at(HeadRows rows, int64_t row)
{
    return rows.first + row * rows.stride;
}

static int64_t widest_row(const Attention *attention)
{
    return round_up(larger(attention->key_width, attention->value_width), LANES);
}

static size_t scratch_floats(const Attention *attention)
{
    size_t widest = (size_t)widest_row(attention);
    return (3 * widest + 2 * KEY_BLOCK + ROW_STATISTICS) * BLOCK + 2 * (KEY_BLOCK + BLOCK) * widest;
}

static float *first_row(const Strip *strip, HeadRows rows)
{
    return row_at(rows, strip->queries.begin - strip->head->earlier_queries);
}

/* Puts a strip's rows into lanes. */
static void transpose_in(const Strip *strip, HeadRows rows, int64_t width, float *to)
{
    int64_t count = length_of(strip->queries);
    for (int64_t row = 0; count % LANES != 0 && row < width; row++) {
        store(to + row * BLOCK + count / LANES * LANES, splat(0));
    }
    matrix_kernels.transpose(first_row(strip, rows), rows.stride, count, width, to, BLOCK);
}

static void transpose_out(const Strip *strip, int64_t width, HeadRows rows)
{
    matrix_kernels.transpose(strip->result, BLOCK, width, length_of(strip->queries),
                             first_row(strip, rows), rows.stride);
}

/* Some rows, counted from the first of them. A copy starts at this row of the strip's room. */
static HeadRows fetch_rows(const Strip *strip, HeadRows from, Range rows, int64_t width,
                           int64_t place)
{
    const Attention *attention = strip->head->attention;
    bool is_from_cache = strip->head->earlier_queries > 0; /* whose rows are together already */
    if (is_from_cache || attention->keys < LEAST_KEYS_TO_COPY || width < LEAST_WIDTH_TO_COPY) {
        return (HeadRows){row_at(from, rows.begin), from.stride};
    }
    HeadRows copy = {strip->room + place * widest_row(attention), round_up(width, LANES)};
    for (int64_t row = 0; row < length_of(rows); row++) {
        for (int64_t column = 0; column < width; column += LANES) {
            store(row_at(copy, row) + column, load(row_at(from, rows.begin + row) + column));
        }
    }
    return copy;
}

static void fetch_keys(Strip *strip, Patch patch)
{
    for (int part = ATTENTION_KEY; part < ATTENTION_PARTS; part++) {
        strip->rows[part] = fetch_rows(strip, strip->head->parts[part], patch.keys,
                                       attention_width(strip->head->attention, part),
                                       (part - ATTENTION_KEY) * KEY_BLOCK);
    }
}

INLINE void scale_lanes(float *lanes, int64_t rows, Vector factor)
{
    for (int64_t row = 0; row < rows; row++) {
        store(lanes + row * BLOCK, load(lanes + row * BLOCK) * factor);
    }
}

static Strip begin_strip(const AttentionHead *head, int64_t first_query)
{
    const Attention *attention = head->attention;
    int64_t matrix = widest_row(attention) * BLOCK;
    Strip strip = {head,
                   {first_query, smaller(first_query + BLOCK, attention->queries)},
                   .peak = head->scratch};
    strip.sum = strip.peak + BLOCK;
    strip.mean_slope = strip.sum + BLOCK;
    strip.query = strip.mean_slope + BLOCK;
    strip.result = strip.query + matrix;
    strip.scores = strip.result + matrix;
    strip.slopes = strip.scores + KEY_BLOCK * BLOCK;
    strip.output_gradient = strip.slopes + KEY_BLOCK * BLOCK;
    strip.room = strip.output_gradient + matrix;

    transpose_in(&strip, head->parts[ATTENTION_QUERY], attention->key_width, strip.query);
    for (int64_t lane = 0; lane < length_of(strip.queries); lane += LANES) {
        scale_lanes(strip.query + lane, attention->key_width, splat(attention->scale));
    }
    return strip;
}

/* The patch that starts at a key. Past the strip's last, it has no keys. */
static Patch patch_at(const Strip *strip, int64_t key)
{
    const Attention *attention = strip->head->attention;
    Range queries = strip->queries;
    Patch patch = {{key, smaller(key + KEY_BLOCK, attention->keys)},
                   {0, round_up(length_of(queries), LANES)}};
    if (attention->causal && key < queries.begin) {
        patch.keys.end = smaller(patch.keys.end, queries.begin);
    } else if (attention->causal) {
        patch.keys.end = smaller(smaller(key + DIAGONAL_KEYS, attention->keys), queries.end);
        patch.lanes.begin = key - queries.begin;
    }
    return patch;
}

/* ---- A patch's three kinds of product ---- */

/* to (keys, lanes) = a part's rows (keys, width) times from (width, lanes) */
static void multiply_by_keys(const Strip *strip, Patch patch, int part, const float *from,
                             float *to, bool adds)
{
    HeadRows rows = strip->rows[part];
    gemm_kernels.multiply(&(Gemm){.rows = length_of(patch.keys),
                                  .columns = length_of(patch.lanes),
                                  .segments = 1,
                                  .depth = attention_width(strip->head->attention, part),
                                  .a = rows.first,
                                  .a_row = rows.stride,
                                  .a_step = 1,
                                  .b = from + patch.lanes.begin,
                                  .b_panel = PANEL_COLUMNS,
                                  .b_step = BLOCK,
                                  .c = to + patch.lanes.begin,
                                  .c_row = BLOCK,
                                  .epilogue.accumulate = adds});
}

/* result (width, lanes) += the transpose of a part's rows times from (keys, lanes) */
static void sum_over_keys(const Strip *strip, Patch patch, int part, const float *from)
{
    HeadRows rows = strip->rows[part];
    gemm_kernels.multiply(&(Gemm){.rows = attention_width(strip->head->attention, part),
                                  .columns = length_of(patch.lanes),
                                  .segments = 1,
                                  .depth = length_of(patch.keys),
                                  .a = rows.first,
                                  .a_row = 1,
                                  .a_step = rows.stride,
                                  .b = from + patch.lanes.begin,
                                  .b_panel = PANEL_COLUMNS,
                                  .b_step = BLOCK,
                                  .c = strip->result + patch.lanes.begin,
                                  .c_row = BLOCK,
                                  .epilogue.accumulate = patch.keys.begin > 0});
}

/* a part's gradient (keys, width) += from (keys, queries) times rows (queries, width).
 * The last strip runs first, since it sees every key that any does. */
static void sum_over_queries(const Strip *strip, Patch patch, int part, const float *from,
                             HeadRows rows)
{
    const AttentionHead *head = strip->head;
    HeadRows gradient = head->gradients[part];
    if (!gradient.first) {
        return;
    }
    bool is_first = strip->queries.end == head->attention->queries && !head->adds;
    gemm_kernels.multiply(&(Gemm){.rows = length_of(patch.keys),
                                  .columns = attention_width(head->attention, part),
                                  .segments = 1,
                                  .depth = length_of(strip->queries) - patch.lanes.begin,
                                  .a = from + patch.lanes.begin,
                                  .a_row = BLOCK,
                                  .a_step = 1,
                                  .b = row_at(rows, patch.lanes.begin),
                                  .b_panel = PANEL_COLUMNS,
                                  .b_step = rows.stride,
                                  .c = row_at(gradient, patch.keys.begin),
                                  .c_row = gradient.stride,
                                  .epilogue.accumulate = !is_first});
}

/* ---- Scores ---- */

static void copy_mask(const Strip *strip, Patch patch)
{
    MaskAccess access = strip->head->attention->mask;
    int64_t first_query = strip->queries.begin + patch.lanes.begin;
    int64_t queries = strip->queries.end - first_query;
    const float *mask =
        strip->head->mask + first_query * access.query + patch.keys.begin * access.key;
    float *scores = strip->scores + patch.lanes.begin;
    if (access.query != 0 && access.key == 1) {
        matrix_kernels.transpose(mask, access.query, queries, length_of(patch.keys), scores, BLOCK);
        return;
    }
    for (int64_t key = 0; key < length_of(patch.keys); key++, scores += BLOCK) {
        const float *column = mask + key * access.key;
        for (int64_t lane = 0; access.query == 0 && lane < queries; lane += LANES) {
            store(scores + lane, splat(*column));
        }
        for (int64_t lane = 0; access.query != 0 && lane < queries; lane++) {
            scores[lane] = column[lane * access.query];
        }
    }
}

INLINE Integers lane_numbers(void)
{
    Integers numbers;
    UNROLLED
    for (int lane = 0; lane < LANES; lane++) {
        numbers[lane] = lane;
    }
    return numbers;
}

/* On the diagonal, a patch's first key is its first query. */
static void hide_later_keys(const Strip *strip, Patch patch)
{
    for (int key = 1; key < length_of(patch.keys); key++) {
        float *scores = strip->scores + key * BLOCK + patch.lanes.begin;
        for (int lane = 0; lane < key; lane += LANES) {
            store(scores + lane,
                  choose(lane_numbers() + lane < key, splat(-INFINITY), load(scores + lane)));
        }
    }
}

static void take_scores(const Strip *strip, Patch patch)
{
    const AttentionHead *head = strip->head;
    if (head->mask) {
        copy_mask(strip, patch);
    }
    multiply_by_keys(strip, patch, ATTENTION_KEY, strip->query, strip->scores, head->mask != NULL);
    if (head->attention->causal && patch.keys.begin >= strip->queries.begin) {
        hide_later_keys(strip, patch);
    }
}

/* For x up to about 0. Far below that, and at -inf, it is exactly 0. */
INLINE Vector vanishing_exp(Vector x)
{
    const float least = -80;
    Exponential parts = exponential_parts(x);
    return choose(x < least, splat(0), parts.power * parts.fraction + parts.power);
}

/* Dropout's factors for one key, and the vector of queries from a lane on. */
INLINE Vector kept(const Strip *strip, int64_t key, int64_t lane)
{
    DropoutMask mask = strip->head->dropout;
    uint32_t keys = (uint32_t)strip->head->attention->keys;
    uint32_t first = (uint32_t)(strip->queries.begin + lane) * keys + (uint32_t)key;
    float factors[LANES];
#pragma omp simd
    for (uint32_t i = 0; i < LANES; i++) {
        factors[i] = dropout_factor(mask, first + i * keys);
    }
    return load(factors);
}

/* ---- Forward ---- */

INLINE Vector greater(Vector a, Vector b)
{
    return choose(a > b, a, b);
}

/* Two chains hide a comparison's latency. */
INLINE Vector peak_of(const float *scores, int64_t keys, Vector peak)
{
    Vector other = load(scores + (keys - 1) * BLOCK);
    for (int64_t key = 0; key + 1 < keys; key += 2) {
        peak = greater(load(scores + key * BLOCK), peak);
        other = greater(load(scores + (key + 1) * BLOCK), other);
    }
    return greater(other, peak);
}

/* Turns scores into exp(score - peak), and shrinks what was summed beneath a lower peak. */
INLINE void advance_softmax(const Strip *strip, Patch patch, int64_t lane, const bool drops)
{
    float *scores = strip->scores + lane;
    int64_t keys = length_of(patch.keys);
    bool is_first = patch.keys.begin == 0;
    Vector earlier = is_first ? splat(-FLT_MAX) : load(strip->peak + lane);
    Vector peak = peak_of(scores, keys, earlier);
    Vector sum = splat(0);
    for (int64_t key = 0; key < keys; key++) {
        Vector share = vanishing_exp(load(scores + key * BLOCK) - peak);
        sum += share;
        store(scores + key * BLOCK,
              drops ? share * kept(strip, patch.keys.begin + key, lane) : share);
    }
    if (!is_first) {
        Vector shrink = vanishing_exp(earlier - peak);
        sum += shrink * load(strip->sum + lane);
        scale_lanes(strip->result + lane, strip->head->attention->value_width, shrink);
    }
    store(strip->peak + lane, peak);
    store(strip->sum + lane, sum);
}

static void finish_output(const Strip *strip)
{
    const AttentionHead *head = strip->head;
    int64_t count = length_of(strip->queries);
    for (int64_t lane = 0; lane < count; lane += LANES) {
        Vector sum = load(strip->sum + lane);
        Vector inverse = choose(sum == 0, splat(0), 1 / sum);
        scale_lanes(strip->result + lane, head->attention->value_width, inverse);
        if (head->saved) {
            float *saved = head->saved + strip->queries.begin + lane;
            store_some(saved, load(strip->peak + lane), count - lane);
            store_some(saved + head->attention->queries, inverse, count - lane);
        }
    }
    transpose_out(strip, head->attention->value_width, head->output);
}

static void forward(const AttentionHead *head, Range queries)
{
    for (int64_t first = queries.begin; first < queries.end; first += BLOCK) {
        Strip strip = begin_strip(head, first);
        for (Patch patch = patch_at(&strip, 0); length_of(patch.keys) > 0;
             patch = patch_at(&strip, patch.keys.end)) {
            fetch_keys(&strip, patch);
            take_scores(&strip, patch);
            for (int64_t lane = patch.lanes.begin; lane < patch.lanes.end; lane += LANES) {
                if (head->dropout.rate > 0) {
                    advance_softmax(&strip, patch, lane, true);
                } else {
                    advance_softmax(&strip, patch, lane, false);
                }
            }
            sum_over_keys(&strip, patch, ATTENTION_VALUE, strip.scores);
        }
        finish_output(&strip);
    }
}

/* ---- Backward ---- */

/* The mean of a query's slopes under its softmax is its output times that output's gradient. */
static void recall_strip(Strip *strip)
{
    const AttentionHead *head = strip->head;
    int64_t width = head->attention->value_width;
    int64_t count = length_of(strip->queries);
    const float *saved = head->saved + strip->queries.begin;
    strip->rows[ATTENTION_QUERY] = fetch_rows(strip, head->parts[ATTENTION_QUERY], strip->queries,
                                              head->attention->key_width, 2 * KEY_BLOCK);
    strip->gradient_rows =
        fetch_rows(strip, head->output_gradient, strip->queries, width, 2 * KEY_BLOCK + BLOCK);
    transpose_in(strip, head->output_gradient, width, strip->output_gradient);
    transpose_in(strip, head->output, width, strip->result);
    for (int64_t lane = 0; lane < count; lane += LANES) {
        Vector mean = splat(0);
        for (int64_t at = lane; at < width * BLOCK; at += BLOCK) {
            mean += load(strip->output_gradient + at) * load(strip->result + at);
        }
        store(strip->mean_slope + lane, mean);
        store(strip->peak + lane, load_some(saved + lane, count - lane));
        store(strip->sum + lane, load_some(saved + head->attention->queries + lane, count - lane));
    }
}

/* Turns scores into what multiplied the values, and the slopes of that into the slopes of the
 * unscaled scores. */
INLINE void through_softmax(const Strip *strip, Patch patch, int64_t lane, const bool drops)
{
    float *scores = strip->scores + lane;
    float *slopes = strip->slopes + lane;
    float scale = strip->head->attention->scale;
    Vector peak = load(strip->peak + lane);
    Vector inverse = load(strip->sum + lane);
    Vector offset = scale * load(strip->mean_slope + lane);
    for (int64_t key = 0; key < length_of(patch.keys); key++) {
        Vector share = vanishing_exp(load(scores + key * BLOCK) - peak) * inverse;
        Vector factor = drops ? kept(strip, patch.keys.begin + key, lane) : splat(1);
        store(scores + key * BLOCK, share * factor);
        store(slopes + key * BLOCK, share * (load(slopes + key * BLOCK) * factor * scale - offset));
    }
}

static void backward_patch(const Strip *strip, Patch patch)
{
    const AttentionHead *head = strip->head;
    take_scores(strip, patch);
    multiply_by_keys(strip, patch, ATTENTION_VALUE, strip->output_gradient, strip->slopes, false);
    for (int64_t lane = patch.lanes.begin; lane < patch.lanes.end; lane += LANES) {
        if (head->dropout.rate > 0) {
            through_softmax(strip, patch, lane, true);
        } else {
            through_softmax(strip, patch, lane, false);
        }
    }
    sum_over_queries(strip, patch, ATTENTION_VALUE, strip->scores, strip->gradient_rows);
    sum_over_queries(strip, patch, ATTENTION_KEY, strip->slopes, strip->rows[ATTENTION_QUERY]);
    if (head->gradients[ATTENTION_QUERY].first) {
        sum_over_keys(strip, patch, ATTENTION_KEY, strip->slopes);
    }
}

/* No causal query sees the keys past the last query. */
static void clear_unseen(const AttentionHead *head, int part)
{
    const Attention *attention = head->attention;
    HeadRows gradient = head->gradients[part];
    for (int64_t key = attention->queries; gradient.first && key < attention->keys; key++) {
        memset(row_at(gradient, key), 0, (size_t)attention_width(attention, part) * sizeof(float));
    }
}

static void backward(const AttentionHead *head)
{
    const Attention *attention = head->attention;
    if (attention->causal && !head->adds) {
        clear_unseen(head, ATTENTION_KEY);
        clear_unseen(head, ATTENTION_VALUE);
    }
    for (int64_t first = round_up(attention->queries, BLOCK) - BLOCK; first >= 0; first -= BLOCK) {
        Strip strip = begin_strip(head, first);
        recall_strip(&strip);
        for (Patch patch = patch_at(&strip, 0); length_of(patch.keys) > 0;
             patch = patch_at(&strip, patch.keys.end)) {
            fetch_keys(&strip, patch);
            backward_patch(&strip, patch);
        }
        if (head->gradients[ATTENTION_QUERY].first) {
            transpose_out(&strip, attention->key_width, head->gradients[ATTENTION_QUERY]);
        }
    }
}

const AttentionKernels attention_kernels = {scratch_floats, forward, backward};

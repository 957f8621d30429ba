/* A product in bf16, block by block. Each block of A and of B is rounded and packed, with two
 * neighbouring terms in a float's place. The register-tiled product then sums half as many terms,
 * or AMX does.
 *
 * A's rows and B's columns are both called lines here. An odd last term is paired with zero. */
#include "cpu/bf16.h"
#include "cpu/bf16/amx.h"
#include "cpu/bf16/pairs.h"
#include "cpu/families.h"

enum {
    /* The two blocks stay in the second-level cache. */
    BLOCK_PAIRS = 256,
    BLOCK_COLUMNS = 512,
    BLOCK_ROWS = 96,
    A_FLOATS = BLOCK_ROWS * (BLOCK_PAIRS + LANES),
    B_FLOATS = BLOCK_COLUMNS / PANEL_COLUMNS * (BLOCK_PAIRS * PANEL_COLUMNS + LANES),
    TERMS_AHEAD = 8,
    LINES_AHEAD = 2,
};

_Static_assert(A_FLOATS + B_FLOATS <= BF16_SCRATCH_FLOATS, "both blocks must fit the scratch");
_Static_assert(BLOCK_ROWS % LANES == 0 && BLOCK_PAIRS % LANES == 0, "AMX reads whole squares");

/* Term k of segment s of line i is data[line(i) + segment(s) + k * term_step], as in a Gemm. */
typedef struct {
    const float *data;
    const int32_t *lines;
    int64_t line_step;
    int64_t panel_lines; /* 0 unless the lines come in panels */
    int64_t panel_step;
    const int32_t *segments;
    int64_t segment_step;
    int64_t depth; /* of a segment */
    int64_t term_step;
} Operand;

static int64_t length_of(Range range)
{
    return range.end - range.begin;
}

INLINE int64_t line_offset(const Operand *operand, int64_t line)
{
    if (operand->panel_lines) {
        return line / operand->panel_lines * operand->panel_step + line % operand->panel_lines;
    }
    return operand->lines ? operand->lines[line] : line * operand->line_step;
}

/* A place among the terms of all segments. */
typedef struct {
    int64_t segment;
    int64_t term;
} Cursor;

static Cursor cursor_at(const Operand *operand, int64_t term)
{
    return (Cursor){term / operand->depth, term % operand->depth};
}

/* Returns where the cursor is in line 0, and moves it by terms that lie in one segment. */
INLINE const float *take_terms(const Operand *operand, Cursor *cursor, int64_t count)
{
    int64_t segment = operand->segments ? operand->segments[cursor->segment]
                                        : cursor->segment * operand->segment_step;
    const float *first = operand->data + segment + cursor->term * operand->term_step;
    cursor->term += count;
    if (cursor->term == operand->depth) {
        *cursor = (Cursor){cursor->segment + 1, 0};
    }
    return first;
}

/* ---- Where a line's terms follow one another ---- */

/* It fills its last vector up with zeros. Those complete an odd last pair: only a product's last
 * block can have one, and its last run is then odd too. */
INLINE void narrow_run(const float *from, int64_t count, int64_t ahead, char *to)
{
    for (; count >= 2 * LANES; count -= 2 * LANES, from += 2 * LANES, to += sizeof(Halves)) {
        __builtin_prefetch(from + ahead);
        __builtin_prefetch(from + ahead + LANES);
        Halves halves = narrow_vectors(load(from), load(from + LANES));
        memcpy(to, &halves, sizeof halves);
    }
    if (count > 0) {
        Vector second = count > LANES ? load_some(from + LANES, count - LANES) : splat(0);
        Halves halves = narrow_vectors(load_some(from, count), second);
        memcpy(to, &halves, sizeof halves);
    }
}

/* Packs each line's pairs in a row, and returns the floats from one row to the next. */
static int64_t pack_along(Operand operand, Range lines, Range terms, float *packed)
{
    int64_t count = length_of(terms);
    int64_t row = round_up(divide_up(count, 2), LANES) + LANES;
    Cursor cursor = cursor_at(&operand, terms.begin);
    for (int64_t done = 0; done < count;) {
        int64_t run = smaller(operand.depth - cursor.term, count - done);
        const float *from = take_terms(&operand, &cursor, run);
        for (int64_t i = 0; i < length_of(lines); i++) {
            narrow_run(from + line_offset(&operand, lines.begin + i), run,
                       LINES_AHEAD * operand.line_step,
                       (char *)(packed + i * row) + done * sizeof(uint16_t));
        }
        done += run;
    }
    return row;
}

/* Pair p of line i goes to data[i / lines * panel + p * step + i % lines]. */
typedef struct {
    float *data;
    int64_t lines; /* in a panel */
    int64_t panel;
    int64_t step;
} Panels;

INLINE int64_t place_in_panels(const Panels *panels, int64_t line)
{
    return line / panels->lines * panels->panel + line % panels->lines;
}

/* Pairs are transposed, which takes half the shuffles that floats would. */
static void pack_transposed(Operand operand, Range lines, Range terms, Panels panels, float *room)
{
    for (int64_t first = lines.begin; first < lines.end; first += LANES) {
        Range strip = {first, smaller(first + LANES, lines.end)};
        int64_t row = pack_along(operand, strip, terms, room);
        float *to = panels.data + place_in_panels(&panels, first - lines.begin);
        for (int64_t pair = 0; 2 * pair < length_of(terms); pair += LANES) {
            Vector square[LANES];
            UNROLLED
            for (int i = 0; i < LANES; i++) {
                square[i] = load(room + i * row + pair);
            }
            transpose_vectors(square);
            UNROLLED
            for (int i = 0; i < LANES; i++) {
                store(to + (pair + i) * panels.step, square[i]);
            }
        }
    }
}

/* ---- Where a term's lines follow one another ---- */

/* Neighbouring lines, which fill at most one vector of the panels. */
typedef struct {
    int64_t from;
    int32_t to;
    int32_t count;
} Bundle;

static int64_t count_neighbours(const Operand *operand, int64_t line, int64_t most)
{
    if (operand->panel_lines) {
        return smaller(most, operand->panel_lines - line % operand->panel_lines);
    }
    if (!operand->lines) {
        return most;
    }
    int64_t count = 1;
    while (count < most && operand->lines[line + count] == operand->lines[line] + count) {
        count++;
    }
    return count;
}

static int list_bundles(const Operand *operand, Range lines, const Panels *panels, Bundle *bundles)
{
    int listed = 0;
    for (int64_t done = 0; done < length_of(lines); done += bundles[listed++].count) {
        int64_t line = lines.begin + done;
        int64_t most = smaller(LANES - done % LANES, lines.end - line);
        bundles[listed] =
            (Bundle){line_offset(operand, line), (int32_t)place_in_panels(panels, done),
                     (int32_t)count_neighbours(operand, line, most)};
    }
    return listed;
}

INLINE Vector pairs_of(Vector first, Vector second)
{
    Halves halves = narrow_vectors(first, second);
#ifdef __clang__
    return (Vector)__builtin_shufflevector(halves, halves, ZIP_LOW, ZIP_HIGH);
#else
    return (Vector)__builtin_shuffle(halves, (Halves){ZIP_LOW, ZIP_HIGH});
#endif
}

/* One pair of each line. Without a second term, `second` is only prefetched from. */
INLINE void pack_pair(const Bundle *bundles, int count, const float *first, const float *second,
                      int64_t ahead, float *to, const bool has_second)
{
    for (int i = 0; i < count; i++) {
        Bundle bundle = bundles[i];
        __builtin_prefetch(first + ahead + bundle.from, 0, SECOND_LEVEL_CACHE);
        __builtin_prefetch(second + ahead + bundle.from, 0, SECOND_LEVEL_CACHE);
        Vector lower = load_some(first + bundle.from, bundle.count);
        Vector upper = has_second ? load_some(second + bundle.from, bundle.count) : splat(0);
        store_some(to + bundle.to, pairs_of(lower, upper), bundle.count);
    }
}

static void pack_across(Operand operand, Range lines, Range terms, Panels panels)
{
    Bundle bundles[BLOCK_COLUMNS];
    int count = list_bundles(&operand, lines, &panels, bundles);
    int64_t ahead = TERMS_AHEAD * operand.term_step;
    Cursor cursor = cursor_at(&operand, terms.begin);
    float *to = panels.data;
    for (int64_t pair = 0; pair < length_of(terms) / 2; pair++, to += panels.step) {
        const float *first = take_terms(&operand, &cursor, 1);
        pack_pair(bundles, count, first, take_terms(&operand, &cursor, 1), ahead, to, true);
    }
    if (length_of(terms) % 2 == 1) {
        const float *last = take_terms(&operand, &cursor, 1);
        pack_pair(bundles, count, last, last, ahead, to, false);
    }
}

/* ---- Blocks ---- */

typedef struct {
    Operand a;
    Operand b;
    Range rows;
    Range columns;
    int64_t terms;
    float *c;
    int64_t c_row;
    Epilogue epilogue;
    const Upcoming *upcoming; /* or NULL */
    bool on_amx;
} Multiplication;

/* Packs a block of B after the room for A's, and says where it is. The lanes past the last column
 * keep whatever they held: their sums are never stored. */
static void pack_b(const Multiplication *whole, Range columns, Range terms, float *scratch,
                   Gemm *gemm)
{
    gemm->b = scratch + A_FLOATS;
    gemm->b_step = smaller(PANEL_COLUMNS, round_up(gemm->columns, LANES));
    /* With a gap, so that the panels do not all start in one set of the cache. */
    gemm->b_panel = round_up(gemm->depth, LANES) * gemm->b_step + LANES;
    Panels panels = {scratch + A_FLOATS, PANEL_COLUMNS, gemm->b_panel, gemm->b_step};
    if (whole->b.line_step == 1) {
        pack_across(whole->b, columns, terms, panels);
    } else {
        pack_transposed(whole->b, columns, terms, panels, scratch);
    }
    if (whole->on_amx) {
        amx_arrange_b(gemm, panels.data);
    }
}

static void pack_a(const Multiplication *whole, Range rows, Range terms, float *scratch, Gemm *gemm)
{
    gemm->a = scratch;
    if (whole->a.term_step == 1) {
        gemm->a_row = pack_along(whole->a, rows, terms, scratch);
        gemm->a_step = 1;
    } else {
        gemm->a_row = 1;
        gemm->a_step = round_up(gemm->rows, LANES);
        pack_across(whole->a, rows, terms, (Panels){scratch, BLOCK_ROWS, .step = gemm->a_step});
    }
    if (whole->on_amx) {
        amx_arrange_a(gemm, scratch);
    }
}

/* Each block of rows fetches its share of what is wanted next. */
static void share_upcoming(const Multiplication *whole, int64_t row, Gemm *gemm)
{
    for (int i = 0; i < MAX_UPCOMING && whole->upcoming[i].floats > 0; i++) {
        Upcoming all = whole->upcoming[i];
        gemm->upcoming[i] = (Upcoming){all.start + all.floats * row / whole->rows.end,
                                       all.floats * gemm->rows / whole->rows.end};
    }
}

/* All of the rows gain what one block of B contributes. */
static void multiply_block(const Multiplication *whole, Range columns, Range terms, float *scratch)
{
    Gemm gemm = {.columns = length_of(columns),
                 .segments = 1,
                 .depth = divide_up(length_of(terms), 2),
                 .c_row = whole->c_row};
    pack_b(whole, columns, terms, scratch, &gemm);

    Epilogue epilogue = terms.end == whole->terms ? whole->epilogue : (Epilogue){0};
    epilogue.accumulate = whole->epilogue.accumulate || terms.begin > 0;
    for (int64_t row = whole->rows.begin; row < whole->rows.end; row += BLOCK_ROWS) {
        int64_t corner = row * whole->c_row + columns.begin;
        gemm.rows = smaller(BLOCK_ROWS, whole->rows.end - row);
        gemm.c = whole->c + corner;
        gemm.epilogue = epilogue;
        gemm.epilogue.bias = epilogue.bias ? epilogue.bias + columns.begin : NULL;
        gemm.epilogue.addend = whole->epilogue.addend ? whole->epilogue.addend + corner : NULL;
        gemm.epilogue.gate = epilogue.gate ? epilogue.gate + corner : NULL;
        if (whole->upcoming && terms.end == whole->terms && columns.end == whole->columns.end) {
            share_upcoming(whole, row, &gemm);
        }
        pack_a(whole, (Range){row, row + gemm.rows}, terms, scratch, &gemm);
        if (whole->on_amx) {
            amx_multiply(&gemm);
        } else {
            (gemm.a_step == 1 ? gemm_kernels.multiply_strips : gemm_kernels.multiply)(&gemm);
        }
    }
}

/* The size of the fewest equal parts of at most `most`, which is a multiple of the grain. */
static int64_t even_block(int64_t total, int64_t most, int64_t grain)
{
    return round_up(divide_up(total, larger(divide_up(total, most), 1)), grain);
}

static void perform(const Multiplication *whole, float *scratch)
{
    Range columns = whole->columns;
    int64_t width = even_block(length_of(columns), BLOCK_COLUMNS, PANEL_COLUMNS);
    int64_t depth = even_block(whole->terms, 2 * BLOCK_PAIRS, 2 * LANES);
    for (int64_t column = columns.begin; column < columns.end && length_of(whole->rows) > 0;
         column += width) {
        for (int64_t term = 0; term < whole->terms; term += depth) {
            multiply_block(whole, (Range){column, smaller(column + width, columns.end)},
                           (Range){term, smaller(term + depth, whole->terms)}, scratch);
        }
    }
}

static Multiplication whole_of_gemm(const Gemm *gemm, int panel_columns)
{
    return (Multiplication){.a = {.data = gemm->a,
                                  .lines = gemm->a_rows,
                                  .line_step = gemm->a_row,
                                  .segments = gemm->a_segments,
                                  .segment_step = gemm->a_segment,
                                  .depth = gemm->depth,
                                  .term_step = gemm->a_step},
                            .b = {.data = gemm->b,
                                  .line_step = 1,
                                  .panel_lines = panel_columns,
                                  .panel_step = gemm->b_panel,
                                  .segment_step = gemm->b_segment,
                                  .depth = gemm->depth,
                                  .term_step = gemm->b_step},
                            .rows = {0, gemm->rows},
                            .columns = {0, gemm->columns},
                            .terms = gemm->segments * gemm->depth,
                            .c = gemm->c,
                            .c_row = gemm->c_row,
                            .epilogue = gemm->epilogue,
                            .upcoming = gemm->upcoming};
}

static Multiplication whole_of_part(const MatrixProduct *product, Range rows, Range columns)
{
    return (Multiplication){.a = {.data = product->a.data,
                                  .line_step = product->a.row_step,
                                  .depth = product->depth,
                                  .term_step = product->a.column_step},
                            .b = {.data = product->b.data,
                                  .line_step = product->b.column_step,
                                  .depth = product->depth,
                                  .term_step = product->b.row_step},
                            .rows = rows,
                            .columns = columns,
                            .terms = product->depth,
                            .c = product->c,
                            .c_row = product->columns + product->c_padding,
                            .epilogue = product->epilogue};
}

/* ---- The two forms ---- */

static void multiply(const Gemm *gemm, int panel_columns, float *scratch)
{
    Multiplication whole = whole_of_gemm(gemm, panel_columns);
    perform(&whole, scratch);
}

static void multiply_part(const MatrixProduct *product, Range rows, Range columns, float *scratch)
{
    Multiplication whole = whole_of_part(product, rows, columns);
    perform(&whole, scratch);
}

static void perform_on_amx(Multiplication whole, float *scratch)
{
    whole.on_amx = true;
    amx_begin();
    perform(&whole, scratch);
    amx_end();
}

static void multiply_on_amx(const Gemm *gemm, int panel_columns, float *scratch)
{
    perform_on_amx(whole_of_gemm(gemm, panel_columns), scratch);
}

static void multiply_part_on_amx(const MatrixProduct *product, Range rows, Range columns,
                                 float *scratch)
{
    perform_on_amx(whole_of_part(product, rows, columns), scratch);
}

const Bf16Kernels IN_THIS_SET(bf16_kernels) = {multiply, multiply_part};
const Bf16Kernels IN_THIS_SET(amx_kernels) = {multiply_on_amx, multiply_part_on_amx};

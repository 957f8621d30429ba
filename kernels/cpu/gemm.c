/* The register-tiled matrix product that linear, convolution and recurrent layers are built on.
 *
 * A tile of sums stays in registers while elements of A are broadcast from wherever they lie and
 * multiplied with vectors of B. The tile's height and width are constants in each instance of
 * multiply_tiles(), so its loops unroll completely. */
#include "cpu/lookahead.h"
#include "cpu/terms.h"

enum {
    MAX_TILE_ROWS = 8,
    WIDE_TILE_ROWS = 6, /* in a tile as wide as a panel */
    /* With so few terms, a product's time goes in writing C, which is best done along its rows. */
    SHALLOW_DEPTH = 16,
    LEAST_SHALLOW_PANELS = 5,
    MAX_NEAR_FLOATS = 8192,
    /* A single row has too few sums to hide the multiplier's latency, so it keeps several. */
    ROW_CHAINS = 3,
};

/* The columns that one instance works on. */
typedef struct {
    const float *b;
    int64_t first_column;
    int64_t last_lanes; /* columns in the last vector */
    Lookahead *lookahead;
    const float *far_addend; /* what the sums are added to, if that may not be in the cache */
} Panel;

typedef Vector Sums[MAX_TILE_ROWS][PANEL_VECTORS];

INLINE const float *row_of_a(const Gemm *gemm, int64_t row)
{
    return gemm->a + (gemm->a_rows ? gemm->a_rows[row] : row * gemm->a_row);
}

INLINE int64_t segment_of_a(const Gemm *gemm, int64_t segment)
{
    return gemm->a_segments ? gemm->a_segments[segment] : segment * gemm->a_segment;
}

INLINE void add_products(const Gemm *gemm, const float *b, int64_t first_row, const int rows,
                         const int vectors, Sums sums)
{
    const float *a[MAX_TILE_ROWS];
    UNROLLED
    for (int i = 0; i < rows; i++) {
        a[i] = row_of_a(gemm, first_row + i);
    }

    const int64_t a_step = gemm->a_step;
    const int64_t b_step = gemm->b_step;
    for (int64_t segment = 0; segment < gemm->segments; segment++) {
        int64_t at = segment_of_a(gemm, segment);
        const float *b_row = b + segment * gemm->b_segment;
        const float *b_end = b_row + gemm->depth * b_step;
        do {
            Vector columns[PANEL_VECTORS];
            UNROLLED
            for (int j = 0; j < vectors; j++) {
                columns[j] = load(b_row + j * LANES);
            }
            UNROLLED
            for (int i = 0; i < rows; i++) {
                Vector element = splat_term(a[i] + at);
                UNROLLED
                for (int j = 0; j < vectors; j++) {
                    sums[i][j] = add_terms(sums[i][j], element, columns[j]);
                }
            }
            at += a_step;
            b_row += b_step;
        } while (b_row != b_end);
    }
}

INLINE void add_row_products(const Gemm *gemm, const float *b, int64_t row, const int vectors,
                             Sums sums)
{
    for (int64_t segment = 0; segment < gemm->segments; segment++) {
        const float *a = row_of_a(gemm, row) + segment_of_a(gemm, segment);
        const float *b_row = b + segment * gemm->b_segment;
        int64_t left = gemm->depth;
        for (; left >= ROW_CHAINS; left -= ROW_CHAINS) {
            UNROLLED
            for (int chain = 0; chain < ROW_CHAINS; chain++) {
                UNROLLED
                for (int j = 0; j < vectors; j++) {
                    sums[chain][j] =
                        add_terms(sums[chain][j], splat_term(a), load(b_row + j * LANES));
                }
                a += gemm->a_step;
                b_row += gemm->b_step;
            }
        }
        for (; left > 0; left--, a += gemm->a_step, b_row += gemm->b_step) {
            UNROLLED
            for (int j = 0; j < vectors; j++) {
                sums[0][j] = add_terms(sums[0][j], splat_term(a), load(b_row + j * LANES));
            }
        }
    }
    UNROLLED
    for (int j = 0; j < vectors; j++) {
        sums[0][j] += sums[1][j] + sums[2][j];
    }
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names to declare */
#define FOR_EACH_SUM(i, j)                                                                         \
    UNROLLED                                                                                       \
    for (int i = 0; i < rows; i++)                                                                 \
        UNROLLED                                                                                   \
    for (int j = 0; j < vectors; j++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* What a tile's sums will be added to arrives while they are worked out. */
INLINE void fetch_addend(const Gemm *gemm, const Panel *panel, int64_t first_row, const int rows,
                         const int vectors)
{
    if (!panel->far_addend) {
        return;
    }
    const float *addend = panel->far_addend + first_row * gemm->c_row + panel->first_column;
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int at = 0; at < vectors * LANES; at += LINE_FLOATS) {
            __builtin_prefetch(addend + i * gemm->c_row + at);
        }
    }
}

/* Each stage of the epilogue is decided once for the tile, not once for each vector. */
INLINE void store_sums(const Gemm *gemm, const Panel *panel, int64_t first_row, const int rows,
                       const int vectors, Sums sums)
{
    const Epilogue epilogue = gemm->epilogue;
    const int64_t c_row = gemm->c_row;
    const int64_t corner = first_row * c_row + panel->first_column;
    float *c = gemm->c + corner;
    int64_t lanes[PANEL_VECTORS];
    UNROLLED
    for (int j = 0; j < vectors; j++) {
        lanes[j] = j + 1 < vectors ? LANES : panel->last_lanes;
    }

    if (epilogue.accumulate || epilogue.addend) {
        const float *addend = epilogue.accumulate ? c : epilogue.addend + corner;
        FOR_EACH_SUM (i, j) {
            sums[i][j] += load_some(addend + i * c_row + j * LANES, lanes[j]);
        }
    }
    if (epilogue.bias) {
        FOR_EACH_SUM (i, j) {
            sums[i][j] += load_some(epilogue.bias + panel->first_column + j * LANES, lanes[j]);
        }
    }
    if (epilogue.relu) {
        FOR_EACH_SUM (i, j) {
            sums[i][j] = at_least(sums[i][j], 0);
        }
    }
    if (epilogue.gate) {
        FOR_EACH_SUM (i, j) {
            const float *gate = epilogue.gate + corner + i * c_row + j * LANES;
            sums[i][j] = gated(sums[i][j], load_some(gate, lanes[j]));
        }
    }
    FOR_EACH_SUM (i, j) {
        store_some(c + i * c_row + j * LANES, sums[i][j], lanes[j]);
    }
}

/* Multiplies as many whole tiles as fit in a span of rows, and returns the first row left over. */
INLINE int64_t multiply_tiles(const Gemm *gemm, const Panel *panel, Range span, const int rows,
                              const int vectors)
{
    int64_t row = span.begin;
    for (; row + rows <= span.end; row += rows) {
        const int sum_rows = rows == 1 ? ROW_CHAINS : rows;
        if (rows > 1) {
            lookahead_advance(panel->lookahead);
            fetch_addend(gemm, panel, row, rows, vectors);
        }
        Sums sums;
        UNROLLED
        for (int i = 0; i < sum_rows; i++) {
            UNROLLED
            for (int j = 0; j < vectors; j++) {
                sums[i][j] = splat(0);
            }
        }
        if (rows == 1) {
            add_row_products(gemm, panel->b, row, vectors, sums);
        } else {
            add_products(gemm, panel->b, row, rows, vectors, sums);
        }
        store_sums(gemm, panel, row, rows, vectors, sums);
    }
    return row;
}

/* Two rows have too few sums to keep the multiplier busy, so 6 and 2 are taken as 4 and 4. */
INLINE int64_t rows_in_wide_tiles(int64_t rows)
{
    int64_t left = rows % WIDE_TILE_ROWS;
    return rows - left - (left == 2 && rows > left ? WIDE_TILE_ROWS : 0);
}

/* From `row` on. Returns the row that is left over, or else the end. */
INLINE int64_t multiply_tall_tiles(const Gemm *gemm, const Panel *panel, int64_t row,
                                   const int vectors)
{
    const int64_t end = gemm->rows;
    if (vectors == PANEL_VECTORS) {
        Range wide = {row, rows_in_wide_tiles(end)};
        row = multiply_tiles(gemm, panel, wide, WIDE_TILE_ROWS, vectors);
    } else {
        row = multiply_tiles(gemm, panel, (Range){row, end}, MAX_TILE_ROWS, vectors);
    }
    row = multiply_tiles(gemm, panel, (Range){row, end}, 4, vectors);
    return multiply_tiles(gemm, panel, (Range){row, end}, 2, vectors);
}

INLINE void multiply_panel(const Gemm *gemm, const Panel *panel, int64_t row, const int vectors)
{
    if (gemm->rows > 1) {
        row = multiply_tall_tiles(gemm, panel, row, vectors);
    }
    multiply_tiles(gemm, panel, (Range){row, gemm->rows}, 1, vectors);
}

#define DEFINE_PANEL(vectors)                                                                      \
    static void multiply_panel_##vectors(const Gemm *gemm, const Panel *panel, int64_t row)        \
    {                                                                                              \
        multiply_panel(gemm, panel, row, (vectors) < PANEL_VECTORS ? (vectors) : PANEL_VECTORS);   \
    }

DEFINE_PANEL(1)
DEFINE_PANEL(2)
DEFINE_PANEL(3)
DEFINE_PANEL(4)

INLINE const float *far_addend_of(const Gemm *gemm)
{
    const float *addend = gemm->epilogue.accumulate ? gemm->c : gemm->epilogue.addend;
    return gemm->rows * gemm->c_row > MAX_NEAR_FLOATS ? addend : NULL;
}

/* A panel at a time, but for so many first rows of the whole panels. */
static void multiply_panels(const Gemm *gemm, int64_t rows_done, Lookahead *lookahead)
{
    static void (*const by_width[])(const Gemm *, const Panel *, int64_t) = {
        multiply_panel_1, multiply_panel_2, multiply_panel_3, multiply_panel_4};

    const float *b = gemm->b;
    for (int64_t column = 0; column < gemm->columns; column += PANEL_COLUMNS, b += gemm->b_panel) {
        int64_t width = smaller(PANEL_COLUMNS, gemm->columns - column);
        int64_t whole_vectors = (width - 1) / LANES;
        Panel panel = {b, column, width - whole_vectors * LANES, lookahead, far_addend_of(gemm)};
        int64_t row = width == PANEL_COLUMNS ? rows_done : 0;
        if (row < gemm->rows) {
            by_width[whole_vectors](gemm, &panel, row);
        }
    }
}

INLINE Lookahead lookahead_of(const Gemm *gemm)
{
    return lookahead_over(gemm->upcoming,
                          gemm->rows / WIDE_TILE_ROWS * divide_up(gemm->columns, PANEL_COLUMNS));
}

/* A strip's rows of A stay in the first-level cache while B streams past, and C is written in
 * order.
 */
static void multiply_strips(const Gemm *given)
{
    /* A copy that no store can alias, and whose form the compiler knows. */
    Gemm gemm = *given;
    gemm.a_rows = gemm.a_segments = NULL;
    gemm.segments = gemm.a_step = 1;
    gemm.b_step = PANEL_COLUMNS;

    Lookahead lookahead = lookahead_of(given);
    int64_t rows = rows_in_wide_tiles(gemm.rows);
    for (int64_t row = 0; row < rows; row += WIDE_TILE_ROWS) {
        Range strip = {row, row + WIDE_TILE_ROWS};
        Panel panel = {gemm.b, 0, LANES, &lookahead, far_addend_of(given)};
        for (; panel.first_column + PANEL_COLUMNS <= gemm.columns;
             panel.first_column += PANEL_COLUMNS, panel.b += gemm.b_panel) {
            multiply_tiles(&gemm, &panel, strip, WIDE_TILE_ROWS, PANEL_VECTORS);
        }
    }
    multiply_panels(given, rows, &lookahead);
}

static bool is_shallow(const Gemm *gemm)
{
    return gemm->depth <= SHALLOW_DEPTH && gemm->rows >= WIDE_TILE_ROWS &&
           gemm->columns >= LEAST_SHALLOW_PANELS * PANEL_COLUMNS && gemm->segments == 1 &&
           !gemm->a_rows && !gemm->a_segments && gemm->a_step == 1 && gemm->b_step == PANEL_COLUMNS;
}

static void multiply(const Gemm *gemm)
{
    if (is_shallow(gemm)) {
        multiply_strips(gemm);
    } else {
        Lookahead lookahead = lookahead_of(gemm);
        multiply_panels(gemm, 0, &lookahead);
    }
}

static double exercise(int repeats)
{
    enum {
        ROWS = 6,
        DEPTH = 64,
        SEGMENTS = 64
    };
    _Alignas(Vector) float operand[DEPTH * PANEL_COLUMNS] = {0};
    _Alignas(Vector) float result[ROWS * PANEL_COLUMNS];
    Gemm gemm = {.rows = ROWS,
                 .columns = PANEL_COLUMNS,
                 .segments = SEGMENTS,
                 .depth = DEPTH,
                 .a = operand,
                 .a_row = DEPTH,
                 .a_step = 1,
                 .b = operand,
                 .b_step = PANEL_COLUMNS,
                 .c = result,
                 .c_row = PANEL_COLUMNS};
    for (int i = 0; i < repeats; i++) {
        multiply(&gemm);
    }
    return 2.0 * repeats * ROWS * PANEL_COLUMNS * SEGMENTS * DEPTH;
}

const GemmKernels gemm_kernels = {PANEL_COLUMNS, multiply, multiply_strips, exercise};

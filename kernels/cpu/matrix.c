/* Whole matrices: packing, transposing, and products too large to pack in one piece. */
#include "cpu/families.h"

#include <math.h>

enum {
    /* A packed block of B stays in the second-level cache, which is larger where vectors are. */
    BLOCK_DEPTH = 320,
    BLOCK_COLUMNS = LANES == 16 ? 512 : 256,
    BLOCK_ROWS = 96, /* and so do this many rows of A, while the block's panels pass */
    /* A transposed A is copied for each block, which costs more than a larger one's misses. */
    WIDE_BLOCK_COLUMNS = 768,
    PACKED_STRIP = 8,
    READING_COST = 64, /* of an element of A or B, in multiplications */
    /* A thread with fewer grains of rows than this has them counted in the usual register tiles. */
    FEW_GRAINS = 4,
    FINE_GRAIN = 6,
};

static PackedLayout layout_for(int64_t depth, int64_t columns)
{
    int64_t step = smaller(PANEL_COLUMNS, round_up(columns, LANES));
    return (PackedLayout){depth, columns, step, depth * step,
                          depth * step * divide_up(columns, PANEL_COLUMNS)};
}

INLINE void transpose_square(const float *from, int64_t from_row, int64_t rows, int64_t columns,
                             float *to, int64_t to_row)
{
    Vector vectors[LANES];
    UNROLLED
    for (int i = 0; i < LANES; i++) {
        vectors[i] = i < rows ? load_some(from + i * from_row, columns) : splat(0);
    }
    transpose_vectors(vectors);
    UNROLLED
    for (int i = 0; i < LANES; i++) {
        if (i < columns) {
            store_some(to + i * to_row, vectors[i], rows);
        }
    }
}

static void transpose(const float *from, int64_t from_row, int64_t rows, int64_t columns, float *to,
                      int64_t to_row)
{
    for (int64_t row = 0; row < rows; row += LANES) {
        for (int64_t column = 0; column < columns; column += LANES) {
            const float *square = from + row * from_row + column;
            float *target = to + column * to_row + row;
            if (row + LANES <= rows && column + LANES <= columns) {
                transpose_square(square, from_row, LANES, LANES, target, to_row);
            } else {
                transpose_square(square, from_row, rows - row, columns - column, target, to_row);
            }
        }
    }
}

/* A strip of rows at a time, so that several are on their way from memory at once, and so that
 * successive writes do not all fall into one set of the cache. */
static void pack_rows(const PackedLayout *layout, Matrix b, Range rows, float *packed)
{
    for (int64_t first = rows.begin; first < rows.end; first += PACKED_STRIP) {
        int64_t end = smaller(first + PACKED_STRIP, rows.end);
        for (int64_t column = 0; column < layout->columns; column += LANES) {
            float *to = packed + column / PANEL_COLUMNS * layout->panel + column % PANEL_COLUMNS;
            for (int64_t row = first; row < end; row++) {
                const float *from = b.data + row * b.row_step + column;
                __builtin_prefetch(from + PACKED_STRIP * b.row_step, 0, 2);
                store(to + row * layout->step, load_some(from, layout->columns - column));
            }
        }
    }
}

/* The lanes past the last column keep whatever they held: their sums are never stored. */
static void pack(const PackedLayout *layout, Matrix b, Range rows, float *packed)
{
    if (b.column_step == 1) {
        pack_rows(layout, b, rows, packed);
        return;
    }

    for (int64_t column = 0; column < layout->columns; column += PANEL_COLUMNS) {
        float *panel = packed + column / PANEL_COLUMNS * layout->panel;
        transpose(b.data + column * b.column_step + rows.begin, b.column_step,
                  smaller(PANEL_COLUMNS, layout->columns - column), rows.end - rows.begin,
                  panel + rows.begin * layout->step, layout->step);
    }
}

/* Rows `rows` of C gain what one packed block of B contributes. */
static void multiply_block(const MatrixProduct *product, Range rows, Range columns, Range terms,
                           float *scratch)
{
    int64_t column = columns.begin;
    int64_t term = terms.begin;
    PackedLayout layout = layout_for(terms.end - term, columns.end - column);
    Matrix a = product->a;
    Matrix b = product->b;
    b.data += term * b.row_step + column * b.column_step;
    pack(&layout, b, (Range){0, layout.depth}, scratch);

    int64_t c_row = product->columns + product->c_padding;
    Gemm gemm = {.columns = layout.columns,
                 .segments = 1,
                 .depth = layout.depth,
                 .a_row = a.row_step,
                 .a_step = a.column_step,
                 .b = scratch,
                 .b_panel = layout.panel,
                 .b_step = layout.step,
                 .c_row = c_row};
    const Epilogue *wanted = &product->epilogue;
    bool last = term + layout.depth == product->depth;
    gemm.epilogue.accumulate = wanted->accumulate || term > 0;
    gemm.epilogue.bias = last && wanted->bias ? wanted->bias + column : NULL;
    gemm.epilogue.relu = last && wanted->relu;

    for (int64_t row = rows.begin; row < rows.end; row += BLOCK_ROWS) {
        int64_t corner = row * c_row + column;
        gemm.rows = smaller(BLOCK_ROWS, rows.end - row);
        gemm.a = a.data + row * a.row_step + term * a.column_step;
        gemm.c = product->c + corner;
        gemm.epilogue.gate = last && wanted->gate ? wanted->gate + corner : NULL;

        /* Down the columns of a transposed A, each term would be another cache line and page. */
        if (a.column_step != 1 && layout.columns > PANEL_COLUMNS) {
            float *copy = scratch + BLOCK_DEPTH * WIDE_BLOCK_COLUMNS;
            gemm.a_row = BLOCK_DEPTH + LANES;
            gemm.a_step = 1;
            transpose(gemm.a, a.column_step, layout.depth, gemm.rows, copy, gemm.a_row);
            gemm.a = copy;
        }
        gemm_kernels.multiply(&gemm);
    }
}

/* How a team divides C. Threads past the last row of the grid get nothing. */
typedef struct {
    int down;
    int across;
    int64_t row_grain;
} Grid;

static int64_t largest_share(int64_t total, int shares, int64_t grain)
{
    return smaller(divide_up(divide_up(total, grain), shares) * grain, total);
}

/* The team waits for its largest part. Each thread also reads all of its rows of A and its columns
 * of B, so that part should be square. */
static Grid grid_for(const MatrixProduct *product, int threads)
{
    Grid best = {threads, 1, TILE_GRAIN};
    int64_t least = INT64_MAX;
    for (int across = 1; across <= smaller(threads, divide_up(product->columns, PANEL_COLUMNS));
         across++) {
        int down = threads / across;
        int64_t grain = product->rows >= FEW_GRAINS * TILE_GRAIN * down ? TILE_GRAIN : FINE_GRAIN;
        int64_t rows = largest_share(product->rows, down, grain);
        int64_t columns = largest_share(product->columns, across, PANEL_COLUMNS);
        int64_t cost = rows * columns + READING_COST * (rows + columns);
        if (cost < least) {
            least = cost;
            best = (Grid){down, across, grain};
        }
    }
    return best;
}

/* The size of the fewest equal parts of at most `most`, which is a multiple of the grain. */
static int64_t even_part(int64_t total, int64_t most, int64_t grain)
{
    return round_up(divide_up(total, larger(divide_up(total, most), 1)), grain);
}

static void multiply(const MatrixProduct *product, Share share, float *scratch)
{
    Grid grid = grid_for(product, share.count);
    Range columns =
        range_share(product->columns, share.index % grid.across, grid.across, PANEL_COLUMNS);
    Range rows = range_share(product->rows, share.index / grid.across, grid.down, grid.row_grain);

    /* Blocks are even, since a thin last one would cost a whole pass over C, or over A. */
    int64_t widest = product->a.column_step != 1 ? WIDE_BLOCK_COLUMNS : BLOCK_COLUMNS;
    int64_t width = even_part(columns.end - columns.begin, widest, PANEL_COLUMNS);
    int64_t depth = even_part(product->depth, BLOCK_DEPTH, LANES);
    for (int64_t column = columns.begin; column < columns.end && rows.begin < rows.end;
         column += width) {
        for (int64_t term = 0; term < product->depth; term += depth) {
            multiply_block(product, rows, (Range){column, smaller(column + width, columns.end)},
                           (Range){term, smaller(term + depth, product->depth)}, scratch);
        }
    }
}

static void add_column_sums(const float *matrix, int64_t rows, int64_t row_step, Range columns,
                            float *sums)
{
    enum {
        STRIP_ROWS = 64,
        CHAINS = 4
    };
    for (int64_t first = 0; first < rows; first += STRIP_ROWS) {
        int64_t count = smaller(STRIP_ROWS, rows - first);
        for (int64_t column = columns.begin; column < columns.end; column += LANES) {
            const float *from = matrix + first * row_step + column;
            Vector chains[CHAINS] = {{0}};
            int64_t row = 0;
            for (; row + CHAINS <= count; row += CHAINS) {
                UNROLLED
                for (int i = 0; i < CHAINS; i++) {
                    chains[i] += load(from + (row + i) * row_step);
                }
            }
            for (; row < count; row++) {
                chains[0] += load(from + row * row_step);
            }
            int64_t lanes = columns.end - column;
            Vector total = (chains[0] + chains[1]) + (chains[2] + chains[3]);
            store_some(sums + column, load_some(sums + column, lanes) + total, lanes);
        }
    }
}

static void finish_rows(const Epilogue *shared, float *matrix, Range rows, int64_t columns)
{
    const Epilogue epilogue = *shared; /* a copy that no store can alias */
    for (int64_t row = rows.begin; row < rows.end; row++) {
        for (int64_t column = 0; column < columns; column += LANES) {
            int64_t place = row * columns + column;
            int64_t lanes = columns - column;
            Vector value = load_some(matrix + place, lanes);
            store_some(matrix + place, epilogue_finish(&epilogue, value, column, place, lanes),
                       lanes);
        }
    }
}

const MatrixKernels matrix_kernels = {
    .layout = layout_for,
    .pack = pack,
    .transpose = transpose,
    .scratch_floats = BLOCK_DEPTH * WIDE_BLOCK_COLUMNS + BLOCK_ROWS * (BLOCK_DEPTH + LANES),
    .multiply = multiply,
    .add_column_sums = add_column_sums,
    .finish_rows = finish_rows,
};

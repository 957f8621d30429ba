/* Whole matrices: packing, transposing, and products too large to pack in one piece. */
#include "cpu/bf16.h"
#include "cpu/families.h"
#include "cpu/parts.h"

#include <math.h>

enum {
    /* A packed block of B stays in the second-level cache, which is larger where vectors are. */
    BLOCK_DEPTH = 320,
    BLOCK_COLUMNS = LANES == 16 ? 512 : 256,
    /* A transposed A is copied for each block, which costs more than a larger one's misses. */
    WIDE_BLOCK_COLUMNS = 512,
    TRANSPOSED_ROWS = 96, /* at a time */
    TRANSPOSED_STEP = BLOCK_DEPTH + LANES,
    SCRATCH_FLOATS = BLOCK_DEPTH * WIDE_BLOCK_COLUMNS + TRANSPOSED_ROWS * TRANSPOSED_STEP,
    PACKED_STRIP = 8,
    FAR_ROW_FLOATS = 512, /* a matrix with such rows is unlikely to be in the cache */
};

_Static_assert((int)BF16_SCRATCH_FLOATS <= (int)SCRATCH_FLOATS, "bf16 takes the same scratch");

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

#if LANES == 8
/* Shuffles between a vector's halves are slow, so loads fill each half from a row of its own. */
INLINE void transpose_whole_square(const float *from, int64_t from_row, float *to, int64_t to_row)
{
    enum {
        HALF = LANES / 2
    };
    UNROLLED
    for (int column = 0; column < LANES; column += HALF) {
        Vector rows[HALF];
        UNROLLED
        for (int i = 0; i < HALF; i++) {
            const float *upper = from + i * from_row + column;
            rows[i] = _mm256_loadu2_m128(upper + HALF * from_row, upper);
        }
        Vector even[] = {_mm256_unpacklo_ps(rows[0], rows[2]),
                         _mm256_unpackhi_ps(rows[0], rows[2])};
        Vector odd[] = {_mm256_unpacklo_ps(rows[1], rows[3]), _mm256_unpackhi_ps(rows[1], rows[3])};
        UNROLLED
        for (int i = 0; i < 2; i++) {
            store(to + (column + 2 * i) * to_row, _mm256_unpacklo_ps(even[i], odd[i]));
            store(to + (column + 2 * i + 1) * to_row, _mm256_unpackhi_ps(even[i], odd[i]));
        }
    }
}
#else
INLINE void transpose_whole_square(const float *from, int64_t from_row, float *to, int64_t to_row)
{
    transpose_square(from, from_row, LANES, LANES, to, to_row);
}
#endif

/* A block's rows are too short for the processor to fetch ahead by itself. */
INLINE void fetch_square_below(const float *square, int64_t row_step)
{
    UNROLLED
    for (int i = LANES; i < 2 * LANES; i++) {
        __builtin_prefetch(square + i * row_step, 0, SECOND_LEVEL_CACHE);
    }
}

static void transpose(const float *from, int64_t from_row, int64_t rows, int64_t columns, float *to,
                      int64_t to_row)
{
    for (int64_t row = 0; row < rows; row += LANES) {
        for (int64_t column = 0; column < columns; column += LANES) {
            const float *square = from + row * from_row + column;
            float *target = to + column * to_row + row;
            if (from_row >= FAR_ROW_FLOATS && column % LINE_FLOATS == 0) {
                fetch_square_below(square, from_row);
            }
            if (row + LANES <= rows && column + LANES <= columns) {
                transpose_whole_square(square, from_row, target, to_row);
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

    int64_t height = a.column_step == 1 ? rows.end - rows.begin : TRANSPOSED_ROWS;
    for (int64_t row = rows.begin; row < rows.end; row += height) {
        int64_t corner = row * c_row + column;
        gemm.rows = smaller(height, rows.end - row);
        gemm.a = a.data + row * a.row_step + term * a.column_step;
        gemm.c = product->c + corner;
        gemm.epilogue.addend = wanted->addend ? wanted->addend + corner : NULL;
        gemm.epilogue.gate = last && wanted->gate ? wanted->gate + corner : NULL;

        /* Down the columns of a transposed A, each term would be another cache line and page. */
        if (a.column_step != 1 && layout.columns > PANEL_COLUMNS) {
            float *copy = scratch + BLOCK_DEPTH * WIDE_BLOCK_COLUMNS;
            gemm.a_row = TRANSPOSED_STEP;
            gemm.a_step = 1;
            transpose(gemm.a, a.column_step, layout.depth, gemm.rows, copy, gemm.a_row);
            gemm.a = copy;
        }
        (gemm.a_step == 1 ? gemm_kernels.multiply_strips : gemm_kernels.multiply)(&gemm);
    }
}

/* The size of the fewest equal parts of at most `most`, which is a multiple of the grain. */
static int64_t even_part(int64_t total, int64_t most, int64_t grain)
{
    return round_up(divide_up(total, larger(divide_up(total, most), 1)), grain);
}

/* Blocks are even, since a thin last one would cost a whole pass over C, or over A. */
static void multiply_part(const MatrixProduct *product, ResultPart part, float *scratch)
{
    Range rows = part.rows;
    Range columns = part.columns;
    if (product->bf16) {
        product->bf16->multiply_part(product, rows, columns, scratch);
        return;
    }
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

static void multiply(const MatrixProduct *product, Share share, float *scratch)
{
    Parts parts = parts_of(product, share.count);
    for (int part = share.index; part < parts_count(&parts); part = parts_claim(&parts)) {
        multiply_part(product, parts_at(&parts, part), scratch);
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
    .scratch_floats = SCRATCH_FLOATS,
    .multiply = multiply,
    .add_column_sums = add_column_sums,
    .finish_rows = finish_rows,
};

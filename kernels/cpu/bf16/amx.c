/* Every tile is a square of LANES by LANES, so one configuration serves any product. A ragged depth
 * is filled up with zeros in both operands. Rows and columns past the last hold whatever the
 * scratch did, and their sums are never stored. */
#include "cpu/bf16/amx.h"

#include "cpu/bf16/amx_instructions.h"
#include "cpu/lookahead.h"

/* Four tiles of sums, from two of A and two of B. */
enum {
    UPPER_LEFT,
    UPPER_RIGHT,
    LOWER_LEFT,
    LOWER_RIGHT,
    A_UPPER,
    A_LOWER,
    B_LEFT,
    B_RIGHT,
};

#define FOR_EVERY_TILE(value) value, value, value, value, value, value, value, value

typedef Vector Square[LANES];

void amx_begin(void)
{
    static const _Alignas(sizeof(AmxConfiguration))
        AmxConfiguration squares = {.palette = AMX_PALETTE,
                                    .row_bytes = {FOR_EVERY_TILE(sizeof(Vector))},
                                    .rows = {FOR_EVERY_TILE(LANES)}};
    amx_configure(&squares);
}

void amx_end(void)
{
    amx_release();
}

/* ---- Operands ---- */

static void clear_past_depth(float *first, int64_t depth, int64_t step)
{
    int64_t missing = round_up(depth, LANES) - depth;
    if (missing > 0) {
        memset(first + depth * step, 0, (size_t)(missing * step) * sizeof(float));
    }
}

static void transpose_square(float *corner, int64_t step)
{
    Square square;
    UNROLLED
    for (int i = 0; i < LANES; i++) {
        square[i] = load(corner + i * step);
    }
    transpose_vectors(square);
    UNROLLED
    for (int i = 0; i < LANES; i++) {
        store(corner + i * step, square[i]);
    }
}

/* A tile wants a row's pairs to follow one another. Where they do not, each square is transposed
 * in its place. */
void amx_arrange_a(const Gemm *gemm, float *a)
{
    if (gemm->a_step == 1) {
        for (int64_t row = 0; row < gemm->rows; row++) {
            clear_past_depth(a + row * gemm->a_row, gemm->depth, 1);
        }
        return;
    }
    clear_past_depth(a, gemm->depth, gemm->a_step);
    for (int64_t pair = 0; pair < gemm->depth; pair += LANES) {
        for (int64_t row = 0; row < gemm->rows; row += LANES) {
            transpose_square(a + pair * gemm->a_step + row, gemm->a_step);
        }
    }
}

void amx_arrange_b(const Gemm *gemm, float *b)
{
    for (int64_t panel = 0; panel < divide_up(gemm->columns, PANEL_COLUMNS); panel++) {
        clear_past_depth(b + panel * gemm->b_panel, gemm->depth, gemm->b_step);
    }
}

/* ---- The product ---- */

/* The two by two squares from this row and column on, or those of them that C has. */
INLINE void sum_squares(const Gemm *gemm, int64_t row, int64_t column, Square sums[2][2])
{
    const bool has_lower = row + LANES < gemm->rows;
    const bool has_right = column + LANES < gemm->columns;
    const float *a = gemm->a + row * gemm->a_row;
    const float *b = gemm->b + column / PANEL_COLUMNS * gemm->b_panel + column % PANEL_COLUMNS;
    const int64_t a_stride = larger(gemm->a_row, gemm->a_step) * (int64_t)sizeof(float);
    const int64_t b_stride = gemm->b_step * (int64_t)sizeof(float);

    amx_zero(UPPER_LEFT);
    amx_zero(UPPER_RIGHT);
    amx_zero(LOWER_LEFT);
    amx_zero(LOWER_RIGHT);
    for (int64_t pair = 0; pair < gemm->depth; pair += LANES) {
        amx_load(A_UPPER, a + pair * gemm->a_step, a_stride);
        amx_load(B_LEFT, b + pair * gemm->b_step, b_stride);
        amx_add_products(UPPER_LEFT, A_UPPER, B_LEFT);
        if (has_right) {
            amx_load(B_RIGHT, b + pair * gemm->b_step + LANES, b_stride);
            amx_add_products(UPPER_RIGHT, A_UPPER, B_RIGHT);
        }
        if (has_lower) {
            amx_load(A_LOWER, a + pair * gemm->a_step + LANES * gemm->a_row, a_stride);
            amx_add_products(LOWER_LEFT, A_LOWER, B_LEFT);
        }
        if (has_lower && has_right) {
            amx_add_products(LOWER_RIGHT, A_LOWER, B_RIGHT);
        }
    }
    amx_store(UPPER_LEFT, sums[0][0], sizeof(Vector));
    amx_store(UPPER_RIGHT, sums[0][1], sizeof(Vector));
    amx_store(LOWER_LEFT, sums[1][0], sizeof(Vector));
    amx_store(LOWER_RIGHT, sums[1][1], sizeof(Vector));
}

INLINE void finish_square(const Gemm *gemm, int64_t row, int64_t column, const Vector *sums)
{
    const Epilogue *epilogue = &gemm->epilogue;
    const float *addend = epilogue->accumulate ? gemm->c : epilogue->addend;
    const int64_t lanes = gemm->columns - column;
    for (int64_t i = 0; i < smaller(LANES, gemm->rows - row); i++) {
        int64_t place = (row + i) * gemm->c_row + column;
        Vector value = addend ? sums[i] + load_some(addend + place, lanes) : sums[i];
        store_some(gemm->c + place, epilogue_finish(epilogue, value, column, place, lanes), lanes);
    }
}

void amx_multiply(const Gemm *given)
{
    const Gemm gemm = *given; /* which no store can alias */
    Lookahead lookahead = lookahead_over(given->upcoming, divide_up(gemm.rows, LANES) *
                                                              divide_up(gemm.columns, LANES));
    for (int64_t row = 0; row < gemm.rows; row += 2 * LANES) {
        for (int64_t column = 0; column < gemm.columns; column += 2 * LANES) {
            Square sums[2][2];
            sum_squares(&gemm, row, column, sums);
            for (int i = 0; i < 2 && row + i * LANES < gemm.rows; i++) {
                for (int j = 0; j < 2 && column + j * LANES < gemm.columns; j++) {
                    lookahead_advance(&lookahead);
                    finish_square(&gemm, row + i * LANES, column + j * LANES, sums[i][j]);
                }
            }
        }
    }
}

/* AMX's instructions as Intel's manual defines them, with its faults (#GP and #UD alike). Nothing
 * is ever interrupted, and any of several NaNs may be passed on. */
#include "cpu/bf16/amx_instructions.h"

#include "base/element.h"

#include <float.h>
#include <math.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROW_FLOATS = AMX_ROW_BYTES / sizeof(float),
    ROW_HALVES = 2 * ROW_FLOATS,
};

typedef union {
    float floats[AMX_ROWS][ROW_FLOATS];
    uint16_t halves[AMX_ROWS][ROW_HALVES];
} Register;

static _Thread_local AmxConfiguration shapes;
static _Thread_local Register tiles[AMX_TILES];

static void fault_if(bool condition, const char *cause)
{
    if (condition) {
        fprintf(stderr, "emulated AMX: %s\n", cause);
        raise(SIGILL);
        abort();
    }
}

void amx_release(void)
{
    shapes = (AmxConfiguration){0};
    memset(tiles, 0, sizeof tiles);
}

void amx_configure(const AmxConfiguration *configuration)
{
    fault_if(configuration->palette > AMX_PALETTE, "there is no such palette");
    amx_release();
    if (configuration->palette == 0) {
        return;
    }
    for (size_t i = 0; i < sizeof configuration->reserved; i++) {
        fault_if(configuration->reserved[i] != 0, "a reserved byte is set");
    }
    for (int tile = 0; tile < AMX_CONFIGURED_TILES; tile++) {
        int rows = configuration->rows[tile];
        int bytes = configuration->row_bytes[tile];
        fault_if(rows > AMX_ROWS || bytes > AMX_ROW_BYTES, "a tile is too large");
        fault_if((rows == 0) != (bytes == 0), "a tile has rows or columns, but not both");
        fault_if(tile >= AMX_TILES && rows > 0, "the palette has no such tile");
    }
    shapes = *configuration;
}

static int rows_of(int tile)
{
    fault_if(tile < 0 || tile >= AMX_TILES || shapes.rows[tile] == 0, "a tile is not configured");
    return shapes.rows[tile];
}

static int columns_of(int tile)
{
    fault_if(rows_of(tile) > 0 && shapes.row_bytes[tile] % sizeof(float) != 0,
             "a tile's rows are not whole words");
    return shapes.row_bytes[tile] / (int)sizeof(float);
}

/* Of a load or a store. */
static int take_start_row(int tile)
{
    int row = shapes.start_row;
    fault_if(row >= rows_of(tile), "the start row is past the tile");
    shapes.start_row = 0;
    return row;
}

void amx_zero(int tile)
{
    size_t rows = (size_t)rows_of(tile);
    memset(&tiles[tile], 0, rows * AMX_ROW_BYTES);
    shapes.start_row = 0;
}

void amx_load(int tile, const void *from, int64_t stride)
{
    size_t bytes = (size_t)columns_of(tile) * sizeof(float);
    for (int row = take_start_row(tile); row < rows_of(tile); row++) {
        memcpy(tiles[tile].floats[row], (const char *)from + row * stride, bytes);
    }
}

void amx_store(int tile, void *to, int64_t stride)
{
    size_t bytes = (size_t)columns_of(tile) * sizeof(float);
    for (int row = take_start_row(tile); row < rows_of(tile); row++) {
        memcpy((char *)to + row * stride, tiles[tile].floats[row], bytes);
    }
}

static inline float flushed(float value)
{
    return fabsf(value) < FLT_MIN ? copysignf(0, value) : value;
}

/* The pairs' lower halves are summed apart from their upper ones. A double holds a product exactly.
 */
static void add_row_products(float *sums, const float *a, const float *b, int pairs)
{
    float apart[ROW_HALVES] = {0};
    for (int pair = 0; pair < pairs; pair++, a += 2, b += ROW_HALVES) {
        for (int j = 0; j < ROW_HALVES; j++) {
            apart[j] = flushed((float)(apart[j] + (double)a[j % 2] * b[j]));
        }
    }
    for (int j = 0; j < ROW_FLOATS; j++) {
        sums[j] = flushed(flushed(sums[j]) + flushed(apart[2 * j] + apart[2 * j + 1]));
    }
}

static void widen(int tile, float wide[AMX_ROWS * ROW_HALVES])
{
    for (int i = 0; i < AMX_ROWS * ROW_HALVES; i++) {
        wide[i] = flushed(bf16_widen(tiles[tile].halves[i / ROW_HALVES][i % ROW_HALVES]));
    }
}

void amx_add_products(int sums, int a, int b)
{
    fault_if(sums == a || sums == b || a == b, "a product names a tile twice");
    fault_if(rows_of(sums) != rows_of(a) || columns_of(sums) != columns_of(b) ||
                 columns_of(a) != rows_of(b),
             "the shapes of a product's tiles do not match");
    float wide_a[AMX_ROWS * ROW_HALVES];
    float wide_b[AMX_ROWS * ROW_HALVES];
    widen(a, wide_a);
    widen(b, wide_b);
    for (int row = 0; row < rows_of(sums); row++) {
        add_row_products(tiles[sums].floats[row], wide_a + row * ROW_HALVES, wide_b, rows_of(b));
    }
    shapes.start_row = 0;
}

/* How a team divides a product's result.
 *
 * The threads stand in a grid, with a cell for each. Cores differ in speed from moment to moment,
 * so a cell is cut into a half, a quarter and so on, and threads claim these parts as they come
 * free, the largest first. The parts are the same whoever takes them, and so are the numbers. */
#ifndef KERNELS_CPU_PARTS_H
#define KERNELS_CPU_PARTS_H

#include "cpu/families.h"

enum {
    READING_COST = 64, /* of an element of A or B, in multiplications */
    /* A thread with fewer grains of rows than this has them counted in the usual register tiles. */
    FEW_GRAINS = 4,
    FINE_GRAIN = 6,
    /* The thinnest part that repays packing an operand again, and that repays only reading it. */
    LEAST_PACKED_SIDE = 192,
    LEAST_READ_SIDE = 64,
};

typedef struct {
    Range rows;
    Range columns;
} ResultPart;

/* Threads past the last row of the grid have an empty cell. */
typedef struct {
    int down;
    int across;
    int64_t row_grain;
    int64_t cell_rows; /* of the largest */
    int64_t cell_columns;
} Grid;

/* Parts are numbered with the cells' first ones first, so a thread begins with its own index. */
typedef struct {
    const MatrixProduct *product;
    Grid grid;
    bool cuts_rows;
    int cuts; /* parts in a cell */
    int cells;
} Parts;

static inline int64_t largest_share(int64_t total, int shares, int64_t grain)
{
    return smaller(divide_up(divide_up(total, grain), shares) * grain, total);
}

/* The team waits for its largest cell. Each thread also reads all of its rows of A and its columns
 * of B, so that cell should be square. */
static inline Grid grid_for(const MatrixProduct *product, int threads)
{
    Grid best = {threads, 1, TILE_GRAIN, 0, 0};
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
            best = (Grid){down, across, grain, rows, columns};
        }
    }
    return best;
}

static inline Parts parts_of(const MatrixProduct *product, int threads)
{
    Grid grid = grid_for(product, threads);
    int64_t least_columns = product->a.column_step == 1 ? LEAST_READ_SIDE : LEAST_PACKED_SIDE;
    int64_t by_rows = grid.cell_rows / LEAST_PACKED_SIDE;
    int64_t by_columns = grid.cell_columns / least_columns;
    Parts parts = {product, grid, by_rows > by_columns, 1, threads};
    if (product->claimed && threads > 1) {
        for (int64_t fitting = larger(by_rows, by_columns); fitting > 1; fitting /= 2) {
            parts.cuts++;
        }
    }
    return parts;
}

static inline int parts_count(const Parts *parts)
{
    return parts->cuts * parts->cells;
}

/* A thread's next part, which is past the last when none is left. */
static inline int parts_claim(const Parts *parts)
{
    atomic_int *claimed = parts->product->claimed;
    return parts->cells +
           (parts->cuts > 1 ? atomic_fetch_add_explicit(claimed, 1, memory_order_relaxed) : 0);
}

/* Where one of a side's cuts begins. The last takes all that is left. */
static inline int64_t cut_at(Range side, int64_t grain, int cut, int cuts)
{
    int64_t grains = divide_up(side.end - side.begin, grain);
    int64_t left = cut < cuts ? grains : 0;
    for (int earlier = 0; earlier < cut; earlier++) {
        left /= 2;
    }
    return smaller(side.begin + (grains - left) * grain, side.end);
}

/* It may be empty. */
static inline ResultPart parts_at(const Parts *parts, int number)
{
    const MatrixProduct *product = parts->product;
    Grid grid = parts->grid;
    int cell = number % parts->cells;
    int cut = number / parts->cells;
    ResultPart part = {
        range_share(product->rows, cell / grid.across, grid.down, grid.row_grain),
        range_share(product->columns, cell % grid.across, grid.across, PANEL_COLUMNS)};
    Range *side = parts->cuts_rows ? &part.rows : &part.columns;
    int64_t grain = parts->cuts_rows ? grid.row_grain : PANEL_COLUMNS;
    *side =
        (Range){cut_at(*side, grain, cut, parts->cuts), cut_at(*side, grain, cut + 1, parts->cuts)};
    return part;
}

#endif

/* Winograd's method for large weights, which are never whole in their transformed form.
 *
 * A chunk's patches are transformed into shared memory, in slices of channels that are each one run
 * of memory. A thread then claims a few of the result's channels, and transforms their weights a
 * slice at a time in its cache. For the weights' gradient it claims a rectangle of that. */
#include "cpu/batch_product.h"
#include "cpu/winograd.h"

enum {
    MAX_CHUNK_PATCHES = 144,
    MAX_GRADIENT_CHUNK_PATCHES = 256,
    IMAGE_SLICE = 64,
    RESULT_SLICE = 2 * LANES,
    /* For the weights' gradient. */
    FILTER_SLICE = 48,
    CHANNEL_SLICE = 32,
};

/* Transformed patches: (slices, 36, patches, width). */
typedef struct {
    int64_t channels;
    int64_t width;
    int64_t count;
    int64_t plane;
    int64_t start; /* in its memory */
} Slices;

typedef struct {
    Tiling tiling;
    int64_t patches; /* in the batch */
    int64_t chunk;
    Slices images;
    Slices results; /* or their gradients, which are shared too */
} Layout;

static Slices slices_of(int64_t channels, int64_t width, int64_t patches)
{
    return (Slices){channels, width, divide_up(channels, width), plane_of(patches * width), 0};
}

static int64_t slices_floats(Slices slices)
{
    return slices.count * POINTS * slices.plane;
}

static Range slice_channels(Slices slices, int64_t index)
{
    return batch_piece(slices.channels, slices.width, index);
}

static Points slice_points(Slices slices, float *memory, int64_t index)
{
    return (Points){memory + slices.start + index * POINTS * slices.plane, slices.width,
                    slices.plane};
}

static Layout layout_of(const Product *product)
{
    bool of_weights = product->pass == PASS_WEIGHTS;
    Tiling tiling = tiling_of(product);
    int64_t patches = (int64_t)product->tile * tiling.patches_each;
    int64_t chunk =
        batch_chunk_size(patches, of_weights ? MAX_GRADIENT_CHUNK_PATCHES : MAX_CHUNK_PATCHES);
    Layout layout = {
        tiling, patches, chunk,
        slices_of(tiling.image.channels, of_weights ? CHANNEL_SLICE : IMAGE_SLICE, chunk),
        slices_of(tiling.result.channels, of_weights ? FILTER_SLICE : RESULT_SLICE, chunk)};
    layout.results.start = of_weights ? slices_floats(layout.images) : 0;
    return layout;
}

/* One slice of the weights, or of their gradient, at the start of a thread's memory. */
static Points own_weights(const Product *product, float *scratch)
{
    if (product->pass == PASS_WEIGHTS) {
        return (Points){scratch, CHANNEL_SLICE, plane_of(FILTER_SLICE * CHANNEL_SLICE)};
    }
    return (Points){scratch, RESULT_SLICE, plane_of(IMAGE_SLICE * RESULT_SLICE)};
}

static bool suits(const Product *product)
{
    return winograd_transforms.suits(product);
}

static BatchNeeds needs(const Product *product)
{
    Layout layout = layout_of(product);
    BatchNeeds needed = {.chunks = divide_up(layout.patches, layout.chunk),
                         .parts = layout.results.count,
                         .shared_floats = (size_t)slices_floats(layout.images),
                         .scratch_floats = (size_t)(POINTS * own_weights(product, NULL).plane)};
    if (product->pass == PASS_WEIGHTS) {
        needed.parts *= layout.images.count;
        needed.shared_floats += (size_t)slices_floats(layout.results);
    } else {
        needed.scratch_floats += (size_t)(POINTS * layout.results.plane);
    }
    return needed;
}

static void rearrange(const BatchWork *work, int64_t chunk)
{
    Layout layout = layout_of(work->product);
    bool of_weights = work->product->pass == PASS_WEIGHTS;
    Range patches = batch_piece(layout.patches, layout.chunk, chunk);
    Range mine = share_of(work->share, patches.end - patches.begin, 1);
    Extent extent = {.rows = {patches.begin + mine.begin, patches.begin + mine.end}};

    for (int64_t slice = 0; slice < layout.images.count; slice++) {
        Points to = slice_points(layout.images, work->shared, slice);
        to.corner += mine.begin * to.row;
        extent.columns = slice_channels(layout.images, slice);
        winograd_transforms.images(&layout.tiling, of_weights ? work->input : work->source, extent,
                                   to);
    }
    for (int64_t slice = 0; of_weights && slice < layout.results.count; slice++) {
        Points to = slice_points(layout.results, work->shared, slice);
        to.corner += mine.begin * to.row;
        extent.columns = slice_channels(layout.results, slice);
        winograd_transforms.gradients(&layout.tiling, work->source, extent, to);
    }
}

/* Each point's product fetches what the next one reads from shared memory. */
static void multiply_points(Gemm gemm, Points a, Points b, Points c, bool b_is_shared)
{
    gemm.segments = 1;
    gemm.b_panel = PANEL_COLUMNS;
    gemm.b_step = b.row;
    gemm.c_row = c.row;
    for (int point = 0; point < POINTS; point++) {
        gemm.a = a.corner + point * a.plane;
        gemm.b = b.corner + point * b.plane;
        gemm.c = c.corner + point * c.plane;
        gemm.upcoming[0] = (Upcoming){gemm.a + a.plane, point + 1 < POINTS ? a.plane : 0};
        gemm.upcoming[1] = (Upcoming){gemm.b + b.plane, b_is_shared ? b.plane : 0};
        gemm_kernels.multiply(&gemm);
    }
}

static void convolve_part(const BatchWork *work, const Layout *layout, Range patches, int64_t part)
{
    Range columns = slice_channels(layout->results, part);
    Points weights = own_weights(work->product, work->scratch);
    Points results = slice_points(layout->results, work->scratch + POINTS * weights.plane, 0);

    for (int64_t slice = 0; slice < layout->images.count; slice++) {
        Range channels = slice_channels(layout->images, slice);
        winograd_transforms.weights(work->product, work->weights, (Extent){channels, columns},
                                    weights);
        Gemm gemm = {.rows = patches.end - patches.begin,
                     .columns = round_up(columns.end - columns.begin, LANES),
                     .depth = channels.end - channels.begin,
                     .a_row = layout->images.width,
                     .a_step = 1,
                     .epilogue.accumulate = slice > 0};
        multiply_points(gemm, slice_points(layout->images, work->shared, slice), weights, results,
                        false);
    }
    winograd_transforms.restore_results(&layout->tiling, results, (Extent){patches, columns},
                                        &work->epilogue, work->result);
}

static void add_part_of_gradient(const BatchWork *work, const Layout *layout, Range patches,
                                 int64_t part)
{
    int64_t down = part / layout->images.count;
    int64_t across = part % layout->images.count;
    Extent extent = {slice_channels(layout->results, down), slice_channels(layout->images, across)};
    Points sums = own_weights(work->product, work->scratch);
    Gemm gemm = {.rows = extent.rows.end - extent.rows.begin,
                 .columns = round_up(extent.columns.end - extent.columns.begin, LANES),
                 .depth = patches.end - patches.begin,
                 .a_row = 1,
                 .a_step = layout->results.width};
    multiply_points(gemm, slice_points(layout->results, work->shared, down),
                    slice_points(layout->images, work->shared, across), sums, true);
    winograd_transforms.restore_gradient(work->product, sums, extent, patches.begin > 0,
                                         work->result);
}

static void multiply(const BatchWork *work, int64_t chunk)
{
    Layout layout = layout_of(work->product);
    Range patches = batch_piece(layout.patches, layout.chunk, chunk);
    int64_t parts = needs(work->product).parts;
    for (int64_t part = work->share.index; part < parts;
         part = work->share.count + atomic_fetch_add(work->claimed, 1)) {
        if (work->product->pass == PASS_WEIGHTS) {
            add_part_of_gradient(work, &layout, patches, part);
        } else {
            convolve_part(work, &layout, patches, part);
        }
    }
}

const BatchAlgorithm batch_winograd_algorithm = {"batch Winograd", suits, needs, rearrange,
                                                 multiply};

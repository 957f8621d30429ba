/* Random changes to training images. All of a sample's images move together, its targets too.
 *
 * Places are worked out in whole numbers, so that host and device pick the very same pixels. */
#ifndef BASE_AUGMENTATION_H
#define BASE_AUGMENTATION_H

#include "base/random.h"
#include "base/shape.h"

/* A share of a side, of an area or of a pixel counts in parts of FULL_SHARE. */
enum {
    SHARE_BITS = 15,
    FULL_SHARE = 1 << SHARE_BITS,
    MOST_DISTORTION = FULL_SHARE / 3, /* one side is stretched this much more than the other */
};

/* An image is stretched, shifted, mirrored and cut, in that order. */
typedef struct {
    int crop;  /* shift by up to this many pixels each way, filling with black */
    bool flip; /* mirror half of the images left to right */
    uint32_t key;
    uint32_t first;      /* sample's place in the whole batch */
    uint32_t least_area; /* stretch a part of at least this share over the whole; 0 for never */
    int cutout;          /* the side of a square of the inputs that is set to 0 */
} Augmentation;

/* A part of one of an image's sides, in shares of it. */
typedef struct {
    uint32_t start;
    uint32_t length;
} SidePart;

/* A square that may reach past the image's edges. Its centre is in shares, its side in pixels. */
typedef struct {
    uint32_t y;
    uint32_t x;
    int side;
} Hole;

/* What happens to one sample. With all zero, nothing does. */
typedef struct {
    int down;
    int right;
    bool mirrored;
    bool is_stretched;
    SidePart vertical;
    SidePart horizontal;
    Hole hole;
} Placement;

/* A point on a line of pixels. */
typedef struct {
    int before;
    int after;
    float share; /* of the way from one's centre to the other's */
    int nearest;
} Between;

/* A sample's random numbers, but for those of its shift and flip. */
typedef enum {
    DRAW_AREA,
    DRAW_DISTORTION,
    DRAW_IS_WIDE,
    DRAW_TOP,
    DRAW_LEFT,
    DRAW_HOLE_Y,
    DRAW_HOLE_X,
} PlacementDraw;

static inline uint32_t augmentation_share(double share)
{
    return (uint32_t)ceil(share * FULL_SHARE);
}

/* From 0 to `most`. */
PORTABLE uint32_t placement_draw(uint32_t key, PlacementDraw draw, uint32_t most)
{
    return random_bits(key, (uint32_t)draw) % (most + 1);
}

/* The part has the area that is drawn, even where the image's edge limits its longer side. */
PORTABLE void placement_stretch(Placement *placement, uint32_t key, uint32_t least_area)
{
    uint32_t area = least_area + placement_draw(key, DRAW_AREA, FULL_SHARE - least_area);
    uint32_t ratio = FULL_SHARE + placement_draw(key, DRAW_DISTORTION, MOST_DISTORTION);
    uint32_t longer = (uint32_t)sqrtf((float)(area * ratio)); /* IEEE 754 fixes its rounding */
    longer = longer < FULL_SHARE ? longer : (uint32_t)FULL_SHARE;
    uint32_t shorter = (area * FULL_SHARE + longer - 1) / longer;

    bool is_wide = placement_draw(key, DRAW_IS_WIDE, 1);
    placement->is_stretched = true;
    placement->vertical.length = is_wide ? shorter : longer;
    placement->horizontal.length = is_wide ? longer : shorter;
    placement->vertical.start =
        placement_draw(key, DRAW_TOP, FULL_SHARE - placement->vertical.length);
    placement->horizontal.start =
        placement_draw(key, DRAW_LEFT, FULL_SHARE - placement->horizontal.length);
}

/* Stored runs depend on which numbers each change draws. */
PORTABLE Placement augmentation_place(Augmentation augmentation, uint32_t index)
{
    index += augmentation.first;
    uint32_t span = 2 * (uint32_t)augmentation.crop + 1;
    Placement placement = {0, 0, false, false, {0, 0}, {0, 0}, {0, 0, augmentation.cutout}};
    placement.down = (int)(random_bits(augmentation.key, 3 * index) % span) - augmentation.crop;
    placement.right =
        (int)(random_bits(augmentation.key, 3 * index + 1) % span) - augmentation.crop;
    placement.mirrored = augmentation.flip && (random_bits(augmentation.key, 3 * index + 2) & 1);
    if (augmentation.least_area > 0) {
        placement_stretch(&placement, random_bits(~augmentation.key, index),
                          augmentation.least_area);
    }
    if (augmentation.cutout > 0) {
        uint32_t key = random_bits(~augmentation.key, index);
        placement.hole.y = placement_draw(key, DRAW_HOLE_Y, FULL_SHARE - 1);
        placement.hole.x = placement_draw(key, DRAW_HOLE_X, FULL_SHARE - 1);
    }
    return placement;
}

/* Whether pixels change places, which the targets' then do too. */
PORTABLE bool augmentation_moves(Augmentation augmentation, Shape shape)
{
    return shape.kind == SHAPE_IMAGE &&
           (augmentation.crop > 0 || augmentation.flip || augmentation.least_area > 0);
}

PORTABLE bool augmentation_changes(Augmentation augmentation, Shape shape)
{
    return augmentation_moves(augmentation, shape) ||
           (shape.kind == SHAPE_IMAGE && augmentation.cutout > 0);
}

/* Where the centre of a pixel comes from, on a side of `pixels`. */
PORTABLE Between stretch_source(SidePart part, int pixel, int pixels)
{
    int64_t from_edge = (int64_t)part.start * pixels + (2 * (int64_t)pixel + 1) * part.length / 2;
    int64_t from_centre = from_edge > FULL_SHARE / 2 ? from_edge - FULL_SHARE / 2 : 0;
    Between between;
    between.before = (int)(from_centre >> SHARE_BITS);
    between.after = between.before + (between.before < pixels - 1);
    between.share = (float)(int)(from_centre & (FULL_SHARE - 1)) * (1.0f / (int)FULL_SHARE);
    between.nearest = (int)(from_edge >> SHARE_BITS);
    return between;
}

PORTABLE bool hole_spans(uint32_t centre, int side, int pixel, int pixels)
{
    int first = (int)((int64_t)centre * pixels >> SHARE_BITS) - side / 2;
    return pixel >= first && pixel < first + side;
}

PORTABLE bool hole_covers(Hole hole, Shape shape, int y, int x)
{
    return hole_spans(hole.y, hole.side, y, shape.height) &&
           hole_spans(hole.x, hole.side, x, shape.width);
}

#endif

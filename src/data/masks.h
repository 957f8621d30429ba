/* Masks that were saved as pictures, where a colour or a shade of grey stands for each class. */
#ifndef DATA_MASKS_H
#define DATA_MASKS_H

#include "data/loader.h"

/* Of targets that are images, and hold `array`'s values as they are. */
typedef enum {
    MASK_NONE,    /* class numbers already, or a picture */
    MASK_SHADES,  /* a few greys that lie far apart, such as 0, 128 and 255 */
    MASK_COLOURS, /* a few, or one grey in three channels */
    MASK_BLURRED, /* black and white, but for the noise that JPEG adds */
} MaskKind;

MaskKind mask_kind(const Samples parts[PART_COUNT], const Array *array);

/* Leaves such masks with one channel, of class numbers or of 0 and 255, and any others as they are.
 * An earlier run's are read as it read them. `classes` is how many were stated, or 0, and becomes
 * how many colours there are. */
bool masks_decode(Loader *loader, const ArraySet sets[PART_COUNT], int *classes);

/* Whether an earlier run's classes are colours. `preparation` may be NULL. */
bool masks_have_palette(const json_t *preparation);

/* Whether labels vary as a picture's levels do: there are many, and most neighbours differ. */
bool mask_is_rough(const Samples *samples, int classes);

#endif

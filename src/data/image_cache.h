/* Decoded images, kept on disk so that the second start maps one file and decodes nothing. */
#ifndef DATA_IMAGE_CACHE_H
#define DATA_IMAGE_CACHE_H

#include "data/loader.h"

typedef struct {
    const uint8_t *pixels; /* of the images that could be decoded, in order */
    const uint8_t *usable; /* for each file, whether it could be */
} DecodedImages;

/* Gives a notice for each file that is broken. The result lives as long as the dataset. */
bool image_cache_open(Loader *loader, const char *folder, char *const *paths, int count, int side,
                      DecodedImages *images);

#endif

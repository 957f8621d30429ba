/* One JPEG or PNG file, as a square of RGB bytes. Safe to call from several threads. */
#ifndef DATA_PICTURE_H
#define DATA_PICTURE_H

#include "base/error.h"

#include <stdint.h>

enum {
    PICTURE_CHANNELS = 3,
    MAX_PICTURE_SIDE = 30000,
    MAX_PICTURE_PIXELS = 100000000,
};

/* Scales the shorter side to `side` and keeps the middle. Transparent parts become white. */
bool picture_load(const char *path, int side, uint8_t *pixels, Error *error);

/* 0 if the file cannot be read. */
int picture_shorter_side(const char *path);

#endif

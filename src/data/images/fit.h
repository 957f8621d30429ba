/* Fits decoded pictures, which are square and in colour, to the sizes that a model asks for. */
#ifndef DATA_IMAGES_FIT_H
#define DATA_IMAGES_FIT_H

#include "data/loader.h"

/* The side of the square that covers the model's input; 0 if the model does not say. */
int fit_side(const Loader *loader);

/* Grey if the model takes one channel, and the square's middle if it takes a rectangle. */
Shape fit_shape(const Loader *loader, int side);

/* Gives samples of such squares their task's shape. Grey is as Pillow's convert("L") makes it. */
bool fit_pictures(Loader *loader, int side, Samples *samples);

#endif

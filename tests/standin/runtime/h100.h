/* The limits of an H100 SXM that more than one part of the stand-in needs. */
#ifndef STANDIN_H100_H
#define STANDIN_H100_H

enum {
    H100_MAX_BLOCK_THREADS = 1024,
    H100_MAX_BLOCK_DEPTH = 64,
    H100_MAX_GRID_WIDTH = 2147483647,
    H100_MAX_GRID_HEIGHT = 65535,
    H100_SHARED_BYTES = 49152,
    H100_CLOCK_KILOHERTZ = 1980000,
};

#endif

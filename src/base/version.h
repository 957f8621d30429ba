/* The program and its CUDA plug-in must have the same. */
#ifndef BASE_VERSION_H
#define BASE_VERSION_H

#define NNTUI_VERSION "0.1.0"

#endif

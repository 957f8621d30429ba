/* A run's control socket, which only its owner can use. */
#ifndef RUN_CONTROL_H
#define RUN_CONTROL_H

#include "base/error.h"

/* Each returns a socket, or -1. */
int control_listen(const char *run_folder, Error *error);
int control_accept(int listener);
int control_connect(const char *run_folder, Error *error);

#endif

/* The faults and shortcuts that standin.h lets a test or the environment ask for. */
#ifndef STANDIN_CONTROLS_H
#define STANDIN_CONTROLS_H

#include "../standin.h"

enum {
    KERNEL_WORD_BYTES = 256
};

struct controls {
    long fail_allocation;
    long fail_execute;
    long fail_plans;
    long fail_link;
    long slowdown;
    bool fail_capture;
    bool fail_persistent;
    bool fail_cooperation;
    long crash_engine;
    long wrong_engine;
    char wrong_kernel[KERNEL_WORD_BYTES]; /* empty for none */
    bool wrong_persistent;
    bool wrong_graph;
    bool wrong_epilogue;
    bool eager_loading;
    bool compile_plans;
    enum standin_skip skip;
};

struct controls controls_read(void);

/* Whether `choice`, which may stand for no engine or for all, takes in this global index. */
bool engine_is_chosen(long choice, long engine);

#endif

/* Sets the controls from the environment or from a test. See controls.h. */
#include "controls.h"

#include "state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool environment_says(const char *name, const char *word)
{
    const char *text = getenv(name);
    return text && strcmp(text, word) == 0;
}

static long environment_engine(const char *name)
{
    const bool all = environment_says(name, "all");
    return all ? STANDIN_ALL_ENGINES : environment_number(name, STANDIN_NO_ENGINE);
}

static void choose_kernel(struct controls *controls, const char *word)
{
    snprintf(controls->wrong_kernel, sizeof controls->wrong_kernel, "%s", word ? word : "");
}

struct controls controls_read(void)
{
    struct controls controls = {
        .fail_allocation = environment_number("STANDIN_FAIL_ALLOCATION", 0),
        .fail_capture = environment_number("STANDIN_FAIL_CAPTURE", 0),
        .fail_execute = environment_number("STANDIN_FAIL_EXECUTE", 0),
        .fail_plans = environment_number("STANDIN_FAIL_PLANS", 0),
        .fail_link = environment_number("STANDIN_FAIL_LINK", 0),
        .slowdown = environment_number("STANDIN_SLOWDOWN", 1),
        .fail_persistent = environment_number("STANDIN_FAIL_PERSISTENT", 0),
        .fail_cooperation = environment_number("STANDIN_FAIL_COOPERATION", 0),
        .crash_engine = environment_engine("STANDIN_CRASH_ENGINE"),
        .wrong_engine = environment_engine("STANDIN_WRONG_ENGINE"),
        .wrong_persistent = environment_number("STANDIN_WRONG_PERSISTENT", 0),
        .wrong_graph = environment_number("STANDIN_WRONG_GRAPH", 0),
        .wrong_epilogue = environment_number("STANDIN_WRONG_EPILOGUE", 0),
        .eager_loading = environment_says("CUDA_MODULE_LOADING", "EAGER"),
        .compile_plans = environment_number("STANDIN_COMPILE_PLANS", 0),
        .skip = environment_number("STANDIN_SKIP_WORK", STANDIN_SKIP_NOTHING),
    };
    choose_kernel(&controls, getenv("STANDIN_WRONG_KERNEL"));
    return controls;
}

bool engine_is_chosen(long choice, long engine)
{
    return choice == STANDIN_ALL_ENGINES || choice == engine;
}

void standin_fail_allocation(long nth)
{
    LOCK();
    state.controls.fail_allocation = nth;
}

void standin_fail_capture(bool enabled)
{
    LOCK();
    state.controls.fail_capture = enabled;
}

void standin_fail_execute(long nth)
{
    LOCK();
    state.controls.fail_execute = nth;
}

void standin_fail_plans(long count)
{
    LOCK();
    state.controls.fail_plans = count;
}

void standin_fail_link(long nth)
{
    LOCK();
    state.controls.fail_link = nth;
}

void standin_fail_persistent(bool enabled)
{
    LOCK();
    state.controls.fail_persistent = enabled;
}

void standin_fail_cooperation(bool enabled)
{
    LOCK();
    state.controls.fail_cooperation = enabled;
}

void standin_crash_engine(long engine)
{
    LOCK();
    state.controls.crash_engine = engine;
}

void standin_wrong_engine(long engine)
{
    LOCK();
    state.controls.wrong_engine = engine;
}

void standin_wrong_persistent(bool enabled)
{
    LOCK();
    state.controls.wrong_persistent = enabled;
}

void standin_wrong_graph(bool enabled)
{
    LOCK();
    state.controls.wrong_graph = enabled;
}

void standin_wrong_epilogue(bool enabled)
{
    LOCK();
    state.controls.wrong_epilogue = enabled;
}

void standin_wrong_kernel(const char *word)
{
    LOCK();
    choose_kernel(&state.controls, word);
}

void standin_skip_work(enum standin_skip level)
{
    LOCK();
    state.controls.skip = level;
}

/* Runs the engine on the CUDA back end with the stand-in device, or on the CPU to compare with. */
#ifndef TESTS_CUDA_RIG_H
#define TESTS_CUDA_RIG_H

#include "base/text.h"
#include "engine/engine.h"
#include "tests/standin/standin.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

enum {
    RIG_MAX_LOSSES = 256
};

/* Each is YAML, or the name of a built-in. Without a dataset, the model takes its own. */
typedef struct {
    const char *model;
    const char *dataset;
} Subject;

/* Small, with odd sizes. Between them they have every op and every way to run an LSTM. */
extern const Subject subject_table;
extern const Subject subject_images;
extern const Subject subject_sequences;

typedef struct {
    Job job;
    Engine engine;
    Error error;
    char notices[2048]; /* with the fallbacks */
    int fallbacks;
    int progress_reports;
    bool cancels;
    float losses[RIG_MAX_LOSSES];
    int loss_count;
} Rig;

/* The stand-in's controls, from the plug-in. */
typedef struct {
    void (*reset)(void);
    void (*read_counters)(struct standin_counters *result);
    void (*fail_allocation)(long nth);
    void (*fail_capture)(bool enabled);
    void (*fail_execute)(long nth);
    void (*fail_plans)(long count);
    void (*wrong_engine)(long index);
    void (*crash_engine)(long index);
    void (*wrong_kernel)(const char *word);
    void (*wrong_persistent)(bool enabled);
    void (*fail_persistent)(bool enabled);
    void (*fail_cooperation)(bool enabled);
    void (*wrong_graph)(bool enabled);
    void (*wrong_epilogue)(bool enabled);
    void (*skip_work)(enum standin_skip level);
} Standin;

extern Standin standin;

struct standin_counters standin_counters(void);

/* For cmocka, around each test. The second checks that nothing is left on the device. */
int rig_set_up(void **state);
int rig_tear_down(void **state);
void rig_forget_leftovers(void);

#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_set_up, rig_tear_down)

/* Fails the test with the rig's error unless `done`. */
void rig_expect(const Rig *rig, bool done);

/* `settings` is like "mode=benchmark lr=0.1". Unless they say otherwise, the device is the
 * stand-in and the first-use check is off. Each test has a cache folder of its own. */
Rig *rig_new(Subject subject, const char *settings, bool outline_only);
bool rig_start(Rig *rig);
Rig *rig_open(Subject subject, const char *settings);
void rig_close(Rig *rig);

void rig_edit(Rig *rig, const char *settings);

Program *rig_make_ready(Rig *rig) __attribute__((returns_nonnull));

/* The first leaves steps in flight; the second waits for them all. */
bool rig_submit(Rig *rig, int steps);
bool rig_train(Rig *rig, int steps);
Score rig_validate(Rig *rig);

/* The kinds that every run has: only one with `ema` has an average. */
#define RIG_STATE_KINDS STATE_AVERAGE

/* To be freed. */
float *rig_read(Rig *rig, StateKind kind);

void assert_contains(const char *text, const char *part);

#endif

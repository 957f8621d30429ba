/* Writes a language model's sample between steps, and sends it as `sample` events.
 *
 * It changes nothing of the run. A failure is a notice, after which it rests until the prompt
 * changes. For a run that is not on text, every call does nothing. No step may be in flight for
 * any but writer_is_due(). */
#ifndef TRAIN_SAMPLE_WRITER_H
#define TRAIN_SAMPLE_WRITER_H

#include "generate/generator.h"
#include "train/inbox.h"
#include "train/sample_pace.h"
#include "train/sample_prompt.h"
#include "train/stepper.h"

/* What the last sample was of, and how it went. */
typedef struct {
    int64_t step;
    int branch;
    SettingText prompt; /* the setting */
    int tokens;
    bool was_interrupted;
    bool has_failed;
} WrittenSample;

typedef struct {
    Stepper *stepper;
    Inbox *inbox; /* a command in which cuts a sample short */
    SamplePace pace;
    SuggestedPrompt suggested; /* its text is NULL until it is needed */
    Generator *generator;      /* likewise */
    int64_t threads;           /* that the generator was opened with */
    WrittenSample last;
    bool tries_again; /* once, after an interruption */
} SampleWriter;

/* `planning_seconds` went on the training step's program, and are the first guess at its own. */
void writer_init(SampleWriter *writer, Stepper *stepper, Inbox *inbox, double planning_seconds);

/* Before the engine is closed. It may be zeroed. */
void writer_close(SampleWriter *writer);

/* While training: at once for a new prompt or branch, and otherwise by the pace. Asking is cheap.
 */
bool writer_is_due(const SampleWriter *writer);
void writer_write_due(SampleWriter *writer);

/* Each unless the last sample still holds. A pause costs training nothing, and so has no pace. */
void writer_write_in_pause(SampleWriter *writer);
void writer_write_last(SampleWriter *writer, bool is_in_haste);

#endif

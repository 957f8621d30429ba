/* What the training thread tells the hub, and what the hub tells it.
 *
 * Steps are plain values. Everything rarer is an event or a snapshot on the heap, whose ownership
 * passes with the dispatch. */
#ifndef TRAIN_EVENTS_H
#define TRAIN_EVENTS_H

#include "engine/snapshot.h"
#include "events/event.h"

/* The version of the events and of the run folder. */
enum {
    RUN_FORMAT_WHOLE = 1,        /* each checkpoint has the whole model */
    RUN_FORMAT_FROZEN_APART = 2, /* frozen parameters are stored once, beside the checkpoints */
    RUN_FORMAT_TORCH = 3,        /* likewise, and the model is a .pt2 file beside them */
    RUN_FORMAT_EXTENDED = 4,     /* it has text, a published model, or a setting that 3 lacks */
    RUN_FORMAT_NEWEST = RUN_FORMAT_EXTENDED,
};

/* One step, or several in a row. Adding tallies loses no spike. */
typedef struct {
    int64_t count;
    int64_t step; /* these five are the last step's */
    int64_t epoch;
    int64_t batch_size;
    double rate;
    double share_done;
    int64_t samples;
    double tokens; /* without padding, on average; 0 unless they are text */
    double loss_sum;
    double loss_min;
    double loss_max;
    double seconds;
    double busy_seconds;
    double loss_scale; /* these two are the last step's; 0 unless it scaled its loss */
    int64_t skipped_updates;
    size_t device_bytes; /* 0 on the CPU, where the hub measures the process */
} StepTally;

void tally_add(StepTally *tally, const StepTally *later);
Event tally_event(const StepTally *tally);

typedef enum {
    SAVE_LATEST,
    SAVE_BEST,
    SAVE_FINAL,
} SaveKind;

typedef enum {
    DISPATCH_STEPS,
    DISPATCH_EVENT,
    DISPATCH_SNAPSHOT,
} DispatchKind;

/* One slot of the ring from the training thread to the hub. */
typedef struct {
    DispatchKind kind;
    StepTally steps;
    Event *event;
    Snapshot *snapshot;
    SaveKind save;
} Dispatch;

/* A measurement that borrows the engine between two steps and leaves it as it found it. It
 * returns an event for the screen. */
typedef Event *Diagnostic(Engine *engine, Error *error);

typedef enum {
    COMMAND_SET,
    COMMAND_SAVE,
    COMMAND_STOP,
    COMMAND_REWIND,  /* to before the last edit */
    COMMAND_RECOVER, /* to a finite state, with a lower rate */
    COMMAND_WATCH,   /* there is a screen, so a diverging run can ask what to do */
    COMMAND_UNWATCH,
    COMMAND_HOLD, /* take no step, but obey commands */
    COMMAND_RELEASE,
    COMMAND_INSPECT,
    COMMAND_DIAGNOSE,
    COMMAND_CANCEL, /* the diagnostic */
} CommandKind;

typedef struct {
    CommandKind kind;
    int64_t request; /* not 0: answer with a `reply` event that carries this */
    const Setting *setting;
    char value[SETTING_TEXT];
    Diagnostic *diagnostic;
} Command;

/* "loss 0.3412  val_loss 0.3511  val_accuracy 87.41%"; and the same from "val_loss" on. */
Phrase epoch_summary(const EpochEvent *epoch);
Phrase validation_summary(const EpochEvent *epoch);

/* "epoch 3"; or "step 1,200", if that was within an epoch. */
Label scores_place(const EpochEvent *scores);

/* "cuda:0" for a process by itself; and from rank 0's device, "4 ranks on cuda". */
Label devices_label(const char *device, int64_t ranks);

/* For those who pass over scores that come too fast: whether `later` may take the place of one that
 * is `waiting`, which may be NULL. An epoch never gives way to a validation. */
bool scores_replace(const Event *later, const Event *waiting);

/* A pause and a new prompt are logged as edits, but change no number. So they are not counted,
 * replayed or rewound. */
bool setting_changes_run(const char *name);
bool edit_is_pause(const EditEvent *edit);

/* Applies what an event says of the settings: all of them, one edit, or nothing. */
void settings_follow_event(Settings *settings, const Event *event);

#endif

/* What `nntui train` prints: JSON lines, or a line for each epoch and validation under a progress
 * bar. No call here waits for the reader. */
#ifndef RUN_CONSOLE_H
#define RUN_CONSOLE_H

#include "run/allowance.h"
#include "run/printer.h"
#include "train/events.h"

typedef enum {
    CONSOLE_SILENT,
    CONSOLE_TEXT,
    CONSOLE_JSON,
} ConsoleKind;

typedef struct {
    ConsoleKind kind;
    Printer *results;  /* standard output */
    Printer *messages; /* standard error; the same printer if they are the same file */
    bool has_bar;
    bool bar_is_shown;
    Allowance for_epochs;
    Event *unprinted_epoch; /* or validation */
    double next_bar_at;
    double started_at;
    double share_at_start;
    StepTally recent;
    int64_t epochs; /* planned; 0 when the run goes by steps */
    char run_folder[PATH_MAX];
    Label f1_class;       /* as in the run's ScoreBasis; or "" */
    Phrase folds_summary; /* to say again at the end; or "" */
    bool resumes_folds;   /* and so has no step of its own to go on from */
} Console;

/* Close it even if this fails. Closing drops what is unwritten. */
bool console_open(Console *console, ConsoleKind kind, Error *error);
void console_close(Console *console);

void console_add_steps(Console *console, const StepTally *steps);
void console_add(Console *console, const Event *event);
void console_complain(Console *console, const char *text);

/* Gives all the scores of the weights that the run keeps, for which an epoch's line has no room. */
void console_conclude(Console *console, const EpochEvent *kept);

/* For a run that is resumed or stopped among its folds, before it has started itself. */
void console_resume_folds(Console *console, int finished, int count);
void console_stop_folds(Console *console, const FoldsEvent *so_far, const char *run_folder);

/* Call this often: it also sends off what has been added. */
void console_tick(Console *console, double now);

size_t console_backlog(const Console *console);

/* Whether the reader has had enough; and else the errno of output that was lost, or 0. A terminal
 * that has hung up is neither. */
bool console_pipe_is_broken(const Console *console);
int console_failure(const Console *console);

#endif

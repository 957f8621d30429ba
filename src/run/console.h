/* What `nntui train` prints: JSON lines, or a line for each epoch under a progress bar. */
#ifndef RUN_CONSOLE_H
#define RUN_CONSOLE_H

#include "train/events.h"

typedef enum {
    CONSOLE_SILENT,
    CONSOLE_TEXT,
    CONSOLE_JSON,
} ConsoleKind;

typedef struct {
    ConsoleKind kind;
    bool has_bar;
    bool bar_is_shown;
    bool pipe_is_broken;
    int failure; /* the errno of output that was lost, as on a full disk */
    double next_bar_at;
    double started_at;
    double share_at_start;
    StepTally recent;
    int64_t epochs; /* planned; 0 when the run goes by steps */
    char run_folder[PATH_MAX];
} Console;

void console_open(Console *console, ConsoleKind kind);
void console_add_steps(Console *console, const StepTally *steps);
void console_add(Console *console, const json_t *record);
void console_tick(Console *console, double now);
void console_hide_bar(Console *console);

#endif

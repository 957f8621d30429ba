/* The hub: the main thread of a run's process. It owns the far end of both rings, and fans events
 * out to the log, the console, the saver and any screens. It takes commands from the screens, from
 * `nntui set` and from signals. */
#ifndef RUN_HUB_H
#define RUN_HUB_H

#include "run/console.h"
#include "run/launch.h"
#include "run/request.h"

#include <signal.h>

typedef struct {
    ConsoleKind console;
    int screen_socket;                  /* of the screen that spawned this process, or -1 */
    const NamedDiagnostic *diagnostics; /* ends with a NULL name */
    const char *trace_path;             /* or NULL */
} HubOptions;

/* Keeps signals for the hub. Call it before claiming a folder or starting any thread. */
void hub_hold_signals(void);
sigset_t hub_signals(void); /* which those are */

/* Runs the run to its end, and returns the process's exit status. */
int hub_run(Launch *launch, HubOptions options);

#endif

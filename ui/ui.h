/* The screen. It is a client of a run's process, and the only part of nntui that sees ncurses. */
#ifndef UI_UI_H
#define UI_UI_H

#include "engine/settings.h"

typedef enum {
    UI_SETUP,  /* choose what to train */
    UI_TRAIN,  /* train `model` at once */
    UI_ATTACH, /* show `run`, live or finished */
    UI_RESUME, /* continue `run` */
    UI_SEARCH, /* search `model`'s settings */
} UiStart;

/* Any of the texts may be NULL. */
typedef struct {
    UiStart start;
    const char *model;
    const char *dataset;
    const char *run;
    Settings flags;
    /* Further flags for the first run's process, such as --name NAME; ends with NULL. */
    const char *const *passed_on;
    bool ascii;
} UiRequest;

/* Returns the exit status. Without a usable terminal it prints one line that points to
 * `nntui train`, and returns STATUS_USAGE. */
int ui_run(const UiRequest *request);

#endif

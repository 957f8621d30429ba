/* The parts of the terminal module. */
#ifndef UI_TERMINAL_INTERNAL_H
#define UI_TERMINAL_INTERNAL_H

#include "ui/terminal.h"

/* The terminfo entry to draw with: `name` or, if there is no such entry, the nearest that there is.
 * "" if the terminal cannot place its cursor. */
Label terminal_entry_for(const char *name);

/* These need ncurses to have been started, on the entry `name`. */
void painter_open(const char *name);
bool painter_has_pixels(void);
void painter_put(const Cell *cell, int x, int y);

/* Asks the terminal for its background, once. The answer, if any, comes later among the keys. */
void painter_ask_background(void);

/* Returns whether a key from getch() was part of that answer. */
bool painter_takes_key(int key);

/* ---- terminal_paste.c ---- */

#define PASTE_MARKS_ON "\033[?2004h"
#define PASTE_MARKS_OFF "\033[?2004l"

typedef enum {
    PASTE_NONE, /* the key is no part of one */
    PASTE_GOING_ON,
    PASTE_COMPLETE,
} PasteState;

void paste_open(void);
void paste_ask_for_marks(bool wanted);
PasteState paste_take_key(int key);

#endif

/* The terminal, and the only module that calls ncurses. It is given back as it was found on every
 * exit, crashes included. There is one, so its state is this module's own. */
#ifndef UI_TERMINAL_H
#define UI_TERMINAL_H

#include "ui/canvas.h"

/* Other keys are the bytes that they send. */
enum {
    PRESS_NONE = 0,
    PRESS_TAB = '\t',
    PRESS_ENTER = '\n',
    PRESS_CLEAR_LINE = 'U' - '@',
    PRESS_ESCAPE = 27,
    PRESS_BACKSPACE = 127,
    PRESS_UP = 256,
    PRESS_DOWN,
    PRESS_LEFT,
    PRESS_RIGHT,
    PRESS_PAGE_UP,
    PRESS_PAGE_DOWN,
    PRESS_BACK_TAB,
    PRESS_OTHER,
    PRESS_REDRAW, /* no key, but the terminal telling of its colours */
    PRESS_PASTE,  /* no key, but the text of terminal_pasted() */
};

enum {
    PASTE_BYTES = 4096 /* more than any entry holds */
};

typedef struct {
    bool must_redraw;
    bool asks_to_save; /* SIGUSR1 or SIGUSR2 came */
    int signal;        /* SIGINT, SIGTERM, SIGXCPU, or SIGHUP, also for a lost terminal; or 0 */
    char output[1024]; /* what libraries have printed */
} TerminalNews;

/* An unknown TERM is taken for the nearest known one, and `notice` says so; else it is "". */
bool terminal_open(bool ascii, Phrase *notice, Error *error);
void terminal_close(void);

/* Lends the terminal to another program, and takes it back. */
void terminal_lend(void);
void terminal_take_back(void);

/* For a forked child: leaves the terminal, crashes and signals to the parent. */
void terminal_disown(void);

/* Waits for a key, a signal, something to read on one of `files`, or `seconds`. Negative files are
 * passed over. Resizing and Ctrl-Z are dealt with here. */
TerminalNews terminal_wait(const int *files, int count, double seconds);

/* The next key, or PRESS_NONE. */
int terminal_key(void);

/* The latest paste, cut to fit PASTE_BYTES. Its only control characters are line feeds and tabs. */
const char *terminal_pasted(void);

/* Blanks the canvas at the terminal's size. */
void terminal_prepare(Canvas *canvas);

/* Sends only the cells that have changed, and returns how many did. */
int terminal_show(const Canvas *canvas);

#endif

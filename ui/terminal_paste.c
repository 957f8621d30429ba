/* Bracketed paste: the terminal marks what is pasted, so that none of it is taken for keys. */
#include "ui/terminal_internal.h"

#include "base/clock.h"

#include <curses.h>

enum {
    KEY_PASTE_START = KEY_MAX + 2048, /* beyond the painter's */
    KEY_PASTE_END,
};

/* After so long a silence the closing mark is taken for lost, and keys work again. */
#define LONGEST_GAP_SECONDS 5.0

static struct {
    bool is_open;
    double heard_at;
    size_t length;
    char text[PASTE_BYTES];
} paste;

void paste_open(void)
{
    define_key("\033[200~", KEY_PASTE_START);
    define_key("\033[201~", KEY_PASTE_END);
    paste_ask_for_marks(true);
}

void paste_ask_for_marks(bool wanted)
{
    fputs(wanted ? PASTE_MARKS_ON : PASTE_MARKS_OFF, stdout);
    fflush(stdout);
}

static void keep(int key)
{
    bool is_text =
        key == '\n' || key == '\t' || (key >= ' ' && key <= UINT8_MAX && key != PRESS_BACKSPACE);
    if (is_text && paste.length + 1 < sizeof paste.text) {
        paste.text[paste.length++] = (char)key;
    }
}

PasteState paste_take_key(int key)
{
    if (key == ERR) {
        return PASTE_NONE;
    }
    double now = clock_now();
    paste.is_open &= now < paste.heard_at + LONGEST_GAP_SECONDS;
    paste.heard_at = now;
    if (key == KEY_PASTE_START) {
        paste.is_open = true;
        paste.length = 0;
    } else if (!paste.is_open) {
        return PASTE_NONE;
    } else if (key == KEY_PASTE_END) {
        paste.is_open = false;
        paste.text[paste.length] = '\0';
        return PASTE_COMPLETE;
    } else {
        keep(key == '\r' ? '\n' : key);
    }
    return PASTE_GOING_ON;
}

const char *terminal_pasted(void)
{
    return paste.text;
}

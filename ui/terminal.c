#include "ui/terminal_internal.h"

#include "base/numbers.h"

#include <curses.h>
#include <fcntl.h>
#include <langinfo.h>
#include <locale.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <term.h>
#include <termios.h>
#include <unistd.h>

enum {
    ESCAPE_MILLISECONDS = 25,
    OWN_FILES = 3,
    MAX_FILES = 16,
    CRASH_STACK_BYTES = 64 * 1024,
    REDRAW_KEY = 'L' - '@',
};

static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGQUIT};
static const int held_signals[] = {SIGINT,  SIGTERM,  SIGHUP,  SIGXCPU, SIGUSR1,
                                   SIGUSR2, SIGWINCH, SIGTSTP, SIGCONT};

static struct {
    SCREEN *screen;
    bool ascii;
    Label entry;          /* of terminfo */
    struct termios modes; /* as found */
    char farewell[256];   /* what undoes the screen, ready for a signal handler */
    int signals;
    int real_errors; /* standard error, which `output` stands in for */
    int output[2];
    Canvas shown;
} terminal;

static void crash(int number)
{
    ssize_t written = write(STDOUT_FILENO, terminal.farewell, strlen(terminal.farewell));
    tcsetattr(STDIN_FILENO, TCSANOW, &terminal.modes);
    dup2(terminal.real_errors, STDERR_FILENO);

    char last_words[1024];
    for (ssize_t size; (size = read(terminal.output[0], last_words, sizeof last_words)) > 0;) {
        written = write(STDERR_FILENO, last_words, (size_t)size);
    }
    (void)written;
    raise(number);
}

static void handle_crashes(void (*handler)(int))
{
    static char stack[CRASH_STACK_BYTES];
    stack_t present;
    if (sigaltstack(NULL, &present) == 0 && present.ss_flags & SS_DISABLE) {
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    }
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESETHAND | SA_ONSTACK};
    for (int i = 0; i < COUNT_OF(crash_signals); i++) {
        sigaction(crash_signals[i], &action, NULL);
    }
}

static void hold_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    for (int i = 0; i < COUNT_OF(held_signals); i++) {
        sigaddset(&set, held_signals[i]);
    }
    sigprocmask(SIG_BLOCK, &set, NULL);
    terminal.signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    signal(SIGTSTP, SIG_DFL); /* now that ncurses has seen it ignored */
    signal(SIGPIPE, SIG_IGN);
}

/* A capability without its padding, which only ncurses knows how to send. */
static void add_to_farewell(const char *capability)
{
    const char *text = tigetstr(capability);
    if (text) {
        TEXT_APPEND(terminal.farewell, "%.*s", (int)strcspn(text, "$"), text);
    }
}

static bool start_curses(const char *name, Error *error)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO) ||
        tcgetattr(STDIN_FILENO, &terminal.modes) != 0) {
        return error_input(error, "the screen needs a terminal");
    }
    /* Otherwise ncurses ignores it during every refresh, which discards one that is pending. */
    signal(SIGTSTP, SIG_IGN);
    terminal.entry = terminal_entry_for(name);
    terminal.screen = *terminal.entry.text ? newterm(terminal.entry.text, stdout, stdin) : NULL;
    return terminal.screen || error_input(error, "the screen cannot draw on TERM='%.60s'", name);
}

bool terminal_open(bool ascii, Phrase *notice, Error *error)
{
    const char *name = getenv("TERM");
    name = name ? name : "";
    setlocale(LC_CTYPE, "");
    if (!start_curses(name, error)) {
        return false;
    }
    *notice = (Phrase){""};
    if (!text_equal(name, terminal.entry.text)) {
        TEXT_FORMAT(notice->text,
                    "this machine does not know TERM='%.60s', so the screen draws as for %s", name,
                    terminal.entry.text);
        name = terminal.entry.text;
    }
    /* Whatever the locale says, these have no braille. */
    terminal.ascii = ascii || !text_equal(nl_langinfo(CODESET), "UTF-8") ||
                     text_starts_with(name, "vt") || text_starts_with(name, "linux");

    static const char *const undoing[] = {"sgr0", "cnorm", "rmkx", "rmcup"};
    for (int i = 0; i < COUNT_OF(undoing); i++) {
        add_to_farewell(undoing[i]);
    }
    TEXT_APPEND(terminal.farewell, PASTE_MARKS_OFF);
    hold_signals();
    terminal.real_errors = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    if (pipe2(terminal.output, O_NONBLOCK | O_CLOEXEC) != 0) {
        terminal.output[0] = terminal.output[1] = -1;
    }
    dup2(terminal.output[1], STDERR_FILENO);
    handle_crashes(crash);

    cbreak();
    noecho();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    leaveok(stdscr, true);
    typeahead(-1);
    set_escdelay(ESCAPE_MILLISECONDS);
    curs_set(0);
    painter_open(name);
    paste_open();
    return true;
}

void terminal_lend(void)
{
    paste_ask_for_marks(false);
    endwin();
    dup2(terminal.real_errors, STDERR_FILENO);
}

static void follow_size(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0) {
        resize_term(size.ws_row, size.ws_col);
    }
    clearok(curscr, true);
}

void terminal_take_back(void)
{
    /* A Ctrl-C in the meantime was meant for the other program. */
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    sigtimedwait(&interrupt, NULL, &(struct timespec){0});

    dup2(terminal.output[1], STDERR_FILENO);
    refresh();
    paste_ask_for_marks(true);
    follow_size();
}

void terminal_close(void)
{
    terminal_lend();
    delscreen(terminal.screen);
    canvas_free(&terminal.shown);
    handle_crashes(SIG_DFL);
    close(terminal.signals);
    close(terminal.real_errors);
    close(terminal.output[0]);
    close(terminal.output[1]);
}

void terminal_disown(void)
{
    handle_crashes(SIG_DFL);
    int nothing = open("/dev/null", O_RDWR);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    close(nothing);
}

static void suspend(void)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    terminal_lend();
    raise(SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    terminal_take_back();
}

static void take_signals(TerminalNews *news)
{
    for (struct signalfd_siginfo info; read(terminal.signals, &info, sizeof info) == sizeof info;) {
        int number = (int)info.ssi_signo;
        if (number == SIGTSTP) {
            suspend();
        } else if (number == SIGCONT) {
            reset_prog_mode(); /* after SIGSTOP, the shell has put back its own */
            paste_ask_for_marks(true);
            follow_size();
        } else if (number == SIGWINCH) {
            follow_size();
        } else if (number == SIGUSR1 || number == SIGUSR2) {
            news->asks_to_save = true;
        } else {
            news->signal = number;
        }
        news->must_redraw = true;
    }
}

TerminalNews terminal_wait(const int *files, int count, double seconds)
{
    struct pollfd watched[OWN_FILES + MAX_FILES] = {
        {STDIN_FILENO, POLLIN, 0}, {terminal.signals, POLLIN, 0}, {terminal.output[0], POLLIN, 0}};
    count = (int)smaller(count, MAX_FILES);
    for (int i = 0; i < count; i++) {
        watched[OWN_FILES + i] = (struct pollfd){files[i], POLLIN, 0};
    }
    poll(watched, OWN_FILES + (nfds_t)count,
         isfinite(seconds) ? (int)ceil(1000 * fmax(seconds, 0)) : -1);

    TerminalNews news = {0};
    if (watched[1].revents) {
        take_signals(&news);
    }
    if (watched[2].revents && read(terminal.output[0], news.output, sizeof news.output - 1) < 0) {
        *news.output = '\0';
    }
    if (watched[0].revents & (POLLHUP | POLLERR | POLLNVAL)) {
        news.signal = SIGHUP;
    }
    return news;
}

int terminal_key(void)
{
    static const int names[][2] = {
        {ERR, PRESS_NONE},
        {KEY_UP, PRESS_UP},
        {KEY_DOWN, PRESS_DOWN},
        {KEY_LEFT, PRESS_LEFT},
        {KEY_RIGHT, PRESS_RIGHT},
        {KEY_PPAGE, PRESS_PAGE_UP},
        {KEY_NPAGE, PRESS_PAGE_DOWN},
        {KEY_BTAB, PRESS_BACK_TAB},
        {KEY_ENTER, PRESS_ENTER},
        {'\r', PRESS_ENTER},
        {KEY_BACKSPACE, PRESS_BACKSPACE},
        {'\b', PRESS_BACKSPACE},
    };
    int key = ERR;
    PasteState paste = PASTE_GOING_ON;
    while (paste == PASTE_GOING_ON) {
        key = getch();
        paste = paste_take_key(key);
    }
    if (paste == PASTE_COMPLETE) {
        return PRESS_PASTE;
    }
    if (painter_takes_key(key)) {
        return PRESS_REDRAW;
    }
    if (key == REDRAW_KEY) {
        follow_size();
    }
    for (int i = 0; i < COUNT_OF(names); i++) {
        if (key == names[i][0]) {
            return names[i][1];
        }
    }
    return key > 0 && key <= UINT8_MAX ? key : PRESS_OTHER;
}

void terminal_prepare(Canvas *canvas)
{
    canvas->ascii = terminal.ascii;
    canvas->has_pixels = !terminal.ascii && painter_has_pixels();
    canvas_reset(canvas, getmaxx(stdscr), getmaxy(stdscr));
}

int terminal_show(const Canvas *canvas)
{
    if (terminal.shown.width != canvas->width || terminal.shown.height != canvas->height) {
        canvas_reset(&terminal.shown, canvas->width, canvas->height);
    }
    int changes = 0;
    for (int i = 0; i < canvas->width * canvas->height; i++) {
        Cell cell = canvas->cells[i];
        Cell *shown = &terminal.shown.cells[i];
        changes += cell.glyph != shown->glyph || cell.ink != shown->ink;
        *shown = cell;
        if (cell.glyph) {
            painter_put(&cell, i % canvas->width, i / canvas->width);
        }
    }
    refresh();
    painter_ask_background();
    return changes;
}

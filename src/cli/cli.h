/* The command line: what was typed, and the commands. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include "base/status.h"
#include "engine/job.h"
#include "events/event.h"

/* Flags that are not settings. */
typedef enum {
    OPTION_WEIGHTS,
    OPTION_SAVE_WEIGHTS,
    OPTION_NAME,
    OPTION_RUN_DIR,
    OPTION_CONTINUE,
    OPTION_JSON,
    OPTION_ASCII,
    OPTION_TRACE,
    OPTION_BUDGET,
    OPTION_SWEEP,
    OPTION_FAIL_ABOVE,
    OPTION_CHECKPOINT,
    OPTION_FORMAT,
    OPTION_OUTPUT,
    OPTION_FROM,
    OPTION_CARD,
    OPTION_ADAPTER,
    OPTION_PROMPT,
    OPTION_TOKENS,
    OPTION_TEMPERATURE,
    OPTION_TOP_K,
    OPTION_TOP_P,
    OPTION_CHAT,
    OPTION_KEEP,
    OPTION_YAML,
    OPTION_TRY,
    OPTION_CANDIDATES,
    OPTION_YES,
    OPTION_SCREEN_SOCKET,
    OPTION_COUNT,
} OptionKind;

typedef struct {
    const char *name;
    const char *value;          /* what to call its value; NULL if it takes none */
    const char *help;           /* NULL for one that is not for users */
    const char *const *choices; /* for completion; or NULL */
} Option;

extern const Option options_table[OPTION_COUNT];
extern const char *const export_format_names[];

enum {
    MAX_WORDS = 64,
    MAX_RUN_WORDS = 4096, /* for a command that takes any number of runs */
};

/* The settings that `bench` takes lists of. */
enum {
    LIST_COUNT = 3
};

extern const char *const list_names[];

typedef struct {
    const char
        *words[MAX_RUN_WORDS + 1]; /* what is not a flag, after the command's name; then NULL */
    int word_count;
    Settings flags;
    const char *options[OPTION_COUNT]; /* NULL when absent; "" for one that takes no value */
    const char *lists[LIST_COUNT];
    const char *tries[SETTING_COUNT]; /* the value of each --try */
    int try_count;
    char kept[4 * SETTING_TEXT];     /* the values of every --keep, as one list */
    bool is_repeated[SETTING_COUNT]; /* a flag that takes a list, of which only the last counts */
    bool json;
    bool help;
    bool version;
} Arguments;

typedef enum {
    TAKES_NO_SETTINGS,
    TAKES_SETTINGS,
    TAKES_SETTING_LISTS,
} SettingsUse;

typedef struct {
    const char *name; /* "" for the screen */
    const char *words;
    int min_words;
    int max_words;
    SettingsUse settings;
    unsigned options; /* a bit for each OptionKind */
    int (*run)(const Arguments *arguments);
    const char *help;
} CommandInfo;

/* Ends with an entry whose name is NULL. */
extern const CommandInfo commands_table[];

bool arguments_parse(Arguments *arguments, const CommandInfo *command, char **argv, Error *error);

void arguments_notice_repeats(const Arguments *arguments);

/* Leaves `number` alone when the option is absent. */
bool arguments_number(const Arguments *arguments, OptionKind kind, double low, double high,
                      double *number, Error *error);

void help_print(const CommandInfo *command);

/* Prints the error, and returns the exit status that goes with it. */
int cli_fail(const Error *error);

/* Notices go to standard error, and progress too if that is a terminal. */
Progress cli_progress(void);
void cli_clear_progress(void);

/* Prints an event as one line of JSON. */
void cli_print(const Event *event);

/* `resume` where there is a terminal. */
int screen_resume(const Arguments *arguments);

/* `search`, likewise. */
int screen_search(const Arguments *arguments);

/* `resume` of a search that has not finished. */
int search_resume(const Arguments *arguments);

/* Tells the screen that spawned this process why it cannot start. */
void cli_tell_screen(int socket, const Error *error);

int command_screen(const Arguments *arguments);
int command_train(const Arguments *arguments);
int command_resume(const Arguments *arguments);
int command_replay(const Arguments *arguments);
int command_attach(const Arguments *arguments);
int command_list(const Arguments *arguments);
int command_show(const Arguments *arguments);
int command_runs(const Arguments *arguments);
int command_set(const Arguments *arguments);
int command_stop(const Arguments *arguments);
int command_remove(const Arguments *arguments);
int command_search(const Arguments *arguments);
int command_eval(const Arguments *arguments);
int command_predict(const Arguments *arguments);
int command_generate(const Arguments *arguments);
int command_tokenize(const Arguments *arguments);
int command_export(const Arguments *arguments);
int command_bench(const Arguments *arguments);
int command_doctor(const Arguments *arguments);
int command_compare(const Arguments *arguments);
int command_env(const Arguments *arguments);
int command_selftest(const Arguments *arguments);
int command_fetch(const Arguments *arguments);
int command_complete(const Arguments *arguments);

#endif

/* Flags, from the table of settings and the table of options. */
#include "cli/cli.h"

#include <limits.h>
#include <string.h>

enum {
    MAX_FLAGS = 128
};

const Option options_table[OPTION_COUNT] = {
    [OPTION_WEIGHTS] =
        {"weights", "FILE",
         "the weights to use: a safetensors file, an index of shards or hf:OWNER/NAME"},
    [OPTION_SAVE_WEIGHTS] = {"save-weights", "FILE", "write the final weights as safetensors"},
    [OPTION_NAME] = {"name", "NAME", "what to call the run"},
    [OPTION_RUN_DIR] = {"run-dir", "DIR",
                        "the run's folder, in place of a new one under $XDG_STATE_HOME/nntui/runs"},
    [OPTION_CONTINUE] = {"continue", NULL,
                         "resume the run of that --name or --run-dir, if there is one"},
    [OPTION_JSON] = {"json", NULL, "print JSON, one object to a line"},
    [OPTION_ASCII] = {"ascii", NULL, "draw with ASCII characters only"},
    [OPTION_TRACE] = {"trace", "FILE", "write a few steps in Chrome's trace format"},
    [OPTION_BUDGET] = {"budget", "SECONDS", "how long to spend"},
    [OPTION_SWEEP] = {"sweep", "SETTING", "sweep batch_size or lr instead"},
    [OPTION_FAIL_ABOVE] = {"fail-above", "PERCENT",
                           "exit with status 1 if the second is slower by more than this"},
    [OPTION_CHECKPOINT] = {"checkpoint", "WHICH",
                           "last or best; by default last, or best with --patience or --keep-best"},
    [OPTION_FORMAT] = {"format", "FORMAT",
                       "safetensors, onnx, hf or tensorboard; by default as --output ends",
                       export_format_names},
    [OPTION_OUTPUT] = {"output", "PATH",
                       "where to write; for predict, in place of standard output"},
    [OPTION_FROM] = {"from", "URL", "download from this mirror's folder"},
    [OPTION_CARD] = {"card", NULL, "print only cuDNN's description of the GPU, as JSON"},
    [OPTION_ADAPTER] = {"adapter", NULL,
                        "with --format hf, write LoRA's adapter alone, as PEFT does"},
    [OPTION_PROMPT] = {"prompt", "TEXT", "what to continue"},
    [OPTION_TOKENS] = {"tokens", "N", "the most tokens to write; by default 200"},
    [OPTION_TEMPERATURE] = {"temperature", "NUMBER", "0 takes the likeliest token; by default 0.8"},
    [OPTION_TOP_K] = {"top-k", "N", "draw from only so many of the likeliest tokens"},
    [OPTION_TOP_P] = {"top-p", "SHARE",
                      "draw from only the likeliest tokens that have this probability"},
    [OPTION_CHAT] = {"chat", NULL, "put the prompt as a user's turn, and write the assistant's"},
    [OPTION_KEEP] = {"keep", "COLUMNS", "copy these columns, separated by commas, to the output"},
    [OPTION_YAML] = {"yaml", NULL, "print the model's YAML, to start one of your own from"},
    [OPTION_TRY] = {"try", "KEY=VALUES", "a setting to search: KEY=A,B,C or KEY=LOW..HIGH"},
    [OPTION_CANDIDATES] = {"candidates", "N", "the most candidates to try"},
    [OPTION_YES] = {"yes", NULL, "do not ask first"},
    [OPTION_SCREEN_SOCKET] = {"screen-socket", "NUMBER", NULL},
};

_Static_assert(OPTION_COUNT <= CHAR_BIT * sizeof(unsigned), "a command has a bit for each option");

const char *const list_names[] = {"mode", "precision", "batch_size", NULL};

/* The commands that have this option, as in "'eval', 'predict'"; "" if none has. */
static Phrase commands_with(const char *name)
{
    Phrase owners = {""};
    for (int i = 0; i < OPTION_COUNT; i++) {
        if (!options_table[i].help || !text_same_name(options_table[i].name, name)) {
            continue;
        }
        for (const CommandInfo *command = commands_table + 1; command->name; command++) {
            if (command->options & (1U << i)) {
                TEXT_APPEND(owners.text, "%s'%s'", *owners.text ? ", " : "", command->name);
            }
        }
    }
    return owners;
}

static bool refuse_flag(const CommandInfo *command, const char *name, Error *error)
{
    Label flags[MAX_FLAGS];
    const char *names[MAX_FLAGS + 1] = {0};
    int count = 0;
    for (int i = 0; command->settings != TAKES_NO_SETTINGS && i < SETTING_COUNT; i++) {
        flags[count++] = flag_for(settings_table[i].name);
    }
    for (int i = 0; i < OPTION_COUNT; i++) {
        if (command->options & (1U << i) && options_table[i].help) {
            flags[count++] = flag_for(options_table[i].name);
        }
    }
    for (int i = 0; i < count; i++) {
        names[i] = flags[i].text;
    }

    Label help = text_label("see 'nntui %s%s--help'", command->name, *command->name ? " " : "");
    Phrase owners = commands_with(name);
    if (*owners.text || setting_find(name, NULL)) {
        return error_input(
            error, "unknown flag --%s here: it is for %s; %s", name,
            *owners.text ? owners.text : "commands that take settings, as 'train' does", help.text);
    }
    Passage hint = text_suggest_or(
        names, flag_for(text_same_name(name, "learning_rate") ? "lr" : name).text, help.text);
    return error_input(error, "unknown flag --%s; %s", name, hint.text);
}

/* One flag, with the value after its '=' if there was one. `*rest` is the words that follow. */
typedef struct {
    const char *name;
    const char *value;
    char ***rest;
} Flag;

static bool take_value(Flag *flag, Error *error)
{
    if (!flag->value && **flag->rest && !text_starts_with(**flag->rest, "--")) {
        flag->value = *(*flag->rest)++;
    }
    return flag->value || error_input(error, "--%s needs a value", flag->name);
}

static bool is_yes_or_no(const Setting *setting)
{
    return setting && (setting->type == VALUE_SWITCH || setting->choices == answer_names);
}

static bool takes_list(const Setting *setting)
{
    static const char *const names[] = {"target",   "ignore",  "categorical", "freeze",
                                        "no_decay", "devices", NULL};
    return text_find_name(names, setting->name) >= 0;
}

static bool take_setting(Arguments *arguments, const CommandInfo *command, const Setting *setting,
                         Flag *flag, Error *error)
{
    bool on = false;
    const char *next = **flag->rest;
    if (is_yes_or_no(setting) && !flag->value &&
        !(next && (text_to_switch(next, &on) || text_equal(next, "auto")))) {
        flag->value = "yes";
    }
    if (!take_value(flag, error)) {
        return false;
    }
    int list =
        command->settings == TAKES_SETTING_LISTS ? text_find_name(list_names, setting->name) : -1;
    bool *is_repeated = &arguments->is_repeated[setting - settings_table];
    if (list >= 0) {
        *is_repeated = arguments->lists[list] != NULL;
        arguments->lists[list] = flag->value;
        return true;
    }
    *is_repeated |= takes_list(setting) && settings_is_given(&arguments->flags, setting) &&
                    !text_equal(settings_text(&arguments->flags, setting).text, flag->value);
    return settings_set(&arguments->flags, setting, flag->value, error) ||
           error_within(error, "%s", flag_for(setting->name).text);
}

static bool add_try(Arguments *arguments, const char *text, Error *error)
{
    if (arguments->try_count == SETTING_COUNT) {
        return error_input(error, "--try can be given once for each setting");
    }
    arguments->tries[arguments->try_count++] = text;
    return true;
}

static bool add_kept(Arguments *arguments, const char *list, Error *error)
{
    if (strlen(arguments->kept) + strlen(",") + strlen(list) >= sizeof arguments->kept) {
        return error_input(error, "--keep takes fewer than %zu bytes of names",
                           sizeof arguments->kept);
    }
    TEXT_APPEND(arguments->kept, "%s%s", *arguments->kept ? "," : "", list);
    arguments->options[OPTION_KEEP] = arguments->kept;
    return true;
}

static bool take_flag(Arguments *arguments, const CommandInfo *command, Flag *flag, Error *error)
{
    for (int i = 0; i < OPTION_COUNT; i++) {
        if (command->options & (1U << i) && text_same_name(options_table[i].name, flag->name)) {
            if (!options_table[i].value && flag->value) {
                return error_input(error, "--%s takes no value", flag->name);
            }
            bool taken = !options_table[i].value || take_value(flag, error);
            arguments->options[i] = flag->value ? flag->value : "";
            return taken && (i != OPTION_TRY || add_try(arguments, flag->value, error)) &&
                   (i != OPTION_KEEP || add_kept(arguments, flag->value, error));
        }
    }
    if (command->settings == TAKES_NO_SETTINGS) {
        return refuse_flag(command, flag->name, error);
    }

    const Setting *negated =
        text_starts_with(flag->name, "no-") ? setting_find(flag->name + strlen("no-"), NULL) : NULL;
    if (is_yes_or_no(negated) && !flag->value) {
        return settings_set(&arguments->flags, negated, "no", error);
    }
    const Setting *setting = setting_find(flag->name, NULL);
    return setting ? take_setting(arguments, command, setting, flag, error)
                   : refuse_flag(command, flag->name, error);
}

bool arguments_parse(Arguments *arguments, const CommandInfo *command, char **argv, Error *error)
{
    *arguments = (Arguments){.flags = settings_default()};
    bool flags_are_over = false;
    while (*argv) {
        const char *word = *argv++;
        if (flags_are_over || word[0] != '-' || !word[1]) {
            if (arguments->word_count == command->max_words) {
                bool takes_prompt = command->options & (1U << OPTION_PROMPT);
                return error_input(error, "unexpected '%s'; usage: nntui %s %s%s", word,
                                   command->name, command->words,
                                   takes_prompt ? " --prompt 'TEXT'" : "");
            }
            arguments->words[arguments->word_count++] = word;
        } else if (text_equal(word, "--")) {
            flags_are_over = true;
        } else if (text_equal(word, "-h") || text_equal(word, "--help")) {
            arguments->help = true;
        } else if (text_equal(word, "-V") || text_equal(word, "--version")) {
            arguments->version = true;
        } else {
            const char *start = word + strspn(word, "-");
            const char *equals = strchr(start, '=');
            Label name = text_label("%.*s", (int)strcspn(start, "="), start);
            if (!take_flag(arguments, command,
                           &(Flag){name.text, equals ? equals + 1 : NULL, &argv}, error)) {
                return false;
            }
        }
    }

    arguments->json = arguments->options[OPTION_JSON] != NULL;
    return arguments->word_count >= command->min_words || arguments->help || arguments->version ||
           error_input(error, "usage: nntui %s %s", command->name, command->words);
}

void arguments_notice_repeats(const Arguments *arguments)
{
    Progress progress = cli_progress();
    for (int i = 0; i < SETTING_COUNT; i++) {
        if (arguments->is_repeated[i]) {
            Label flag = flag_for(settings_table[i].name);
            progress_notice(&progress, "only the last %s counts; for several, write %s A,B",
                            flag.text, flag.text);
        }
    }
}

bool arguments_number(const Arguments *arguments, OptionKind kind, double low, double high,
                      double *number, Error *error)
{
    const char *text = arguments->options[kind];
    if (text && !(text_to_number(text, number) && *number >= low && *number <= high)) {
        return error_input(error, "--%s must be a number from %g to %g, not '%s'",
                           options_table[kind].name, low, high, text);
    }
    return true;
}

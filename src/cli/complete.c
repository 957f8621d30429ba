/* What can follow the words typed so far, one to a line, for the shells' completion scripts. */
#include "cli/cli.h"

#include "base/builtin.h"
#include "published/repository.h"
#include "run/registry.h"
#include "search/space.h"

#include <string.h>

/* bash inserts what is offered as it stands. */
#define NEEDS_QUOTES " !\"#$&'()*;<>?[\\]^`{|}~"

static void print_builtins(const Builtin *builtin)
{
    for (; builtin->name; builtin++) {
        puts(builtin->name);
    }
}

/* A shell falls back on files only where nothing else matches, and "mo" matches mobilenet. */
static void print_exported_models(void)
{
    Listing listing;
    Error ignored;
    file_list(&listing, ".", &ignored);
    for (int i = 0; i < listing.count; i++) {
        const char *name = listing.names[i];
        bool is_model = text_has_suffix(name, ".pt2") || repository_is_meant(name);
        if (is_model && !strpbrk(name, NEEDS_QUOTES) && text_equal(name, text_shown(name).text)) {
            puts(name);
        }
    }
    listing_free(&listing);
}

static void print_runs(void)
{
    RunInfo *runs = NULL;
    int count = runs_list(&runs);
    for (int i = 0; i < count; i++) {
        puts(runs[i].name);
    }
    runs_free(runs, count);
}

static void print_flags(const CommandInfo *command)
{
    for (int i = 0; i < OPTION_COUNT; i++) {
        if (command->options & (1U << i) && options_table[i].help) {
            puts(flag_for(options_table[i].name).text);
        }
    }
    for (int i = 0; i < SETTING_COUNT; i++) {
        if (command->settings != TAKES_NO_SETTINGS) {
            puts(flag_for(settings_table[i].name).text);
        } else if (strstr(command->words, "KEY=VALUE") && settings_table[i].live) {
            printf("%s=\n", settings_table[i].name);
        }
    }
    puts("--help");
}

static const CommandInfo *command_called(const char *word)
{
    for (const CommandInfo *command = commands_table; word && command->name; command++) {
        if (text_equal(command->name, word)) {
            return command;
        }
    }
    return commands_table;
}

static void print_choices(const char *const *choices)
{
    for (; choices && *choices; choices++) {
        puts(*choices);
    }
}

static void print_searched_keys(void)
{
    for (int i = 0; i < SETTING_COUNT; i++) {
        if (setting_can_be_searched(&settings_table[i])) {
            printf("%s=\n", settings_table[i].name);
        }
    }
}

int command_complete(const Arguments *arguments)
{
    const char *last = arguments->word_count > 0 ? arguments->words[arguments->word_count - 1] : "";
    const Setting *setting = text_starts_with(last, "--") ? setting_find(last + 2, NULL) : NULL;
    if (setting) {
        print_choices(setting->choices);
        return STATUS_DONE;
    }
    if (text_equal(last, flag_for(options_table[OPTION_TRY].name).text)) {
        print_searched_keys();
        return STATUS_DONE;
    }
    for (const Option *option = options_table; option < options_table + OPTION_COUNT; option++) {
        if (option->choices && text_equal(last, flag_for(option->name).text)) {
            print_choices(option->choices);
            return STATUS_DONE;
        }
    }

    const CommandInfo *command = command_called(arguments->words[0]);
    bool is_first_word = arguments->word_count == (command != commands_table);
    for (const CommandInfo *other = commands_table + 1; arguments->word_count == 0 && other->name;
         other++) {
        if (other->help) {
            puts(other->name);
        }
    }
    if (is_first_word && strstr(command->words, "MODEL")) {
        print_builtins(builtin_models);
        print_exported_models();
    }
    if (strstr(command->words, is_first_word ? "RUN" : "RUN RUN") ||
        strstr(command->words, "RUN...")) {
        print_runs();
    }
    if (strstr(command->words, "DATASET") &&
        (!is_first_word || text_starts_with(command->words, "DATASET"))) {
        print_builtins(builtin_datasets);
    }
    print_flags(command);
    return STATUS_DONE;
}

/* --help, from the tables. */
#include "cli/cli.h"

#include "search/plan.h"

#include <string.h>

static Phrase usage_of(const Setting *setting)
{
    Phrase usage;
    TEXT_FORMAT(usage.text, "%s ", flag_for(setting->name).text);
    if (setting->type == VALUE_SWITCH) {
        TEXT_APPEND(usage.text, "| --no-%s", flag_for(setting->name).text + strlen("--"));
    } else if (setting->type != VALUE_CHOICE) {
        TEXT_APPEND(usage.text, "%s", setting->type == VALUE_TEXT ? "TEXT" : "N");
    }
    for (int i = 0; setting->choices && setting->choices[i]; i++) {
        TEXT_APPEND(usage.text, "%s%s", i ? "|" : "", setting->choices[i]);
    }
    return usage;
}

static void print_settings(void)
{
    puts("\nSettings, which are also keys under a model's train: (* can change while it runs):");
    for (const Setting *setting = settings_table; setting < settings_table + SETTING_COUNT;
         setting++) {
        printf("%c %s\n        %s\n", setting->live ? '*' : ' ', usage_of(setting).text,
               setting->help);
    }
}

/* It takes every setting, but these are the ones that matter when nothing trains. */
static void print_settings_for_generation(void)
{
    static const char *const names[] = {"device", "threads", "mode",     "verify",
                                        "seed",   "context", "tokenizer"};
    puts("\nSettings:");
    for (int i = 0; i < COUNT_OF(names); i++) {
        const Setting *setting = setting_find(names[i], NULL);
        printf("  %s\n        %s\n", usage_of(setting).text, setting->help);
    }
}

static void print_commands(void)
{
    puts("nntui trains neural networks in the terminal, and shows where the time goes.\n");
    for (const CommandInfo *command = commands_table; command->name; command++) {
        if (command->help) {
            Label usage = text_label("nntui %s%s%s", command->name, *command->name ? " " : "",
                                     command->words);
            printf("  %-38s %s\n", usage.text, command->help);
        }
    }
    puts("\nMODEL is a built-in name, a YAML file, PyTorch's .pt2 file, a Hugging Face folder or\n"
         "hf:OWNER/NAME. DATASET is a built-in name, a YAML file, or a data file or folder.\n"
         "RUN is a run's name or folder.\n"
         "See also: man nntui, man 5 nntui.");
}

static void print_search_notes(void)
{
    printf(
        "\nWith no --try, it searches sound settings around the model's own, but for those that\n"
        "flags fix. The budget is %.0f seconds unless given. The same command goes on with a\n"
        "search of that --name or --run-dir. Each free GPU, or each of --devices, trains one\n"
        "candidate at a time; on the CPU, candidates share --threads.\n",
        USUAL_SEARCH_SECONDS);
}

void help_print(const CommandInfo *command)
{
    if (command == commands_table) {
        print_commands();
    } else {
        printf("Usage: nntui %s %s\n  %s\n", command->name, command->words,
               command->help ? command->help : "");
    }

    puts("\nOptions:");
    for (int i = 0; i < OPTION_COUNT; i++) {
        const Option *option = &options_table[i];
        if (command->options & (1U << i) && option->help) {
            printf("  %-22s %s\n",
                   text_label("--%s %s", option->name, option->value ? option->value : "").text,
                   option->help);
        }
    }
    printf("  %-22s %s\n", "--help, --version", "print this, or the version");
    if (command->run == command_search) {
        print_search_notes();
    }
    if (command->run == command_generate) {
        print_settings_for_generation();
    } else if (command->settings != TAKES_NO_SETTINGS) {
        print_settings();
    }
}

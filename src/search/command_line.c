/* A candidate as a command to type. */
#include "search/plan.h"

#include <string.h>

#define PLAIN_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,:/@"

static void write_quoted(FILE *line, const char *word)
{
    if (*word && !word[strspn(word, PLAIN_LETTERS)]) {
        fputs(word, line);
        return;
    }
    fputc('\'', line);
    for (; *word; word++) {
        if (*word == '\'') {
            fputs("'\\''", line);
        } else {
            fputc(*word, line);
        }
    }
    fputc('\'', line);
}

static void write_path(FILE *line, const char *flag, const char *path)
{
    if (path) {
        fprintf(line, "%s %s", flag, *path == '-' ? "./" : "");
        write_quoted(line, path);
    }
}

static void write_setting(FILE *line, const Settings *flags, const Setting *setting)
{
    SettingText value = settings_text(flags, setting);
    Label flag = flag_for(setting->name);
    bool is_on = false;
    if (setting->type == VALUE_SWITCH && text_to_switch(value.text, &is_on)) {
        fprintf(line, " %s%s", is_on ? "--" : "--no-", flag.text + strlen("--"));
    } else {
        fprintf(line, " %s%c", flag.text, *value.text == '-' ? '=' : ' ');
        write_quoted(line, value.text);
    }
}

char *plan_command_line(const SearchPlan *plan, const CandidateEvent *candidate)
{
    Settings flags;
    Error ignored;
    char *text = NULL;
    size_t size = 0;
    FILE *line = plan_candidate_flags(plan, candidate, &flags, &ignored)
                     ? open_memstream(&text, &size)
                     : NULL;
    if (!line) {
        return NULL;
    }
    /* The order of a CPU's sums follows the number of threads. */
    settings_unset(&flags, setting_find("threads", NULL));
    if (plan->lanes.gpus.count == 0) {
        settings_set_named(&flags, "threads", text_label("%d", plan->lanes.threads).text, &ignored);
    }
    write_path(line, "nntui train", plan->stored->model);
    write_path(line, "", plan->stored->dataset);
    write_path(line, " --weights", plan->stored->weights);
    for (const Setting *setting = settings_table; setting < settings_table + SETTING_COUNT;
         setting++) {
        if (settings_is_given(&flags, setting)) {
            write_setting(line, &flags, setting);
        }
    }
    fclose(line);
    return text;
}

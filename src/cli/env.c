#include "cli/cli.h"

#include "backend/devices.h"
#include "engine/environment.h"

#include <string.h>

static json_t *survey_environment(void)
{
    GpuSurvey survey;
    Error error;
    devices_survey(&survey);
    Backend *gpu = survey.count > 0 ? survey.plugin->open(0, &error) : NULL;
    json_t *environment = environment_describe(gpu);
    if (gpu) {
        json_object_set_new(environment, "card", gpu->calls->describe_card(gpu));
        gpu->calls->close(gpu);
    } else {
        record_set_text(environment, "gpu", "none");
        record_set_text(environment, "why_no_gpu",
                        survey.count > 0 ? error.text : survey.why_none.text);
    }
    for (int i = 0; i < survey.count; i++) {
        const GpuSummary *summary = &survey.gpus[i];
        Phrase text;
        TEXT_FORMAT(text.text, "%s, %s of %s free", summary->name,
                    text_bytes((double)summary->free_bytes).text,
                    text_bytes((double)summary->total_bytes).text);
        record_set_text(environment, text_label("cuda:%d", i).text, text.text);
    }
    return environment;
}

/* Patch releases are interchangeable; anything more is worth knowing. */
static bool is_mismatched(const json_t *library)
{
    const char *built = record_text(library, "built");
    const char *last_dot = strrchr(built, '.');
    return last_dot &&
           strncmp(built, record_text(library, "loaded"), (size_t)(last_dot + 1 - built)) != 0;
}

static int print_card(json_t *environment)
{
    Error error;
    const json_t *card = json_object_get(environment, "card");
    const char *why_no_gpu = record_text(environment, "why_no_gpu");
    if (card) {
        record_print(card, stdout);
    } else {
        error_set(&error, ERROR_INPUT, "there is no card to describe: %s",
                  *why_no_gpu ? why_no_gpu : "that takes cuDNN 9.8 or later");
    }
    int status = card ? STATUS_DONE : cli_fail(&error);
    json_decref(environment);
    return status;
}

int command_env(const Arguments *arguments)
{
    json_t *environment = survey_environment();
    if (arguments->options[OPTION_CARD]) {
        return print_card(environment);
    }
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (arguments->json ? NULL : environment, key, value) {
        if (!json_is_object(value)) {
            printf("%-14s %s\n", key, setting_text_of_value(value).text);
        }
    }
    json_object_foreach (json_object_get(environment, "libraries"), key, value) {
        if (!arguments->json) {
            printf("%-14s built against %s, loaded %s from %s\n", key, record_text(value, "built"),
                   record_text(value, "loaded"), record_text(value, "file"));
        }
        if (is_mismatched(value)) {
            fprintf(stderr, "nntui: warning: built against %s %s, but %s is loaded\n", key,
                    record_text(value, "built"), record_text(value, "loaded"));
        }
    }
    if (arguments->json) {
        json_t *record = record_new("env");
        json_object_update(record, environment);
        record_print(record, stdout);
        json_decref(record);
    }
    json_decref(environment);
    return STATUS_DONE;
}

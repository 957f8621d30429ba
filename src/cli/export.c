/* export: a run's weights, its whole model or its curves, for other tools. */
#include "cli/cli.h"

#include "export/export.h"
#include "model/weights.h"
#include "onnx/file.h"

#include <string.h>

typedef enum {
    FORMAT_SAFETENSORS,
    FORMAT_ONNX,
    FORMAT_HF,
    FORMAT_TENSORBOARD,
} ExportFormat;

const char *const export_format_names[] = {"safetensors", "onnx", "hf", "tensorboard", NULL};

/* -1 if the name does not tell. */
static int format_by_name(const char *path)
{
    return text_has_suffix(path, ".safetensors")       ? FORMAT_SAFETENSORS
           : text_has_suffix(path, ".onnx")            ? FORMAT_ONNX
           : strstr(path_name(path), TENSORBOARD_MARK) ? FORMAT_TENSORBOARD
                                                       : -1;
}

static bool choose_format(const Arguments *arguments, int *format, Error *error)
{
    const char *path = arguments->options[OPTION_OUTPUT];
    const char *given = arguments->options[OPTION_FORMAT];
    if (!path || !*path) {
        return error_input(error, "export needs --output, as in --output model.onnx");
    }
    bool is_adapter = arguments->options[OPTION_ADAPTER] != NULL;
    *format = given        ? text_find_name(export_format_names, given)
              : is_adapter ? FORMAT_HF
                           : format_by_name(path);
    if (*format < 0 && given) {
        return error_input(error, "--format: there is no format called '%s'; %s", given,
                           text_suggest(export_format_names, given).text);
    }
    if (*format < 0) {
        return error_input(error,
                           "the name %s does not tell the format; give --format "
                           "safetensors, onnx, hf or tensorboard",
                           path);
    }
    if (is_adapter && *format != FORMAT_HF) {
        return error_input(error, "--adapter goes with --format hf");
    }
    return *format != FORMAT_TENSORBOARD || !arguments->options[OPTION_CHECKPOINT] ||
           error_input(error, "--checkpoint chooses weights, and tensorboard has only curves");
}

static bool export_model(const Arguments *arguments, ExportFormat format, Trained *trained,
                         Error *error)
{
    const char *path = arguments->options[OPTION_OUTPUT];
    TrainedRequest request = {.run = arguments->words[0],
                              .flags = arguments->flags,
                              .checkpoint = arguments->options[OPTION_CHECKPOINT],
                              .progress = cli_progress()};
    if (!trained_open_on_host(trained, &request, error) ||
        !export_check_destination(&trained->run, path, error)) {
        return false;
    }
    if (format == FORMAT_SAFETENSORS) {
        return weights_save(&trained->job.model, path, trained->weights, error);
    }
    if (format == FORMAT_HF) {
        return arguments->options[OPTION_ADAPTER]
                   ? export_hf_adapter(trained, path, &request.progress, error)
                   : export_hf(trained, path, &request.progress, error);
    }
    OnnxRequest onnx = {&trained->job, trained->weights, &trained->run, ONNX_MAX_INLINE_BYTES,
                        request.progress};
    return trained_recall_scaling(trained, &request.progress, error) &&
           export_onnx(&onnx, path, error);
}

static bool export_curves(const Arguments *arguments, RunInfo *run, Error *error)
{
    const char *path = arguments->options[OPTION_OUTPUT];
    return run_find(run, arguments->words[0], error) &&
           export_check_destination(run, path, error) && export_tensorboard(run, path, error);
}

int command_export(const Arguments *arguments)
{
    Trained *trained = NEW(Trained);
    Error error;
    int format = -1;
    bool done = choose_format(arguments, &format, &error) &&
                (format == FORMAT_TENSORBOARD
                     ? export_curves(arguments, &trained->run, &error)
                     : export_model(arguments, (ExportFormat)format, trained, &error));
    cli_clear_progress();
    trained_close(trained);
    free(trained);
    return done ? STATUS_DONE : cli_fail(&error);
}

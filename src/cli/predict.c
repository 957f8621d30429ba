/* predict: a trained model's answers for new data. */
#include "cli/cli.h"

#include "cli/prediction.h"

static bool write_to(const char *path, Trained *trained, FILE *stream, bool is_json, Error *error)
{
    bool is_array = text_has_suffix(path, ".npy") && trained->job.dataset.window == 0 &&
                    shape_rows(model_output(&trained->job.model)) > 1;
    if (is_array && is_json) {
        return error_input(
            error, "--output %s asks for an array, and --json for text; give one of them", path);
    }
    if (!is_array && text_has_suffix(path, ".npy")) {
        Progress progress = cli_progress();
        progress_notice(&progress,
                        "warning: %s gets %s text, whatever its name; only predictions for each "
                        "pixel or position are written as an array",
                        text_shown(path).text, is_json ? "JSON" : "CSV");
    }
    return is_array ? prediction_write_array(trained, stream, error)
                    : prediction_write_sheet(trained, stream, is_json, error);
}

static bool predict(const char *path, Trained *trained, bool is_json, Error *error)
{
    if (!path) {
        return prediction_write_sheet(trained, stdout, is_json, error);
    }
    if (dataset_is_read_from(&trained->job.dataset, path) ||
        text_equal(path_absolute(path).text,
                   path_absolute(trained->job.dataset_source.text).text)) {
        return error_input(error, "--output %s would overwrite the input", path);
    }
    NewFile file;
    bool written = new_file_open(&file, path, error) &&
                   write_to(path, trained, file.stream, is_json, error) &&
                   new_file_commit(&file, error);
    new_file_abandon(&file);
    return written;
}

int command_predict(const Arguments *arguments)
{
    TrainedRequest request = {.run = arguments->words[0],
                              .dataset = arguments->words[1],
                              .checkpoint = arguments->options[OPTION_CHECKPOINT],
                              .keep = arguments->options[OPTION_KEEP],
                              .flags = arguments->flags,
                              .for_prediction = true,
                              .progress = cli_progress()};
    Trained *trained = NEW(Trained);
    Error error;
    bool done = trained_open(trained, &request, &error) &&
                predict(arguments->options[OPTION_OUTPUT], trained, arguments->json, &error);
    cli_clear_progress();
    trained_close(trained);
    free(trained);
    return done ? STATUS_DONE : cli_fail(&error);
}

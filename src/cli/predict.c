/* predict: a trained model's answers for new data. */
#include "cli/cli.h"

#include "cli/prediction.h"

static bool write_to(const char *path, Trained *trained, FILE *stream, Error *error)
{
    bool is_array = text_has_suffix(path, ".npy") && trained->job.dataset.window == 0 &&
                    shape_rows(model_output(&trained->job.model)) > 1;
    return (is_array ? prediction_write_array : prediction_write_sheet)(trained, stream, error);
}

static bool predict(const char *path, Trained *trained, Error *error)
{
    if (!path) {
        return prediction_write_sheet(trained, stdout, error);
    }
    if (dataset_is_read_from(&trained->job.dataset, path) ||
        text_equal(path_absolute(path).text,
                   path_absolute(trained->job.dataset_source.text).text)) {
        return error_input(error, "--output %s would overwrite the input", path);
    }
    NewFile file;
    bool written = new_file_open(&file, path, error) &&
                   write_to(path, trained, file.stream, error) && new_file_commit(&file, error);
    new_file_abandon(&file);
    return written;
}

int command_predict(const Arguments *arguments)
{
    TrainedRequest request = {.run = arguments->words[0],
                              .dataset = arguments->words[1],
                              .checkpoint = arguments->options[OPTION_CHECKPOINT],
                              .flags = arguments->flags,
                              .for_prediction = true,
                              .progress = cli_progress()};
    Trained *trained = NEW(Trained);
    Error error;
    bool done = trained_open(trained, &request, &error) &&
                predict(arguments->options[OPTION_OUTPUT], trained, &error);
    cli_clear_progress();
    trained_close(trained);
    free(trained);
    return done ? STATUS_DONE : cli_fail(&error);
}

/* libFuzzer's entry point for every parser. NNTUI_FUZZ names one file inside NNTUI_FUZZ_FOLDER;
 * each input is written there, and whatever reads such a file then reads it. For graph.pt2
 * the input only says how to make the file. */
#include "data/picture/picture.h"
#include "diagnose/compare.h"
#include "exported.h"
#include "language.h"
#include "model/weights.h"
#include "run/channel.h"
#include "run/launch.h"
#include "run/request.h"
#include "run/trained.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static Error error;

static void read_model(const char *path)
{
    static Job job;
    static const char *const datasets[] = {"sequences", "quadratic", "shapes"};
    Settings flags = settings_default();
    for (int i = 0; i < COUNT_OF(datasets); i++) {
        Program program;
        if (job_open(&job, path, datasets[i], &flags, &error) &&
            job_load(&job, (Progress){0}, true, &error) &&
            program_compile(&program, &job.model, (ProgramKey){.batch = 2},
                            (Storage){sizeof(float), .channel_multiple = 4}, &error)) {
            program_free(&program);
        }
        job_free(&job);
    }
}

/* Fits a recipe, as for a series, and predicts from the same file with it. */
static void read_series(const char *path)
{
    Dataset fitted;
    DataRequest request = {
        .name = path, .options.window = 2, .validation_share = -1, .loss = LOSS_AUTO};
    if (dataset_load(&fitted, &request, &error)) {
        Dataset other;
        request.preparation = fitted.preparation;
        request.is_other_data = request.for_prediction = true;
        dataset_load(&other, &request, &error);
        dataset_free(&other);
    }
    dataset_free(&fitted);
}

static void read_dataset_for(const char *path, InputList inputs)
{
    Dataset dataset;
    DataRequest request = {.name = path,
                           .validation_share = -1,
                           .shuffle = true,
                           .loss = LOSS_AUTO,
                           .has_no_model = inputs.count == 0,
                           .inputs = inputs,
                           .outline_only = text_has_suffix(path, ".yaml")};
    if (dataset_load(&dataset, &request, &error) && !request.outline_only) {
        dataset_fingerprint(&dataset); /* which reads every byte that the dataset claims */
        free(dataset.task.classes > 0 ? dataset_count_classes(&dataset, dataset.train) : NULL);
    }
    dataset_free(&dataset);
}

/* As `show` does; and arrays also for a model that takes an image of whole numbers. */
static void read_dataset(const char *path)
{
    read_dataset_for(path, (InputList){.count = 0});
    if (text_has_suffix(path, ".npz") || text_has_suffix(path, ".npy")) {
        InputRequest image = {"image", .is_whole = true, .rank = 3, .sizes = {1, 0, 0}};
        read_dataset_for(path, (InputList){{image}, 1});
    }
}

static void read_picture(const char *path)
{
    enum {
        SIDE = 5
    };
    uint8_t pixels[SIDE * SIDE * PICTURE_CHANNELS];
    picture_load(path, &(Square){.side = SIDE, .pixels = pixels}, &error);
}

static void read_weights(const char *path, const char *folder)
{
    static Job job;
    static float values[1 << 16];
    Settings flags = settings_default();
    if (job_open(&job, path_join(folder, "run/model.yaml").text, "sequences", &flags, &error) &&
        job_load(&job, (Progress){0}, true, &error)) {
        weights_load(&job.model, path, (Weights){.parameters = values, .statistics = values},
                     &(Progress){0}, &error);
    }
    job_free(&job);
}

static void read_run(const char *folder)
{
    static Launch launch;
    launch_resume(&launch, &(LaunchRequest){.earlier_run = folder, .flags = settings_default()},
                  &error);
    launch_free(&launch);

    EventList measurements;
    if (measurements_load(&measurements, folder, &error)) {
        const BenchEvent *first = &measurements.items[0]->bench;
        event_free(measurements_compare(first, first));
    }
    event_list_free(&measurements);

    Trained *trained = NEW(Trained);
    TrainedRequest request = {.run = folder, .dataset = "sequences", .flags = settings_default()};
    settings_set_named(&request.flags, "device", "cpu", &error);
    trained_open(trained, &request, &error);
    trained_close(trained);
    free(trained);
}

/* What the hub does with a client's lines, short of passing them to a trainer. */
static void read_commands(const uint8_t *data, size_t size)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) {
        return;
    }
    send(ends[1], data, size, MSG_DONTWAIT);
    close(ends[1]);
    Channel channel;
    channel_open(&channel, ends[0], 4096);
    for (Request *request; (request = channel_receive_request(&channel));
         schema_free(&request_schema, request)) {
        Command command = {0};
        Settings settings = settings_default();
        if (request_parse(NULL, request, &command, &error) && command.kind == COMMAND_SET) {
            settings_set(&settings, command.setting, command.value, &error);
        }
    }
    channel_close(&channel);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *name = getenv("NNTUI_FUZZ");
    const char *folder = getenv("NNTUI_FUZZ_FOLDER");
    if (!name || !folder) {
        abort();
    }
    Path path = path_join(folder, name);
    FILE *file = fopen(path.text, "wb");
    if (!file) {
        abort();
    }
    fwrite(data, 1, size, file);
    fclose(file);

    if (text_starts_with(name, "run/")) {
        read_run(path_join(folder, "run").text);
    } else if (text_equal(name, "model.yaml")) {
        read_model(path.text);
    } else if (text_equal(name, "model.pt2")) {
        exported_try(path.text, &(Choices){0});
    } else if (text_equal(name, "graph.pt2")) {
        Choices choices = {data, size};
        excerpt_write(&choices, path_join(folder, "exported").text, path.text);
        exported_try(path.text, &choices);
    } else if (strstr(name, ".safetensors")) {
        read_weights(path.text, folder);
    } else if (text_equal(name, "series.data")) {
        read_series(path.text);
    } else if (text_starts_with(name, "picture.")) {
        read_picture(path.text);
    } else if (text_equal(name, "published/config.json")) {
        language_try_config(folder);
    } else if (text_starts_with(name, "published/")) {
        language_try_tokenizer(folder);
    } else if (text_equal(name, "prompt")) {
        language_try_text(folder, (TextSpan){(const char *)data, size});
    } else if (text_starts_with(name, "documents.") || text_equal(name, "book.txt")) {
        language_try_dataset(folder, path.text);
    } else if (text_equal(name, "commands")) {
        read_commands(data, size);
    } else {
        read_dataset(path.text);
    }
    return 0;
}

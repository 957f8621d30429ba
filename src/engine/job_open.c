/* Finds a job's model and dataset by their names, and merges its settings. */
#include "engine/job.h"

#include "base/builtin.h"
#include "engine/model_name.h"

#include <string.h>

/* Whether the model's loss and context are only its habits. */
static bool is_flexible(const Job *job, const char *model)
{
    bool is_said = false;
    Error ignored; /* the document has been checked */
    yaml_switch(yaml_get(job->document.root, "flexible"), "flexible", &is_said, &ignored);
    return is_said || builtin_model_meant(model);
}

static bool choose_dataset(Job *job, const char *model, const char *dataset, Error *error)
{
    const YamlNode *own = yaml_get(yaml_get(job->document.root, "train"), "dataset");
    const char *own_name = "";
    if (!yaml_text(own, "dataset", &own_name, error)) {
        return false;
    }
    if (!dataset && !*own_name) {
        return error_input(
            error, "%s names no dataset; give one after it, as in 'nntui train %s %s'",
            job->document.file, model, job_is_language(job) ? "book.txt" : "data.csv");
    }

    const char *name = dataset ? dataset : own_name;
    Path path = path_join(dataset ? "." : path_folder(model).text, name);
    bool is_users_name = dataset || !builtin_model_meant(model);
    const Builtin *builtin =
        builtin_meant(builtin_datasets, name, is_users_name && file_exists(path.text));
    if (builtin) {
        job->dataset_source = path_format("%s", builtin->name);
    } else if (file_exists(path.text)) {
        /* Only the folder is resolved: a link's own name says what kind of file it is. */
        job->dataset_source =
            file_is_folder(path.text)
                ? path_absolute(path.text)
                : path_join(path_absolute(path_folder(path.text).text).text, path_name(path.text));
    } else if (!dataset && !strpbrk(name, "./")) {
        return yaml_error(error, own, "there is no dataset or file called '%s'; %s", name,
                          builtin_suggest(builtin_datasets, name).text);
    } else {
        job->dataset_source = path;
    }
    job->loss_is_firm = !is_flexible(job, model) || text_same_name(name, own_name);
    return true;
}

static bool open_published(Job *job, const char *model, const Settings *flags, Error *error)
{
    if (flags->reinitialise && flags->lora > 0) {
        return error_input(error, "--lora keeps a model's weights as they are, so with "
                                  "--reinitialise they would stay random; give one or the other");
    }
    Tuning tuning = flags->reinitialise ? TUNING_FROM_NOTHING
                    : flags->lora > 0   ? TUNING_ADAPTERS
                                        : TUNING_ALL_WEIGHTS;
    if (!published_open(&job->document, &job->published, model, tuning, error)) {
        return false;
    }
    TEXT_COPY(job->model_name, published_name(job->published.text).text);
    return true;
}

static bool open_file(Job *job, const char *model, Error *error)
{
    if (!builtin_model_meant(model) && !model_name_check(model, error)) {
        return false;
    }
    if (file_is_folder(model) && !builtin_model_meant(model)) {
        return error_input(error, "%s is a folder with no " CONFIG_FILE ", so it is not a model",
                           model);
    }
    if (!model_open(&job->document, model, error)) {
        return false;
    }
    TEXT_COPY(job->model_name, path_name(job->document.file));
    char *suffix = strrchr(job->model_name, '.');
    if (suffix && suffix != job->model_name) {
        *suffix = '\0';
    }
    return model_open_torch(&job->torch, &job->document, NULL, error);
}

static bool merge_settings(Job *job, const char *model, const Settings *flags, Error *error)
{
    if (!settings_read_yaml(&job->settings, yaml_get(job->document.root, "train"), error)) {
        return false;
    }
    settings_override(&job->settings, flags);
    settings_follow_optimizer(&job->settings);
    bool is_users_file = !builtin_model_meant(model) && !*job->published.text;
    bool is_firm = is_users_file && !is_flexible(job, model);
    job->context_is_firm = settings_given(is_firm ? &job->settings : flags, "context");
    bool names_tokenizer = is_users_file && !settings_given(flags, "tokenizer");
    return job_settle_tokenizer(job, names_tokenizer ? path_folder(model).text : ".", error);
}

bool job_open_model(Job *job, const char *model, const Settings *flags, Error *error)
{
    *job = (Job){.settings = settings_default()};
    bool is_published = !builtin_model_meant(model) && repository_is_meant(model);
    if (!(is_published ? open_published(job, model, flags, error) : open_file(job, model, error)) ||
        !merge_settings(job, model, flags, error)) {
        job_free(job);
        return false;
    }
    text_make_printable(job->model_name);
    return true;
}

bool job_open(Job *job, const char *model, const char *dataset, const Settings *flags, Error *error)
{
    if (!job_open_model(job, model, flags, error)) {
        return false;
    }
    if (!choose_dataset(job, model, dataset, error)) {
        job_free(job);
        return false;
    }
    job->loss_is_firm =
        (job->loss_is_firm || settings_given(flags, "loss")) && job->settings.loss != LOSS_AUTO;
    return true;
}

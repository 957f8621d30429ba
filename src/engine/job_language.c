/* What a job on text has besides: a tokenizer, a limit on its context, perhaps a published model.
 */
#include "engine/job.h"

#include "base/builtin.h"

enum {
    USUAL_CONTEXT = 256
};

bool job_is_language(const Job *job)
{
    InputList inputs = job_inputs(job);
    return inputs.count == 1 && inputs.items[0].is_ids;
}

bool job_check_language(const Job *job, Error *error)
{
    return job_is_language(job) ||
           error_input(error,
                       "%s is not a language model, which has one input and reads it with an "
                       "embedding",
                       job->model_name);
}

/* A .pt2 file may take one length alone. */
static int only_context(const Job *job)
{
    const InputRequest *input = job->torch ? job->torch->signature.inputs.items : NULL;
    return input && input->rank == 1 ? (int)smaller(input->sizes[0], MAX_CONTEXT) : 0;
}

int job_longest_context(const Job *job)
{
    return job->torch || !job->document.root ? only_context(job)
                                             : model_longest_context(&job->document);
}

void job_ask_for_text(const Job *job, DataRequest *request)
{
    request->tokenizer = job->tokenizer;
    request->longest_context = job_longest_context(job);
    request->context_is_firm = job->context_is_firm || only_context(job) > 0;
    if (request->options.context == 0) {
        request->options.context = only_context(job);
    }
}

bool job_settle_tokenizer(Job *job, const char *folder, Error *error)
{
    char *name = job->settings.data.tokenizer;
    if (text_same_name(name, TOKENIZER_BYTES)) {
        TEXT_COPY(job->settings.data.tokenizer, TOKENIZER_BYTES);
        return true;
    }
    if (!*name || text_starts_with(name, REPOSITORY_PREFIX)) {
        return true;
    }
    Path path = path_join(folder, name);
    path = file_exists(path.text) ? path : path_join(".", name);
    if (!file_exists(path.text)) {
        return error_input(error,
                           "tokenizer: there is no file or folder called '%s'; it takes "
                           "'" TOKENIZER_BYTES "', a " TOKENIZER_FILE " or hf:OWNER/NAME",
                           name);
    }
    /* Only the folder is resolved, since the files beside a link are not beside its target. */
    path = file_is_folder(path.text)
               ? path_absolute(path.text)
               : path_join(path_absolute(path_folder(path.text).text).text, path_name(path.text));
    return TEXT_COPY(job->settings.data.tokenizer, path.text) ||
           error_input(error, "the tokenizer's path is too long");
}

static bool has_kept(const Job *job, const char *file)
{
    return *job->kept_files.text && file_exists(path_join(job->kept_files.text, file).text);
}

/* A model whose own tokenizer cannot be read has to be given one. */
static void notice_foreign_tokenizer(const Job *job, const Progress *progress)
{
    Error ignored;
    Tokenizer *own = published_open_tokenizer(job->published.text, progress, &ignored);
    if (own && tokenizer_checksum(own) != tokenizer_checksum(job->tokenizer)) {
        progress_notice(progress,
                        "%s learnt the ids of its own tokenizer, and %s is another; leave out "
                        "--tokenizer, or give --reinitialise to train from nothing",
                        job->model_name, job->settings.data.tokenizer);
    }
    tokenizer_close(own);
}

bool job_open_tokenizer(Job *job, const Progress *progress, Error *error)
{
    if (job->tokenizer || !job_is_language(job)) {
        return true;
    }
    const char *name = job->settings.data.tokenizer;
    if (has_kept(job, TOKENIZER_FILE)) {
        job->tokenizer = tokenizer_open(job->kept_files.text, error);
    } else {
        name = *name ? name : *job->published.text ? job->published.text : TOKENIZER_BYTES;
        job->tokenizer = published_open_tokenizer(name, progress, error);
    }
    if (job->tokenizer && *job->settings.data.tokenizer && job_starts_from_published(job) &&
        !*job->kept_files.text) {
        notice_foreign_tokenizer(job, progress);
    }
    return job->tokenizer != NULL;
}

bool job_open_tokenizer_for_data(Job *job, const Progress *progress, Error *error)
{
    const char *dataset = job->dataset_source.text;
    bool has_ids = builtin_find(builtin_datasets, dataset) || text_has_suffix(dataset, ".npz") ||
                   text_has_suffix(dataset, ".npy");
    bool would_download = text_starts_with(job->settings.data.tokenizer, REPOSITORY_PREFIX);
    return (has_ids && would_download && !*job->published.text) ||
           job_open_tokenizer(job, progress, error);
}

bool job_find_configs(const Job *job, Path *folder, const Progress *progress, Error *error)
{
    *folder = job->kept_files;
    return has_kept(job, CONFIG_FILE) ||
           published_fetch_configs(job->published.text, folder, progress, error);
}

bool job_task_for_text(const Job *job, Task *task, Error *error)
{
    int longest = job_longest_context(job);
    int context = (int)job->settings.data.context;
    if (context == 0) {
        context = only_context(job) > 0 || (longest > 0 && longest < USUAL_CONTEXT) ? longest
                                                                                    : USUAL_CONTEXT;
    }
    if (longest > 0 && context > longest) {
        return error_input(error, "a context of %s tokens is past the %s that %s can take",
                           text_count(context).text, text_count(longest).text, job->model_name);
    }
    int vocabulary = tokenizer_vocabulary(job->tokenizer);
    *task = (Task){.input = shape_vector(context),
                   .target = shape_sequence(context, 1),
                   .classes = vocabulary,
                   .ids = vocabulary,
                   .is_text = true};
    return true;
}

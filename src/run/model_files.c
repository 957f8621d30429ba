#include "run/model_files.h"

static bool copy_model_files(const Job *job, const char *folder, const Progress *progress,
                             Error *error)
{
    Path configs;
    return file_make_folders(folder, error) &&
           (!*job->published.text || (job_find_configs(job, &configs, progress, error) &&
                                      published_copy_configs(configs.text, folder, error))) &&
           published_copy_tokenizer(job->tokenizer, folder, error);
}

void model_files_keep(const RunFolder *folder, const Job *job, const Progress *progress)
{
    Path kept = folder_file(folder, RUN_MODEL_FILES);
    bool has_files = *job->published.text || (job->tokenizer && *tokenizer_path(job->tokenizer));
    if (!has_files || !*folder->path.text || file_exists(kept.text)) {
        return;
    }
    Error error;
    Path draft = path_format("%s.unfinished", kept.text);
    if (!copy_model_files(job, draft.text, progress, &error) ||
        !(rename(draft.text, kept.text) == 0 ||
          error_failed(&error, "cannot write %s: %m", kept.text))) {
        file_remove_tree(draft.text);
        folder_reword(folder, error.text, sizeof error.text);
        progress_notice(progress, "the run will need its tokenizer's and model's own files: %s",
                        error.text);
    }
}

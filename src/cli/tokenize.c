#include "cli/cli.h"

#include "backend/cpu/cpu.h"
#include "base/byte_order_mark.h"
#include "base/memory.h"
#include "published/repository.h"
#include "text/corpus.h"

#include <omp.h>
#include <unistd.h>

enum {
    LONGEST_ID = 8, /* its digits, and the space before them */
    IDS_AT_ONCE = 4096,
};

/* Writes backwards from `end`, and returns where it got to. printf() would take most of the time.
 */
static char *spell_id(char *end, int32_t id)
{
    do {
        *--end = (char)('0' + id % 10);
        id /= 10;
    } while (id > 0);
    *--end = ' ';
    return end;
}

static bool print_piece(void *sink, CorpusPiece piece, Error *error)
{
    bool *has_begun = sink;
    char line[IDS_AT_ONCE * LONGEST_ID];
    for (int64_t first = 0; first < (int64_t)piece.count; first += IDS_AT_ONCE) {
        char *begin = line + sizeof line;
        for (int64_t i = smaller(first + IDS_AT_ONCE, (int64_t)piece.count); i > first; i--) {
            begin = spell_id(begin, piece.ids[i - 1]);
        }
        begin += !*has_begun;
        *has_begun = true;
        fwrite(begin, 1, (size_t)(line + sizeof line - begin), stdout);
    }
    if (piece.is_last) {
        cli_clear_progress();
        putchar('\n');
    }
    return !ferror(stdout) || error_failed(error, "cannot write the output: %m");
}

static bool print_ids(const Tokenizer *tokenizer, const MappedFile *file, const char *name,
                      Error *error)
{
    CorpusText text = {{(const char *)file->data, file->size}, name};
    Progress progress = cli_progress();
    if (byte_order_mark_size(file->data, file->size) > 0) {
        progress_notice(
            &progress,
            "%s begins with a byte order mark, which has ids here, though training leaves it out",
            name);
    }
    bool has_begun = false;
    CorpusRequest request = {.tokenizer = tokenizer,
                             .texts = &text,
                             .text_count = 1,
                             .take = print_piece,
                             .sink = &has_begun,
                             .progress = isatty(STDOUT_FILENO) ? (Progress){0} : progress};
    return corpus_encode(&request, error);
}

static bool names_tokenizer(const char *name)
{
    return text_same_name(name, TOKENIZER_BYTES) || text_has_suffix(name, ".json") ||
           (file_exists(path_join(name, TOKENIZER_FILE).text) && !repository_is_meant(name));
}

static bool open_tokenizer(Job *job, const Arguments *arguments, Error *error)
{
    const char *name = arguments->words[0];
    if (names_tokenizer(name)) {
        job->tokenizer = tokenizer_open(name, error);
        return job->tokenizer != NULL;
    }
    Progress progress = cli_progress();
    bool is_open = job_open_model(job, name, &arguments->flags, error) &&
                   job_check_language(job, error) && job_open_tokenizer(job, &progress, error);
    cli_clear_progress();
    return is_open;
}

int command_tokenize(const Arguments *arguments)
{
    int64_t threads = arguments->flags.threads;
    omp_set_num_threads((int)(threads > 0 ? threads : smaller(cpu_cores_allowed(), MAX_THREADS)));

    Job *job = NEW(Job);
    const char *path = arguments->words[1];
    MappedFile file;
    Error error;
    bool is_printed = file_map(&file, path, &error) && open_tokenizer(job, arguments, &error) &&
                      print_ids(job->tokenizer, &file, path, &error);
    file_unmap(&file);
    job_free(job);
    free(job);
    return is_printed ? STATUS_DONE : cli_fail(&error);
}

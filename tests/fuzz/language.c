#include "language.h"

#include "base/file.h"
#include "base/numbers.h"
#include "engine/job.h"
#include "program/program.h"
#include "text/chat.h"
#include "text/lists.h"

#define SAMPLE                                                                                     \
    " The rather<left> naïve cafe\u0301, it's 12345.\r\n\n\t中文。<|im_end|>  aaaaaaaaaaaaaaaa"

static Error error;

/* Aborts if a text, cut wherever that is allowed, gets other ids than it has whole. */
static void encode_and_cut(const Tokenizer *tokenizer, Encoder *encoder, TextSpan text)
{
    Tokens whole = {0};
    Tokens pieces = {0};
    bool is_encoded = encoder_encode(encoder, text, &whole, &error);
    for (size_t begin = 0, end = 0; begin < text.size; begin = end) {
        end = tokenizer_next_cut(tokenizer, text, begin + 1);
        encoder_encode(encoder, span_between(text, begin, end), &pieces, &error);
    }
    for (size_t i = 0; is_encoded && i < whole.count; i++) {
        if (pieces.count != whole.count || pieces.ids[i] != whole.ids[i] || whole.ids[i] < 0 ||
            whole.ids[i] >= tokenizer_vocabulary(tokenizer)) {
            abort();
        }
    }
    tokens_free(&whole);
    tokens_free(&pieces);
}

static void encode_as_chat(Encoder *encoder, TextSpan text)
{
    ChatMessage messages[] = {{"user", text, false}, {"assistant", text, false}};
    Tokens tokens = {0};
    Tokens labels = {0};
    if (chat_encode(encoder, (Chat){messages, COUNT_OF(messages), true}, &tokens, &labels,
                    &error) &&
        labels.count != tokens.count) {
        abort();
    }
    tokens_free(&tokens);
    tokens_free(&labels);
}

static void encode(const Tokenizer *tokenizer, TextSpan text)
{
    Encoder *encoder = encoder_new(tokenizer);
    encode_and_cut(tokenizer, encoder, text);
    encode_as_chat(encoder, text);
    encoder_free(encoder);
}

void language_try_tokenizer(const char *folder)
{
    Tokenizer *tokenizer = tokenizer_open(path_join(folder, "published").text, &error);
    if (tokenizer) {
        encode(tokenizer, span_of(SAMPLE));
    }
    tokenizer_close(tokenizer);
}

enum {
    MAX_KINDS = 16
};

static Tokenizer *kinds[MAX_KINDS];
static int kind_count;

static void open_kinds(const char *folder)
{
    Listing listing;
    if (!file_list(&listing, folder, &error) || listing.count > MAX_KINDS) {
        abort();
    }
    for (int i = 0; i < listing.count; i++) {
        Tokenizer *tokenizer = tokenizer_open(path_join(folder, listing.names[i]).text, &error);
        if (!tokenizer) {
            abort();
        }
        kinds[kind_count++] = tokenizer;
    }
    listing_free(&listing);
}

void language_try_text(const char *folder, TextSpan text)
{
    if (kind_count == 0) {
        open_kinds(path_join(folder, "kinds").text);
    }
    for (int i = 0; i < kind_count; i++) {
        encode(kinds[i], text);
    }
}

void language_try_config(const char *folder)
{
    static Job job;
    Settings flags = settings_default();
    Program program;
    if (job_open_model(&job, path_join(folder, "published").text, &flags, &error)) {
        job.tokenizer = tokenizer_open(TOKENIZER_BYTES, &error);
        if (job_task_for_text(&job, &job.dataset.task, &error) &&
            job_build(&job, &job.dataset, &(Progress){0}, &error) &&
            program_compile(&program, &job.model, (ProgramKey){.batch = 2},
                            (Storage){sizeof(float), .channel_multiple = 4}, &error)) {
            program_free(&program);
        }
    }
    job_free(&job);
}

void language_try_dataset(const char *folder, const char *path)
{
    static Tokenizer *tokenizer;
    if (!tokenizer) {
        tokenizer = tokenizer_open(path_join(folder, "kinds/smollm2").text, &error);
    }
    Dataset dataset;
    DataRequest request = {.name = path,
                           .options.context = 48,
                           .validation_share = -1,
                           .loss = LOSS_AUTO,
                           .tokenizer = tokenizer};
    if (dataset_load(&dataset, &request, &error)) {
        dataset_fingerprint(&dataset);
    }
    dataset_free(&dataset);
}

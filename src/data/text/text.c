/* The format's reader: running text and documents, for a language model. */
#include "data/text/samples.h"
#include "data/text/tokenize.h"

enum {
    USUAL_CONTEXT = 256,          /* for a model that has no habit and no limit */
    LONGEST_USUAL_CONTEXT = 1024, /* and for one that has only a limit */
    MOST_VALIDATED_TOKENS = 1 << 18,
};

#define USUAL_TEXT_VALIDATION_SHARE 0.05

/* What an earlier run did with its text; or NULL. */
static const json_t *earlier_text(const Loader *loader)
{
    return json_object_get(loader->request->preparation, PREPARATION_TEXT);
}

static bool check_model(const Loader *loader)
{
    const DataRequest *request = loader->request;
    const char *name = loader->dataset->name;
    if (!request->tokenizer) {
        error_set(loader->error, ERROR_INPUT,
                  "%s is text, which needs a language model: one whose only input is ids, such as "
                  "tiny-gpt",
                  name);
        TEXT_COPY(loader->error->brief, "text needs a language model");
        return false;
    }
    if (request->preparation && !earlier_text(loader)) {
        return error_input(loader->error, "%s is text, but the model was not trained on text",
                           name);
    }
    if (request->preparation && record_integer(earlier_text(loader), "tokenizer") !=
                                    tokenizer_checksum(request->tokenizer)) {
        const char *path = tokenizer_path(request->tokenizer);
        return error_input(loader->error, "the run was trained with another tokenizer than %s",
                           *path ? path : TOKENIZER_BYTES);
    }
    if ((request->loss_is_firm && request->loss != LOSS_CROSS_ENTROPY) ||
        loader->options.task == TASK_REGRESSION) {
        return error_input(loader->error,
                           "%s is text, whose next token is a class; the loss must be "
                           "cross_entropy, and the task classification",
                           name);
    }
    return tokenizer_vocabulary(request->tokenizer) <= MAX_IDS ||
           error_input(loader->error, "the tokenizer has %s tokens; the limit is %s",
                       text_count(tokenizer_vocabulary(request->tokenizer)).text,
                       text_count(MAX_IDS).text);
}

typedef struct {
    int64_t tokens;
    bool is_firm;
} Context;

static Context wanted_context(const Loader *loader)
{
    const DataRequest *request = loader->request;
    int64_t given = loader->options.context;
    if (earlier_text(loader) && !(request->is_other_data && given > 0)) {
        return (Context){clamped(record_integer(earlier_text(loader), "context"), 1, MAX_CONTEXT),
                         true};
    }
    if (given > 0 && (request->context_is_firm || request->is_other_data)) {
        return (Context){given, true};
    }
    int limit = request->longest_context;
    int64_t usual = limit > 0 ? smaller(limit, LONGEST_USUAL_CONTEXT) : USUAL_CONTEXT;
    return (Context){given > 0 ? given : usual, false};
}

static bool check_context(const Loader *loader, Context context)
{
    int limit = loader->request->longest_context;
    return limit == 0 || context.tokens <= limit ||
           error_input(loader->error,
                       "a context of %s tokens is past the model's, which is %s; give --context %d "
                       "or less",
                       text_count(context.tokens).text, text_count(limit).text, limit);
}

/* A run's setting is never less than its context, so one that is came from a flag. */
static void notice_unused_context(Loader *loader, Context context)
{
    if (loader->options.context > 0 && loader->options.context < context.tokens) {
        loader_notice(loader,
                      "--context is for other text; the run's own keeps its samples of %s tokens",
                      text_count(context.tokens).text);
    }
}

static int fit_context(Loader *loader, Context context, const TextPart *parts, int count)
{
    int64_t longest = 0;
    for (int i = 0; i < count; i++) {
        bool can_shrink = !context.is_firm && parts[i].files.kind == TEXT_DOCUMENTS;
        longest = larger(longest, can_shrink ? text_part_longest(&parts[i]) : context.tokens);
    }
    if (longest < context.tokens) {
        loader_report(loader, "the context is %s tokens, which the longest document fills, not %s",
                      text_count(longest).text, text_count(context.tokens).text);
    }
    return (int)smaller(longest, context.tokens);
}

static void set_task(Loader *loader, int context)
{
    Dataset *dataset = loader->dataset;
    const Tokenizer *tokenizer = loader->request->tokenizer;
    int vocabulary = tokenizer_vocabulary(tokenizer);
    dataset->task = (Task){shape_vector(context), shape_sequence(context, 1), .classes = vocabulary,
                           .ids = vocabulary, .is_text = true};
    dataset->text.tokenizer = tokenizer;
    TEXT_FORMAT(dataset->largest_ids[0], "the tokenizer has ids up to %s",
                text_count(vocabulary - 1).text);
    TEXT_COPY(dataset->largest_label, "one for each of the tokenizer's tokens");
}

static bool make_samples(Loader *loader, const TextPart *parts, int count)
{
    TextSummary *summary = &loader->dataset->text;
    for (int i = 0; i < count; i++) {
        double read_tokens = 0;
        if (!text_part_make_samples(loader, &parts[i], &read_tokens)) {
            return false;
        }
        if (i == PART_TRAIN) {
            summary->sample_tokens = read_tokens / (double)loader->dataset->parts[i].count;
        }
        summary->tokens += (int64_t)read_tokens;
        summary->is_estimate |= parts[i].store.totals.share_read < 1;
    }
    if (summary->is_estimate) {
        loader_report(loader, "these numbers are estimates, from the start of the text");
    }
    return true;
}

/* The preparation keeps the share, so that a run's split never changes. */
static bool split_and_record(Loader *loader)
{
    Dataset *dataset = loader->dataset;
    double padded_tokens = (double)dataset->parts[PART_TRAIN].count * task_context(&dataset->task);
    double share = fmin(USUAL_TEXT_VALIDATION_SHARE,
                        fmax(MOST_VALIDATED_TOKENS, task_context(&dataset->task)) / padded_tokens);
    double earlier_share = record_number(earlier_text(loader), "usual_validation_share");
    share = earlier_share >= 0 && earlier_share < 1 ? earlier_share : share;

    json_t *text = json_object();
    record_set_integer(text, "context", task_context(&dataset->task));
    record_set_integer(text, "tokenizer", tokenizer_checksum(dataset->text.tokenizer));
    record_set_number(text, "usual_validation_share", share);
    json_object_set_new(dataset->preparation, PREPARATION_TEXT, text);
    return loader_split_off_end(loader, share);
}

static bool open_part(Loader *loader, Part part, TextPart *text)
{
    text->part = part;
    if (!text_files_list(loader, part, &text->files)) {
        return false;
    }
    bool is_running = text->files.kind == TEXT_RUNNING;
    return token_store_open(loader, &text->files,
                            is_running ? tokenize_running_text : tokenize_documents, &text->store);
}

static bool read_text(Loader *loader)
{
    Context context = wanted_context(loader);
    if (!check_model(loader) || !check_context(loader, context)) {
        return false;
    }
    notice_unused_context(loader, context);
    TextPart parts[PART_COUNT] = {0};
    int count = *loader->held_out_path.text ? PART_COUNT : 1;
    bool read = true;
    for (int i = 0; read && i < count; i++) {
        read = open_part(loader, (Part)i, &parts[i]);
    }
    if (read) {
        set_task(loader, fit_context(loader, context, parts, count));
        read = make_samples(loader, parts, count) && split_and_record(loader);
    }
    for (int i = 0; i < count; i++) {
        text_files_free(&parts[i].files);
    }
    return read;
}

const Format format_text = {"text", text_is_evident, read_text};

#include "data/text/samples.h"

#include "data/text/document.h"
static const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

static bool is_estimate(const TextPart *part)
{
    return part->store.totals.share_read < 1;
}

/* What a count in the text that was read comes to in all of it. */
static int64_t in_all(const TextPart *part, int64_t count)
{
    return is_estimate(part) ? llround((double)count / part->store.totals.share_read) : count;
}

/* As in "1 token", or "about 1,234 tokens". */
static Label amount(const TextPart *part, int64_t count, const char *noun)
{
    return text_label("%s%s %s%s", is_estimate(part) ? "about " : "",
                      text_count(in_all(part, count)).text, noun, plural(in_all(part, count)));
}

static Label in_files(const TextPart *part)
{
    int count = part->files.count;
    return count > 1 ? text_label(" in %s files", text_count(count).text) : (Label){""};
}

/* ---- Running text ---- */

/* A text that is only scored need not fill a sample. It becomes a document. */
static bool pad_short_text(Loader *loader, const TextPart *part, double *read_tokens)
{
    int32_t length = (int32_t)part->store.totals.tokens;
    size_t bytes = (size_t)length * sizeof(uint32_t);
    uint32_t *tokens = loader_allocate(loader, (double)bytes);
    Document *document = tokens ? loader_allocate(loader, sizeof *document) : NULL;
    if (!document) {
        return false;
    }
    for (int32_t i = 0; i < length; i++) {
        tokens[i] = stored_token(part->store.type, part->store.tokens, i);
    }
    *document = (Document){tokens, length, length - 1};
    loader->dataset->parts[part->part] =
        (Samples){.inputs = {{document, .stride = 1, .tokens = TOKENS_DOCUMENTS}},
                  .count = 1,
                  .document_tokens = tokens,
                  .document_bytes = bytes};
    loader->dataset->task.ignores = true;
    *read_tokens = length - 1;
    return true;
}

static bool cut_running_text(Loader *loader, const TextPart *part, double *read_tokens)
{
    int context = task_context(&loader->dataset->task);
    int64_t tokens = in_all(part, part->store.totals.tokens);
    if (tokens < 2) {
        return error_input(loader->error, "%s %s", part->files.path,
                           tokens == 0 ? "is empty" : "has one token, and none that follows it");
    }
    loader_report(loader, "%s: %s of running text%s", part->files.path,
                  amount(part, part->store.totals.tokens, "token").text, in_files(part).text);
    if (tokens <= context && (part->part == PART_HELD_OUT || loader->request->is_other_data)) {
        return pad_short_text(loader, part, read_tokens);
    }
    if (tokens <= context) {
        return error_input(loader->error,
                           "%s has %s tokens, too few for one sample, which takes %s at a context "
                           "of %s; give more text, or --context %lld or less",
                           part->files.path, text_count(tokens).text, text_count(context + 1).text,
                           text_count(context).text, (long long)tokens - 1);
    }
    Samples *samples = &loader->dataset->parts[part->part];
    samples->count = (tokens - 1) / context;
    samples->inputs[0] = (StoredValues){is_estimate(part) ? NULL : part->store.tokens, context,
                                        .tokens = part->store.type};
    *read_tokens = (double)samples->count * context;
    return true;
}

/* ---- Documents ---- */

/* The documents that one thing happened to. */
typedef struct {
    int64_t count;
    const DocumentEntry *first;
} Occurrence;

typedef struct {
    const TextPart *part;
    int context;
    Document *samples;
    int64_t count;
    int64_t read_tokens;
    int64_t counted_tokens;
    Occurrence continued;
    Occurrence cut;
    Occurrence cut_to_nothing;
    Occurrence empty;
} Layout;

int64_t text_part_longest(const TextPart *part)
{
    int64_t longest = 1;
    for (int64_t i = 0; i < part->store.totals.documents; i++) {
        longest = larger(longest, part->store.entries[i].length - 1);
    }
    return longest;
}

static void note(Occurrence *occurrence, const DocumentEntry *entry)
{
    occurrence->count++;
    if (!occurrence->first || entry < occurrence->first) {
        occurrence->first = entry;
    }
}

static int32_t count_targets(const uint32_t *tokens, int32_t length)
{
    int32_t counted = 0;
    for (int32_t i = 1; i < length; i++) {
        counted += !(tokens[i] & UNCOUNTED_TOKEN);
    }
    return counted;
}

static void add_sample(Layout *layout, Document sample)
{
    layout->samples[layout->count++] = sample;
    layout->read_tokens += sample.length - 1;
    layout->counted_tokens += sample.counted;
}

static void add_document(Layout *layout, const DocumentEntry *entry)
{
    const uint32_t *tokens = (const uint32_t *)layout->part->store.tokens + entry->first;
    int32_t room = layout->context + 1;
    if (entry->goes_on && entry->length > 1) {
        for (int32_t at = 0; at + 1 < entry->length; at += layout->context) {
            int32_t length = (int32_t)smaller(entry->length - at, room);
            add_sample(layout, (Document){tokens + at, length, length - 1});
        }
        if (entry->length > room) {
            note(&layout->continued, entry);
        }
        return;
    }

    int32_t length = (int32_t)smaller(entry->length, room);
    int32_t counted = count_targets(tokens, length);
    if (counted == 0) {
        bool had_some = count_targets(tokens, entry->length) > 0;
        note(had_some ? &layout->cut_to_nothing : &layout->empty, entry);
        return;
    }
    add_sample(layout, (Document){tokens, length, counted});
    if (length < entry->length) {
        note(&layout->cut, entry);
    }
}

static int64_t most_samples(const TokenStore *store, int context)
{
    int64_t count = 0;
    for (int64_t i = 0; i < store->totals.documents; i++) {
        const DocumentEntry *entry = &store->entries[i];
        count += entry->goes_on ? divide_up(entry->length, context) : 1;
    }
    return count;
}

/* Validation takes the last samples. With the documents in a random order those are a random few,
 * and a document that fills several samples keeps them together. */
static bool lay_out(Loader *loader, Layout *layout)
{
    const DataRequest *request = loader->request;
    const TokenStore *store = &layout->part->store;
    int64_t most = most_samples(store, layout->context);
    layout->samples = loader_allocate(loader, (double)most * sizeof(Document));
    Permutation order = {0};
    if (request->shuffle) {
        order = permutation_make((uint32_t)store->totals.documents,
                                 random_key(request->seed, STREAM_SPLIT, 0));
    }
    for (uint32_t i = 0; layout->samples && i < store->totals.documents; i++) {
        add_document(layout, &store->entries[permutation_at(order, i)]);
    }
    return layout->samples != NULL;
}

/* As in "; --context 2048 would hold them whole"; "" if the model cannot take more. */
static Label advise_context(const Loader *loader, const Layout *layout)
{
    int64_t longest = text_part_longest(layout->part);
    int limit = loader->request->longest_context;
    if (limit > 0 && longest > limit) {
        return limit > layout->context ? text_label("; the model can take --context %d", limit)
                                       : (Label){""};
    }
    return text_label("; --context %lld holds every document whole", (long long)longest);
}

static void notice_occurrence(Loader *loader, const Layout *layout, Occurrence occurrence,
                              const char *what, const char *advice)
{
    const TextPart *part = layout->part;
    if (occurrence.count > 0) {
        loader_notice(
            loader, "%s: %s (%s%s:%u)%s", what, amount(part, occurrence.count, "document").text,
            occurrence.count > 1 ? "the first is " : "",
            part->files.items[occurrence.first->file].path, occurrence.first->line, advice);
    }
}

static void notice_other_pairs(Loader *loader, const TextPart *part)
{
    for (int i = 0; other_pairs[i].prompt; i++) {
        const PairKeys *keys = &other_pairs[i];
        Label addition =
            text_label(", with any '%s' after a blank line,", text_or_empty(keys->addition));
        if (part->store.totals.pairs & (1U << i)) {
            loader_notice(loader,
                          "%s: '%s'%s is read as the prompt and '%s' as the completion, with no "
                          "chat layout",
                          part->files.path, keys->prompt, keys->addition ? addition.text : "",
                          keys->completion);
        }
    }
}

static void report_documents(Loader *loader, const Layout *layout)
{
    const TextPart *part = layout->part;
    const TokenTotals *totals = &part->store.totals;
    Label context = text_count(layout->context);
    Label advice = advise_context(loader, layout);
    loader_report(loader, "%s: %s%s, with %s to read and %s that count in the loss",
                  part->files.path, amount(part, totals->documents, "document").text,
                  in_files(part).text, amount(part, layout->read_tokens, "token").text,
                  text_count(in_all(part, layout->counted_tokens)).text);
    if (layout->continued.count > 0) {
        loader_report(loader, "longer than the context, and continued in further samples: %s",
                      amount(part, layout->continued.count, "document").text);
    }
    notice_occurrence(loader, layout, layout->cut,
                      text_label("cut to the context of %s tokens", context.text).text,
                      advice.text);
    notice_occurrence(
        loader, layout, layout->cut_to_nothing,
        text_label("dropped, since the prompt fills the context of %s tokens", context.text).text,
        advice.text);
    notice_occurrence(loader, layout, layout->empty,
                      "dropped, with no text, completion or assistant's turn to learn", "");
    notice_other_pairs(loader, part);
    if (totals->empty_messages > 0) {
        loader_notice(loader, "left out, with a content of null: %s of %s",
                      amount(part, totals->empty_messages, "message").text, part->files.path);
    }
}

static bool refuse_nothing_to_learn(Loader *loader, const Layout *layout)
{
    const char *path = layout->part->files.path;
    if (layout->cut_to_nothing.count > 0) {
        return error_input(
            loader->error, "%s has nothing to learn: its prompts fill the context of %s tokens%s",
            path, text_count(layout->context).text, advise_context(loader, layout).text);
    }
    return error_input(
        loader->error,
        "%s has nothing to learn: no document has a text, a completion or an assistant's turn",
        path);
}

static bool arrange_documents(Loader *loader, const TextPart *part, double *read_tokens)
{
    const TokenStore *store = &part->store;
    if (store->totals.documents == 0) {
        return error_input(loader->error, "%s is empty: it has no documents", part->files.path);
    }
    Layout layout = {part, .context = task_context(&loader->dataset->task)};
    if (!lay_out(loader, &layout)) {
        return false;
    }
    if (layout.count == 0) {
        return refuse_nothing_to_learn(loader, &layout);
    }
    Samples *samples = &loader->dataset->parts[part->part];
    samples->count = in_all(part, layout.count);
    samples->inputs[0] = (StoredValues){is_estimate(part) ? NULL : layout.samples, .stride = 1,
                                        .tokens = TOKENS_DOCUMENTS};
    samples->document_tokens = is_estimate(part) ? NULL : store->tokens;
    samples->document_bytes = (size_t)in_all(part, store->totals.tokens) * sizeof(uint32_t);
    loader->dataset->task.ignores = true;
    *read_tokens = (double)in_all(part, layout.read_tokens);
    report_documents(loader, &layout);
    return true;
}

bool text_part_make_samples(Loader *loader, const TextPart *part, double *read_tokens)
{
    return (part->files.kind == TEXT_RUNNING ? cut_running_text : arrange_documents)(loader, part,
                                                                                     read_tokens);
}

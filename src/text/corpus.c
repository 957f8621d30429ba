/* The texts are cut into pieces, and the threads take a round of those at a time. */
#include "text/corpus.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/text.h"
#include "text/parts.h"
#include "text/unicode.h"

#include <omp.h>

enum {
    PIECE_BYTES = 64 << 10,
    PIECES_FOR_A_THREAD = 16, /* in a round, if they have that size */
    MAX_PIECE_BYTES = 1 << 30,
};

typedef struct {
    size_t text;
    size_t begin;
    size_t end;
    Tokens tokens;
} Piece;

typedef struct {
    const CorpusRequest *request;
    int threads;
    Encoder **encoders; /* one for each thread */
    Piece *pieces;      /* of this round */
    int piece_count;
    size_t text; /* where the next round begins */
    size_t offset;
    double bytes_done;
} Work;

static void plan_round(Work *work)
{
    const CorpusRequest *request = work->request;
    size_t budget = (size_t)work->threads * PIECES_FOR_A_THREAD * PIECE_BYTES;
    for (size_t bytes = 0; bytes < budget && work->text < request->text_count;) {
        TextSpan text = request->texts[work->text].text;
        size_t end = tokenizer_next_cut(request->tokenizer, text, work->offset + PIECE_BYTES);
        *APPEND(work->pieces, work->piece_count) =
            (Piece){.text = work->text, .begin = work->offset, .end = end};
        bytes += end - work->offset + sizeof(Piece);
        work->text += end == text.size;
        work->offset = end == text.size ? 0 : end;
    }
}

static void end_round(Work *work)
{
    for (int i = 0; i < work->piece_count; i++) {
        tokens_free(&work->pieces[i].tokens);
    }
    free(work->pieces);
    work->pieces = NULL;
    work->piece_count = 0;
}

static TextSpan text_of(const Work *work, const Piece *piece)
{
    return span_between(work->request->texts[piece->text].text, piece->begin, piece->end);
}

static bool encode_piece(const Work *work, Piece *piece, Error *error)
{
    TextSpan text = text_of(work, piece);
    if (text.size > MAX_PIECE_BYTES) {
        return error_input(error,
                           "this tokenizer must take %s of the text at once, and the most is %s; "
                           "divide it among several files",
                           text_bytes((double)text.size).text, text_bytes(MAX_PIECE_BYTES).text);
    }
    return encoder_encode(work->encoders[omp_get_thread_num()], text, &piece->tokens, error);
}

/* Only bytes that are not UTF-8 have a place to name. */
static bool blame(const Work *work, const Piece *piece, Error *error)
{
    const CorpusText *text = &work->request->texts[piece->text];
    size_t place = piece->begin + unicode_valid_size(text_of(work, piece));
    if (place == piece->end) {
        return error_within(error, "%s", text->name);
    }
    size_t line = 1;
    for (size_t i = 0; i < place; i++) {
        line += text->text.bytes[i] == '\n';
    }
    return error_within(error, "%s:%zu", text->name, line);
}

static bool encode_round(Work *work, Error *error)
{
    int first_failure = work->piece_count;
#pragma omp parallel for schedule(dynamic) num_threads(work->threads)
    for (int i = 0; i < work->piece_count; i++) {
        Error trouble;
        if (!encode_piece(work, &work->pieces[i], &trouble)) {
#pragma omp critical
            if (i < first_failure) {
                first_failure = i;
                *error = trouble;
            }
        }
    }
    return first_failure == work->piece_count || blame(work, &work->pieces[first_failure], error);
}

static bool deliver_round(Work *work, Error *error)
{
    const CorpusRequest *request = work->request;
    for (int i = 0; i < work->piece_count; i++) {
        const Piece *piece = &work->pieces[i];
        CorpusPiece delivered = {.text = piece->text,
                                 .is_first = piece->begin == 0,
                                 .is_last = piece->end == request->texts[piece->text].text.size,
                                 .ids = piece->tokens.ids ? piece->tokens.ids : &(int32_t){0},
                                 .count = piece->tokens.count};
        if (!request->take(request->sink, delivered, error)) {
            return false;
        }
        work->bytes_done += (double)(piece->end - piece->begin);
    }
    return true;
}

bool corpus_encode(const CorpusRequest *request, Error *error)
{
    double bytes = 0;
    for (size_t i = 0; i < request->text_count; i++) {
        bytes += (double)request->texts[i].text.size;
    }
    Work work = {.request = request, .threads = omp_get_max_threads()};
    work.encoders = memory_new((size_t)work.threads, sizeof(Encoder *));
    for (int i = 0; i < work.threads; i++) {
        work.encoders[i] = encoder_new(request->tokenizer);
    }

    bool is_going = true;
    while (is_going && work.text < request->text_count) {
        plan_round(&work);
        is_going = encode_round(&work, error) && deliver_round(&work, error) &&
                   progress_report(&request->progress, "tokenizing",
                                   bytes > 0 ? work.bytes_done / bytes : 1, error);
        end_round(&work);
    }
    for (int i = 0; i < work.threads; i++) {
        encoder_free(work.encoders[i]);
    }
    free(work.encoders);
    return is_going;
}

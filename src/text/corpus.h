/* Tokenizes texts of any size and number on all cores, in little memory. */
#ifndef TEXT_CORPUS_H
#define TEXT_CORPUS_H

#include "base/progress.h"
#include "text/tokenizer.h"

typedef struct {
    TextSpan text;
    const char *name; /* for messages, which give a line too */
} CorpusText;

/* The ids of a stretch of one text. Every text has at least one piece, which may be empty. */
typedef struct {
    size_t text; /* its place among the request's */
    bool is_first;
    bool is_last;
    const int32_t *ids; /* valid during the call */
    size_t count;
} CorpusPiece;

typedef struct {
    const Tokenizer *tokenizer;
    const CorpusText *texts;
    size_t text_count;
    bool (*take)(void *sink, CorpusPiece piece, Error *error); /* false ends the work */
    void *sink;
    Progress progress;
} CorpusRequest;

/* Gives each text the ids that encoder_encode() would. The pieces and the progress come in order,
 * on the calling thread. */
bool corpus_encode(const CorpusRequest *request, Error *error);

#endif

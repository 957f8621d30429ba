/* A part's tokens, as a file that is written once and then mapped. Nothing in it depends on the
 * context. */
#ifndef DATA_TEXT_STORE_H
#define DATA_TEXT_STORE_H

#include "data/text/files.h"

/* Where a document's tokens lie, and where it came from. */
typedef struct {
    int64_t first;
    int32_t length;
    int32_t file;
    uint32_t line;
    uint32_t goes_on; /* it is plain text, all of which counts, and may fill several samples */
} DocumentEntry;

typedef struct {
    int64_t tokens;
    int64_t documents;
    int64_t empty_messages; /* that were left out of conversations */
    uint64_t pairs;         /* a bit for each of other_pairs that some document has */
    double share_read;      /* of the files: 1, but in an outline of large ones */
} TokenTotals;

typedef struct {
    TokenType type; /* TOKENS_UINT32 for documents */
    const void *tokens;
    const DocumentEntry *entries;
    TokenTotals totals;
} TokenStore;

typedef struct {
    FILE *stream;
    TokenType type;
    uint32_t checksum; /* of what has been written */
    DocumentEntry *entries;
    TokenTotals totals;
} TokenWriter;

void token_writer_add(TokenWriter *writer, const int32_t *ids, size_t count);

/* The entry's `first` and `length` are filled in. */
void token_writer_add_document(TokenWriter *writer, DocumentEntry entry, const Tokens *tokens);

/* Reads the files, and gives the writer their tokens. */
typedef bool Tokenize(Loader *loader, const TextFiles *files, TokenWriter *writer);

/* Maps the tokens from the cache; unless they are there, current and intact, it makes them first.
 * They live as long as the dataset. */
bool token_store_open(Loader *loader, const TextFiles *files, Tokenize *tokenize,
                      TokenStore *store);

#endif

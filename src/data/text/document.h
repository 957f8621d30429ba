/* One JSON document as tokens, of which those that do not count in the loss are marked. */
#ifndef DATA_TEXT_DOCUMENT_H
#define DATA_TEXT_DOCUMENT_H

#include "base/record.h"
#include "text/tokenizer.h"

/* Other keys for a prompt and its completion. */
typedef struct {
    const char *prompt;
    const char *addition; /* to the prompt, if the document has it; or NULL */
    const char *completion;
} PairKeys;

/* It ends with an entry of NULLs. */
extern const PairKeys other_pairs[];

/* It starts zeroed, and its tokens are to be freed. */
typedef struct {
    Tokens tokens;      /* as TOKENS_UINT32; none if it is empty */
    bool goes_on;       /* it is plain text, all of which counts */
    int empty_messages; /* that were left out */
    unsigned pairs;     /* a bit for the one of other_pairs that it has */
} EncodedDocument;

typedef struct {
    const Tokenizer *tokenizer;
    Encoder *encoder;
} DocumentEncoder;

/* It takes `prompt` and `completion`, or else `messages`, or else `text`, or else another pair. An
 * error does not say where the document is. */
bool document_encode(DocumentEncoder encoder, const json_t *json, EncodedDocument *document,
                     Error *error);

#endif

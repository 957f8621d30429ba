/* One JSON document as tokens, of which those that do not count in the loss are marked. */
#ifndef DATA_TEXT_DOCUMENT_H
#define DATA_TEXT_DOCUMENT_H

#include "base/record.h"
#include "text/tokenizer.h"

/* It starts zeroed, and its tokens are to be freed. */
typedef struct {
    Tokens tokens;      /* as TOKENS_UINT32; none if it is empty */
    bool goes_on;       /* it is plain text, all of which counts */
    int empty_messages; /* that were left out */
} EncodedDocument;

typedef struct {
    const Tokenizer *tokenizer;
    Encoder *encoder;
} DocumentEncoder;

/* It takes `prompt` and `completion`, or else `messages`, or else `text`. An error does not say
 * where the document is. */
bool document_encode(DocumentEncoder encoder, const json_t *json, EncodedDocument *document,
                     Error *error);

#endif

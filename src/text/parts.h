/* What a tokenizer is made of, for the files of this folder. A text passes through the parts in the
 * order in which they stand. */
#ifndef TEXT_PARTS_H
#define TEXT_PARTS_H

#include "base/file.h"
#include "text/bpe.h"
#include "text/layout.h"
#include "text/splitter.h"

struct Tokenizer {
    Path path;
    uint32_t checksum;
    Vocabulary vocabulary;
    int32_t start_token;
    int32_t end_token;
    bool is_bytes; /* then it has none of these: */

    ChatLayout chat;
    AddedTokens added;
    bool uses_nfc;
    Splitter splitter;
    Bpe bpe;
};

const Tokenizer *encoder_tokenizer(const Encoder *encoder);

#endif

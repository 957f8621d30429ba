/* Finds where each document of a JSON file begins and ends, so that threads can parse them. */
#ifndef DATA_TEXT_RECORDS_H
#define DATA_TEXT_RECORDS_H

#include "text/tokenizer.h"

typedef enum {
    RECORDS_UNKNOWN,
    RECORDS_BY_LINE,
    RECORDS_SPREAD, /* in an array, or indented over several lines each */
} RecordLayout;

/* It starts zeroed, for each file. */
typedef struct {
    RecordLayout layout;
    int64_t line_feeds; /* that have been passed */
    bool is_inside_array;
} RecordScanner;

typedef struct {
    TextSpan text;
    int64_t line;
} Record;

/* Takes the next record from the front of `rest`. Returns false if that holds no whole one, and
 * then takes only what lies between records. `is_all` says that the file has no more. */
bool record_scan(RecordScanner *scanner, TextSpan *rest, bool is_all, Record *record);

#endif

/* What is known of a search: its state, and each candidate's latest. An event replaces what the
 * board held of its subject, so one that comes twice does no harm.
 *
 * A search keeps its files in RUN_SEARCH, inside the folder of the run that is its best so far. */
#ifndef RUN_BOARD_H
#define RUN_BOARD_H

#include "run/folder.h"
#include "run/stored.h"

#define SEARCH_RECORD RUN_SEARCH "/search.json"
#define SEARCH_LOG RUN_SEARCH "/candidates.jsonl"

enum {
    MAX_CANDIDATES = 100000
};

/* Shares of a run come from divisions, and pass through text. */
#define SHARE_ROUNDING 1e-6

/* search.json */
typedef struct {
    SearchEvent search;
    const char *host;
    OptionalInteger pid;
    OptionalInteger heartbeat; /* seconds since 1970 */

    /* As they were typed, and where. */
    const char *directory;
    const char *model;
    const char *dataset; /* these two may be NULL */
    const char *weights;
    json_t *flags; /* from settings_to_json() */

    DataFingerprint *fingerprint; /* of the first candidate that was ranked; NULL until then */
} StoredSearch;

extern const Schema stored_search_schema;

/* For schema_free(); NULL if the run in this folder is no search's. */
StoredSearch *stored_search_load(const char *folder);

/* It is empty when zeroed. */
typedef struct {
    bool has_search;
    SearchEvent search;
    CandidateEvent *candidates; /* by their numbers, from 1 */
    int count;
    int64_t log_offset;
} Board;

void board_free(Board *board);

/* Returns false for an event that is not a search's. */
bool board_add(Board *board, const Event *event);

/* Takes in what is new in a run's folder, if it has a search. */
void board_read(Board *board, const char *folder);

bool candidate_is(const CandidateEvent *candidate, const char *state);

/* Up to this share of its run; infinite before its first validation. */
double candidate_least_loss(const CandidateEvent *candidate, double progress);

/* The candidate whose run is kept, or NULL. */
const CandidateEvent *board_best(const Board *board);

/* All candidates by their validation loss, and last those with none. The list is to be freed. */
const CandidateEvent **board_ranking(const Board *board);

/* "lr=0.003 batch_size=64" */
Passage candidate_settings(const CandidateEvent *candidate);

/* "17 candidates in 1m 00s", and the best's number, scores and settings on further lines. */
void board_print_summary(const Board *board, FILE *stream);

#endif

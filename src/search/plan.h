/* Opening a search, new or begun before: its folder, its record, its space and its lanes. */
#ifndef SEARCH_PLAN_H
#define SEARCH_PLAN_H

#include "search/lanes.h"
#include "search/space.h"

#define USUAL_SEARCH_SECONDS 300.0

typedef struct {
    LaunchRequest launch; /* what all candidates share; and the name or folder of the best */
    TextList tries;       /* none for the usual ones */
    double budget;        /* these two are 0 if they are not given */
    int64_t most_candidates;
} SearchRequest;

typedef struct {
    RunFolder folder;
    StoredSearch *stored;
    Path model; /* these three as they were typed, where the record has only printable text */
    Path dataset;
    Path weights;
    Board board;
    Survey survey;
    Space space;
    Lanes lanes;
    double began_at; /* by the clock, as if it had never been interrupted */
    bool is_new;
} SearchPlan;

/* Finds what is wrong with a request without reading the dataset. */
bool search_check(const SearchRequest *request, Error *error);

/* Goes on with the search in the request's name or folder, which must be the same search, if there
 * is one. The second takes the request from `launch.earlier_run`, but for the flags that say where
 * to run. plan_free() is due even when they fail. */
bool plan_open(SearchPlan *plan, const SearchRequest *request, Progress progress, Error *error);
bool plan_resume(SearchPlan *plan, const SearchRequest *request, Progress progress, Error *error);
void plan_free(SearchPlan *plan);

/* Writes search.json, with the time spent until now. */
bool plan_save(SearchPlan *plan, const char *state, Error *error);

Path plan_candidate_folder(const SearchPlan *plan, int64_t number);

/* The flags that train a candidate, wherever that is. */
bool plan_candidate_flags(const SearchPlan *plan, const CandidateEvent *candidate, Settings *flags,
                          Error *error);

/* ---- command_line.c ---- */

/* The `nntui train` that does so, for a shell. It is to be freed. */
char *plan_command_line(const SearchPlan *plan, const CandidateEvent *candidate);

#endif

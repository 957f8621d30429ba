#include "run/board.h"

#include "run/journal.h"

static const Field stored_search_fields[] = {
    {"search", MEMBER(StoredSearch, search), FIELD_OBJECT, &search_schema},
    {"host", MEMBER(StoredSearch, host), FIELD_TEXT},
    {"pid", MEMBER(StoredSearch, pid), FIELD_OPTIONAL_INTEGER},
    {"heartbeat", MEMBER(StoredSearch, heartbeat), FIELD_OPTIONAL_INTEGER},
    {"directory", MEMBER(StoredSearch, directory), FIELD_TEXT},
    {"model", MEMBER(StoredSearch, model), FIELD_TEXT},
    {"dataset", MEMBER(StoredSearch, dataset), FIELD_OPTIONAL_TEXT},
    {"weights", MEMBER(StoredSearch, weights), FIELD_OPTIONAL_TEXT},
    {"flags", MEMBER(StoredSearch, flags), FIELD_JSON},
    {"fingerprint", MEMBER(StoredSearch, fingerprint), FIELD_OPTIONAL_OBJECT, &fingerprint_schema},
    {0},
};
const Schema stored_search_schema = {NULL, sizeof(StoredSearch), stored_search_fields};

StoredSearch *stored_search_load(const char *folder)
{
    Error ignored;
    return schema_load(&stored_search_schema, path_join(folder, SEARCH_RECORD).text, &ignored);
}

void board_free(Board *board)
{
    for (int i = 0; i < board->count; i++) {
        schema_release(&candidate_schema, &board->candidates[i]);
    }
    free(board->candidates);
    schema_release(&search_schema, &board->search);
    *board = (Board){0};
}

/* `value` may borrow from what `slot` holds. */
static void replace_candidate(CandidateEvent *slot, const CandidateEvent *value)
{
    CandidateEvent copy;
    schema_copy(&candidate_schema, value, &copy);
    schema_release(&candidate_schema, slot);
    *slot = copy;
}

static void add_candidate(Board *board, const CandidateEvent *candidate)
{
    if (candidate->number < 1 || candidate->number > MAX_CANDIDATES) {
        return;
    }
    while (board->count < candidate->number) {
        CandidateEvent *unheard = APPEND(board->candidates, board->count);
        schema_read(&candidate_schema, NULL, unheard);
        unheard->number = board->count;
    }
    replace_candidate(&board->candidates[candidate->number - 1], candidate);
}

bool board_add(Board *board, const Event *event)
{
    if (event->kind == EVENT_CANDIDATE) {
        add_candidate(board, &event->candidate);
    } else if (event->kind == EVENT_SEARCH) {
        schema_release(&search_schema, &board->search);
        schema_copy(&search_schema, &event->search, &board->search);
        board->has_search = true;
    }
    return event->kind == EVENT_CANDIDATE || event->kind == EVENT_SEARCH;
}

static void take_logged(void *board, const Event *event)
{
    board_add(board, event);
}

void board_read(Board *board, const char *folder)
{
    StoredSearch *stored = *folder ? stored_search_load(folder) : NULL;
    if (stored) {
        board_add(board, &(Event){EVENT_SEARCH, .search = stored->search});
        journal_read(path_join(folder, SEARCH_LOG).text, &board->log_offset, -1, take_logged,
                     board);
    }
    schema_free(&stored_search_schema, stored);
}

bool candidate_is(const CandidateEvent *candidate, const char *state)
{
    return text_equal(candidate->state, state);
}

double candidate_least_loss(const CandidateEvent *candidate, double progress)
{
    double least = INFINITY;
    for (int i = 0; i < candidate->curve.count; i++) {
        const CurvePoint *point = &candidate->curve.items[i];
        least = point->progress <= progress + SHARE_ROUNDING ? fmin(least, point->val_loss) : least;
    }
    return least;
}

const CandidateEvent *board_best(const Board *board)
{
    const CandidateEvent *best = NULL;
    for (int i = 0; i < board->count; i++) {
        const CandidateEvent *candidate = &board->candidates[i];
        if (candidate->best && (!best || candidate->val_loss < best->val_loss)) {
            best = candidate;
        }
    }
    return best;
}

static double rank_of(const CandidateEvent *candidate)
{
    return isfinite(candidate->val_loss) ? candidate->val_loss : INFINITY;
}

static int by_rank(const void *a, const void *b)
{
    const CandidateEvent *first = *(const CandidateEvent *const *)a;
    const CandidateEvent *second = *(const CandidateEvent *const *)b;
    if (rank_of(first) != rank_of(second)) {
        return rank_of(first) < rank_of(second) ? -1 : 1;
    }
    return first->best != second->best ? second->best - first->best
                                       : (int)(first->number - second->number);
}

const CandidateEvent **board_ranking(const Board *board)
{
    const CandidateEvent **ranking = memory_new((size_t)board->count + 1, sizeof(void *));
    for (int i = 0; i < board->count; i++) {
        ranking[i] = &board->candidates[i];
    }
    qsort(ranking, (size_t)board->count, sizeof(void *), by_rank);
    return ranking;
}

Passage candidate_settings(const CandidateEvent *candidate)
{
    Passage words = {""};
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (candidate->settings, name, value) {
        TEXT_APPEND(words.text, "%s%s=%s", *words.text ? " " : "", name,
                    setting_text_of_value(value).text);
    }
    return text_shown(words.text);
}

static void print_candidate(const char *title, const CandidateEvent *candidate, FILE *stream)
{
    if (candidate && candidate->scores) {
        fprintf(stream, "%s (candidate %lld)  %s\n", title, (long long)candidate->number,
                validation_summary(candidate->scores).text);
    }
}

void board_print_summary(const Board *board, FILE *stream)
{
    const SearchEvent *search = &board->search;
    const CandidateEvent *best = board_best(board);
    fprintf(stream, "%s on %s: %s candidate%s in %s\n", text_shown(search->model).text,
            text_shown(search->dataset).text, text_count(board->count).text,
            board->count == 1 ? "" : "s", text_duration(search->seconds).text);
    if (search->from_defaults && best && best->number > 1) {
        print_candidate("the defaults", board->candidates, stream);
    }
    print_candidate("the best", best, stream);
    if (best && candidate_is(best, CANDIDATE_STOPPED)) {
        fprintf(stream, "it was stopped at %.0f%% of its length\n", 100 * best->progress);
    }
    if (best && search->command) {
        char *command = memory_copy_text(search->command);
        text_make_printable(command);
        fprintf(stream, "it is the run %s; to train it again:\n  %s\n",
                text_shown(search->name).text, command);
        free(command);
    }
}

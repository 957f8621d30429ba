/* A search's candidates, best first, with a column for each setting that it varies. */
#include "ui/views/search.h"

#include "ui/widgets.h"

enum {
    COLUMN_MARK,
    COLUMN_NUMBER,
    COLUMN_STATE,
    COLUMN_LOSS,
    COLUMN_SCORE,
    COLUMN_SETTINGS, /* the first of them */
    MOST_COLUMNS = COLUMN_SETTINGS + SETTING_COUNT,
    WIDEST_VALUE = 16,
    SETTINGS_BEFORE_SCORE = 3,
};

static const Ink leader_inks[SEARCH_LEADERS] = {INK_LOSS, INK_VALIDATION, INK_SPEED, INK_MEMORY};

static const struct {
    const char *name;
    const char *title;
} short_titles[] = {
    {"weight_decay", "decay"}, {"dropout_scale", "dropout"},     {"batch_size", "batch"},
    {"clip_norm", "clip"},     {"label_smoothing", "smoothing"},
};

typedef struct {
    TableColumn columns[MOST_COLUMNS];
    const char *settings[MOST_COLUMNS]; /* by column */
    int count;
} Table;

CandidateMark candidate_mark(const CandidateEvent *candidate, int rank, bool is_selected)
{
    if (rank < SEARCH_LEADERS && isfinite(candidate->val_loss)) {
        return (CandidateMark){L'A' + rank, leader_inks[rank]};
    }
    if (is_selected) {
        return (CandidateMark){L'●', INK_STRONG};
    }
    return (CandidateMark){0, candidate_is(candidate, CANDIDATE_RUNNING) ? INK_DIM : INK_BORDER};
}

static const char *title_of(const char *name)
{
    for (int i = 0; i < COUNT_OF(short_titles); i++) {
        if (text_equal(short_titles[i].name, name)) {
            return short_titles[i].title;
        }
    }
    return name;
}

static SettingText value_of(const CandidateEvent *candidate, const char *name)
{
    return setting_text_of_value(json_object_get(candidate->settings, name));
}

static void add_setting(Table *table, const Canvas *canvas, const Board *board, const char *name)
{
    TableColumn column = {title_of(name), canvas_text_width(canvas, title_of(name)), true, 0};
    for (int i = 0; i < board->count; i++) {
        int width = canvas_text_width(canvas, value_of(&board->candidates[i], name).text);
        column.width = (int)larger(column.width, smaller(width, WIDEST_VALUE));
    }
    table->settings[table->count] = name;
    table->columns[table->count++] = column;
}

/* Where they do not fit, the last settings go first, then the score, and then the first few. */
static void rank_columns(Table *table)
{
    int last_before_score = (int)smaller(COLUMN_SETTINGS + SETTINGS_BEFORE_SCORE, table->count) - 1;
    int used = -COLUMN_GAP;
    for (int i = 0; i < table->count; i++) {
        used += i == COLUMN_SCORE ? 0 : COLUMN_GAP + table->columns[i].width;
        table->columns[i].from_width = i >= COLUMN_SETTINGS ? used : 0;
        if (i == last_before_score) {
            used += COLUMN_GAP + table->columns[COLUMN_SCORE].width;
            table->columns[COLUMN_SCORE].from_width = used;
        }
    }
}

static void fit_table(Table *table, const Canvas *canvas, const Board *board,
                      const CandidateEvent *leader)
{
    const char *score = epoch_headline(leader->scores).name;
    *table = (Table){
        {[COLUMN_MARK] = {"", 1, false, 0},
         [COLUMN_NUMBER] = {"#", canvas_text_width(canvas, text_count(board->count).text), true, 0},
         [COLUMN_STATE] = {"state", 8, false, 0},
         [COLUMN_LOSS] = {"val loss", 9, true, 0},
         [COLUMN_SCORE] = {score ? score : "score",
                           (int)larger(text_width(text_or_empty(score)), 7), true, 0}},
        .count = COLUMN_SETTINGS};
    json_t *settings = leader->settings;
    for (void *entry = json_object_iter(settings); entry && table->count < MOST_COLUMNS;
         entry = json_object_iter_next(settings, entry)) {
        add_setting(table, canvas, board, json_object_iter_key(entry));
    }
    rank_columns(table);
}

static void draw_state(TableRow *row, const App *app, const CandidateEvent *candidate)
{
    if (!candidate_is(candidate, CANDIDATE_RUNNING)) {
        Ink ink = candidate_is(candidate, CANDIDATE_FINISHED) ? INK_PLAIN : INK_DIM;
        bool is_bad = candidate_is(candidate, CANDIDATE_FAILED) ||
                      candidate_is(candidate, CANDIDATE_DIVERGED);
        row_cell(row, is_bad ? INK_BAD : ink, candidate->state);
    } else if (search_is_going(app)) {
        row_cell(row, INK_GOOD, text_label("at %.0f%%", 100 * fmax(candidate->progress, 0)).text);
    } else {
        row_cell(row, INK_DIM, "waiting");
    }
}

static void draw_candidate(TableRow *row, const Table *table, const App *app,
                           const CandidateEvent *candidate, int rank)
{
    CandidateMark mark = candidate_mark(candidate, rank, row->is_selected);
    row_cell(row, mark.ink, mark.tag == L'●' ? "●" : text_label("%c", (char)mark.tag).text);
    row_cell(row, INK_DIM, text_count(candidate->number).text);
    draw_state(row, app, candidate);
    row_cell(row, INK_STRONG, label_measure(candidate->val_loss).text);
    row_cell(row, INK_PLAIN, score_text(epoch_headline(candidate->scores)).text);
    for (int i = COLUMN_SETTINGS; i < table->count; i++) {
        row_cell(row, INK_PLAIN, value_of(candidate, table->settings[i]).text);
    }
}

static void draw_details(Pen pen, const Board *board, const CandidateEvent *candidate)
{
    if (candidate->text) {
        pen_write(&pen, INK_BAD, "%s", candidate->text);
        return;
    }
    NamedScore score = epoch_headline(candidate->scores);
    bool is_default = board->search.from_defaults && candidate->number == 1;
    pen_write(&pen, INK_DIM, "#%lld%s: %s epochs in %s", (long long)candidate->number,
              is_default ? ", the defaults" : "", text_count(candidate->epochs).text,
              label_duration(candidate->seconds).text);
    if (score.name) {
        pen_offer(&pen, INK_DIM, "; %s %s in epoch %s", score.name, score_text(score).text,
                  text_count(candidate->scores->epoch).text);
    }
    pen_offer(&pen, INK_DIM, "; %s", candidate_settings(candidate).text);
}

static void note_defaults(Pen *title, const Board *board, const CandidateEvent **ranking)
{
    for (int rank = 0; board->search.from_defaults && rank < board->count; rank++) {
        if (ranking[rank]->number == 1 && isfinite(ranking[rank]->val_loss)) {
            pen_offer(title, INK_DIM, " the defaults rank %d, with %s ", rank + 1,
                      label_measure(ranking[rank]->val_loss).text);
        }
    }
}

void ranking_draw(Canvas *canvas, Rect area, App *app, const CandidateEvent **ranking)
{
    const Board *board = &app->link->board;
    Panel panel = panel_draw(canvas, area, INK_BORDER, "Ranking");
    if (board->count == 0) {
        placeholder_draw(canvas, panel.inside, "There are no candidates yet.");
        return;
    }
    Table table;
    fit_table(&table, canvas, board, ranking[0]);
    table_heading(canvas, &panel.inside, table.columns, table.count, -1);
    Rect details = rect_take_bottom(&panel.inside, panel.inside.height > 1 ? 1 : 0);

    int first = app_select(app, VIEW_SEARCH, board->count, panel.inside.height);
    int selected = app->rows[VIEW_SEARCH];
    scroll_note(&panel.title, first, panel.inside.height, board->count);
    note_defaults(&panel.title, board, ranking);
    for (int rank = first; rank < board->count && panel.inside.height > 0; rank++) {
        TableRow row = table_row(canvas, &panel.inside, table.columns, rank == selected);
        draw_candidate(&row, &table, app, ranking[rank], rank);
    }
    draw_details(canvas_line(canvas, &details), board, ranking[selected]);
}

/* A search: how much of its budget is spent, its candidates' curves, and their ranking. */
#include "ui/views/search.h"

#include "ui/chart.h"
#include "ui/widgets.h"

enum {
    WHOLE_RUN = 1000, /* a curve's steps */
    TICKS = 4,
    SIDE_BY_SIDE_WIDTH = 150,
    RANKING_WIDTH = 96,
    RANKING_FRAME_ROWS = 4,
    LEAST_CHART_ROWS = 7,
    NARROWEST_METER = 8,
};

/* In this share of their runs, curves may be above the chart: their fall would flatten the rest. */
#define OPENING_SHARE 0.25
#define HEADROOM 1.1

bool app_has_search(const App *app)
{
    return app->link && app->link->board.has_search;
}

bool app_is_search(const App *app)
{
    return app_has_search(app) && !app_has(app, EVENT_START) && !app->link->is_behind;
}

bool search_is_going(const App *app)
{
    return text_equal(app->link->board.search.state, "running") &&
           (app_is_live(app) || *app->link->host);
}

static const char *state_of(const App *app)
{
    const char *state = app->link->board.search.state;
    if (search_is_going(app)) {
        return app->is_stopping ? "stopping" : "searching";
    }
    return text_equal(state, "running") ? "crashed" : state;
}

void search_draw_header(Pen *pen, const App *app)
{
    const SearchEvent *search = &app->link->board.search;
    const char *state = state_of(app);
    bool is_well = text_equal(state, "finished") || text_equal(state, "stopped");
    if (search_is_going(app)) {
        pen_offer_right(pen, app->is_stopping ? INK_WARNING : INK_GOOD, " ● %s ", state);
    } else {
        pen_offer_right(pen, is_well ? INK_ACCENT : INK_BAD, " %s %s ", is_well ? "■" : "✗", state);
    }
    if (*app->link->host) {
        pen_offer_right(pen, INK_WARNING, " read-only: on %s ", app->link->host);
    }
    pen_write(pen, INK_STRONG, " %s", search->model);
    if (pen_offer(pen, INK_PLAIN, " on %s", search->dataset)) {
        pen_offer(pen, INK_DIM, " · %s", search->devices);
    }
}

static void draw_progress(Canvas *canvas, Rect area, const Board *board)
{
    const SearchEvent *search = &board->search;
    int dropped = 0;
    for (int i = 0; i < board->count; i++) {
        dropped += candidate_is(&board->candidates[i], CANDIDATE_DROPPED);
    }
    Pen pen = canvas_line(canvas, &area);
    pen_offer_right(&pen, INK_PLAIN, " %s of %s ", label_duration(search->seconds).text,
                    label_duration(search->budget).text);
    pen_offer(&pen, INK_STRONG, " %s candidate%s", text_count(board->count).text,
              board->count == 1 ? "" : "s");
    if (dropped > 0) {
        pen_offer(&pen, INK_DIM, ", %s dropped early", text_count(dropped).text);
    }
    double share = text_equal(search->state, "finished") ? 1 : search->seconds / search->budget;
    if (pen_room(&pen) > NARROWEST_METER) {
        pen.x++;
        meter_draw(&pen, pen_room(&pen), INK_ACCENT, fmin(fmax(share, 0), 1));
    }
}

static Label name_share(double position)
{
    return text_label("%.0f%%", 100 * position / WHOLE_RUN);
}

/* The least loss so far is what a candidate is ranked by, so curves end in the ranking's order. */
static void fill_series(Series *series, const LossCurve *curve, double ceiling)
{
    double loss = INFINITY;
    for (const CurvePoint *point = curve->items; point < curve->items + curve->count; point++) {
        int64_t place = (int64_t)(fmin(fmax(point->progress, 0), 1) * WHOLE_RUN);
        loss = fmin(loss, point->val_loss);
        if (loss <= ceiling) {
            series_add(series, (Span){place, place, loss, loss, loss, false});
        }
    }
}

static bool is_among(const int *ranks, int count, int rank)
{
    for (int i = 0; i < count; i++) {
        if (ranks[i] == rank) {
            return true;
        }
    }
    return false;
}

/* The selected candidate, the leaders, those in training and then the next best, in that order. */
static int choose_curves(const Board *board, const CandidateEvent **ranking, int selected,
                         int ranks[CHART_CURVES])
{
    int count = 0;
    ranks[count++] = selected;
    for (int pass = 0; pass < 2; pass++) {
        for (int rank = 0; rank < board->count && count < CHART_CURVES; rank++) {
            bool is_urgent =
                rank < SEARCH_LEADERS || candidate_is(ranking[rank], CANDIDATE_RUNNING);
            if ((is_urgent || pass > 0) && !is_among(ranks, count, rank)) {
                ranks[count++] = rank;
            }
        }
    }
    return count;
}

/* High enough for the leaders and the selected candidate, once they are past their opening. */
static double ceiling_for(const Board *board, const CandidateEvent **ranking, int selected)
{
    double ceiling = -INFINITY;
    for (int rank = 0; rank < board->count; rank++) {
        const LossCurve *curve = &ranking[rank]->curve;
        if (curve->count > 0 && (rank < SEARCH_LEADERS || rank == selected)) {
            bool is_opening = curve->items[curve->count - 1].progress < OPENING_SHARE;
            double share = fmax(is_opening ? 0 : OPENING_SHARE, curve->items[0].progress);
            ceiling = fmax(ceiling, candidate_least_loss(ranking[rank], share));
        }
    }
    return HEADROOM * ceiling;
}

static void draw_curves(Canvas *canvas, Rect area, App *app, const CandidateEvent **ranking)
{
    const Board *board = &app->link->board;
    Panel panel = panel_draw(canvas, area, INK_BORDER, "Least validation loss");
    pen_offer(&panel.title, INK_DIM, " by share of each run ");
    if (board->count == 0) {
        return;
    }
    int selected = app_scroll(app, VIEW_SEARCH, board->count, 1);
    int ranks[CHART_CURVES];
    Chart chart = {.curve_count = choose_curves(board, ranking, selected, ranks),
                   .across = {0, WHOLE_RUN, (double)WHOLE_RUN / TICKS, false},
                   .is_log = app->viewport.is_log,
                   .smooths_only = true,
                   .name_tick = name_share};
    double ceiling = ceiling_for(board, ranking, selected);
    Series *series = memory_new(CHART_CURVES, sizeof *series);
    for (int i = 0; i < chart.curve_count; i++) {
        int rank = ranks[chart.curve_count - 1 - i];
        CandidateMark mark = candidate_mark(ranking[rank], rank, rank == selected);
        fill_series(&series[i], &ranking[rank]->curve, ceiling);
        chart.curves[i] =
            (ChartCurve){.series = &series[i], .ink = mark.ink, .band = mark.ink, .tag = mark.tag};
    }
    chart_draw(canvas, panel.inside, &chart);
    free(series);
}

void search_draw(Canvas *canvas, Rect body, App *app)
{
    if (!app_has_search(app)) {
        placeholder_draw(canvas, body, "This run did not come from a search.");
        return;
    }
    const Board *board = &app->link->board;
    const CandidateEvent **ranking = board_ranking(board);
    draw_progress(canvas, rect_take_top(&body, 1), board);
    int rows =
        (int)smaller(larger(board->count, SEARCH_LEADERS) + RANKING_FRAME_ROWS, body.height / 2);
    Rect list = body.width >= SIDE_BY_SIDE_WIDTH     ? rect_take_right(&body, RANKING_WIDTH)
                : body.height < 2 * LEAST_CHART_ROWS ? rect_take_bottom(&body, body.height)
                                                     : rect_take_bottom(&body, rows);
    ranking_draw(canvas, list, app, ranking);
    if (!rect_is_empty(body)) {
        draw_curves(canvas, body, app, ranking);
    }
    free(ranking);
}

bool search_can_open_best(const App *app)
{
    return !app_is_live(app) && app_has_search(app) && board_best(&app->link->board);
}

void search_open_best(App *app, int unused)
{
    (void)unused;
    Error error;
    Link *link = link_open(app->link->folder.text, false, &error);
    if (link) {
        app_adopt(app, link);
    } else {
        app_say(app, INK_WARNING, "%s", error.text);
    }
}

void search_print_summary(const App *app)
{
    const Board *board = &app->link->board;
    const char *trouble = app->link->heard_the_end ? app_latest(app)->end.text : NULL;
    Passage name = text_shown(board->search.name);
    if (trouble) {
        fprintf(stderr, "nntui: %s\n", text_shown(trouble).text);
        return;
    }
    board_print_summary(board, stdout);
    if (search_is_going(app) && !app->is_stopping) {
        printf("the search goes on; to return: nntui attach %s\n", name.text);
    } else if (!text_equal(board->search.state, "finished")) {
        printf("to go on with the search: nntui resume %s\n", name.text);
    }
}

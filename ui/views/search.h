/* The view of a search, and what the rest of the screen needs to know of one. */
#ifndef UI_VIEWS_SEARCH_H
#define UI_VIEWS_SEARCH_H

#include "ui/app.h"

/* Whether the present run is a search, or came from one; and whether the search is all that there
 * is to show, as it is until its best is opened. */
bool app_has_search(const App *app);
bool app_is_search(const App *app);

void search_draw(Canvas *canvas, Rect body, App *app);
void search_draw_header(Pen *pen, const App *app);

bool search_can_open_best(const App *app);
void search_open_best(App *app, int unused);

/* For when the screen has closed. */
void search_print_summary(const App *app);

/* ---- ranking.c ---- */

enum {
    SEARCH_LEADERS = 4 /* that have a letter and a colour */
};

/* How a candidate is marked, in the ranking and on the chart. */
typedef struct {
    wchar_t tag; /* or 0 */
    Ink ink;
} CandidateMark;

CandidateMark candidate_mark(const CandidateEvent *candidate, int rank, bool is_selected);

void ranking_draw(Canvas *canvas, Rect area, App *app, const CandidateEvent **ranking);

/* Whether its candidates are training now. */
bool search_is_going(const App *app);

#endif

/* Where everything goes, as pure functions of the terminal's size. A panel that does not fit is
 * dropped: its rectangle is empty. */
#ifndef UI_LAYOUT_H
#define UI_LAYOUT_H

#include <stdbool.h>

typedef struct {
    int x;
    int y;
    int width;
    int height;
} Rect;

bool rect_is_empty(Rect rect);
Rect rect_inset(Rect rect, int columns, int rows);
Rect rect_centred(Rect around, int width, int height);

/* Each cuts a piece off `rect`, as large as asked or as there is. */
Rect rect_take_top(Rect *rect, int rows);
Rect rect_take_bottom(Rect *rect, int rows);
Rect rect_take_left(Rect *rect, int columns);
Rect rect_take_right(Rect *rect, int columns);

typedef struct {
    Rect header;
    Rect tabs;
    Rect body;
    Rect footer;
} FrameLayout;

typedef struct {
    Rect models;
    Rect datasets;
    Rect settings;
    Rect details;
    Rect command;
} SetupLayout;

typedef struct {
    Rect progress;
    Rect notes;
    Rect loss;
    Rect speed;
    Rect sample;
    Rect ranks;
    Rect edits;
    Rect numbers;
    Rect metric;
    Rect memory;
    Rect gpu;
    Rect settings;
} OverviewLayout;

typedef struct {
    Rect bottleneck;
    Rect layers;
    Rect advice;
    Rect batch_sweep;
    Rect rate_sweep;
} ProfileLayout;

typedef struct {
    Rect table;
    Rect pictures;
} EvaluationLayout;

typedef struct {
    Rect scores;
    Rect perplexity;
    Rect sample;
} TextEvaluationLayout;

typedef struct {
    Rect list;
    Rect loss;
    Rect validation;
} RunsLayout;

typedef enum {
    TRIAL_NONE,
    TRIAL_DOCTOR,
    TRIAL_BATCH_SWEEP,
    TRIAL_RATE_SWEEP,
} TrialKind;

/* What the overview has to show. */
typedef struct {
    int edit_count;
    int rank_count; /* 0 for a process by itself */
    bool has_gpu;
    bool is_text;
    int note_count; /* rows under the progress, such as why the run ended */
} OverviewContents;

FrameLayout layout_frame(int width, int height);
SetupLayout layout_setup(Rect body, bool settings_have_focus);
OverviewLayout layout_overview(Rect body, OverviewContents contents);

/* Where only one trial's results fit, they are those of `shown`. */
ProfileLayout layout_profile(Rect body, TrialKind shown);
EvaluationLayout layout_evaluation(Rect body, int row_count, bool has_pictures);
TextEvaluationLayout layout_text_evaluation(Rect body);
RunsLayout layout_runs(Rect body, int run_count);

/* The first row to show of a list, so that `selected` is in sight. */
int layout_first_row(int selected, int count, int rows);

#endif

/* The parts of the evaluation view. */
#ifndef UI_VIEWS_EVALUATION_H
#define UI_VIEWS_EVALUATION_H

#include "ui/views/views.h"

/* The tables, and how many rows each would like below its heading. */
void classes_draw(Canvas *canvas, Rect area, App *app, const EvaluationEvent *evaluation);
int classes_row_count(const EvaluationEvent *evaluation, int width);
void labels_draw(Canvas *canvas, Rect area, App *app, const EvaluationEvent *evaluation);
int labels_row_count(const EvaluationEvent *evaluation);

void mistakes_draw(Canvas *canvas, Rect area, const MistakeList *mistakes);

/* These two fill all of the view that lies below its heading. */
void values_draw(Canvas *canvas, Rect body, App *app, const EvaluationEvent *evaluation);
void text_evaluation_draw(Canvas *canvas, Rect body, const App *app);

/* An F1 or an AUC, in five characters; "-" if it is absent. */
static inline Label label_share(OptionalNumber share)
{
    return isfinite(number_or_nan(share)) ? text_label("%.3f", share.value) : text_label("-");
}

#endif

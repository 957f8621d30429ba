/* The dialogs that ask before something is stopped, undone or deleted. */
#include "ui/keys.h"
#include "ui/views/search.h"
#include "ui/views/views.h"

enum {
    QUESTION_WIDTH = 60
};

typedef struct {
    const char *title;
    Ink ink;
    Phrase text;
} Question;

static Question ask_about_rewinding(const App *app)
{
    const History *history = app->link->history;
    Question question = {"Rewind?", INK_ACCENT, {"Waiting for the run to take up the last edit."}};
    if (history->rewinds_to >= 0) {
        TEXT_FORMAT(question.text.text,
                    "Go back to step %s, before the last edit and any made with it. That undoes %s "
                    "steps; they stay on "
                    "the chart, dimmed.",
                    text_count(history->rewinds_to).text,
                    text_count(history->step - history->rewinds_to).text);
    }
    return question;
}

static Question ask_about_divergence(const App *app)
{
    const DivergedEvent *diverged = &app_latest(app)->diverged;
    Question question = {"Training diverged", INK_BAD, {""}};
    Label step = text_count(diverged->step);
    if (diverged->cause) {
        TEXT_FORMAT(question.text.text, "On hold at step %s: %s.", step.text, diverged->cause);
    } else {
        TEXT_FORMAT(question.text.text,
                    "The loss stopped being finite by step %s, and training is on hold.",
                    step.text);
    }
    TEXT_APPEND(question.text.text, " Rewind to step %s and go on with a lower learning rate?",
                text_count(diverged->rewinds_to).text);
    return question;
}

static Question ask_about_quitting(const App *app)
{
    Question question = {
        "Quit?", INK_ACCENT, {"Detached, the run trains on; 'nntui attach' brings it back."}};
    if (app_is_search(app)) {
        TEXT_COPY(question.text.text,
                  "Stopped, the search keeps its best so far, and 'nntui resume' goes on with it. "
                  "Detached, it runs on; 'nntui attach' brings it back.");
    } else if (app->wanted.paused && app->link->stops_if_left_paused) {
        TEXT_COPY(question.text.text, "The run is paused, so it saves and stops either way.");
    }
    return question;
}

static Question ask_about_removal(const App *app)
{
    const RunInfo *run = runs_selected(app);
    Question question = {"Delete?", INK_WARNING, {"There is no run to delete."}};
    if (run) {
        TEXT_FORMAT(question.text.text,
                    "Delete the run %s, with its log and checkpoints? This cannot be undone.",
                    run->name);
    }
    return question;
}

void question_draw(Canvas *canvas, Rect body, App *app)
{
    Question question = app->dialog == DIALOG_QUIT     ? ask_about_quitting(app)
                        : app->dialog == DIALOG_REWIND ? ask_about_rewinding(app)
                        : app->dialog == DIALOG_REMOVE ? ask_about_removal(app)
                                                       : ask_about_divergence(app);
    int width = (int)smaller(body.width, QUESTION_WIDTH + 4);
    int rows = canvas_paragraph_height(canvas, width - 4, question.text.text);
    Rect inside =
        panel_draw(canvas, rect_centred(body, width, rows + 4), question.ink, question.title)
            .inside;
    Rect last = rect_take_bottom(&inside, 1);
    canvas_paragraph(canvas, &inside, INK_PLAIN, question.text.text);

    Pen pen = canvas_line(canvas, &last);
    for (const Binding *binding = keys_table; binding < keys_table + keys_count; binding++) {
        if (binding->hint && binding_applies(binding, app)) {
            pen_offer(&pen, INK_ACCENT, "%s", binding->label);
            pen_offer(&pen, INK_PLAIN, " %s", binding->hint);
            pen.x += width > QUESTION_WIDTH ? 4 : 1;
        }
    }
}

/* What a language model writes: the prompt, and then its own text. */
#include "ui/views/views.h"

#include <string.h>

enum {
    PROMPT_PART = 3 /* a long prompt gets one row in so many, and loses its start */
};

/* A row's text, and where the next row's begins. */
typedef struct {
    const char *start;
    const char *end;
    const char *next;
} Row;

/* Wraps at a space, or ends at a line break. */
static Row row_at(const Canvas *canvas, const char *text, int width)
{
    size_t length = strcspn(text, "\n");
    char *line = memory_format("%.*s", (int)length, text);
    size_t taken = (size_t)(canvas_paragraph_rest(canvas, width, line, 1) - line);
    free(line);

    Row row = {text, text + taken, text + taken + (text[taken] == '\n')};
    while (row.end > row.start && row.end[-1] == ' ') {
        row.end--;
    }
    return row;
}

/* Passes over rows until no more than `rows` of them hold any of the prompt. */
static const char *first_shown(const Canvas *canvas, const char *text, const char *prompt_end,
                               int width, int rows)
{
    int count = 0;
    for (const char *rest = text; rest < prompt_end; rest = row_at(canvas, rest, width).next) {
        count++;
    }
    for (; count > rows; count--) {
        text = row_at(canvas, text, width).next;
    }
    return text;
}

static void draw_text(Canvas *canvas, Rect area, const SampleEvent *sample)
{
    const char *prompt = text_or_empty(json_string_value(sample->prompt));
    char *whole = memory_format("%s%s%s", prompt, sample->is_chat ? "\n" : "",
                                text_or_empty(json_string_value(sample->text)));
    for (char *tab = strchr(whole, '\t'); tab; tab = strchr(tab, '\t')) {
        *tab = ' ';
    }
    const char *prompt_end = whole + strlen(prompt);
    const char *rest = first_shown(canvas, whole, prompt_end, area.width,
                                   (int)divide_up(area.height, PROMPT_PART));
    while (*rest && area.height > 0) {
        Row row = row_at(canvas, rest, area.width);
        int length = (int)(row.end - row.start);
        int given = (int)clamped(prompt_end - row.start, 0, length);
        Pen pen = canvas_line(canvas, &area);
        pen_write(&pen, INK_ACCENT, "%.*s", given, row.start);
        pen_write(&pen, INK_PLAIN, "%.*s", length - given, row.start + given);
        rest = row.next;
    }
    free(whole);
}

void sample_draw(Canvas *canvas, Rect area, const App *app)
{
    const SampleEvent *sample = &app_latest(app)->sample;
    Panel panel = panel_draw(canvas, area, INK_BORDER, "Sample");
    if (rect_is_empty(panel.inside)) {
        return;
    }
    if (app_is_live(app)) {
        pen_offer_right(&panel.title, INK_DIM, "prompt ");
        pen_offer_right(&panel.title, INK_ACCENT, " p ");
    }
    if (!app_has(app, EVENT_SAMPLE)) {
        placeholder_draw(canvas, panel.inside,
                         app_is_live(app)
                             ? "One comes when the run can spare the time, or at once in a pause."
                             : "This run kept none; 'nntui generate' writes one.");
        return;
    }
    pen_offer(&panel.title, INK_DIM, " at step %s ", text_count(sample->step).text);
    if (sample->is_cut) {
        pen_offer(&panel.title, INK_DIM, "(cut short) ");
    }
    draw_text(canvas, panel.inside, sample);
}

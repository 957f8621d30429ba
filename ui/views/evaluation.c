/* How the model does on the validation samples: class by class, or as a spread of errors. */
#include "ui/views/views.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum {
    NAME_WIDTH = 14,
    CELL_WIDTH = 5,
    IOU_WIDTH = 6,
    DENSE_COUNT_WIDTH = 13, /* of pixels or positions */
    LARGEST_SIDE = 64,
    NARROWEST_PICTURE = 14,
    CAPTION_ROWS = 2,
    WIDEST_BAR = 5,
};

typedef struct {
    int red;
    int green;
    int blue;
} Colour;

/* In four characters, up to a thousand million. */
static Label label_count(double count)
{
    if (count < 10000) {
        return text_label("%.0f", count);
    }
    return count < 999500 ? text_label("%.0fk", count / 1e3) : text_label("%.0fM", count / 1e6);
}

static void draw_confusion(Pen *pen, const IntegerList *counts, int label, double samples)
{
    for (int i = 0; i < counts->count && pen_room(pen) >= CELL_WIDTH; i++) {
        double count = (double)counts->items[i];
        Ink ink = i == label               ? INK_GOOD
                  : count >= samples / 10  ? INK_BAD
                  : count >= samples / 100 ? INK_WARNING
                                           : INK_DIM;
        pen_right(pen, CELL_WIDTH, count > 0 ? ink : INK_BORDER,
                  count == 0 ? "·" : label_count(count).text);
    }
}

/* The class in a place of the list, where those that have no samples come last. */
static int class_in_place(const ClassScoreList *classes, int place)
{
    for (int i = 0; i < 2 * classes->count; i++) {
        bool wants_empty = i >= classes->count;
        if ((classes->items[i % classes->count].samples == 0) == wants_empty && place-- == 0) {
            return i % classes->count;
        }
    }
    return 0;
}

static void draw_classes(Canvas *canvas, Rect area, App *app, const EvaluationEvent *evaluation)
{
    const ClassScoreList *classes = &evaluation->classes;
    int side = classes->count > 0 ? classes->items[0].predicted_as.count : 0;
    bool has_iou = evaluation->scores.miou.is_present;
    int iou = has_iou ? IOU_WIDTH + 2 : 0;
    Panel panel = panel_draw(canvas, area, INK_BORDER, "Classes");
    int matrix =
        side * CELL_WIDTH + NAME_WIDTH + 12 + iou <= panel.inside.width ? side * CELL_WIDTH : 0;
    int count_width = evaluation->counts ? DENSE_COUNT_WIDTH : 7;
    const TableColumn columns[] = {
        {"class", NAME_WIDTH + 2, false, 0},
        {"right", 6, true, 0},
        {"IoU", IOU_WIDTH, true, has_iou ? 0 : INT_MAX},
        {"", matrix ? 12 : 24, false, matrix ? matrix + iou + 40 : 0},
        {evaluation->counts ? evaluation->counts : "samples", count_width, true,
         matrix + iou + count_width + 53},
    };

    Rect heading = rect_take_top(&panel.inside, 1);
    TableRow row = table_row(canvas, &heading, columns, false);
    for (int i = 0; i < COUNT_OF(columns); i++) {
        row_cell(&row, INK_DIM, columns[i].title);
    }
    for (int i = 0; matrix && i < side; i++) {
        pen_right(&row.pen, CELL_WIDTH, INK_DIM, text_label("→%d", i).text);
    }
    int first = app_scroll(app, VIEW_EVALUATION, classes->count, panel.inside.height);
    scroll_note(&panel.title, first, panel.inside.height, classes->count);
    if (has_iou) {
        pen_offer(&panel.title, INK_STRONG, " mean IoU %s",
                  label_percent(evaluation->scores.miou.value).text);
    }
    pen_offer(&panel.title, INK_DIM, " %s%s samples ", has_iou ? "· " : "",
              text_count(evaluation->samples).text);
    pen_offer(&panel.title, INK_DIM, "%s", matrix ? "· →N: taken for class N " : "");

    for (int place = first; place < classes->count && panel.inside.height > 0; place++) {
        int label = class_in_place(classes, place);
        const ClassScore *class = &classes->items[label];
        double samples = (double)class->samples;
        double share = (double)class->right / samples;
        row = table_row(canvas, &panel.inside, columns, false);
        row_cell(&row, INK_PLAIN, text_label("%d %.80s", label, class->name).text);
        row_cell(&row, has_iou ? INK_PLAIN : INK_STRONG, label_percent(share).text);
        row_cell(&row, INK_STRONG, label_percent(number_or_nan(class->iou)).text);
        row_meter(&row, INK_VALIDATION, has_iou ? number_or_nan(class->iou) : share);
        row_cell(&row, INK_DIM, text_count(class->samples).text);
        if (matrix) {
            draw_confusion(&row.pen, &class->predicted_as, label, samples);
        }
    }
}

static int byte_at(const char *digits)
{
    return (int)strtol((char[]){digits[0], digits[1], '\0'}, NULL, 16) & 0xff;
}

/* The mean over the square of `scale` pixels that starts at (x, y). */
static Colour colour_at(const Mistake *picture, int x, int y, int scale)
{
    const char *pixels = picture->pixels;
    int64_t width = picture->width;
    int64_t height = picture->height;
    Colour sum = {0};
    for (int i = 0; i < scale * scale; i++) {
        const char *pixel = pixels + 6 * (smaller(y + i / scale, height - 1) * width +
                                          smaller(x + i % scale, width - 1));
        sum = (Colour){sum.red + byte_at(pixel), sum.green + byte_at(pixel + 2),
                       sum.blue + byte_at(pixel + 4)};
    }
    return (Colour){sum.red / (scale * scale), sum.green / (scale * scale),
                    sum.blue / (scale * scale)};
}

static int cube_level(int value)
{
    return value < 48 ? 0 : value < 115 ? 1 : (value - 35) / 40;
}

/* xterm's colours 16 to 231 are a cube of six levels, and 232 to 255 are greys. */
static uint8_t palette_index(Colour colour)
{
    if (abs(colour.red - colour.green) < 16 && abs(colour.green - colour.blue) < 16) {
        return (uint8_t)(232 + colour.green * 23 / 255);
    }
    return (uint8_t)(16 + 36 * cube_level(colour.red) + 6 * cube_level(colour.green) +
                     cube_level(colour.blue));
}

static void draw_pixels(Canvas *canvas, int x, int y, Colour upper, Colour lower)
{
    static const wchar_t shades[] = L" ░▒▓█";
    Cell *cell = canvas_cell(canvas, x, y);
    if (cell && canvas->has_pixels) {
        *cell = (Cell){L'▀', INK_PIXELS, palette_index(upper), palette_index(lower), {0}};
    } else {
        int sum = upper.red + upper.green + upper.blue + lower.red + lower.green + lower.blue;
        canvas_put(canvas, x, y, shades[sum * (COUNT_OF(shades) - 1) / (6 * 256)], INK_PLAIN);
    }
}

/* Cuts what it takes off the left of `area`. */
static void draw_mistake(Canvas *canvas, Rect *area, const Mistake *mistake)
{
    int64_t width = mistake->width;
    int64_t height = mistake->height;
    if (width < 1 || width > LARGEST_SIDE || height < 1 || height > LARGEST_SIDE ||
        area->height <= CAPTION_ROWS || (int64_t)strlen(mistake->pixels) != 6 * width * height) {
        return;
    }
    int scale = (int)divide_up(height, 2 * (area->height - CAPTION_ROWS));
    int columns = (int)divide_up(width, scale);
    if (area->width < larger(columns, NARROWEST_PICTURE)) {
        return;
    }
    Rect place = rect_take_left(area, (int)larger(columns, NARROWEST_PICTURE));
    rect_take_left(area, 2);

    Rect picture = rect_take_top(&place, (int)divide_up(height, 2 * scale));
    for (int i = 0; i < picture.height * columns; i++) {
        int x = i % columns;
        int y = i / columns;
        draw_pixels(canvas, picture.x + x, picture.y + y,
                    colour_at(mistake, x * scale, 2 * y * scale, scale),
                    colour_at(mistake, x * scale, (2 * y + 1) * scale, scale));
    }
    Pen pen = canvas_line(canvas, &place);
    pen_write(&pen, INK_GOOD, "✓ %s", mistake->label);
    pen = canvas_line(canvas, &place);
    pen_write(&pen, INK_BAD, "✗ %s", mistake->predicted);
}

static void draw_mistakes(Canvas *canvas, Rect area, const MistakeList *mistakes)
{
    Panel panel = panel_draw(canvas, area, INK_BORDER, "Mistakes");
    pen_offer(&panel.title, INK_DIM, " ✓ the truth  ✗ the model's answer ");
    for (int i = 0; i < mistakes->count; i++) {
        draw_mistake(canvas, &panel.inside, &mistakes->items[i]);
    }
}

static void draw_histogram(Canvas *canvas, Rect area, const ErrorSpread *errors)
{
    const IntegerList *bins = &errors->histogram;
    int count = bins->count;
    int bar = (int)clamped(area.width / larger(count, 1), 1, WIDEST_BAR);
    area = rect_centred(area, bar * count, area.height);
    Rect foot = rect_take_bottom(&area, 1);
    double tallest = 1;
    for (int i = 0; i < count; i++) {
        tallest = fmax(tallest, (double)bins->items[i]);
    }

    for (int rows = area.height; area.height > 0;) {
        double base = area.height - 1;
        Pen pen = canvas_line(canvas, &area);
        for (int i = 0; i < count; i++) {
            double fill = rows * (double)bins->items[i] / tallest - base;
            int eighths = (int)ceil(8 * fmin(fmax(fill, 0), 1));
            wchar_t glyph = eighths == 0 ? L' ' : canvas->ascii ? L'#' : L'▁' + eighths - 1;
            pen_repeat(&pen, bar - (bar > 2), INK_VALIDATION, glyph);
            pen.x += bar > 2;
        }
    }
    Pen pen = canvas_line(canvas, &foot);
    pen_offer_right(&pen, INK_DIM, "%+.3g", errors->reach);
    pen_offer(&pen, INK_DIM, "%+.3g", -errors->reach);
    pen.x = (int)larger(pen.x + 1, foot.x + (foot.width - 1) / 2);
    pen_offer(&pen, INK_DIM, "0");
}

static void draw_errors(Canvas *canvas, Rect body, const EvaluationEvent *evaluation)
{
    const ErrorSpread *errors = evaluation->errors;
    const struct {
        const char *name;
        double value;
    } fields[] = {{"median", errors->median},
                  {"90% within", errors->p90},
                  {"worst", errors->worst},
                  {"RMS", errors->rms},
                  {"bias", errors->bias}};
    Rect side = rect_take_left(&body, body.width >= 56 ? 28 : body.width);
    Rect inside = panel_draw(canvas, side, INK_BORDER, "Errors").inside;
    for (int i = 0; i < COUNT_OF(fields); i++) {
        field_draw(canvas, &inside, fields[i].name, INK_STRONG,
                   label_measure(fields[i].value).text);
    }
    field_draw(canvas, &inside, "samples", INK_PLAIN, text_count(evaluation->samples).text);
    draw_histogram(canvas, panel_draw(canvas, body, INK_BORDER, "Prediction minus truth").inside,
                   errors);
}

/* Says which weights were evaluated. Events of older runs give only the step. */
static void draw_subject(Canvas *canvas, Rect *area, const App *app,
                         const EvaluationEvent *evaluation)
{
    const History *history = app->link->history;
    int64_t step = evaluation->step;
    int64_t epoch = evaluation->epoch;
    bool is_best = evaluation->best;
    Pen pen = canvas_line(canvas, area);
    pen_write(&pen, INK_STRONG, " %s",
              is_best                 ? "The best model"
              : step == history->step ? "The last model"
                                      : "The model");
    pen_write(&pen, INK_PLAIN, " at step %s", text_count(step).text);
    if (epoch > 0) {
        pen_offer(&pen, INK_PLAIN, ", epoch %s%s", text_count(epoch).text,
                  step == history->partial_step ? " (partial)" : "");
    }
    if (is_best && settings_keep_best(&history->settings)) {
        pen_offer(&pen, INK_DIM, ": the one that predict uses");
    }
}

static const char *why_empty(const App *app)
{
    if (app_latest(app)->start.val_samples == 0) {
        return app_has(app, EVENT_START) ? "This run has no validation samples."
                                         : "The run has not started.";
    }
    if (app_is_live(app)) {
        const Settings *settings = &app->link->history->settings;
        return settings_keep_best(settings) ? "This fills in when a validation is the best so far."
               : settings->val_steps > 0
                   ? "This fills in at the next validation."
                   : "This fills in at the next validation, when an epoch ends.";
    }
    return "This run kept no evaluation; 'nntui eval' scores it.";
}

void evaluation_draw(Canvas *canvas, Rect body, App *app)
{
    const EvaluationEvent *evaluation = &app_latest(app)->evaluation;
    if (app_is_on_text(app)) {
        if (app_has(app, EVENT_EVALUATION)) {
            draw_subject(canvas, &body, app, evaluation);
        }
        text_evaluation_draw(canvas, body, app);
        return;
    }
    if (!evaluation->classes.items && !evaluation->labels.items && !evaluation->errors) {
        placeholder_draw(canvas, panel_draw(canvas, body, INK_BORDER, "Evaluation").inside,
                         why_empty(app));
        return;
    }
    draw_subject(canvas, &body, app, evaluation);
    if (evaluation->classes.items) {
        EvaluationLayout layout =
            layout_evaluation(body, evaluation->classes.count, evaluation->mistakes.count > 0);
        draw_classes(canvas, layout.classes, app, evaluation);
        draw_mistakes(canvas, layout.mistakes, &evaluation->mistakes);
    } else if (evaluation->labels.items) {
        labels_draw(canvas, body, app, evaluation);
    } else {
        draw_errors(canvas, body, evaluation);
    }
}

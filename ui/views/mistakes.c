/* Some of the images that a classifier gets wrong. */
#include "ui/views/evaluation.h"

#include <string.h>

enum {
    LARGEST_SIDE = 64,
    NARROWEST_PICTURE = 14,
    CAPTION_ROWS = 2,
};

typedef struct {
    int red;
    int green;
    int blue;
} Colour;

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

void mistakes_draw(Canvas *canvas, Rect area, const MistakeList *mistakes)
{
    Panel panel = panel_draw(canvas, area, INK_BORDER, "Mistakes");
    pen_offer(&panel.title, INK_DIM, " ✓ the truth  ✗ the model's answer ");
    for (int i = 0; i < mistakes->count; i++) {
        draw_mistake(canvas, &panel.inside, &mistakes->items[i]);
    }
}

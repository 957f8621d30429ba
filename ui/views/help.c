/* The help, drawn from the table of keys. */
#include "ui/keys.h"
#include "ui/views/views.h"

enum {
    COLUMN_WIDTH = 42,
    LABEL_WIDTH = 7,
    MAX_ROWS = 96,
};

/* A heading, a binding, or with neither a gap. */
typedef struct {
    const char *heading;
    const Binding *binding;
} HelpRow;

static int add_group(HelpRow *rows, int count, const char *name)
{
    rows[count++].heading = name;
    const char *group = "";
    for (const Binding *binding = keys_table; binding < keys_table + keys_count; binding++) {
        group = binding->group ? binding->group : group;
        if (binding->help && text_equal(group, name)) {
            rows[count++].binding = binding;
        }
    }
    return count + 1;
}

static void draw_row(Pen *pen, HelpRow row)
{
    if (row.heading) {
        pen_write(pen, INK_STRONG, "%s", row.heading);
    } else if (row.binding) {
        pen_left(pen, LABEL_WIDTH, INK_ACCENT, row.binding->label);
        pen_write(pen, INK_PLAIN, "%s", row.binding->help);
    }
}

void help_draw(Canvas *canvas, Rect body, App *app)
{
    HelpRow rows[MAX_ROWS] = {0};
    int left =
        add_group(rows, add_group(rows, add_group(rows, 0, "Steering"), "Everywhere"), "Runs");
    int count =
        add_group(rows, add_group(rows, add_group(rows, left, "Charts"), "Profile"), "Setup");

    int columns = body.width >= 2 * COLUMN_WIDTH - 4 ? 2 : 1;
    int length = (columns == 2 ? (int)larger(left, count - left) : count) - 1;
    Panel panel = panel_draw(canvas, rect_centred(body, columns * COLUMN_WIDTH + 2, length + 2),
                             INK_ACCENT, "Keys");
    int first = app_scroll(app, DIALOG_HELP, length, panel.inside.height);
    scroll_note(&panel.title, first, panel.inside.height, length);

    Rect second = rect_take_right(&panel.inside, columns == 2 ? panel.inside.width / 2 : 0);
    for (int i = first; i < length; i++) {
        Pen pen = canvas_line(canvas, &panel.inside);
        draw_row(&pen, columns == 1 || i < left ? rows[i] : (HelpRow){0});
        pen = canvas_line(canvas, &second);
        draw_row(&pen, left + i < count ? rows[left + i] : (HelpRow){0});
    }
}

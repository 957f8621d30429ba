/* Typing: the name of a setting, then its value; or a path. */
#include "ui/actions.h"
#include "ui/terminal.h"
#include "ui/views/views.h"

#include <glob.h>
#include <string.h>

#define PROMPT_SETTING "sample_prompt"

enum {
    ENTRY_WIDTH = 68,
    LIST_HEIGHT = 18,
    VALUE_HEIGHT = 9,
    NAME_WIDTH = 18,
};

static bool is_editable(const App *app, const Setting *setting)
{
    return (setting->live || app->view == VIEW_SETUP) && app_offers(app, setting);
}

/* Those that start with what was typed come before those that only hold it. */
static int list_matches(const App *app, const Setting *list[SETTING_COUNT])
{
    int count = 0;
    for (int wants_start = 1; wants_start >= 0; wants_start--) {
        for (const Setting *setting = settings_table; setting < settings_table + SETTING_COUNT;
             setting++) {
            const char *found = strcasestr(setting->name, app->entry.text);
            if (found && (found == setting->name) == wants_start && is_editable(app, setting)) {
                list[count++] = setting;
            }
        }
    }
    return count;
}

static void ask_for_value(App *app, const Setting *setting)
{
    if (column_can_be_chosen(app, setting)) {
        column_choose(app, setting);
        return;
    }
    dialog_open(app, DIALOG_VALUE);
    app->entry.setting = setting;
    app->entry.is_untouched = true;
    TEXT_COPY(app->entry.text, settings_text(app_settings(app), setting).text);
}

void entry_edit(App *app, int unused)
{
    (void)unused;
    if (app->view == VIEW_SETUP && app->focus == FOCUS_SETTINGS) {
        ask_for_value(app, setup_selected_setting(app));
    } else {
        dialog_open(app, DIALOG_SETTING);
    }
}

void entry_edit_prompt(App *app, int unused)
{
    (void)unused;
    ask_for_value(app, setting_find(PROMPT_SETTING, NULL));
    const char *suggested = text_or_empty(json_string_value(app_latest(app)->sample.prompt));
    if (!*app->entry.text && strlen(suggested) < sizeof app->entry.text) {
        TEXT_COPY(app->entry.text, suggested);
    }
}

static void erase_character(char *text)
{
    size_t length = strlen(text);
    while (length > 0 && (text[--length] & 0xc0) == 0x80) {
    }
    text[length] = '\0';
}

static void join_lines(char *text)
{
    for (char *gap = text; (gap = strpbrk(gap, "\n\t"));) {
        *gap = ' ';
    }
    for (size_t length = strlen(text); length > 0 && text[length - 1] == ' ';) {
        text[--length] = '\0';
    }
}

/* All of it, or none. */
static bool take_paste(Entry *entry, const char *pasted)
{
    char *whole = memory_format("%s%s", entry->is_untouched ? "" : entry->text, pasted);
    bool fits = strlen(whole) < sizeof entry->text;
    if (fits && entry->setting != setting_find(PROMPT_SETTING, NULL)) {
        join_lines(whole);
    }
    if (fits) {
        TEXT_COPY(entry->text, whole);
    }
    free(whole);
    return fits || error_input(&entry->refusal, "nothing was pasted: an entry holds %s bytes",
                               text_count(sizeof entry->text - 1).text);
}

void entry_type(App *app, int key)
{
    Entry *entry = &app->entry;
    if (key == PRESS_PASTE) {
        if (!take_paste(entry, terminal_pasted())) {
            return;
        }
    } else if (key == PRESS_BACKSPACE) {
        erase_character(entry->text);
    } else if (key == PRESS_CLEAR_LINE) {
        *entry->text = '\0';
    } else if (key >= ' ' && key <= UINT8_MAX) {
        if (entry->is_untouched) {
            *entry->text = '\0';
        }
        TEXT_APPEND(entry->text, "%c", app->dialog == DIALOG_SETTING && key == '-' ? '_' : key);
    } else if (key != PRESS_RIGHT || !entry->is_untouched) {
        return; /* that key keeps the text, to add to it */
    }
    entry->is_untouched = false;
    *entry->refusal.text = '\0';
    app->rows[app->dialog] = 0;
}

void entry_step(App *app, int direction)
{
    Entry *entry = &app->entry;
    if (app->dialog == DIALOG_SETTING) {
        screen_scroll(app, direction);
        return;
    }
    Settings typed = *app_settings(app);
    Error ignored; /* then the step is from the present value */
    settings_set(&typed, entry->setting, entry->text, &ignored);
    Label next =
        steer_neighbour(&typed, entry->setting, entry->setting->choices ? direction : -direction);
    if (*next.text) {
        TEXT_COPY(entry->text, next.text);
        entry->is_untouched = true;
        *entry->refusal.text = '\0';
    }
}

void entry_complete(App *app, int unused)
{
    (void)unused;
    glob_t found;
    if (glob(path_format("%s*", app->entry.text).text, GLOB_MARK | GLOB_TILDE, NULL, &found) == 0) {
        const char *first = found.gl_pathv[0];
        const char *last = found.gl_pathv[found.gl_pathc - 1];
        int shared = 0;
        while (first[shared] && first[shared] == last[shared]) {
            shared++;
        }
        TEXT_FORMAT(app->entry.text, "%.*s", shared, first);
    }
    globfree(&found);
}

static void accept_name(App *app)
{
    const Setting *list[SETTING_COUNT];
    int count = list_matches(app, list);
    if (count > 0) {
        ask_for_value(app, list[clamped(app->rows[DIALOG_SETTING], 0, count - 1)]);
    }
}

void entry_accept(App *app, int unused)
{
    (void)unused;
    Entry *entry = &app->entry;
    if (app->dialog == DIALOG_SETTING) {
        accept_name(app);
    } else if (app->dialog == DIALOG_PATH
                   ? catalogue_select_path(&app->catalogue, entry->text, &entry->refusal)
                   : app_set(app, entry->setting, entry->text, &entry->refusal)) {
        app->dialog = DIALOG_NONE;
    } else {
        entry->is_untouched = app->dialog == DIALOG_VALUE;
    }
}

/* The end of a long text is the part that shows. */
void entry_draw_input(Canvas *canvas, Rect *area, const Entry *entry)
{
    Pen pen = canvas_line(canvas, area);
    char shown[2 * sizeof entry->text] = "";
    for (const char *byte = entry->text; *byte; byte++) {
        TEXT_APPEND(shown, "%s", *byte == '\n' ? "\\n" : *byte == '\t' ? " " : (char[]){*byte, 0});
    }
    const char *text = shown;
    pen_write(&pen, INK_ACCENT, "› ");
    while (*text && (canvas_text_width(canvas, text) >= pen_room(&pen) || (*text & 0xc0) == 0x80)) {
        text++;
    }
    pen_write(&pen, entry->is_untouched ? INK_SELECTED : INK_STRONG, "%s", text);
    pen_write(&pen, INK_ACCENT, "_");
}

static void draw_names(Canvas *canvas, Rect body, App *app)
{
    const Setting *list[SETTING_COUNT];
    int count = list_matches(app, list);
    Panel panel = panel_draw(canvas, rect_centred(body, ENTRY_WIDTH, LIST_HEIGHT), INK_ACCENT,
                             "Edit which setting?");
    entry_draw_input(canvas, &panel.inside, &app->entry);
    if (count == 0) {
        placeholder_draw(canvas, panel.inside, "no setting of that name can be changed here");
        return;
    }
    Rect foot = rect_take_bottom(&panel.inside, panel.inside.height > 8 ? 3 : 0);
    rect_take_top(&foot, 1);
    int first = app_select(app, DIALOG_SETTING, count, panel.inside.height);
    scroll_note(&panel.title, first, panel.inside.height, count);

    for (int i = first; i < count; i++) {
        bool is_selected = i == app->rows[DIALOG_SETTING];
        Pen pen = canvas_line(canvas, &panel.inside);
        pen_write(&pen, INK_ACCENT, is_selected ? "▸ " : "  ");
        pen_left(&pen, NAME_WIDTH, is_selected ? INK_SELECTED : INK_PLAIN, list[i]->name);
        pen_write(&pen, INK_DIM, " %s", settings_text(app_settings(app), list[i]).text);
        canvas_paragraph(canvas, &foot, INK_DIM, is_selected ? list[i]->help : "");
    }
}

void entry_draw(Canvas *canvas, Rect body, App *app)
{
    if (app->dialog == DIALOG_SETTING) {
        draw_names(canvas, body, app);
        return;
    }
    const Setting *setting = app->entry.setting;
    Rect inside = panel_draw(canvas, rect_centred(body, ENTRY_WIDTH, VALUE_HEIGHT), INK_ACCENT,
                             setting ? setting->name : "Path")
                      .inside;
    entry_draw_input(canvas, &inside, &app->entry);
    rect_take_top(&inside, inside.height > 5);
    canvas_paragraph(canvas, &inside, INK_BAD, app->entry.refusal.text);
    canvas_paragraph(
        canvas, &inside, INK_PLAIN,
        setting ? setting->help
                : "a model's or a dataset's YAML, a data file, a folder, or hf:OWNER/NAME");
    canvas_paragraph(canvas, &inside, INK_DIM, setting ? setting_range(setting).text : "");
}

/* In setup, choosing among a table's columns: what to predict, as classes or values, and what to
 * group by. */
#include "ui/actions.h"
#include "ui/views/views.h"

#include <string.h>

enum {
    DIALOG_WIDTH = 68,
    DIALOG_HEIGHT = 18,
};

static const OutlineEvent *selected_outline(const App *app)
{
    return catalogue_outline(&app->catalogue, app->catalogue.datasets.selected);
}

static const json_t *columns_of(const App *app)
{
    return selected_outline(app) ? selected_outline(app)->columns : NULL;
}

static const char *name_at(const json_t *names, int index)
{
    return text_or_empty(json_string_value(json_array_get(names, (size_t)index)));
}

static int position_of(const json_t *names, const char *name)
{
    for (int i = 0; i < (int)json_array_size(names); i++) {
        if (text_equal(name_at(names, i), name)) {
            return i;
        }
    }
    return -1;
}

bool target_can_be_chosen(const App *app)
{
    return json_array_size(columns_of(app)) > 0;
}

SettingText target_shown(const App *app)
{
    SettingText text;
    TEXT_COPY(text.text, app_settings(app)->data.target);
    const json_t *names = selected_outline(app) ? selected_outline(app)->target_names : NULL;
    bool is_given = *text.text;
    for (int i = 0; !is_given && i < (int)json_array_size(names); i++) {
        TEXT_APPEND(text.text, "%s%s", i > 0 ? "," : "", name_at(names, i));
    }
    return text;
}

TaskChoice task_shown(const App *app)
{
    const OutlineEvent *outline = selected_outline(app);
    TaskChoice given = (TaskChoice)app_settings(app)->data.task;
    if (given != TASK_AUTO || !outline || json_array_size(outline->target_names) == 0) {
        return given;
    }
    return outline->classes > 0 ? TASK_CLASSIFICATION : TASK_REGRESSION;
}

/* The target is named too, so that it stays in sight if the other task is refused. */
void task_switch(App *app, int unused)
{
    (void)unused;
    bool has_classes = task_shown(app) == TASK_CLASSIFICATION;
    SettingText target = target_shown(app);
    if (*target.text) {
        steer_set(app, "target", target.text);
    }
    steer_set(app, "task", task_names[has_classes ? TASK_REGRESSION : TASK_CLASSIFICATION]);
}

/* The task that was chosen for the last column says nothing of this one. */
static bool set_target(App *app, const char *name, Error *error)
{
    bool is_new = !text_equal(target_shown(app).text, name);
    if (!app_set(app, setting_find("target", NULL), name, error)) {
        return false;
    }
    if (is_new) {
        catalogue_unset(&app->catalogue, setting_find("task", NULL));
    }
    return true;
}

void target_step(App *app, int direction)
{
    const json_t *columns = columns_of(app);
    int count = (int)json_array_size(columns);
    int present = (int)larger(position_of(columns, target_shown(app).text), 0);
    Error error;
    if (!set_target(app, name_at(columns, (present + count + direction) % count), &error)) {
        app_say(app, INK_WARNING, "%s", error.text);
    }
}

static bool is_target(const Setting *setting)
{
    return text_equal(setting->name, "target");
}

bool column_can_be_chosen(const App *app, const Setting *setting)
{
    return target_can_be_chosen(app) && (is_target(setting) || text_equal(setting->name, "group"));
}

void column_choose(App *app, const Setting *setting)
{
    SettingText present =
        is_target(setting) ? target_shown(app) : settings_text(app_settings(app), setting);
    dialog_open(app, DIALOG_COLUMN);
    app->entry.setting = setting;
    app->rows[DIALOG_COLUMN] = (int)larger(position_of(columns_of(app), present.text), 0);
}

void target_choose(App *app, int unused)
{
    (void)unused;
    column_choose(app, setting_find("target", NULL));
}

bool column_can_be_added(const App *app)
{
    return app->entry.setting && is_target(app->entry.setting);
}

/* The exact name comes first. The caller releases the list. */
static json_t *columns_holding(const App *app, const char *part)
{
    const json_t *columns = columns_of(app);
    json_t *matches = json_array();
    for (int i = 0; i < (int)json_array_size(columns); i++) {
        if (strcasestr(name_at(columns, i), part)) {
            size_t place = text_equal(name_at(columns, i), part) ? 0 : json_array_size(matches);
            json_array_insert(matches, place, json_array_get(columns, (size_t)i));
        }
    }
    return matches;
}

/* What is being typed of a name: all of the entry, unless that is the start of a list. */
static const char *name_being_typed(const App *app)
{
    const char *typed = app->entry.text;
    json_t *matches = columns_holding(app, typed);
    const char *comma = json_array_size(matches) == 0 ? strrchr(typed, ',') : NULL;
    json_decref(matches);
    return comma ? comma + 1 + strspn(comma + 1, " ") : typed;
}

/* The entry, with the selected column in place of the name that is being typed. */
static SettingText completed_entry(const App *app)
{
    const char *part = name_being_typed(app);
    json_t *matches = columns_holding(app, part);
    int count = (int)json_array_size(matches);
    SettingText text;
    TEXT_FORMAT(text.text, "%.*s%s", (int)(part - app->entry.text), app->entry.text,
                count > 0 ? name_at(matches, (int)smaller(app->rows[DIALOG_COLUMN], count - 1))
                          : part);
    json_decref(matches);
    return text;
}

void column_add(App *app, int unused)
{
    (void)unused;
    SettingText names = completed_entry(app);
    TEXT_FORMAT(app->entry.text, "%s,", names.text);
    app->rows[DIALOG_COLUMN] = 0;
}

void column_accept(App *app, int unused)
{
    (void)unused;
    Entry *entry = &app->entry;
    SettingText names = completed_entry(app);
    if (is_target(entry->setting) ? set_target(app, names.text, &entry->refusal)
                                  : app_set(app, entry->setting, names.text, &entry->refusal)) {
        app->dialog = DIALOG_NONE;
    }
}

void column_draw(Canvas *canvas, Rect body, App *app)
{
    json_t *matches = columns_holding(app, name_being_typed(app));
    int count = (int)json_array_size(matches);
    Panel panel =
        panel_draw(canvas, rect_centred(body, DIALOG_WIDTH, DIALOG_HEIGHT), INK_ACCENT,
                   column_can_be_added(app) ? "Predict which column?" : "Group by which column?");
    entry_draw_input(canvas, &panel.inside, &app->entry);
    canvas_paragraph(canvas, &panel.inside, INK_BAD, app->entry.refusal.text);
    if (count == 0) {
        placeholder_draw(canvas, panel.inside, "no column has that name");
    }
    int first = app_select(app, DIALOG_COLUMN, count, panel.inside.height);
    scroll_note(&panel.title, first, panel.inside.height, count);
    for (int i = first; i < count && panel.inside.height > 0; i++) {
        bool is_selected = i == app->rows[DIALOG_COLUMN];
        Pen pen = canvas_line(canvas, &panel.inside);
        pen_write(&pen, INK_ACCENT, is_selected ? "▸ " : "  ");
        pen_write(&pen, is_selected ? INK_SELECTED : INK_PLAIN, "%s", name_at(matches, i));
    }
    json_decref(matches);
}

/* Choosing a model, a dataset and settings. */
#include "ui/actions.h"
#include "ui/terminal.h"
#include "ui/views/views.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    NAME_WIDTH = 18,
    SETTING_WIDTH = 17,
    VALUE_WIDTH = 21,
    ROW_MARGINS = 3, /* the mark of the selected row, and the space after a name */
    DETAIL_WIDTH = 9,
    COMMAND_BYTES = 2048,
};

/* What matters most for a language model, or for a table, comes first. */
static int list_settings(const App *app, const Setting *list[SETTING_COUNT])
{
    static const char *const for_text[] = {"context", "lora", NULL};
    static const char *const for_tables[] = {"target", "task", NULL};
    static const char *const none[] = {NULL};
    const char *const *first = app_is_on_text(app)                      ? for_text
                               : catalogue_is_on_table(&app->catalogue) ? for_tables
                                                                        : none;
    int count = 0;
    for (; first[count]; count++) {
        list[count] = setting_find(first[count], NULL);
    }
    for (const Setting *setting = settings_table; setting < settings_table + SETTING_COUNT;
         setting++) {
        if (text_find_name(first, setting->name) < 0 && app_offers(app, setting)) {
            list[count++] = setting;
        }
    }
    return count;
}

const Setting *setup_selected_setting(const App *app)
{
    const Setting *list[SETTING_COUNT] = {0};
    int count = list_settings(app, list);
    return list[clamped(app->rows[VIEW_SETUP], 0, count - 1)];
}

void setup_focus(App *app, int direction)
{
    app->focus = (Focus)(((int)app->focus + FOCUS_COUNT + direction) % FOCUS_COUNT);
}

void setup_cross(App *app, int direction)
{
    app->focus = (Focus)clamped((int)app->focus + direction, FOCUS_MODELS, FOCUS_SETTINGS);
}

void setup_move(App *app, int rows)
{
    Catalogue *catalogue = &app->catalogue;
    if (app->focus == FOCUS_SETTINGS) {
        screen_scroll(app, rows);
        return;
    }
    const CatalogueList *list =
        app->focus == FOCUS_MODELS ? &catalogue->models : &catalogue->datasets;
    const char *name = list->items[clamped(list->selected + rows, 0, list->count - 1)].name;
    (app->focus == FOCUS_MODELS ? catalogue_select_model : catalogue_select_dataset)(catalogue,
                                                                                     name);
}

void setup_change(App *app, int direction)
{
    const Setting *setting = setup_selected_setting(app);
    Label value = steer_neighbour(app_settings(app), setting, direction);
    if (text_equal(setting->name, "target") && target_can_be_chosen(app)) {
        target_step(app, direction);
    } else if (text_equal(setting->name, "task") && target_can_be_chosen(app)) {
        task_switch(app, 0);
    } else if (text_equal(setting->name, "devices") && *app_settings(app)->devices) {
        setup_reset(app, 0);
    } else if (text_equal(setting->name, "devices")) {
        steer_set(app, setting->name, "all");
    } else if (*value.text) {
        steer_set(app, setting->name, value.text);
    } else {
        entry_edit(app, 0);
    }
}

void setup_reset(App *app, int unused)
{
    (void)unused;
    catalogue_unset(&app->catalogue, setup_selected_setting(app));
}

/* NULL unless it answers the flags as they are now, and suggests something. */
static const OutlineEvent *suggesting_outline(const App *app)
{
    const Catalogue *catalogue = &app->catalogue;
    const OutlineEvent *outline = catalogue_outline(catalogue, catalogue->datasets.selected);
    bool suggests = outline && outline->question == catalogue->question &&
                    (*outline->remedy_key || *outline->suited_model);
    return suggests ? outline : NULL;
}

bool setup_has_suggestion(const App *app)
{
    return suggesting_outline(app) != NULL;
}

void setup_apply(App *app, int unused)
{
    (void)unused;
    const OutlineEvent *outline = suggesting_outline(app);
    if (*outline->remedy_key) {
        steer_set(app, outline->remedy_key, outline->remedy_value);
    } else {
        app->catalogue.dataset_is_chosen = true;
        catalogue_select_model(&app->catalogue, outline->suited_model);
    }
}

/* The download has the terminal to itself, for its progress bar and for Ctrl-C. */
void setup_fetch(App *app, int unused)
{
    (void)unused;
    const char *name = catalogue_dataset(&app->catalogue);
    Error error;
    int status = -1;
    terminal_lend();
    pid_t child = link_spawn((const char *[]){"nntui", "fetch", name, NULL}, -1, &error);
    while (child && waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    terminal_take_back();

    if (status == 0) {
        app_say(app, INK_GOOD, "fetched %s", name);
    } else {
        app_say(app, INK_BAD, "%s",
                child ? "the download failed; the reason is in the shell, behind this screen"
                      : error.text);
    }
    catalogue_explore(&app->catalogue);
}

void setup_train(App *app, int unused)
{
    (void)unused;
    Catalogue *catalogue = &app->catalogue;
    const OutlineEvent *outline = catalogue_outline(catalogue, catalogue->datasets.selected);
    Error error;
    if (outline && *outline->problem && outline->question == catalogue->question) {
        app_say(app, INK_WARNING, "%s", outline->problem);
        catalogue_explore(catalogue); /* the user may be mending the file */
    } else if (!app_launch(app, "train", catalogue_model(catalogue), catalogue_dataset(catalogue),
                           &error)) {
        app_say(app, INK_BAD, "%s", error.text);
    }
}

static Panel draw_list_panel(Canvas *canvas, Rect area, const App *app, Focus focus)
{
    static const char *const titles[] = {"Model", "Dataset", "Settings"};
    return panel_draw(canvas, area, app->focus == focus ? INK_ACCENT : INK_BORDER, titles[focus]);
}

static void draw_row_name(Pen *pen, int width, Ink ink, const char *name, bool is_selected,
                          bool has_focus)
{
    pen_write(pen, INK_ACCENT, !is_selected ? "  " : has_focus ? "▸ " : "● ");
    pen_left(pen, width, !is_selected ? ink : has_focus ? INK_SELECTED : INK_ACCENT, name);
    pen->x++;
}

static void draw_choices(Canvas *canvas, Rect area, const App *app, Focus focus)
{
    const Catalogue *catalogue = &app->catalogue;
    const CatalogueList *list = focus == FOCUS_MODELS ? &catalogue->models : &catalogue->datasets;
    Panel panel = draw_list_panel(canvas, area, app, focus);
    int first = layout_first_row(list->selected, list->count, panel.inside.height);
    scroll_note(&panel.title, first, panel.inside.height, list->count);

    int width = 0;
    for (int i = 0; i < list->count; i++) {
        width = (int)larger(width, canvas_text_width(canvas, list->items[i].name));
    }
    width = (int)smaller(width + 1, larger(panel.inside.width / 2, NAME_WIDTH));

    for (int i = first; i < list->count && panel.inside.height > 0; i++) {
        const OutlineEvent *outline =
            focus == FOCUS_DATASETS ? catalogue_outline(catalogue, i) : NULL;
        const char *problem = outline ? outline->problem : "";
        Pen pen = canvas_line(canvas, &panel.inside);
        draw_row_name(&pen, width, *problem ? INK_BORDER : INK_PLAIN, list->items[i].name,
                      i == list->selected, app->focus == focus);
        if (*problem && i != list->selected) {
            canvas_put(canvas, panel.inside.x, pen.y, L'✗', INK_BORDER);
        }
        if (!*problem) {
            pen_write(&pen, INK_DIM, "%s", list->items[i].description.text);
        } else if (catalogue_is_missing(catalogue, i)) {
            pen_write(&pen, INK_BORDER, "not downloaded yet");
        } else if (*outline->remedy_key) {
            pen_write(&pen, INK_BORDER, "needs %s", flag_for(outline->remedy_key).text);
        } else {
            pen_write(&pen, INK_BORDER, "%s", outline->reason);
        }
    }
}

/* Zero and "" stand for a choice that nntui makes. */
static SettingText shown_value(const App *app, const Setting *setting)
{
    const Settings *settings = app_settings(app);
    SettingText value = settings_text(settings, setting);
    if (text_equal(setting->name, "target")) {
        value = target_shown(app);
    } else if (text_equal(setting->name, "task") && target_can_be_chosen(app)) {
        TEXT_COPY(value.text, task_names[task_shown(app)]);
    } else if (text_equal(setting->name, "epochs") && settings->steps > 0) {
        TEXT_FORMAT(value.text, "%s steps", text_count(settings->steps).text);
    }
    if (!*value.text || (text_equal(value.text, "0") && setting->low > 0)) {
        TEXT_COPY(value.text, "-");
    }
    return value;
}

/* A name gives up its padding to a value that needs it. */
static void draw_setting(Pen *pen, const App *app, const Setting *setting, int name_width,
                         bool is_selected)
{
    bool is_changed = settings_is_given(&app->catalogue.flags, setting);
    Passage value;
    TEXT_FORMAT(value.text, is_selected ? "‹ %s ›%s" : "  %s%s", shown_value(app, setting).text,
                is_changed ? " *" : "");
    int spare = pen_room(pen) - ROW_MARGINS - canvas_text_width(pen->canvas, value.text);
    int width = (int)clamped(spare, (int64_t)strlen(setting->name), name_width);
    draw_row_name(pen, width, INK_DIM, setting->name, is_selected, true);
    pen_write(pen, is_changed ? INK_EDIT : INK_PLAIN, "%s", value.text);
}

static void draw_settings(Canvas *canvas, Rect area, App *app)
{
    const Setting *list[SETTING_COUNT];
    int count = list_settings(app, list);
    Panel panel = draw_list_panel(canvas, area, app, FOCUS_SETTINGS);
    int first = app_select(app, VIEW_SETUP, count, panel.inside.height);
    int end = (int)smaller(first + panel.inside.height, count);
    scroll_note(&panel.title, first, panel.inside.height, count);

    int name_width = (int)smaller(SETTING_WIDTH, panel.inside.width - VALUE_WIDTH);
    for (int i = first; i < end; i++) {
        name_width = (int)larger(name_width, (int64_t)strlen(list[i]->name));
    }
    for (int i = first; i < end; i++) {
        Pen pen = canvas_line(canvas, &panel.inside);
        draw_setting(&pen, app, list[i], name_width,
                     app->focus == FOCUS_SETTINGS && i == app->rows[VIEW_SETUP]);
    }
}

static void draw_detail(Canvas *canvas, Rect *area, const char *name, Ink ink, const char *text)
{
    Rect rest = *area;
    Rect side = rect_take_left(&rest, DETAIL_WIDTH);
    Pen pen = canvas_line(canvas, &side);
    pen_write(&pen, INK_DIM, "%s", *text ? name : "");
    canvas_paragraph(canvas, &rest, ink, text);
    rect_take_top(area, area->height - rest.height);
}

static void draw_outline(Canvas *canvas, Rect *area, const OutlineEvent *outline, bool is_shared)
{
    Phrase text;
    int64_t classes = json_array_size(outline->target_names) > 1 ? 0 : outline->classes;
    if (outline->context > 0) {
        TEXT_FORMAT(text.text, "%s parameters, context %s, vocabulary %s",
                    text_count(outline->params).text, text_count(outline->context).text,
                    text_count(classes).text);
    } else {
        TEXT_FORMAT(text.text, "%s parameters, %s → %s%s", text_count(outline->params).text,
                    outline->input, classes ? text_count(classes).text : outline->target,
                    classes ? " classes" : "");
    }
    draw_detail(canvas, area, "shape", INK_PLAIN, text.text);
    TEXT_FORMAT(text.text, "%s to train on, %s to validate",
                text_count(outline->train_samples).text, text_count(outline->val_samples).text);
    draw_detail(canvas, area, "samples", INK_PLAIN, text.text);
    TEXT_FORMAT(text.text, "about %s%s; %s FLOPs forward for a sample",
                label_bytes(outline->memory_bytes).text, is_shared ? " on each GPU" : "",
                text_scaled(outline->flops).text);
    draw_detail(canvas, area, "memory", INK_PLAIN, text.text);
}

static void draw_device(Canvas *canvas, Rect *area, const App *app)
{
    const GpusEvent *gpus = app->catalogue.gpus ? &app->catalogue.gpus->gpus : NULL;
    Error line = {.text = "looking for a GPU…"};
    const char *devices = app_settings(app)->devices;
    if (gpus && gpus->names.count > 0 && *devices) {
        TEXT_FORMAT(line.text, "%s of the %d GPUs, with a rank on each", devices,
                    gpus->names.count);
    } else if (gpus && gpus->names.count > 0 && app_is_on_gpu(app)) {
        TEXT_FORMAT(line.text, "%s%s", gpus->names.items[0],
                    gpus->names.count > 1 ? text_label(", and %d more", gpus->names.count - 1).text
                                          : "");
    } else if (text_equal(app_settings(app)->device, "cpu")) {
        TEXT_COPY(line.text, "the CPU, as asked");
    } else if (gpus) {
        TEXT_FORMAT(line.text, "%s: %s",
                    text_equal(app_settings(app)->device, "auto") ? "the CPU" : "no GPU",
                    gpus->why_none);
    }
    draw_detail(canvas, area, "device", app_is_on_gpu(app) ? INK_GOOD : INK_PLAIN, line.text);
}

static void draw_report(Canvas *canvas, Rect *area, Ink ink, const OutlineEvent *outline)
{
    for (int i = 0; i < outline->report.count; i++) {
        const char *line = outline->report.items[i];
        draw_detail(canvas, area, "", ink, line + strspn(line, " "));
    }
}

static void draw_target(Canvas *canvas, Rect *area, const App *app)
{
    Passage text;
    TaskChoice task = task_shown(app);
    TEXT_FORMAT(text.text, "%s%s%s", target_shown(app).text,
                task != TASK_AUTO && *target_shown(app).text ? ", for " : "",
                task != TASK_AUTO ? task_names[task] : "");
    draw_detail(canvas, area, "target", INK_STRONG, text.text);
}

static void draw_suggestion(Pen *pen, const App *app)
{
    const OutlineEvent *outline = suggesting_outline(app);
    if (outline && *outline->remedy_key) {
        pen_write(pen, INK_ACCENT, " Press a for %s %s ", flag_for(outline->remedy_key).text,
                  outline->remedy_value);
    } else if (outline) {
        pen_write(pen, INK_ACCENT, " Press a for %s%s ", outline->suited_model,
                  *outline->problem ? "" : ", made for tables");
    }
}

static void draw_details(Canvas *canvas, Rect area, const App *app)
{
    const Catalogue *catalogue = &app->catalogue;
    const OutlineEvent *outline = catalogue_outline(catalogue, catalogue->datasets.selected);
    Phrase text;
    TEXT_FORMAT(text.text, "%s on %s", path_name(catalogue_model(catalogue)),
                path_name(catalogue_dataset(catalogue)));
    Panel panel = panel_draw(canvas, area, INK_BORDER, text.text);
    Rect inside = panel.inside;
    draw_suggestion(&panel.foot, app);

    if (app->focus == FOCUS_SETTINGS) {
        const Setting *setting = setup_selected_setting(app);
        TEXT_FORMAT(text.text, "%s (%s)", setting->help, setting_range(setting).text);
        draw_detail(canvas, &inside, "setting", INK_ACCENT, text.text);
    }
    if (target_can_be_chosen(app)) {
        draw_target(canvas, &inside, app);
    }
    if (!outline && catalogue->progress) {
        Pen pen = canvas_line(canvas, &inside);
        progress_draw(&pen, &catalogue->progress->progress);
    } else if (!outline) {
        draw_detail(canvas, &inside, "shape", INK_DIM,
                    catalogue->takes_text ? "reading the model and the data…"
                                          : "reading the data…");
    } else if (*outline->problem) {
        draw_detail(canvas, &inside, "problem", INK_WARNING, outline->problem);
        draw_report(canvas, &inside, INK_PLAIN, outline);
    } else {
        draw_outline(canvas, &inside, outline, *app_settings(app)->devices);
    }
    if (catalogue_is_missing(catalogue, catalogue->datasets.selected)) {
        draw_detail(canvas, &inside, "", INK_ACCENT, "Press f to download it now.");
    }
    draw_device(canvas, &inside, app);
    rect_take_top(&inside, inside.height > 4);
    draw_detail(canvas, &inside, "model", INK_PLAIN,
                catalogue->models.items[catalogue->models.selected].description.text);
    draw_detail(canvas, &inside, "data", INK_PLAIN,
                catalogue->datasets.items[catalogue->datasets.selected].description.text);

    if (outline && !*outline->problem) {
        draw_report(canvas, &inside, INK_DIM, outline);
    }
}

static void add_word(char command[COMMAND_BYTES], const char *word)
{
    bool needs_quotes = !*word || strpbrk(word, " \t\n!\"#$&'()*;<>?[\\]^`{|}~");
    text_append(command, COMMAND_BYTES, needs_quotes ? " '" : " ");
    for (; *word; word++) {
        text_append(command, COMMAND_BYTES, *word == '\'' ? "'\\'%c" : "%c", *word);
    }
    text_append(command, COMMAND_BYTES, "%s", needs_quotes ? "'" : "");
}

static void draw_command(Canvas *canvas, Rect area, const App *app)
{
    const Catalogue *catalogue = &app->catalogue;
    char command[COMMAND_BYTES] = "nntui train";
    add_word(command, catalogue_model(catalogue));
    add_word(command, catalogue_dataset(catalogue));
    for (const Setting *setting = settings_table; setting < settings_table + SETTING_COUNT;
         setting++) {
        if (settings_is_given(&catalogue->flags, setting)) {
            add_word(command, flag_for(setting->name).text);
            add_word(command, settings_text(&catalogue->flags, setting).text);
        }
    }
    for (const char *const *word = app->passed_on; word && *word; word++) {
        add_word(command, *word);
    }
    Rect inside = panel_draw(canvas, area, INK_BORDER, "The same, without the screen").inside;
    canvas_paragraph(canvas, &inside, INK_GOOD, command);
}

void setup_draw(Canvas *canvas, Rect body, App *app)
{
    SetupLayout layout = layout_setup(body, app->focus == FOCUS_SETTINGS);
    draw_choices(canvas, layout.models, app, FOCUS_MODELS);
    draw_choices(canvas, layout.datasets, app, FOCUS_DATASETS);
    draw_settings(canvas, layout.settings, app);
    draw_details(canvas, layout.details, app);
    draw_command(canvas, layout.command, app);
}

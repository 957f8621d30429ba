#include "ui/catalogue.h"

#include "base/builtin.h"
#include "base/clock.h"
#include "data/table_names.h"
#include "diagnose/outline.h"
#include "engine/remedy.h"
#include "ui/file_kinds.h"

#include <string.h>
#include <sys/stat.h>

enum {
    GPU_SUBPROCESS,
    FILE_SUBPROCESS,
    OUTLINE_SUBPROCESS,
};

enum {
    /* A larger file of the user's is read only once it is selected. */
    LARGEST_UNASKED_FILE = 4 << 20,
};

#define PROGRESS_SECONDS 0.1

#define FIRST_MODEL "small-cnn"
#define FIRST_DATASET "fashion-mnist"

static int add_choice(CatalogueList *list, const char *name, const char *description)
{
    for (int i = 0; i < list->count; i++) {
        if (text_equal(list->items[i].name, name)) {
            return i;
        }
    }
    CatalogueEntry *choice = APPEND(list->items, list->count);
    choice->name = memory_copy_text(name);
    TEXT_COPY(choice->description.text, description);
    return list->count - 1;
}

static void add_builtins(CatalogueList *list, const Builtin *builtins)
{
    for (const Builtin *builtin = builtins; builtin->name; builtin++) {
        YamlDocument document;
        Error ignored;
        if (builtin_parse(builtin, &document, &ignored)) {
            add_choice(list, builtin->name, file_kind_description(&document));
            yaml_close(&document);
        }
    }
}

static void survey_gpus(Channel *answers, const void *context)
{
    (void)context;
    subprocess_answer(answers, outline_gpus());
}

typedef struct {
    Channel *answers;
    double next_at;
} Teller;

static bool tell_progress(void *listener, const char *activity, double share)
{
    Teller *teller = listener;
    if (clock_now() >= teller->next_at) {
        teller->next_at = clock_now() + PROGRESS_SECONDS;
        subprocess_answer(teller->answers,
                          event_copy(&(Event){EVENT_PROGRESS, .progress = {activity, share}}));
    }
    return true;
}

static Settings flags_for_other_datasets(const Catalogue *catalogue)
{
    Settings flags = catalogue->flags;
    for (int i = 0; i < SETTING_COUNT; i++) {
        if (catalogue->is_for_dataset[i]) {
            settings_unset(&flags, &settings_table[i]);
        }
    }
    return flags;
}

static Event *outline_of(const Catalogue *catalogue, int dataset, Channel *answers)
{
    Settings flags = dataset == catalogue->datasets.selected ? catalogue->flags
                                                             : flags_for_other_datasets(catalogue);
    Teller teller = {answers, clock_now() + PROGRESS_SECONDS};
    Event *answer = outline_job(catalogue_model(catalogue), catalogue->datasets.items[dataset].name,
                                &flags, (Progress){tell_progress, .listener = &teller});
    answer->outline.model = catalogue->models.selected;
    answer->outline.dataset = dataset;
    answer->outline.question = catalogue->question;
    return answer;
}

static bool is_fresh(const Catalogue *catalogue, int dataset)
{
    const OutlineEvent *outline = catalogue_outline(catalogue, dataset);
    return outline && outline->question == catalogue->question;
}

static bool is_quick(const char *name)
{
    struct stat status;
    return builtin_find(builtin_datasets, name) ||
           (stat(name, &status) == 0 && S_ISREG(status.st_mode) && !yaml_is_file_name(name) &&
            status.st_size <= LARGEST_UNASKED_FILE);
}

/* Opening such a model may need the network, which is only for a subprocess to wait on. */
static bool is_remote(const char *model)
{
    return text_starts_with(model, REPOSITORY_PREFIX);
}

static void find_outlines(Channel *answers, const void *context)
{
    const Catalogue *catalogue = context;
    const CatalogueList *datasets = &catalogue->datasets;
    for (int i = 0; i < datasets->count; i++) {
        int dataset = (datasets->selected + i) % datasets->count;
        if (is_fresh(catalogue, dataset) || (i > 0 && !is_quick(datasets->items[dataset].name))) {
            continue;
        }
        Event *answer = outline_of(catalogue, dataset, answers);
        bool is_unreachable = is_remote(catalogue_model(catalogue)) && !answer->outline.settings;
        subprocess_answer(answers, answer);
        if (is_unreachable) {
            return; /* and the server is not asked again for each dataset */
        }
    }
}

static void ask_for_outlines(Catalogue *catalogue)
{
    event_keep(&catalogue->progress, NULL);
    subprocess_start(&catalogue->subprocesses[OUTLINE_SUBPROCESS], find_outlines, catalogue);
}

/* Those of its last outline stand until the next has come. */
static void merge_remote_settings(Catalogue *catalogue)
{
    for (int i = catalogue->outlines.count - 1; i >= 0; i--) {
        const OutlineEvent *outline = &catalogue->outlines.items[i]->outline;
        if (outline->model == catalogue->models.selected && outline->settings) {
            Error ignored;
            settings_from_json(&catalogue->settings, outline->settings, &ignored);
            settings_override(&catalogue->settings, &catalogue->flags);
            return;
        }
    }
}

static void merge_settings(Catalogue *catalogue)
{
    Job job;
    Error ignored; /* the outline reports it */
    const char *model = catalogue_model(catalogue);
    catalogue->settings = catalogue->flags;
    catalogue->takes_text = is_remote(model);
    if (is_remote(model)) {
        merge_remote_settings(catalogue);
    } else if (job_open_model(&job, model, &catalogue->flags, &ignored)) {
        catalogue->settings = job.settings;
        catalogue->takes_text = job_is_language(&job);
        job_free(&job);
    }
}

void catalogue_open(Catalogue *catalogue, const Settings *flags)
{
    *catalogue = (Catalogue){.flags = *flags};
    add_builtins(&catalogue->models, builtin_models);
    add_builtins(&catalogue->datasets, builtin_datasets);
    catalogue->models.selected = add_choice(&catalogue->models, FIRST_MODEL, "");
    catalogue->datasets.selected = add_choice(&catalogue->datasets, FIRST_DATASET, "");
    merge_settings(catalogue);
}

static void free_choices(CatalogueList *list)
{
    for (int i = 0; i < list->count; i++) {
        free(list->items[i].name);
    }
    free(list->items);
}

void catalogue_close(Catalogue *catalogue)
{
    catalogue_rest(catalogue);
    free_choices(&catalogue->models);
    free_choices(&catalogue->datasets);
    event_list_free(&catalogue->outlines);
    event_free(catalogue->gpus);
    event_free(catalogue->progress);
}

void catalogue_explore(Catalogue *catalogue)
{
    catalogue->question++;
    ask_for_outlines(catalogue);
    subprocess_start(&catalogue->subprocesses[FILE_SUBPROCESS], file_kinds_list, NULL);
    if (!catalogue->gpus) {
        subprocess_start(&catalogue->subprocesses[GPU_SUBPROCESS], survey_gpus, NULL);
    }
}

void catalogue_rest(Catalogue *catalogue)
{
    for (int i = 0; i < CATALOGUE_SUBPROCESSES; i++) {
        subprocess_stop(&catalogue->subprocesses[i]);
    }
}

/* Its place in the list, or -1. */
static int find_outline(const Catalogue *catalogue, int64_t model, int64_t dataset)
{
    for (int i = 0; i < catalogue->outlines.count; i++) {
        const OutlineEvent *outline = &catalogue->outlines.items[i]->outline;
        if (outline->model == model && outline->dataset == dataset) {
            return i;
        }
    }
    return -1;
}

/* A table's columns stay known when a flag makes it fail to load, so that another can be chosen. */
static void take_outline(Catalogue *catalogue, const Event *answer)
{
    EventList *outlines = &catalogue->outlines;
    int earlier = find_outline(catalogue, answer->outline.model, answer->outline.dataset);
    event_list_add(outlines, answer);
    if (earlier < 0) {
        return;
    }
    OutlineEvent *outline = &outlines->items[outlines->count - 1]->outline;
    if (!outline->columns && *outline->problem) {
        outline->columns = json_incref(outlines->items[earlier]->outline.columns);
    }
    event_list_remove(outlines, earlier);
}

static void take_answer(Catalogue *catalogue, const Event *answer)
{
    if (answer->kind == EVENT_OUTLINE) {
        take_outline(catalogue, answer);
        event_keep(&catalogue->progress, NULL);
        if (is_remote(catalogue_model(catalogue))) {
            merge_settings(catalogue);
        }
    } else if (answer->kind == EVENT_PROGRESS) {
        event_keep(&catalogue->progress, answer);
    } else if (answer->kind == EVENT_GPUS) {
        event_keep(&catalogue->gpus, answer);
    } else if (answer->kind == EVENT_FOUND) {
        const FoundEvent *found = &answer->found;
        add_choice(found->is_model ? &catalogue->models : &catalogue->datasets,
                   text_or_empty(json_string_value(found->name)), found->description);
    }
}

/* A model may leave the number of epochs to the size of its data. */
static void take_settled_epochs(Catalogue *catalogue)
{
    const OutlineEvent *outline = catalogue_outline(catalogue, catalogue->datasets.selected);
    if (outline && outline->settings && !settings_given(&catalogue->settings, "epochs")) {
        catalogue->settings.epochs = record_integer(outline->settings, "epochs");
    }
}

bool catalogue_pump(Catalogue *catalogue)
{
    bool was_finding_files = catalogue->subprocesses[FILE_SUBPROCESS].child != 0;
    bool has_news = false;
    for (int i = 0; i < CATALOGUE_SUBPROCESSES; i++) {
        for (Event *answer; (answer = subprocess_receive(&catalogue->subprocesses[i]));
             event_free(answer)) {
            take_answer(catalogue, answer);
            has_news = true;
        }
    }
    const char *last = catalogue->datasets.items[catalogue->datasets.count - 1].name;
    if (was_finding_files && !catalogue->subprocesses[FILE_SUBPROCESS].child &&
        !builtin_find(builtin_datasets, last)) {
        ask_for_outlines(catalogue);
    }
    take_settled_epochs(catalogue);
    return has_news;
}

const char *catalogue_model(const Catalogue *catalogue)
{
    return catalogue->models.items[catalogue->models.selected].name;
}

const char *catalogue_dataset(const Catalogue *catalogue)
{
    return catalogue->datasets.items[catalogue->datasets.selected].name;
}

const OutlineEvent *catalogue_outline(const Catalogue *catalogue, int dataset)
{
    int index = find_outline(catalogue, catalogue->models.selected, dataset);
    return index >= 0 ? &catalogue->outlines.items[index]->outline : NULL;
}

bool catalogue_is_missing(const Catalogue *catalogue, int dataset)
{
    const OutlineEvent *outline = catalogue_outline(catalogue, dataset);
    return outline && outline->not_fetched;
}

bool catalogue_is_on_table(const Catalogue *catalogue)
{
    const OutlineEvent *outline = catalogue_outline(catalogue, catalogue->datasets.selected);
    return table_is_likely(catalogue_dataset(catalogue)) || (outline && outline->columns);
}

/* Of a path inside the current folder, the rest; so that it matches what was found there. */
static const char *shortened(const char *path)
{
    Path here = path_format("%s/", path_absolute(".").text);
    return text_starts_with(path, here.text) ? path + strlen(here.text) : path;
}

static void select_first_text(CatalogueList *datasets)
{
    for (int i = 0; i < datasets->count; i++) {
        const char *name = datasets->items[i].name;
        if (text_has_suffix(name, ".txt") || text_has_suffix(name, ".jsonl")) {
            datasets->selected = i;
            return;
        }
    }
}

static void follow_model(Catalogue *catalogue)
{
    Job job;
    Error ignored;
    const char *model = catalogue_model(catalogue);
    if (!is_remote(model) && job_open(&job, model, NULL, &catalogue->flags, &ignored)) {
        catalogue->datasets.selected =
            add_choice(&catalogue->datasets, shortened(job.dataset_source.text), "");
        job_free(&job);
    } else if (catalogue->takes_text) {
        select_first_text(&catalogue->datasets);
    }
}

/* Another dataset has other columns. */
static void leave_dataset(Catalogue *catalogue)
{
    Settings flags = flags_for_other_datasets(catalogue);
    if (memcmp(flags.given, catalogue->flags.given, sizeof flags.given) != 0) {
        catalogue->question++;
    }
    catalogue->flags = flags;
    memset(catalogue->is_for_dataset, 0, sizeof catalogue->is_for_dataset);
}

void catalogue_select_model(Catalogue *catalogue, const char *name)
{
    catalogue->models.selected = add_choice(&catalogue->models, name, "");
    catalogue->model_is_chosen = true;
    merge_settings(catalogue);
    if (!catalogue->dataset_is_chosen) {
        follow_model(catalogue);
    }
    ask_for_outlines(catalogue);
}

void catalogue_select_dataset(Catalogue *catalogue, const char *name)
{
    int selected = add_choice(&catalogue->datasets, name, "");
    if (selected != catalogue->datasets.selected) {
        leave_dataset(catalogue);
    }
    catalogue->datasets.selected = selected;
    catalogue->dataset_is_chosen = true;
    if (!catalogue->model_is_chosen) {
        const char *model = table_is_likely(name) ? MODEL_FOR_TABLES : FIRST_MODEL;
        catalogue->models.selected = add_choice(&catalogue->models, model, "");
    }
    merge_settings(catalogue);
    ask_for_outlines(catalogue);
}

bool catalogue_select_path(Catalogue *catalogue, const char *path, Error *error)
{
    Path place = text_starts_with(path, "~/") ? path_join(".", path) : path_format("%s", path);
    if (!is_remote(path) && !file_exists(place.text)) {
        return error_input(error, "there is no file or folder called '%s'", path);
    }
    Phrase description = {""};
    FileKind kind = file_kind_of_named(place.text, &description, error);
    if (kind == FILE_OTHER) {
        return false;
    }
    bool is_model = kind == FILE_MODEL;
    add_choice(is_model ? &catalogue->models : &catalogue->datasets, place.text, description.text);
    catalogue->question++;
    (is_model ? catalogue_select_model : catalogue_select_dataset)(catalogue, place.text);
    return true;
}

static void take_new_flags(Catalogue *catalogue)
{
    catalogue->question++;
    merge_settings(catalogue);
    ask_for_outlines(catalogue);
}

bool catalogue_set(Catalogue *catalogue, const Setting *setting, const char *text, Error *error)
{
    static const char *const of_columns[] = {
        "target", "target_transform", "task",  "window", "sample_shape",
        "ignore", "categorical",      "group", NULL};
    bool accepted = settings_set(&catalogue->flags, setting, text, error);
    if (accepted && text_find_name(of_columns, setting->name) >= 0) {
        catalogue->is_for_dataset[setting - settings_table] = true;
        catalogue->dataset_is_chosen = true;
    }
    if (accepted) {
        take_new_flags(catalogue);
    }
    return accepted;
}

void catalogue_unset(Catalogue *catalogue, const Setting *setting)
{
    settings_unset(&catalogue->flags, setting);
    take_new_flags(catalogue);
}

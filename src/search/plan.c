#include "search/plan.h"

#include "base/clock.h"
#include "run/removal.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

static bool says_where_to_run(const Setting *setting)
{
    return launch_may_change(setting) || text_equal(setting->name, "threads");
}

static bool check_flags(const Settings *settings, Error *error)
{
    if (settings->paused) {
        return error_input(error, "a search cannot start paused");
    }
    return settings->data.folds == 0 || settings->data.fold > 0 ||
           error_input(error, "a search ranks its candidates on one split, so it takes no folds; "
                              "give --folds to the 'nntui train' that it prints");
}

bool search_check(const SearchRequest *request, Error *error)
{
    const LaunchRequest *launch = &request->launch;
    Space space;
    Job *job = NEW(Job);
    bool opened = space_parse(&space, request->tries, &launch->flags, error) &&
                  job_open(job, launch->model, launch->dataset, &launch->flags, error);
    bool is_sound = opened && check_flags(&job->settings, error);
    if (opened) {
        job_free(job);
    }
    free(job);
    space_free(&space);
    return is_sound;
}

/* ---- A new search ---- */

static void store_tries(SearchPlan *plan, const SearchRequest *request)
{
    SearchEvent *search = &plan->stored->search;
    search->from_defaults = request->tries.count == 0;
    if (search->from_defaults) {
        search->tries = survey_usual_tries(&plan->survey, &request->launch.flags);
    }
    for (int i = 0; i < request->tries.count; i++) {
        schema_set_text(APPEND(search->tries.items, search->tries.count), request->tries.items[i]);
    }
}

static bool claim_folder(SearchPlan *plan, const LaunchRequest *request, Error *error)
{
    Launch *launch = NEW(Launch);
    bool claimed = launch_new(launch, request, error) &&
                   (*launch->folder.path.text ||
                    error_failed(error, "cannot write in %s, and a search needs a folder",
                                 request->run_dir ? request->run_dir : runs_home().text));
    if (claimed) {
        plan->folder = launch->folder;
        launch->folder.lock = -1;
        schema_set_text(&plan->stored->search.model, launch->job.model_name);
        schema_set_text(&plan->stored->search.dataset, path_name(launch->job.dataset_source.text));
    }
    launch_free(launch);
    free(launch);
    return claimed && file_make_folders(folder_file(&plan->folder, RUN_SEARCH).text, error);
}

static bool begin(SearchPlan *plan, const SearchRequest *request, Error *error)
{
    plan->is_new = true;
    plan->stored = NEW(StoredSearch);
    schema_read(&stored_search_schema, NULL, plan->stored);
    plan->stored->search.budget = USUAL_SEARCH_SECONDS;
    store_tries(plan, request);
    if (plan->stored->search.tries.count == 0) {
        return error_input(error, "the flags fix every setting that is usually searched; name "
                                  "others with --try");
    }
    return claim_folder(plan, &request->launch, error);
}

/* ---- One that has begun ---- */

static bool has_same_tries(const SearchEvent *search, TextList tries)
{
    bool are_same = tries.count == (search->from_defaults ? 0 : search->tries.count);
    for (int i = 0; are_same && i < tries.count; i++) {
        are_same = text_equal(tries.items[i], search->tries.items[i]);
    }
    return are_same;
}

static bool has_same_job(const RunInfo *run, const LaunchRequest *request)
{
    Error ignored;
    MappedFile kept = {0};
    Job *job = NEW(Job);
    bool opened = job_open(job, request->model, request->dataset, &request->flags, &ignored);
    bool is_same = opened && text_equal(job->model_name, run->description->model) &&
                   text_equal(job->dataset_source.text, run->description->dataset);
    /* An adoption that was cut short leaves no copy to compare with. */
    if (is_same && file_map(&kept, path_join(run->path.text, RUN_MODEL).text, &ignored)) {
        is_same = kept.size == job->document.source_size &&
                  memcmp(kept.data, job->document.source, kept.size) == 0;
    }
    file_unmap(&kept);
    if (opened) {
        job_free(job);
    }
    free(job);
    return is_same;
}

/* "" if the request is for the same search. */
static Label first_difference(const StoredSearch *stored, const RunInfo *run,
                              const SearchRequest *request)
{
    const Settings *flags = &request->launch.flags;
    Settings first;
    Error ignored;
    if (!has_same_job(run, &request->launch) ||
        !settings_from_json(&first, stored->flags, &ignored)) {
        return text_label("model or dataset");
    }
    for (const Setting *setting = settings_table; setting < settings_table + SETTING_COUNT;
         setting++) {
        if (!says_where_to_run(setting) &&
            (settings_is_given(flags, setting) != settings_is_given(&first, setting) ||
             settings_differ(flags, &first, setting))) {
            return flag_for(setting->name);
        }
    }
    if (!text_equal(text_or_empty(stored->weights), text_or_empty(request->launch.weights))) {
        return text_label("--weights");
    }
    return text_label("%s", has_same_tries(&stored->search, request->tries) ? "" : "--try");
}

/* Whether the run in the folder is still what the search left there. */
static bool is_untouched(const SearchPlan *plan)
{
    const CandidateEvent *best = board_best(&plan->board);
    if (best && file_exists(plan_candidate_folder(plan, best->number).text)) {
        return true;
    }
    return checkpoint_last_step(plan->folder.path.text) == (best ? best->steps : NO_CHECKPOINT);
}

static void clear_drafts(const char *folder)
{
    remove_drafts(path_join(folder, SEARCH_RECORD).text);
    remove_drafts(path_join(folder, RUN_EVENTS).text);
    remove_drafts(path_join(folder, RUN_DESCRIPTION).text);
}

static bool take_over(SearchPlan *plan, const SearchRequest *request, const RunInfo *run,
                      Error *error)
{
    if (run->elsewhere) {
        return error_input(error, "%s is still going on %s", run->name, run->host);
    }
    if (!folder_reopen(&plan->folder, run->path.text, error)) {
        return false;
    }
    TEXT_COPY(plan->folder.name, run->name);
    clear_drafts(run->path.text);
    plan->stored =
        schema_load(&stored_search_schema, path_join(run->path.text, SEARCH_RECORD).text, error);
    if (!plan->stored) {
        return false;
    }
    Label difference = first_difference(plan->stored, run, request);
    if (*difference.text) {
        return error_input(error,
                           "%s is a search that began with another %s; choose another name or "
                           "folder, or repeat its command",
                           run->name, difference.text);
    }
    board_read(&plan->board, run->path.text);
    plan->began_at -= fmax(plan->stored->search.seconds, 0);
    return is_untouched(plan) ||
           error_input(error,
                       "%s has changed since its search, which would replace it; choose another "
                       "name or folder",
                       run->name);
}

static bool go_on(SearchPlan *plan, const SearchRequest *request, const char *folder, Error *error)
{
    RunInfo run;
    if (!run_find(&run, folder, error)) {
        return false;
    }
    bool taken = take_over(plan, request, &run, error);
    run_info_free(&run);
    return taken;
}

/* ---- Either ---- */

static void set_optional_text(const char **member, const char *text)
{
    if (text) {
        schema_set_text(member, text);
    }
}

static void store_request(SearchPlan *plan, const SearchRequest *request)
{
    StoredSearch *stored = plan->stored;
    char host[256];
    host_name(host);
    schema_set_text(&stored->host, host);
    stored->pid = some_integer(getpid());
    schema_set_text(&stored->directory, path_absolute(".").text);
    schema_set_text(&stored->model, request->launch.model);
    set_optional_text(&stored->dataset, request->launch.dataset);
    set_optional_text(&stored->weights, request->launch.weights);
    plan->model = path_format("%s", request->launch.model);
    plan->dataset = path_format("%s", text_or_empty(request->launch.dataset));
    plan->weights = path_format("%s", text_or_empty(request->launch.weights));
    json_decref(stored->flags);
    stored->flags = settings_to_json(&request->launch.flags);

    SearchEvent *search = &stored->search;
    schema_set_text(&search->name, plan->folder.name);
    schema_set_text(&search->run_dir, plan->folder.path.text);
    search->budget = request->budget > 0 ? request->budget : search->budget;
    if (request->most_candidates > 0) {
        search->most_candidates = some_integer(request->most_candidates);
    }
}

static void choose_lanes(SearchPlan *plan)
{
    SearchEvent *search = &plan->stored->search;
    double candidates = fmin(space_size(&plan->space), integer_or_nan(search->most_candidates));
    plan->lanes = lanes_plan(&plan->survey, search->budget, candidates);
    schema_set_text(&search->devices, lanes_describe(&plan->lanes).text);
}

/* "" if the request names none. */
static Path folder_meant(const LaunchRequest *request)
{
    return request->run_dir ? path_format("%s", request->run_dir)
           : request->name  ? path_join(runs_home().text, request->name)
                            : (Path){""};
}

bool plan_open(SearchPlan *plan, const SearchRequest *request, Progress progress, Error *error)
{
    *plan = (SearchPlan){.folder.lock = -1, .began_at = clock_now()};
    Path folder = folder_meant(&request->launch);
    bool has_begun = *folder.text && file_exists(path_join(folder.text, SEARCH_RECORD).text);
    if (!search_check(request, error) ||
        !survey_take(&plan->survey, &request->launch, progress, error)) {
        return false;
    }
    bool is_open =
        (has_begun ? go_on(plan, request, folder.text, error) : begin(plan, request, error)) &&
        space_parse(&plan->space, plan->stored->search.tries, &request->launch.flags, error);
    if (is_open) {
        store_request(plan, request);
        choose_lanes(plan);
        is_open = plan_save(plan, "running", error);
    }
    if (!is_open && plan->is_new) {
        folder_discard(&plan->folder);
    }
    return is_open;
}

static bool recall_request(const StoredSearch *stored, const Settings *flags,
                           SearchRequest *request, Error *error)
{
    LaunchRequest *launch = &request->launch;
    launch->model = stored->model;
    launch->dataset = stored->dataset;
    launch->weights = stored->weights;
    request->tries = stored->search.from_defaults ? (TextList){0} : stored->search.tries;
    if (!settings_from_json(&launch->flags, stored->flags, error)) {
        return false;
    }
    if (settings_given(flags, "device") || settings_given(flags, "devices")) {
        settings_unset(&launch->flags, setting_find("device", NULL));
        settings_unset(&launch->flags, setting_find("devices", NULL));
    }
    settings_override(&launch->flags, flags);
    return chdir(stored->directory) == 0 ||
           error_input(error, "cannot enter %s, where the search began: %m", stored->directory);
}

static bool check_new_flags(const RunInfo *run, const Settings *flags, Error *error)
{
    for (const Setting *setting = settings_table; setting < settings_table + SETTING_COUNT;
         setting++) {
        if (settings_is_given(flags, setting) && !says_where_to_run(setting)) {
            return error_input(error,
                               "%s is a search that has not finished, and goes on with its own "
                               "settings, so it takes no %s",
                               run->name, flag_for(setting->name).text);
        }
    }
    return true;
}

bool plan_resume(SearchPlan *plan, const SearchRequest *request, Progress progress, Error *error)
{
    *plan = (SearchPlan){.folder.lock = -1};
    RunInfo run;
    if (!run_find(&run, request->launch.earlier_run, error)) {
        return false;
    }
    run_info_free(&run);
    if (!check_new_flags(&run, &request->launch.flags, error)) {
        return false;
    }
    StoredSearch *stored =
        schema_load(&stored_search_schema, path_join(run.path.text, SEARCH_RECORD).text, error);
    SearchRequest recalled = {.launch.run_dir = run.path.text};
    bool is_open = stored && recall_request(stored, &request->launch.flags, &recalled, error) &&
                   plan_open(plan, &recalled, progress, error);
    schema_free(&stored_search_schema, stored);
    return is_open;
}

void plan_free(SearchPlan *plan)
{
    folder_release(&plan->folder);
    schema_free(&stored_search_schema, plan->stored);
    board_free(&plan->board);
    space_free(&plan->space);
}

bool plan_save(SearchPlan *plan, const char *state, Error *error)
{
    StoredSearch *stored = plan->stored;
    schema_set_text(&stored->search.state, state);
    stored->search.seconds = clock_now() - plan->began_at;
    stored->heartbeat = some_integer(time(NULL));
    board_add(&plan->board, &(Event){EVENT_SEARCH, .search = stored->search});
    if (!schema_save(&stored_search_schema, stored, folder_file(&plan->folder, SEARCH_RECORD).text,
                     error)) {
        folder_reword(&plan->folder, error->text, sizeof error->text);
        error->kind = ERROR_FAILED;
        return false;
    }
    return true;
}

Path plan_candidate_folder(const SearchPlan *plan, int64_t number)
{
    return path_format("%s/" RUN_SEARCH "/%lld", plan->folder.path.text, (long long)number);
}

bool plan_candidate_flags(const SearchPlan *plan, const CandidateEvent *candidate, Settings *flags,
                          Error *error)
{
    if (!settings_from_json(flags, plan->stored->flags, error)) {
        return false;
    }
    settings_unset(flags, setting_find("devices", NULL));
    return (settings_given(flags, "keep_best") ||
            settings_set_named(flags, "keep_best", "yes", error)) &&
           space_apply(candidate->settings, flags, error);
}

/* search: this process becomes the search, or opens the screen on one. */
#include "cli/cli.h"

#include "search/search.h"

#include <unistd.h>

#define SHORTEST_BUDGET 0.001
#define LONGEST_BUDGET 1e9

typedef bool Opener(SearchPlan *plan, const SearchRequest *request, Progress progress,
                    Error *error);

static bool read_request(const Arguments *arguments, SearchRequest *request, Error *error)
{
    *request = (SearchRequest){
        .launch = {.model = arguments->words[0],
                   .dataset = arguments->words[1],
                   .earlier_run = arguments->words[0],
                   .flags = arguments->flags,
                   .weights = arguments->options[OPTION_WEIGHTS],
                   .name = arguments->options[OPTION_NAME],
                   .run_dir = arguments->options[OPTION_RUN_DIR]},
        .tries = {(const char **)arguments->tries, arguments->try_count},
    };
    double candidates = 0;
    bool is_read =
        arguments_number(arguments, OPTION_BUDGET, SHORTEST_BUDGET, LONGEST_BUDGET,
                         &request->budget, error) &&
        arguments_number(arguments, OPTION_CANDIDATES, 1, MAX_CANDIDATES, &candidates, error);
    request->most_candidates = (int64_t)candidates;
    return is_read && (!arguments->options[OPTION_SAVE_WEIGHTS] ||
                       error_input(error, "a search takes no --save-weights; 'nntui export' writes "
                                          "the weights of its best"));
}

static int become_search(const Arguments *arguments, Opener *opener)
{
    Error error;
    double socket = -1;
    SearchRequest request;
    if (!arguments_number(arguments, OPTION_SCREEN_SOCKET, 3, 1000, &socket, &error)) {
        return cli_fail(&error);
    }
    SearchPlan *plan = NEW(SearchPlan);
    plan->folder.lock = -1;

    /* Each candidate reads the dataset again, and the first one's notices are passed on. */
    Progress progress = {.report = cli_progress().report};
    bool is_open =
        read_request(arguments, &request, &error) && opener(plan, &request, progress, &error);
    if (isatty(STDERR_FILENO)) {
        fputs("\r\033[K", stderr);
    }
    ConsoleKind console = socket >= 0       ? CONSOLE_SILENT
                          : arguments->json ? CONSOLE_JSON
                                            : CONSOLE_TEXT;
    int status = is_open ? search_run(plan, console, (int)socket) : cli_fail(&error);
    if (!is_open && socket >= 0) {
        cli_tell_screen((int)socket, &error);
    }
    plan_free(plan);
    free(plan);
    return status;
}

int command_search(const Arguments *arguments)
{
    bool has_terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    if (!has_terminal || arguments->json || arguments->options[OPTION_SCREEN_SOCKET]) {
        return become_search(arguments, plan_open);
    }
    /* A mistake is better read in the shell than on a screen that then closes. */
    SearchRequest request;
    Error error;
    return read_request(arguments, &request, &error) && search_check(&request, &error)
               ? screen_search(arguments)
               : cli_fail(&error);
}

int search_resume(const Arguments *arguments)
{
    return become_search(arguments, plan_resume);
}

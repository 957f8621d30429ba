#include "cli/cli.h"

#include "base/builtin.h"
#include "base/version.h"
#include "ranks/launcher.h"

#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define WITH(option) (1U << OPTION_##option)
#define RUN_OPTIONS (WITH(WEIGHTS) | WITH(SAVE_WEIGHTS) | WITH(NAME) | WITH(RUN_DIR))
#define SEARCH_OPTIONS (WITH(TRY) | WITH(BUDGET) | WITH(CANDIDATES) | WITH(CONTINUE))
#define SAMPLING_OPTIONS                                                                           \
    (WITH(PROMPT) | WITH(TOKENS) | WITH(TEMPERATURE) | WITH(TOP_K) | WITH(TOP_P) | WITH(CHAT))

const CommandInfo commands_table[] = {
    {"", "[MODEL [DATASET]]", 0, 2, TAKES_SETTINGS,
     RUN_OPTIONS | WITH(ASCII) | WITH(JSON) | WITH(TRACE), command_screen,
     "the screen: choose what to train, or train MODEL at once"},
    {"train", "MODEL [DATASET]", 1, 2, TAKES_SETTINGS,
     RUN_OPTIONS | WITH(CONTINUE) | WITH(JSON) | WITH(TRACE) | WITH(SCREEN_SOCKET), command_train,
     "train with no screen"},
    {"search", "MODEL [DATASET]", 1, 2, TAKES_SETTINGS,
     SEARCH_OPTIONS | WITH(WEIGHTS) | WITH(NAME) | WITH(RUN_DIR) | WITH(JSON) | WITH(ASCII) |
         WITH(SCREEN_SOCKET),
     command_search, "try settings for --budget seconds, and keep the best as a run"},
    {"list", "", 0, 0, TAKES_NO_SETTINGS, WITH(JSON), command_list,
     "the built-in models and datasets"},
    {"show", "MODEL [DATASET] | DATASET", 1, 2, TAKES_SETTINGS, WITH(JSON) | WITH(YAML),
     command_show, "layers, shapes, FLOPs and memory; or how a dataset is understood"},
    {"runs", "", 0, 0, TAKES_NO_SETTINGS, WITH(JSON), command_runs, "every run, with its state"},
    {"attach", "[RUN]", 0, 1, TAKES_NO_SETTINGS, WITH(ASCII), command_attach,
     "the screen, on a live or finished run"},
    {"set", "RUN KEY=VALUE...", 2, MAX_WORDS, TAKES_NO_SETTINGS, 0, command_set,
     "change a live run's settings"},
    {"stop", "RUN", 1, 1, TAKES_NO_SETTINGS, 0, command_stop, "save and end a live run"},
    {"resume", "RUN", 1, 1, TAKES_SETTINGS,
     WITH(SAVE_WEIGHTS) | WITH(JSON) | WITH(ASCII) | WITH(SCREEN_SOCKET), command_resume,
     "continue from the last checkpoint"},
    {"replay", "RUN", 1, 1, TAKES_SETTINGS,
     WITH(SAVE_WEIGHTS) | WITH(NAME) | WITH(RUN_DIR) | WITH(JSON), command_replay,
     "repeat a run, with its edits, as a new one"},
    {"remove", "RUN...", 1, MAX_RUN_WORDS, TAKES_NO_SETTINGS, WITH(YES), command_remove,
     "delete runs that are not live; at a terminal, it asks first"},
    {"eval", "RUN [DATASET]", 1, 2, TAKES_SETTINGS, WITH(JSON) | WITH(CHECKPOINT) | WITH(WEIGHTS),
     command_eval, "score a trained model"},
    {"predict", "RUN DATASET", 2, 2, TAKES_SETTINGS,
     WITH(CHECKPOINT) | WITH(OUTPUT) | WITH(KEEP) | WITH(JSON), command_predict,
     "write a trained model's predictions, as CSV or JSON"},
    {"generate", "RUN | MODEL", 1, 1, TAKES_SETTINGS,
     SAMPLING_OPTIONS | WITH(JSON) | WITH(CHECKPOINT) | WITH(WEIGHTS), command_generate,
     "continue --prompt with a language model"},
    {"tokenize", "MODEL FILE", 2, 2, TAKES_SETTINGS, 0, command_tokenize,
     "print a file's token ids"},
    {"export", "RUN", 1, 1, TAKES_NO_SETTINGS,
     WITH(FORMAT) | WITH(OUTPUT) | WITH(CHECKPOINT) | WITH(ADAPTER), command_export,
     "write weights, a model for ONNX or Hugging Face, or TensorBoard's curves to --output"},
    {"bench", "MODEL [DATASET]", 1, 2, TAKES_SETTING_LISTS, WITH(JSON) | WITH(BUDGET) | WITH(TRACE),
     command_bench, "time steps; --mode, --precision and --batch-size take lists"},
    {"doctor", "MODEL [DATASET]", 1, 2, TAKES_SETTINGS,
     WITH(JSON) | WITH(BUDGET) | WITH(SWEEP) | WITH(TRACE) | WITH(WEIGHTS), command_doctor,
     "find where the time goes, and try each remedy"},
    {"compare", "RUN RUN", 2, 2, TAKES_NO_SETTINGS, WITH(JSON) | WITH(FAIL_ABOVE), command_compare,
     "what differs between two runs, or two saved `bench --json`"},
    {"env", "", 0, 0, TAKES_NO_SETTINGS, WITH(JSON) | WITH(CARD), command_env,
     "hardware and library versions"},
    {"selftest", "[WORD]", 0, 1, TAKES_SETTINGS, WITH(JSON), command_selftest,
     "check every op on this device against the reference"},
    {"fetch", "DATASET", 1, 1, TAKES_NO_SETTINGS, WITH(FROM), command_fetch,
     "download mnist, fashion-mnist or cifar10"},
    {"complete", "[WORD...]", 0, MAX_WORDS, TAKES_NO_SETTINGS, 0, command_complete, NULL},
    {0},
};

/* A first word that is no command is a model, unless it looks like a mistyped command. */
static const CommandInfo *find_command(const char *word, Error *error)
{
    const char *names[COUNT_OF(commands_table) + MAX_BUILTINS] = {0};
    int count = 0;
    for (const CommandInfo *command = commands_table + 1; word && command->name; command++) {
        if (text_equal(command->name, word)) {
            return command;
        }
        names[count] = command->name;
        count += command->help != NULL;
    }

    bool may_be_model = !word || *word == '-' || strpbrk(word, "./") ||
                        builtin_find(builtin_models, word) || file_exists(word);
    if (may_be_model) {
        return commands_table;
    }
    builtin_list_names(builtin_models, names + count);
    error_set(error, ERROR_INPUT, "there is no command or model called '%s'; %s", word,
              text_suggest_or(names, word, "see 'nntui --help' and 'nntui list'").text);
    return NULL;
}

/* At a barrier libgomp spins for many milliseconds, during which the thread it waits for may be
 * queued behind it; on a busy machine that makes steps a hundred times slower. It reads its
 * settings before main() and has no call to change them, so the program starts again. */
static void shorten_spinning(char **argv)
{
    if (!getenv("GOMP_SPINCOUNT") && !getenv("OMP_WAIT_POLICY")) {
        setenv("GOMP_SPINCOUNT", "3000", 0);
        execv(path_absolute("/proc/self/exe").text, argv);
    }
}

static bool check_launcher(const CommandInfo *command, const Arguments *arguments, Error *error)
{
    static const char *const shared[] = {"train", "resume", "replay", "bench", "doctor", NULL};
    if (launcher_count() == 1 || text_find_name(shared, command->name) >= 0) {
        return true;
    }
    if (command == commands_table) {
        return arguments->json ||
               error_input(error, "the screen cannot run under a launcher; launch 'nntui train', "
                                  "and then watch it with 'nntui attach'");
    }
    fprintf(stderr, "nntui: '%s' takes no ranks, so each of the %lld processes runs it by itself\n",
            command->name, (long long)launcher_count());
    return true;
}

static int run(char **whole)
{
    char **argv = whole + (*whole != NULL);
    Error error;
    bool asks_help = *argv && text_equal(*argv, "help");
    argv += asks_help;
    const CommandInfo *command = find_command(*argv, &error);
    if (!command) {
        return cli_fail(&error);
    }

    static Arguments arguments;
    if (!asks_help &&
        !arguments_parse(&arguments, command, argv + (command != commands_table), &error)) {
        return cli_fail(&error);
    }
    if (asks_help || arguments.help) {
        help_print(command);
        return STATUS_DONE;
    }
    if (arguments.version) {
        puts("nntui " NNTUI_VERSION);
        return STATUS_DONE;
    }
    if (!check_launcher(command, &arguments, &error)) {
        return cli_fail(&error);
    }
    if (command->settings != TAKES_NO_SETTINGS && (command != commands_table || arguments.json)) {
        shorten_spinning(whole);
    }
    arguments_notice_repeats(&arguments);
    return command->run(&arguments);
}

/* Or the first files to be opened would take their places, and get the messages. */
static void open_standard_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0) {
            open("/dev/null", O_RDWR);
        }
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    setlocale(LC_CTYPE, ""); /* for text alone: numbers always have a decimal point */
    json_object_seed(0);

    open_standard_streams();
    signal(SIGXFSZ, SIG_IGN); /* so that a limit on a file's size is an error like a full disk */

    int status = run(argv);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == STATUS_DONE) {
        perror("nntui: cannot write the output");
        return STATUS_FAILED;
    }
    Error error;
    return status != STATUS_DONE || file_mappings_are_intact(&error) ? status : cli_fail(&error);
}

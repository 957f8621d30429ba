/* generate: a language model's continuation of a prompt, printed as it comes. */
#include "cli/cli.h"

#include "generate/generator.h"
#include "generate/prompt.h"
#include "generate/transcript.h"
#include "run/trained.h"
#include "text/chat.h"

#include <signal.h>
#include <string.h>

#define USUAL_TEMPERATURE 0.8
#define MOST_TEMPERATURE 100

enum {
    USUAL_TOKENS = 200,
    MOST_TOKENS = 1000000000,
};

typedef struct {
    int tokens;
    Sampling sampling;
    bool as_json;
} Wishes;

static volatile sig_atomic_t is_interrupted;

static bool read_count(const Arguments *arguments, OptionKind kind, int least, int *count,
                       Error *error)
{
    const char *text = arguments->options[kind];
    int64_t given = *count;
    if (text && !(text_to_integer(text, &given) && given >= least && given <= MOST_TOKENS)) {
        return error_input(error, "--%s must be a whole number from %d to %s, not '%s'",
                           options_table[kind].name, least, text_count(MOST_TOKENS).text, text);
    }
    *count = (int)given;
    return true;
}

static bool read_wishes(const Arguments *arguments, Wishes *wishes, Error *error)
{
    *wishes = (Wishes){USUAL_TOKENS,
                       {USUAL_TEMPERATURE, .top_p = 1, .seed = (uint32_t)arguments->flags.seed},
                       arguments->json};
    Sampling *sampling = &wishes->sampling;
    return read_count(arguments, OPTION_TOKENS, 1, &wishes->tokens, error) &&
           read_count(arguments, OPTION_TOP_K, 0, &sampling->top_k, error) &&
           arguments_number(arguments, OPTION_TEMPERATURE, 0, MOST_TEMPERATURE,
                            &sampling->temperature, error) &&
           arguments_number(arguments, OPTION_TOP_P, 0, 1, &sampling->top_p, error);
}

static void note_interruption(int number)
{
    (void)number;
    is_interrupted = true;
}

typedef struct {
    bool as_json;
    Transcript transcript;
    bool is_within_line;
} Output;

/* Returns whether anything more can be written. */
static bool print_token(Output *output, int32_t id, TextSpan bytes, bool is_last)
{
    char *complete = transcript_add(&output->transcript, bytes);
    char *text =
        memory_format("%s%s", complete, is_last ? transcript_finish(&output->transcript) : "");
    cli_clear_progress();
    if (output->as_json) {
        json_t *string = json_string(text);
        cli_print(&(Event){EVENT_TOKEN, .token = {id, string}});
        json_decref(string);
    } else if (*text) {
        fputs(text, stdout);
        output->is_within_line = text[strlen(text) - 1] != '\n';
    }
    free(complete);
    free(text);
    return fflush(stdout) == 0;
}

static void notice_silence(const Engine *engine, const Prompt *prompt)
{
    bool could_chat =
        prompt->end_of_turn == NO_TOKEN && chat_end_of_turn(engine->job->tokenizer) != NO_TOKEN;
    progress_notice(&engine->progress, "the model wrote nothing: its first token ends the text%s",
                    could_chat ? "; --chat puts the prompt as a user's turn" : "");
}

static bool print_tokens(Generator *generator, const Engine *engine, const Prompt *prompt,
                         Wishes wishes, Error *error)
{
    const Tokenizer *tokenizer = engine->job->tokenizer;
    Output output = {.as_json = wishes.as_json};
    bool drawn = true;
    for (int left = wishes.tokens; left > 0 && !is_interrupted; left--) {
        int32_t id = 0;
        drawn = generator_next(generator, tokenizer_vocabulary(tokenizer), &id, error);
        bool is_end = prompt_is_ended_by(prompt, id);
        if (drawn && is_end && left == wishes.tokens) {
            notice_silence(engine, prompt);
        }
        TextSpan bytes = is_end ? (TextSpan){0} : tokenizer_decode(tokenizer, id);
        if (!drawn || !print_token(&output, id, bytes, is_end || left == 1) || is_end) {
            break;
        }
    }
    if (output.is_within_line) {
        putchar('\n');
    }
    return drawn;
}

static bool continue_prompt(Engine *engine, const Prompt *prompt, Wishes wishes, Error *error)
{
    int64_t count = (int64_t)prompt->tokens.count;
    int window = generator_window(engine->job);
    if (count > window) {
        progress_notice(&engine->progress,
                        "the prompt has %s tokens, and the model sees only the last %s",
                        text_count(count).text, text_count(window).text);
    }
    Generator *generator = generator_open(engine, count + wishes.tokens, error);
    bool done = generator && generator_begin(generator, &prompt->tokens, wishes.sampling, error);

    /* The first Ctrl-C lets the line be ended, and a second waits for nothing. */
    sigaction(SIGINT,
              &(struct sigaction){.sa_handler = note_interruption, .sa_flags = SA_RESETHAND}, NULL);
    done = done && print_tokens(generator, engine, prompt, wishes, error);
    generator_close(generator);
    return done;
}

int command_generate(const Arguments *arguments)
{
    TrainedRequest request = {.run = arguments->words[0],
                              .checkpoint = arguments->options[OPTION_CHECKPOINT],
                              .weights = arguments->options[OPTION_WEIGHTS],
                              .flags = arguments->flags,
                              .progress = cli_progress()};
    Trained *trained = NEW(Trained);
    Wishes wishes;
    Prompt prompt = {0};
    Error error;
    bool done = read_wishes(arguments, &wishes, &error) &&
                trained_open_for_text(trained, &request, &error) &&
                prompt_encode(&prompt, trained->job.tokenizer,
                              text_or_empty(arguments->options[OPTION_PROMPT]),
                              arguments->options[OPTION_CHAT] != NULL, &error) &&
                continue_prompt(&trained->engine, &prompt, wishes, &error);
    cli_clear_progress();
    prompt_free(&prompt);
    trained_close(trained);
    free(trained);
    if (!done) {
        return cli_fail(&error);
    }
    return is_interrupted ? STATUS_SIGNAL + SIGINT : STATUS_DONE;
}

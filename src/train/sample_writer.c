#include "train/sample_writer.h"

#include "base/clock.h"
#include "generate/prompt.h"
#include "generate/transcript.h"

#include <string.h>

enum {
    MOST_TOKENS = 256,
    MOST_BYTES = 640,
    WINDOW_TOKENS = 512,
    WARM_UP_STEPS = 2, /* after which the time of a step is known */
    NO_STEP = -1,
};

#define TEMPERATURE 0.8
/* One that nobody has asked for ends early once it has both, so that the next comes sooner. */
#define ENOUGH_SECONDS 1.5
#define ENOUGH_TOKENS 24

#define HASTY_SECONDS 0.25
#define SHOWING_SECONDS 0.2 /* between the parts of a slow one */

typedef struct {
    double seconds;
    int least_tokens; /* with fewer, unless the model has ended it, the last sample is the better */
    bool yields;      /* to a command */
    bool is_awaited;
} Allotment;

static const Allotment awaited = {LONGEST_SAMPLE_SECONDS, .yields = true, .is_awaited = true};

typedef struct {
    Allotment allotment;
    double started;
    const char *prompt;
    Passage text;
    int tokens;
    bool is_whole;
    bool is_interrupted;
} Draft;

_Static_assert(MOST_BYTES < sizeof(Passage), "a sample must fit in its text");

void writer_init(SampleWriter *writer, Stepper *stepper, Inbox *inbox, double planning_seconds)
{
    *writer = (SampleWriter){.stepper = stepper,
                             .inbox = inbox,
                             .pace.least = planning_seconds,
                             .last = {.step = NO_STEP, .branch = stepper->branch}};
    TEXT_COPY(writer->last.prompt.text, stepper->engine.settings->sample_prompt);
}

static void close_generator(SampleWriter *writer)
{
    generator_close(writer->generator);
    writer->generator = NULL;
}

void writer_close(SampleWriter *writer)
{
    close_generator(writer);
    free(writer->suggested.text);
}

/* ---- One sample ---- */

static bool is_worth_showing(const Draft *draft)
{
    return draft->is_whole ||
           draft->tokens >= smaller(draft->allotment.least_tokens, ENOUGH_TOKENS);
}

static void show(const SampleWriter *writer, const Draft *draft)
{
    Transcript transcript = {0};
    char *prompt = transcript_add(&transcript, (TextSpan){draft->prompt, strlen(draft->prompt)});
    Event *event = event_new(EVENT_SAMPLE);
    event->sample = (SampleEvent){.step = writer->stepper->engine.position.steps,
                                  .prompt = json_string(prompt),
                                  .text = record_make_lines(draft->text.text),
                                  .is_chat = writer->suggested.is_chat,
                                  .is_cut = !draft->is_whole,
                                  .tokens = draft->tokens,
                                  .seconds = writer->pace.spent + clock_now() - draft->started};
    outbox_hand_over(writer->stepper->outbox, event);
    free(prompt);
}

static bool begin(SampleWriter *writer, const Prompt *prompt, Error *error)
{
    Engine *engine = &writer->stepper->engine;
    if (!writer->generator || writer->threads != engine->settings->threads) {
        close_generator(writer);
        writer->threads = engine->settings->threads;
        writer->generator = generator_open(engine, WINDOW_TOKENS, error);
    }
    /* The same draws each time, so that what changes is what the model has learned. */
    Sampling sampling = {TEMPERATURE, .top_p = 1, .seed = (uint32_t)engine->settings->seed};
    return writer->generator &&
           generator_begin(writer->generator, &prompt->tokens, sampling, error);
}

static void add_token(Draft *draft, Transcript *transcript, TextSpan bytes)
{
    char *piece = transcript_add(transcript, bytes);
    TEXT_APPEND(draft->text.text, "%s", piece);
    free(piece);
    draft->is_whole = ++draft->tokens == MOST_TOKENS || strlen(draft->text.text) >= MOST_BYTES;
}

/* `next_at` is when one more token would be ready. */
static bool must_break_off(const SampleWriter *writer, Draft *draft, double next_at)
{
    Command waiting;
    draft->is_interrupted = draft->allotment.yields && inbox_peek(writer->inbox, 0, &waiting);
    double seconds = next_at - draft->started;
    bool is_enough =
        !draft->allotment.is_awaited && seconds > ENOUGH_SECONDS && draft->tokens >= ENOUGH_TOKENS;
    return draft->is_interrupted || is_enough || seconds > draft->allotment.seconds;
}

static bool draw_tokens(SampleWriter *writer, const Prompt *prompt, Draft *draft, Error *error)
{
    const Tokenizer *tokenizer = writer->stepper->engine.job->dataset.text.tokenizer;
    Transcript transcript = {0};
    double shown_at = clock_now();
    double token_seconds = 0;
    for (;;) {
        int32_t id = 0;
        double before = clock_now();
        if (!generator_next(writer->generator, tokenizer_vocabulary(tokenizer), &id, error)) {
            return false;
        }
        double now = clock_now();
        if (draft->tokens == 0) {
            writer->pace.least = now - before; /* with the prompt's, so no guide to the next */
        } else {
            token_seconds = now - before;
        }
        if (prompt_is_ended_by(prompt, id)) {
            draft->is_whole = true;
        } else {
            add_token(draft, &transcript, tokenizer_decode(tokenizer, id));
        }
        if (draft->is_whole || must_break_off(writer, draft, now + token_seconds)) {
            return true;
        }
        if (now >= shown_at + SHOWING_SECONDS && is_worth_showing(draft)) {
            show(writer, draft);
            shown_at = now;
        }
    }
}

static bool fill(SampleWriter *writer, Draft *draft, Error *error)
{
    const Engine *engine = &writer->stepper->engine;
    const Dataset *dataset = &engine->job->dataset;
    if (!writer->suggested.text) {
        writer->suggested = sample_prompt_suggest(dataset);
    }
    const char *given = engine->settings->sample_prompt;
    draft->prompt = *given ? given : writer->suggested.text;

    Prompt prompt;
    bool filled = prompt_encode(&prompt, dataset->text.tokenizer, draft->prompt,
                                writer->suggested.is_chat, error) &&
                  begin(writer, &prompt, error) && draw_tokens(writer, &prompt, draft, error);
    prompt_free(&prompt);
    return filled;
}

/* Returns when it began. */
static double write_sample(SampleWriter *writer, Allotment allotment)
{
    Stepper *stepper = writer->stepper;
    Draft draft = {.allotment = allotment, .started = clock_now()};
    Error error;
    outbox_delay_progress(stepper->outbox);
    bool filled = fill(writer, &draft, &error);
    stepper_report_costs(stepper);

    WrittenSample *last = &writer->last;
    last->step = stepper->engine.position.steps;
    last->branch = stepper->branch;
    TEXT_COPY(last->prompt.text, stepper->engine.settings->sample_prompt);
    last->was_interrupted = draft.is_interrupted;
    last->has_failed = !filled;
    if (!filled) {
        close_generator(writer);
    }
    if (!filled && error.kind != ERROR_CANCELLED) {
        outbox_notice(stepper->outbox, "warning", "no sample: %s", error.text);
    } else if (filled && is_worth_showing(&draft)) {
        last->tokens = draft.tokens;
        show(writer, &draft);
    }
    return draft.started;
}

/* ---- When ---- */

static bool is_asked_for(const SampleWriter *writer)
{
    const Stepper *stepper = writer->stepper;
    return writer->last.branch != stepper->branch ||
           !text_equal(writer->last.prompt.text, stepper->engine.settings->sample_prompt);
}

static bool can_write(const SampleWriter *writer)
{
    const Stepper *stepper = writer->stepper;
    return stepper->engine.job->dataset.task.is_text && !stepper->diverged &&
           (!writer->last.has_failed || is_asked_for(writer));
}

static bool is_outdated(const SampleWriter *writer)
{
    return writer->last.step != writer->stepper->engine.position.steps ||
           writer->last.was_interrupted || is_asked_for(writer);
}

static double seconds_left(const Stepper *stepper)
{
    const Engine *engine = &stepper->engine;
    const Settings *settings = engine->settings;
    const Profiler *profiler = &stepper->sampler.profiler;
    double epoch_steps = engine->job->dataset.train.count / (double)engine_full_batch(engine);
    double steps =
        settings->steps > 0 ? (double)settings->steps : (double)settings->epochs * epoch_steps;
    return profiler->steps < WARM_UP_STEPS
               ? 0
               : steps * (1 - engine_share_done(engine)) * profiler_step_seconds(profiler);
}

static Allotment due_allotment(const SampleWriter *writer)
{
    const Stepper *stepper = writer->stepper;
    if (is_asked_for(writer)) {
        return awaited;
    }
    SamplePace pace = writer->pace;
    pace.due_at = writer->tries_again ? 0 : pace.due_at;
    return (Allotment){pace_allow(&pace, stepper->seconds, seconds_left(stepper)),
                       writer->last.tokens, .yields = true};
}

bool writer_is_due(const SampleWriter *writer)
{
    return can_write(writer) && due_allotment(writer).seconds > 0;
}

void writer_write_due(SampleWriter *writer)
{
    if (!writer_is_due(writer)) {
        return;
    }
    Engine *engine = &writer->stepper->engine;
    bool had_none = writer->last.step == NO_STEP || is_asked_for(writer);
    double started = write_sample(writer, due_allotment(writer));
    writer->tries_again = had_none && writer->last.was_interrupted;

    /* A larger arena undoes the step's program. That is this sample's cost, and any error is the
     * next step's to tell. */
    Error ignored;
    engine_activate(
        engine, engine_key(engine, PURPOSE_TRAIN, engine_full_batch(engine), PART_TRAIN), &ignored);
    pace_pay(&writer->pace, writer->stepper->seconds, clock_now() - started);
}

void writer_write_in_pause(SampleWriter *writer)
{
    if (can_write(writer) && is_outdated(writer)) {
        write_sample(writer, awaited);
        pace_pay(&writer->pace, writer->stepper->seconds, 0);
    }
}

void writer_write_last(SampleWriter *writer, bool is_in_haste)
{
    double seconds = pace_allow_last(&writer->pace, writer->stepper->seconds);
    bool is_too_slow = is_in_haste && writer->pace.least > HASTY_SECONDS;
    if (can_write(writer) && is_outdated(writer) && seconds > 0 && !is_too_slow) {
        write_sample(writer, (Allotment){is_in_haste ? fmin(seconds, HASTY_SECONDS) : seconds,
                                         is_asked_for(writer) ? 0 : writer->last.tokens,
                                         .yields = !is_in_haste});
    }
}

#include "generate/generator.h"

#include "generate/decoder.h"

#include <string.h>

/* Every position changes when a full window moves on, so the caches must be filled again. Keeping
 * only this share of it leaves room for many tokens before the next time. */
#define KEPT_SHARE 0.75

struct Generator {
    Decoder decoder;
    Sampling sampling;
    uint32_t draws;
    int32_t *window; /* with room for one more than the decoder takes */
    int count;
    TokenChance *chances; /* one for each logit */
};

/* A published model says how far it was trained. Any other knows only its run's context. */
int generator_window(const Job *job)
{
    return yaml_get(job->document.root, "longest_context") ? job_longest_context(job)
                                                           : task_context(&job->model.task);
}

Generator *generator_open(Engine *engine, int64_t tokens, Error *error)
{
    Generator *generator = NEW(Generator);
    int window = (int)clamped(tokens, 1, generator_window(engine->job));
    if (!decoder_open(&generator->decoder, engine, window, error)) {
        generator_close(generator);
        return NULL;
    }
    generator->window = memory_new((size_t)window + 1, sizeof *generator->window);
    generator->chances =
        memory_new((size_t)model_output(&engine->job->model).channels, sizeof(TokenChance));
    return generator;
}

void generator_close(Generator *generator)
{
    if (generator) {
        decoder_close(&generator->decoder);
        free(generator->window);
        free(generator->chances);
        free(generator);
    }
}

static void keep_latest(Generator *generator, const int32_t *ids, size_t count, int most)
{
    generator->count = (int)smaller((int64_t)count, most);
    memmove(generator->window, ids + count - generator->count,
            (size_t)generator->count * sizeof *ids);
}

bool generator_begin(Generator *generator, const Tokens *prompt, Sampling sampling, Error *error)
{
    generator->sampling = sampling;
    generator->draws = 0;
    keep_latest(generator, prompt->ids, prompt->count, generator->decoder.window);
    return decoder_restart(&generator->decoder, error);
}

static bool make_room(Generator *generator, Error *error)
{
    Decoder *decoder = &generator->decoder;
    if (generator->count <= decoder->window) {
        return true;
    }
    int kept = decoder->has_caches ? (int)ceil(KEPT_SHARE * decoder->window) : decoder->window;
    keep_latest(generator, generator->window, (size_t)generator->count, kept);
    return decoder_restart(decoder, error);
}

bool generator_next(Generator *generator, int32_t vocabulary, int32_t *id, Error *error)
{
    Decoder *decoder = &generator->decoder;
    const float *logits = make_room(generator, error)
                              ? decoder_logits(decoder, generator->window, generator->count, error)
                              : NULL;
    if (!logits) {
        return false;
    }
    int32_t count =
        (int32_t)smaller(vocabulary, model_output(&decoder->engine->job->model).channels);
    *id = sampling_draw(generator->sampling, generator->draws++, logits, count, generator->chances);
    if (*id < 0) {
        return error_input(error, "the model's outputs are not finite, so it cannot write; its "
                                  "weights may have diverged");
    }
    generator->window[generator->count++] = *id;
    return true;
}

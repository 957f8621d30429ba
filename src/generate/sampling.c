/* Top-k and top-p take the likeliest tokens from a heap, which is made in linear time. Only the
 * tokens that they keep are ever put in order. */
#include "generate/sampling.h"

#include "base/random.h"

typedef struct {
    TokenChance *items;
    int32_t count;
    double weight; /* of them all */
} Chances;

static int32_t likeliest(const float *logits, int32_t count)
{
    int32_t best = 0;
    float top = logits[0];
    for (int32_t id = 0; id < count; id++) {
        if (isnan(logits[id])) {
            return -1;
        }
        if (logits[id] > top) {
            best = id;
            top = logits[id];
        }
    }
    return isfinite(top) ? best : -1;
}

static bool comes_before(TokenChance a, TokenChance b)
{
    return a.weight > b.weight || (a.weight == b.weight && a.id < b.id);
}

static void sift_down(TokenChance *heap, int32_t count, int32_t place)
{
    TokenChance moved = heap[place];
    for (int32_t child = 2 * place + 1; child < count; child = 2 * place + 1) {
        child += child + 1 < count && comes_before(heap[child + 1], heap[child]);
        if (!comes_before(heap[child], moved)) {
            break;
        }
        heap[place] = heap[child];
        place = child;
    }
    heap[place] = moved;
}

/* The likeliest, until there are `most` or they have `enough` weight; at least one. They gather at
 * the end of the list. */
static Chances keep_likeliest(Chances all, int32_t most, double enough)
{
    for (int32_t place = all.count / 2 - 1; place >= 0; place--) {
        sift_down(all.items, all.count, place);
    }
    Chances kept = {all.items + all.count, 0, 0};
    do {
        TokenChance top = all.items[0];
        all.items[0] = all.items[--all.count];
        sift_down(all.items, all.count, 0);
        *--kept.items = top;
        kept.count++;
        kept.weight += top.weight;
    } while (all.count > 0 && kept.count < most && kept.weight < enough);
    return kept;
}

int32_t sampling_draw(Sampling sampling, uint32_t draw, const float *logits, int32_t count,
                      TokenChance *room)
{
    int32_t best = likeliest(logits, count);
    if (best < 0 || sampling.temperature == 0) {
        return best;
    }
    Chances chances = {room, count, 0};
    for (int32_t id = 0; id < count; id++) {
        room[id] =
            (TokenChance){expf((float)((logits[id] - logits[best]) / sampling.temperature)), id};
        chances.weight += room[id].weight;
    }
    if (sampling.top_k > 0 && sampling.top_k < count) {
        chances = keep_likeliest(chances, sampling.top_k, INFINITY);
    }
    if (sampling.top_p < 1) {
        chances = keep_likeliest(chances, count, sampling.top_p * chances.weight);
    }

    uint32_t key = random_key(sampling.seed, STREAM_TOKENS, 0);
    double left = random_uniform(key, draw) * chances.weight;
    for (int32_t i = 0; i < chances.count; i++) {
        left -= chances.items[i].weight;
        if (left < 0) {
            return chances.items[i].id;
        }
    }
    return best;
}

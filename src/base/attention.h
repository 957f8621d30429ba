/* One attention node's sizes and addresses, as its reference and both back ends read them. */
#ifndef BASE_ATTENTION_H
#define BASE_ATTENTION_H

#include "base/step.h"

/* The places of its operands. */
enum {
    ATTENTION_QUERY,
    ATTENTION_KEY,
    ATTENTION_VALUE,
    ATTENTION_PARTS,
    ATTENTION_MASK = ATTENTION_PARTS,
    ATTENTION_CACHE, /* only in generation */
};

/* Where a score finds its element of the mask. Elements are counted through one sample in the
 * order of memory, leaving out any padding of its rows. A stride of 0 repeats an element. */
typedef struct {
    int32_t offset;
    int32_t group;
    int32_t head;
    int32_t query;
    int32_t key;
} MaskAccess;

typedef struct {
    int groups;                   /* G, in each sample */
    int queries;                  /* T, in each group */
    int keys;                     /* S, in each group */
    int heads;                    /* H */
    int kv_heads;                 /* each serves H / kv_heads consecutive heads */
    int key_width;                /* D, of one head's query or key */
    int value_width;              /* Dv */
    int offsets[ATTENTION_PARTS]; /* the first channel of each, in its operand's rows */
    float scale;
    bool causal; /* query t sees keys 0 to t */
    MaskAccess mask;
} Attention;

/* A plane is one head's T by S scores. Planes are counted by sample, then group, then head. */
typedef struct {
    int64_t sample;
    int group;
    int head;
} Plane;

PORTABLE Plane attention_plane(const Attention *attention, int64_t index)
{
    Plane plane;
    plane.head = (int)(index % attention->heads);
    plane.group = (int)(index / attention->heads % attention->groups);
    plane.sample = index / attention->heads / attention->groups;
    return plane;
}

PORTABLE int64_t attention_planes(const Attention *attention, int64_t samples)
{
    return samples * attention->groups * attention->heads;
}

/* How many heads share one head of keys and values. */
PORTABLE int attention_sharers(const Attention *attention)
{
    return attention->heads / attention->kv_heads;
}

/* These three give a part's rows in each group, its heads, and each head's channels. */
PORTABLE int attention_rows(const Attention *attention, int part)
{
    return part == ATTENTION_QUERY ? attention->queries : attention->keys;
}

PORTABLE int attention_heads(const Attention *attention, int part)
{
    return part == ATTENTION_QUERY ? attention->heads : attention->kv_heads;
}

PORTABLE int attention_width(const Attention *attention, int part)
{
    return part == ATTENTION_VALUE ? attention->value_width : attention->key_width;
}

/* The channels of its operand that a part covers. */
PORTABLE Range attention_channels(const Attention *attention, int part)
{
    Range channels;
    channels.begin = attention->offsets[part];
    channels.end = channels.begin +
                   (int64_t)attention_heads(attention, part) * attention_width(attention, part);
    return channels;
}

/* Where a plane's part starts in its operand, whose rows are `stride` apart. */
PORTABLE int64_t attention_start(const Attention *attention, int part, Plane plane, int64_t stride)
{
    int64_t row =
        (plane.sample * attention->groups + plane.group) * attention_rows(attention, part);
    int64_t head = part == ATTENTION_QUERY ? plane.head : plane.head / attention_sharers(attention);
    return row * stride + attention->offsets[part] + head * attention_width(attention, part);
}

/* The same for its output. */
PORTABLE int64_t attention_output_start(const Attention *attention, Plane plane, int64_t stride)
{
    int64_t row = (plane.sample * attention->groups + plane.group) * attention->queries;
    return row * stride + (int64_t)plane.head * attention->value_width;
}

/* The element of one sample's mask for a plane's first query and key. */
PORTABLE int64_t attention_mask_start(const Attention *attention, Plane plane)
{
    return attention->mask.offset + (int64_t)plane.group * attention->mask.group +
           (int64_t)plane.head * attention->mask.head;
}

/* A cache is fp32 (kv_heads, rows, D + Dv): each token's key, and then its value. */
PORTABLE int attention_cache_width(const Attention *attention)
{
    return attention->key_width + attention->value_width;
}

/* Where a head of keys or of values starts in a cache of so many rows. */
PORTABLE int64_t attention_cache_start(const Attention *attention, int part, int kv_head, int rows)
{
    return (int64_t)kv_head * rows * attention_cache_width(attention) +
           (part == ATTENTION_VALUE ? attention->key_width : 0);
}

/* Each plane of the batch has a dropout mask of its own, whose elements are t * S + s. The
 * elements of `whole` are the planes. */
PORTABLE DropoutMask attention_dropout(DropoutMask whole, int64_t plane)
{
    whole.key = random_bits(whole.key, whole.first + (uint32_t)plane);
    whole.first = 0;
    return whole;
}

#endif

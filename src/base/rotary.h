/* Rotary positions, as the op's reference and both back ends read them. */
#ifndef BASE_ROTARY_H
#define BASE_ROTARY_H

enum {
    MAX_ROTARY_PAIRS = 256 /* in one head */
};

typedef struct {
    int heads;
    float theta;
    float factor; /* by which frequencies are divided; 1 for no scaling */

    /* Llama 3 divides only those that turn fewer than `low_turns` times within the original length.
     * It keeps those that turn more than `high_turns` times, and blends the ones between. */
    int original_length; /* 0 to divide them all */
    float low_turns;
    float high_turns;
} Rotary;

/* Channels i and i + pairs of each head turn by the token's position times of_pair[i]. */
typedef struct {
    int pairs;
    float of_pair[MAX_ROTARY_PAIRS];
} Frequencies;

#endif

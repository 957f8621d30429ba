/* The settings that a search varies, and drawing candidates from them. */
#ifndef SEARCH_SPACE_H
#define SEARCH_SPACE_H

#include "engine/settings.h"
#include "run/board.h"

typedef enum {
    SCALE_LIST,
    SCALE_LINEAR,
    SCALE_LOG,
    SCALE_NEAR_ONE, /* the logarithm of the distance from 1, as suits a momentum */
} SearchScale;

typedef struct {
    const Setting *setting;
    SearchScale scale;
    json_t *values; /* of a list */
    double low;
    double high;
} SearchDimension;

/* It is empty when zeroed. */
typedef struct {
    SearchDimension dimensions[SETTING_COUNT];
    int count;
} Space;

/* Each of `tries` is KEY=A,B,C or KEY=LOW..HIGH, and none may name a setting given in `flags`.
 * space_free() is due even when this fails. */
bool space_parse(Space *space, TextList tries, const Settings *flags, Error *error);
void space_free(Space *space);

bool setting_can_be_searched(const Setting *setting);

/* Whether candidates may read the same samples in different ways. */
bool space_changes_inputs(const Space *space);

/* How many candidates there are to try; infinite if any setting has a range. */
double space_size(const Space *space);

/* An object with a value for each dimension. The first is unlike every candidate on the board, and
 * depends on nothing else but the seed; it is NULL when all have been tried. */
json_t *space_draw(const Space *space, uint32_t seed, const Board *board);
json_t *space_values_of(const Space *space, const Settings *settings);

/* Sets those of such an object. */
bool space_apply(json_t *values, Settings *settings, Error *error);

#endif

#include "data/deal.h"

#include "data/dataset.h"

enum {
    VALUE_STRATA = 10,
    TRAINING_SIDE = 0, /* of a single split */
    VALIDATION_SIDE = 1,
};

/* A group, or a sample by itself. */
typedef struct {
    double stratum;
    uint32_t number;
    uint32_t turn; /* in the shuffled order */
    uint32_t size;
} Unit;

typedef struct {
    int count;
    int empty;
    double shares[MAX_FOLDS];
    double sizes[MAX_FOLDS];
    double dealt;
} Sides;

static uint32_t unit_of(const Deal *deal, uint32_t sample)
{
    return deal->groups ? deal->groups[sample] : sample;
}

static uint32_t count_units(const Deal *deal)
{
    uint32_t count = 0;
    for (uint32_t sample = 0; sample < deal->count; sample++) {
        count = (uint32_t)larger(count, unit_of(deal, sample) + 1);
    }
    return count;
}

static void describe_units(const Deal *deal, Unit *units, uint32_t count)
{
    Permutation shuffle = permutation_make(count, deal->key);
    for (uint32_t sample = 0; sample < deal->count; sample++) {
        Unit *unit = &units[unit_of(deal, sample)];
        double target = deal->targets ? deal->targets[sample * deal->target_stride] : 0;
        if (unit->size++ == 0) {
            uint32_t number = unit_of(deal, sample);
            *unit = (Unit){target, number, permutation_at(shuffle, number), 1};
        } else if (!deal->are_classes) {
            unit->stratum += (target - unit->stratum) / unit->size;
        }
    }
}

static int by_stratum_and_turn(const void *a, const void *b)
{
    const Unit *first = a;
    const Unit *second = b;
    if (first->stratum != second->stratum) {
        return first->stratum < second->stratum ? -1 : 1;
    }
    return (first->turn > second->turn) - (first->turn < second->turn);
}

static void sort_units(const Deal *deal, Unit *units, uint32_t count)
{
    qsort(units, count, sizeof *units, by_stratum_and_turn);
    if (deal->targets && !deal->are_classes) {
        for (uint32_t rank = 0; rank < count; rank++) {
            units[rank].stratum = floor((double)rank * VALUE_STRATA / count);
        }
        qsort(units, count, sizeof *units, by_stratum_and_turn);
    }
}

static Sides sides_of(const Deal *deal)
{
    if (deal->folds == 0) {
        return (Sides){2, 2, .shares = {1 - deal->validation_share, deal->validation_share}};
    }
    Sides sides = {.count = deal->folds, .empty = deal->folds};
    for (int side = 0; side < sides.count; side++) {
        sides.shares[side] = 1.0 / deal->folds;
    }
    return sides;
}

/* The last units go to any sides that are still empty. */
static int neediest_side(const Sides *sides, const Unit *unit, uint32_t units_left)
{
    bool must_be_empty = units_left <= (uint32_t)sides->empty;
    int neediest = 0;
    double greatest_need = -INFINITY;
    for (int side = 0; side < sides->count; side++) {
        double need = sides->shares[side] * (sides->dealt + unit->size) - sides->sizes[side];
        if (need > greatest_need && !(must_be_empty && sides->sizes[side] > 0)) {
            neediest = side;
            greatest_need = need;
        }
    }
    return neediest;
}

/* Gives each unit's side, by its number. In a single split, every class has a unit that trains. */
static void deal_units(const Deal *deal, const Unit *units, uint32_t count, uint8_t *sides_of_units)
{
    Sides sides = sides_of(deal);
    for (uint32_t i = 0; i < count; i++) {
        const Unit *unit = &units[i];
        bool opens_class = deal->are_classes && (i == 0 || unit->stratum != units[i - 1].stratum);
        bool must_train = opens_class && deal->folds == 0 && count - i > (uint32_t)sides.empty;
        int side = must_train ? TRAINING_SIDE : neediest_side(&sides, unit, count - i);
        sides.empty -= sides.sizes[side] == 0;
        sides.sizes[side] += unit->size;
        sides.dealt += unit->size;
        sides_of_units[unit->number] = (uint8_t)side;
    }
}

static bool choose_sides(const Deal *deal, uint32_t count, uint8_t *sides_of_units, Error *error)
{
    if (!deal->shuffles && !deal->groups && !deal->targets) {
        for (uint32_t sample = 0; sample < count; sample++) {
            sides_of_units[sample] = (uint8_t)((int64_t)sample * deal->folds / count);
        }
        return true;
    }
    Block units;
    if (!block_allocate(&units, count * sizeof(Unit), "the split", error)) {
        return false;
    }
    describe_units(deal, units.data, count);
    sort_units(deal, units.data, count);
    deal_units(deal, units.data, count, sides_of_units);
    block_free(&units);
    return true;
}

/* Lists the samples that validate, or those that do not. Returns how many. */
static uint32_t list_samples(const Deal *deal, const uint8_t *sides_of_units, bool validate,
                             uint32_t *order)
{
    int validating_side = deal->folds > 0 ? deal->fold : VALIDATION_SIDE;
    uint32_t listed = 0;
    for (uint32_t sample = 0; sample < deal->count; sample++) {
        if ((sides_of_units[unit_of(deal, sample)] == validating_side) == validate) {
            order[listed++] = sample;
        }
    }
    return listed;
}

bool deal_samples(const Deal *deal, uint32_t *order, uint32_t *trained, Error *error)
{
    uint32_t count = count_units(deal);
    int sides = sides_of(deal).count;
    if (count < (uint32_t)sides) {
        return error_input(error, "this split needs %d groups, and the --group column has only %u",
                           sides, count);
    }
    uint8_t *sides_of_units = memory_new(count, 1);
    bool chosen = choose_sides(deal, count, sides_of_units, error);
    if (chosen) {
        *trained = list_samples(deal, sides_of_units, false, order);
        list_samples(deal, sides_of_units, true, order + *trained);
    }
    free(sides_of_units);
    return chosen;
}

/* Which layers of a profile, and which lines of the model's source, take the most time.
 *
 * Each list owns its rows. It is freed by slowest_free(), or with the event that it is put into. */
#ifndef DIAGNOSE_SLOWEST_H
#define DIAGNOSE_SLOWEST_H

#include "events/event.h"

/* The layers of one line and one type, summed, in the order of each line's first layer. A sum is
 * named by what its layers' names have in common, as in "blocks.*.conv1". */
LayerProfileList profile_by_line(const ProfileEvent *profile);

/* At most `most` rows, the slowest first, each with its share of the step. */
LayerProfileList slowest_layers(const ProfileEvent *profile, int most);
LayerProfileList slowest_lines(const ProfileEvent *profile, int most);

void slowest_free(LayerProfileList *list);

#endif

/* Making a candidate the run in the search's own folder. */
#ifndef SEARCH_ADOPTION_H
#define SEARCH_ADOPTION_H

#include "run/folder.h"

/* The candidate's folder is gone afterwards. If this is cut short, calling it again completes it;
 * and once it is complete, that does nothing. */
bool adopt_candidate(const RunFolder *folder, const char *candidate, Error *error);

#endif

/* Whether a run's dataset, read again, still has the validation samples that the run had. */
#ifndef RUN_OWN_SPLIT_H
#define RUN_OWN_SPLIT_H

#include "run/trained.h"

/* Why it may not; "" if it has. `checksum` is a ScoreBasis's, of those that it has now. */
Phrase why_split_differs(const Trained *trained, OptionalInteger checksum);

#endif

/* What a batch's loss and metric are means over. Ignored labels and class weights make that depend
 * on the whole batch, which a tile cannot know by itself, so it is found before the step. */
#ifndef BACKEND_CPU_LOSS_TERMS_H
#define BACKEND_CPU_LOSS_TERMS_H

#include "backend/cpu/step.h"

typedef struct {
    double weight;       /* of the loss; never 0 */
    double metric_terms; /* never 0 */
    double counted;      /* the share of the targets that are not ignored */
} LossTerms;

LossTerms loss_terms(const Step *step);

/* From the samples on the host, whichever device takes the step. */
LossTerms loss_terms_of_batch(const Workload *workload, ProgramKey key, const StepInputs *inputs);
bool loss_terms_depend_on_labels(const Workload *workload);

#endif

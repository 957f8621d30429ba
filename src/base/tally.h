/* A tally: counts of right and wrong predictions over every sample, pixel or position of an
 * evaluation.
 *
 * It is one flat array, which host and device index alike. Its classes are all that the model can
 * predict, which may be more than the dataset has. */
#ifndef BASE_TALLY_H
#define BASE_TALLY_H

#include "base/numbers.h"

enum {
    MAX_CONFUSION_CLASSES = 32,
    MAX_TALLY_PLACES = 3, /* that one prediction adds to */
};

typedef unsigned long long TallyCount; /* as CUDA's atomicAdd takes it */

typedef enum {
    TALLY_FOUND,    /* labelled and predicted */
    TALLY_MISSED,   /* labelled, and predicted as another */
    TALLY_INVENTED, /* predicted, and labelled as another */
    TALLY_OUTCOMES,
} TallyOutcome;

/* Only mistakes are counted here, among the first MAX_CONFUSION_CLASSES classes. */
PORTABLE int tally_confusion(int label, int predicted)
{
    return label * MAX_CONFUSION_CLASSES + predicted;
}

PORTABLE int tally_place(int class_number, TallyOutcome outcome)
{
    return MAX_CONFUSION_CLASSES * MAX_CONFUSION_CLASSES + class_number * TALLY_OUTCOMES +
           (int)outcome;
}

PORTABLE size_t tally_bytes(int classes)
{
    return classes > 0 ? (size_t)tally_place(classes, TALLY_FOUND) * sizeof(TallyCount) : 0;
}

/* Where one prediction counts. Returns in how many places. */
PORTABLE int tally_places(int label, int predicted, int places[MAX_TALLY_PLACES])
{
    places[0] = tally_place(label, label == predicted ? TALLY_FOUND : TALLY_MISSED);
    places[1] = tally_place(predicted, TALLY_INVENTED);
    places[2] = tally_confusion(label, predicted);
    if (label == predicted) {
        return 1;
    }
    return label < MAX_CONFUSION_CLASSES && predicted < MAX_CONFUSION_CLASSES ? 3 : 2;
}

/* Intersection over union; NaN for a class that is neither labelled nor predicted. */
static inline double tally_iou(const TallyCount *tally, int class_number)
{
    TallyCount found = tally[tally_place(class_number, TALLY_FOUND)];
    TallyCount either = found + tally[tally_place(class_number, TALLY_MISSED)] +
                        tally[tally_place(class_number, TALLY_INVENTED)];
    return either > 0 ? (double)found / (double)either : (double)NAN;
}

/* The mean over the classes that are labelled or predicted: scikit-learn's macro jaccard_score. */
static inline double tally_mean_iou(const TallyCount *tally, int classes)
{
    double sum = 0;
    int occurring = 0;
    for (int i = 0; i < classes; i++) {
        double iou = tally_iou(tally, i);
        sum += iou >= 0 ? iou : 0;
        occurring += iou >= 0;
    }
    return occurring > 0 ? sum / occurring : 0;
}

#endif

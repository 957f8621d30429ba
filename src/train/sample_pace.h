/* When a language model's sample may be written, and for how long, so that all of them together
 * take under 2% of a run's time. Each is paid for by the training that follows it, so the first
 * need not wait.
 *
 * Its clock, `trained`, is the seconds that have gone on steps. It starts zeroed but for `least`.
 */
#ifndef TRAIN_SAMPLE_PACE_H
#define TRAIN_SAMPLE_PACE_H

#define LONGEST_SAMPLE_SECONDS 6.0

typedef struct {
    double least; /* the seconds that it takes to get to a first token */
    double spent;
    double due_at;
} SamplePace;

/* The seconds that a sample may take now, with so many `left` to train; 0 for no sample. */
double pace_allow(const SamplePace *pace, double trained, double left);

/* The same for the run's last sample, which has what the others left. */
double pace_allow_last(const SamplePace *pace, double trained);

void pace_pay(SamplePace *pace, double trained, double seconds);

#endif

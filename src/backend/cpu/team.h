/* How many threads a program's work is worth. */
#ifndef BACKEND_CPU_TEAM_H
#define BACKEND_CPU_TEAM_H

#include "program/program.h"

/* Up to this many threads, a copy of a gradient for each costs little, and a sample for each is
 * nearly always there. */
enum {
    SMALL_TEAM = 2
};

int team_for_program(const Program *program);

/* All of the program's, or one: teams of other sizes would make OpenMP end and start threads in
 * every step. */
int team_for_region(const Program *program, const Region *region);

/* Whether whole samples keep the program's threads about equally busy. One sample never does. */
bool team_divides_batch(const Program *program);

/* Whether the team is so large that its threads should take rows, where they can, and not samples.
 */
bool team_needs_rows(const Program *program);

#endif

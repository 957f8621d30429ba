/* How many threads a program's work is worth. */
#ifndef BACKEND_CPU_TEAM_H
#define BACKEND_CPU_TEAM_H

#include "program/program.h"

int team_for_program(const Program *program);

/* All of the program's, or one: teams of other sizes would make OpenMP end and start threads in
 * every step. */
int team_for_region(const Program *program, const Region *region);

/* Whether whole samples keep the program's threads about equally busy. One sample never does. */
bool team_divides_batch(const Program *program);

#endif

/* Stepping down from an engine that fails. For the preparer's own files. */
#ifndef PREPARE_LADDER_H
#define PREPARE_LADDER_H

#include "prepare/preparer.h"

/* These two step around engines that refuse. The first releases any earlier plan. */
bool ladder_plan(Preparer *preparer, PreparedProgram *prepared, ProgramKey key, Error *error);
bool ladder_activate(Preparer *preparer, PreparedProgram *prepared, bool graph, Error *error);

/* Bars an engine from a problem for the rest of this run. False if there is no rung below it. */
bool ladder_bar(Preparer *preparer, const Ruling *fault);

/* Bars an engine from all problems in later runs; and takes up the bars of earlier runs. */
void ladder_remember_fault(Preparer *preparer, const Ruling *fault);
void ladder_recall_faults(Preparer *preparer);

/* An engine's name; or how the node runs, if there is no other way left. */
static inline const char *ladder_rung_name(const NodeReport *report)
{
    return *report->engine ? report->engine : report->algorithm;
}

/* Says, once in a run, that a program does without such an engine. */
void ladder_tell_of_faults(Preparer *preparer, const Program *program);

/* After a failure that cost us the device: bars the engine to blame for later runs, and says so. */
void ladder_note_loss(Preparer *preparer, Error *error);

#endif

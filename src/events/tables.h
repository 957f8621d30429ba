/* The schemas that the families' tables give to each other and to kinds.c. A table lists fields in
 * the order that they are written. Names are released, so they never change. */
#ifndef EVENTS_TABLES_H
#define EVENTS_TABLES_H

#include "events/event.h"

/* history_table.c */
extern const Schema start_schema;
extern const Schema step_schema;
extern const Schema validation_schema;
extern const Schema edit_schema;
extern const Schema checkpoint_schema;
extern const Schema resume_schema;
extern const Schema rewind_schema;
extern const Schema notice_schema;
extern const Schema end_schema;

/* view_table.c */
extern const Schema tuned_schema;
extern const Schema verified_schema;
extern const Schema memory_schema;
extern const Schema graph_schema;
extern const Schema gpu_schema;
extern const Schema ranks_schema;
extern const Schema diverged_schema;
extern const Schema layer_summary_schema;
extern const Schema layers_schema;
extern const Schema class_score_schema;
extern const Schema label_score_schema;
extern const Schema target_score_schema;
extern const Schema evaluation_schema;
extern const Schema sample_schema;
extern const Schema ceilings_schema;
extern const Schema advice_schema;
extern const Schema trial_schema;
extern const Schema doctor_schema;
extern const Schema batch_sweep_schema;
extern const Schema lr_sweep_schema;

/* passing_table.c */
extern const Schema progress_schema;
extern const Schema trace_schema;
extern const Schema hello_schema;
extern const Schema reply_schema;
extern const Schema gpus_schema;
extern const Schema found_schema;
extern const Schema outline_schema;

/* result_table.c */
extern const Schema eval_schema;
extern const Schema token_schema;
extern const Schema selftest_schema;
extern const Schema run_schema;
extern const Schema compare_schema;
extern const Schema listed_model_schema;
extern const Schema listed_dataset_schema;
extern const Schema shown_model_schema;
extern const Schema shown_dataset_schema;

#endif

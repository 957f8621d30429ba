#ifndef TESTS_EXPORT_CASES_H
#define TESTS_EXPORT_CASES_H

#include "graph/model.h"

/* Ends the program unless `succeeded`. */
void require(bool succeeded, const char *subject, const Error *error);

/* With random weights and inputs. */
void write_case(const char *name, const Model *model);

/* Every activation, every reduction, and maps with random strides. */
void write_single_nodes(void);

#endif

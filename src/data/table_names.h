/* What can be told of a table without loading it. */
#ifndef DATA_TABLE_NAMES_H
#define DATA_TABLE_NAMES_H

#include "data/dataset.h"

/* By its name. A .txt file is as likely to be text. */
bool table_is_likely(const char *path);

/* A list of its columns' names, from its first rows; NULL if those are not a table's. */
json_t *table_peek_names(const char *path, const DataOptions *options);

#endif

/* Tells the user's models from their datasets. */
#ifndef UI_FILE_KINDS_H
#define UI_FILE_KINDS_H

#include "base/yaml.h"
#include "ui/subprocess.h"

typedef enum {
    FILE_OTHER,
    FILE_MODEL,
    FILE_DATASET,
} FileKind;

/* "" if it has none. */
const char *file_kind_description(const YamlDocument *document);

/* Of a path or a repository that the user has named. What is no model is taken for a dataset, so
 * only a YAML file can be FILE_OTHER, with an error. */
FileKind file_kind_of_named(const char *path, Phrase *description, Error *error);

/* A subprocess's work: a `found` event for each model and dataset in the current folder. */
void file_kinds_list(Channel *answers, const void *context);

#endif

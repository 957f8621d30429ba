/* Downloads a public dataset into $XDG_DATA_HOME/nntui, where it appears whole or not at all. */
#ifndef DATA_FETCH_H
#define DATA_FETCH_H

#include "base/file.h"
#include "base/progress.h"

/* `name` is a built-in dataset, or a dataset YAML with `download`. `mirror` may be NULL. curl does
 * the transfer, with its usual proxy settings and its own progress bar. */
bool fetch_dataset(const char *name, const char *mirror, const Progress *progress, Path *folder,
                   Error *error);

#endif

/* The files that make up one part of a dataset of text. */
#ifndef DATA_TEXT_FILES_H
#define DATA_TEXT_FILES_H

#include "base/digest.h"
#include "data/loader.h"

typedef enum {
    TEXT_RUNNING,
    TEXT_DOCUMENTS, /* as JSON */
    TEXT_KINDS,
    NOT_TEXT = TEXT_KINDS,
} TextKind;

typedef struct {
    char *path;
    int64_t bytes;
} TextSource;

typedef struct {
    const char *path; /* of the one file, or of their folder */
    TextKind kind;
    TextSource *items; /* at least one */
    int count;
    int64_t bytes;
    Digest identity; /* of their names, sizes and times */
} TextFiles;

/* By its name alone. */
TextKind text_kind_of(const char *path);

/* Whether a file is JSON lines, or a folder at a glance holds mostly those or .txt. */
bool text_is_evident(const char *path);

/* A folder's files come at any depth, in the order of their names' bytes, and are all of one kind.
 * There is a notice of those left out. The list is to be freed even if this fails. */
bool text_files_list(Loader *loader, Part part, TextFiles *files);
void text_files_free(TextFiles *files);

#endif

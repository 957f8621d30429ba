/* The events that pass between a program's threads and processes, and that nothing stores. */
#ifndef EVENTS_PASSING_EVENTS_H
#define EVENTS_PASSING_EVENTS_H

#include "base/schema.h"

/* Slow work, while it lasts. */
typedef struct {
    const char *activity;
    double share;
} ProgressEvent;

typedef struct {
    json_t *trace; /* in Chrome's format */
} TraceEvent;

/* ---- The control socket ---- */

/* What a client sends. It is the one message that is no event. */
typedef struct {
    const char *command;
    const char *key; /* these two for "set" */
    json_t *value;   /* a string, so that a prompt keeps its line breaks */
} Request;

/* The answer to "watch". */
typedef struct {
    const char *run_dir;
    int64_t log_bytes; /* that the client must read for itself */
    bool has_no_terminal;
} HelloEvent;

/* The answer to any other command. */
typedef struct {
    OptionalInteger request; /* the client's number, if the trainer answers */
    bool ok;
    const char *text;
    bool ends_run;
} ReplyEvent;

/* ---- What the setup view learns ---- */

typedef struct {
    TextList names;
    const char *why_none;
} GpusEvent;

/* A model or a dataset in the current folder. */
typedef struct {
    bool is_model;
    json_t *name; /* a string that keeps any control characters, so that it still names the file */
    const char *description;
} FoundEvent;

/* What can be said of a run before it starts. */
typedef struct {
    json_t *settings; /* the model's, under the flags; NULL if it cannot be opened */
    json_t *columns;  /* a table's names, even if it has a problem; else NULL */

    /* What would mend the problem, or do better: a setting and a built-in model. Each may be "". */
    const char *remedy_key;
    const char *remedy_value;
    const char *suited_model;

    const char *problem; /* "" if there is none; otherwise only the next two and `report` follow */
    const char *reason;  /* the problem in brief */
    bool not_fetched;

    const char *input;
    const char *target;
    json_t *target_names; /* a table's columns that are predicted; else NULL */
    int64_t classes;
    int64_t context; /* 0 unless the data is text */
    int64_t train_samples;
    int64_t val_samples;
    int64_t params;
    double flops;
    double memory_bytes;
    TextList report; /* how the data was read; or the further lines of the problem */

    /* For the asker to say what this answers. */
    int64_t model;
    int64_t dataset;
    int64_t question;
} OutlineEvent;

#endif

/* Conveniences over Jansson for the JSON objects that nntui reads and writes. */
#ifndef BASE_RECORD_H
#define BASE_RECORD_H

#include "base/error.h"

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

/* A new object whose "event" is `event`. */
json_t *record_new(const char *event);

json_t *record_make_number(double value);    /* null when not finite */
json_t *record_make_text(const char *text);  /* without control characters */
json_t *record_make_lines(const char *text); /* likewise, but for line breaks and tabs */

void record_set_number(json_t *record, const char *key, double value);
void record_set_integer(json_t *record, const char *key, int64_t value);
void record_set_text(json_t *record, const char *key, const char *text);
void record_set_flag(json_t *record, const char *key, bool value);

/* A missing or mistyped field reads as NaN, 0, "" or false. */
double record_number(const json_t *record, const char *key);
int64_t record_integer(const json_t *record, const char *key);
const char *record_text(const json_t *record, const char *key);
bool record_flag(const json_t *record, const char *key);
bool record_is(const json_t *record, const char *event);

/* One line, without its line break, to be freed. Numbers keep 15 digits, or 9 in a step. */
char *record_line(const json_t *record);
void record_print(const json_t *record, FILE *stream);

/* Whole files. Numbers keep what a double holds. */
json_t *record_load(const char *path, Error *error);
bool record_save(const json_t *record, const char *path, Error *error);

#endif

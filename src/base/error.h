/* Errors are returned, never acted on where they arise.
 *
 * A function that can fail returns false (or NULL) and fills an Error with one line that names the
 * cause and, where there is one, the remedy. The three macros below evaluate to false, so that
 * `return error_input(error, ...)` does both. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <stdbool.h>

#define PRINTF_LIKE(format_position)                                                               \
    __attribute__((format(printf, format_position, (format_position) + 1)))

typedef enum {
    ERROR_INPUT,       /* the user can fix it by changing a file or a flag */
    ERROR_NOT_FETCHED, /* a built-in dataset that `nntui fetch` would get */
    ERROR_MEMORY,      /* what was asked for does not fit; nothing else is harmed */
    ERROR_FAILED,      /* the machine or a library let us down */
    ERROR_UNTRUSTED,   /* the device gets an op wrong; the run's state is unharmed */
    ERROR_CANCELLED,
} ErrorKind;

typedef struct {
    ErrorKind kind;
    char text[1024];
    char brief[96]; /* for a list, where the cause alone has room: the text without its contexts */
    char lines[3072]; /* further ones, each ending in a line break, for where there is room */
} Error;

void error_set(Error *error, ErrorKind kind, const char *format, ...) PRINTF_LIKE(3);

/* Adds to `lines`. When they are full, the last says that some are left out. */
void error_add_line(Error *error, const char *format, ...) PRINTF_LIKE(2);

/* Puts "context: " before the message. */
void error_add_context(Error *error, const char *format, ...) PRINTF_LIKE(2);

static inline bool error_result(void)
{
    return false;
}

#define error_input(error, ...) (error_set(error, ERROR_INPUT, __VA_ARGS__), error_result())
#define error_memory(error, ...) (error_set(error, ERROR_MEMORY, __VA_ARGS__), error_result())
#define error_failed(error, ...) (error_set(error, ERROR_FAILED, __VA_ARGS__), error_result())
#define error_within(error, ...) (error_add_context(error, __VA_ARGS__), error_result())

#endif

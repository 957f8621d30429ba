/* A schema lists a struct's members, and so drives its JSON form, its copying and its freeing.
 *
 * A struct that is filled in by hand may borrow what it points to. One that comes from
 * schema_read() or schema_copy() owns all of it, and is released by schema_release(). So may one
 * that is filled in by hand with nothing but fresh allocations.
 *
 * Reading never fails. It ignores names that it does not know, and takes a value of the wrong type
 * for a missing one. */
#ifndef BASE_SCHEMA_H
#define BASE_SCHEMA_H

#include "base/record.h"
#include "base/text.h"

#include <math.h>
#include <stddef.h>

/* Values that may be left out. Each is absent when zeroed. */
typedef struct {
    bool is_present;
    double value; /* present but not finite is null in JSON */
} OptionalNumber;

typedef struct {
    bool is_present;
    int64_t value; /* 0 when absent */
} OptionalInteger;

typedef struct {
    bool is_present;
    bool value; /* false when absent */
} OptionalFlag;

static inline OptionalNumber some_number(double value)
{
    return (OptionalNumber){true, value};
}

static inline OptionalInteger some_integer(int64_t value)
{
    return (OptionalInteger){true, value};
}

static inline OptionalFlag some_flag(bool value)
{
    return (OptionalFlag){true, value};
}

static inline double number_or_nan(OptionalNumber number)
{
    return number.is_present ? number.value : NAN;
}

static inline double integer_or_nan(OptionalInteger integer)
{
    return integer.is_present ? (double)integer.value : NAN;
}

/* Every list is a struct of this form, whatever its items. */
typedef struct {
    const char **items;
    int count;
} TextList;

typedef struct {
    int64_t *items;
    int count;
} IntegerList;

/* Texts lose their control characters when they are copied or written. */
typedef enum {
    /* Always written. Beside each are the member's type, and what it reads as when missing. */
    FIELD_NUMBER,  /* double; NaN */
    FIELD_INTEGER, /* int64_t; 0 */
    FIELD_FLAG,    /* bool; false */
    FIELD_TEXT,    /* const char *; "" */
    FIELD_OBJECT,  /* a struct; all of its members missing */
    FIELD_MERGED,  /* likewise, but its fields stand among its parent's */
    FIELD_LIST,    /* a list; empty */

    /* Left out when the member is zeroed, which is also how a missing one reads. */
    FIELD_OPTIONAL_NUMBER,  /* OptionalNumber */
    FIELD_OPTIONAL_INTEGER, /* OptionalInteger */
    FIELD_OPTIONAL_FLAG,    /* OptionalFlag */
    FIELD_MARK,             /* bool, written only when true */
    FIELD_OPTIONAL_TEXT,    /* const char * */
    FIELD_OPTIONAL_OBJECT,  /* a pointer to a struct */
    FIELD_OPTIONAL_LIST,    /* a list, which is present if it has `items`, even with no count */
    FIELD_JSON,             /* json_t *, for a value whose form is decided elsewhere */
} FieldType;

typedef struct Schema Schema;

typedef struct {
    const char *name;
    size_t offset;
    size_t size;
    FieldType type;
    const Schema *schema; /* of an object, or of a list's items */
} Field;

/* For a table's lines: {"loss", MEMBER(StepEvent, loss), FIELD_NUMBER}. */
#define MEMBER(type, member)                                                                       \
    .offset = offsetof(type, member), .size = sizeof(__typeof__(((type *)0)->member))

struct Schema {
    const char *event; /* written first, as the field "event"; or NULL */
    size_t size;
    const Field *fields; /* ends with a NULL name */
};

/* The items of a TextList and of an IntegerList. */
extern const Schema text_item_schema;
extern const Schema integer_item_schema;

json_t *schema_write(const Schema *schema, const void *value);

/* These overwrite `value` or `copy`. With NULL for `object`, every field is missing. */
void schema_read(const Schema *schema, const json_t *object, void *value);
void schema_copy(const Schema *schema, const void *value, void *copy);

/* Frees what the struct points to, and zeroes it. */
void schema_release(const Schema *schema, void *value);

/* The same for a struct that is itself on the heap. Both accept NULL, and the first returns it. */
void *schema_clone(const Schema *schema, const void *value);
void schema_free(const Schema *schema, void *value);

/* For a member of a struct that owns its texts: frees what it holds, and puts a copy there. */
void schema_set_text(const char **member, const char *text);

/* Whole files. What is loaded goes to schema_free(). */
void *schema_load(const Schema *schema, const char *path, Error *error);
bool schema_save(const Schema *schema, const void *value, const char *path, Error *error);

/* Whether each member has the size that its field's type implies. It is for tests of tables. */
bool schema_is_sound(const Schema *schema);

#endif

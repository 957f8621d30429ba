#include "data/npy.h"

#include <ctype.h>
#include <string.h>

enum {
    MAGIC_BYTES = 6,
    VERSION_BYTES = 2,
    MAX_HEADER = 65535,
};

/* What follows `'key':` in the header, which is a Python dictionary. */
static const char *value_of(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    at = at ? strchr(at, ':') : NULL;
    return at ? at + 1 + strspn(at + 1, " ") : "";
}

static bool parse_type(Array *array, const char *type, Error *error)
{
    if (*type == '[') {
        return error_input(error, "%s is a structured array; save plain numbers", array->name);
    }
    if (strlen(type) < 4 || !strchr("<>|=", type[1])) {
        return error_input(error, "%s has no readable dtype in its header", array->name);
    }
    char letter = type[2];
    if (letter == 'O') {
        return error_input(error,
                           "%s holds Python objects, which nntui never unpickles; save it as "
                           "numbers, with astype('float32')",
                           array->name);
    }

    long bytes = strtol(type + 3, NULL, 10);
    bool usual_size = bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8;
    if (!strchr("fiub", letter) || !usual_size || (letter == 'f' && bytes == 1)) {
        return error_input(
            error, "%s has dtype %.*s; nntui reads booleans, integers and floats of up to 64 bits",
            array->name, (int)smaller((int64_t)strcspn(type + 1, "'\""), 20), type + 1);
    }
    ElementKind kind = letter == 'f'   ? ELEMENT_FLOAT
                       : letter == 'i' ? ELEMENT_SIGNED
                                       : ELEMENT_UNSIGNED;
    array->format = (ElementFormat){kind, (int)bytes, type[1] == '>'};
    array->boolean = letter == 'b';
    return true;
}

static bool parse_shape(Array *array, const char *shape, Error *error)
{
    const char *at = shape + (*shape == '(');
    array->rank = 0;
    for (at += strspn(at, " "); isdigit((unsigned char)*at) && array->rank < MAX_ARRAY_RANK;
         at += strspn(at, "L, ")) {
        char *end = NULL;
        array->dimensions[array->rank++] = strtoll(at, &end, 10);
        at = end;
    }
    if (*shape != '(' || *at != ')') {
        return error_input(error, "%s has no readable shape in its header", array->name);
    }
    return array->rank > 0 ||
           error_input(error, "%s is a single number, not an array of samples", array->name);
}

bool npy_parse(Array *array, const uint8_t *bytes, size_t size, Error *error)
{
    const size_t length_at = MAGIC_BYTES + VERSION_BYTES;
    if (size < MAGIC_BYTES || memcmp(bytes, "\x93NUMPY", MAGIC_BYTES) != 0) {
        return error_input(error, "%s is not a NumPy array: it does not start as one", array->name);
    }
    size_t length_bytes = size > MAGIC_BYTES && bytes[MAGIC_BYTES] == 1 ? 2 : 4;
    size_t header_at = length_at + length_bytes;
    size_t length =
        size >= header_at ? element_bits(bytes + length_at, (int)length_bytes, false) : 0;
    if (size < header_at + length || length > MAX_HEADER) {
        return error_input(error, "%s is truncated: it ends inside its header", array->name);
    }

    char *header = memory_new(length + 1, 1);
    memcpy(header, bytes + header_at, length);
    array->fortran_order = text_starts_with(value_of(header, "fortran_order"), "True");
    bool parsed = parse_type(array, value_of(header, "descr"), error) &&
                  parse_shape(array, value_of(header, "shape"), error);
    free(header);
    if (!parsed) {
        return false;
    }

    int64_t needed = array_bytes(array);
    int64_t present = (int64_t)(size - header_at - length);
    if (needed != present) {
        return error_input(
            error, "%s is %s: its shape needs %s bytes, and it has %s", array->name,
            needed >= 0 && needed < present ? "longer than its header says" : "truncated",
            needed < 0 ? "over 2^63" : text_count(needed).text, text_count(present).text);
    }
    array->data = bytes + header_at + length;
    return true;
}

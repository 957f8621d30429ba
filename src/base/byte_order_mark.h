/* What some editors put at the start of a UTF-8 file. */
#ifndef BASE_BYTE_ORDER_MARK_H
#define BASE_BYTE_ORDER_MARK_H

#include <string.h>

/* 0 unless the bytes begin with one. */
static inline size_t byte_order_mark_size(const void *bytes, size_t size)
{
    static const char mark[] = "\xef\xbb\xbf";
    return size >= strlen(mark) && memcmp(bytes, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
}

#endif

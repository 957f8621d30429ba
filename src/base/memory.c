#include "base/memory.h"

#include "base/numbers.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum {
    VECTOR_SLACK = 256
};

static void *or_abort(void *allocated)
{
    if (!allocated) {
        fputs("nntui: out of memory\n", stderr);
        abort();
    }
    return allocated;
}

void *memory_new(size_t count, size_t size)
{
    return or_abort(calloc(count ? count : 1, size));
}

char *memory_copy_text(const char *text)
{
    return or_abort(strdup(text));
}

char *memory_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return or_abort(length < 0 ? NULL : text);
}

void *memory_grow(void *items, size_t count, size_t size)
{
    bool full = (count & (count - 1)) == 0;
    if (full) {
        items = or_abort(reallocarray(items, count ? 2 * count : 1, size));
    }
    memset((char *)items + count * size, 0, size);
    return items;
}

bool block_allocate(Block *block, size_t bytes, const char *purpose, Error *error)
{
    *block = (Block){0};

    /* The kernel promises memory it does not have, so mmap's consent is not enough. */
    size_t available = bytes > 4 * MEBIBYTE ? memory_available() : SIZE_MAX;
    void *data = MAP_FAILED;
    if (bytes <= available) {
        data = mmap(NULL, bytes + VECTOR_SLACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                    -1, 0);
    }
    if (data == MAP_FAILED) {
        return error_memory(error, "%s needs %s of memory, and %s is free", purpose,
                            text_bytes((double)bytes).text,
                            text_bytes((double)memory_available()).text);
    }

    if (bytes >= 4 * MEBIBYTE) {
        madvise(data, bytes, MADV_HUGEPAGE);
    }
    *block = (Block){data, bytes};
    return true;
}

bool block_resize(Block *block, size_t bytes, const char *purpose, Error *error)
{
    if (!block->data) {
        return block_allocate(block, bytes, purpose, error);
    }
    void *data = MAP_FAILED;
    if (bytes <= block->bytes || bytes - block->bytes <= memory_available()) {
        data =
            mremap(block->data, block->bytes + VECTOR_SLACK, bytes + VECTOR_SLACK, MREMAP_MAYMOVE);
    }
    if (data == MAP_FAILED) {
        return error_memory(error, "%s needs more than the %s of memory that is free", purpose,
                            text_bytes((double)(block->bytes + memory_available())).text);
    }
    *block = (Block){data, bytes};
    return true;
}

void block_free(Block *block)
{
    if (block->data) {
        munmap(block->data, block->bytes + VECTOR_SLACK);
    }
    *block = (Block){0};
}

/* The number after `label` at the start of a line, or `otherwise`. */
static size_t labelled_number(const char *path, const char *label, size_t otherwise)
{
    FILE *file = fopen(path, "re");
    if (!file) {
        return otherwise;
    }

    size_t number = otherwise;
    char line[256];
    while (fgets(line, sizeof line, file)) {
        if (text_starts_with(line, label)) {
            char *start = line + strlen(label);
            char *end = NULL;
            size_t value = strtoull(start, &end, 10);
            number = end == start ? otherwise : value;
            break;
        }
    }
    fclose(file);
    return number;
}

static size_t room_under(size_t limit, size_t used)
{
    return limit > used ? limit - used : 0;
}

size_t memory_available(void)
{
    size_t machine = labelled_number("/proc/meminfo", "MemAvailable:", SIZE_MAX / KIBIBYTE);
    size_t available = machine * KIBIBYTE;

    size_t group = room_under(labelled_number("/sys/fs/cgroup/memory.max", "", SIZE_MAX),
                              labelled_number("/sys/fs/cgroup/memory.stat", "anon ", 0));
    available = group < available ? group : available;

    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
        size_t mapped = labelled_number("/proc/self/status", "VmSize:", 0) * KIBIBYTE;
        size_t own = room_under(limit.rlim_cur, mapped);
        available = own < available ? own : available;
    }
    return available;
}

size_t memory_resident(void)
{
    return labelled_number("/proc/self/status", "VmRSS:", 0) * KIBIBYTE;
}

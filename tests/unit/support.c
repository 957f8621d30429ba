#include "support.h"

static Path scratch;

int scratch_open(void **state __attribute__((unused)))
{
    scratch = path_join(getenv("TMPDIR") ? getenv("TMPDIR") : P_tmpdir, "nntui-test-XXXXXX");
    return mkdtemp(scratch.text) ? 0 : -1;
}

int scratch_close(void **state __attribute__((unused)))
{
    file_remove_tree(scratch.text);
    return 0;
}

Path scratch_path(const char *name)
{
    return path_join(scratch.text, name);
}

void bytes_add(Bytes *bytes, const void *data, size_t size)
{
    assert_true(size <= sizeof bytes->data - bytes->size);
    memcpy(bytes->data + bytes->size, data, size);
    bytes->size += size;
}

void bytes_add_text(Bytes *bytes, const char *text)
{
    bytes_add(bytes, text, strlen(text));
}

void bytes_add_integer(Bytes *bytes, uint64_t value, int size, bool big_endian)
{
    for (int i = 0; i < size; i++) {
        uint8_t byte = (uint8_t)(value >> 8 * (big_endian ? size - 1 - i : i));
        bytes_add(bytes, &byte, 1);
    }
}

Path bytes_save(const Bytes *bytes, const char *name)
{
    Path path = scratch_path(name);
    Error error;
    expect_success(file_make_folders(path_folder(path.text).text, &error), &error);
    FILE *file = fopen(path.text, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes->data, 1, bytes->size, file), bytes->size);
    assert_int_equal(fclose(file), 0);
    return path;
}

void expect_refusal(bool succeeded, const Error *error, const char *text)
{
    if (succeeded) {
        fail_msg("accepted, where '%s' was expected", text);
    } else if (error->kind != ERROR_INPUT || !strstr(error->text, text) ||
               strchr(error->text, '\n')) {
        fail_msg("expected an input error with '%s', got (kind %d): %s", text, error->kind,
                 error->text);
    }
}

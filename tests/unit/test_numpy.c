/* .npy and .npz datasets, good and damaged. */
#include "reading.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/resource.h>

enum {
    ROWS = 3
};

static Bytes header_of(const char *type, bool fortran, const char *shape)
{
    Phrase header;
    TEXT_FORMAT(header.text, "{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }\n", type,
                fortran ? "True" : "False", shape);
    Bytes bytes = {0};
    bytes_add(&bytes, "\x93NUMPY\x01\x00", 8);
    bytes_add_integer(&bytes, strlen(header.text), 2, false);
    bytes_add_text(&bytes, header.text);
    return bytes;
}

/* Half precision is right for whole numbers of up to ten bits only. */
static uint64_t float_bits(double value, int size)
{
    union {
        double value;
        uint64_t bits;
    } wide = {value};
    union {
        float value;
        uint32_t bits;
    } single = {(float)value};
    if (size > 2) {
        return size == 8 ? wide.bits : single.bits;
    }
    uint32_t magnitude = value == 0 ? 0 : ((single.bits & 0x7fffffff) >> 13) - ((127 - 15) << 10);
    return (value < 0 ? 0x8000 : 0) | magnitude;
}

static Bytes array_of(const char *type, bool fortran, const char *shape, const double *values,
                      int count)
{
    Bytes bytes = header_of(type, fortran, shape);
    int size = type[2] - '0';
    for (int i = 0; i < count; i++) {
        uint64_t bits = type[1] == 'f' ? float_bits(values[i], size) : (uint64_t)(int64_t)values[i];
        bytes_add_integer(&bytes, bits, size, type[0] == '>');
    }
    return bytes;
}

static Bytes labels_of(const char *type, double last)
{
    return array_of(type, false, "3,", (double[]){0, 1, last}, ROWS);
}

static Bytes inputs_of(double last)
{
    return array_of("<f4", false, "3, 2", (double[]){1, 2, 3, 4, 5, last}, 2 * ROWS);
}

static Path save_pair(Bytes x, Bytes y)
{
    bytes_save(&y, "y.npy");
    return bytes_save(&x, "x.npy");
}

static void add_member(struct archive *archive, const char *name, const Bytes *bytes)
{
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, name);
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_set_size(entry, (int64_t)bytes->size);
    assert_int_equal(archive_write_header(archive, entry), ARCHIVE_OK);
    assert_int_equal(archive_write_data(archive, bytes->data, bytes->size), bytes->size);
    archive_entry_free(entry);
}

static Bytes zip_of(const char *compression, Bytes x, const char *labels_name)
{
    Bytes zip = {0};
    Bytes y = labels_of("<i8", 2);
    struct archive *archive = archive_write_new();
    archive_write_set_format_zip(archive);
    assert_int_equal(archive_write_set_option(archive, "zip", "compression", compression), 0);
    archive_write_set_bytes_in_last_block(archive, 1);
    archive_write_open_memory(archive, zip.data, sizeof zip.data, &zip.size);
    add_member(archive, "x.npy", &x);
    add_member(archive, labels_name, &y);
    assert_int_equal(archive_write_free(archive), ARCHIVE_OK);
    return zip;
}

/* Bytes are pixels; other numbers are used as they are. */
TEST(every_type_reads_in_both_byte_orders_and_both_axis_orders)
{
    static const char *const types[] = {"f2", "f4", "f8", "i1", "i2", "i4", "i8", "u2", "u4", "u8"};
    for (int variant = 0; variant < 4 * COUNT_OF(types); variant++) {
        Label type = text_label("%c%s", variant & 1 ? '>' : '<', types[variant / 4]);
        bool fortran = variant & 2;
        double first = type.text[1] == 'u' ? 300 : -9;
        double values[ROWS * 2 * 5];
        for (int i = 0; i < COUNT_OF(values); i++) {
            values[fortran ? i / 10 + ROWS * (i / 5 % 2 + 2 * (i % 5)) : i] = first + i;
        }
        Bytes x = array_of(type.text, fortran, "3, 2, 5", values, COUNT_OF(values));
        Dataset dataset = reading_load(save_pair(x, labels_of(type.text, 2)));
        assert_true(shape_equal(dataset.task.input, shape_sequence(2, 5)));
        assert_true(dataset.task.classes == 3 && dataset.parts[PART_TRAIN].targets[2] == 2);
        for (int i = 0; i < COUNT_OF(values); i++) {
            if (reading_value(&dataset, i / 10, i / 5 % 2, i % 5) != first + i) {
                fail_msg("element %d of %s, Fortran order %d, is wrong", i, type.text, fortran);
            }
        }
        dataset_free(&dataset);
    }
}

TEST(images_have_channels_first_or_last)
{
    double values[ROWS * 3 * 2 * 5];
    for (int i = 0; i < COUNT_OF(values); i++) {
        values[i] = i;
    }
    for (int last = 0; last <= 1; last++) {
        Bytes x = array_of("|u1", false, last ? "3, 2, 5, 3" : "3, 3, 2, 5", values, 90);
        Dataset dataset = reading_load(save_pair(x, labels_of("|b1", 1)));
        assert_true(shape_equal(dataset.task.input, shape_image(2, 5, 3)));
        double stored = 30 + (last ? 7 * 3 + 2 : 2 * 10 + 7);
        assert_true(fabs(reading_value(&dataset, 1, 7, 2) - stored / 255) < 1e-6);
        dataset_free(&dataset);
    }
}

/* Of 48 values that count up in each sample. */
static Dataset load_for(InputRequest input, const char *type, const char *shape)
{
    double values[ROWS * 48];
    for (int i = 0; i < COUNT_OF(values); i++) {
        values[i] = i % 48;
    }
    Path path =
        save_pair(array_of(type, false, shape, values, COUNT_OF(values)), labels_of("<i8", 2));
    DataRequest request = {.name = path.text, .inputs = {{input}, 1}};
    Dataset dataset;
    Error error;
    expect_success(dataset_load(&dataset, &request, &error), &error);
    return dataset;
}

TEST(a_models_sizes_settle_how_an_array_is_read)
{
    const struct {
        InputRequest input;
        const char *type;
        const char *array;
        Shape shape;
        float second_row; /* its first channel */
    } cases[] = {
        {{"a", .rank = 3, .sizes = {3, 4, 4}}, "<f4", "3, 3, 4, 4", shape_image(4, 4, 3), 1},
        {{"a", .rank = 3, .sizes = {4, 3, 4}}, "<f4", "3, 3, 4, 4", shape_image(3, 4, 4), 4},
        {{"a", .rank = 3, .sizes = {6, 0, 0}}, "<f4", "3, 6, 2, 4", shape_image(2, 4, 6), 1},
        {{"a", .rank = 3, .sizes = {1, 6, 8}}, "<f4", "3, 6, 8", shape_image(6, 8, 1), 1},
        {{"a", true, .rank = 2, .sizes = {6, 8}}, "|u1", "3, 6, 8", shape_sequence(6, 8), 8},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Dataset dataset = load_for(cases[i].input, cases[i].type, cases[i].array);
        assert_true(shape_equal(dataset.task.input, cases[i].shape));
        assert_true(reading_value(&dataset, 1, 1, 0) == cases[i].second_row);
        assert_int_equal(dataset.task.ids, cases[i].input.is_whole ? 48 : 0);
        dataset_free(&dataset);
    }
    Dataset flat = load_for((InputRequest){"a", .rank = 1, .sizes = {48}}, "<f8", "3, 3, 4, 4");
    assert_true(shape_equal(flat.task.input, shape_vector(48)));
    assert_true(reading_value(&flat, 2, 0, 47) == 47);
    dataset_free(&flat);
}

TEST(whole_numbers_are_held_exactly_or_refused)
{
    for (int beyond = 0; beyond <= 1; beyond++) {
        double values[ROWS] = {-2, 1 - MAX_IDS - beyond, -7};
        Path path = save_pair(array_of("<i4", false, "3,", values, ROWS), labels_of("<i8", 2));
        DataRequest request = {.name = path.text, .inputs = {{{"a", .is_whole = true}}, 1}};
        Dataset dataset;
        Error error;
        bool loaded = dataset_load(&dataset, &request, &error);
        if (beyond) {
            expect_refusal(loaded, &error, "has -16777216 in row 1");
        } else {
            assert_true(loaded && dataset.task.ids == 1);
            assert_true(reading_value(&dataset, 1, 0, 0) == values[1]);
        }
        dataset_free(&dataset);
    }
}

TEST(headers_are_not_trusted)
{
    static const char *const lies[][3] = {
        {"|O", "3, 2", "Python objects"},
        {"<c8", "3, 2", "has dtype"},
        {"<U5", "3, 2", "has dtype"},
        {"<f4", "", "single number"},
        {"<f4", "-3, 2", "x.npy"},
        {"<f4", "3, 2000000000", "truncated"},
        {"<f4", "4611686018427387904, 4", "x.npy"},
        {"<f4", "99999999999999999999999, 1", "x.npy"},
        {"<f4", "3, 0", "x.npy"},
        {"<f4", "0, 2", "x.npy"},
    };
    for (int i = 0; i < COUNT_OF(lies); i++) {
        Bytes x = header_of(lies[i][0], false, lies[i][1]);
        reading_expect_refusal(save_pair(x, labels_of("<i8", 2)), lies[i][2]);
    }
    for (Bytes x = inputs_of(6); x.size-- > 0;) {
        reading_expect_refusal(save_pair(x, labels_of("<i8", 2)), "x.npy");
    }
}

TEST(bad_values_are_refused_with_their_row)
{
    reading_expect_refusal(save_pair(inputs_of(NAN), labels_of("<i8", 2)), "infinity in row 2");
    reading_expect_refusal(save_pair(inputs_of(INFINITY), labels_of("<i8", 2)), "in row 2");
    reading_expect_refusal(save_pair(inputs_of(6), labels_of("<i8", -1)), "label -1 in row 2");
    reading_expect_refusal(save_pair(inputs_of(6), labels_of("<i8", 1e12)), "in row 2");
    reading_expect_refusal(save_pair(inputs_of(6), labels_of("<f4", 0.5)), "in row 2");
    reading_expect_refusal(save_pair(inputs_of(6), labels_of("<f4", NAN)), "in row 2");
    Bytes too_few = array_of("<i8", false, "2,", (double[]){0, 1}, 2);
    reading_expect_refusal(save_pair(inputs_of(6), too_few), "rows");
}

static void expect_refused_or_right(const Bytes *zip)
{
    Dataset dataset;
    Error error;
    if (reading_try(&dataset, bytes_save(zip, "data.npz"), &error)) {
        for (int i = 0; i < 2 * ROWS; i++) {
            assert_true(reading_value(&dataset, i / 2, 0, i % 2) == i + 1);
            assert_true(dataset.parts[PART_TRAIN].targets[i % ROWS] == i % ROWS);
        }
    } else {
        expect_refusal(false, &error, "data.npz");
    }
    dataset_free(&dataset);
}

TEST(a_damaged_archive_never_gives_wrong_numbers)
{
    static const char *const compressions[] = {"store", "deflate"};
    for (int i = 0; i < COUNT_OF(compressions); i++) {
        Bytes zip = zip_of(compressions[i], inputs_of(6), "y.npy");
        Dataset dataset = reading_load(bytes_save(&zip, "data.npz"));
        dataset_free(&dataset);
        for (size_t at = 0; at < zip.size; at++) {
            zip.data[at] ^= 0x41;
            expect_refused_or_right(&zip);
            zip.data[at] ^= 0x41;
        }
        while (zip.size-- > 0) {
            expect_refused_or_right(&zip);
        }
    }
}

TEST(an_archive_needs_both_arrays_and_no_objects)
{
    Bytes zip = zip_of("deflate", inputs_of(6), "other.npy");
    reading_expect_refusal(bytes_save(&zip, "data.npz"), "has no array 'y'");
    zip = zip_of("deflate", header_of("|O", false, "3,"), "y.npy");
    reading_expect_refusal(bytes_save(&zip, "data.npz"), "Python objects");
}

/* Sanitizers take more address space than any limit on it allows. */
#ifndef __SANITIZE_ADDRESS__
TEST(an_array_too_large_to_hold_is_paged_through_the_disk)
{
    enum {
        WIDTH = 4 << 20
    };
    Bytes header = header_of("<i1", false, text_label("3, %d", WIDTH).text);
    Path path = save_pair(header, labels_of("<i8", 1));
    FILE *file = fopen(path.text, "r+");
    fseek(file, (long)header.size + ROWS * WIDTH - 1, SEEK_SET);
    fputc(7, file);
    fclose(file);
    setenv("XDG_CACHE_HOME", scratch_path("cache").text, true);

    struct rlimit before;
    getrlimit(RLIMIT_AS, &before);
    double used = file_find_number("/proc/self/status", "VmSize:") * KIBIBYTE;
    setrlimit(RLIMIT_AS, &(struct rlimit){(rlim_t)used + 90 * MEBIBYTE, before.rlim_max});
    Dataset dataset = reading_load(path);
    setrlimit(RLIMIT_AS, &before);

    assert_non_null(
        strstr(json_string_value(json_array_get(dataset.report, 0)), "is paged through"));
    assert_true(reading_value(&dataset, 2, 0, WIDTH - 1) == 7);
    assert_true(reading_value(&dataset, 1, 0, WIDTH - 1) == 0);
    dataset_free(&dataset);
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_reads_in_both_byte_orders_and_both_axis_orders),
        cmocka_unit_test(images_have_channels_first_or_last),
        cmocka_unit_test(a_models_sizes_settle_how_an_array_is_read),
        cmocka_unit_test(whole_numbers_are_held_exactly_or_refused),
        cmocka_unit_test(headers_are_not_trusted),
#ifndef __SANITIZE_ADDRESS__
        cmocka_unit_test(an_array_too_large_to_hold_is_paged_through_the_disk),
#endif
        cmocka_unit_test(bad_values_are_refused_with_their_row),
        cmocka_unit_test(a_damaged_archive_never_gives_wrong_numbers),
        cmocka_unit_test(an_archive_needs_both_arrays_and_no_objects),
    };
    return cmocka_run_group_tests(tests, scratch_open, scratch_close);
}

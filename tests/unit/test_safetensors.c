/* Weights files, good and damaged, for a linear layer from two inputs to one output. */
#include "model/weights.h"
#include "support.h"

#define ENTRY(name, type, shape, offsets)                                                          \
    "\"" name "\":{\"dtype\":\"" type "\",\"shape\":" shape ",\"data_offsets\":" offsets "}"
#define WEIGHT(type, shape, offsets) ENTRY("0.weight", type, shape, offsets)
#define GOOD_WEIGHT WEIGHT("F32", "[1,2]", "[0,8]")

static float parameters[TENSOR_ALIGNMENT];

static bool load(const Bytes *bytes, Error *error)
{
    const char *text = "layers: [{type: linear, units: 1, bias: false}]";
    ModelRequest request = {{shape_vector(2), shape_vector(1), 0}, LOSS_MSE, "", "data", NULL};
    YamlDocument document;
    Model model;
    expect_success(yaml_parse(&document, "m.yaml", text, strlen(text), error) &&
                       model_build(&model, &document, &request, error),
                   error);
    parameters[0] = parameters[1] = 0;
    bool loaded = weights_load(&model, bytes_save(bytes, "w.safetensors").text,
                               (Weights){parameters, NULL}, &(Progress){0}, error);
    model_free(&model);
    yaml_close(&document);
    return loaded;
}

/* The data are two numbers of `size` bytes each. */
static Bytes file_of(const char *entries, int size, uint64_t first, uint64_t second)
{
    Bytes bytes = {0};
    bytes_add_integer(&bytes, strlen(entries) + 2, 8, false);
    bytes_add_text(&bytes, "{");
    bytes_add_text(&bytes, entries);
    bytes_add_text(&bytes, "}");
    bytes_add_integer(&bytes, first, size, false);
    bytes_add_integer(&bytes, second, size, false);
    return bytes;
}

static void expect_weights(Bytes bytes, float first, float second)
{
    Error error;
    expect_success(load(&bytes, &error), &error);
    assert_true(parameters[0] == first && parameters[1] == second);
}

static void expect_bad_file(Bytes bytes, const char *message)
{
    Error error;
    expect_refusal(load(&bytes, &error), &error, message);
}

TEST(every_float_type_loads)
{
    expect_weights(file_of(GOOD_WEIGHT, 4, 0x3fc00000, 0xc0000000), 1.5f, -2);
    expect_weights(file_of(WEIGHT("F16", "[1,2]", "[0,4]"), 2, 0x3e00, 0x8001), 1.5f, -0x1p-24f);
    expect_weights(file_of(WEIGHT("BF16", "[1,2]", "[0,4]"), 2, 0x3fc0, 0xc000), 1.5f, -2);
    expect_weights(file_of(WEIGHT("F64", "[1,2]", "[0,16]"), 8, 0x3ff8ULL << 48, 0xc0ULL << 56),
                   1.5f, -2);
}

TEST(a_file_cut_anywhere_is_refused)
{
    Bytes bytes = file_of(GOOD_WEIGHT, 4, 0, 0);
    while (bytes.size-- > 0) {
        expect_bad_file(bytes, "w.safetensors");
    }
}

TEST(headers_are_not_trusted)
{
    static const char *const lies[][2] = {
        {WEIGHT("F32", "[1,2]", "[0,4]"), "offsets span"},
        {WEIGHT("F32", "[1,2]", "[8,16]"), "truncated"},
        {WEIGHT("F32", "[1,2]", "[-8,0]"), "data_offsets"},
        {WEIGHT("F32", "[1,2]", "[8,0]"), "data_offsets"},
        {WEIGHT("F32", "[-1,-2]", "[0,8]"), "shape"},
        {WEIGHT("F32", "[4611686018427387905,2]", "[0,8]"), "shape"},
        {WEIGHT("F32", "[1,1,1,1,1,1,1,1,2]", "[0,8]"), "shape"},
        {WEIGHT("F32", "[2,1]", "[0,8]"), "'0.weight' is [2, 1] in the file"},
        {WEIGHT("I32", "[1,2]", "[0,8]"), "holds integers"},
        {WEIGHT("C64", "[1,2]", "[0,8]"), "'C64'"},
        {ENTRY("fc.weight", "F32", "[1,2]", "[0,8]"), "called 'fc.weight'"},
        {GOOD_WEIGHT "," ENTRY("extra", "F32", "[1]", "[4,8]"), "overlaps"},
        {GOOD_WEIGHT "," ENTRY("extra", "F32", "[0]", "[8,8]"), "'extra' is not in the model"},
        {"\"0.weight\":7", "0.weight"},
        {"not json", "JSON"},
    };
    for (int i = 0; i < COUNT_OF(lies); i++) {
        expect_bad_file(file_of(lies[i][0], 4, 0, 0), lies[i][1]);
    }
    Bytes endless = file_of(GOOD_WEIGHT, 4, 0, 0);
    memset(endless.data, 0xff, 8);
    expect_bad_file(endless, "its header claims");
}

TEST(pickles_and_non_numbers_are_refused)
{
    Bytes pickle = {0};
    bytes_add_text(&pickle, "PK\x03\x04 archive/data.pkl");
    expect_bad_file(pickle, "Python objects");
    expect_bad_file(file_of(GOOD_WEIGHT, 4, 0, 0x7fc00000), "'0.weight' holds NaN");
    expect_bad_file(file_of(WEIGHT("F16", "[1,2]", "[0,4]"), 2, 0x7c00, 0), "infinity");
    expect_bad_file(file_of(WEIGHT("F64", "[1,2]", "[0,16]"), 8, 0x7feULL << 52, 0), "infinity");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_float_type_loads),
        cmocka_unit_test(a_file_cut_anywhere_is_refused),
        cmocka_unit_test(headers_are_not_trusted),
        cmocka_unit_test(pickles_and_non_numbers_are_refused),
    };
    return cmocka_run_group_tests(tests, scratch_open, scratch_close);
}

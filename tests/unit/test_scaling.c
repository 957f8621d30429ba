/* Whose mean and std scale an array's values: an earlier run's, the dataset's or the model's. */
#include "reading.h"

enum {
    VALUE = 51, /* a fifth of the largest byte */
    CIFAR_PIXELS = 32 * 32 * 3,
};

static Phrase notices;

static void collect(void *listener, const char *text)
{
    (void)listener;
    TEXT_APPEND(notices.text, "%s\n", text);
}

static Path save_text(const char *name, const char *text)
{
    Bytes bytes = {0};
    bytes_add_text(&bytes, text);
    return bytes_save(&bytes, name);
}

static Path save_array(const char *name, const char *type, const char *shape, const void *value,
                       size_t size)
{
    char header[160];
    TEXT_FORMAT(
        header, "%-117s\n",
        text_label("{'descr': '%s', 'fortran_order': False, 'shape': (%s)}", type, shape).text);
    Bytes bytes = {0};
    bytes_add(&bytes, "\x93NUMPY\1\0", 8);
    bytes_add_integer(&bytes, strlen(header), 2, false);
    bytes_add_text(&bytes, header);
    bytes_add(&bytes, value, size);
    return bytes_save(&bytes, name);
}

/* One sample of 2 x 2 pixels, as bytes that are all VALUE or as floats that are all 0. */
static Path save_image(int channels, bool as_bytes)
{
    uint8_t values[64];
    memset(values, as_bytes ? VALUE : 0, sizeof values);
    save_array("y.npy", "|u1", "1,", "\1", 1);
    return save_array("x.npy", as_bytes ? "|u1" : "<f4", text_label("1, 2, 2, %d", channels).text,
                      values, 4 * (size_t)channels * (as_bytes ? 1 : sizeof(float)));
}

static Dataset load_under_model(Path path, const json_t *preparation)
{
    YamlDocument images;
    Error error;
    Path yaml = save_text("images.yaml", "{mean: [0.1, 0.3, 0.8], std: [0.5, 0.25, 0.75]}");
    expect_success(yaml_load(&images, yaml.text, &error), &error);
    DataRequest request = {.name = path.text,
                           .loss = LOSS_CROSS_ENTROPY,
                           .images = images.root,
                           .preparation = preparation,
                           .progress.notice = collect};
    Dataset dataset;
    notices.text[0] = '\0';
    expect_success(dataset_load(&dataset, &request, &error), &error);
    yaml_close(&images);
    return dataset;
}

static void expect_last_channel(Path path, const json_t *preparation, double expected)
{
    Dataset dataset = load_under_model(path, preparation);
    double value = reading_value(&dataset, 0, 0, dataset.task.input.channels - 1);
    dataset_free(&dataset);
    if (!(fabs(value - expected) < 1e-6)) {
        fail_msg("%g is not %g", value, expected);
    }
}

TEST(bytes_take_the_models_mean_and_std)
{
    expect_last_channel(save_image(3, true), NULL, (0.2 - 0.8) / 0.75);
    expect_last_channel(save_image(1, true), NULL, (0.2 - 0.4) / 0.5);
    Bytes cifar = {.size = 1 + CIFAR_PIXELS};
    memset(cifar.data + 1, VALUE, CIFAR_PIXELS);
    expect_last_channel(bytes_save(&cifar, "batch.bin"), NULL, (0.2 - 0.8) / 0.75);
    assert_string_equal(notices.text, "");
}

TEST(what_does_not_fit_takes_neither_and_says_so)
{
    expect_last_channel(save_image(4, true), NULL, 0.2);
    assert_non_null(strstr(notices.text, "it is for 3 channels"));
    expect_last_channel(save_image(3, false), NULL, 0);
    assert_non_null(strstr(notices.text, "does not hold bytes"));
}

TEST(a_datasets_own_value_wins)
{
    save_image(3, true);
    expect_last_channel(save_text("own.yaml", "{path: x.npy, mean: 0.05}"), NULL, 0.15 / 0.75);
    assert_non_null(strstr(notices.text, "has a mean of its own"));
}

TEST(a_run_that_ignored_the_models_values_still_does)
{
    json_t *channel = json_pack("{sfsfsf}", "mean", 0.0, "std", 1.0, "scale", 0.0);
    json_t *earlier = json_pack("{s[OOOo]}", "pixels", channel, channel, channel, channel);
    expect_last_channel(save_image(3, true), earlier, 0.2);
    json_decref(earlier);
}

TEST(the_stored_scale_is_the_one_used_and_follows_the_type)
{
    Dataset trained = load_under_model(save_image(3, true), NULL);
    const json_t *first = json_array_get(json_object_get(trained.preparation, "pixels"), 0);
    assert_true(record_number(first, "scale") == 1 / 255.0);
    assert_int_equal(record_integer(trained.preparation, "image_rules"), 2);

    Dataset floats = load_under_model(save_image(3, false), trained.preparation);
    assert_true(floats.parts[PART_TRAIN].inputs[0].scale[0] == 1 / 0.5f);
    dataset_free(&floats);
    dataset_free(&trained);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_take_the_models_mean_and_std),
        cmocka_unit_test(what_does_not_fit_takes_neither_and_says_so),
        cmocka_unit_test(a_datasets_own_value_wins),
        cmocka_unit_test(a_run_that_ignored_the_models_values_still_does),
        cmocka_unit_test(the_stored_scale_is_the_one_used_and_follows_the_type),
    };
    return cmocka_run_group_tests(tests, scratch_open, scratch_close);
}

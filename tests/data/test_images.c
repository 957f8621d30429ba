/* Image folders, from files that the test draws. */
#include "data/dataset.h"
#include "data/picture/picture.h"

#include <jpeglib.h>
#include <png.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    WIDTH = 30,
    HEIGHT = 20,
    SIDE = 8,
    GREY = 100,
};

static char root[] = "/tmp/nntui-images-XXXXXX";
static char notices[8192];

static Path place(const char *name)
{
    Error error;
    Path path = path_join(root, name);
    assert_true(file_make_folders(path_folder(path.text).text, &error));
    return path;
}

/* Every form holds the same grey. */
static void write_png(const char *name, png_uint_32 format)
{
    uint8_t pixels[WIDTH * HEIGHT * 4];
    uint8_t palette[] = {GREY, GREY, GREY};
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = WIDTH,
                       .height = HEIGHT,
                       .format = format,
                       .colormap_entries = 1};
    for (size_t i = 0; i < sizeof pixels; i++) {
        pixels[i] = format == PNG_FORMAT_RGB_COLORMAP         ? 0
                    : format == PNG_FORMAT_RGBA && i % 4 == 3 ? 255
                                                              : GREY;
    }
    assert_true(png_image_write_to_file(&image, place(name).text, 0, pixels, 0, palette));
}

static void write_deep_png(const char *name)
{
    FILE *file = fopen(place(name).text, "wb");
    png_structp writer = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(writer);
    png_init_io(writer, file);
    png_set_IHDR(writer, info, WIDTH, HEIGHT, 16, PNG_COLOR_TYPE_GRAY, PNG_INTERLACE_NONE, 0, 0);
    png_write_info(writer, info);
    uint8_t row[2 * WIDTH];
    memset(row, GREY, sizeof row);
    for (int y = 0; y < HEIGHT; y++) {
        png_write_row(writer, row);
    }
    png_write_end(writer, NULL);
    png_destroy_write_struct(&writer, &info);
    fclose(file);
}

static void write_jpeg(const char *name, int components)
{
    FILE *file = fopen(place(name).text, "wb");
    struct jpeg_compress_struct encoder;
    struct jpeg_error_mgr errors;
    encoder.err = jpeg_std_error(&errors);
    jpeg_create_compress(&encoder);
    jpeg_stdio_dest(&encoder, file);
    encoder.image_width = WIDTH;
    encoder.image_height = HEIGHT;
    encoder.input_components = components;
    encoder.in_color_space = components == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&encoder);
    jpeg_start_compress(&encoder, TRUE);
    uint8_t row[3 * WIDTH];
    memset(row, GREY, sizeof row);
    for (int y = 0; y < HEIGHT; y++) {
        jpeg_write_scanlines(&encoder, (JSAMPROW[]){row}, 1);
    }
    jpeg_finish_compress(&encoder);
    jpeg_destroy_compress(&encoder);
    fclose(file);
}

static int make_folders(void **state)
{
    (void)state;
    assert_non_null(mkdtemp(root));
    setenv("XDG_CACHE_HOME", place("cache").text, 1);
    write_png("photos/train/cats/grey.png", PNG_FORMAT_GRAY);
    write_png("photos/train/cats/colour.PNG", PNG_FORMAT_RGB);
    write_png("photos/train/cats/nested/alpha.png", PNG_FORMAT_RGBA);
    write_png("photos/train/dogs/palette.png", PNG_FORMAT_RGB_COLORMAP);
    write_deep_png("photos/train/dogs/deep.png");
    write_jpeg("photos/train/dogs/grey.JPEG", 1);
    write_jpeg("photos/Val/dogs/colour.jpg", 3);

    Error error;
    write_jpeg("photos/train/dogs/cut.jpg", 3);
    assert_int_equal(truncate(place("photos/train/dogs/cut.jpg").text, 300), 0);
    assert_true(file_write(place("photos/train/empty/Thumbs.db").text, "x", 1, &error));
    return 0;
}

static int remove_folders(void **state)
{
    (void)state;
    file_remove_tree(root);
    return 0;
}

static void collect(void *listener, const char *text)
{
    (void)listener;
    TEXT_APPEND(notices, "%s\n", text);
}

static bool note_decoding(void *listener, const char *activity, double share)
{
    (void)share;
    *(bool *)listener |= text_starts_with(activity, "decoding");
    return true;
}

/* Returns whether anything had to be decoded. */
static bool load(Dataset *dataset)
{
    bool decoded = false;
    Path folder = path_join(root, "photos");
    DataRequest request = {
        .name = folder.text,
        .options.image_size = SIDE,
        .validation_share = -1,
        .progress = {.report = note_decoding, .notice = collect, .listener = &decoded}};
    Error error;
    notices[0] = '\0';
    if (!dataset_load(dataset, &request, &error)) {
        fail_msg("%s", error.text);
    }
    return decoded;
}

static void every_form_decodes_to_the_same_pixels(void **state)
{
    (void)state;
    Dataset dataset;
    assert_true(load(&dataset));
    assert_int_equal(dataset.train.count, 6);
    assert_int_equal(dataset.validation.count, 1);
    assert_int_equal(dataset.task.classes, 2);
    assert_string_equal(dataset_class_name(&dataset, (int)dataset.parts[PART_HELD_OUT].targets[0]),
                        "dogs");
    for (int part = 0; part < PART_COUNT; part++) {
        const uint8_t *pixels = dataset.parts[part].inputs[0].values;
        for (size_t i = 0; i < samples_input_bytes(&dataset.parts[part]); i++) {
            assert_in_range(pixels[i], GREY - 1, GREY + 1);
        }
    }
    dataset_free(&dataset);
}

static void the_cache_serves_until_a_file_changes(void **state)
{
    (void)state;
    Dataset dataset;
    assert_false(load(&dataset));
    assert_non_null(strstr(notices, "cut.jpg is left out: it is a broken JPEG"));
    assert_non_null(strstr(notices, "this empty class is left out"));
    dataset_free(&dataset);

    write_jpeg("photos/train/dogs/cut.jpg", 3);
    assert_true(load(&dataset));
    assert_int_equal(dataset.train.count, 7);
    dataset_free(&dataset);
}

static void a_picture_is_cut_and_made_grey_for_a_model_that_asks(void **state)
{
    (void)state;
    const char *path = "tests/data/pictures/large.jpg";
    DataRequest request = {.name = path,
                           .for_prediction = true,
                           .inputs = {{{"x", .rank = 3, .sizes = {1, SIDE / 2, SIDE}}}, 1}};
    Dataset dataset;
    Error error;
    uint8_t square[SIDE * SIDE][PICTURE_CHANNELS];
    assert_true(dataset_load(&dataset, &request, &error));
    assert_true(picture_load(path, &(Square){.side = SIDE, .pixels = *square}, &error));
    assert_true(shape_equal(dataset.task.input, shape_image(SIDE / 2, SIDE, 1)));

    const uint8_t *grey = dataset.parts[PART_TRAIN].inputs[0].values;
    for (int i = 0; i < SIDE / 2 * SIDE; i++) {
        const uint8_t *colour = square[SIDE / 4 * SIDE + i];
        assert_true(fabs(grey[i] - (0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2])) <
                    0.51);
    }
    dataset_free(&dataset);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_decodes_to_the_same_pixels),
        cmocka_unit_test(the_cache_serves_until_a_file_changes),
        cmocka_unit_test(a_picture_is_cut_and_made_grey_for_a_model_that_asks),
    };
    return cmocka_run_group_tests(tests, make_folders, remove_folders);
}

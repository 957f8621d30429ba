/* What resized crops and cutout do to an image, to its mask and to a picture that is its target. */
#include "base/samples.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    HEIGHT = 12,
    WIDTH = 20,
    PIXELS = HEIGHT * WIDTH,
    DRAWS = 300,
    KEY = 12345,
};

/* Each pixel of the input holds its own y and x, counted from 1, and of the mask its own number. */
static uint8_t places[PIXELS][2];
static float numbers[PIXELS];

static const Samples masked = {
    .inputs = {{places, (int64_t)2 * PIXELS, .bytes = true}},
    .targets = numbers,
    .count = 1,
    .task = {{SHAPE_IMAGE, HEIGHT, WIDTH, 2}, {SHAPE_IMAGE, HEIGHT, WIDTH, 1}, .classes = PIXELS}};

static int fill(void **state)
{
    (void)state;
    for (int i = 0; i < PIXELS; i++) {
        places[i][0] = (uint8_t)(1 + i / WIDTH);
        places[i][1] = (uint8_t)(1 + i % WIDTH);
        numbers[i] = (float)i;
    }
    return 0;
}

static float seen(const Samples *samples, int index, Placement placement, int pixel, int channel)
{
    SampleColumn column = samples_column(samples, index);
    return column_value(&column, column_sample(&column, 0), placement, pixel, channel);
}

static float place_seen(Placement placement, int y, int x, int axis)
{
    return seen(&masked, 0, placement, y * WIDTH + x, axis) - 1;
}

static void parts_lie_within_the_image_and_vary_from_the_least_area_to_all(void **state)
{
    (void)state;
    Augmentation augmentation = {.key = KEY, .least_area = augmentation_share(0.3)};
    double least = 1;
    double most = 0;
    int wide = 0;
    for (uint32_t i = 0; i < DRAWS; i++) {
        Placement placement = augmentation_place(augmentation, i);
        double height = (place_seen(placement, 9, 5, 0) - place_seen(placement, 3, 5, 0)) / 6;
        double width = (place_seen(placement, 5, 15, 1) - place_seen(placement, 5, 5, 1)) / 10;
        double top = place_seen(placement, 3, 5, 0) + 0.5 - 3.5 * height;
        double left = place_seen(placement, 5, 5, 1) + 0.5 - 5.5 * width;
        assert_true(top > -1e-3 && top + HEIGHT * height < HEIGHT + 1e-3);
        assert_true(left > -1e-3 && left + WIDTH * width < WIDTH + 1e-3);
        assert_true(fmax(width / height, height / width) < 4.0 / 3 + 1e-3);
        least = fmin(least, width * height);
        most = fmax(most, width * height);
        wide += width > height;
    }
    assert_true(least > 0.3 - 1e-4 && least < 0.32 && most > 0.98);
    assert_in_range(wide, DRAWS / 3, 2 * DRAWS / 3);
}

static void targets_move_with_their_image(void **state)
{
    (void)state;
    Samples pictured = masked;
    pictured.task.classes = 0;
    Augmentation augmentation = {.crop = 2, .flip = true, .key = KEY, .least_area = 1};
    for (uint32_t i = 0; i < DRAWS; i++) {
        Placement placement = augmentation_place(augmentation, i);
        for (int pixel = 0; pixel < PIXELS; pixel++) {
            float y = seen(&masked, 0, placement, pixel, 0) - 1;
            float x = seen(&masked, 0, placement, pixel, 1) - 1;
            float label = seen(&masked, 1, placement, pixel, 0);
            float value = seen(&pictured, 1, placement, pixel, 0);
            bool is_outside = y < 0;
            assert_true(label == (is_outside ? IGNORED_LABEL : roundf(y) * WIDTH + roundf(x)));
            assert_float_equal(value, is_outside ? 0 : y * WIDTH + x, 1e-3);
        }
    }
}

static void cutout_blanks_a_square_of_the_input_alone(void **state)
{
    (void)state;
    bool was_blank[PIXELS] = {false};
    int whole_squares = 0;
    for (uint32_t i = 0; i < DRAWS; i++) {
        Placement placement = augmentation_place((Augmentation){.key = KEY, .cutout = 5}, i);
        int blank = 0;
        for (int pixel = 0; pixel < PIXELS; pixel++) {
            float x = seen(&masked, 0, placement, pixel, 1);
            assert_true(x == 0 || x == places[pixel][1]);
            assert_true(seen(&masked, 1, placement, pixel, 0) == numbers[pixel]);
            blank += x == 0;
            was_blank[pixel] |= x == 0;
        }
        assert_in_range(blank, 3 * 3, 5 * 5);
        whole_squares += blank == 5 * 5;
    }
    assert_in_range(whole_squares, DRAWS / 3, 2 * DRAWS / 3);
    for (int pixel = 0; pixel < PIXELS; pixel++) {
        assert_true(was_blank[pixel]);
    }
}

static void each_change_has_numbers_of_its_own_by_the_place_in_the_whole_batch(void **state)
{
    (void)state;
    Augmentation shifts = {.crop = 4, .flip = true, .key = KEY};
    Augmentation all = {.crop = 4, .flip = true, .key = KEY, .least_area = 9, .cutout = 3};
    Augmentation later = all;
    later.first = 7;
    for (uint32_t i = 0; i < DRAWS; i++) {
        Placement plain = augmentation_place(shifts, later.first + i);
        Placement whole = augmentation_place(all, later.first + i);
        Placement shared = augmentation_place(later, i);
        assert_true(plain.down == whole.down && plain.right == whole.right &&
                    plain.mirrored == whole.mirrored);
        for (int pixel = 0; pixel < PIXELS; pixel++) {
            assert_true(seen(&masked, 0, whole, pixel, 1) == seen(&masked, 0, shared, pixel, 1));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_lie_within_the_image_and_vary_from_the_least_area_to_all),
        cmocka_unit_test(targets_move_with_their_image),
        cmocka_unit_test(cutout_blanks_a_square_of_the_input_alone),
        cmocka_unit_test(each_change_has_numbers_of_its_own_by_the_place_in_the_whole_batch),
    };
    return cmocka_run_group_tests(tests, fill, NULL);
}

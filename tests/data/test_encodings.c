/* A table's samples, value by value. */
#include "data/dataset.h"

#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

enum {
    ROWS = 129 /* whose quartiles are rows of their own */
};

static char folder[] = "/tmp/nntui-encodings-XXXXXX";
static Path path;
static Dataset trained;
static Dataset other;

static int make_folder(void **state __attribute__((unused)))
{
    path = path_join(text_or_empty(mkdtemp(folder)), "table.csv");
    return 0;
}

static int remove_folder(void **state __attribute__((unused)))
{
    dataset_free(&trained);
    dataset_free(&other);
    return unlink(path.text) || rmdir(folder);
}

static void load(Dataset *dataset, DataRequest request, const char *text)
{
    FILE *file = fopen(path.text, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
    request.name = path.text;
    dataset_free(dataset);
    Error error;
    if (!dataset_load(dataset, &request, &error)) {
        fail_msg("%s", error.text);
    }
}

static void fit(DataRequest request, const char *header, Label (*row)(int))
{
    char text[ROWS * sizeof(Label)];
    TEXT_FORMAT(text, "%s\n", header);
    for (int i = 0; i < ROWS; i++) {
        TEXT_APPEND(text, "%s\n", row(i).text);
    }
    load(&trained, request, text);
}

/* The request asks for no encoding, so only the recipe can give one. */
static void apply(const char *text)
{
    load(&other,
         (DataRequest){
             .preparation = trained.preparation, .is_other_data = true, .for_prediction = true},
         text);
}

static void expect_row(int input, int row, const float *wanted, int count)
{
    const StoredValues *stored = &other.parts[PART_TRAIN].inputs[input];
    assert_int_equal(stored->stride, count);
    for (int i = 0; i < count; i++) {
        float found = ((const float *)stored->values)[row * count + i];
        if (!(fabsf(found - wanted[i]) < 1e-5F)) {
            fail_msg("row %d has %g at %d, not %g", row, found, i, wanted[i]);
        }
    }
}

#define EXPECT_ROW(input, row, ...)                                                                \
    expect_row(input, row, (const float[]){__VA_ARGS__}, COUNT_OF(((const float[]){__VA_ARGS__})))

static Label square_row(int i)
{
    return text_label("%d,%s,%d.5", i * i, i % 3 == 0 ? "" : i % 3 == 1 ? "-1" : "1", i);
}

TEST(numbers_get_pieces_a_limit_and_a_flag)
{
    /* The squares' quartiles are 1024, 4096 and 9216. */
    const float mean = 5482.6667F;
    const float deviation = 4925.1543F;
    fit((DataRequest){.inputs.table = {.bins = 4, .missing_flags = true}}, "square,sign,y",
        square_row);
    apply("square,sign\n2560,1\n1e9,\n,-1\n-100,many\n");
    EXPECT_ROW(0, 0, (2560 - mean) / deviation, 0.5F, 0, -0.5F, -0.5F, 1, 0);
    EXPECT_ROW(0, 1, 8, 0.5F, 0.5F, 0.5F, 0.5F, 0, 1);
    EXPECT_ROW(0, 2, 0, 0.5F, 0.5F, (mean - 4096) / (9216 - 4096) - 0.5F, -0.5F, -1, 0);
    EXPECT_ROW(0, 3, (-100 - mean) / deviation, -0.5F, -0.5F, -0.5F, -0.5F, 0, 1);
}

TEST(validation_rows_give_no_edges)
{
    /* The first 65 rows train, which is enough for two pieces; their median is 1024. */
    fit((DataRequest){.inputs.table.bins = 4,
                      .validation_share = 64.0 / ROWS,
                      .options.ignore = "sign"},
        "square,sign,y", square_row);
    apply("square\n2560\n");
    EXPECT_ROW(0, 0, (2560 - 1376) / 1241.3077F, 0.5F, 0);
}

static Label town_row(int i)
{
    Label town = i == 4 ? text_label("once") : i == 5 ? (Label){""} : text_label("town%d", i % 4);
    return text_label("%s,shop%d,%d.5", town.text, i % 5, i);
}

TEST(many_categories_share_one_numbering)
{
    fit((DataRequest){.inputs.table = {.embed_above = 3, .missing_flags = true}}, "town,shop,y",
        town_row);
    apply("town,shop\ntown0,shop0\nTOWN3,shop4\n,shop1\nonce,\nnever,shop9\n");
    assert_int_equal(other.task.further[0].ids, 1 + 5 + 5);
    EXPECT_ROW(0, 0, 0);
    EXPECT_ROW(1, 0, 1, 6);
    EXPECT_ROW(1, 1, 4, 10);
    EXPECT_ROW(1, 2, 5, 7);
    EXPECT_ROW(1, 3, 0, 0);
    EXPECT_ROW(1, 4, 0, 0);
}

TEST(few_categories_stay_one_hot)
{
    fit((DataRequest){.inputs.table = {.embed_above = 5, .missing_flags = true}}, "town,shop,y",
        town_row);
    apply("town,shop\nonce,shop1\n,never\n");
    assert_int_equal(other.task.further_count, 0);
    EXPECT_ROW(0, 0, 0, 0, 0, 0, 1, 0, 0, 1, 0, 0, 0);
    EXPECT_ROW(0, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0);
}

static Label date_row(int i)
{
    return text_label("%s,%d.5", i == 0 ? "" : i % 2 ? "2020-01-01" : "2022-03-15", i);
}

TEST(a_date_gives_its_progress_year_month_and_weekday)
{
    fit((DataRequest){.inputs.table = {.date_parts = true, .missing_flags = true}}, "day,y",
        date_row);
    apply("day\n1 Jan 2020\n15.3.2022\nsoon\n");
    EXPECT_ROW(0, 0, -1, 0, -1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0);
    EXPECT_ROW(0, 1, 1, 0, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0);
    EXPECT_ROW(0, 2, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
}

static Label growth_row(int i)
{
    return text_label("%d,%.9g,%.9g", i % 7, exp((64 - i) / 4.0), 1000 * exp(i / 64.0));
}

TEST(logarithms_are_standardised_and_come_back)
{
    fit((DataRequest){.options = {.target = "rising,falling", .target_transform = TRANSFORM_LOG}},
        "x,falling,rising", growth_row);
    const float *targets = trained.parts[PART_TRAIN].targets;
    for (int i = 0; i < ROWS; i++, targets += 2) {
        double standardised = (i - 64) / sqrt((ROWS * ROWS - 1) / 12.0);
        assert_true(fabs(targets[0] - standardised) < 1e-5);
        assert_true(fabs(targets[1] + standardised) < 1e-5);
        assert_true(fabs(dataset_own_units(&trained, targets[0], 0) / (1000 * exp(i / 64.0)) - 1) <
                    1e-5);
        assert_true(fabs(dataset_own_units(&trained, targets[1], 1) / exp((64 - i) / 4.0) - 1) <
                    1e-5);
    }
}

/* The patients' numbers differ past a double's digits, and some rows give no sample. */
static Label visit_row(int i)
{
    return text_label("%d,1234567890123456789%02d,%s", i % 20, i % 20,
                      i % 9 == 0   ? ""
                      : i % 20 < 5 ? "ill"
                                   : "well");
}

TEST(groups_stay_together_and_strata_get_their_share)
{
    DataRequest request = {.options = {.group = "patient", .split = SPLIT_STRATIFIED},
                           .validation_share = 0.2,
                           .shuffle = true};
    fit(request, "x,patient,y", visit_row);
    const Samples *samples = &trained.parts[PART_TRAIN];
    const float *x = samples->inputs[0].values;
    assert_int_equal(samples->inputs[0].stride, 1);
    int ill = 0;
    for (uint32_t i = 0; i < trained.validation.count; i++) {
        uint32_t sample = subset_sample(trained.validation, i);
        ill += samples->targets[sample] == 0;
        for (uint32_t j = 0; j < trained.train.count; j++) {
            assert_true(x[sample] != x[subset_sample(trained.train, j)]);
        }
    }
    assert_in_range(ill, 5, 7); /* one of the five patients who are */

    request.preparation = trained.preparation;
    request.name = path.text;
    dataset_free(&other);
    assert_true(dataset_load(&other, &request, &(Error){0}));
    assert_int_equal(other.validation.count, trained.validation.count);
    for (uint32_t i = 0; i < trained.validation.count; i++) {
        assert_int_equal(subset_sample(other.validation, i), subset_sample(trained.validation, i));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_get_pieces_a_limit_and_a_flag),
        cmocka_unit_test(validation_rows_give_no_edges),
        cmocka_unit_test(many_categories_share_one_numbering),
        cmocka_unit_test(few_categories_stay_one_hot),
        cmocka_unit_test(a_date_gives_its_progress_year_month_and_weekday),
        cmocka_unit_test(logarithms_are_standardised_and_come_back),
        cmocka_unit_test(groups_stay_together_and_strata_get_their_share),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}

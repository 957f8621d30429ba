/* The table of settings. */
#include "engine/settings.h"
#include "support.h"

static void set(Settings *settings, const char *name, const char *text)
{
    Error error;
    expect_success(settings_set_named(settings, name, text, &error), &error);
}

static void expect_same(const Settings *a, const Settings *b)
{
    for (int i = 0; i < SETTING_COUNT; i++) {
        if (settings_differ(a, b, &settings_table[i])) {
            fail_msg("%s differs", settings_table[i].name);
        }
    }
    assert_memory_equal(a->given, b->given, sizeof a->given);
}

TEST(bad_values_are_refused_and_change_nothing)
{
    static const char *const mistakes[][3] = {
        {"batch_size", "0", "batch_size must be"},
        {"batch_size", "1.5", "batch_size must be"},
        {"batch_size", "99999999999999999999999", "batch_size must be"},
        {"epochs", "", "epochs must be"},
        {"lr", "nan", "lr must be"},
        {"lr", "inf", "lr must be"},
        {"lr", "-1", "lr must be"},
        {"lr", "0.1x", "lr must be"},
        {"momentum", "1", "momentum must be"},
        {"optimizer", "adma", "did you mean 'adam'?"},
        {"device", "cuda:-1", "device must be"},
        {"paused", "maybe", "paused must be"},
        {"bach_size", "8", "batch_size"},
    };
    const Settings untouched = settings_default();
    for (int i = 0; i < COUNT_OF(mistakes); i++) {
        Settings settings = untouched;
        Error error;
        expect_refusal(settings_set_named(&settings, mistakes[i][0], mistakes[i][1], &error),
                       &error, mistakes[i][2]);
        expect_same(&settings, &untouched);
    }
}

TEST(only_given_values_override)
{
    Settings settings = settings_default();
    Settings flags = settings_default();
    set(&settings, "epochs", "7");
    set(&settings, "batch_size", "3");
    set(&flags, "batch-size", "1e3");
    settings_override(&settings, &flags);
    assert_int_equal(settings.epochs, 7);
    assert_int_equal(settings.batch_size, 1000);
    assert_false(settings_given(&settings, "lr"));
}

TEST(defaults_follow_the_optimizer_unless_given)
{
    Settings settings = settings_default();
    set(&settings, "optimizer", "adamw");
    settings_follow_optimizer(&settings);
    assert_true(settings.lr == 1e-3 && settings.momentum == 0.9 && settings.weight_decay == 0.01);

    set(&settings, "optimizer", "rmsprop");
    set(&settings, "momentum", "0.5");
    settings_follow_optimizer(&settings);
    assert_true(settings.lr == 1e-2 && settings.momentum == 0.5 && settings.weight_decay == 0);
}

TEST(json_keeps_every_bit)
{
    Settings settings = settings_default();
    set(&settings, "lr", "0.012345678901234567");
    set(&settings, "seed", "4294967295");
    set(&settings, "freeze", "conv1,layer1");
    set(&settings, "shuffle", "false");
    set(&settings, "schedule", "one_cycle");

    json_t *object = settings_to_json(&settings);
    record_set_integer(object, "from_a_later_version", 1);
    Settings read = settings_default();
    Error error;
    expect_success(settings_from_json(&read, object, &error), &error);
    expect_same(&read, &settings);
    json_decref(object);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_values_are_refused_and_change_nothing),
        cmocka_unit_test(only_given_values_override),
        cmocka_unit_test(defaults_follow_the_optimizer_unless_given),
        cmocka_unit_test(json_keeps_every_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

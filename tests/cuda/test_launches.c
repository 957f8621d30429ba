/* The launches in a training step of the built-in models: our kernels, and the libraries' calls. */
#include "tests/cuda/rig.h"

#include "base/file.h"

#include <stdlib.h>
#include <string.h>

static long launches_in_a_step(Subject subject, const char *settings)
{
    standin.skip_work(STANDIN_SKIP_LARGE_KERNELS);
    Rig *rig = rig_open(subject, text_label("precision=tf32 graph=off %s", settings).text);
    rig_make_ready(rig);
    struct standin_counters before = standin_counters();
    rig_expect(rig, rig_train(rig, 1));
    struct standin_counters after = standin_counters();
    rig_close(rig);
    return (after.executed_kernels - before.executed_kernels) +
           (after.executed_library_calls - before.executed_library_calls);
}

static void a_perceptron_takes_five(void **state)
{
    (void)state;
    Subject events = {"event-mlp", "{generator: events, samples: 8000}"};
    assert_int_equal(launches_in_a_step(events, ""), 5);
    assert_int_equal(launches_in_a_step(events, "precision=bf16"), 5);
}

static void a_small_lstm_takes_seven(void **state)
{
    (void)state;
    assert_int_equal(launches_in_a_step((Subject){"lstm", NULL}, ""), 7);
    assert_int_equal(launches_in_a_step((Subject){"lstm", NULL}, "precision=bf16"), 7);
}

static void one_with_two_batchnorms_takes_fourteen(void **state)
{
    (void)state;
    Subject table = {"bn-mlp", "{generator: quadratic, samples: 600, held_out: 0}"};
    assert_int_equal(launches_in_a_step(table, ""), 14);
}

static void a_small_convolutional_network_takes_thirty_three(void **state)
{
    (void)state;
    Subject images = {"cifar-cnn", "{generator: shapes, samples: 64, held_out: 0}"};
    assert_int_equal(launches_in_a_step(images, ""), 33);
}

static void a_small_transformer_has_no_kernel_for_a_bias(void **state)
{
    (void)state;
    char letters[2048];
    memset(letters, 'a', sizeof letters);
    Path text = path_join(getenv("XDG_CACHE_HOME"), "letters.txt");
    Error error;
    assert_true(file_write(text.text, letters, sizeof letters, &error));
    assert_int_equal(launches_in_a_step((Subject){"tiny-gpt", text.text}, ""), 157);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_perceptron_takes_five),
        RIG_TEST(a_small_lstm_takes_seven),
        RIG_TEST(one_with_two_batchnorms_takes_fourteen),
        RIG_TEST(a_small_convolutional_network_takes_thirty_three),
        RIG_TEST(a_small_transformer_has_no_kernel_for_a_bias),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The first-use check: faults planted in the stand-in are caught, and stepped around if they can
 * be. */
#include "tests/cuda/rig.h"

#include "prepare/faults.h"

#include <stdlib.h>
#include <string.h>

enum {
    STEPS = 3
};

static const Subject *const subjects[] = {&subject_table, &subject_images, &subject_sequences};

static Rig *train(Subject subject, const char *settings)
{
    Rig *rig = rig_open(subject, settings);
    rig_expect(rig, rig_train(rig, STEPS));
    return rig;
}

static bool has_checked(Rig *rig)
{
    return engine_take_costs(&rig->engine).checking_seconds > 0;
}

static Label engine_of(Rig *rig, const OpType *op, Pass pass, int skipped)
{
    const Program *program = rig_make_ready(rig);
    for (int i = 0; i < program->graph->node_count; i++) {
        if (node_is(&program->graph->nodes[i], op, pass) && skipped-- == 0) {
            return text_label("%s", program->reports[i].engine);
        }
    }
    fail_msg("the model has no such op");
    return (Label){""};
}

static long number_of(Label engine)
{
    return strtol(strrchr(engine.text, '-') + 1, NULL, 10);
}

static void assert_same_losses(const Rig *rig, const Rig *sound)
{
    for (int i = 0; i < STEPS; i++) {
        assert_float_equal(rig->losses[i], sound->losses[i], 1e-5);
    }
}

static void assert_same_state(Rig *rig, Rig *other)
{
    for (StateKind kind = 0; kind < RIG_STATE_KINDS; kind++) {
        float *got = rig_read(rig, kind);
        float *expected = rig_read(other, kind);
        assert_memory_equal(got, expected,
                            model_state_floats(&rig->job.model, kind) * sizeof(float));
        free(got);
        free(expected);
    }
}

/* New programs come in mid-run, with accumulated gradients waiting and a validation half done. */
static void go_through_programs(Rig *rig, float *predictions)
{
    static const char *const edits[] = {"optimizer=adam", "accumulate=2 clip_norm=1",
                                        "precision=bf16",
                                        "precision=tf32 batch_size=2 accumulate=1"};
    for (int i = 0; i < COUNT_OF(edits); i++) {
        rig_edit(rig, edits[i]);
        rig_expect(rig, rig_train(rig, 1 + i % 2 * 2));
    }
    rig_validate(rig);
    rig_edit(rig, "precision=fp32");
    Backend *backend = rig->engine.backend;
    rig_expect(
        rig,
        engine_activate(&rig->engine, engine_key(&rig->engine, PURPOSE_EVALUATE, 3, PART_TRAIN),
                        &rig->error) &&
            backend->calls->read_predictions(backend, predictions, RIG_MAX_LOSSES, &rig->error));
}

static void a_sound_device_passes_and_the_run_is_untouched(void **state)
{
    (void)state;
    for (int i = 0; i < COUNT_OF(subjects); i++) {
        Rig *checked = rig_open(*subjects[i], "verify=on");
        Rig *unchecked = rig_open(*subjects[i], "verify=off");
        float predictions[2][RIG_MAX_LOSSES];
        go_through_programs(unchecked, predictions[0]);
        go_through_programs(checked, predictions[1]);

        assert_true(has_checked(checked));
        assert_false(has_checked(unchecked));
        assert_string_equal(checked->notices, "");
        assert_memory_equal(checked->losses, unchecked->losses, sizeof checked->losses);
        assert_memory_equal(predictions[0], predictions[1], sizeof predictions[0]);
        assert_same_state(checked, unchecked);
        rig_close(checked);
        rig_close(unchecked);
    }
}

static void it_is_paid_once_for_each_card_shape_and_precision(void **state)
{
    (void)state;
    static const char *const variants[][2] = {{"h100", "verify=on"},
                                              {"h100", "verify=on batch_size=5"},
                                              {"h100", "verify=on precision=bf16"},
                                              {"h100", "verify=on loss=mae"},
                                              {"t4", "verify=on"}};
    for (int i = 0; i < 2 * COUNT_OF(variants); i++) {
        setenv("STANDIN_CARD", variants[i / 2][0], 1);
        standin.reset();
        unsetenv("STANDIN_CARD");
        Rig *rig = rig_open(subject_table, variants[i / 2][1]);
        rig_make_ready(rig);
        assert_int_equal(has_checked(rig), i % 2 == 0);
        rig_close(rig);
    }
}

static void check_wrong_engine(Rig *sound, Pass pass)
{
    Label wrong = engine_of(sound, &op_conv, pass, 0);
    standin.wrong_engine(number_of(wrong));
    Rig *rig = train(subject_images, "verify=on");
    assert_int_equal(rig->fallbacks, 1);
    assert_contains(rig->notices, "gives wrong numbers in layer ");
    assert_string_not_equal(engine_of(rig, &op_conv, pass, 0).text, wrong.text);
    assert_same_losses(rig, sound);
    rig_close(rig);

    Rig *later = train(subject_images, "verify=on");
    assert_false(has_checked(later));
    assert_contains(later->notices, "an earlier run found conv-");
    assert_same_losses(later, sound);
    rig_close(later);

    Rig *reshaped = train(subject_images, "verify=off batch_size=5");
    assert_string_not_equal(engine_of(reshaped, &op_conv, pass, 0).text, wrong.text);
    rig_close(reshaped);
}

static void a_wrong_engine_is_replaced_and_remembered(void **state)
{
    (void)state;
    Rig *sound = train(subject_images, "");
    for (Pass pass = PASS_FORWARD; pass <= PASS_WEIGHTS; pass++) {
        check_wrong_engine(sound, pass);
        file_remove_tree(path_cache_home().text);
    }
    rig_close(sound);
}

static void without_the_check_a_wrong_engine_spoils_the_run(void **state)
{
    (void)state;
    Rig *sound = train(subject_images, "");
    standin.wrong_engine(number_of(engine_of(sound, &op_conv, PASS_FORWARD, 0)));
    Rig *rig = train(subject_images, "verify=off");
    assert_int_equal(rig->fallbacks, 0);
    assert_true(fabsf(rig->losses[0] - sound->losses[0]) > 1e-5);
    rig_close(rig);
    rig_close(sound);
}

/* The host computes only a few distinct samples of such a batch. */
static void sixteen_wrong_values_show_in_a_large_batch_in_bf16(void **state)
{
    (void)state;
    Subject large = {"layers: [{type: conv, channels: 24, kernel: 5}, global_avgpool, {type: "
                     "linear, units: auto}]",
                     "{generator: shapes, shape: [3, 32, 32], samples: 96, held_out: 0}"};
    Rig *rig = rig_open(large, "verify=on precision=bf16 batch_size=96 graph=off");
    standin.wrong_engine(STANDIN_ALL_ENGINES);
    assert_null(engine_make_ready(&rig->engine, &rig->error));
    assert_contains(rig->error.text, "conv forward, batch 96");
    rig_close(rig);
}

static void a_prime_batch_of_a_few_distinct_samples_passes(void **state)
{
    (void)state;
    Subject heavy = {"layers: [{type: conv, channels: 32, kernel: 5}, relu, {type: conv, channels: "
                     "32, kernel: 5}, batchnorm,\n"
                     "  global_avgpool, {type: linear, units: auto}]",
                     "{generator: shapes, shape: [3, 24, 24], samples: 40, held_out: 0}"};
    for (int batch = 36; batch <= 37; batch++) {
        Rig *rig = rig_open(heavy, text_label("verify=on graph=off batch_size=%d", batch).text);
        rig_make_ready(rig);
        assert_string_equal(rig->notices, "");
        rig_close(rig);
    }
}

static void when_no_engine_agrees_the_report_names_the_op(void **state)
{
    (void)state;
    Rig *rig = train(subject_images, "verify=on");
    Rig *undisturbed = train(subject_images, "");
    standin.wrong_engine(STANDIN_ALL_ENGINES);
    rig_edit(rig, "batch_size=5");
    assert_null(engine_make_ready(&rig->engine, &rig->error));
    assert_int_equal(rig->error.kind, ERROR_UNTRUSTED);
    assert_contains(rig->error.text, "layer 0 (conv forward, batch 5, [3, 9, 10] to [6, 9, 10]");
    assert_contains(rig->error.text, "Tried: conv-forward-");
    assert_same_state(rig, undisturbed);

    /* With no rung that agrees, no engine is held to blame. */
    standin.wrong_engine(STANDIN_NO_ENGINE);
    Rig *unchecked = train(subject_images, "verify=off batch_size=5");
    assert_contains(unchecked->notices, "--verify off runs a step that failed an earlier check");
    assert_string_equal(engine_of(rig, &op_conv, PASS_FORWARD, 0).text,
                        engine_of(unchecked, &op_conv, PASS_FORWARD, 0).text);
    rig_close(unchecked);
    rig_close(undisturbed);
    rig_close(rig);
}

static void each_wrong_kernel_is_caught(void **state)
{
    (void)state;
    static const Subject ending_in_a_norm = {
        "layers: [{type: linear, units: auto}, layernorm]\ntrain: {loss: mse}",
        "{generator: quadratic, shape: [9], samples: 100, held_out: 0}"};
    static const struct {
        const Subject *subject;
        const char *settings;
        const char *kernel;
        const char *report;
    } plants[] = {
        {&subject_table, "", "gather_batch", "the gather op ("},
        {&subject_table, "", "apply_epilogue", "layer 0 (linear forward"},
        {&subject_table, "precision=bf16", "apply_epilogue", "layer 0 (linear forward"},
        {&ending_in_a_norm, "", "BiasGradient", "(linear weights"},
        {&subject_table, "", "drop_out", "layer 3 (dropout"},
        {&subject_table, "", "normalise", "layer 2 (batchnorm"},
        {&subject_table, "", "input_gradient", "layer 2 (batchnorm"},
        {&ending_in_a_norm, "", "score_rows", "the loss op ("},
        {&subject_table, "", "update_parameters", "the update op ("},
        {&subject_table, "clip_norm=1", "sum_squares", "the update op ("},
        {&subject_table, "accumulate=2", "accumulate", "the accumulate op ("},
        {&subject_images, "", "take_maxima", "layer 2 (maxpool"},
        {&subject_images, "", "spread_gradient", "(avgpool backward"},
        {&subject_images, "", "fill_slots", "(flatten"},
        {&subject_images, "", "add_tensors", " gives wrong numbers"},
        {&subject_images, "", "6unpack", "(conv weights"},
    };
    for (int i = 0; i < COUNT_OF(plants); i++) {
        Rig *rig =
            rig_open(*plants[i].subject, text_label("verify=on %s", plants[i].settings).text);
        standin.wrong_kernel(plants[i].kernel);
        if (engine_make_ready(&rig->engine, &rig->error)) {
            fail_msg("a wrong %s passed", plants[i].kernel);
        }
        assert_int_equal(rig->error.kind, ERROR_UNTRUSTED);
        assert_contains(rig->error.text, plants[i].report);
        standin.wrong_kernel(NULL);
        rig_close(rig);
    }
}

static void wrong_lstms_step_down_to_the_standard_one(void **state)
{
    (void)state;
    Rig *sound = train(subject_sequences, "");
    standin.wrong_kernel("recur");
    standin.wrong_persistent(true);
    Rig *rig = train(subject_sequences, "verify=on");
    assert_contains(rig->notices, "lstm-on-chip gives wrong numbers in layer 0");
    for (int layer = 0; layer < 4; layer++) {
        assert_string_equal(engine_of(rig, &op_recurrent, PASS_FORWARD, layer).text,
                            "lstm-standard");
    }
    assert_same_losses(rig, sound);
    rig_close(rig);
    rig_close(sound);
}

static void a_persistent_lstm_that_refuses_is_a_fallback(void **state)
{
    (void)state;
    standin.fail_persistent(true);
    Rig *rig = train(subject_sequences, "");
    assert_int_equal(rig->fallbacks, 1);
    assert_contains(rig->notices, "takes the place of lstm-persistent");
    assert_string_equal(engine_of(rig, &op_recurrent, PASS_FORWARD, 1).text, "lstm-standard");
    rig_close(rig);
}

static void a_wrong_graph_is_done_without_and_remembered(void **state)
{
    (void)state;
    Rig *sound = train(subject_table, "");
    standin.wrong_graph(true);
    for (int run = 0; run < 2; run++) {
        Rig *rig = rig_open(subject_table, "verify=on");
        rig_make_ready(rig);
        assert_int_equal(has_checked(rig), run == 0);
        assert_contains(rig->notices, "without a CUDA graph");

        long launches = standin_counters().graph_launches;
        rig_expect(rig, rig_train(rig, STEPS));
        assert_int_equal(standin_counters().graph_launches, launches);
        assert_same_losses(rig, sound);
        rig_close(rig);
    }
    rig_close(sound);
}

static void a_failed_capture_does_not_pass_for_a_sound_graph(void **state)
{
    (void)state;
    standin.fail_capture(true);
    Rig *eager = train(subject_table, "verify=on");
    assert_int_equal(eager->fallbacks, 1);
    rig_close(eager);

    standin.fail_capture(false);
    standin.wrong_graph(true);
    Rig *rig = train(subject_table, "verify=on");
    assert_contains(rig->notices, "without a CUDA graph from now on");
    rig_close(rig);
}

static void an_engine_that_crashes_is_left_out_of_the_next_run(void **state)
{
    (void)state;
    Subject subject = {
        "layers: [{type: conv, channels: 8, kernel: 3}, flatten, {type: linear, units: auto}]",
        subject_images.dataset};
    Rig *sound = train(subject, "batch_size=4");
    Label faulty = engine_of(sound, &op_conv, PASS_WEIGHTS, 0);
    rig_close(sound);

    standin.crash_engine(number_of(faulty));
    Rig *rig = rig_open(subject, "batch_size=4");
    assert_false(rig_train(rig, 1));
    assert_contains(rig->error.text, text_label("%s faulted", faulty.text).text);
    assert_contains(rig->error.text, "cudaErrorIllegalAddress");
    rig_close(rig);
    standin.reset();
    rig_forget_leftovers();

    standin.crash_engine(number_of(faulty));
    rig_close(train(subject, "batch_size=3"));
}

static void a_cancelled_check_leaves_the_state_alone(void **state)
{
    (void)state;
    Rig *rig = rig_open(subject_table, "verify=on");
    Rig *fresh = rig_open(subject_table, "");
    rig->cancels = true;
    assert_null(engine_make_ready(&rig->engine, &rig->error));
    assert_int_equal(rig->error.kind, ERROR_CANCELLED);
    assert_same_state(rig, fresh);
    rig_close(rig);
    rig_close(fresh);
}

static void write_list(const char *text)
{
    Error error;
    assert_true(file_make_folders(path_config_home().text, &error) &&
                file_write(faults_list_path().text, text, strlen(text), &error));
}

static bool is_barred(int architecture, int cudnn_version, const char *engine)
{
    Device device = {.architecture = architecture, .cudnn_version = cudnn_version};
    Rulings barred = {0};
    Error error;
    if (!faults_find(&device, &barred, &error)) {
        fail_msg("%s", error.text);
    }
    bool found = rulings_hold(&barred, "any problem", engine);
    rulings_free(&barred);
    return found;
}

static void faults_go_by_architecture_and_version(void **state)
{
    (void)state;
    assert_true(is_barred(86, 92301, "conv-forward-5"));
    assert_false(is_barred(86, 92400, "conv-forward-5"));
    assert_false(is_barred(90, 92301, "conv-forward-5"));
    assert_true(is_barred(120, 92900, "conv-weights-63"));
    assert_false(is_barred(120, 91900, "conv-weights-63"));

    write_list("engines:\n- {name: Conv_Backward_7, architecture: 9.0, cudnn_from: 9.10, "
               "cudnn_before: 9.20.1}\n"
               "- {name: lstm-persistent, architecture: SM_75}\n");
    assert_true(is_barred(90, 92000, "conv-backward-7"));
    assert_false(is_barred(90, 92001, "conv-backward-7"));
    assert_false(is_barred(90, 90900, "conv-backward-7"));
    assert_false(is_barred(80, 92000, "conv-backward-7"));
    assert_true(is_barred(75, 90000, "lstm-persistent"));

    static const char *const empty_lists[] = {"", "# engines: [lstm-persistent]\n", "---\n"};
    for (int i = 0; i < COUNT_OF(empty_lists); i++) {
        write_list(empty_lists[i]);
        assert_false(is_barred(75, 90000, "lstm-persistent"));
        assert_true(is_barred(86, 92301, "conv-forward-5"));
    }
}

static void the_users_list_takes_the_profiles_names(void **state)
{
    (void)state;
    Rig *usual = rig_open(subject_images, "");
    Label first = engine_of(usual, &op_conv, PASS_BACKWARD, 0);
    rig_close(usual);

    write_list(text_label("engines: [%s]", first.text).text);
    Rig *rig = rig_open(subject_images, "");
    assert_string_not_equal(engine_of(rig, &op_conv, PASS_BACKWARD, 0).text, first.text);
    assert_int_equal(rig->fallbacks, 0);
    rig_close(rig);

    static const char *const mistakes[][2] = {
        {"engines:\n- cuDNN engine 5",
         "faulty-engines.yaml:2: 'cuDNN engine 5' is no engine's name"},
        {"engines: [{name: conv-forward-5, architecture: hopper}]", "like sm_90"},
        {"engines: [{name: conv-forward-5, cudnn_from: 91900}]", "like 9.19"},
        {"engines: {name: conv-forward-5, cudnn_from: 9.19, cudnn_before: 9.19}", "must be later"},
        {"engine: [conv-forward-5]", "did you mean 'engines'"},
    };
    for (int i = 0; i < COUNT_OF(mistakes); i++) {
        write_list(mistakes[i][0]);
        rig = rig_new(subject_table, "", false);
        assert_false(rig_start(rig));
        assert_contains(rig->error.text, mistakes[i][1]);
        rig_close(rig);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_sound_device_passes_and_the_run_is_untouched),
        RIG_TEST(it_is_paid_once_for_each_card_shape_and_precision),
        RIG_TEST(a_wrong_engine_is_replaced_and_remembered),
        RIG_TEST(without_the_check_a_wrong_engine_spoils_the_run),
        RIG_TEST(sixteen_wrong_values_show_in_a_large_batch_in_bf16),
        RIG_TEST(a_prime_batch_of_a_few_distinct_samples_passes),
        RIG_TEST(when_no_engine_agrees_the_report_names_the_op),
        RIG_TEST(each_wrong_kernel_is_caught),
        RIG_TEST(wrong_lstms_step_down_to_the_standard_one),
        RIG_TEST(a_persistent_lstm_that_refuses_is_a_fallback),
        RIG_TEST(a_wrong_graph_is_done_without_and_remembered),
        RIG_TEST(a_failed_capture_does_not_pass_for_a_sound_graph),
        RIG_TEST(a_cancelled_check_leaves_the_state_alone),
        RIG_TEST(faults_go_by_architecture_and_version),
        RIG_TEST(the_users_list_takes_the_profiles_names),
        RIG_TEST(an_engine_that_crashes_is_left_out_of_the_next_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

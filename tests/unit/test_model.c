/* Building models: the built-in ones' sizes, and what a mistake is told. */
#include "model/model.h"
#include "support.h"

static Task classes_of(Shape input, int classes)
{
    return (Task){input, shape_vector(1), .classes = classes};
}

static void expect_parameters(const char *name, Task task, Loss loss, int64_t count)
{
    YamlDocument document;
    Model model;
    Error error;
    ModelRequest request = {task, loss, "", .dataset = "data"};
    expect_success(model_open(&document, name, &error) &&
                       model_build(&model, &document, &request, &error),
                   &error);
    assert_int_equal(model.store.weight_count, count);
    model_free(&model);
    yaml_close(&document);
}

TEST(built_in_models_have_pytorchs_parameter_counts)
{
    Task imagenet = classes_of(shape_image(224, 224, 3), 1000);
    expect_parameters("event-mlp", classes_of(shape_vector(8), 2), LOSS_BCE, 19841);
    expect_parameters("bn-mlp", (Task){shape_vector(300), shape_vector(3), .classes = 0}, LOSS_MSE,
                      35603);
    expect_parameters("lstm", (Task){shape_sequence(242, 10), shape_sequence(242, 2), .classes = 0},
                      LOSS_MSE, 8402);
    expect_parameters("cifar-cnn", classes_of(shape_image(32, 32, 3), 10), LOSS_CROSS_ENTROPY,
                      3441592);
    expect_parameters("small-cnn", classes_of(shape_image(28, 28, 1), 10), LOSS_CROSS_ENTROPY,
                      206922);
    expect_parameters("resnet18", imagenet, LOSS_CROSS_ENTROPY, 11689512);
    expect_parameters("resnet50", imagenet, LOSS_CROSS_ENTROPY, 25557032);
}

static void expect_bad_model(const char *text, const char *freeze, const char *message)
{
    YamlDocument document;
    Model model = {0};
    Error error;
    ModelRequest request = {classes_of(shape_image(8, 8, 3), 10), LOSS_CROSS_ENTROPY, freeze,
                            .dataset = "data"};
    expect_success(yaml_parse(&document, "m.yaml", text, strlen(text), &error), &error);
    bool built =
        model_check_document(&document, &error) && model_build(&model, &document, &request, &error);
    expect_refusal(built, &error, message);
    model_free(&model);
    yaml_close(&document);
}

TEST(mistakes_are_named)
{
    static const char *const mistakes[][2] = {
        {"layer: [relu]", "did you mean 'layers'?"},
        {"layers: []", "'layers' is empty"},
        {"layers:\n - flatten\n - rleu", "m.yaml:3: unknown layer type 'rleu'"},
        {"layers: [{type: conv, chanels: 3, kernel: 1}]", "did you mean 'channels'?"},
        {"layers: [{type: conv, kernel: 1}]", "needs 'channels'"},
        {"layers: [{units: 3}]", "needs 'type'"},
        {"layers: [flatten, {type: linear, units: 0}]", "units"},
        {"layers: [flatten, {type: linear, units: 1e30}]", "units"},
        {"layers: [{type: dropout, rate: 1.5}]", "rate"},
        {"layers: [{type: maxpool, kernel: 2, stride: 0}]", "stride"},
        {"layers: [{type: maxpool, kernel: 2, padding: 2}]", "padding"},
        {"layers: [{type: conv, channels: 3, kernel: 9}]", "[3, 8, 8]"},
        {"layers: [{type: lstm, hidden: 3}]", "[3, 8, 8]"},
        {"layers: [flatten, {type: conv, name: late, channels: 3, kernel: 1}]", "layer 'late'"},
        {"layers: [flatten, {type: linear, units: 4}]", "gives [4]"},
        {"layers: [{type: residual, body: [{type: conv, channels: 4, kernel: 1}]}]", "[4, 8, 8]"},
        {"layers: [{type: residual, repeat: 2, body: [relu], first: {body: [flatten]}}]",
         "its body's [192]"},
        {"layers: [{type: dropout, rate: 0.5, repeat: 2, first: {name: a}}]",
         "unknown key 'name' in 'first'"},
        {"layers: [flatten]", "nothing to train"},
        {"layers: [flatten, {type: linear, name: a, units: 5}, {type: linear, name: a, units: 10}]",
         "two layers are called 'a'"},
        {"layers: [flatten, {type: linear, units: $n}]", "'$n' is not a parameter"},
        {"blocks: {b: {parameters: {n: required}, layers: [{type: conv, channels: $n, kernel: 1}]}}"
         "\nlayers: [b]",
         "'n'"},
    };
    for (int i = 0; i < COUNT_OF(mistakes); i++) {
        expect_bad_model(mistakes[i][0], "", mistakes[i][1]);
    }
}

TEST(models_have_limits)
{
    expect_bad_model("blocks: {b: {layers: [b]}}\nlayers: [b]", "", "does a block use itself?");
    expect_bad_model("blocks: {b: {layers: [{type: relu, repeat: 1000}]}}\n"
                     "layers: [{type: b, repeat: 1000}]",
                     "", "at most 10,000 layers");
    expect_bad_model("layers: [flatten, {type: linear, units: 1000000, repeat: 3}, "
                     "{type: linear, units: 10}]",
                     "", "at most");
}

TEST(freezing_needs_real_names_and_something_left)
{
    const char *text = "layers: [flatten, {type: linear, name: head, units: auto}]";
    expect_bad_model(text, "haed", "'head'");
    expect_bad_model(text, "head", "every layer with parameters is frozen");
}

#define FLAT "layers: [flatten, "
#define WIDE(name) "{type: linear, name: " name ", units: 10}"

TEST(mistakes_with_from_are_named)
{
    static const char *const mistakes[][2] = {
        {FLAT WIDE("first") ", {type: relu, from: frist}]", "did you mean 'first'?"},
        {FLAT "{type: relu, from: later}, " WIDE("later") "]",
         "no earlier layer is called 'later'"},
        {FLAT "{type: relu, name: a, from: a}]", "no earlier layer is called 'a'"},
        {FLAT WIDE("a") ", " WIDE("b") ", {type: relu, from: a}]", "nothing uses layer 'b'"},
        {FLAT WIDE("a") ", add]", "needs two inputs or more"},
        {FLAT WIDE("a") ", {type: concat, from: [a]}]", "needs two inputs or more"},
        {FLAT WIDE("a") ", {type: relu, from: [a, a]}]", "takes one input"},
        {FLAT WIDE("a") ", {type: add, from: []}]", "'from' must name between 1 and"},
        {FLAT WIDE("a") ", {type: add, from: 'a, a'}]", "put several names in brackets"},
        {FLAT WIDE("a") ", {type: add, from: [a, input]}]", "inputs of one shape"},
        {FLAT WIDE("a") ", {type: multiply, from: [a, input]}]", "inputs of one shape"},
        {FLAT WIDE("a") ", {type: concat, from: [a, input]}]", "only in their features"},
        {"layers: [{type: maxpool, name: a, kernel: 2}, {type: concat, from: [a, input]}]",
         "only in their channels"},
        {FLAT "{type: embedding, units: 4}]", "it must come first"},
    };
    for (int i = 0; i < COUNT_OF(mistakes); i++) {
        expect_bad_model(mistakes[i][0], "", mistakes[i][1]);
    }
}

TEST(mistakes_with_share_are_named)
{
    static const char *const mistakes[][2] = {
        {FLAT WIDE("first") ", {type: linear, units: 10, share: frist}]", "did you mean 'first'?"},
        {FLAT "{type: linear, units: 10, share: later}, " WIDE("later") "]",
         "no earlier layer is called 'later'"},
        {FLAT WIDE("a") ", {type: linear, units: 10, share: a}]",
         "cannot share 'a.weight', which is [10, 192]: it needs [10, 10]"},
        {FLAT WIDE("a") ", {type: relu, share: a}]", "has no weights that 'a' has"},
        {FLAT "{type: relu, name: a}, {type: linear, units: 10, share: a}]",
         "has no weights that 'a' has"},
        {FLAT WIDE("a") ", {type: linear, units: 10, share: [a, a]}]", "share"},
    };
    for (int i = 0; i < COUNT_OF(mistakes); i++) {
        expect_bad_model(mistakes[i][0], "", mistakes[i][1]);
    }
}

/* For vectors of 3 and 10 classes. */
static Model build_small(const char *text, bool takes_ids)
{
    YamlDocument document;
    Model model;
    Error error;
    ModelRequest request = {classes_of(shape_vector(3), 10), LOSS_CROSS_ENTROPY, "",
                            .dataset = "data"};
    request.task.ids = 7;
    expect_success(yaml_parse(&document, "m.yaml", text, strlen(text), &error) &&
                       model_build(&model, &document, &request, &error),
                   &error);
    assert_int_equal(model_inputs(&document).items[0].is_ids, takes_ids);
    yaml_close(&document);
    return model;
}

#define THRICE(name, more) "{type: linear, name: " name ", units: 3, " more "}, "
#define HEAD "{type: linear, units: auto}]"

TEST(repeated_entries_share_repetition_for_repetition)
{
    Model model =
        build_small("layers: [" THRICE("a", "repeat: 3") THRICE("b", "repeat: 2, share: a")
                        THRICE("c", "repeat: 2, share: a.2") HEAD,
                    false);
    const ParameterStore *store = &model.store;
    assert_int_equal(store->weight_count, 3 * 12 + 40);
    assert_int_equal(store_find(store, "b.0.weight"), store_find(store, "a.0.weight"));
    assert_int_equal(store_find(store, "b.1.bias"), store_find(store, "a.1.bias"));
    assert_int_equal(store_find(store, "c.0.weight"), store_find(store, "a.2.weight"));
    assert_int_equal(store_find(store, "c.1.weight"), store_find(store, "a.2.weight"));
    model_free(&model);

    expect_bad_model(FLAT THRICE("a", "repeat: 2") THRICE("b", "repeat: 3, share: a") HEAD, "",
                     "has 3 repetitions, but 'a' has only 2 to share");
    expect_bad_model(FLAT THRICE("a", "repeat: 2") THRICE("b", "share: a") HEAD, "",
                     "name one of its repetitions, such as a.0");
}

static void expect_notice(const char *text, const char *notice)
{
    Model model = build_small(text, false);
    assert_int_equal(model.notice_count, notice ? 1 : 0);
    assert_true(!notice || strstr(model.notices[0].text, notice));
    model_free(&model);
}

TEST(a_from_with_two_meanings_gets_a_notice)
{
    expect_notice("layers: [{type: relu, name: a}, {type: tanh, name: a}, " HEAD, NULL);
    expect_notice("layers: [{type: relu, name: input}, " HEAD, NULL);
    expect_notice("layers: [{type: relu, name: a},\n {type: tanh, name: a},\n"
                  " {type: add, from: [a, a]}, " HEAD,
                  "m.yaml:3: from: the layers on lines 1 and 2 are both called 'a'");
    expect_notice("layers: [{type: relu, name: input}, {type: tanh, from: input}, " HEAD,
                  "'input' is the layer of that name on line 1");
}

TEST(a_later_layer_is_not_taken_for_a_misspelling)
{
    expect_bad_model(FLAT WIDE("fc1") ", {type: relu, from: fc2},\n " WIDE("fc2") "]", "",
                     "the one on line 2 must come before this one");
    expect_bad_model(FLAT "{type: relu, name: a, from: a}]", "", "that is this layer itself");
}

static void expect_one_linear_layer(const char *text)
{
    Model model = build_small(text, false);
    assert_int_equal(model.layer_count, 1);
    assert_int_equal(model.store.weight_count, 40);
    model_free(&model);
}

TEST(a_files_own_names_win_over_newer_ones)
{
    static const char *const types[] = {"add", "multiply", "concat", "layernorm", "embedding"};
    static const char *const keys[] = {"from", "share"};
    Phrase text;
    for (int i = 0; i < COUNT_OF(types); i++) {
        TEXT_FORMAT(text.text, "blocks: {%s: {layers: [{type: linear, units: 10}]}}\nlayers: [%s]",
                    types[i], types[i]);
        expect_one_linear_layer(text.text);
    }
    for (int i = 0; i < COUNT_OF(keys); i++) {
        TEXT_FORMAT(text.text,
                    "blocks: {b: {parameters: {%s: 4}, layers: [{type: linear, units: $%s}]}}\n"
                    "layers: [{type: b, %s: 10}]",
                    keys[i], keys[i], keys[i]);
        expect_one_linear_layer(text.text);
    }
}

static void expect_unbound(const Model *model, Columns columns, const char *message)
{
    ColumnBinding binding;
    Error error;
    expect_refusal(columns_bind(&columns, &model->graph, "data", &binding, &error), &error,
                   message);
}

TEST(inputs_bind_to_columns_by_name)
{
    Model model = build_small("blocks: {b: {layers: [{type: embedding, units: 4}]}}\n"
                              "layers: [b, flatten, {type: linear, units: auto}]",
                              true);
    Columns usual = task_columns(&model.task);
    Columns swapped = {{usual.items[1], usual.items[0]}, .count = 2};
    ColumnBinding binding;
    Error error;
    expect_success(columns_bind(&swapped, &model.graph, "data", &binding, &error), &error);
    assert_ptr_equal(binding.inputs[0], model.targets);
    assert_ptr_equal(binding.inputs[1], model.graph.inputs[0].value);

    swapped.count = 1;
    expect_unbound(&model, swapped, "an input called 'x', but data has only 'y'");
    Task other = classes_of(shape_vector(3), 10);
    expect_unbound(&model, task_columns(&other),
                   "'x' takes [3] of ids below 7, but data has [3] of real numbers");
    other.ids = 8;
    expect_unbound(&model, task_columns(&other), "but data has [3] of ids below 8");
    other = model.task;
    other.target = shape_vector(2);
    expect_unbound(&model, task_columns(&other), "'y' takes [1] of real numbers, but data has [2]");
    model_free(&model);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(built_in_models_have_pytorchs_parameter_counts),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(models_have_limits),
        cmocka_unit_test(freezing_needs_real_names_and_something_left),
        cmocka_unit_test(mistakes_with_from_are_named),
        cmocka_unit_test(mistakes_with_share_are_named),
        cmocka_unit_test(repeated_entries_share_repetition_for_repetition),
        cmocka_unit_test(a_from_with_two_meanings_gets_a_notice),
        cmocka_unit_test(a_later_layer_is_not_taken_for_a_misspelling),
        cmocka_unit_test(a_files_own_names_win_over_newer_ones),
        cmocka_unit_test(inputs_bind_to_columns_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#!/bin/bash
# Starting from a built-in model, and what is said when a model does not suit its data.
# shellcheck source=tests/data/support.sh
source tests/data/support.sh

# expect_same_training MODEL ARGUMENT...: of the built-in and of the file that it prints.
expect_same_training() {
    "$NNTUI" show "$1" --yaml >copy.yaml
    local original
    original=$(losses_with "$@")
    [[ $original == \[[0-9]* ]] || fail "$original"
    expect_equal "$(losses_with copy.yaml "${@:2}")" "$original"
}

input_of() {
    "$NNTUI" show "$@" | grep '^ *input '
}

test_a_printed_model_trains_to_the_same_numbers() {
    write_sales
    expect_same_training mlp sales.csv
    expect_same_training tabular sales.csv
    expect_same_training tabular sales.csv --target region
}

test_long_a_printed_language_model_does_too() {
    write_sales
    cp sales.csv sales.txt
    expect_same_training tiny-gpt sales.txt --batch-size 64
}

test_a_printed_models_loss_and_context_give_way_only_if_it_is_flexible() {
    write_sales
    expect_same_training bn-mlp sales.csv --target region
    expect_text err "the loss is cross_entropy"
    sed 's/^flexible: true/flexible: false/' copy.yaml >firm.yaml
    losses_with firm.yaml sales.csv --target region >losses
    expect_text losses "["
    expect_no_text err "the loss is"

    printf '{"text": "line %s"}\n' {10..29} >lines.jsonl
    "$NNTUI" show tiny-gpt --yaml >copy.yaml
    grep -v '^flexible' copy.yaml >firm.yaml
    expect_equal "$(input_of copy.yaml lines.jsonl)" "$(input_of tiny-gpt lines.jsonl)"
    [[ $(input_of firm.yaml lines.jsonl) != "$(input_of tiny-gpt lines.jsonl)" ]] ||
        fail "the context gave way"
}

test_only_a_builtin_is_printed_and_only_as_it_is() {
    expect_refusal "did you mean 'resnet18'" show resnet --yaml
    expect_refusal "takes no dataset, settings" show mlp --yaml --lr 0.1
    expect_refusal "takes no dataset, settings" show mlp quadratic --yaml
}

test_a_refusal_names_a_flag_that_works() {
    write_sales
    local command
    for command in show train bench; do
        expect_status 2 "$command" lstm sales.csv
        expect_text err "--window 16 makes sequences" "the model tabular takes this data"
    done
    expect_status 0 show lstm sales.csv --window 16

    head -n 15 sales.csv >few.csv
    expect_refusal "--window 4 makes sequences" show lstm few.csv
    expect_status 0 show lstm few.csv --window 4

    echo 'layers: [{type: linear, units: 1}]' >one.yaml
    expect_refusal "--task regression" show one.yaml sales.csv --target rooms
    expect_no_text err tabular
    expect_status 0 show one.yaml sales.csv --target rooms --task regression
}

test_no_flag_is_named_if_none_would_help() {
    write_sales
    expect_refusal "the model tabular takes this data" show unet sales.csv
    expect_no_text err " --"
    expect_refusal "the model tabular takes this data" show tiny-gpt sales.csv
}

test_a_model_is_not_offered_in_place_of_itself() {
    expect_refusal "cross_entropy needs class labels" show mlp --loss cross_entropy
    expect_no_text err "the model mlp"
}

run_tests

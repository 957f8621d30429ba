#!/bin/bash
# Arrays of ids, for models that start with an embedding.
# shellcheck source=tests/data/support.sh
source tests/data/support.sh

# write_counting FOLDER TYPE: 28 rows that count round from 0 to 6, with each id's successor in y.
write_counting() {
    local x=() y=() at
    for at in $(seq 0 83); do
        x+=($((at % 7)))
        y+=($(((at + 1) % 7)))
    done
    mkdir -p "$1"
    write_array "$1/x.npy" "$2" '28, 3' "${x[@]}"
    write_array "$1/y.npy" i8 '28, 3' "${y[@]}"
}

# write_two_rows FOLDER ID [LABEL]: they come last in the second row.
write_two_rows() {
    mkdir -p "$1"
    write_array "$1/x.npy" i8 '2, 3' 0 1 2 1 2 "$2"
    write_array "$1/y.npy" i8 '2, 3' 1 2 3 2 3 "${3:-4}"
}

# write_model [OPTIONS]: of the embedding.
write_model() {
    echo "layers: [{type: embedding, units: 8, ${1:-}}, {type: linear, units: auto}]" >next.yaml
}

test_a_class_for_each_position_is_learnt() {
    write_counting counting i2
    write_model
    expect_status 0 show next.yaml counting
    expect_text out "[3, 8]" "ids from 0 to 6" "7 classes" "119 parameters"
    expect_status 0 train next.yaml counting --lr 0.1 --epochs 10 --mode deterministic --name next
    expect_status 0 replay next
    expect_status 0 resume next --epochs 30
    expect_status 0 eval next --json
    expect_json out '.[0].accuracy == 1'

    write_two_rows fewer 3
    expect_status 0 eval next fewer --json
    expect_json out '.[0].accuracy == 1'
    rm fewer/y.npy
    expect_status 0 predict next fewer/x.npy
    expect_equal "$(tail -n 1 out | cut -d , -f 1,9,17)" 2,3,4
}

test_a_class_for_each_sample_is_learnt() {
    write_counting counting i4
    local labels=() row
    for row in $(seq 0 27); do
        labels+=($((row % 7 < 3)))
    done
    write_array counting/y.npy i8 '28,' "${labels[@]}"
    echo 'layers: [{type: embedding, units: 8}, flatten, {type: linear, units: auto}]' >sort.yaml
    expect_status 0 train sort.yaml counting --lr 0.1 --epochs 20 --name sort
    expect_status 0 eval sort counting --json
    expect_json out '.[0].accuracy == 1'
}

test_a_run_keeps_its_vocabulary() {
    write_counting counting i8
    write_two_rows larger 7
    write_model
    expect_status 0 train next.yaml counting --epochs 1 --name tight
    local message="id 7 in row 1 (counting from 0), but layer '0' (embedding) was trained for ids below 7"
    expect_refusal "$message" eval tight larger
    expect_refusal "$message" predict tight larger

    write_model 'vocabulary: 8'
    expect_status 0 train next.yaml counting --epochs 1 --name roomy
    expect_status 0 eval roomy larger
}

test_held_out_ids_count_in_the_vocabulary() {
    write_counting counting i4
    write_two_rows larger 20
    printf 'path: counting\ntest: larger\n' >both.yaml
    write_model
    expect_status 0 show next.yaml both.yaml
    expect_text out "ids from 0 to 20"
}

test_what_is_not_ids_is_refused() {
    write_model
    write_two_rows data -1
    expect_refusal "the id -1 in row 1" train next.yaml data
    write_two_rows data 16777216
    expect_refusal "the id 16777216 in row 1" train next.yaml data
    write_two_rows data 3 -1
    expect_refusal "the label -1 in row 1" train next.yaml data
    write_array data/x.npy f4 '2, 3' 0 0 0 0 0 0
    expect_refusal "must be of integers or booleans, not floats" train next.yaml data
    write_sales
    expect_refusal "takes ids" train next.yaml sales.csv

    write_counting counting i4
    printf 'path: counting\nmean: 3\n' >scaled.yaml
    expect_refusal "'mean' would change the ids" train next.yaml scaled.yaml
    write_model 'vocabulary: 5'
    expect_refusal "id 6 in row 2 (counting from 0), but layer '0' (embedding) takes ids below 5" \
        train next.yaml counting
}

# write_tied [TABLE_OPTIONS [UNITS]]
write_tied() {
    echo "layers: [{type: embedding, name: table, units: 8, ${1:-}}, {type: tanh, name: bent},
                   {type: add, from: [table, bent]}, {type: linear, name: mix, units: 8},
                   {type: linear, name: head, units: ${2:-auto}, bias: false, share: table}]" >tied.yaml
}

test_a_tied_head_is_told_how_to_fit() {
    write_two_rows more-ids 9 4
    write_two_rows more-labels 2 4
    write_tied
    expect_refusal "the labels end at 4 and the ids at 9, so give this layer 'units: 10'" \
        show tied.yaml more-ids --val-split 0
    expect_refusal "give 'table' 'vocabulary: 5'" show tied.yaml more-labels --val-split 0
    write_tied '' 10
    expect_status 0 show tied.yaml more-ids --val-split 0
    write_tied 'vocabulary: 5'
    expect_status 0 show tied.yaml more-labels --val-split 0
}

test_show_says_what_is_joined_shared_and_frozen() {
    write_counting counting i4
    write_tied
    expect_status 0 show tied.yaml counting --freeze head,bent
    expect_text out "from bent, table" "shares the weights of table" "linear, frozen" \
        "embedding, frozen" "freeze: 'bent' has no weights"
    expect_status 0 show tied.yaml counting --freeze table --json
    expect_json out '.[0].layers | map(.from) == [null, null, ["bent", "table"], null, null]
        and map(.frozen) == [true, false, false, false, true] and .[4].shares == ["table"]'
    expect_status 0 train tied.yaml counting --freeze bent --epochs 1 --json
    expect_json out 'any(.event == "notice" and (.text | contains("freezes nothing")))'
}

test_hints_fit_the_model() {
    write_counting counting i4
    echo 'layers: [{type: embedding, name: e, units: 3}, {type: add, from: [e, input]}]' >m.yaml
    expect_refusal "those are ids, which only an embedding can read" show m.yaml counting
    echo 'layers: [{type: add, from: [input, input]}, {type: embedding, units: 3}]' >m.yaml
    expect_refusal "it must come first, since other layers give real numbers" show m.yaml counting

    write_two_rows classes 3
    write_array classes/y.npy i8 '2,' 0 1
    write_model
    expect_refusal "; flatten before the last linear layer" show next.yaml classes --val-split 0
    echo 'layers: [{type: embedding, units: 3}, {type: lstm, hidden: 2}]' >m.yaml
    expect_refusal "give layer '1' (lstm) 'output: last'" show m.yaml classes --val-split 0
}

test_other_models_take_integers_as_numbers() {
    write_counting narrow i1
    write_counting wide i8
    expect_equal "$(losses_of wide --loss mse)" "$(losses_of narrow --loss mse)"
    write_two_rows negative -1
    expect_status 0 show mlp negative --loss mse --val-split 0
    expect_text out "regression, targets of [3]"
}

run_tests

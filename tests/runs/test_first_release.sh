#!/bin/bash
# Runs that release 0.1.0 stored give the numbers that it gave. Each folder of first-release/ holds a
# run of one epoch, its data, that release's predictions, and its losses in two more epochs.
# format-3/ is the same for the first run of that format.
# shellcheck source=tests/data/support.sh
source tests/data/support.sh

# expect_same_numbers FOLDER DATA
expect_same_numbers() {
    cp -R "$REPOSITORY/tests/runs/$1/." .
    jq --arg data "$PWD/$2" '.dataset = $data' run/run.json >edited && mv edited run/run.json
    expect_status 0 predict run "$2"
    expect_near out predictions.csv

    expect_status 0 resume run --epochs 3 --json
    jq 'select(.event == "step").loss' out >resumed
    expect_near resumed later-losses.txt

    # A replay draws the starting weights anew.
    expect_status 0 replay run --run-dir replayed --json
    jq 'select(.event == "step" and .epoch > 1).loss' out >again
    expect_near again later-losses.txt
}

test_a_table() {
    expect_same_numbers first-release/table data.csv
}

test_a_sequence() {
    expect_same_numbers first-release/sequence data.yaml
}

test_images_with_dropout_and_flips() {
    expect_same_numbers first-release/images data.yaml
}

# Its masks depend on how the program is lowered, which must therefore keep their streams and order.
test_an_imported_model_with_dropout() {
    expect_same_numbers format-3 data.npz
}

run_tests

#!/bin/bash
# The built-in for tables, and what it is made of: members, groups, categories, length and decay.
# shellcheck source=tests/support/harness.sh
source tests/support/harness.sh

QUICK=(--device cpu --threads 1 --json)

# The price is a step in the size, plus an amount for each of 30 towns.
make_table() {
    awk 'BEGIN {
        print "size,town,price"
        for (row = 0; row < 400; row++) {
            size = row * 37 % 101
            print size ",town" row % 30 "," 20.5 * (size > 50) + row % 30 * 7 % 30
        }
    }' >houses.csv
}

# model LINE...: two members, each a linear layer.
model() {
    printf '%s\n' 'layers: [{type: linear, units: 2}, {type: members, count: 2}]' "$@" >m.yaml
}

# expect_epochs COUNT FLAG...
expect_epochs() {
    expect_status 0 train m.yaml houses.csv "${QUICK[@]}" --val-split 0 "${@:2}"
    expect_json out "map(select(.event == \"epoch\")) | length == $1"
}

test_it_learns_a_step_and_many_categories() {
    make_table
    expect_status 0 train tabular houses.csv "${QUICK[@]}" --epochs 30 --batch-size 32 --run-dir run
    expect_json out '.[0].settings.loss == "smooth_l1"'
    expect_status 0 eval run --json
    expect_json out '.[0].mae < 2' # a straight line through the step leaves over 4
    expect_status 0 show tabular houses.csv --json
    expect_json out '.[0].layers[] | select(.type == "categories") | .params > 0'
}

test_it_takes_classes_and_data_that_is_no_table() {
    make_table
    expect_status 0 train tabular "${QUICK[@]}" --steps 2
    expect_status 0 train tabular houses.csv --target town "${QUICK[@]}" --steps 2
    expect_json out '.[0].settings.loss == "cross_entropy"'
}

test_a_length_in_steps_becomes_epochs_within_its_bounds() {
    make_table
    model 'length: {steps: 19, least_epochs: 3, most_epochs: 8}'
    expect_epochs 5 --batch-size 100
    expect_epochs 8 --batch-size 400
    expect_epochs 3 --batch-size 10
    expect_epochs 2 --batch-size 100 --epochs 2
    expect_epochs 10 --batch-size 400 --steps 10
}

# expect_decay VALUE FLAG...
expect_decay() {
    expect_status 0 train m.yaml houses.csv "${QUICK[@]}" --steps 1 "${@:2}"
    expect_json out ".[0].settings.weight_decay == $1"
}

test_the_decay_follows_the_training_rows_within_its_bound() {
    make_table
    model 'decay: {total: 2, most: 0.015}'
    expect_decay 0.005 --val-split 0
    expect_decay 0.01 --val-split 0.5
    expect_decay 0.015 --val-split 0.9
    expect_decay 0 --weight-decay 0
}

# Too much decay would leave a constant.
test_it_learns_from_thirty_rows() {
    awk 'BEGIN { print "a,b,y"; for (i = 0; i < 30; i++) print i / 4 "," i * 7 % 11 "," i + 0.5 }' >few.csv
    expect_status 0 train tabular few.csv "${QUICK[@]}" --epochs 100 --val-split 0 --run-dir run
    expect_status 0 eval run few.csv --json
    expect_json out '.[0].r2 > 0.9'
}

test_the_stand_in_gives_the_cpus_numbers() {
    # shellcheck source=tests/cuda/standin.sh
    source "$REPOSITORY/tests/cuda/standin.sh"
    make_table
    local device
    for device in cpu cuda; do
        expect_status 0 train tabular houses.csv --device $device --precision fp32 --verify off \
            --steps 2 --batch-size 16 --json
        jq 'select(.event == "epoch")' out >>epochs
    done
    expect_json epochs 'length == 2 and ([.[0].loss - .[1].loss, .[0].val_loss - .[1].val_loss] | all(fabs < 1e-5))'
}

test_a_resumed_run_keeps_its_length() {
    make_table
    model 'length: {steps: 19}'
    expect_epochs 5 --batch-size 100 --run-dir run
    expect_status 0 resume run --batch-size 400 --json
    expect_json out '.[-1].steps == 20'
}

# With a rate of 0, an epoch's loss is the members' mean, and the evaluation's is that of their mean.
test_members_train_on_their_own_losses_and_are_scored_together() {
    make_table
    printf '%s\n' 'layers: [{type: linear, units: 2, std: 1}, {type: members, count: 2}]' >m.yaml
    expect_epochs 1 --epochs 1 --lr 0 --run-dir run
    local apart
    apart=$(jq 'select(.event == "epoch") | .loss' out)
    expect_status 0 eval run houses.csv --json
    expect_json out ".[0].loss < 0.9 * $apart"
}

test_smoothing_changes_the_training_loss_and_not_validations() {
    make_table
    local flags=(mlp houses.csv --target town "${QUICK[@]}" --epochs 1 --lr 0)
    expect_status 0 train "${flags[@]}"
    jq 'select(.event == "epoch")' out >epochs
    expect_status 0 train "${flags[@]}" --label-smoothing 0.5
    jq 'select(.event == "epoch")' out >>epochs
    expect_json epochs '.[0].loss != .[1].loss and .[0].val_loss == .[1].val_loss'
    expect_status 0 train mlp quadratic "${QUICK[@]}" --steps 1 --label-smoothing 0.1
    expect_text out "label_smoothing does nothing"
}

# refuse TEXT LINE...
refuse() {
    printf '%s\n' "${@:2}" >m.yaml
    expect_status 2 show m.yaml houses.csv
    expect_text err "$1"
}

test_mistakes_are_named() {
    local head='{type: linear, units: auto}'
    make_table
    refuse "3 groups, which must divide" 'layers: [{type: linear, units: 4}, {type: linear, units: 3, groups: 3}]'
    refuse "divide among 2 members" "layers: [$head, {type: members, count: 2}]"
    refuse "must be the last" "layers: [{type: linear, units: 4}, {type: members, count: 2}, $head]"
    refuse "{type: categories, units: 8}" "layers: [$head]" 'table: {embed_above: 10}'
    refuse "did you mean 'bins'?" "layers: [$head]" 'table: {bin: 10}'
    refuse "needs 'steps'" "layers: [$head]" 'length: {most_epochs: 10}'
    refuse "most_epochs" "layers: [$head]" 'length: {steps: 9, least_epochs: 5, most_epochs: 4}'
    refuse "needs 'total'" "layers: [$head]" 'decay: {most: 0.1}'
    refuse "must be a map" "layers: [$head]" 'decay: 0.1'
    refuse "smooth_l1" "layers: [$head]" 'value_loss: bce'
}

# expect_close FILE FILE: of numbers, line for line.
expect_close() {
    paste "$1" "$2" | awk 'NF != 2 || ($1 - $2) ^ 2 > 1e-10 * (1 + $2 ^ 2) { exit 1 }' ||
        fail "$(paste "$1" "$2")"
}

# store_table_run.sh wrote it: encodings, a logarithm, a split by groups and an average of the weights.
test_a_stored_run_gives_its_numbers() {
    cp -R "$REPOSITORY/tests/runs/format-4-table/." .
    sed -i "s|\"/rows.csv\"|\"$PWD/rows.csv\"|" run/run.json
    expect_status 0 predict run rows.csv --json
    jq .prediction out >found
    expect_close found predictions.txt
    expect_status 0 resume run --steps 6 --json
    jq '.loss, .val_loss | numbers' out >found
    expect_close found later-losses.txt
}

run_tests

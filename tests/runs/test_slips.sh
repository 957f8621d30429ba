#!/bin/bash
# Easy slips get a true label, a notice or an error that names the cause, and never pass in silence.
# shellcheck source=tests/support/harness.sh
source tests/support/harness.sh

QUICK=(--device cpu --threads 1)

make_table() {
    awk 'BEGIN {
        print "size,town,price,level"
        for (row = 0; row < 60; row++) {
            print row * 37 % 101 ",town" row % 3 "," row * 1.5 "," (row % 7 ? "normal" : "low")
        }
    }' >houses.csv
}

# make_run FLAG...
make_run() {
    make_table
    expect_status 0 train mlp houses.csv "${QUICK[@]}" --epochs 1 --name first "$@"
}

# expect_part PART FLAG...
expect_part() {
    expect_status 0 eval first "${QUICK[@]}" --json "${@:2}"
    expect_json out ".[0].part == \"$1\""
}

test_only_the_runs_own_split_is_called_validation() {
    make_run --target price
    expect_part validation --seed 0 --val-split 0.2 --target price
    expect_equal "$(cat err)" ""
    local flag
    for flag in --seed=3 --val-split=0.5 --split=stratified --group=size; do
        expect_part resplit "$flag"
        expect_text err "warning: ${flag%=*} divides houses.csv anew"
    done
    expect_part validation --target size
    expect_text err "--target has no effect here" "predicts 'price'"

    { head -n 1 houses.csv && tail -n +2 houses.csv | sort; } >sorted.csv
    mv sorted.csv houses.csv
    expect_part resplit
    expect_text err "houses.csv has changed since the run began"
    expect_part all houses.csv
    expect_equal "$(cat err)" ""
}

test_weights_without_their_run_come_with_a_warning() {
    make_run --target price --save-weights first.safetensors
    local command=(eval mlp houses.csv "${QUICK[@]}" --target price --weights first.safetensors)
    expect_status 0 "${command[@]}"
    expect_text err "with the target's scale, is fitted afresh to houses.csv" "eval RUN DATASET --weights"
    expect_status 2 "${command[@]}" --ignore town
    expect_text err "eval RUN DATASET --weights"
    expect_refusal "names a model; give a run that trained it ('nntui runs' lists them), or --weights" \
        eval tabular houses.csv
}

test_a_removed_runs_name_is_free_though_its_folder_stays() {
    local notes=$XDG_STATE_HOME/nntui/runs/first/notes.txt
    make_run
    echo kept >"$notes"
    expect_status 0 remove first
    expect_refusal "is no run, but has that name" train mlp houses.csv --name first --run-dir other
    make_run
    expect_part validation
    expect_equal "$(cat "$notes")" kept
    expect_refusal "already a run called 'first'" train mlp houses.csv --name first
}

test_repeated_lists_and_misleading_names() {
    make_run --target size --target price
    expect_equal "$(grep -c "only the last --target counts; for several, write --target A,B" err)" 1
    expect_status 0 predict first houses.csv "${QUICK[@]}" --keep town --keep size,level --output answers.npy
    expect_equal "$(head -n 1 answers.npy | cut -d , -f 1-3)" town,size,level
    expect_text err "answers.npy gets CSV text"
}

test_the_f1_of_two_classes_names_its_class() {
    make_run
    expect_equal "$(grep -c "gives .*f1 [0-9.]* for 'normal'" err)" 2
    expect_status 0 runs
    expect_text out "for 'normal'"
    expect_status 0 compare first first
    expect_text out "both are for 'normal'"
}

test_a_column_of_many_values_is_not_called_an_identifier() {
    awk 'BEGIN {
        print "plane,size,delay"
        for (row = 0; row < 2000; row++) print "N" row % 1100 "X," row % 9 "," row * 0.5
    }' >flights.csv
    expect_status 0 show tabular flights.csv --categorical plane
    expect_text out embed
    expect_status 0 show tabular flights.csv
    expect_text out "'plane' is left out: it has very many different values; name it in --categorical"
}

test_a_flag_in_the_wrong_place_is_sent_to_the_right_one() {
    make_table
    expect_refusal "--keep here: it is for 'predict'" train mlp --keep id
    expect_refusal "it is for 'search', 'bench', 'doctor'" resume first --budget 5
    expect_refusal "--group COLUMN" train mlp --split group
    expect_refusal "changes what the loss means" search mlp houses.csv --try smooth_l1_beta=0.1,1
    expect_status 0 train --help
    expect_text out --no-keep-best --no-freeze-statistics
}

test_the_command_of_a_search_has_its_threads() {
    make_table
    expect_status 0 search mlp houses.csv "${QUICK[@]}" --epochs 1 --try lr=0.01,0.02 --json
    expect_json out '.[-2].command | contains(" --threads 1")'
}

test_a_score_that_rounds_to_zero_has_no_sign() {
    awk 'BEGIN {
        print "size,price"
        for (row = 0; row < 50; row++) print row % 7 "," (row % 2 ? 100.5 : -100.5) + (row == 0)
    }' >even.csv
    expect_status 0 train mlp even.csv "${QUICK[@]}" --epochs 1 --task regression --no-shuffle
    expect_equal "$(grep -c "guessing the mean gives .*r2 0.0000" err)" 1
}

run_tests

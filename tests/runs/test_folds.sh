#!/bin/bash
# Cross-validation, and splits by strata and by groups.
# shellcheck source=tests/support/harness.sh
source tests/support/harness.sh

PLAIN=(--mode deterministic --precision fp32 --threads 1 --batch-size 8 --epochs 2)

# 60 rows of 12 patients. One row in six is ill.
make_table() {
    awk 'BEGIN { print "patient,a,b,state"
                 for (i = 0; i < 60; i++) printf "p%d,%g,%d,%s\n", i / 5, sin(i), i % 6, i % 6 ? "well" : "ill" }' >rows.csv
    echo '{layers: [{type: linear, units: auto}], train: {dataset: rows.csv}}' >line.yaml
}

folds_of() {
    jq -c 'select(.event == "folds")' "$1"
}

test_each_fold_is_an_ordinary_run_and_they_are_summed_up() {
    make_table
    expect_status 0 train line.yaml "${PLAIN[@]}" --folds 3 --split stratified --run-dir run --json
    cp out whole
    folds_of whole | diff - <(folds_of run/events.jsonl)
    # shellcheck disable=SC2016 # for jq
    expect_json whole 'map(select(.event == "folds")) | length == 1 and (.[0] |
        (.folds | map(.val_auc)) as $all | ($all | add / 3) as $mean |
        ($all | length == 3) and (.mean.val_auc - $mean | fabs < 1e-12) and
        (.deviation.val_auc - ($all | map(pow(. - $mean; 2)) | add / 2 | sqrt) | fabs < 1e-12))'

    expect_status 0 train line.yaml "${PLAIN[@]}" --folds 3 --fold 2 --split stratified --json
    expect_json out ".[0].val_samples == 20 and all(.event != \"folds\") and
        map(.val_loss | numbers)[-1] == $(folds_of whole | jq '.folds[1].val_loss')"
    expect_status 0 eval run/fold-runs/2 --json
    expect_json out ".[0].loss - $(folds_of whole | jq '.folds[1].val_loss') | fabs < 1e-6"

    # The run itself is the one that there would be without folds, and does not repeat them.
    expect_status 0 train line.yaml "${PLAIN[@]}" --split stratified --json
    diff <(jq '.loss | numbers' out) <(jq '.loss | numbers' whole)
    expect_status 0 resume run --epochs 3 --json
    expect_json out 'all(.event != "folds")'
    expect_status 0 remove run --yes
    [[ ! -e run ]]
}

test_the_folds_are_printed() {
    make_table
    expect_status 0 train line.yaml "${PLAIN[@]}" --folds 2 --val-split 0 --keep-best
    expect_text out 'fold 2/2  val_loss' '(30 samples, epoch '
    expect_text err 'keep_best cannot choose' 'its folds divided 60 samples'
    expect_text out 'mean of 2 folds  val_loss'
}

test_uneven_folds_are_noticed() {
    make_table
    sed -i -E 's/^p[0-9],/early,/' rows.csv
    expect_status 0 train line.yaml "${PLAIN[@]}" --folds 2 --group patient
    expect_text err 'folds of 10 to 50 samples'
}

# interrupt SIGNAL STATUS
interrupt() {
    make_table
    "$NNTUI" train line.yaml "${PLAIN[@]}" --epochs 1000000000 --folds 2 --run-dir run >out 2>err &
    local job=$! status=0
    eventually grep -q '"step"' run/fold-runs/1/events.jsonl
    kill -s "$1" $job
    wait $job 2>/dev/null || status=$?
    ((status == $2)) || fail "status $status: $(cat err)"
    eventually grep -q '"state": *"stopped"' run/fold-runs/1/status.json
}

test_a_fold_saves_and_ends_with_its_run_and_goes_on_from_there() {
    interrupt KILL 137
    "$NNTUI" resume run --epochs 1 --json >out 2>err &
    local job=$!
    eventually grep -q '"event": *"resume"' run/fold-runs/1/events.jsonl
    expect_status 0 set run/fold-runs/1 epochs=1
    eventually grep -q '"step"' run/fold-runs/2/events.jsonl
    expect_status 0 set run/fold-runs/2 epochs=1
    wait $job
    expect_json run/events.jsonl 'any(.event == "folds") and last.reason == "finished"'
}

test_a_signal_stops_the_fold_and_keeps_the_folder() {
    interrupt TERM 143
    [[ -f run/run.json && ! -e run/fold-runs/2 ]]
}

test_a_run_that_is_stopped_among_its_folds_tells_what_it_has() {
    make_table
    local run=$XDG_STATE_HOME/nntui/runs/both
    "$NNTUI" train line.yaml "${PLAIN[@]}" --epochs 1000000000 --folds 2 --name both >first 2>said &
    local job=$!
    eventually grep -q '"step"' "$run/fold-runs/1/events.jsonl"
    expect_status 0 set "$run/fold-runs/1" epochs=1
    eventually grep -q '"step"' "$run/fold-runs/2/events.jsonl"
    expect_status 0 stop both
    wait $job
    expect_text first 'fold 1/2  val_loss'
    expect_equal "$(wc -l <first)" 1
    expect_text said 'stopped with 1 of 2 folds finished' "nntui resume $run"
    expect_status 0 runs
    expect_text out ' stopped ' '1 of 2 folds finished'

    expect_status 0 resume "$run/fold-runs/2" --epochs 1
    expect_status 0 resume both --epochs 1
    expect_text err 'going on with 2 of 2 folds finished'
    expect_equal "$(grep -c 'from step 0' err)" 0
}

test_folds_use_every_free_card_unless_the_run_names_one() {
    # shellcheck source=tests/cuda/standin.sh
    source "$REPOSITORY/tests/cuda/standin.sh"
    export STANDIN_DEVICES=3 STANDIN_MEMORY_BYTES=4000000000 STANDIN_TAKEN_BYTES=0,2000000000,0
    make_table
    local flags=("${PLAIN[@]}" --folds 3 --verify off --json)
    expect_status 0 train line.yaml "${flags[@]}" --run-dir spread
    cat spread/fold-runs/*/run.json >places
    expect_json places 'map(.device) | unique == ["cuda:0", "cuda:2"]'
    expect_status 0 train line.yaml "${flags[@]}" --run-dir named --device cuda:1
    cat named/fold-runs/*/run.json >places
    expect_json places 'all(.device == "cuda:1")'
    diff <(folds_of spread/events.jsonl | jq .folds) <(folds_of named/events.jsonl | jq .folds)

    # A fold that is stopped takes the other along, and that one saves.
    "$NNTUI" train line.yaml "${flags[@]}" --epochs 1000000000 --run-dir endless >out 2>err &
    local job=$! status=0
    eventually grep -q '"step"' endless/fold-runs/2/events.jsonl
    expect_status 0 stop endless/fold-runs/2
    wait $job || status=$?
    expect_equal $status 1
    expect_json endless/fold-runs/1/status.json '.[0].state == "stopped"'
    [[ ! -e endless/fold-runs/3 ]]
}

test_a_stratified_split_has_each_class_in_proportion() {
    make_table
    local seed
    for seed in 1 2 3; do
        expect_status 0 train line.yaml "${PLAIN[@]}" --split stratified --val-split 0.2 --seed $seed --json
        expect_json out '.[0] | .val_samples == 12 and (.baseline.val_accuracy * 12 | round) == 10'
    done
}

test_a_group_stays_on_one_side_on_both_back_ends_and_after_a_resume() {
    make_table
    local flags=("${PLAIN[@]}" --group patient --val-split 0.22 --schedule constant --json)
    expect_status 0 train line.yaml "${flags[@]}"
    expect_json out '.[0].val_samples == 15'
    local loss
    loss=$(jq -s 'map(.val_loss | numbers)[-1]' out)
    expect_status 0 train line.yaml "${flags[@]}" --epochs 1 --run-dir run
    expect_status 0 resume run --epochs 2 --json
    expect_json out "map(.val_loss | numbers)[-1] == $loss"

    # shellcheck source=tests/cuda/standin.sh
    source "$REPOSITORY/tests/cuda/standin.sh"
    expect_status 0 train line.yaml "${flags[@]}" --device cuda
    expect_json out "map(.val_loss | numbers)[-1] - $loss | fabs < 1e-5"
}

test_what_cannot_be_divided_so_is_refused_and_leaves_nothing() {
    make_table
    expect_status 2 train line.yaml --folds 13 --group patient --run-dir run
    expect_text err 'needs 13 groups, and the --group column has only 12'
    [[ ! -e run ]]
    expect_status 2 train line.yaml --folds 2 --fold 3
    expect_text err '--fold 3 needs --folds'
    expect_status 2 train line.yaml --folds 2 --window 3
    expect_text err 'follow each other in time'
}

run_tests

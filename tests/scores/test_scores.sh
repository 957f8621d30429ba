#!/bin/bash
# Scores are scikit-learn's, and say what they rest on.
# shellcheck source=tests/scores/support.sh
source tests/scores/support.sh

# check_case NAME FLAG...
check_case() {
    use_case "$1"
    expect_status 0 "${STANDING_STILL[@]}" "${@:2}" --name "$1" --json
    expect_validation out
    expect_status 0 eval "$1" "${@:2}" --threads 1 --json
    expect_eval out
}

test_validation_and_eval_agree_with_scikit_learn() {
    local name
    for name in value values log two-classes one-logit absent-class many-classes labels; do
        check_case "$name" --device cpu
    done
}

test_a_gpu_gives_the_same() {
    # shellcheck source=tests/cuda/standin.sh
    source "$REPOSITORY/tests/cuda/standin.sh"
    local name
    for name in values absent-class many-classes; do
        check_case "$name" --device cuda --precision fp32 --verify off
    done
}

test_ranks_give_the_same() {
    # shellcheck source=tests/ranks/support.sh
    source "$REPOSITORY/tests/ranks/support.sh"
    use_case absent-class
    on_ranks 3 "${STANDING_STILL[@]}" --device cpu --json >out
    expect_validation out
}

test_eval_scores_a_file() {
    use_case two-classes
    expect_status 0 eval "${JOB[@]}" --json
    expect_eval out
    expect_json out '.[0] | (.weights | endswith("two.safetensors")) and .step == null'

    # A run gives its preprocessing, and needs no checkpoint.
    expect_status 0 train "${JOB[@]}" --lr 1 --epochs 1 --run-dir moved
    rm -r moved/checkpoints
    expect_status 0 eval moved --weights "$WEIGHTS" --json
    expect_eval out

    expect_refusal "does not give the 2 outputs" eval moved --weights "$FILES/four.safetensors"
    expect_refusal "both say which weights" eval moved --weights "$WEIGHTS" --checkpoint last
    expect_refusal "missing.safetensors" eval moved --weights missing.safetensors
}

test_scores_come_with_what_they_rest_on() {
    use_case value
    expect_status 0 "${STANDING_STILL[@]}" --name sizes
    expect_text err "validating on the dataset's test set" "losses are on standardised targets" \
        "always guessing the mean gives mae " "epoch 1 gives mae "
    expect_status 0 eval sizes
    expect_text out "are the dataset's test set" "on standardised targets" "always guessing" "rmse "
    expect_status 0 runs
    expect_text out "val_rmse " "guessing gives r2 " "on the test set" "standardised targets"
    expect_status 0 runs --json
    expect_json out 'all(.val_is_test_set and .standardised_loss and .baseline.val_rmse > .kept_epoch.val_rmse)'
    expect_status 0 export sizes --format tensorboard --output logs
    expect_text logs/* "epoch/val_r2" "always guessing" "dataset's test set" "standardised targets"

    # Neither is said of classes, on a split or on a file that is named for validation.
    cp "$FILES/train.csv" train.csv
    cp "$FILES/test.csv" valid.csv
    echo '{path: train.csv, test: valid.csv}' >data.yaml
    local data
    for data in train.csv data.yaml; do
        expect_status 0 train "$FILES/linear.yaml" "$data" --target sick --epochs 1 --threads 1 --json
        expect_json out '.[0] | .baseline.val_auc == 0.5 and .val_is_test_set == null and .standardised_loss == null'
    done
}

run_tests

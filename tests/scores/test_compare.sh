#!/bin/bash
# What compare says of quality, and of the noise in a change of speed.
# shellcheck source=tests/scores/support.sh
source tests/scores/support.sh

test_quality_is_shown_beside_guessing() {
    use_case two-classes
    expect_status 0 "${STANDING_STILL[@]}" --name still
    expect_status 0 train "${JOB[@]}" --lr 0.1 --epochs 2 --seed 1 --name moved
    expect_status 0 compare still moved --json
    expect_scores out '.[0].a_epoch | plain' '.scores | map_values(numbers)'
    expect_json out '.[0] | .b_epoch.val_auc > .a_epoch.val_auc and .same_validation and .b_basis.val_is_test_set'
    expect_status 0 compare still moved
    expect_text out "(epoch 1 -> epoch 2)" "val_auc" "guessing gives 0.5000" "both are on the dataset's test set"

    use_case one-logit
    expect_status 0 "${STANDING_STILL[@]}" --name other
    expect_status 0 compare still other
    expect_text out "not the same loss" "validation samples or targets differ"
}

# The held-out answers are the opposite of the truth, so each epoch is worse than the one before.
test_quality_is_that_of_the_kept_weights() {
    cp "$FILES/data.yaml" "$FILES/train.csv" .
    sed 's/,yes/,-/g; s/,no/,yes/g; s/,-/,no/g' train.csv >test.csv
    use_case one-logit
    expect_status 0 train "${JOB[0]}" data.yaml "${JOB[@]:2}" --lr 0.05 --epochs 3 --keep-best --name worse --json
    mv out worse.jsonl
    expect_status 0 compare worse worse.jsonl --json
    expect_json out '.[0] | .a_epoch.epoch == 1 and .b_epoch.epoch == 1'
}

# write_log FILE STEPS MILLISECONDS: the last is a jq expression in the step's number.
write_log() {
    jq -nc "{event: \"start\", train_samples: 1000, settings: {batch_size: 10}},
            (range($2) | {event: \"step\", step: (. + 1), samples_per_s: (10000 / ($3))})" >"$1"
}

test_the_interval_follows_the_noise() {
    write_log steady 120 '10 + . % 7 / 100'
    write_log slower 120 '11 + . % 7 / 100'
    write_log spells 120 '11 + ([0, 2, -2, 0, -1, 1][. / 20 | floor])'
    write_log short 11 '11'
    expect_status 0 compare steady slower --json
    expect_json out '.[0] | [.slower_percent_low, .slower_percent, .slower_percent_high | round] == [5, 10, 16]'

    # The same median, but 2.571 deviations of log(11, 13, 9, 11, 10, 12) and 5% are a factor of 1.402.
    expect_status 0 compare steady spells --json
    expect_json out '.[0] | [.slower_percent_low, .slower_percent, .slower_percent_high | round] == [-22, 10, 54]'
    expect_status 0 compare steady spells
    expect_text out "within the noise"
    expect_status 0 compare steady short
    expect_text out "no interval"
}

run_tests

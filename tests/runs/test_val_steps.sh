#!/bin/bash
# Validations within an epoch, which here has 12 steps.
# shellcheck source=tests/support/harness.sh
source tests/support/harness.sh
# shellcheck source=tests/runs/live.sh
source tests/runs/live.sh

STEADY=("${EXACT[@]}" --schedule constant --val-split 0.1)

# What stands of a log's scores, once each resume has cut off what came after it.
scores_in() {
    jq -cs 'reduce .[] as $r ([]; if $r.event == "resume" then map(select(.step <= $r.step)) else . + [$r] end)
            | .[] | select(.event == "validation" or (.event == "epoch" and (.partial | not)))
            | {event, step, val_loss, best}' "$1/events.jsonl"
}

test_they_come_between_epochs_and_change_no_weight() {
    make_job
    expect_status 0 train model.yaml "${STEADY[@]}" --epochs 2 --json --save-weights plain.safetensors
    expect_json out 'any(.event == "validation") | not'
    expect_status 0 train model.yaml "${STEADY[@]}" --epochs 2 --val-steps 4 --val-every 5 --json \
        --save-weights validated.safetensors
    cmp plain.safetensors validated.safetensors
    expect_json out 'map(select(.val_loss) | [.event, .epoch, .step]) ==
        [["validation", 1, 4], ["validation", 1, 8], ["epoch", 1, 12],
         ["validation", 2, 16], ["validation", 2, 20], ["epoch", 2, 24]]'
    expect_json out 'map(select(.event == "validation")) | all(.val_mae > 0 and .val_seconds > 0)'

    # An epoch's time is that of its steps and of its own validation.
    expect_json out '(map(select(.event == "step" and .epoch == 1).step_ms) | add / 1000) /
        (map(select(.event == "epoch"))[0] | .seconds - .val_seconds) - 1 | fabs < 1e-6'

    mv out whole
    expect_status 0 train model.yaml "${STEADY[@]}" --steps 8 --json
    cat whole out >both
    expect_json both 'map(select(.step == 8 and .val_loss).val_loss) | length == 2 and .[0] == .[1]'
}

test_a_run_that_ends_within_an_epoch_ends_with_one() {
    make_job
    expect_status 0 train model.yaml "${STEADY[@]}" --steps 10 --val-steps 4 --run-dir between
    expect_text out 'step 4  val_loss ' 'step 8  val_loss ' '(partial)'
    expect_json between/events.jsonl 'map(select(.val_loss).step) == [4, 8, 10]'

    expect_status 0 train model.yaml "${STEADY[@]}" --steps 8 --val-steps 4 --json
    expect_json out 'map(select(.step == 8 and .val_loss)) | map(.event) == ["validation", "epoch"]
        and .[0].val_seconds == .[1].val_seconds and (.[1].best | not)'
}

test_they_count_for_the_best_and_the_patience_through_a_resume() {
    make_job
    local flags=("${STEADY[@]}" --lr 0.3 --accumulate 1 --val-steps 5 --patience 3)
    expect_status 0 train model.yaml "${flags[@]}" --steps 500 --run-dir whole --save-weights whole.safetensors
    expect_text err 'stopping early'
    scores_in whole >expected
    expect_json expected '(.[-4] | .best and .event == "validation") and (.[-3:] | all(.best | not))'
    expect_status 0 eval whole --json
    expect_json out ".[0].step == $(jq -s '.[-4].step' expected)"

    expect_status 0 train model.yaml "${flags[@]}" --steps 7 --run-dir parts
    expect_status 0 resume parts --steps 10
    expect_status 0 resume parts --steps 500 --save-weights parts.safetensors
    scores_in parts | diff expected -
    cmp whole.safetensors parts.safetensors
    expect_status 0 runs
    expect_text out "(the best: step $(jq -s '.[-4].step' expected))"
}

owes_one() {
    cat run/checkpoints/*-step-*/state.json | jq -es '.[-1].position.owes_validation == 1' >/dev/null
}

has_validated_again() {
    jq -es 'map(select(.event | IN("resume", "validation")))[-1].event == "validation"' run/events.jsonl
}

test_one_that_a_stop_cuts_short_is_made_on_resuming() {
    make_job
    echo '{generator: quadratic, samples: 20000, shape: [12]}' >data.yaml
    "$NNTUI" train model.yaml "${EXACT[@]}" --val-split 0.9 --val-steps 1 --epochs 1000000 --run-dir run &>run.err &
    RUN=$!
    # Nearly all of the time goes on validating, so the first stop will usually do.
    local stops
    for ((stops = 0; stops < 20; stops++)); do
        eventually has_validated_again
        expect_status 0 stop run
        expect_exit 0
        owes_one && break
        "$NNTUI" resume run &>run.err &
        RUN=$!
        eventually jq -es '.[-1].event != "end"' run/events.jsonl
    done
    owes_one
    local step
    step=$(jq -s '.[-1].steps' run/events.jsonl)
    expect_status 0 resume run --steps $((step + 1)) --json
    expect_json out "map(select(.val_loss).step) | unique == [$step, $step + 1]"
}

run_tests

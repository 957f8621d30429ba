#!/bin/bash
# Ranks under Open MPI give one process's numbers.
# shellcheck source=tests/support/harness.sh
source tests/support/harness.sh
# shellcheck source=tests/ranks/support.sh
source tests/ranks/support.sh
# shellcheck source=tests/screen/terminal.sh
source tests/screen/terminal.sh

ON_CPU=(--device cpu --threads 1)

# An epoch of each ends with fewer samples than ranks. JOB is what to train.
use_perceptron() {
    echo '{generator: quadratic, samples: 23, held_out: 9, shape: [12]}' >data.yaml
    echo 'layers: [{type: linear, units: 700}, tanh, {type: linear, units: 400}, tanh, {type: linear, units: auto}]' >model.yaml
    JOB=(model.yaml data.yaml --optimizer sgd --lr 0.003 --momentum 0.5 --batch-size 7 --clip-norm 1)
}

use_cnn() {
    echo '{generator: shapes, samples: 29, held_out: 13, shape: [3, 8, 8]}' >data.yaml
    echo 'layers: [{type: conv, channels: 5, kernel: 3}, tanh, {type: dropout, by: channel, rate: 0.2},
         {type: avgpool, kernel: 2}, flatten, dropout, {type: linear, units: auto}]' >model.yaml
    JOB=(model.yaml data.yaml --optimizer sgd --lr 0.05 --batch-size 7 --crop 1 --flip --class-weights balanced
        --resized-crop 0.5 --cutout 2)
}

use_gpt() {
    local i
    for i in $(seq 19); do
        echo "{\"prompt\": \"$i times $i\", \"completion\": \"=$((i ** 3 % 1000))\"}"
    done >sums.jsonl
    JOB=(tiny-gpt sums.jsonl --batch-size 7 --val-split 0.2 --lr 1e-4 --schedule constant --warmup 0)
}

# expect_same_numbers LOG LOG: every loss and score agrees within 1e-4. Some must be there.
expect_same_numbers() {
    local numbers='map(select(.event == "step" or .event == "epoch" or .event == "validation")
                       | .step, .loss, .val_loss, .val_accuracy, .val_mae, .val_miou | numbers)'
    jq -s "$numbers" "$1" >pair
    jq -s "$numbers" "$2" >>pair
    expect_json pair '(.[0] | length) == (.[1] | length) and (transpose | all(.[0] - .[1] | fabs < 1e-4))'
}

# on COUNT ARGUMENT...: adds to the log of that count.
on() {
    if (($1 == 1)); then
        "$NNTUI" "${@:2}" "${ON_CPU[@]}" --json
    else
        on_ranks "$@" "${ON_CPU[@]}" --json
    fi 2>err || fail "nntui ${*:2} on $1 failed: $(cat err)"
}

# in_stages NAME COUNT COUNT COUNT: each stage makes edits, and the second ends between two updates.
in_stages() {
    on "$2" train "${JOB[@]}" --steps 6 --run-dir "$1"
    on "$3" resume "$1" --steps 10 --batch-size 5 --accumulate 3 --val-steps 3
    on "$4" resume "$1" --steps 15 --optimizer rmsprop --lr 1e-5 --epsilon 1e-4 --recompute on
}

expect_stages_agree() {
    in_stages alone 1 1 1 >alone.json
    in_stages shared "$@" >shared.json
    expect_same_numbers alone.json shared.json
    expect_json shared.json "map(select(.event == \"resume\").ranks) == [$2, $3]"
}

test_a_perceptron_through_edits_and_other_counts() {
    use_perceptron
    expect_stages_agree 2 3 4
}

test_a_cnn_with_dropout_crops_and_class_weights() {
    use_cnn
    expect_stages_agree 3 4 1
}

test_tiny_gpt_with_prompts_left_out() {
    use_gpt
    expect_stages_agree 4 2 3
}

test_members_with_categories_and_smoothed_labels() {
    awk 'BEGIN { print "size,town,sold"; for (i = 0; i < 80; i++) print i ",town" i % 30 "," (i % 3 ? "yes" : "no") }' >data.csv
    JOB=(tabular data.csv --batch-size 31 --epochs 1 --label-smoothing 0.2 --class-weights balanced)
    on 1 train "${JOB[@]}" >alone.json
    on 3 train "${JOB[@]}" >shared.json
    expect_same_numbers alone.json shared.json
}

test_pixels_and_predictions_are_counted_once() {
    echo '{generator: masks, samples: 7, held_out: 5, shape: [3, 8, 8]}' >data.yaml
    echo 'layers: [{type: noise, name: z}, {type: add, from: [input, z]}, {type: conv, channels: auto, kernel: 3, padding: 1}]' >model.yaml
    on 1 train model.yaml data.yaml --batch-size 5 --crop 2 --epochs 1 >alone.json
    on 3 train model.yaml data.yaml --batch-size 5 --crop 2 --epochs 1 >shared.json
    expect_same_numbers alone.json shared.json

    use_cnn
    on 1 train "${JOB[@]}" --epochs 1 --run-dir alone >/dev/null
    on 2 train "${JOB[@]}" --epochs 1 --run-dir shared >/dev/null
    expect_equal "$(jq -e .evaluation.classes shared/views.json)" "$(jq .evaluation.classes alone/views.json)"
}

test_deterministic_mode_repeats_at_a_fixed_count() {
    use_perceptron
    sed -i 's/tanh,/batchnorm, tanh,/' model.yaml
    local name
    for name in first second; do
        on 3 train "${JOB[@]}" --mode deterministic --epochs 2 --checkpoint-every 3 --save-weights "$name" >/dev/null
    done
    cmp first second
}

test_continue_starts_a_run_and_then_resumes_it() {
    use_perceptron
    local script=(train "${JOB[@]}" --steps 4 --name job --continue)
    {
        on 2 "${script[@]}"
        on 1 resume job --steps 6 --lr 0.001
        on 2 "${script[@]}"
        on 1 "${script[@]}" --steps 8
    } >log
    expect_json log 'map(select(.event == "step") | [.step, .lr]) | map(.[0]) == [range(1; 9)] and last[1] == 0.001'
    expect_json log 'any(.text // "" | startswith("--lr is as the run began, so its later value of 0.001"))'
    expect_refusal "seed cannot change" "${script[@]}" --seed 5
    expect_refusal "is a run of model on" train mlp data.yaml --name job --continue
    expect_refusal "needs --name or --run-dir" train mlp data.yaml --continue
}

test_what_ranks_cannot_do_is_said() {
    use_perceptron
    sed -i 's/tanh,/batchnorm, tanh,/' model.yaml
    on_ranks 2 train "${JOB[@]}" "${ON_CPU[@]}" --batch-size 3 --steps 1 --name small >out 2>&1
    expect_text out "each batch has one sample on some ranks"
    expect_equal "$(grep -c $'\e' out)" 0
    on_ranks 2 eval small >out 2>err
    expect_text err "'eval' takes no ranks"
    on_ranks 2 model.yaml data.yaml >out 2>err || true
    expect_text err "the screen cannot run under a launcher"
}

# expect_unlike TEXT ARGUMENT...: rank 1 alone is given the arguments.
expect_unlike() {
    local status=0 usual=(train model.yaml data.yaml --device cpu --name unlike)
    on_ranks 1 "${usual[@]}" : -np 1 "$NNTUI" train "${@:2}" --device cpu --name unlike >out 2>err || status=$?
    expect_equal "$status" 2
    expect_text err "rank 1 on " "$1"
    [[ ! -e $XDG_STATE_HOME/nntui/runs/unlike ]]
}

test_ranks_that_differ_are_refused() {
    use_perceptron
    sed 's/23/24/' data.yaml >more.yaml
    sed 's/tanh/relu/' model.yaml >other.yaml
    expect_unlike "lr is 0.5" model.yaml data.yaml --lr 0.5
    expect_unlike "other data" model.yaml more.yaml
    expect_unlike "another model" other.yaml data.yaml
    expect_unlike "absent.yaml" absent.yaml data.yaml
}

has_reached() {
    jq -es "map(select(.event == \"step\")) | last.step >= $1" log
}

last_step() {
    jq -s 'map(select(.event == "step")) | last.step' log
}

# The replay takes the edits that stand, in one process.
steer_kill_and_resume() {
    on_ranks "$1" train "${JOB[@]}" "${ON_CPU[@]}" --lr 1e-4 --optimizer sgd --steps 1000000 --name live --json >log 2>err &
    eventually has_reached 2
    expect_status 0 set live batch_size=5 paused=true
    open_terminal 100 30
    start nntui attach live
    see '‖ paused'
    sleep 1.6 # or the next edit would be rewound together with that one
    expect_status 0 set live lr=2e-3 paused=false
    eventually has_reached $(($(last_step) + 3))
    press u
    see 'Rewind?'
    press Enter
    eventually grep -q '"event":"rewind"' log
    eventually has_reached $(($(last_step) + 3))
    pkill -9 -f -n -- "^$NNTUI train .* --name live"
    wait $! || true

    local end=$(($(last_step) + 3))
    on "$2" resume live --steps "$end" >resumed.json
    "$NNTUI" replay live --json >replayed.json 2>err
    expect_json replayed.json 'map(select(.event == "edit") | .key) | index("batch_size") and (index("lr") | not)'
    jq -c "select(.event == \"step\" and .step > $end - 3)" resumed.json >resumed
    jq -c "select(.event == \"step\" and .step > $end - 3)" replayed.json >replayed
    expect_same_numbers resumed replayed
}

test_long_a_perceptron_through_a_rewind_and_a_kill() {
    use_perceptron
    steer_kill_and_resume 4 3
}

test_long_a_cnn_through_a_rewind_and_a_kill() {
    use_cnn
    steer_kill_and_resume 2 4
}

test_long_tiny_gpt_through_a_rewind_and_a_kill() {
    use_gpt
    steer_kill_and_resume 3 2
}

test_a_fold_with_an_average_of_the_weights() {
    use_perceptron
    JOB+=(--steps 6 --ema 0.5 --split stratified --folds 3)
    on 1 train "${JOB[@]}" --fold 2 >alone.json
    on 2 train "${JOB[@]}" --fold 2 >ranks.json
    expect_same_numbers alone.json ranks.json
    if on_ranks 2 train "${JOB[@]}" --device cpu 2>err; then
        fail "folds were started under a launcher"
    fi
    expect_text err "with --fold"
}

run_tests

#!/bin/bash
# The optimizers' settings, accumulation over text and the sample's prompt, in whole runs.
# shellcheck source=tests/support/harness.sh
source tests/support/harness.sh
# shellcheck source=tests/runs/live.sh
source tests/runs/live.sh

test_a_switch_to_muon_takes_its_defaults_and_replays_bit_for_bit() {
    start_run run --no-decay vectors --save-weights steered.safetensors
    expect_status 0 set run optimizer=muon beta2=0.9 epsilon=1e-4
    eventually has_steps_after_last_edit run
    expect_refusal "no_decay cannot change" set run no_decay=0
    expect_status 0 stop run
    expect_exit 0

    expect_json run/events.jsonl 'map(select(.event == "edit")) | from_entries ==
        {optimizer: "muon", momentum: 0.95, weight_decay: 0.1, beta2: 0.9, epsilon: 1e-4}'
    expect_status 0 replay run --save-weights replayed.safetensors
    cmp steered.safetensors replayed.safetensors
}

test_muon_resumes_as_if_unbroken() {
    make_job
    local flags=("${EXACT[@]}" --optimizer muon --schedule constant --clip-norm 0.5)
    expect_status 0 train model.yaml "${flags[@]}" --steps 30 --save-weights whole.safetensors
    expect_status 0 train model.yaml "${flags[@]}" --steps 16 --run-dir run
    expect_status 0 resume run --steps 30 --save-weights resumed.safetensors
    cmp whole.safetensors resumed.safetensors
}

# Eight documents, of which the first two have few tokens that count and the next two many.
make_text_job() {
    local completion
    for completion in a b "a long answer" "the longest answer" c "some words" d "more words"; do
        jq -nc --arg completion "$completion" '{prompt: "say: ", $completion}'
    done >data.jsonl
    cat >model.yaml <<'YAML'
layers: [{type: embedding, units: 8}, tanh, {type: linear, units: auto}]
train: {dataset: data.jsonl, context: 32, optimizer: sgd, lr: 1, val_split: 0, shuffle: false}
YAML
}

test_accumulated_batches_of_text_equal_one_large_batch() {
    make_text_job
    expect_status 0 train model.yaml "${EXACT[@]}" --batch-size 4 --epochs 2 --run-dir large
    expect_status 0 train model.yaml "${EXACT[@]}" --batch-size 2 --accumulate 2 --epochs 2 --run-dir small
    "$NNTUI" eval large data.jsonl --json >losses
    "$NNTUI" eval small data.jsonl --json >>losses
    expect_json losses 'length == 2 and (.[0].loss - .[1].loss | fabs) < 1e-5'
}

test_text_resumes_in_mid_accumulation() {
    make_text_job
    local flags=("${EXACT[@]}" --batch-size 2 --accumulate 3)
    expect_status 0 train model.yaml "${flags[@]}" --steps 8 --save-weights whole.safetensors
    expect_status 0 train model.yaml "${flags[@]}" --steps 2 --run-dir run
    expect_json run/checkpoints/*-step-2/state.json '.[0].position.pending_batches == 2'
    expect_status 0 resume run --steps 8 --save-weights resumed.safetensors
    cmp whole.safetensors resumed.safetensors
}

test_a_prompt_is_kept_whole_or_refused() {
    local longest
    local -x prompt=$' a=b, "c" \\ %s\n\tÜber 日本語 🙂\n'
    longest=$(printf '"%.0s' $(seq 1023))
    start_run run --sample-prompt "first, words"
    expect_status 0 set run paused=true "sample_prompt=$longest" sample_prompt= "sample_prompt=$prompt"
    expect_refusal "at most 1023 bytes" set run "sample_prompt=$longest."
    expect_refusal "must be UTF-8" set run $'sample_prompt=\xff'
    expect_refusal "no control character" set run $'sample_prompt=\e[2J'
    expect_status 0 stop run
    expect_exit 0

    export longest
    expect_json run/events.jsonl 'map(select(.key == "sample_prompt") | .value) == [env.longest, "", env.prompt]'
    local last
    last=$(jq -s 'map(select(.event == "step"))[-1].step' run/events.jsonl)
    expect_status 0 resume run --steps $((last + 1)) --json
    expect_json out 'map(select(.event == "resume"))[0].settings.sample_prompt == env.prompt'
    expect_status 0 replay run --json
    expect_json out 'map(select(.event == "start"))[0].settings.sample_prompt == "first, words"'
}

run_tests

#!/bin/bash
# kill -9 at random moments, with checkpoints so frequent that many kills land during a save.
# NNTUI_KILLS says how many.
# shellcheck source=tests/support/harness.sh
source tests/support/harness.sh

FLAGS=(--mode deterministic --threads 2 --epochs 12 --accumulate 2 --schedule cosine)

# Every step appears exactly once when each resume cuts off what came after its checkpoint.
# shellcheck disable=SC2016 # jq's variables
UNBROKEN='reduce .[] as $r ([]; if $r.event == "resume" then map(select(.step <= $r.step))
          elif $r.event == "step" then . + [$r] else . end)
          | reduce .[] as $r (0; if . == $r.step - ($r.count // 1) then $r.step else -1 end) == 240'

test_a_killed_run_ends_as_an_unbroken_one() {
    expect_status 0 train bn-mlp "${FLAGS[@]}" --save-weights whole.safetensors
    local kills=0 process status
    while ((kills < ${NNTUI_KILLS:-5})); do
        rm -rf run resumed.safetensors
        "$NNTUI" train bn-mlp "${FLAGS[@]}" --checkpoint-every 3 --run-dir run >/dev/null 2>&1 &
        process=$!
        eventually test -e run/run.json
        for _ in 1 2 3 4 5; do
            sleep "0.$((RANDOM % 3))$((RANDOM % 10))"
            kill -9 "$process" 2>/dev/null || true
            status=0
            wait "$process" 2>/dev/null || status=$?
            kills=$((kills + (status == 137)))
            "$NNTUI" resume run --save-weights resumed.safetensors >/dev/null 2>err &
            process=$!
        done
        wait "$process" || fail "the last resume failed: $(cat err)"
        cmp whole.safetensors resumed.safetensors
        expect_json run/events.jsonl "$UNBROKEN"
    done
    echo "$kills kills"
}

run_tests

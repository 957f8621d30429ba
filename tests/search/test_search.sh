#!/bin/bash
# `search`, on the CPU: what it tries, what it keeps, and how it goes on.
# shellcheck source=tests/support/harness.sh
. tests/support/harness.sh
# shellcheck source=tests/search/support.sh
. tests/search/support.sh

SEARCH_HERE=(search model.yaml --device cpu --run-dir found)

# With the default seed, a list of two is tried in its order, and the second of four comes last.
SHORT_THEN_ENDLESS=(--threads 1 --try "epochs=2,100000000" --checkpoint-every 30)

test_the_best_is_an_ordinary_run_that_its_command_repeats() {
    make_job
    expect_status 0 "${SEARCH_HERE[@]}" --threads 2 --mode deterministic --json \
        --try lr=0.0001,0.03 --try batch-size=10,20
    expect_candidates 'map(.settings) | unique | length == 4'
    expect_candidates 'min_by(.val_loss) | .best and .epochs == 4 and .settings.lr == 0.03'
    expect_json out '.[-1].reason == "finished"'
    local least command
    least=$(jq -s 'map(select(.event == "candidate").val_loss) | min' out)
    command=$(jq -rs '.[-2].command' out)
    expect_equal "$(cd found/nntui-search && echo *)" "candidates.jsonl search.json"

    expect_status 0 runs --json
    expect_json out "length == 1 and .[0].state == \"finished\" and .[0].kept_epoch.val_loss == $least"
    expect_status 0 eval found --json
    expect_json out ".[0].loss / $least - 1 | fabs < 1e-6"
    expect_status 0 export found --output found.safetensors
    eval "\"\$NNTUI\" ${command#nntui } --save-weights again.safetensors" >/dev/null 2>&1
    cmp found.safetensors again.safetensors

    expect_status 0 resume found --epochs 5 --json
    expect_json out 'map(select(.event == "epoch").epoch) == [5]'
    expect_refusal "has changed since its search" "${SEARCH_HERE[@]}" --mode deterministic \
        --try lr=0.0001,0.03 --try batch-size=10,20
    expect_status 0 remove found
    [[ ! -e found ]] || fail "the folder is left: $(find found)"
}

test_told_nothing_it_begins_with_the_defaults_and_leaves_flags_alone() {
    make_job
    mv data.yaml $'donn\xe9es.yaml'
    expect_status 0 "${SEARCH_HERE[@]}" donn*.yaml --threads 1 --batch-size 30 --candidates 2
    expect_text out "--try lr=" "--try dropout_scale=" "--try ema=" "2 candidates in" "to train it again"
    grep -q '^ *1  finished .* lr=0.01 .*dropout_scale=1' out || fail "$(cat out)"
    ! grep -q batch_size out || fail "it searched a setting that a flag fixes"
}

test_a_hopeless_candidate_is_dropped() {
    make_job
    echo '{generator: quadratic, samples: 2000, held_out: 30, shape: [3]}' >data.yaml
    expect_status 0 "${SEARCH_HERE[@]}" --threads 1 --lr 0.1 --epochs 30 --json \
        --try batch_size=400,1,500,1000
    expect_candidates 'map(.state) == ["finished", "finished", "finished", "dropped"]'
    expect_candidates '.[3] | .settings.batch_size == 1 and .epochs < 30 and (.best | not)'
}

test_it_goes_on_after_sigkill_and_sigterm_until_the_budget_ends() {
    make_job
    start_search "${SEARCH_HERE[@]}" "${SHORT_THEN_ENDLESS[@]}"
    eventually compgen -G 'found/nntui-search/2/checkpoints/*-step-*'
    expect_refusal "is still going" remove found
    expect_status 2 "${SEARCH_HERE[@]}" "${SHORT_THEN_ENDLESS[@]}"
    local candidate spent
    candidate=$(pgrep -P "$SEARCH")
    kill -KILL "$SEARCH"
    expect_search_exit 137
    eventually is_dead "$candidate"
    expect_status 0 runs --json
    expect_json out 'map(.state) == ["crashed"]'
    expect_refusal "began with another --lr" "${SEARCH_HERE[@]}" "${SHORT_THEN_ENDLESS[@]}" --lr 1
    expect_refusal "takes no --lr" resume found --lr 1

    start_search resume found
    eventually grep -q '"event":"resume"' found/nntui-search/2/events.jsonl
    candidate=$(pgrep -P "$SEARCH")
    kill -TERM "$SEARCH"
    expect_search_exit 143
    is_dead "$candidate" || fail "a candidate is left"

    spent=$(jq -s '.[-2].seconds' events)
    expect_status 0 "${SEARCH_HERE[@]}" "${SHORT_THEN_ENDLESS[@]}" --json \
        --budget "$(jq -n "$spent + 0.3")"
    cat events out >all
    expect_json all 'map(select(.event == "candidate") | [.number, .state])
                     == [[1, "finished"], [2, "stopped"]]'
    expect_json out ".[-2].seconds >= $spent + 0.3 and .[-1].reason == \"finished\""
    expect_status 0 eval found --json
    expect_json all "map(select(.best == true).val_loss)[-1] / $(jq .loss out) - 1 | fabs < 1e-6"
}

test_an_interruption_changes_no_candidate() {
    make_job
    local command=("${SEARCH_HERE[@]}" --threads 1 --try lr=0.001..0.1 --json)
    local outcomes='select(.event == "candidate") | [.number, .settings, .val_loss]'
    "$NNTUI" "${command[@]}" --candidates 3 | jq -c "$outcomes" >whole
    expect_status 0 remove found
    "$NNTUI" "${command[@]}" --candidates 1 | jq -c "$outcomes" >parts
    "$NNTUI" "${command[@]}" --candidates 3 | jq -c "$outcomes" >>parts
    expect_equal "$(wc -l <whole)" 3
    expect_equal "$(cat parts)" "$(cat whole)"

    sed -i 's/samples: 60/samples: 70/' data.yaml
    expect_status 2 "${command[@]}" --candidates 4
    expect_text err "the dataset has changed"
}

# A run's status is renewed only every few seconds, and a candidate is ranked by it.
test_a_killed_run_regains_the_scores_of_its_checkpoints() {
    make_job
    expect_status 0 train model.yaml --device cpu --keep-best --run-dir killed
    local scores='[.best_epoch, .last_epoch] | map(.step, (.val_loss, .val_mae | . * 1e9 | round))' before
    before=$(jq -c "$scores" killed/status.json)
    jq '.state = "running" | del(.best_epoch, .last_epoch)' killed/status.json >stale
    mv stale killed/status.json
    expect_status 0 resume killed
    expect_equal "$(jq -c "$scores" killed/status.json)" "$before"
}

test_what_cannot_be_ranked_is_refused() {
    make_job
    expect_refusal "changes the validation samples" "${SEARCH_HERE[@]}" --try seed=1,2
    expect_refusal "takes no folds" "${SEARCH_HERE[@]}" --folds 3
    expect_refusal "no sample to validate on" "${SEARCH_HERE[@]}" --val-split 0
    expect_status 1 "${SEARCH_HERE[@]}" --optimizer sgd --try lr=1e20
    expect_text err "every candidate diverged"
    expect_status 1 "${SEARCH_HERE[@]}" --try freeze=absent
    expect_text err "there is no layer called 'absent'"
    [[ ! -e found ]] || fail "a folder is left: $(find found)"

    expect_status 1 "${SEARCH_HERE[@]}" --budget 0.001
    expect_text err "a larger --budget"
}

test_the_shell_completes_keys_and_runs_to_remove() {
    make_job
    expect_status 0 complete -- search mlp --try
    expect_text out lr= ema=
    ! grep -q seed= out || fail "it offers what cannot be searched"
    expect_status 0 train model.yaml --device cpu --steps 1 --name first
    expect_status 0 complete -- remove other
    expect_text out first
}

run_tests

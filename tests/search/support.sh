# shellcheck shell=bash
# A job whose candidates take milliseconds, and what is needed to watch a search.

make_job() {
    echo '{generator: quadratic, samples: 60, held_out: 30, shape: [3]}' >data.yaml
    cat >model.yaml <<'YAML'
layers: [{type: linear, units: 8}, relu, {type: dropout, rate: 0.1}, {type: linear, units: auto}]
train: {dataset: data.yaml, batch_size: 20, epochs: 4, lr: 0.01, verify: off}
YAML
}

# start_search ARGUMENT...: in the background, in the folder "found".
start_search() {
    "$NNTUI" "$@" --json >>events 2>search.err &
    SEARCH=$!
}

# expect_search_exit STATUS
expect_search_exit() {
    local status=0
    wait "$SEARCH" 2>/dev/null || status=$?
    expect_equal "$status" "$1" || fail "$(cat search.err)"
}

# is_training NUMBER: that candidate has a validation in its log.
is_training() {
    grep -q '"event":"epoch"' "found/nntui-search/$1/events.jsonl"
}

# is_dead PID: an orphan may have nobody to collect it.
is_dead() {
    [[ $(ps -o stat= -p "$1") != [^Z]* ]]
}

# expect_candidates FILTER: of the candidate events in the file "out".
expect_candidates() {
    expect_json out "map(select(.event == \"candidate\")) | $1"
}

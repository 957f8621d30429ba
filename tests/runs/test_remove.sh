#!/bin/bash
# `remove` deletes what a run keeps, and nothing else.
# shellcheck source=tests/support/harness.sh
. tests/support/harness.sh
# shellcheck source=tests/runs/live.sh
. tests/runs/live.sh

# make_run FLAG...
make_run() {
    make_job
    expect_status 0 train model.yaml --threads 1 --steps 1 "$@"
}

expect_runs() {
    expect_equal "$("$NNTUI" runs --json 2>/dev/null | jq -r .name | sort | xargs)" "$*"
}

test_runs_go_by_name_or_folder_and_their_names_are_free_again() {
    make_run --name first
    make_run --name second --run-dir elsewhere
    make_run --name third
    expect_status 0 remove first elsewhere/ second
    expect_equal "$(xargs <out)" "removed first removed second"
    expect_equal "$(ls "$XDG_STATE_HOME/nntui/runs")" third
    [[ ! -e elsewhere ]] || fail "the folder is left"
    make_run --name second
    expect_runs second third
}

test_the_users_files_stay() {
    mkdir project
    echo kept >project/notes.txt
    make_run --name guest --run-dir project
    echo kept >project/checkpoints/mine.txt
    expect_status 0 remove guest
    expect_text out "stays, with any other files in it"
    expect_equal "$(find project -type f | sort | xargs)" "project/checkpoints/mine.txt project/notes.txt"
    expect_runs
}

test_what_is_no_run_is_refused_and_then_nothing_goes() {
    make_run --name first
    mkdir photos other
    echo kept >photos/events.jsonl
    echo '{"tool": "another"}' >other/run.json
    local word
    for word in photos other model.yaml absent . .. "" "$XDG_STATE_HOME/nntui/runs"; do
        expect_status 2 remove first "$word"
    done
    expect_runs first
    expect_equal "$(echo photos/* other/*)" "photos/events.jsonl other/run.json"
}

test_an_unreadable_run_can_go() {
    make_run --name broken
    echo '{' >"$XDG_STATE_HOME/nntui/runs/broken/run.json"
    expect_status 0 remove broken
    expect_equal "$(ls "$XDG_STATE_HOME/nntui/runs")" ""
}

test_a_live_run_stays_until_it_has_ended() {
    start_run live
    expect_refusal "is still going" remove live --yes
    kill -KILL "$RUN"
    expect_exit 137 2>/dev/null
    expect_status 0 remove live
    [[ ! -e live ]] || fail "the folder is left: $(find live)"
}

run_tests

#!/bin/bash
# A search on the screen, from its start to the removal of its best.
# shellcheck source=tests/support/harness.sh
. tests/support/harness.sh
# shellcheck source=tests/screen/terminal.sh
. tests/screen/terminal.sh
# shellcheck source=tests/search/support.sh
. tests/search/support.sh

test_a_search_is_watched_left_stopped_and_removed() {
    make_job
    open_terminal 80 24
    start "nntui search model.yaml --device cpu --threads 1 --try epochs=2,100000000 --name found"
    see '● searching' 'Least validation loss' 'Ranking' '1  finished' '2  at 0%'
    press 5 x
    see 'found is still going'
    press q d
    see 'to return: nntui attach found' 'status=0'

    start "nntui attach found"
    see '● searching' '1  finished'
    press q q
    see 'to go on with the search: nntui resume found' 'status=0'
    eventually grep -q '"stopped"' "$XDG_STATE_HOME/nntui/runs/found/nntui-search/search.json"

    start "nntui remove found"
    see 'Delete this run'
    press Enter
    see 'nothing was deleted' 'status=1'

    start "nntui attach found"
    see '■ finished'
    press 8
    see '■ stopped' '2  waiting'
    press 5 x
    see 'Delete the run found'
    press Escape
    see_no 'Delete the run found'
    [[ -e $XDG_STATE_HOME/nntui/runs/found/run.json ]] || fail "Esc deleted the run"
    press x y
    see 'removed found'
    expect_equal "$(ls "$XDG_STATE_HOME/nntui/runs")" ""
}

run_tests

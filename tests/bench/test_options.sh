#!/bin/bash
# What compare.py makes of options that it cannot follow. No peer is needed.
# shellcheck source=tests/support/harness.sh
source tests/support/harness.sh

# compare STATUS ARGUMENT...
compare() {
    local status=0
    python3 -B "$REPOSITORY/tests/bench/compare.py" --nntui "$NNTUI" "${@:2}" >out 2>err || status=$?
    ((status == $1)) || fail "status $status: $(cat err)"
}

test_numbers_that_would_time_nothing_are_refused_by_name() {
    compare 2 --rounds 0
    expect_text err "--rounds: give at least 1"
    compare 2 --seconds -1
    expect_text err "--seconds: give 0.01 to"
}

test_the_cpu_gets_no_column_for_graphs() {
    compare 0 --peers torch-graph --device cpu --models ""
    expect_text err "no CUDA graphs, so left out: torch-graph"
    expect_text out nntui
    expect_equal "$(grep -c torch-graph out)" 0
}

run_tests

#!/bin/bash
# Real runs under mpirun, whose ranks are killed, stopped and signalled.
# shellcheck source=tests/support/harness.sh
. tests/support/harness.sh
# shellcheck source=tests/ranks/support.sh
. tests/ranks/support.sh
# shellcheck source=tests/ranks/processes.sh
. tests/ranks/processes.sh

HOST=$(uname -n)

make_job() {
    echo '{generator: quadratic, samples: 330, shape: [12]}' >data.yaml
    echo '{layers: [{type: linear, units: 9}, relu, {type: linear, units: auto}],
           train: {dataset: data.yaml, batch_size: 24, threads: 1, epochs: 1000000, val_every: 1000000}}' >model.yaml
}

# When it sees a rank die, mpirun kills the rest after a second, and that would be a race. So here it
# does not see it, like srun, which lets them go on.
# shellcheck disable=SC2016 # for the inner shell
WRAPPER='"$@" & echo $! >"pid.$OMPI_COMM_WORLD_RANK"; wait $!; status=$?; ((status != 137)) || sleep 100; exit $status'

# start FLAG...: two ranks, which train on after a signal to rank 1 has made them save.
start() {
    make_job
    launch 2 bash -c "$WRAPPER" - "$NNTUI" train model.yaml --run-dir run "$@" >out 2>err &
    job=$!
    eventually grep -q '"event": *"step"' run/events.jsonl
    signal USR1 1
    eventually grep -q '"event": *"checkpoint"' run/events.jsonl
}

expect_to_resume() {
    local saved
    saved=$(jq -s 'map(select(.event == "checkpoint"))[-1].step' run/events.jsonl)
    expect_status 0 resume run --steps $((saved + 5)) --json
    expect_json out "any(.event == \"resume\" and .step == $saved) and last.steps == $saved + 5"
}

expect_logged_error() {
    expect_text err "$1"
    expect_json run/events.jsonl "last | .event == \"end\" and .reason == \"error\" and (.text | contains(\"$1\"))"
}

a_killed_rank() {
    start
    signal KILL 1
    finish 1
    expect_logged_error "rank 1 on $HOST has died"
    expect_to_resume
}

a_stopped_rank() {
    start --rank-timeout 2
    signal STOP 1
    finish 1
    expect_logged_error "rank 1 on $HOST has given no sign of life"
    expect_to_resume
}

rank_0_killed() {
    start
    signal KILL 0
    finish 1
    expect_text err "rank 0 on $HOST has died"
    expect_to_resume
}

rank_0_stopped() {
    start --rank-timeout 2
    signal STOP 0
    finish 1
    expect_text err "rank 0 on $HOST has given no sign of life"
    expect_to_resume
}

a_signal_to_another_rank_stops_and_saves() {
    start
    signal TERM 1
    finish 143
    expect_json run/events.jsonl 'last.reason == "stopped" and last.steps == map(select(.event == "checkpoint"))[-1].step'
}

test_a_lost_rank_is_named_and_the_run_resumes() {
    side_by_side a_killed_rank a_stopped_rank rank_0_killed rank_0_stopped a_signal_to_another_rank_stops_and_saves
}

test_the_launcher_of_another_mpi_starts_no_run() {
    make_job
    MPI_LOCALRANKID=0 PMI_SIZE=2 expect_refusal "MPICH's mpirun started 2 processes, but" train model.yaml --run-dir run
    expect_text err "make MPICC="
    [[ ! -e run ]]
}

run_tests

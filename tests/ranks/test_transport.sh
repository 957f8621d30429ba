#!/bin/bash
# Both transports, through the scenes of player/player.c.
# shellcheck source=tests/support/harness.sh
. tests/support/harness.sh
# shellcheck source=tests/ranks/processes.sh
. tests/ranks/processes.sh

PLAYER=${NNTUI%/*}/tests/ranks/player/player
HOST=$(uname -n)

need_mpi() {
    # shellcheck source=tests/ranks/support.sh
    . "$REPOSITORY/tests/ranks/support.sh"
}

# start spawn|mpi COUNT SCENE [RANK]: sets `job`, and returns once every rank is there.
start() {
    if [[ $1 == mpi ]]; then
        need_mpi
        launch "$2" "$PLAYER" join "${@:2}" >out 2>err &
    else
        "$PLAYER" spawn "${@:2}" >out 2>err &
    fi
    job=$!
    for ((rank = 0; rank < $2; rank++)); do
        eventually test -s "pid.$rank"
    done
}

numbers_are_right() {
    start "$1" 3 numbers
    finish 0
    expect_equal "$(cat err)" ""
    expect_equal "$(cat place.2)" "2 of 3 on $HOST"
}

a_child_is_alone() {
    start "$1" 2 child
    finish 0
}

rank_0_cannot_run_far_ahead() {
    start "$1" 2 run-ahead 1
    finish 1
    expect_text err "rank 1 on $HOST has left the run"
    (($(cat sent.0) > 1 && $(cat sent.0) < 10000)) || fail "rank 0 sent $(cat sent.0)"
}

leaving_cancels() {
    start "$1" 3 leave 0
    finish 0
    expect_equal "$(cat failure.1)" "rank 0 has left the run"
    expect_equal "$(cat failure.2 err)" "rank 0 has left the run"
}

a_pause_is_no_fault_and_costs_little() {
    start "$1" 2 pause
    finish 0
    expect_json used.1 '.[0] < 0.5'
}

a_hang_is_named() {
    start "$1" 3 "$2" "$3"
    finish 1
    expect_text err "rank $3 on $HOST hangs: the others have waited 1.5 s for it"
}

giving_up_is_named() {
    start "$1" 3 give-up 2
    finish 1
    expect_text err "rank 2 on $HOST: there is no room"
}

# a_lost_rank_is_named SCENE SIGNAL RANK TEXT
a_lost_rank_is_named() {
    start spawn 3 "$1"
    signal "$2" "$3"
    finish nonzero
    expect_equal "$(grep -c "rank $3 on $HOST has $4" err)" 1
}

a_stopped_child_does_not_outlive_rank_0() {
    start spawn 3 patient-steps
    signal STOP 1
    signal KILL 0
    finish 137
}

stopping_all_is_no_fault() {
    start spawn 3 steps
    signal STOP 0 1 2
    sleep 2
    signal CONT 0 1 2
    sleep 0.5
    signal KILL 1
    finish 1
    expect_equal "$(cat err)" "rank 1 on $HOST has died"
}

signals_reach_rank_0_once() {
    start spawn 3 signals
    signal HUP 1
    for name in INT USR1 USR2 XCPU; do
        signal "$name" 1 2
        eventually grep -qx "$(kill -l "$name")" out
    done
    signal TERM 2
    finish 0
    expect_equal "$(xargs <out)" "$(kill -l INT USR1 USR2 XCPU TERM | xargs)"
}

ON_BOTH=(numbers_are_right a_child_is_alone rank_0_cannot_run_far_ahead leaving_cancels
    a_pause_is_no_fault_and_costs_little giving_up_is_named)

test_spawned_ranks() {
    side_by_side "${ON_BOTH[@]/%/ spawn}" "a_hang_is_named spawn "{"hang 1","own-wait 2"} \
        "a_lost_rank_is_named patient-steps KILL "{0,1}" died" \
        "a_lost_rank_is_named steps STOP "{0,1}" given" \
        a_stopped_child_does_not_outlive_rank_0 stopping_all_is_no_fault signals_reach_rank_0_once
    "$PLAYER" spawn 1 numbers
}

# test_faults.sh has ranks that are killed or stopped under mpirun.
test_ranks_under_mpirun() {
    need_mpi
    side_by_side "${ON_BOTH[@]/%/ mpi}" "a_hang_is_named mpi hang 1"
}

# expect_refused TEXT VARIABLE=VALUE...
expect_refused() {
    local status=0
    env "${@:2}" "$PLAYER" join 2 numbers 2>err || status=$?
    expect_equal "$status" 2
    expect_text err "$1"
}

test_what_counts_as_a_launcher() {
    need_mpi
    for variables in SLURM_NTASKS=4 SLURM_STEP_NUM_TASKS=1 "SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=1" \
        "OMPI_COMM_WORLD_SIZE=1 SLURM_STEP_NUM_TASKS=4" "PMI_SIZE=2 NNTUI_ALONE=1"; do
        # shellcheck disable=SC2086 # several words
        env $variables "$PLAYER" join 1 alone
    done
    expect_refused "started 2 processes, but the MPI plug-in was built for Open MPI" PMI_SIZE=2
    expect_refused "srun --mpi=pmix" SLURM_STEP_NUM_TASKS=4
    expect_refused "has no MPI plug-in" OMPI_COMM_WORLD_SIZE=2 NNTUI_MPI_PLUGIN=none.so

    # Below a wrapper, each is a rank; and MPI's world must be the launcher's.
    # shellcheck disable=SC2016 # for the inner shell
    launch 2 bash -c 'OMPI_COMM_WORLD_SIZE=3 "$0" join 2 numbers; echo $?' "$PLAYER" >out 2>err
    expect_equal "$(xargs <out)" "2 2"
    expect_equal "$(grep -c "started 3 processes, but .* cannot join them" err)" 2
}

test_another_version_is_refused_on_every_rank() {
    need_mpi
    local version
    version=$("$NNTUI" --version | cut -d ' ' -f 2)
    LC_ALL=C sed "s/${version//./\\.}\x00/${version//[0-9]/9}\x00/g" "$PLAYER" >other
    LC_ALL=C sed "s/${version//./\\.}\x00/${version//[0-9]/9}\x00/g" "$NNTUI_MPI_PLUGIN" >other.so
    chmod +x other
    expect_refused "belongs to another version" OMPI_COMM_WORLD_SIZE=2 NNTUI_MPI_PLUGIN=./other.so

    # shellcheck disable=SC2016 # for the inner shell
    local noting_status=(bash -c '"$@" join 2 numbers; echo $?' -)
    launch 1 "${noting_status[@]}" "$PLAYER" : -np 1 "${noting_status[@]}" env NNTUI_MPI_PLUGIN=./other.so ./other >out 2>err
    expect_equal "$(xargs <out)" "2 2"
    expect_equal "$(grep -c "rank 1 on $HOST is nntui ${version//[0-9]/9} .* rank 0 on $HOST is $version" err)" 2
}

run_tests

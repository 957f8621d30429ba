#!/bin/bash
# A run on several stand-in GPUs, from the setup view to the death of a rank.
# shellcheck source=tests/support/harness.sh
. tests/support/harness.sh
# shellcheck source=tests/screen/terminal.sh
. tests/screen/terminal.sh
# shellcheck source=tests/cuda/standin.sh
. tests/cuda/standin.sh

[[ -e ${NNTUI_STANDIN:-}/driver/libnccl.so.2 ]] || skip "this build has no stand-in NCCL"
export STANDIN_DEVICES=2 STANDIN_SKIP_WORK=2

test_setup_starts_ranks_and_a_paused_run_notices_a_dead_one() {
    open_terminal 80 24
    start "nntui --verify off --epochs 1000000"
    see 'nntui train small-cnn'
    press k k k k k
    see 'nntui train lstm sequences' 'devices'
    press Tab Tab j Right
    see '--devices all'
    press Enter
    see '2 ranks on cuda' 'slowest'
    press 7 Space
    see 'cuda:0' 'cuda:1' 'MHz' '‖ paused'

    pkill -KILL -P "$("$NNTUI" runs --json | jq .pid)"
    see '✗ error' "rank 1 on $HOSTNAME has died"
}

run_tests

#!/bin/bash
# Usage: tests/screen/measure.sh NNTUI [MODEL [FLAG...]]
# Reports what the screen costs at 120x40. This is a measurement, not a test.
set -eu
NNTUI=$(realpath "$1")
cd "$(dirname "$0")/../.."
# shellcheck source=tests/support/harness.sh
. tests/support/harness.sh
# shellcheck source=tests/screen/terminal.sh
. tests/screen/terminal.sh

SPAN=10
folder=$(mktemp -d)
cd "$folder"
export XDG_STATE_HOME=$folder/state
open_terminal 120 40
trap 'close_terminal; rm -rf "$folder"' EXIT

# CPU time of the main threads of the screen and of the run, which is the hub.
nanoseconds() {
    local own hubs
    read -r own _ <"/proc/$screen/task/$screen/schedstat"
    read -r hubs _ <"/proc/$run/task/$run/schedstat"
    echo $((own + hubs))
}

report() {
    local time_before bytes_before
    time_before=$(nanoseconds)
    bytes_before=$(wc -c <output)
    sleep $SPAN
    awk -v name="$1" -v span=$SPAN -v bytes=$(($(wc -c <output) - bytes_before)) \
        -v time=$(($(nanoseconds) - time_before)) \
        'BEGIN { printf "%s: %.0f bytes/s, %.2f%% of a core\n", name, bytes / span, time / span / 1e7 }'
}

# Looking takes time too, so this is an upper bound.
press "TERM=xterm-256color nntui"
started=${EPOCHREALTIME/./}
press Enter
until is_shown 'Choose what to train'; do :; done
echo "setup screen: within $(((${EPOCHREALTIME/./} - started) / 1000)) ms"
press q
see_no 'Choose what to train'

in_tmux pipe-pane "cat >>'$folder/output'"
start "TERM=xterm-256color sh -c 'echo \$\$ >pid; exec nntui ${2:-event-mlp} ${*:3} --epochs 100000 --name measured'"
see '● training'
eventually test -s state/nntui/runs/measured/status.json
screen=$(cat pid)
run=$(jq .pid state/nntui/runs/measured/status.json)
report 'training, at first'
report 'training, later'
press Space
see '‖ paused'
report paused

#!/bin/bash
# Usage: tests/screen/capture.sh NNTUI
# Prints the overview of a real run, in which the batch size was doubled after the first epoch.
set -eu
NNTUI=$(realpath "$1")
cd "$(dirname "$0")/../.."
# shellcheck source=tests/support/harness.sh
. tests/support/harness.sh
# shellcheck source=tests/screen/terminal.sh
. tests/screen/terminal.sh

folder=$(mktemp -d)
cd "$folder"
export XDG_STATE_HOME=$folder/state
open_terminal 100 28
trap 'close_terminal; rm -rf "$folder"' EXIT

# An epoch may take longer than a test would wait.
await() {
    until is_shown "$1"; do
        if is_shown 'could not start' || is_shown 'status='; then
            fail "$(screen_text)"
        fi
        sleep 0.2
    done
}

start nntui small-cnn fashion-mnist --name first-try
await 'epoch 2/'
press ']'
await 'epoch 3/'
see_no 'batch_size → 128'
sleep 1
in_tmux capture-pane -p

# shellcheck shell=bash
# Drives the real program in a tmux server of its own. Needs the harness, and an empty folder.

export LC_ALL=C.UTF-8
unset NO_COLOR TMUX

in_tmux() {
    tmux -u -S "$PWD/.tmux" -f /dev/null "$@"
}

# Runs outlive their screens by design, so each is stopped by its folder.
close_terminal() {
    local run
    # A hang-up can kill LeakSanitizer's helper, which the program then waits for at full speed.
    pkill -KILL -P "$(in_tmux display-message -p '#{pane_pid}' 2>/dev/null)" 2>/dev/null || true
    in_tmux kill-server 2>/dev/null || true
    for run in "$XDG_STATE_HOME"/nntui/runs/*; do
        "$NNTUI" stop "$run" >/dev/null 2>&1 || true
    done
}

# open_terminal COLUMNS ROWS: a shell that finds the program as nntui.
open_terminal() {
    trap close_terminal EXIT
    mkdir .bin
    ln -s "$NNTUI" .bin/nntui
    in_tmux new-session -d -x "$1" -y "$2" \
        "PATH='$PWD/.bin:$PATH' PS1='ready> ' HISTFILE= bash --norc --noprofile"
    see 'ready>'
}

screen_text() {
    in_tmux capture-pane -p -J
}

is_shown() {
    [[ $(screen_text) == *"$1"* ]]
}

is_gone() {
    ! is_shown "$1"
}

see() {
    local text
    for text in "$@"; do
        eventually is_shown "$text" || fail "$(screen_text)" || return 1
    done
}

see_no() {
    eventually is_gone "$1" || fail "$(screen_text)"
}

# Takes tmux's names of keys, such as Enter and C-c, and plain text.
press() {
    in_tmux send-keys -- "$@"
}

paste_text() {
    in_tmux set-buffer -- "$1"
    in_tmux paste-buffer -p
}

# The shell then prints the command's exit status.
start() {
    press "clear; $*; echo status=\$?" Enter
}

resize() {
    in_tmux resize-window -x "$1" -y "$2"
}

is_restored() {
    [[ $(in_tmux display-message -p '#{alternate_on}#{cursor_flag}') == 01 ]]
}

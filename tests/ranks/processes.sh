# shellcheck shell=bash
# Sourced by scripts that disturb ranks. `job` is what started them, with its errors in the file err,
# and the file pid.N holds the process number of rank N.

job=

# A zombie is gone too: nothing in a container need reap it.
is_gone() {
    [[ $(ps -o stat= -p "$1") != [^Z]* ]]
}

# finish STATUS: and no rank is left. `nonzero` takes any failure, for when a signal or the launcher
# chooses the status.
finish() {
    local status=0 file
    eventually is_gone "$job"
    wait "$job" 2>/dev/null || status=$?
    [[ $status == "$1" || ($1 == nonzero && $status != 0) ]] || fail "status $status, not $1: $(cat err)"
    for file in pid.*; do
        eventually is_gone "$(cat "$file")"
    done
}

# signal NAME RANK...
signal() {
    local ranks=("${@:2}")
    cat "${ranks[@]/#/pid.}" | xargs kill -s "$1"
}

# side_by_side COMMAND...: each in a folder of its own. They spend their time asleep.
side_by_side() {
    local command scene scenes=() status=0
    for command in "$@"; do
        (
            mkdir "$command"
            cd "$command" || exit
            trap 'cat pid.* | xargs -r kill -9 2>/dev/null || true' ERR
            set -E
            $command
        ) &
        scenes+=($!)
    done
    for scene in "${!scenes[@]}"; do
        wait "${scenes[scene]}" || fail "in: ${*:scene+1:1}" || status=1
    done
    return "$status"
}

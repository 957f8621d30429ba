# shellcheck shell=bash
# Sourced by scripts that look at the processes of ranks.

# A zombie is gone too: nothing in a container need reap it.
is_gone() {
    [[ $(ps -o stat= -p "$1") != [^Z]* ]]
}

# expect_exit JOB STATUS: `nonzero` takes any failure, for when the launcher chooses the status.
expect_exit() {
    local status=0
    eventually is_gone "$1"
    wait "$1" 2>/dev/null || status=$?
    [[ $status == "$2" || ($2 == nonzero && $status != 0) ]] || fail "status $status, not $2: $(cat err)"
}

#!/bin/bash
# Usage: tests/run.sh BUILD TEST...
# Runs the tests, one to a core and each in a home of its own, and shows the whole output of those
# that fail.
set -u

build=$(cd "$1" && pwd)
shift
if (($# == 0)); then
    echo "No test was chosen." >&2
    exit 1
fi
export NNTUI="$build/nntui"
export OMP_WAIT_POLICY=passive
if [[ -f $build/standin/libnntui-cuda.so ]]; then
    export NNTUI_STANDIN="$build/standin"
fi

SCRATCH=$(mktemp -d)
export SCRATCH
trap 'rm -rf "$SCRATCH"' EXIT

run_one() {
    local test=$1 home started=$SECONDS
    home=$(mktemp -d -p "$SCRATCH")
    if XDG_STATE_HOME=$home/state XDG_CACHE_HOME=$home/cache XDG_DATA_HOME=$home/data \
        timeout $((900 + ${NNTUI_SOAK_SECONDS:-0})) "$test" >"$home/output" 2>&1 </dev/null; then
        printf '%s (%d s)\n%s\n' "$test" $((SECONDS - started)) \
            "$(grep -E '^\[  (PASSED|SKIPPED) +\] [0-9]|^[0-9]+ passed|^measured:' "$home/output")"
    else
        printf '%s FAILED\n%s\n' "$test" "$(cat "$home/output")"
        echo "$test" >>"$SCRATCH/failed"
    fi
    rm -rf "$home"
}
export -f run_one

# shellcheck disable=SC2016 # for the inner shell
printf '%s\n' "$@" | xargs -P "$(nproc)" -n 1 bash -c 'run_one "$0"' || exit 1

if [[ -f $SCRATCH/failed ]]; then
    echo "Failed: $(xargs <"$SCRATCH/failed")"
    exit 1
fi
echo "All $# test programs passed."

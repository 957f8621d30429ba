#!/bin/sh
# Usage: tests/run.sh BUILD TEST...
# Runs each test in a home of its own, and shows the whole output of those that fail.
set -u

build=$(cd "$1" && pwd)
shift
export NNTUI="$build/nntui"
export OMP_WAIT_POLICY=passive
if [ -f "$build/standin/libnntui-cuda.so" ]; then
    export NNTUI_STANDIN="$build/standin"
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
failed=

for test in "$@"; do
    rm -rf "${scratch:?}/home"
    started=$(date +%s)
    if XDG_STATE_HOME="$scratch/home/state" XDG_CACHE_HOME="$scratch/home/cache" \
        XDG_DATA_HOME="$scratch/home/data" timeout 900 "$test" >"$scratch/output" 2>&1 </dev/null; then
        echo "$test ($(($(date +%s) - started)) s)"
        grep -E '^\[  (PASSED|SKIPPED) +\] [0-9]|^[0-9]+ passed' "$scratch/output"
    else
        echo "$test FAILED"
        cat "$scratch/output"
        failed="$failed $test"
    fi
done

if [ -n "$failed" ]; then
    echo "Failed:$failed"
    exit 1
fi
echo "All $# test programs passed."

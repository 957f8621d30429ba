#!/bin/bash
# Usage: tests/run.sh BUILD TEST...
# Runs the tests, each in a home of its own, and shows the whole output of those that fail. One more
# runs than there are cores, since many mostly wait. A TEST that is a C file stands for a program that this build lacks.
# With NNTUI_NO_SKIPS set, a skipped test fails the run.
set -u

build=$(cd "$1" && pwd)
shift
if (($# == 0)); then
    echo "No test was chosen." >&2
    exit 1
fi
export NNTUI="$build/nntui"
export OMP_WAIT_POLICY=passive
unset NNTUI_STANDIN
if [[ -f $build/standin/libnntui-cuda.so ]]; then
    export NNTUI_STANDIN="$build/standin"
fi

SCRATCH=$(mktemp -d)
export SCRATCH
trap 'rm -rf "$SCRATCH"' EXIT
touch "$SCRATCH"/{counts,skipped,failed}

# Turns the output of a cmocka program or of a script into a line for each skipped test, and a last
# line of three counts. A cmocka test gives its reason to skip in a line "skipping: REASON".
tally() {
    awk '/^\[ RUN +\] /                       { name = $4; reason = "no reason given" }
         name && sub(/^skipping: /, "")       { reason = $0 }
         name && /\[ +OK \] /                 { passed++; name = "" }
         name && /\[  (FAILED|ERROR) +\] [a-z]/ { failed++; name = "" }
         name && /\[  SKIPPED \] /            { skipped++; print name ": " reason; name = "" }
         sub(/^SKIPPED: /, "")                { print }
         /^[0-9]+ passed, [0-9]+ failed, [0-9]+ skipped$/ { passed = $1; failed = $3; skipped = $5 }
         END                                  { print passed + 0, failed + 0, skipped + 0 }'
}

# execute TEST HOME
execute() {
    if [[ $1 == *.c ]]; then
        echo "SKIPPED: not built: ${NNTUI_WHY_NO_CUDA:-this build has no CUDA}"
        echo "0 passed, 0 failed, 1 skipped"
        return
    fi
    XDG_STATE_HOME=$2/state XDG_CACHE_HOME=$2/cache XDG_DATA_HOME=$2/data XDG_CONFIG_HOME=$2/config \
        timeout $((900 + ${NNTUI_SOAK_SECONDS:-0})) "$1" </dev/null
}

run_one() {
    local test=$1 home started=$SECONDS status=0 passed failed skipped
    home=$(mktemp -d -p "$SCRATCH")
    execute "$test" "$home" >"$home/output" 2>&1 || status=$?
    tally <"$home/output" >"$home/tally"
    read -r passed failed skipped < <(tail -n 1 "$home/tally")

    # A program that crashes, or reports no test at all, counts as one failure.
    if ((failed == 0 && (status != 0 || passed + skipped == 0))); then
        failed=1
    fi
    echo "$passed $failed $skipped" >>"$SCRATCH/counts"
    head -n -1 "$home/tally" | awk -v test="$test" '{ print "  " test ": " $0 }' >>"$SCRATCH/skipped"
    if ((failed > 0)); then
        printf '%s FAILED\n%s\n' "$test" "$(cat "$home/output")"
        echo "$test" >>"$SCRATCH/failed"
    else
        printf '%s\n' "$(
            echo "$test ($((SECONDS - started)) s): $passed passed, $skipped skipped"
            head -n -1 "$home/tally" | sed 's/^/  skipped /'
            grep '^measured:' "$home/output"
        )"
    fi
    rm -rf "$home"
}
export -f tally execute run_one

# shellcheck disable=SC2016 # for the inner shell
printf '%s\n' "$@" | xargs -P $(($(nproc) + 1)) -n 1 bash -c 'run_one "$0"' || exit 1

read -r passed failed skipped < <(awk '{ p += $1; f += $2; s += $3 } END { print p, f, s }' "$SCRATCH/counts")
if ((skipped > 0)); then
    echo "Skipped${NNTUI_NO_SKIPS:+, which NNTUI_NO_SKIPS makes a failure}:"
    sort "$SCRATCH/skipped"
fi
((failed == 0)) || echo "Failed: $(xargs <"$SCRATCH/failed")"
echo "$passed passed, $failed failed, $skipped skipped"
((failed == 0)) && [[ $skipped == 0 || -z ${NNTUI_NO_SKIPS:-} ]]

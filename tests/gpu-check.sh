#!/bin/bash
# Usage: gpu-check.sh [path to nntui]
#
# Checks nntui on this machine's GPU, prints a table, and leaves one file for a bug report. It needs
# bash, coreutils, sed and awk, and neither root nor a network. docs/gpu-check.md is its manual.
set -u -o pipefail
export LC_ALL=C
SECONDS=0

here=$(cd "$(dirname "$0")" && pwd)
nntui=${1:-$here/bin/nntui}
[[ $# -gt 0 || -x $nntui ]] || nntui=$here/../build/nntui

ALL_PARTS="selftest models lstm engines paths precisions training memory edits resume nccl sanitizer pytorch"
parts=${CHECK_PARTS:-$ALL_PARTS}
steps=${CHECK_STEPS:-20}
total_seconds=${CHECK_SECONDS:-480}

# shellcheck source=tests/gpu-check/table.sh
. "$here/gpu-check/table.sh" || exit 2
# shellcheck source=tests/gpu-check/processes.sh
. "$here/gpu-check/processes.sh"
# shellcheck source=tests/gpu-check/events.sh
. "$here/gpu-check/events.sh"
# shellcheck source=tests/gpu-check/report.sh
. "$here/gpu-check/report.sh"
# shellcheck source=tests/gpu-check/subjects.sh
. "$here/gpu-check/subjects.sh"
# shellcheck source=tests/gpu-check/numbers.sh
. "$here/gpu-check/numbers.sh"
# shellcheck source=tests/gpu-check/engines.sh
. "$here/gpu-check/engines.sh"
# shellcheck source=tests/gpu-check/steering.sh
. "$here/gpu-check/steering.sh"
# shellcheck source=tests/gpu-check/ranks.sh
. "$here/gpu-check/ranks.sh"
# shellcheck source=tests/gpu-check/tools.sh
. "$here/gpu-check/tools.sh"

refuse() {
    echo "gpu-check: $1" >&2
    exit 2
}

check_usage() {
    local part
    [[ -x $nntui ]] || refuse "there is no program at $nntui; give the path to nntui"
    [[ $steps =~ ^[1-9][0-9]*$ ]] || refuse "CHECK_STEPS must be a count, not $steps"
    [[ $total_seconds =~ ^[1-9][0-9]*$ ]] || refuse "CHECK_SECONDS must be a count, not $total_seconds"
    [[ $parts == *[a-z]* ]] || refuse "CHECK_PARTS names no part"
    for part in $parts; do
        [[ " $ALL_PARTS " == *" $part "* ]] || refuse "CHECK_PARTS may hold ${ALL_PARTS// /, }; not $part"
    done
}

# stage PART COMMAND...
stage() {
    current_part=$1
    [[ " ${parts//[[:space:]]/ } " != *" $1 "* ]] || "${@:2}"
}

# Most telling first. Benchmark mode's self-test waits, since it has cuDNN compile many kernels.
run_stages() {
    stage selftest selftest_in default deterministic
    stage models part_models
    stage lstm part_lstm
    stage engines part_engines
    stage paths part_paths
    stage precisions part_precisions
    stage training part_training
    stage memory part_memory
    stage edits part_edits
    stage resume part_resume
    stage nccl part_nccl
    stage selftest selftest_in benchmark
    stage sanitizer part_sanitizer
    stage pytorch part_pytorch
}

check_usage
models=${CHECK_MODELS:-$(builtin_models)}
[[ $models == *[^[:space:]]* ]] || refuse "there is no model to check"
for model in ${CHECK_MODELS:-}; do
    [[ -f $model ]] || grep -qxF "$model" <(builtin_models) ||
        refuse "CHECK_MODELS takes models' names or files with spaces between them, not $model"
done
open_report 2>/dev/null || refuse "cannot write the report; set CHECK_REPORT to a file that can be written"
work=$(mktemp -d "${TMPDIR:-/tmp}/nntui-gpu-check.XXXXXX") || exit 2
trap 'end_processes; write_report; rm -rf "$work"' EXIT
catch_signals
write_subjects

gpu_works=false
check "a first step on the GPU" 60 first_step
describe_machine
if $gpu_works; then
    run_stages
else
    row "everything else" "not run" "it needs a first step"
fi
conclude

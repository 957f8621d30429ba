#!/bin/bash
# Usage: gpu-check.sh [path to nntui]
#
# Checks nntui on this machine's GPU and prints a short table. It needs no root and no network.
# CHECK_PARTS, CHECK_MODELS and CHECK_STEPS narrow what it does.
set -u -o pipefail

here=$(cd "$(dirname "$0")" && pwd)
nntui=${1:-$here/bin/nntui}
[[ $# -gt 0 || -x $nntui ]] || nntui=$here/../build/nntui
parts=${CHECK_PARTS:-selftest training sanitizer pytorch}
models=${CHECK_MODELS:-mlp small-cnn event-mlp bn-mlp lstm deep-lstm cifar-cnn resnet18 resnet50}
steps=${CHECK_STEPS:-20}
modes="default benchmark deterministic"

if [[ ! -x $nntui ]]; then
    echo "gpu-check: there is no program at $nntui; give the path to nntui" >&2
    exit 2
fi

logs=$(mktemp -d "${TMPDIR:-/tmp}/nntui-gpu-check.XXXXXX") || exit 2
export XDG_STATE_HOME=$logs/state XDG_CACHE_HOME=$logs/cache
failures=()

row() {
    printf '%-28s %s\n' "$1" "$2"
}

# check NAME LOG COMMAND...
check() {
    if "${@:3}" >"$logs/$2.log" 2>&1; then
        row "$1" ok
    else
        row "$1" FAILED
        failures+=("$logs/$2.log")
    fi
}

# field NAME: its value in each step event on stdin.
field() {
    grep '"event":"step"' | sed -n "s/.*\"$1\":\([^,}]*\).*/\1/p"
}

# train MODEL MODE LOG. Models whose own dataset is a file train on a generated one.
train() {
    local dataset=()
    [[ $1 == mlp || $1 == small-cnn ]] && dataset=(shapes)
    "$nntui" train "$1" ${dataset[@]+"${dataset[@]}"} --device cuda --mode "$2" --steps "$steps" \
        --val-split 0 --json >"$logs/$3.log" 2>&1
    local status=$?
    rm -rf "$XDG_STATE_HOME"
    ((status == 0)) && [[ $(field loss <"$logs/$3.log" | grep -c '^[0-9]') == "$steps" ]]
}

median_speed() {
    field samples_per_s <"$logs/$1.log" | sort -g |
        awk '{ speeds[NR] = $1 } END { printf "%.0f", speeds[int((NR + 1) / 2)] }'
}

train_in_each_mode() {
    local mode cell
    printf '%-14s' "$1"
    for mode in $modes; do
        if train "$1" "$mode" "$1-$mode"; then
            cell=$(median_speed "$1-$mode")
        else
            cell=FAILED
            failures+=("$logs/$1-$mode.log")
        fi
        printf '%15s' "$cell"
    done
    echo
}

# shellcheck disable=SC2317 # check() calls it
deterministic_runs_repeat() {
    local model
    for model in $models; do
        echo "$model"
        train "$model" deterministic again &&
            diff <(field loss <"$logs/again.log") <(field loss <"$logs/$model-deterministic.log") ||
            return 1
    done
}

part_selftest() {
    check "every op, every precision" selftest "$nntui" selftest --device cuda
}

part_training() {
    local model
    # shellcheck disable=SC2086 # a column for each mode
    printf '\n%-14s%15s%15s%15s\n' samples/s $modes
    for model in $models; do
        train_in_each_mode "$model"
    done
    echo
    check "deterministic runs repeat" repeat deterministic_runs_repeat
}

part_sanitizer() {
    local sanitizer tool
    sanitizer=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer)
    if [[ -z $sanitizer ]]; then
        row compute-sanitizer "skipped: not installed"
        return
    fi
    # Failed calls are left to nntui: cuDNN makes some on purpose while it tries its engines.
    for tool in memcheck racecheck; do
        check "compute-sanitizer $tool" "$tool" "$sanitizer" --tool "$tool" --error-exitcode 1 \
            --report-api-errors no "$nntui" selftest --device cuda --mode default
    done
}

part_pytorch() {
    local script=$here/bench/compare.py
    [[ -f $script ]] || script=$here/compare.py
    if [[ ! -f $script ]]; then
        row "beside PyTorch" "skipped: compare.py is not here"
    elif ! python3 -c 'import sys, torch; sys.exit(not torch.cuda.is_available())' 2>/dev/null; then
        row "beside PyTorch" "skipped: python3 has no PyTorch that sees a GPU"
    else
        check "beside PyTorch" pytorch python3 "$script" --nntui "$nntui"
        cat "$logs/pytorch.log"
    fi
}

if ! "$nntui" train lstm --device cuda --steps 1 --val-split 0 --json >"$logs/start.log" 2>"$logs/why"; then
    row "a first step on the GPU" FAILED
    cat "$logs/why"
    rm -rf "$logs"
    exit 1
fi
row GPU "$(sed -n 's/.*"device_name":"\([^"]*\)".*/\1/p' "$logs/start.log" | head -n 1)"

for part in $parts; do
    case $part in
    selftest) part_selftest ;;
    training) part_training ;;
    sanitizer) part_sanitizer ;;
    pytorch) part_pytorch ;;
    *)
        echo "gpu-check: CHECK_PARTS may hold selftest, training, sanitizer and pytorch, not $part" >&2
        exit 2
        ;;
    esac
done

if ((${#failures[@]} == 0)); then
    rm -rf "$logs"
    echo "All checks passed."
    exit 0
fi
for log in "${failures[@]}"; do
    printf '\n%s ends:\n' "$log"
    tail -n 4 "$log" | cut -c 1-300
done
exit 1

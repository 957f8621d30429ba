# shellcheck shell=bash disable=SC2034,SC2154 # the files of gpu-check.sh share their variables
# The checks that need other programs: compute-sanitizer and PyTorch.

# The namespace of kernels/cuda, which is in the mangled name of each of our kernels.
own_kernel_substrings() {
    echo nntui_kernels
}

# Sets the array $filters, which add up. Early releases for CUDA 12 spell the option otherwise.
choose_filters() {
    local option=--kernel-name substring
    run help "$1" --help || return
    [[ $(<"$scene/help.out") == *--kernel-name\ * ]] || option=--kernel-regex
    rm "$scene"/help.*
    for substring in $(own_kernel_substrings); do
        filters+=("$option" "kns=$substring")
    done
}

# Failed calls are left to nntui: cuDNN makes some on purpose while it tries its engines. With
# GOMP_SPINCOUNT set, nntui does not start itself again.
sanitizer_finds_nothing() {
    local sanitizer finding filters=()
    sanitizer=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer) ||
        skipped "not installed" || return
    [[ $1 != racecheck ]] || choose_filters "$sanitizer" || return
    if ! GOMP_SPINCOUNT=3000 run "$1" "$sanitizer" --tool "$1" --error-exitcode 1 \
        --report-api-errors no --target-processes application-only ${filters[@]+"${filters[@]}"} \
        "$nntui" selftest --device cuda --mode default --json; then
        finding=$(sed -n '/COMPUTE-SANITIZER\|SUMMARY: 0 /d; s/^=\{9\} //p' "$scene/$1.out" | head -n 1)
        failed "${finding:-$detail}"
        return
    fi
    [[ $(<"$scene/$1.out") == *"SUMMARY: 0 "* ]] || failed "it gave no clean summary"
}

part_sanitizer() {
    check "compute-sanitizer memcheck" 180 sanitizer_finds_nothing memcheck
    check "compute-sanitizer racecheck, our kernels" 180 sanitizer_finds_nothing racecheck
}

compares_with_pytorch() {
    local script=$here/bench/gpu_goals.py
    [[ -f $script ]] || skipped "gpu_goals.py is not here" || return
    if ! run import python3 -c 'import sys, torch; sys.exit(not torch.cuda.is_available())'; then
        skipped "python3 has no PyTorch that sees a GPU"
        return
    fi
    run pytorch python3 -B "$script" --nntui "$nntui" --seconds 1
    cp "$scene/pytorch.out" "$work" 2>/dev/null # even the rows of a run that was cut short
    ((status == 0))
}

part_pytorch() {
    check "beside PyTorch" "$total_seconds" compares_with_pytorch
    [[ ! -f $work/pytorch.out ]] || say "$(echo && cat "$work/pytorch.out")"
}

# shellcheck shell=bash disable=SC2034,SC2154 # the files of gpu-check.sh share their variables
# The checks of NCCL, with a rank on each of the machine's GPUs. One GPU makes one rank.

RANKS_TOLERANCE=1e-4
LACKS_NCCL='need NCCL'

# train_ranks NAME ARGUMENT...: leaves the version of NCCL and the number of ranks in $crew.
train_ranks() {
    if ! run "$1" "${every_gpu[@]}" NNTUI_LONE_RANK=1 "$nntui" train "${@:2}" --devices all \
        --steps "$steps" --val-split 0 --json; then
        ! refused_with "$1" "$LACKS_NCCL" || skipped "$(complaint_of "$1")"
        return 1
    fi
    expect_losses "$1" "$steps" || return
    crew=$(sed -nE 's/.*"NCCL":[{][^}]*"loaded":"([^"]*)".*"ranks":([0-9]+).*/NCCL \1, ranks: \2/p' "$scene/$1.out")
    [[ -n $crew ]] || failed "the run did not use NCCL"
}

ranks_agree_with_one() {
    local crew step tolerances=() flags=("$work/shared-cnn.yaml" "${PLAIN_SGD[@]}" --precision fp32)
    for ((step = 0; step < steps; step++)); do
        tolerances+=("$RANKS_TOLERANCE")
    done
    train_ranks ranks "${flags[@]}" && expect_verified ranks &&
        train alone cuda "$steps" "${flags[@]}" &&
        reference="on one GPU" expect_near_losses alone ranks "${tolerances[@]}" &&
        detail="$crew; ${detail%%,*} at first, and ${detail##* } at last"
}

ranks_repeat_without_graph() {
    local crew flags=("$work/shared-cnn.yaml" --mode deterministic)
    train_ranks usual "${flags[@]}" && train_ranks changed "${flags[@]}" --graph off &&
        expect_same_losses usual changed && detail=$crew
}

part_nccl() {
    check "all GPUs against one" 120 ranks_agree_with_one
    check "NCCL's sums repeat without the graph" 120 ranks_repeat_without_graph
}

# shellcheck shell=bash disable=SC2034,SC2154 # the files of gpu-check.sh share their variables
# The checks that the GPU's numbers are right, and repeat.

# Adam and RMSprop divide by a gradient's size, so that one which is all rounding error moves its
# weight by a whole step. Under plain SGD with clipping the weights move by at most the rate, and
# their error stays in proportion to the gradient's.
PLAIN_SGD=(--optimizer sgd --momentum 0 --lr 0.01 --clip-norm 1 --schedule constant)

# Relative, for the first two losses. In fp32 the second is wider, since rounding can flip a ReLU or
# a maximum and so change the gradient.
declare -A LOSS_TOLERANCES=([fp32]="1e-4 1e-3" [tf32]="1e-2 1e-2" [bf16]="6e-2 6e-2"
    [fp16]="1e-2 1e-2")

# Takes the freest GPU, and hides the others so that every later process gets the same one. A command
# after $every_gpu sees them all again.
first_step() {
    local index visible
    run first "$nntui" train lstm --device cuda --steps 1 --val-split 0 --verify off --json || return
    detail=$(texts_of first start device_name)
    index=$(texts_of first start device)
    index=${index#cuda:}
    IFS=, read -ra visible <<<"${CUDA_VISIBLE_DEVICES:-}"
    every_gpu=(env -u CUDA_VISIBLE_DEVICES ${CUDA_VISIBLE_DEVICES:+"CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES"})
    export CUDA_VISIBLE_DEVICES=${visible[index]:-$index}
    gpu_works=true
}

# train NAME DEVICE STEPS ARGUMENT...
train() {
    run "$1" "$nntui" train "${@:4}" --device "$2" --steps "$3" --val-split 0 --json || return
    rm -rf "$XDG_STATE_HOME"
    expect_losses "$1" "$3"
}

# train_first NAME STEPS ARGUMENT...: a program's first run on the GPU.
train_first() {
    train "$1" cuda "${@:2}" && expect_verified "$1"
}

# agrees_with_cpu PRECISION MODEL [FLAG FOR THE GPU'S RUN...]
agrees_with_cpu() {
    local subject
    choose_subject "$2"
    # shellcheck disable=SC2086 # a tolerance for each step
    train_first gpu 2 "${subject[@]}" "${PLAIN_SGD[@]}" --precision "$1" "${@:3}" &&
        train cpu cpu 2 "${subject[@]}" "${PLAIN_SGD[@]}" --precision fp32 &&
        expect_near_losses cpu gpu ${LOSS_TOLERANCES[$1]}
}

selftest_passes() {
    run selftest "$nntui" selftest --device cuda --mode "$1" --json || return
    detail="$(values_of selftest selftest passed | awk '/true/ { n++ } END { print n + 0 }') cases"
    [[ $detail != 0* ]] || failed "no case was run"
}

selftest_in() {
    local mode
    for mode in "$@"; do
        check "self-test, $mode mode" 120 selftest_passes "$mode"
    done
}

part_models() {
    local model
    for model in $models; do
        check "${model##*/} against the CPU" 120 agrees_with_cpu fp32 "$model"
    done
}

# lstm_used TRACE LAYER: a trace names the same algorithms as a profile, and needs no run of its own.
lstm_used() {
    [[ -s $1 ]] || left_undone "the LSTMs did not run" || return
    detail=$(awk -F '"' -v layer="$2" '
        $2 == "name" { name = $4 }
        $2 == "algorithm" && name == layer && !seen[$4]++ { printf "%s%s", count++ ? " and " : "", $4 }
    ' "$1")
    [[ -n $detail ]] || failed "the trace names no method" || return
    if ((LSTM_WIDTHS[$2] > 64 && LSTM_WIDTHS[$2] <= 128)) && [[ $detail != "cuDNN persistent" ]]; then
        failed "$detail, where cuDNN persistent was due"
    fi
}

part_lstm() {
    local layer trace=$work/lstm-trace.json
    check "LSTMs against the CPU" 60 agrees_with_cpu fp32 "$work/lstms.yaml" --trace "$trace"
    for layer in "${!LSTM_WIDTHS[@]}"; do
        check "LSTM of ${LSTM_WIDTHS[layer]} units" 10 lstm_used "$trace" "$layer"
    done
}

# same_with FLAG...: the usual run is made once, for all of these checks.
same_with() {
    local flags=("$work/cnn.yaml" --mode deterministic)
    if [[ -f $work/usual.out ]]; then
        cp "$work/usual.out" "$scene"
    else
        train_first usual "$steps" "${flags[@]}" || return
        cp "$scene/usual.out" "$work"
    fi
    train changed cuda "$steps" "${flags[@]}" "$@" && expect_same_losses usual changed
}

part_paths() {
    check "graph off gives the same bits" 60 same_with --graph off
    check "streamed data gives the same bits" 60 same_with --data-path stream
    check "sync gives the same bits" 60 same_with --sync on
}

# How nntui refuses a precision that the card, or its cuDNN, does not have.
LACKS_PRECISION='(tf32|bf16) needs'

precision_agrees() {
    agrees_with_cpu "$@" && return
    ! refused_with gpu "$LACKS_PRECISION" || inapplicable "$(complaint_of gpu)"
    return 1
}

part_precisions() {
    local precision
    for precision in fp32 tf32 bf16 fp16; do
        check "$precision: convolutions" 60 precision_agrees "$precision" "$work/cnn.yaml"
        check "$precision: LSTMs" 60 precision_agrees "$precision" "$work/lstms.yaml"
    done
}

# trains_in MODE MODEL
trains_in() {
    local subject
    choose_subject "$2"
    train_first first "$steps" "${subject[@]}" --mode "$1" || return
    detail=$(median_speed first)
    if [[ $1 == deterministic ]]; then
        train again cuda "$steps" "${subject[@]}" --mode "$1" && expect_same_losses first again &&
            detail+="; deterministic runs repeat"
    fi
}

has_tuned() {
    [[ -n $(values_of "$1" tuned seconds) ]]
}

tunes_once() {
    train_first first 1 "$1" --mode benchmark || return
    has_tuned first || failed "the first run timed nothing" || return
    train again cuda 1 "$1" --mode benchmark || return
    ! has_tuned again || failed "the second run timed algorithms again"
}

part_training() {
    local mode model
    for mode in default deterministic benchmark; do
        for model in $models; do
            check "${model##*/} in $mode mode" 120 trains_in "$mode" "$model"
        done
    done
    check "benchmark mode tunes once" 120 tunes_once "$work/cnn.yaml"
}

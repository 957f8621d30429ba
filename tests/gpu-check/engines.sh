# shellcheck shell=bash disable=SC2034,SC2154 # the files of gpu-check.sh share their variables
# The checks that each fast path is taken, by name. A small model that is due to take it runs
# against the CPU, through the first-use check, and its trace must then name the path.

# Enough for cuDNN to prefer Winograd's method in NCHW on a T4.
WIDE_CHANNELS=256
FIRST_LOSS_SCALE=65536

write_engine_subjects() {
    cat >"$work/fused.yaml" <<YAML
layers:
  - {type: conv, channels: 8, kernel: 1}
  - {type: conv, channels: 8, kernel: 3, padding: 1}
  - {type: maxpool, kernel: 2}
  - relu
  - {type: dropout, rate: 0.2}
  - flatten
  - {type: linear, units: 12}
  - tanh
  - batchnorm
  - {type: linear, units: 9}
  - relu
  - {type: linear, units: auto}
train: {dataset: images.yaml, batch_size: 8}
YAML
    echo '{generator: shapes, shape: [3, 24, 24], samples: 16, held_out: 0}' >"$work/maps.yaml"
    cat >"$work/norms.yaml" <<YAML
layers:
  - {type: conv, channels: 12, kernel: 1, bias: false}
  - batchnorm
  - relu
  - {type: maxpool, kernel: 2}
  - {type: residual, body: [batchnorm], shortcut: [tanh, batchnorm]}
  - relu
  - global_avgpool
  - {type: linear, units: auto}
train: {dataset: maps.yaml, batch_size: 8}
YAML
    echo '{generator: shapes, shape: [3, 14, 14], samples: 64, held_out: 0}' >"$work/small-maps.yaml"
    cat >"$work/wide.yaml" <<YAML
layers:
  - {type: conv, channels: $WIDE_CHANNELS, kernel: 1}
  - {type: conv, channels: $WIDE_CHANNELS, kernel: 3, padding: 1}
  - global_avgpool
  - {type: linear, units: auto}
train: {dataset: small-maps.yaml, batch_size: 32}
YAML
    cat >"$work/stack.yaml" <<YAML
layers: [{type: lstm, hidden: 72, layers: 2, output: sequence}, {type: linear, units: auto}]
train: {dataset: series.yaml, loss: mse, batch_size: 3}
YAML
    echo '{generator: quadratic, shape: [32], samples: 96, held_out: 0}' >"$work/rows.yaml"
    cat >"$work/steep.yaml" <<YAML
layers: [layernorm, {type: linear, units: auto}, {type: affine, scale: 16, shift: 0}]
train: {dataset: rows.yaml, loss: mse, batch_size: 4}
YAML
    cat >"$work/block.yaml" <<YAML
layers:
  - {type: linear, units: 40}
  - {type: relu, name: start}
  - {type: linear, units: 64}
  - {type: gelu, approximate: tanh}
  - {type: linear, name: end, units: 40}
  - {type: add, from: [start, end]}
  - {type: linear, units: auto}
train: {dataset: rows.yaml, loss: mse, batch_size: 48}
YAML
}

# traced NAME PRECISION: leaves the trace of that subject's run in the file $trace.
traced() {
    trace=$work/$1-$2.json
    check "$2: $1.yaml against the CPU" 60 precision_agrees "$2" "$work/$1.yaml" --trace "$trace"
}

# spans_with KEY VALUE FIELD: leaves the distinct FIELDs of such spans of the trace in $detail.
spans_with() {
    [[ -s $trace ]] || left_undone "its model did not run" || return
    detail=$(awk -F '"' -v key="$1" -v value="$2" -v field="$3" '
        $2 == field { shown = $4 }
        $2 == key && index($0, value) && !seen[shown]++ { printf "%s%s", count++ ? "; " : "", shown }
    ' "$trace")
}

engine_ran() {
    spans_with engine "\"$1\"" algorithm || return
    [[ -n $detail ]] || failed "the trace does not name it"
}

# chosen_by LIBRARY ENGINE PART: NVIDIA promises no such choice, and a plain path then runs.
chosen_by() {
    spans_with engine "\"$2\"" algorithm || return
    [[ $detail == *"$3"* ]] || inapplicable "$1 does not offer it on this card"
}

# The first-use check has compared that graph with a step that does not fork.
gradient_forked() {
    spans_with forks true type || return
    [[ "; $detail;" == *"; $1;"* ]] || failed "the trace shows no such fork" || return
    detail=''
}

# The gradients of that model overflow at the first scale.
overflows_halve_the_scale() {
    local scale skips
    train_first steep "$steps" "$work/steep.yaml" --precision fp16 || return
    scale=$(values_of steep step loss_scale | tail -n 1)
    skips=$(values_of steep step skipped_updates | tail -n 1)
    detail="${skips:-no} skipped updates, and a scale of ${scale:-nothing}"
    awk -v scale="$scale" -v skips="$skips" -v first="$FIRST_LOSS_SCALE" \
        'BEGIN { exit !(skips > 0 && scale * 2 ^ skips == first) }'
}

check_engines() {
    local engine
    for engine in "$@"; do
        check "$engine" 10 engine_ran "$engine"
    done
}

# Every card has fp16, and a GELU is not left to cuBLASLt in fp32.
part_engines() {
    local trace precision
    write_engine_subjects
    traced fused fp32
    check_engines perceptron-on-chip fused-tail batchnorm-at-once
    check "a convolution's gradient forks" 10 gradient_forked conv
    check "a linear layer's gradient forks" 10 gradient_forked linear

    for precision in fp32 fp16; do
        traced norms "$precision"
        check_engines batchnorm-on-chip batchnorm-pooled
    done
    traced wide fp32
    check conv-nchw 10 chosen_by cuDNN conv-nchw NCHW

    traced stack fp32
    check_engines lstm-stacked

    traced block fp32
    check_engines epilogue-forward
    check "epilogue-forward with a ReLU" 10 chosen_by cuBLASLt epilogue-forward ReLU
    check "epilogue-forward with an addition" 10 chosen_by cuBLASLt epilogue-forward addition
    check "epilogue-weights" 10 chosen_by cuBLASLt epilogue-weights bias
    traced block fp16
    check "epilogue-forward with a GELU" 10 chosen_by cuBLASLt epilogue-forward GELU
    check "epilogue-backward with a GELU" 10 chosen_by cuBLASLt epilogue-backward GELU
    check "fp16: overflows halve the loss scale" 60 overflows_halve_the_scale
}

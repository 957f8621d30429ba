#!/bin/bash
# Runs on several stand-in cards, joined by the stand-in's NCCL, must be the run on one.
# shellcheck source=tests/support/harness.sh
. tests/support/harness.sh
# shellcheck source=tests/cuda/standin.sh
. tests/cuda/standin.sh

[[ -L ${NNTUI_STANDIN:-}/driver/libnccl.so.2 ]] || skip "this build has no stand-in NCCL"
export STANDIN_DEVICES=3

# Odd sizes, so that gradients pass through padded copies. An epoch ends with a batch of one.
write_cnn() {
    echo '{generator: shapes, shape: [3, 6, 6], samples: 15, held_out: 11}' >data.yaml
    cat >model.yaml <<'YAML'
layers:
  - {type: conv, channels: 5, kernel: 3}
  - {type: tanh, name: clean}
  - {type: noise, name: hiss}
  - {type: add, from: [clean, hiss]}
  - flatten
  - {type: dropout, rate: 0.3}
  - {type: linear, units: auto}
train: {dataset: data.yaml, batch_size: 7, epochs: 2, optimizer: sgd, lr: 0.1, clip_norm: 1,
        crop: 1, flip: true, resized_crop: 0.5, cutout: 2, class_weights: balanced,
        precision: fp32, verify: off}
YAML
}

# write_perceptron SAMPLES LAYER...
write_perceptron() {
    echo "{generator: quadratic, shape: [3], samples: $1, held_out: 0}" >data.yaml
    {
        echo "layers:"
        printf '  - %s\n' "${@:2}" "{type: linear, units: auto}"
        echo "train: {dataset: data.yaml, batch_size: 4, optimizer: sgd, lr: 0.01, verify: off}"
    } >model.yaml
}

# train NAME ARGUMENT...: the stand-in must have nothing to say.
train() {
    expect_status 0 train model.yaml "${@:2}" --json --run-dir "$1"
    expect_equal "$(cat err)" ""
    mv out "$1.json"
}

# expect_alike NAME NAME TOLERANCE: in each step's loss and each validation's.
expect_alike() {
    local name
    for name in "$1" "$2"; do
        jq -cs 'map(select(.event == "step").loss, (.val_loss, .val_accuracy | values))' "$name.json"
    done >losses
    expect_json losses "(.[0] | length > 2) and (.[0] | length) == (.[1] | length) and
                        (transpose | all((.[0] - .[1] | fabs) <= $3 * .[0]))" || fail "$(cat losses)"
}

expect_no_fallback() {
    expect_json "$1.json" 'any(.fallback) | not'
}

test_a_cnn_has_the_losses_of_one_card() {
    write_cnn
    train one --device cuda
    train two --devices 0,1 --verify on
    expect_alike one two 1e-4
    expect_no_fallback two
    expect_json two.json 'any(.event == "verified") and (.[0].environment.libraries | has("NCCL"))'
    train all --devices all --graph off --data-path stream
    expect_alike one all 1e-4
    expect_equal "$(jq -c .evaluation all/views.json)" "$(jq -c .evaluation one/views.json)"
    expect_json one/views.json '.[0].evaluation.classes | map(.predicted_as) | transpose | map(select(add > 0)) | length > 1'
    expect_json all.json '.[0].environment.ranks == 3'
}

test_long_accumulation_in_bf16() {
    write_cnn
    train one --device cuda --precision bf16 --accumulate 2
    train two --devices 0,1 --precision bf16 --accumulate 2
    expect_alike one two 4e-3
}

# With so many classes, the output layer and its loss go a chunk at a time.
test_long_a_transformer_with_dropout_in_its_attention() {
    printf '%d ' {1..60} >text.txt
    cat >model.yaml <<'YAML'
layers:
  - {type: embedding, name: tokens, units: 8, vocabulary: 1000}
  - positions
  - layernorm
  - {type: linear, units: 24}
  - {type: dot_product_attention, heads: 2, causal: true, dropout: 0.3}
  - {type: linear, units: 1000, bias: false, share: tokens}
train: {dataset: text.txt, tokenizer: bytes, context: 6, batch_size: 3, steps: 4, val_split: 0,
        optimizer: sgd, lr: 0.1, precision: fp32, verify: off}
YAML
    train one --device cuda
    train two --devices 0,1
    expect_alike one two 1e-4
}

# The wide layer fills the first bucket. Each bucket has a gradient in a padded copy.
test_long_buckets_are_summed_beside_the_backward_pass() {
    write_cnn
    sed -i 's/channels: 5, kernel: 3}/channels: 1001, kernel: 6}\n  - {type: conv, channels: 263, kernel: 1}/' model.yaml
    train one --device cuda --steps 3 --batch-size 5 --val-split 0
    train two --devices 0,1 --steps 3 --batch-size 5 --val-split 0 --trace trace.json
    expect_alike one two 1e-4
    expect_json trace.json '[.. | objects | select(.cat == "communication").name][:3] ==
                            ["all_reduce", "all_reduce", "await_ranks"]'
}

test_an_edit_that_one_rank_has_no_memory_for_is_refused_on_all() {
    write_perceptron 4000 "{type: linear, units: 3000}" tanh
    export STANDIN_MEMORY_BYTES=1000000000 STANDIN_TAKEN_BYTES=0,916445568
    train one --device cuda:0 --steps 4
    "$NNTUI" train model.yaml --devices 0,1 --steps 4 --paused --run-dir two --json >two.json 2>run.err &
    eventually grep -q '"event":"start"' two.json
    expect_status 2 set two batch_size=4000
    expect_text err "rank 1 on" "of GPU memory"
    expect_status 0 set two paused=false
    wait $!
    expect_alike one two 1e-4
}

# Only rank 0 has a graph to replay in its first-use check, which must therefore need no peer.
test_long_one_failed_capture_leaves_all_ranks_without_a_graph() {
    # shellcheck source=tests/ranks/support.sh
    . "$REPOSITORY/tests/ranks/support.sh"
    write_perceptron 12 "{type: linear, units: 5}" tanh
    local command=("$NNTUI" train model.yaml --device cuda --epochs 1 --verify on --rank-timeout 60 --json)
    train one --device cuda --epochs 1
    launch 1 "${command[@]}" : -np 1 env STANDIN_FAIL_CAPTURE=1 "${command[@]}" >two.json 2>err
    expect_alike one two 1e-4
    expect_json two.json 'any(.fallback and (.text | test("rank 1 on .*graph")))'
}

# kill_a_rank FLAG...
kill_a_rank() {
    write_perceptron 400 "{type: linear, units: 5}" tanh
    rm -f out
    "$NNTUI" train model.yaml --devices all --epochs 1000000 --json "$@" >out 2>err &
    local leader=$! status=0 others
    eventually grep -q '"event":"step"' out
    mapfile -t others < <(pgrep -P "$leader")
    expect_equal "${#others[@]}" 2
    kill -KILL "${others[0]}"
    wait "$leader" || status=$?
    expect_equal "$status" 1
    expect_text err "rank 1 on $HOSTNAME"
    expect_equal "$(grep -c stand-in err)" 0
    [[ ! -d /proc/${others[1]} ]] || fail "it left a process"
}

test_a_killed_rank_ends_the_run() {
    kill_a_rank
    kill_a_rank --graph off
}

test_an_error_of_nccl_ends_the_run() {
    write_perceptron 400 "{type: linear, units: 5}" tanh
    STANDIN_FAIL_LINK=6 expect_status 1 train model.yaml --devices 0,1 --json
    expect_text err "NCCL failed: a system call failed"
    expect_json out 'map(select(.event == "step")) | length <= 2 and all(.loss > 0)'
}

test_without_nccl_it_names_the_remedy() {
    write_perceptron 12
    NNTUI_NCCL_LIBRARY=$PWD/none expect_refusal "pip install nvidia-nccl-cu" train model.yaml --devices 0,1
    NNTUI_NCCL_LIBRARY=$NNTUI_STANDIN/driver/libnccl.so.2 STANDIN_NCCL_VERSION=21304 \
        expect_refusal "NCCL 2.14 or later" train model.yaml --devices 0,1
}

# refuse_second_rank VARIABLE=VALUE TEXT
refuse_second_rank() {
    local status=0 command=("$NNTUI" train model.yaml --device cuda)
    launch 1 "${command[@]}" : -np 1 env "$1" "${command[@]}" >out 2>err || status=$?
    expect_equal "$status" 2 || fail "$(cat err)"
    expect_text err "rank 1 on $HOSTNAME$2"
}

test_long_all_ranks_need_the_same_nccl() {
    # shellcheck source=tests/ranks/support.sh
    . "$REPOSITORY/tests/ranks/support.sh"
    write_perceptron 12
    refuse_second_rank NNTUI_NCCL_LIBRARY=none ": several GPUs need NCCL"
    refuse_second_rank STANDIN_NCCL_VERSION=21805 " has NCCL 21805"
}

test_long_replicas_that_drift_apart_are_not_saved() {
    # shellcheck source=tests/ranks/support.sh
    . "$REPOSITORY/tests/ranks/support.sh"
    write_perceptron 12
    local command=("$NNTUI" train model.yaml --checkpoint-every 2 --run-dir run)
    if launch 1 "${command[@]}" : -np 1 env STANDIN_WRONG_KERNEL=update_parameters "${command[@]}" >out 2>err; then
        fail "the run ended well"
    fi
    expect_text err "the weights of rank 1 on $HOSTNAME differ from rank 0's at step 2"
    expect_equal "$(find run -name state.json)" ""
}

run_tests

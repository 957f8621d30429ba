#!/bin/bash
# export's choice of weights and of a format, and what it refuses to write over.
# shellcheck source=tests/data/support.sh
source tests/data/support.sh

# train_sales [FLAG...]
train_sales() {
    write_sales
    expect_status 0 train mlp sales.csv --run-dir run --epochs 2 --device cpu "$@"
}

test_weights_are_those_that_training_saves() {
    write_sales
    echo 'layers: [{type: linear, name: a, units: 4}, batchnorm, {type: linear, name: b, units: 4},
                   {type: linear, units: 4, share: b}, {type: linear, units: auto}]' >tied.yaml
    expect_status 0 train tied.yaml sales.csv --run-dir run --epochs 2 --freeze a --save-weights saved.safetensors
    expect_status 0 export run --format safetensors --output weights
    cmp saved.safetensors weights
}

test_weights_are_those_that_predict_uses() {
    train_sales --patience 1 --epochs 500 --lr 0.1 --schedule constant --mode deterministic
    local which
    for which in best last; do
        expect_status 0 export run --checkpoint "$which" --output "$which.safetensors"
    done
    expect_status 0 export run --output chosen.safetensors
    cmp chosen.safetensors best.safetensors
    ! cmp -s chosen.safetensors last.safetensors || fail "the best weights are also the last"
}

test_the_data_is_not_needed() {
    train_sales
    expect_status 0 export run --output with.onnx
    rm sales.csv
    expect_status 0 export run --output without.onnx
    cmp with.onnx without.onnx
}

test_the_oldest_runs_need_their_data_for_its_scale() {
    cp -R "$REPOSITORY/tests/runs/first-release/images" old
    jq '.dataset = "gone.yaml"' old/run/run.json >changed
    cp changed old/run/run.json
    expect_status 0 export old/run --output weights.safetensors
    expect_refusal "does not say how its data was scaled" export old/run --output model.onnx
    cp old/data.yaml gone.yaml
    expect_status 0 export old/run --output model.onnx
}

test_mistakes_are_named() {
    train_sales
    expect_refusal "export needs --output" export run --format onnx
    expect_refusal "give --format" export run --output model
    expect_refusal "did you mean 'onnx'?" export run --format onxx --output model
    expect_refusal "only curves" export run --format tensorboard --output logs --checkpoint best
    expect_refusal "must be last or best" export run --output model.onnx --checkpoint first
    expect_refusal "nothing" export nothing --output model.onnx
    expect_refusal "cannot write missing/model.onnx" export run --output missing/model.onnx
    expect_refusal "it is a folder" export run --format onnx --output .
    touch logs
    expect_refusal "TensorBoard reads a folder" export run --format tensorboard --output logs
    mkfifo pipe
    expect_refusal "not an ordinary file" export run --format onnx --output pipe
    jq 'del(.preparation.table.features[0])' run/run.json >changed
    cp changed run/run.json
    expect_refusal "is damaged" export run --output model.onnx
    [[ ! -e model.onnx ]]
}

test_runs_and_data_are_never_overwritten() {
    write_sales
    echo 'path: sales.csv' >sales.yaml
    expect_status 0 train mlp sales.csv --run-dir other --epochs 1 --save-weights first.safetensors
    expect_status 0 train mlp sales.yaml --run-dir run --epochs 1 --weights first.safetensors
    ln -s run link
    ln -s sales.csv alias
    local before path format
    before=$(find run other sales.* first.* -type f -exec cksum {} + | sort)
    for format in safetensors onnx tensorboard; do
        for path in run/run.json link/events.jsonl other/model.yaml link/frozen.safetensors run/graph.pt2 \
            run/checkpoints/*/weights.safetensors run/checkpoints/new/deeper \
            sales.csv sales.yaml alias run/../sales.csv first.safetensors; do
            expect_refusal "would overwrite" export run --format "$format" --output "$path"
        done
    done
    expect_equal "$(find run other sales.* first.* -type f -exec cksum {} + | sort)" "$before"
    expect_status 0 export run --output run/model.onnx
    expect_status 0 export run --output run/model.onnx
}

test_a_failed_export_leaves_the_earlier_file() {
    train_sales
    mkdir made
    local name
    for name in model.onnx model.safetensors log.tfevents; do
        echo earlier >"made/$name"
        (
            ulimit -f 1
            expect_status 1 export run --output "made/$name"
        )
        expect_text err "cannot write made/$name"
        expect_equal "$(cat "made/$name")" earlier
    done
    expect_equal "$(find made -type f | wc -l)" 3
}

test_formats_are_completed() {
    expect_equal "$("$NNTUI" complete -- export run --format | xargs)" "safetensors onnx hf tensorboard"
}

run_tests

#!/bin/bash
# Starting from trained weights: where they come from, what is chosen for them, and what stays frozen.
# shellcheck source=tests/data/support.sh
source tests/data/support.sh

export HF_HUB_OFFLINE=1
COMMIT=0123456789abcdef0123456789abcdef01234567
CACHED=hf/hub/models--owner--small
TORCH_FILES=$REPOSITORY/tests/torch/files

# write_images FOLDER CLASSES: 20 grey images of 4 x 4, of which 16 are for training.
write_images() {
    local x=() y=() at
    for at in $(seq 0 319); do
        x+=($((at * at % 251)))
        ((at >= 20)) || y+=($((at % $2)))
    done
    mkdir -p "$1"
    write_array "$1/x.npy" u1 '20, 4, 4' "${x[@]}"
    write_array "$1/y.npy" u1 '20,' "${y[@]}"
}

# Leaves model.yaml, its weights for three classes in start.safetensors, and images of two.
pretrain() {
    cat >model.yaml <<END
layers:
  - {type: conv, name: conv, channels: 4, kernel: 3}
  - {type: batchnorm, name: first}
  - {type: tanh}
  - {type: batchnorm, name: second}
  - flatten
  - {type: linear, name: head, units: auto}
END
    write_images three 3
    write_images two 2
    expect_status 0 train model.yaml three --steps 2 --save-weights start.safetensors
}

# Puts start.safetensors into a cache, as hf:owner/small.
publish() {
    export HF_HOME=$PWD/hf
    unset HF_HUB_CACHE
    mkdir -p $CACHED/{refs,snapshots/$COMMIT}
    printf %s $COMMIT >$CACHED/refs/main
    cp start.safetensors $CACHED/snapshots/$COMMIT/model.safetensors
}

# expect_settings FILTER ARGUMENT...: of the settings that such a run starts with.
expect_settings() {
    expect_status 0 train "${@:2}" --json
    expect_json out "map(select(.event == \"start\").settings) | all($1)"
}

# tensor FILE NAME: its bytes.
tensor() {
    local length offsets
    length=$(($(od -An -tu8 -N8 "$1")))
    offsets=$(tail -c +9 "$1" | head -c $length | jq -er ".[\"$2\"].data_offsets | \"-j \(.[0] + $length + 8) -N \(.[1] - .[0])\"")
    # shellcheck disable=SC2086 # two options
    od -An -tx1 $offsets "$1"
}

test_a_new_last_layer_gets_settings_for_fine_tuning() {
    pretrain
    # The convolution's weights start evenly within 1/3 of zero, so their size is about 0.19.
    expect_settings '.optimizer == "adamw" and .schedule == "one_cycle" and .batch_size == 16 and
        .epochs == 30 and .weight_decay == 0.01 and .lr > 7e-4 and .lr < 1.3e-3' \
        model.yaml two --weights start.safetensors
    expect_text out "on 16 samples, it takes --optimizer adamw --lr 0.00"
    expect_settings '.lr == 0.01' model.yaml two --weights start.safetensors --freeze conv --steps 1
}

test_what_the_user_gives_is_kept() {
    pretrain
    local job=(two --weights start.safetensors --steps 1)
    expect_settings '.lr == 0.5 and .batch_size == 3 and .schedule == "one_cycle"' \
        model.yaml "${job[@]}" --lr 0.5 --batch-size 3
    expect_settings '.optimizer == "adam" and .schedule == "constant" and .batch_size == 64' \
        model.yaml "${job[@]}" --optimizer adam --lr 0.5
    expect_settings '.lr == 1e-3 and .schedule == "constant"' model.yaml "${job[@]}" --optimizer sgd
    expect_settings '.schedule == "constant"' model.yaml three --weights start.safetensors --steps 1
    echo 'train: {schedule: step}' >>model.yaml
    expect_settings '.schedule == "step" and .optimizer == "adamw"' model.yaml "${job[@]}"
}

test_a_builtin_models_own_settings_give_way() {
    write_images three 3
    write_images two 2
    expect_status 0 train small-cnn three --steps 1 --save-weights start.safetensors
    expect_settings '.optimizer == "adamw" and .lr < 1e-3' small-cnn two --weights start.safetensors --steps 1

    # As a run is left that was killed while its weights were on their way.
    expect_status 0 train small-cnn two --steps 1 --batch-size 5 --run-dir run
    rm -r run/{checkpoints,events.jsonl,status.json}
    jq --arg weights "$PWD/start.safetensors" '.weights = $weights | del(.environment, .task)' run/run.json >described
    mv described run/run.json
    expect_status 0 resume run --json
    expect_json out 'map(select(.event == "start").settings) | all(.schedule == "one_cycle" and .batch_size == 5)'
}

test_a_language_model_takes_a_published_ones_rate() {
    echo 'layers: [{type: embedding, units: 4}, {type: linear, units: auto}]' >model.yaml
    seq 100 >book.txt
    local job=(model.yaml book.txt --context 4 --tokenizer bytes --steps 1)
    expect_status 0 train "${job[@]}" --save-weights start.safetensors
    publish
    expect_settings '.lr == 3e-5 and .schedule == "cosine"' "${job[@]}" --weights hf:owner/small
    expect_settings '.lr == 1e-3 and .schedule == "constant"' "${job[@]}" --weights start.safetensors
}

test_weights_come_from_the_cache_and_a_run_notes_their_commit() {
    pretrain
    publish
    local job=(model.yaml two --mode deterministic --threads 1 --epochs 2 --json)
    local losses='map(select(.event == "epoch").val_loss) | select(length == 2)'

    "$NNTUI" train "${job[@]}" --weights start.safetensors | jq -es "$losses" >from-file
    "$NNTUI" train "${job[@]}" --weights hf:owner/small --run-dir run | jq -es "$losses" | cmp - from-file
    expect_json run/run.json ".[0].weights == \"hf:owner/small@$COMMIT\""
    rm $CACHED/refs/main
    "$NNTUI" replay run --run-dir replayed --json | jq -es "$losses" | cmp - from-file

    rm -r hf
    expect_status 0 resume run --epochs 3 --json
    expect_json out 'map(select(.event == "resume").settings) | all(.schedule == "one_cycle" and .batch_size == 16)'
    expect_no_text out "fine-tune"
    expect_refusal "model.safetensors of owner/small is not in the cache" train model.yaml two --weights hf:owner/small
    cp start.safetensors hf:small
    expect_status 0 train model.yaml two --weights hf:small --steps 1
}

test_frozen_statistics_are_those_of_a_batchnorm_in_eval_mode() {
    pretrain
    local job=(three --weights start.safetensors --freeze first --steps 3 --mode deterministic --threads 1)
    expect_status 0 train model.yaml "${job[@]}" --freeze-statistics --save-weights kept.safetensors
    sed 's/name: first/&, statistics: frozen/' model.yaml >fixed.yaml
    expect_status 0 train fixed.yaml "${job[@]}" --save-weights fixed.safetensors
    cmp kept.safetensors fixed.safetensors
    local name
    for name in first.{running_mean,running_var,num_batches_tracked}; do
        expect_equal "$(tensor kept.safetensors "$name")" "$(tensor start.safetensors "$name")"
    done
    for name in conv.weight second.running_mean; do
        [[ $(tensor kept.safetensors $name) != "$(tensor start.safetensors $name)" ]]
    done
    expect_status 0 train model.yaml two --freeze conv --freeze-statistics --steps 1
    expect_text err "freeze_statistics does nothing"
}

test_a_torch_model_keeps_its_frozen_statistics_too() {
    local job=("$TORCH_FILES/resnet18.pt2" "$TORCH_FILES/resnet18.npz" --val-split 0 --freeze bn1 --freeze-statistics)
    expect_status 0 train "${job[@]}" --steps 1 --save-weights first.safetensors
    expect_status 0 train "${job[@]}" --steps 2 --save-weights second.safetensors
    expect_equal "$(tensor second.safetensors bn1.running_var)" "$(tensor first.safetensors bn1.running_var)"
    local name=layer1.0.bn1.running_var
    [[ $(tensor second.safetensors $name) != "$(tensor first.safetensors $name)" ]]
}

run_tests

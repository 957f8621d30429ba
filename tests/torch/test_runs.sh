#!/bin/bash
# Runs of imported models: what they keep, what can be changed, and what they say.
# shellcheck source=tests/support/harness.sh
source tests/support/harness.sh

FILES=$PWD/tests/torch/files

# train CASE RUN [FLAG...]: on the case's own data, or else on $data.
train() {
    expect_status 0 train "$FILES/$1.pt2" "${data:-$FILES/$1.npz}" --run-dir "$2" --json --device cpu \
        --mode deterministic --threads 1 --val-split 0 --batch-size 6 --epochs 2 "${@:3}"
}

# tensor FILE NAME: the checksum of one tensor's bytes in a safetensors file.
tensor() {
    local length begin end
    length=$(od -An -tu8 -N8 "$1" | xargs)
    read -r begin end < <(tail -c +9 "$1" | head -c "$length" | jq -er --arg name "$2" '.[$name].data_offsets | @tsv')
    tail -c +$((9 + length + begin)) "$1" | head -c $((end - begin)) | cksum
}

test_the_run_needs_only_its_own_copy() {
    train llama whole --epochs 4 --save-weights whole.safetensors
    cp "$FILES/llama.pt2" mine.pt2
    expect_status 0 train mine.pt2 "$FILES/llama.npz" --run-dir run --device cpu --mode deterministic \
        --threads 1 --val-split 0 --batch-size 6 --epochs 2
    rm mine.pt2
    expect_json run/run.json '.[0].format == 3 and .[0].model == "mine"'
    expect_status 0 resume run --epochs 4 --save-weights resumed.safetensors
    cmp whole.safetensors resumed.safetensors
    expect_status 0 replay run --save-weights replayed.safetensors
    cmp whole.safetensors replayed.safetensors
    expect_status 0 eval run "$FILES/llama.npz" --json
    expect_status 0 predict run "$FILES/llama.npz"
}

test_any_batch_size_works_with_a_fixed_one() {
    local model
    for model in lenet efficientnet graph_net forecaster_fixed lstm; do
        train "$model" "$model-5" --batch-size 5 --lr 0
        expect_status 0 eval "$model-5" "$FILES/$model.npz" --json --batch-size 1
        mv out singly
        expect_status 0 eval "$model-5" "$FILES/$model.npz" --json --batch-size 6
        cat singly >>out
        expect_json out 'map(select(.event == "eval") | .loss) | length == 2 and (.[0] - .[1] | fabs) < 1e-5'
    done
}

test_a_last_layer_of_another_size_is_made_afresh() {
    local model
    for model in resnet18:fc squeezenet:classifier.1; do
        echo "{path: $FILES/${model%:*}.npz, classes: 12}" >wider.yaml
        data=wider.yaml train "${model%:*}" "${model%:*}" --lr 0 --save-weights wider.safetensors
        expect_text out "the last layer, '${model#*:}', is made afresh: it has 10 outputs"
        train "${model%:*}" "${model%:*}-own" --lr 0 --save-weights own.safetensors
        [[ $(tensor wider.safetensors "${model#*:}.weight") != "$(tensor own.safetensors "${model#*:}.weight")" ]]
    done
    expect_equal "$(tensor wider.safetensors features.0.weight)" "$(tensor own.safetensors features.0.weight)"
    expect_status 0 predict squeezenet "$FILES/squeezenet.npz"
}

test_weights_are_drawn_afresh_but_for_frozen_ones() {
    train text_cnn own --lr 0 --save-weights own.safetensors
    train text_cnn fresh --lr 0 --reinitialise --save-weights fresh.safetensors
    train text_cnn again --lr 0 --reinitialise --save-weights again.safetensors
    cmp fresh.safetensors again.safetensors
    expect_equal "$(tensor fresh.safetensors embedding.weight)" "$(tensor own.safetensors embedding.weight)"
    [[ $(tensor fresh.safetensors convs.0.weight) != "$(tensor own.safetensors convs.0.weight)" ]]
    train graph_net graph --lr 0 --save-weights own.safetensors
    train graph_net fresh-graph --lr 0 --reinitialise --save-weights fresh.safetensors
    [[ $(tensor fresh.safetensors query) != "$(tensor own.safetensors query)" ]]
}

test_saved_weights_start_another_run() {
    train gpt first --save-weights first.safetensors
    train gpt second --weights first.safetensors --lr 0 --save-weights second.safetensors
    cmp first.safetensors second.safetensors
}

test_modules_and_parameters_freeze_by_their_names() {
    train vit still --lr 0 --save-weights start.safetensors
    train vit run --freeze encoder.layers.encoder_layer_0,class_token --save-weights end.safetensors
    local name
    for name in class_token encoder.layers.encoder_layer_0.self_attention.in_proj_weight; do
        expect_equal "$(tensor end.safetensors "$name")" "$(tensor start.safetensors "$name")"
    done
    [[ $(tensor end.safetensors encoder.pos_embedding) != "$(tensor start.safetensors encoder.pos_embedding)" ]]
}

test_every_kind_of_dropout_follows_its_scale() {
    local model
    # By element, by channel, within attention, between levels, and stochastic depth alone.
    for model in cifar_cnn lenet transformer_encoder bidirectional_gru convnext; do
        train "$model" "$model-on" --lr 0 --epochs 4 --no-shuffle --dropout-scale 1.5
        expect_json out 'map(select(.event == "step") | .loss) | unique | length > 1'
        train "$model" "$model-off" --lr 0 --epochs 4 --no-shuffle --dropout-scale 0
        expect_json out 'map(select(.event == "step") | .loss) | length == 4 and (unique | length) == 1'
        mv out undropped
        expect_status 0 eval "$model-on" "$FILES/$model.npz" --json
        cat undropped >>out
        expect_json out 'map(select(.event == "step" or .event == "eval") | .loss) | max - min < 1e-5'
    done
}

test_what_was_fixed_or_left_out_is_said() {
    train in_eval_mode frozen
    expect_text out "exported in eval mode" "1 batchnorm layers" "1 dropout layers"
    train probabilities squashed
    expect_text out "last sigmoid is left to the loss"
    expect_json out 'map(select(.event == "start")) | .[0].settings.loss == "bce"'
    train graph_net pair
    expect_text out "returns 2 tensors, and only the first is trained"
}

test_yaml_gives_it_settings() {
    mkdir models
    cp "$FILES/bn_mlp.pt2" models/net.pt2
    echo '{torch: net.pt2, train: {batch_size: 3, epochs: 1, val_split: 0}}' >models/mine.yaml
    expect_status 0 train models/mine.yaml "$FILES/bn_mlp.npz" --run-dir run --json
    expect_json out 'map(select(.event == "step")) | length == 2'
    rm -r models
    expect_status 0 resume run --epochs 2
}

test_a_free_axis_takes_the_datas_size() {
    expect_status 0 train "$FILES/any_size.pt2" "$FILES/vgg_bn.npz" --run-dir small --epochs 1 --val-split 0
    expect_status 0 train "$FILES/any_size.pt2" "$FILES/squeezenet.npz" --run-dir large --epochs 1 --val-split 0
    expect_refusal "takes samples of [3, 12, 12], but" train "$FILES/vgg_bn.pt2" "$FILES/squeezenet.npz"
}

run_tests

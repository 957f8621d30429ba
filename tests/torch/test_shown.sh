#!/bin/bash
# How an imported model is shown: its modules' names and its lines, in print and on the screen.
# shellcheck source=tests/support/harness.sh
. tests/support/harness.sh
# shellcheck source=tests/screen/terminal.sh
. tests/screen/terminal.sh

BLOCK=encoder.layers.encoder_layer_
SMALL=(--device cpu --threads 1)

take() {
    cp "$REPOSITORY/tests/torch/files/$1.pt2" model.pt2
    cp "$REPOSITORY/tests/torch/files/$1.npz" data.npz
}

test_each_layer_has_a_name_of_its_own_and_a_line() {
    local name
    for name in resnet18 gpt llama transformer_encoder vit; do
        take "$name"
        expect_status 0 show model.pt2 data.npz --json
        expect_json out '.[-1].layers | (map(.name) | unique | length) == length
            and all(.source | test("^[a-z_]+[.]py:[0-9]+: ."))'
    done
    expect_json out ".[-1].layers | map(select(.name | startswith(\"${BLOCK}0.add\")) | .from) ==
        [[\"${BLOCK}0.dropout\", \"encoder.dropout\"], [\"${BLOCK}0.mlp.4\", \"${BLOCK}0.add\"]]"
}

test_show_stays_aligned() {
    take vit
    expect_status 0 show model.pt2 data.npz
    expect_text out "${BLOCK}1.self_attention MultiheadAttention" "from .mlp.4, .add"
    expect_equal "$(awk '/[.]py:/ { print index($0, "["), index($0, "vision_") }' out | sort -u | wc -l)" 1
}

test_the_doctor_names_modules_and_sums_lines() {
    take densenet
    expect_status 0 doctor model.pt2 data.npz "${SMALL[@]}" --budget 0.2 --json --trace trace.json
    # shellcheck disable=SC2016 # the variables are jq's
    expect_json out 'map(select(.event == "profile"))[0] | .layers as $layers
        | (([$layers[].ms] | add) / (.phases | add) - 1 | fabs) < 1e-6
        and (.slowest | map(.ms)) == ([$layers[].ms] | sort | reverse | .[:6])
        and ([.slowest[].share] | add | . > 0 and . <= 1)
        and any(.slowest_lines[]; .summed > 1)
        and all(.slowest_lines[] | select(.source); . as $line
            | [$layers[] | select(.source == $line.source
                and (.type | split("+")[0]) == ($line.type | split("+")[0])) | .ms]
            | length == $line.summed and (add / $line.ms - 1 | fabs) < 1e-6)'
    expect_json trace.json '.[0].traceEvents | map(select(.name == "features.conv0").args.source)
        | length > 0 and all(test("^densenet.py:[0-9]+: features = "))'
    expect_status 0 doctor model.pt2 data.npz "${SMALL[@]}" --budget 0.2
    expect_text out "The slowest parts:" "The slowest lines" "      densenet.py:"
}

test_a_yaml_layer_has_its_line() {
    mkdir models
    printf '%s\n' 'layers:' '  - {type: linear, name: wide, units: 8, repeat: 3}' \
        '  - {type: linear, units: auto}' >models/net.yaml
    expect_status 0 show models/net.yaml quadratic --json
    expect_json out '.[-1].layers | map(.source) == ["net.yaml:2", "net.yaml:2", "net.yaml:2", "net.yaml:3"]'
    expect_status 0 doctor models/net.yaml quadratic "${SMALL[@]}" --budget 0.2 --json
    expect_json out '.[0].slowest_lines | any([.name, .source, .summed] == ["wide.*", "net.yaml:2", 3])'
}

test_completion_offers_exported_models() {
    take lenet
    expect_status 0 complete -- train
    expect_text out model.pt2 mobilenet
    expect_status 0 complete -- train mlp
    expect_equal "$(grep -c model.pt2 out)" 0
}

test_the_screen_shows_modules_and_lines() {
    take vit
    open_terminal 80 24
    start "nntui model.pt2 data.npz ${SMALL[*]} --epochs 100000000"
    see '● training'
    press 2
    see '…_0.self_attention'
    press 4
    see 'Bound by'
    press j
    see 'conv_proj (Conv2d) at vision_transformer.py:'
    resize 120 40
    press c
    see 'Layers by line' 'encoder_layer_*.ln_1' '2 LayerNorm'
    press q q
    see 'status=0'
}

test_setup_says_how_to_replace_a_checkpoint() {
    take lenet
    printf '\200\002}q\000.' >pickled.pt2
    open_terminal 120 40
    start nntui
    see 'model.pt2' 'A PyTorch model'
    press / pickled.pt2 Enter
    see 'problem' 'torch.export.save'
}

run_tests

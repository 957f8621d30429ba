#!/bin/bash
# LoRA on any model, and the other ways in which parameters are told apart.
# shellcheck source=tests/language/support.sh
source tests/language/support.sh

write_perceptron() {
    echo '{generator: quadratic, samples: 60, shape: [6]}' >data.yaml
    cat >model.yaml <<'YAML'
layers:
  - {type: linear, name: first, units: 5, transposed: true, std: 0.5}
  - {type: layernorm, name: norm}
  - {type: linear, name: inner.a, units: 5}
  - tanh
  - {type: linear, name: inner.b, units: 5, share: inner.a}
  - {type: linear, name: head, units: auto}
train: {dataset: data.yaml, batch_size: 48, lr: 0.05, shuffle: no, mode: deterministic, threads: 1}
YAML
}

tensors_of() {
    header_of "$(printf '%s\n' "$1"/checkpoints/*-step-*/"$2" | tail -n 1)" | jq -r 'keys | join(" ")'
}

# expect_merged_alike ARGUMENT...: adapters start as no change, learn, and are merged when saved.
expect_merged_alike() {
    step_losses train "$@" --epochs 1 >plain
    step_losses train "$@" --epochs 4 --lora 2 --lora-alpha 3 >adapted
    head -n 1 adapted >found
    expect_near found plain
    expect_json adapted 'length == 4 and .[3] < .[0]'
    expect_status 0 train "$@" --epochs 3 --lora 2 --lora-alpha 3 --run-dir run --save-weights merged.safetensors
    step_losses train "$@" --epochs 1 --weights merged.safetensors >found
    tail -n 1 adapted >wanted
    expect_near found wanted
    expect_status 0 export run --output exported.safetensors
    cmp exported.safetensors merged.safetensors
}

test_a_yaml_model_is_adapted() {
    write_perceptron
    expect_merged_alike model.yaml
    expect_equal "$(tensors_of run weights.safetensors)" \
        "first.lora_A.weight first.lora_B.weight inner.a.lora_A.weight inner.a.lora_B.weight"
    expect_json run/run.json '.[0].format == 4'
    header_of run/frozen.safetensors >frozen
    expect_json frozen '.[0] | .["first.weight"].shape == [6, 5] and has("head.weight") and has("norm.bias")'
    expect_refusal "'inner.a.weight' is not the weight of one linear module" export run --adapter --output adapter
    expect_refusal "is not a language model" export run --format hf --output merged
}

test_a_pytorch_model_is_adapted() {
    local files=$REPOSITORY/tests/torch/files
    expect_merged_alike "$files/gpt.pt2" "$files/gpt.npz" --batch-size 100 --val-split 0 --shuffle no \
        --dropout-scale 0 --lr 0.02 --threads 1
    expect_equal "$(shapes_in merged.safetensors)" "$(shapes_in "$files/gpt.safetensors")"
    expect_status 0 resume run --epochs 4
}

test_an_adapter_is_exported_in_pefts_layout() {
    take_model gpt2
    expect_status 0 train model text.txt "${SHORT[@]}" --steps 2 --lora 3 --run-dir run
    expect_status 0 export run --format hf --adapter --output adapter
    expect_json adapter/adapter_config.json '.[0] | .r == 3 and .lora_alpha == 6 and .fan_in_fan_out and
        .peft_type == "LORA" and (.target_modules | length == 8 and .[0] == "transformer.h.0.attn.c_attn")'
    header_of adapter/adapter_model.safetensors >tensors
    expect_json tensors '.[0] | length == 16 and
        .["base_model.model.transformer.h.1.mlp.c_fc.lora_A.weight"].shape == [3, 12] and
        .["base_model.model.transformer.h.1.mlp.c_fc.lora_B.weight"].shape == [48, 3]'
    expect_refusal "has adapter_config.json" export run --format hf --output adapter
}

test_freeze_reaches_adapters() {
    write_perceptron
    expect_status 0 train model.yaml --epochs 1 --lora 2 --freeze first --run-dir run
    expect_equal "$(tensors_of run weights.safetensors)" "inner.a.lora_A.weight inner.a.lora_B.weight"
    expect_text err "these are random"
}

test_a_model_with_nothing_to_adapt_is_refused() {
    write_perceptron
    echo 'layers: [{type: linear, units: auto}]' >model.yaml
    expect_status 2 train model.yaml data.yaml --lora 2
    expect_text err "linear layers other than the output, and this model has none"
}

test_an_onnx_export_has_the_adapters() {
    local python=${NNTUI_PYTHON:-$REPOSITORY/build/readers/bin/python}
    "$python" -c 'import importlib.util as u; assert u.find_spec("onnxruntime")' 2>/dev/null ||
        skip "$python lacks onnxruntime"
    write_perceptron
    write_sales
    expect_status 0 train model.yaml sales.csv --epochs 3 --lora 2 --run-dir run
    expect_status 0 predict run sales.csv --output sheet.csv
    expect_status 0 export run --output model.onnx
    "$python" "$REPOSITORY/tests/export/read_back.py" predictions model.onnx sales.csv sheet.csv
}

test_a_gpu_resumes_with_its_adapters() {
    # shellcheck source=tests/cuda/standin.sh
    . "$REPOSITORY/tests/cuda/standin.sh"
    write_perceptron
    local flags=(--lora 2 --device cuda --precision fp32 --verify off)
    step_losses train model.yaml "${flags[@]}" --epochs 3 | tail -n 1 >straight
    expect_status 0 train model.yaml "${flags[@]}" --epochs 2 --run-dir run
    step_losses resume run --epochs 3 >resumed
    cmp resumed straight
}

# spared_by LIST: what is the same after a step with weight decay as after one without.
spared_by() {
    expect_status 0 train model.yaml --epochs 1 --optimizer adamw --weight-decay 1 --no-decay "$1" \
        --weights start.safetensors --save-weights decayed.safetensors || return 1
    local data=$((8 + $(od -An -N8 -tu8 plain.safetensors))) name begin end
    header_of plain.safetensors | jq -r 'to_entries[] | "\(.key) \(.value.data_offsets | join(" "))"' |
        while read -r name begin end; do
            ! cmp -s -i $((data + begin)) -n $((end - begin)) plain.safetensors decayed.safetensors || echo "$name"
        done | sort | xargs
}

test_no_decay_takes_layers_parts_and_vectors() {
    write_perceptron
    expect_status 0 train model.yaml --epochs 1 --save-weights start.safetensors
    expect_status 0 train model.yaml --epochs 1 --optimizer adamw --weight-decay 0 --weights start.safetensors \
        --save-weights plain.safetensors
    expect_equal "$(spared_by vectors)" "first.bias head.bias inner.a.bias inner.b.bias norm.bias norm.weight"
    expect_equal "$(spared_by bias,head)" "first.bias head.bias head.weight inner.a.bias inner.b.bias norm.bias"
    expect_equal "$(spared_by b.weight)" "inner.a.weight inner.b.weight"
    expect_status 2 train model.yaml --no-decay nrom
    expect_text err "no_decay: there is no layer called 'nrom'; did you mean 'norm'?"
    expect_status 2 train model.yaml --no-decay vector
    expect_text err "did you mean 'vectors'?"
}

run_tests

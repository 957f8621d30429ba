#!/bin/bash
# Hugging Face folders as models: what is refused, what a run keeps, and what it exports.
# shellcheck source=tests/language/support.sh
source tests/language/support.sh

COMMIT=0123456789abcdef0123456789abcdef01234567

# put_in_cache NAME: as hf:owner/small.
put_in_cache() {
    export HF_HOME=$PWD/hf
    unset HF_HUB_CACHE
    local repository=hf/hub/models--owner--small
    mkdir -p $repository/{refs,snapshots}
    printf %s $COMMIT >$repository/refs/main
    cp -R "$FILES/$1" $repository/snapshots/$COMMIT
    cp "$FILES/text.txt" .
}

# expect_config_refused NAME FILTER TEXT: with no other file there to be read.
expect_config_refused() {
    mkdir -p model
    jq "$2" "$FILES/$1/config.json" >model/config.json
    expect_refusal "$3" train model text.txt
}

test_what_is_not_supported_is_refused_by_name() {
    expect_config_refused llama '.model_type = "mistral"' "the architecture 'mistral' is not supported"
    expect_config_refused llama '.architectures = ["LlamaForSequenceClassification"]' "'LlamaForSequenceClassification'"
    expect_config_refused llama '.rope_scaling.rope_type = "yarn"' "rope scaling 'yarn' is not supported"
    expect_config_refused llama '.rope_scaling = {type: "dynamic", factor: 2}' "rope scaling 'dynamic'"
    expect_config_refused qwen2 '.rope_parameters.rope_type = "longrope"' "rope scaling 'longrope'"
    expect_config_refused qwen2 '.rope_parameters.partial_rotary_factor = 0.5' "'partial_rotary_factor' of 0.5"
    expect_config_refused qwen2 '.layer_types[1] = "sliding_attention"' "'sliding_attention'"
    expect_config_refused qwen2 'del(.layer_types) + {use_sliding_window: true, sliding_window: 8, max_window_layers: 1}' \
        "sliding window"
    expect_config_refused qwen2 '.quantization_config = {quant_method: "gptq"}' "quantised weights (gptq)"
    expect_config_refused gpt2 '.activation_function = "quick_gelu"' "the activation 'quick_gelu'"
    expect_config_refused gpt2 '.scale_attn_by_inverse_layer_idx = true' "'scale_attn_by_inverse_layer_idx'"
}

test_a_malformed_config_names_its_key() {
    expect_config_refused gpt2 '.n_head = 5' "12 features cannot be divided among 5 heads"
    expect_config_refused gpt2 '.n_layer = 1e9' "'n_layer' must be a whole number from 1 to 500"
    expect_config_refused llama '.hidden_size = "16"' "'hidden_size' must be a whole number"
    expect_config_refused llama '.num_key_value_heads = 3' "4 heads cannot be divided among 3"
    expect_config_refused llama 'del(.rope_scaling.factor)' "needs 'factor'"
    expect_config_refused llama 'del(.model_type)' "has no 'model_type'"
    expect_config_refused llama '[.]' "not a JSON object"
}

test_all_else_is_checked_before_the_weights_are_needed() {
    take_model qwen2
    rm model/model.safetensors
    edit_json model/config.json '. + {use_sliding_window: false, sliding_window: 8}'
    sed -i '1s/^/\xef\xbb\xbf/; s/$/\r/' model/config.json
    expect_status 0 show model text.txt --context 12
    expect_text out model.layers.1.mlp.down_proj
    expect_status 2 train model text.txt --context 65
    expect_text err 65 64
    expect_status 2 train model text.txt --context 12
    expect_text err "has no weights as safetensors"
    expect_status 0 train model text.txt "${SHORT[@]}" --steps 1 --reinitialise
    expect_refusal "they would stay random" train model text.txt --reinitialise --lora 2

    edit_json model/tokenizer.json '.model.type = "Unigram"'
    expect_status 2 train model text.txt --context 12
    expect_text err Unigram
    rm model/tokenizer.json
    expect_status 2 train model text.txt --context 12
    expect_text err "has no tokenizer.json"
}

test_the_rate_suits_the_kind_of_training() {
    take_model llama
    local pair
    for pair in "--lora=0 3e-5" "--lora=2 2e-4" "--reinitialise=yes 5e-4"; do
        expect_status 0 train model text.txt "${SHORT[@]}" --steps 1 --json "${pair% *}"
        expect_json out "map(select(.event == \"start\")) | all(.settings | .lr == ${pair#* } and .optimizer == \"adamw\")"
    done
}

test_reinitialise_starts_from_nothing() {
    take_model gpt2
    first_loss model --reinitialise >fresh
    expect_json fresh '.[0] - (53 | log) | fabs < 0.05'
    first_loss model >trained
    expect_json trained '.[0] - (53 | log) | fabs > 0.2'
}

test_a_run_stands_without_the_cache() {
    put_in_cache llama
    local flags=(text.txt "${SHORT[@]}" --lora 2 --lr 0.01 --schedule constant --warmup 0)
    step_losses train hf:owner/small "${flags[@]}" --steps 6 | tail -n 3 >straight
    expect_status 0 train hf:owner/small "${flags[@]}" --steps 3 --run-dir run
    expect_json run/run.json ".[0] | .format == 4 and .model == \"small\" and .published == \"hf:owner/small@$COMMIT\""
    step_losses replay run --run-dir replayed >first
    expect_equal "$(wc -l <first)" 3

    rm -r hf
    step_losses resume run --steps 6 >resumed
    cmp resumed straight
    expect_status 0 eval run
    expect_status 0 eval run text.txt
    expect_status 0 generate run --prompt "the heron" --tokens 3
    expect_status 0 export run --format hf --output merged
    expect_status 0 export run --format hf --adapter --output adapter
    expect_json adapter/adapter_config.json ".[0] | .base_model_name_or_path == \"owner/small\" and .revision == \"$COMMIT\""
    expect_status 2 replay run
    expect_text err "owner/small" "not in the cache"
}

test_a_replay_notices_other_starting_weights() {
    take_model gpt2
    expect_status 0 train model text.txt "${SHORT[@]}" --steps 1 --run-dir run --save-weights later.safetensors
    mv later.safetensors model/model.safetensors
    expect_status 2 replay run
    expect_text err "have changed since the run began"
}

write_small_gpt() {
    sed -e 's/depth: 4, width: 128, heads: 4/depth: 2, width: 8, heads: 2/' "$REPOSITORY/models/tiny-gpt.yaml" >"$1"
    cp "$FILES/text.txt" .
}

test_a_run_keeps_a_tokenizer_that_its_yaml_names() {
    mkdir models
    write_small_gpt models/gpt.yaml
    sed -i 's/tokenizer: bytes/tokenizer: words.json/' models/gpt.yaml
    expect_refusal "no file or folder called 'words.json'" train models/gpt.yaml text.txt
    cp "$FILES/gpt2/tokenizer.json" models/words.json
    step_losses train models/gpt.yaml text.txt "${SHORT[@]}" --steps 2 --run-dir run >first
    rm -r models
    step_losses replay run --run-dir replayed >again
    cmp first again
    rm -r run
    expect_status 0 resume replayed --steps 3
    expect_status 0 export replayed --format hf --output exported
    cmp exported/tokenizer.json "$FILES/gpt2/tokenizer.json"
    expect_refusal "--tokenizer belongs to the model" eval replayed --tokenizer bytes
}

test_an_export_is_the_trained_model() {
    local name
    for name in gpt2 qwen2; do
        take_model $name
        expect_status 0 train model text.txt "${SHORT[@]}" --steps 3 --lr 0.01 --lora 2 --run-dir $name \
            --save-weights saved.safetensors
        expect_status 0 export $name --format hf --output "$name-hf"
        expect_equal "$(cd "$name-hf" && echo *)" \
            "config.json generation_config.json model.safetensors tokenizer.json tokenizer_config.json"
        expect_json "$name-hf/config.json" '.[0].dtype == "float32"'
        first_loss "$name-hf" >found
        first_loss model --weights saved.safetensors >wanted
        expect_near found wanted
    done
    first_loss model >>found
    expect_json found 'length == 2 and .[0] != .[1]'
    expect_equal "$(shapes_in qwen2-hf/model.safetensors)" "$(shapes_in model/model.safetensors)"
    header_of gpt2-hf/model.safetensors >tensors
    expect_json tensors '.[0] | .["transformer.h.1.mlp.c_fc.weight"].shape == [12, 48] and (has("lm_head.weight") | not)'
}

test_an_export_spares_what_it_would_spoil() {
    take_model llama
    expect_status 0 train model text.txt "${SHORT[@]}" --steps 1 --run-dir run
    expect_refusal "the model that the run started from" export run --format hf --output model
    expect_refusal "the weights that the run started from" export run --output model/model-00001-of-00002.safetensors
    expect_refusal "a run's own files" export run --format hf --output run/model-files
    touch taken
    expect_refusal "is a file" export run --format hf --output taken
    cp -R model other
    expect_refusal "has model.safetensors.index.json" export run --format hf --output other
    expect_refusal "trained without --lora" export run --adapter --output adapter
    expect_refusal "--adapter goes with --format hf" export run --adapter --format onnx --output a.onnx
    diff -r model "$FILES/llama"
}

# expect_gpt2_export SED_SCRIPT: the small GPT, so edited, is the same model as a published one.
expect_gpt2_export() {
    rm -rf run exported
    write_small_gpt gpt.yaml
    sed -i "$1" gpt.yaml
    expect_status 0 train gpt.yaml text.txt "${SHORT[@]}" --steps 3 --lr 0.05 --run-dir run --save-weights saved.safetensors
    expect_status 0 export run --format hf --output exported
    first_loss exported >found
    first_loss gpt.yaml --weights saved.safetensors >wanted
    expect_near found wanted
}

test_a_yaml_model_that_is_a_gpt2_is_exported() {
    expect_gpt2_export ''
    expect_json exported/config.json '.[0] | [.n_layer, .n_embd, .n_head, .n_positions, .vocab_size] == [2, 8, 2, 12, 256]'
    expect_gpt2_export 's/, transposed: true/, bias: false/; s/c_attn/qkv/; s/type: gelu/type: relu/; s/, share: transformer.wte//'
    expect_json exported/config.json '.[0] | .activation_function == "relu" and .tie_word_embeddings == false'
}

test_a_yaml_model_that_is_no_gpt2_is_refused() {
    local pair
    for pair in 's/layernorm, name: ln_2/rmsnorm, name: ln_2/|transformer.h.0.ln_2' \
        's/, causal: true//|causal attention' 's/\[attended, mlp/[input, mlp/|transformer.h.0.mixed' \
        's/bias: false, share/share/|no bias'; do
        rm -rf run
        write_small_gpt gpt.yaml
        sed -i "${pair%|*}" gpt.yaml
        expect_status 0 train gpt.yaml text.txt "${SHORT[@]}" --steps 1 --run-dir run
        expect_refusal "${pair#*|}" export run --format hf --output exported
        [[ ! -e exported ]]
    done
}

# store_run.sh wrote it, and the losses of three more steps.
test_a_stored_run_of_format_4_gives_its_numbers() {
    cp -R "$REPOSITORY/tests/runs/format-4/." "$FILES/text.txt" .
    edit_json run/run.json ".dataset = \"$PWD/text.txt\""
    expect_status 0 generate run --prompt "the heron" --tokens 8 --temperature 0
    cmp out greedy.txt
    step_losses resume run --steps 5 >resumed
    expect_near resumed later-losses.txt

    edit_json run/run.json ".published = \"$FILES/llama\""
    step_losses replay run --run-dir replayed | tail -n 3 >again
    expect_near again later-losses.txt
}

run_tests

#!/bin/bash
# What a newcomer to language models gets wrong, and is told.
# shellcheck source=tests/language/support.sh
source tests/language/support.sh

# show_with LAYERS: between an embedding and an output.
show_with() {
    echo "layers: [{type: embedding, units: 8}, $1, {type: linear, name: head, units: auto}]" >model.yaml
    expect_status 0 show model.yaml "$FILES/text.txt" --context 8
    cat out err >said
}

test_a_model_that_sees_the_future_is_told() {
    local layer
    for layer in 'attention, heads: 2' 'gru, hidden: 4, bidirectional: true, output: sequence' \
        'conv, channels: 4, kernel: 3, padding: same'; do
        show_with "{name: seer, type: $layer}, layernorm, {type: attention, heads: 2, causal: true}"
        expect_text said "layer 'seer' (${layer%%,*}) sees the tokens"
    done
    for layer in 'attention, heads: 2, causal: true' 'gru, hidden: 4, output: sequence' \
        'conv, channels: 4, kernel: 1'; do
        show_with "{type: $layer}"
        expect_equal "$(grep -c 'sees the tokens' said)" 0
    done
}

test_a_file_of_any_name_is_text_unless_it_is_binary() {
    cp "$FILES/text.txt" GPL-3
    expect_status 0 show tiny-gpt GPL-3
    expect_text out "tokens of running text"
    expect_refusal "not a kind of file" show mlp GPL-3
    printf 'ELF\0\1\2' >program
    expect_refusal "as binary files do" show tiny-gpt program
}

test_the_manuals_llama_trains() {
    # shellcheck disable=SC2016 # the backquotes are Markdown's
    sed -n '/^```yaml/,/^```$/{/```/!p}' "$REPOSITORY/docs/language-models.md" >llama.yaml
    expect_status 0 train llama.yaml "$FILES/text.txt" --context 4 --batch-size 2 --steps 1 \
        --val-split 0 --device cpu --json
    expect_json out 'any(.event == "step") and (any(.event == "notice") | not)'
}

test_generate_explains_itself() {
    take_model qwen2
    expect_refusal "--prompt 'TEXT'" generate model hello
    expect_status 0 generate --help
    expect_text out --top-k --seed
    expect_equal "$(grep -c -e --lr out)" 0

    printf '{"prompt": "Hi", "completion": ""}\n%.0s' {1..4} >silence.jsonl
    expect_status 0 train model silence.jsonl --steps 30 --lr 0.05 --val-split 0 --name silent
    expect_status 0 generate silent --prompt Hi --temperature 0
    expect_equal "$(cat out)" ""
    expect_text err "wrote nothing" --chat
}

test_another_tokenizer_gets_a_notice() {
    take_model llama
    jq '.model.merges = []' model/tokenizer.json >other.json
    expect_status 0 generate model --tokens 1 --tokenizer other.json
    expect_text err "ids of its own tokenizer"
    expect_status 0 generate model --tokens 1 --tokenizer other.json --reinitialise
    expect_equal "$(grep -c 'its own tokenizer' err)" 0
    expect_status 0 generate model --tokens 1 --tokenizer "$FILES/llama"
    expect_equal "$(grep -c 'its own tokenizer' err)" 0
}

test_an_export_replaces_only_an_export() {
    take_model llama
    expect_status 0 train model text.txt "${SHORT[@]}" --steps 1 --lora 2 --run-dir run
    mkdir mine
    echo '{"port": 80}' >mine/config.json
    expect_refusal "has config.json, which is not from" export run --format hf --output mine
    mv mine/config.json mine/adapter_config.json
    expect_refusal "has adapter_config.json" export run --format hf --adapter --output mine
    expect_equal "$(cat mine/*)" '{"port": 80}'
    for _ in 1 2; do
        expect_status 0 export run --format hf --output merged
        expect_status 0 export run --format hf --adapter --output adapter
    done
}

test_what_is_not_a_model_points_to_one() {
    take_model gpt2
    expect_refusal "write hf:owner/name" show owner/name text.txt
    expect_refusal "write hf:owner/name" generate https://huggingface.co/owner/name/tree/main
    expect_equal "$(grep -c 'name$' err)" 1
    expect_refusal "give its folder, model" show model/config.json text.txt
    expect_refusal "give its folder, model" show model/model.safetensors text.txt
    expect_refusal "such as tiny-gpt" train text.txt
    echo 'layers: [{type: embedding, units: 50000}, {type: linear, units: 50000}, {type: linear, units: auto}]' >big.yaml
    expect_refusal "2.53 billion parameters, and a model may have at most 2,000,000,000" show big.yaml text.txt
    echo 'version https://git-lfs.github.com/spec/v1' >model/model.safetensors
    expect_refusal "Git LFS pointer" generate model
}

run_tests

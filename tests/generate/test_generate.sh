#!/bin/bash
# The command generate, the built-in language models, and their layers' refusals.
# shellcheck source=tests/support/harness.sh
source tests/support/harness.sh

write_model() {
    cat >small.yaml <<YAML
layers:
  - {type: embedding, name: table, units: 16, std: 0.1}
  - {type: positions, length: 16, std: 0.1}
  - {type: residual, body: [layernorm, {type: attention, heads: 2, causal: true}]}
  - layernorm
  - {type: linear, units: auto, bias: false, share: table}
train: {context: 16, batch_size: 8, optimizer: adam, lr: 0.03}
YAML
}

# learn TEXT: a run called learnt, which knows the text by heart, over and over.
learn() {
    write_model
    for _ in {1..400}; do printf '%b' "$1"; done >text.txt
    expect_status 0 train small.yaml text.txt --steps 120 --name learnt --device cpu --threads 1
    rm text.txt
}

test_a_run_continues_its_text_past_its_context() {
    learn 'aé語z'
    expect_status 0 generate learnt --prompt 'za' --temperature 0 --tokens 35
    expect_equal "$(cat out)" 'é語zaé語zaé語zaé語zaé語za'
    expect_equal "$(wc -l <out)" 1

    expect_status 0 generate learnt --prompt 'za' --top-k 1 --tokens 4 --json
    expect_json out 'all(.event == "token") and map(.id) == [195, 169, 232, 170]'
    expect_json out 'map(.text) == ["", "é", "", "\ufffd"]'

    expect_status 0 generate learnt --prompt 'aé語zaé語zaé語' --temperature 0 --tokens 2
    expect_equal "$(cat out)" za
    expect_text err "the prompt has 20 tokens, and the model sees only the last 16"
}

test_what_a_model_writes_cannot_steer_the_terminal() {
    learn 'a\033[2J\a'
    expect_status 0 generate learnt --prompt a --temperature 0 --tokens 6
    expect_equal "$(cat out)" $'\xef\xbf\xbd[2J\xef\xbf\xbda'
}

test_the_seed_decides_the_draws() {
    write_model
    local seed
    for seed in 1 2; do
        expect_status 0 generate small.yaml --seed $seed --tokens 20 --json
        mv out $seed.json
    done
    expect_status 0 generate small.yaml --seed 1 --tokens 20 --json
    expect_json out 'length == 20'
    cmp out 1.json
    ! cmp -s out 2.json || fail "two seeds drew the same tokens"
}

test_ctrl_c_and_a_closed_pipe_end_it() {
    write_model
    local status=0
    "$NNTUI" generate small.yaml --tokens 1e9 --json >out 2>err &
    eventually test -s out
    kill -INT $!
    wait $! || status=$?
    expect_equal $status 130
    expect_json out 'all(.event == "token")'

    "$NNTUI" generate small.yaml --tokens 1e9 2>>err | head -c 10 >out
    expect_equal "$(grep -v "random weights" err)" ""
}

test_bad_requests_are_refused() {
    write_model
    expect_refusal "--tokens must be a whole number from 1" generate small.yaml --tokens 0
    expect_refusal "--top-k must be a whole number" generate small.yaml --top-k 2.5
    expect_refusal "--top-p must be a number from 0 to 1" generate small.yaml --top-p 1.5
    expect_refusal "--temperature must be a number from 0" generate small.yaml --temperature -1
    expect_status 2 generate small.yaml --chat --prompt hello
    expect_text err "--chat: " ChatML
    expect_refusal "language model" generate mlp
    expect_refusal "a context of 17 tokens is past the 16" generate small.yaml --context 17
}

test_the_built_in_models_have_their_sizes() {
    seq 10000 >text.txt
    expect_status 0 show tiny-gpt text.txt --json
    expect_json out '.[0].params == 834304'
    # GPT-2's 124,439,808, with 256 rows in its table in place of 50,257.
    expect_status 0 show gpt2 text.txt --tokenizer bytes --json
    expect_json out '.[0].params == 124439808 - (50257 - 256) * 768'
    expect_refusal "1,025 tokens is past the model's" show gpt2 text.txt --tokenizer bytes --context 1025
}

# refuse_layer LAYER MESSAGE, on sequences of 9 steps and 12 features.
refuse_layer() {
    echo '{generator: sequences, shape: [9, 12], samples: 4, held_out: 0}' >data.yaml
    echo "layers: [{type: linear, name: wide, units: 24}, $1, {type: linear, units: auto}]" >model.yaml
    expect_refusal "$2" show model.yaml data.yaml
}

test_layers_that_do_not_fit_are_refused() {
    refuse_layer '{type: positions, length: 8}' "takes a context of at most 8 tokens"
    refuse_layer 'flatten, positions' "takes [time, features]"
    refuse_layer 'rotary' "needs 'heads'"
    refuse_layer '{type: rotary, heads: 8}' "an even number of features"
    refuse_layer '{type: rotary, heads: 2, low_freq_factor: 1}' "'original_length' together with"
    refuse_layer 'swiglu' "takes two inputs"
    refuse_layer '{type: swiglu, from: [wide, input]}' "inputs of one shape"
}

test_a_wrong_kernel_is_found_before_it_writes() {
    # shellcheck source=tests/cuda/standin.sh
    source "$REPOSITORY/tests/cuda/standin.sh"
    write_model
    STANDIN_WRONG_KERNEL=attend_to_cache expect_status 1 generate small.yaml --device cuda --tokens 3
    expect_text err "gives wrong numbers" "cache of 256"
    expect_equal "$(cat out)" ""
    expect_status 0 generate small.yaml --device cuda --tokens 3 --json
    expect_json out "length == 3"
}

run_tests

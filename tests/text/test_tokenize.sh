#!/bin/bash
# `nntui tokenize`, with each way of naming a tokenizer.
source tests/support/harness.sh

KIND=$REPOSITORY/tests/text/files/qwen2

write_model() {
    printf 'layers: [{type: embedding, units: 8}, {type: linear, units: auto}]\ntrain: {%s}\n' "$1" >model.yaml
}

# expect_the_kinds_ids MODEL [FLAG...]
expect_the_kinds_ids() {
    jq -j '.texts[-1].text' "$KIND/expected.json" >text.txt
    expect_status 0 tokenize "$1" text.txt "${@:2}"
    expect_equal "$(cat out)" "$(jq -r '.texts[-1].ids | join(" ")' "$KIND/expected.json")"
}

test_bytes_are_taken_as_they_are() {
    printf '\357\273\277a\0\r\n\377' >text.txt
    write_model ''
    for model in bytes model.yaml; do
        expect_status 0 tokenize $model text.txt
        expect_equal "$(cat out)" '239 187 191 97 0 13 10 255'
        expect_text err 'byte order mark'
    done
    : >empty.txt
    expect_status 0 tokenize bytes empty.txt
    expect_equal "$(wc -c <out)" 1
}

test_a_long_file_is_one_line() {
    seq 30000 >text.txt
    expect_status 0 tokenize bytes text.txt
    od -An -v -tu1 text.txt | tr -s ' \n' '\n' | tail -n +2 | paste -sd ' ' | cmp - out
}

test_a_tokenizer_is_named_in_any_way() {
    expect_the_kinds_ids "$KIND"
    expect_the_kinds_ids "$KIND/tokenizer.json"
    write_model "tokenizer: '$KIND'"
    expect_the_kinds_ids model.yaml
    write_model ''
    expect_the_kinds_ids model.yaml --tokenizer "$KIND/tokenizer.json"
}

test_a_published_model_needs_no_weights() {
    export HF_HUB_CACHE=$PWD/hub HF_HUB_OFFLINE=1
    local commit=0123456789012345678901234567890123456789
    local snapshot=hub/models--o--m/snapshots/$commit
    mkdir -p $snapshot
    cp "$KIND"/tokenizer*.json $snapshot
    echo '{"model_type": "gpt2"}' >$snapshot/config.json
    expect_the_kinds_ids "hf:o/m@$commit"
    expect_the_kinds_ids $snapshot
}

test_bad_input_is_named() {
    printf 'fine\ncaf\351\n' >text.txt
    expect_refusal 'text.txt:2: the text is not UTF-8' tokenize "$KIND" text.txt
    expect_refusal 'cannot read absent.txt' tokenize bytes absent.txt
    expect_refusal "no tokenizer called 'absent.json'" tokenize absent.json text.txt
    expect_refusal 'not a language model' tokenize mlp text.txt
    head -c 100 "$KIND/tokenizer.json" >cut.json
    expect_refusal 'cut.json:1: it is not valid JSON' tokenize cut.json text.txt
    truncate -s 65M large.json
    expect_refusal 'large.json is larger than' tokenize large.json text.txt
}

run_tests

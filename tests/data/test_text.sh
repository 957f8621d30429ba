#!/bin/bash
# Training and scoring on text. test_text.c looks at the samples themselves.
# shellcheck source=tests/data/support.sh
source tests/data/support.sh

# Each token's successor, which depends on nothing else.
write_model() {
    echo "layers: [{type: embedding, units: ${1:-8}}, {type: linear, units: auto}]" >next.yaml
}

write_book() {
    printf 'abcdefg%.0s' {1..40} >book.txt
}

# Of lengths that differ, so that a batch's tokens do.
write_answers() {
    local size letters=abcdefgabcdefg
    for size in {1..12}; do
        printf '{"prompt": "%s?", "completion": "%s"}\n' "${letters:size%5:size%3}" "${letters:0:size}"
    done >answers.jsonl
}

# write_tokenizer SIZE: the letters a to g are its last tokens.
write_tokenizer() {
    awk -v size="$1" 'BEGIN {
        printf "{\"pre_tokenizer\": {\"type\": \"ByteLevel\", \"add_prefix_space\": false},"
        printf "\"model\": {\"type\": \"BPE\", \"merges\": [], \"vocab\": {\"?\": 0"
        for (id = 1; id < size - 7; id++) printf ", \"w%d\": %d", id, id
        for (; id < size; id++) printf ", \"%c\": %d", 104 - size + id, id
        print "}}}"
    }' >tokenizer.json
}

test_running_text_is_learnt_resumed_and_scored() {
    write_model
    write_book
    expect_status 0 train next.yaml book.txt --context 6 --lr 0.1 --epochs 5 --batch-size 8 \
        --mode deterministic --name next --json
    expect_json out 'any(.event == "notice") | not'
    expect_status 0 replay next
    expect_status 0 resume next --epochs 8
    expect_status 0 eval next --json
    expect_json out '.[0] | .samples == 2 and .part == "validation" and .accuracy == 1
        and (.perplexity - (.loss | exp) | fabs) < 1e-9 and .classes == null'

    printf 'gfedcbagfedcba' >backwards.txt
    expect_status 0 eval next backwards.txt
    expect_text out "2 samples (all)" "perplexity" "accuracy 0.00% of tokens"
    echo '{"prompt": "zzzza", "completion": "bc"}' >one.jsonl
    expect_status 0 eval next one.jsonl --json
    expect_json out '.[0].accuracy == 1'
    expect_status 0 eval next backwards.txt --context 4 --json
    expect_json out '.[0].samples == 3'
    expect_status 0 eval next --context 4
    expect_text err "keeps its samples of 6 tokens"

    expect_refusal "'nntui generate RUN --prompt TEXT' continues a text" predict next book.txt
    write_labelled arrays '30,' 0 1
    expect_refusal "was trained on text, and arrays is not text" eval next arrays
    expect_status 0 export next --output next.onnx
    expect_text err "rows of 6 token ids"
    echo more >>book.txt
    expect_refusal "has changed since the run began" resume next --epochs 9
}

test_a_run_keeps_the_context_that_its_documents_gave_it() {
    write_model
    write_answers
    expect_status 0 train next.yaml answers.jsonl --epochs 1 --name short
    expect_status 0 resume short --epochs 2
    printf '{"prompt": "a", "completion": "%050d"}\n' 0 >long.jsonl
    expect_status 0 eval short long.jsonl
    expect_text err "cut to the context of 13 tokens: 1 document (long.jsonl:1)"
}

test_accumulated_batches_are_weighed_by_their_tokens() {
    write_model
    write_answers
    local flags=(next.yaml answers.jsonl --optimizer sgd --lr 1 --schedule constant --val-split 0.3)
    losses_with "${flags[@]}" --batch-size 8 | tr -d '[]' >whole
    losses_with "${flags[@]}" --batch-size 2 --accumulate 4 | tr -d '[]' >in-parts
    expect_equal "$(wc -l <whole)" 2
    expect_near whole in-parts
}

test_the_encoding_changes_nothing() {
    write_model
    printf 'caf\303\251 au lait\n%.0s' {1..9} >clean.txt
    sed 's/$/\r/' clean.txt | iconv -f utf-8 -t utf-16 >windows.txt
    iconv -f utf-8 -t latin1 clean.txt | gzip >latin.txt.gz
    local flags=(--context 5 --val-split 0.2) clean
    clean=$(losses_with next.yaml clean.txt "${flags[@]}")
    expect_equal "$(wc -l <<<"$clean")" 2
    expect_equal "$(losses_with next.yaml windows.txt "${flags[@]}")" "$clean"
    expect_equal "$(losses_with next.yaml latin.txt.gz "${flags[@]}" --encoding latin1)" "$clean"
    iconv -f utf-8 -t utf-16le clean.txt >unmarked.txt
    expect_refusal "--encoding utf-16le" train next.yaml unmarked.txt
}

test_only_a_language_model_takes_text() {
    write_model
    write_book
    write_answers
    printf '%s %s\n' {1..40} >numbers.txt
    expect_status 0 show mlp numbers.txt
    expect_text out "2 columns"
    expect_status 0 show numbers.txt
    expect_text out "2 columns"
    expect_status 0 show numbers.txt --context 10
    expect_text out "111 tokens of running text"
    expect_status 0 show answers.jsonl
    expect_text out "12 documents" "78 that count in the loss"
    expect_refusal "answers.jsonl is text, which needs a language model" train mlp answers.jsonl
    expect_refusal "the loss must be cross_entropy" train next.yaml book.txt --loss mse
    printf 'path: book.txt\ncontext: 8\n' >book.yaml
    expect_refusal "book.yaml:2: 'context' belongs to the model" train next.yaml book.yaml
}

test_a_large_vocabulary_is_not_listed() {
    write_model 2
    write_book
    write_tokenizer 150000
    expect_status 0 train next.yaml book.txt --tokenizer tokenizer.json --context 2 --steps 2 \
        --batch-size 2 --val-split 0.02 --run-dir large --json
    expect_json out 'any(.event == "epoch" and .val_loss > 5) and (any(.event == "notice") | not)'
    (($(cat large/run.json large/events.jsonl | wc -c) < 50000)) || fail "the run lists the vocabulary"
    expect_status 0 eval large --json
    expect_json out '.[0].perplexity > 1000'
}

# expect_same_on_a_gpu ARGUMENT...
expect_same_on_a_gpu() {
    local flags=(next.yaml "$@" --precision fp32 --batch-size 7 --val-split 0.3 --lr 0.05)
    losses_with "${flags[@]}" --device cpu | tr -d '[]' >by-cpu
    losses_with "${flags[@]}" --device cuda --data-path resident | tr -d '[]' >by-gpu
    losses_with "${flags[@]}" --device cuda --data-path stream | tr -d '[]' >streamed
    expect_equal "$(wc -l <by-cpu)" 2
    expect_near by-cpu by-gpu
    expect_equal "$(cat streamed)" "$(cat by-gpu)"
}

test_a_gpu_gives_the_same_resident_or_streamed() {
    # shellcheck source=tests/cuda/standin.sh
    source "$REPOSITORY/tests/cuda/standin.sh"
    write_model 4
    write_answers
    write_tokenizer 300
    printf 'abcdefg%.0s' {1..6} >short.txt
    expect_same_on_a_gpu short.txt --context 3
    expect_same_on_a_gpu short.txt --context 3 --tokenizer tokenizer.json
    printf 'path: answers.jsonl\ntest: short.txt\n' >both.yaml
    expect_same_on_a_gpu both.yaml --context 5
}

run_tests

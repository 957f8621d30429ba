#!/bin/bash
# A language model, through the real program.
# shellcheck source=tests/support/harness.sh
. tests/support/harness.sh
# shellcheck source=tests/screen/terminal.sh
. tests/screen/terminal.sh

write_book() {
    printf 'Every line of this book says the same thing.\n%.0s' {1..100} >book.txt
}

test_the_prompt_is_edited_on_the_screen_and_kept_for_attach() {
    write_book
    echo 'layers: [{type: embedding, units: 8}, {type: linear, units: auto}]' >writer.yaml
    open_terminal 80 24
    start 'nntui writer.yaml book.txt --device cpu --threads 1 --context 96 --batch-size 2' \
        '--epochs 1000000 --val-steps 10 --name writer --paused'
    see '‖ paused' 'Sample  at step 0' '│ Every line of this' 'perplexity' 'tokens/s'
    press p Right ' 日本語 x' Enter
    see_no 'sample_prompt'
    see '│ Every line of this book 日本語'
    "$NNTUI" set writer sample_prompt=$'Über\nalles' paused=false
    see '│ Über ' '│ alles' '● validation'
    paste_text $'qq\n]]'
    see 'pasted text is ignored'
    press p
    paste_text "$(printf '%02000d' 0)"
    see 'nothing was pasted'
    paste_text $'Über\nalles\nqq ]]'
    see '› Über\nalles\nqq ]]_'
    press Enter
    see '│ qq ]]'
    press 3
    see 'bits a token' '│ alles'
    press q q
    see 'val_perplexity' 'status=0'

    start 'nntui attach writer'
    see '■ stopped' '│ qq ]]'
    press 5
    see ' perplexity │'
    press q
    see 'status=0'

    # A program that follows gets pastes without their marks.
    press 'bind "set enable-bracketed-paste off"' Enter
    start 'nntui attach writer; echo "now" paste; head -n 1 | cat -v >pasted'
    see '■ stopped'
    press q
    see 'now paste'
    paste_text $'plain\n'
    see 'status=0'
    expect_equal "$(cat pasted)" plain
}

# Generation shares the arena with a step that has been captured as a graph.
test_samples_on_a_gpu_change_no_weight() {
    # shellcheck source=tests/cuda/standin.sh
    . "$REPOSITORY/tests/cuda/standin.sh"
    write_book
    local job=("$REPOSITORY/tests/language/files/llama" book.txt --device cuda --mode deterministic
        --verify off --context 8 --batch-size 2 --val-split 0 --schedule constant --warmup 0)
    open_terminal 80 24
    start "nntui ${job[*]} --steps 1000000 --name watched --save-weights watched.safetensors"
    see 'Sample  at step'
    press p Another Enter
    see '│ Another'
    press q q
    see 'status=0'
    expect_status 0 replay watched --save-weights replayed.safetensors
    cmp watched.safetensors replayed.safetensors
}

test_setup_offers_text_and_published_models() {
    write_book
    cp -R "$REPOSITORY/tests/language/files/llama" downloaded
    open_terminal 120 40
    start "HF_HOME=$PWD/hub HF_HUB_OFFLINE=1 nntui --device cpu --threads 1"
    see 'Choose what to train' 'book.txt'
    press PageDown
    see 'nntui train downloaded book.txt' 'A Hugging Face model' 'vocabulary'
    press Tab Tab Left j Right Right
    see '--lora 2 --context 32'
    press / hf:owner/absent Enter
    see 'nntui train hf:owner/absent book.txt' 'HF_HUB_OFFLINE forbids'
    press q
    see 'status=0'
}

run_tests

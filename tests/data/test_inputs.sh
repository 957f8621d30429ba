#!/bin/bash
# Models with several inputs, and trained models on samples of another length.
# shellcheck source=tests/data/support.sh
source tests/data/support.sh

# write_pairs FOLDER [LENGTH]: the class is 1 where the last word is odd, and 2 more where the size is
# large, so it takes both arrays to tell.
write_pairs() {
    local length=${2:-3} words=() sizes=() y=() row at
    for row in $(seq 0 39); do
        for at in $(seq "$length" -1 1); do
            words+=($(((row + at) % 6)))
        done
        sizes+=($((row % 5 < 2 ? 3 : -3)))
        y+=($((words[-1] % 2 + 2 * (row % 5 < 2))))
    done
    mkdir -p "$1"
    write_array "$1/words.npy" u1 "40, $length" "${words[@]}"
    write_array "$1/size.npy" i2 '40,' "${sizes[@]}"
    write_array "$1/y.npy" i8 '40,' "${y[@]}"
}

# write_model [LAYER]: which turns the embedded words into a vector.
write_model() {
    cat >both.yaml <<END
inputs: [size, words]
layers:
  - {type: embedding, units: 6, from: words}
  - {name: read, ${1:-type: flatten}}
  - {type: concat, from: [read, size]}
  - {type: linear, units: auto}
END
}

test_both_inputs_are_learnt_from() {
    write_pairs pairs
    write_model
    expect_status 0 show both.yaml pairs
    expect_text out "size [1], words [3]" "'words' holds ids from 0 to 5"
    expect_status 0 show pairs
    expect_text out "size [1], words [3]" "4 classes"

    expect_status 0 train both.yaml pairs --lr 0.1 --epochs 5 --mode deterministic --name both
    expect_status 0 resume both --epochs 40
    expect_status 0 eval both pairs --json
    expect_json out '.[0].accuracy == 1'
    cp -r pairs unlabelled
    rm unlabelled/y.npy
    expect_status 0 predict both unlabelled
    expect_equal "$(sed -n 2,5p out | cut -d , -f 1 | xargs)" "3 2 1 0"

    write_filled pairs/words.npy u1 '40, 3' 5
    expect_refusal "has changed since the run began" resume both --epochs 50
    write_filled pairs/words.npy u1 '40, 3' 6
    expect_refusal "was trained for ids below 6" eval both pairs
}

test_a_gpu_gives_the_same_resident_or_streamed() {
    # shellcheck source=tests/cuda/standin.sh
    source "$REPOSITORY/tests/cuda/standin.sh"
    write_pairs pairs
    write_model
    local flags=(both.yaml pairs --precision fp32 --batch-size 13)
    losses_with "${flags[@]}" --device cpu | tr -d '[]' >by-cpu
    losses_with "${flags[@]}" --device cuda --data-path resident | tr -d '[]' >by-gpu
    losses_with "${flags[@]}" --device cuda --data-path stream | tr -d '[]' >streamed
    expect_equal "$(wc -l <by-cpu)" 2
    expect_near by-cpu by-gpu
    expect_equal "$(cat streamed)" "$(cat by-gpu)"
}

test_data_that_does_not_suit_is_refused() {
    write_pairs pairs
    write_model
    write_sales
    expect_refusal "sales.csv is a table, which gives one; use a .npz file with an array named after each (size, words)" \
        train both.yaml sales.csv
    expect_refusal "is one array" train both.yaml pairs/size.npy
    write_array pairs/words.npy u1 '2, 1' 0 1
    expect_refusal "words.npy has 2 rows, but" train both.yaml pairs
    write_filled pairs/words.npy f4 '40, 1' 0
    expect_refusal "the model's input 'words' takes ids" train both.yaml pairs
    rm pairs/words.npy
    expect_refusal "has no array 'words'; it needs one for each of the model's inputs (size, words)" \
        train both.yaml pairs
}

test_mistakes_with_inputs_are_named() {
    write_pairs pairs
    echo '{inputs: [size, words], layers: [{type: linear, units: auto}]}' >model.yaml
    expect_refusal "nothing uses the input 'words'" train model.yaml pairs
    echo '{inputs: [size, size], layers: [{type: linear, units: auto}]}' >model.yaml
    expect_refusal "two inputs are called 'size'" train model.yaml pairs
    echo '{inputs: size, layers: [{type: linear, units: auto}]}' >model.yaml
    expect_refusal "'inputs' must list 1 to 7 names" train model.yaml pairs
}

test_a_lone_input_reads_x_or_its_own_name() {
    write_pairs pairs
    echo '{inputs: [size], layers: [{type: linear, units: auto}]}' >model.yaml
    expect_status 0 show model.yaml pairs
    expect_text out "each [1]"
    cp pairs/words.npy pairs/x.npy
    expect_status 0 show model.yaml pairs
    expect_text out "each [3]"
}

test_other_lengths_are_taken_where_the_weights_fit() {
    write_pairs pairs
    write_pairs longer 5
    write_model 'type: lstm, hidden: 4, output: last'
    expect_status 0 train both.yaml pairs --epochs 1 --name any
    expect_status 0 eval any longer
    expect_status 0 predict any longer
    expect_equal "$(wc -l <out)" 41

    write_model
    expect_status 0 train both.yaml pairs --epochs 1 --name fixed
    expect_refusal "takes samples of size [1], words [3], but longer has size [1], words [5]" \
        predict fixed longer
}

run_tests

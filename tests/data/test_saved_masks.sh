#!/bin/bash
# Masks that were saved as pictures train as their class numbers do; resized crops and cutout.
# shellcheck source=tests/data/support.sh
source tests/data/support.sh

# write_masks FOLDER PIXEL...: 6 grey images of 2 x 6. A PIXEL, such as '128 0 0', is a class's bytes
# in the mask; of several with slashes between them, each is taken in turn.
write_masks() {
    local pixels=("${@:2}") x=() y=() at label forms bytes
    for at in $(seq 0 71); do
        label=$(((at * at / 7 + at / 12) % ${#pixels[@]}))
        IFS=/ read -ra forms <<<"${pixels[label]}"
        read -ra bytes <<<"${forms[at / 3 % ${#forms[@]}]}"
        x+=($((label * 80)))
        y+=("${bytes[@]}")
    done
    mkdir -p "$1"
    write_array "$1/x.npy" u1 '6, 2, 6, 1' "${x[@]}"
    write_array "$1/y.npy" u1 "6, 2, 6, ${#bytes[@]}" "${y[@]}"
    echo 'layers: [{type: conv, channels: auto, kernel: 1}]' >pixels.yaml
}

losses() {
    losses_with pixels.yaml "$@" --device cpu --lr 0.1
}

test_shades_and_colours_are_classes() {
    write_masks numbers 0 1 2
    local expected
    expected=$(losses numbers)
    write_masks shades 0 128 255
    expect_equal "$(losses shades)" "$expected"
    expect_text err "each of its shades is taken for a class, in the order 0, 128, 255"
    write_masks colours '0 0 0 255' '0 128 0 255' '128 0 0 255'
    expect_equal "$(losses colours --task classification)" "$expected"
    expect_text err "in the order 0, #008000, #800000"
    write_masks repeated '0 0 0' '1 1 1' '2 2 2'
    expect_equal "$(losses repeated --loss cross_entropy)" "$expected"
    write_masks hot '255 0 0' '0 255 0' '0 0 255'
    expect_equal "$(losses hot --task classification)" "$expected"
}

test_black_and_white_may_be_blurred_or_have_three_channels() {
    write_masks numbers 0 1
    local expected
    expected=$(losses numbers)
    write_masks blurred 0/3/11 255/254/250/241
    expect_equal "$(losses blurred --run-dir run)" "$expected"
    expect_text err "is black and white but for some noise"
    expect_status 0 resume run --epochs 3
    write_masks white '0 0 0' '255 255 255'
    expect_equal "$(losses white --task classification)" "$expected"
}

test_other_data_is_read_by_the_runs_colours() {
    write_masks colours '0 0 9' '0 128 0' '128 0 0'
    expect_status 0 train pixels.yaml colours --task classification --epochs 1 --run-dir run
    write_masks fewer '0 128 0' '128 0 0'
    expect_status 0 eval run fewer --json
    expect_json out '.[0].classes | map(select(.samples > 0) | .name) == ["#008000", "#800000"]'
    write_masks other '0 128 0' '1 2 3'
    expect_refusal "has the colour #010203 in row 0" eval run other
}

test_what_may_be_meant_otherwise_gets_a_notice() {
    write_masks colours '0 0 9' '0 128 0' '128 0 0'
    expect_status 0 train pixels.yaml colours --steps 1
    expect_text err "looks like masks saved as pictures, but is taken for values"
    write_masks dark {1..40}
    expect_status 0 train pixels.yaml dark --steps 1
    expect_text err "looks like pictures, but is taken for masks of 41 classes"
}

test_stated_classes_decide_whether_a_shade_is_a_number() {
    write_masks shades 0 64 255
    echo '{path: shades, classes: 70}' >numbered.yaml
    expect_status 0 train pixels.yaml numbered.yaml --steps 1
    expect_text err "255 is taken for void"
    echo '{path: shades, classes: [sky, road, car]}' >named.yaml
    expect_status 0 train pixels.yaml named.yaml --steps 1 --run-dir run
    expect_json run/run.json '.[0].preparation.classes == ["sky", "road", "car"]'
}

test_resized_crops_and_cutout_are_flags_and_keys() {
    write_masks masks 0 1 2
    local plain both
    plain=$(losses masks)
    both=$(losses masks --resized-crop 0.2 --cutout 2)
    [[ $(losses masks --resized-crop 0.2) != @("$plain"|"$both") ]]
    [[ $(losses masks --cutout 2) != @("$plain"|"$both") ]]
    echo '{path: masks, resized_crop: 0.2, cutout: 2}' >changed.yaml
    expect_equal "$(losses changed.yaml)" "$both"
    expect_equal "$(losses changed.yaml --resized-crop 0 --cutout 0)" "$plain"
    expect_refusal "cutout is 7 pixels, but masks has images of" train pixels.yaml masks --cutout 7
    expect_refusal "resized_crop and cutout are for images" train mlp quadratic --resized-crop 0.5
}

run_tests

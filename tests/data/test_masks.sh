#!/bin/bash
# Classes by pixel and by position, ignored labels, and images as targets.
# shellcheck source=tests/data/support.sh
source tests/data/support.sh

# write_masks FOLDER TYPE LABEL...: 12 grey images of 3 x 4. The LABELS go with levels of grey, in turn.
write_masks() {
    local labels=("${@:3}") x=() y=() at level
    for at in $(seq 0 143); do
        level=$(((at * at / 7 + at / 12) % ${#labels[@]}))
        x+=($((level * 255 / (${#labels[@]} - 1))))
        y+=("${labels[level]}")
    done
    mkdir -p "$1"
    write_array "$1/x.npy" u1 '12, 3, 4' "${x[@]}"
    write_array "$1/y.npy" "$2" '12, 3, 4' "${y[@]}"
    printf '%s\n' "${y[@]}" >"$1/labels"
}

# write_model [CHANNELS]
write_model() {
    echo "layers: [{type: conv, channels: ${1:-auto}, kernel: 1}]" >pixels.yaml
}

# scores_of RUN FOLDER: the accuracy and the mean IoU of what `predict` says, worked out afresh.
scores_of() {
    "$NNTUI" predict "$1" "$2" 2>/dev/null | tail -n +2 | tr , '\n' | paste -d , "$2/labels" - | awk -F , '
        $1 != -100 && $1 != 255 { all++; either[$1]++; if ($1 == $2) { right++; both[$1]++ } else either[$2]++ }
        END { for (c in either) { sum += both[c] / either[c]; count++ }; printf "[%.9f, %.9f]", right / all, sum / count }'
}

# expect_scores RUN FOLDER FLAG...
expect_scores() {
    local scores
    scores=$(scores_of "$1" "$2")
    expect_status 0 eval "$@" --json
    expect_json out ".[0] | $scores as [\$accuracy, \$miou] | \$miou < 1 and
        (.accuracy - \$accuracy | fabs) < 1e-6 and (.miou - \$miou | fabs) < 1e-6"
}

test_the_mean_iou_is_over_all_pixels_and_the_classes_that_occur() {
    write_masks masks u1 1 4 255 2
    write_model
    expect_status 0 train pixels.yaml masks --lr 0.2 --epochs 6 --batch-size 5 --name masks --json
    expect_text out "255 is taken for void"
    expect_json out 'map(select(.event == "epoch")) | length == 6 and all(.val_miou != null)'
    expect_scores masks masks
    expect_json out ".[0] | .counts == \"pixels\" and ([.classes[].samples] | add) == $(grep -vc 255 masks/labels)"
    expect_status 0 eval masks
    expect_text out "miou " "pixels right, IoU"
}

test_spare_outputs_count_alike_in_eval_and_predict() {
    write_masks masks i8 0 1
    write_model 9
    expect_status 0 train pixels.yaml masks --lr 1e-9 --steps 1 --name wide
    expect_text err "the model has 9 outputs for the 2 classes"
    expect_status 0 predict wide masks
    expect_text out "output "
    expect_scores wide masks
}

test_a_users_files_win_over_later_built_ins() {
    write_masks masks i8 0 1
    write_model
    mv pixels.yaml unet
    expect_status 0 show unet masks --json
    expect_json out 'map(select(.params)) | .[0].params == 4'
    expect_status 0 show masks
    expect_text out "[1, 3, 4]"
    rm unet
    mkdir unet
    expect_status 0 show unet
    expect_text out "down1.conv1" "[3, 32, 32]"
}

test_a_gpu_counts_the_same() {
    # shellcheck source=tests/cuda/standin.sh
    source "$REPOSITORY/tests/cuda/standin.sh"
    write_masks masks i2 0 3 -100 1
    write_model
    expect_status 0 train pixels.yaml masks --lr 0.2 --epochs 4 --batch-size 5 --crop 1 --flip \
        --device cuda --data-path stream --name masks
    expect_scores masks masks --device cuda
    write_masks binary i2 0 1 -100 0
    expect_status 0 train pixels.yaml binary --loss bce --epochs 1 --device cuda --name binary
    expect_scores binary binary --device cuda
}

test_a_mask_moves_with_its_image() {
    write_masks masks u1 255 0
    write_model
    expect_status 0 train pixels.yaml masks --loss bce --lr 0.5 --epochs 100 --crop 2 --flip --json
    expect_text out "255 is taken for class 1"
    expect_json out 'map(select(.event == "epoch")) | last | .loss < 0.02 and .val_miou == 1'

    write_filled masks/y.npy u1 '12, 2, 3' 1
    expect_refusal "crop shifts all of a sample's images alike" train pixels.yaml masks --crop 1
    expect_refusal "gives [2, 3, 4], but masks has 2 classes and so needs [2, 2, 3]" train pixels.yaml masks
}

test_ignored_samples_are_as_if_they_were_not_there() {
    mkdir some all
    write_array some/x.npy i1 '3, 2' 1 2 -3 1 2 -2
    write_array some/y.npy i1 '3,' 0 1 1
    write_array all/x.npy i1 '5, 2' 9 9 1 2 -3 1 7 -7 2 -2
    write_array all/y.npy i1 '5,' -100 0 1 -100 1
    echo 'layers: [{type: linear, units: auto}]' >line.yaml
    local loss data
    for loss in cross_entropy bce; do
        for data in some all; do
            losses_with line.yaml $data --loss $loss --val-split 0 --class-weights balanced --lr 0.1 |
                tr -d '[]' >$data.losses
        done
        expect_near some.losses all.losses
    done

    expect_status 0 train line.yaml all --batch-size 1 --val-split 0 --epochs 2 --json
    expect_json out 'map(select(.event == "epoch")) | length == 2 and all(.loss > 0)'
    write_array all/y.npy i1 '5,' -100 -100 -100 -100 -100
    expect_refusal "is ignored, which leaves nothing to score" train line.yaml all
}

test_bytes_are_scaled_as_the_inputs_are_and_predicted_as_bytes() {
    write_masks pictures u1 0 85 170 255
    write_model
    printf 'path: pictures\nmean: 0.5\nstd: 0.25\n' >pictures.yaml
    expect_status 0 train pixels.yaml pictures.yaml --loss mse --optimizer sgd --lr 0.1 --epochs 150 \
        --crop 1 --name copy --save-weights copy.safetensors
    expect_status 0 predict copy pictures
    expect_equal "$(head -n 1 out | cut -d , -f 1,12)" y0_x0,y2_x3
    expect_equal "$(tail -n +2 out | tr , '\n' | awk '{ print int($1 + 0.5) }')" "$(cat pictures/labels)"
}

test_masks_are_predicted_as_an_array_of_any_size() {
    write_masks masks u1 0 1
    write_model
    expect_status 0 train pixels.yaml masks --lr 0.5 --epochs 40 --name masks
    write_array new.npy u1 '1, 2, 3' 0 255 255 0 0 255
    expect_status 0 predict masks new.npy --output found.npy
    write_array wanted.npy i4 '1, 2, 3' 0 1 1 0 0 1
    cmp found.npy wanted.npy
}

test_every_position_is_scored() {
    mkdir words
    write_array words/x.npy u2 '2, 3' 0 1 2 2 1 0
    write_array words/y.npy i8 '2, 3' 1 2 -100 0 2 1
    expect_status 0 show words
    expect_text out "classification by position, 3 classes" "(ignored)"
    echo 'layers: [{type: embedding, units: 4}, {type: linear, units: auto}]' >next.yaml
    expect_status 0 train next.yaml words --lr 0.2 --epochs 30 --name next
    expect_status 0 eval next --json
    expect_json out '.[0] | .accuracy == 1 and .miou == null and [.classes[].right] == [1, 2, 2]'
}

run_tests

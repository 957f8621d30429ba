#!/bin/bash
# What export writes, read back by onnxruntime and TensorBoard.
# shellcheck source=tests/data/support.sh
source tests/data/support.sh

PYTHON=${NNTUI_PYTHON:-$PWD/build/readers/bin/python}
export ORT_DISABLE_TELEMETRY=1 OPENBLAS_NUM_THREADS=1
if "$PYTHON" -c 'import onnx, onnxruntime, tensorboard' 2>/dev/null; then
    coproc "$PYTHON" "$REPOSITORY/tests/export/read_back.py" serve
    # Subshells do not get a coprocess's own descriptors.
    exec {TO_READER}>&"${COPROC[1]}" {FROM_READER}<&"${COPROC[0]}"
else
    skip "$PYTHON lacks the packages of tests/export/requirements.txt"
fi

read_back() {
    local status
    printf '%s\t' "$PWD" .read "$@" >&"$TO_READER"
    echo >&"$TO_READER"
    read -r status <&"$FROM_READER" || fail "the reader has ended" || return 1
    cat .read
    return "$status"
}

# write_arrays FILE ARGUMENTS: those of np.savez, which may use `random`.
write_arrays() {
    "$PYTHON" -c "import numpy as np; random = np.random.default_rng(1); np.savez('$1', $2)"
}

# expect_as_predict RUN DATA [ARRAYS]: ARRAYS holds DATA as the file takes it, if that differs.
expect_as_predict() {
    expect_status 0 predict "$1" "$2" --device cpu --output sheet.csv
    expect_status 0 export "$1" --format onnx --output model.onnx
    read_back predictions model.onnx "${3:-$2}" sheet.csv
    read_back describe model.onnx >described
}

# train NAME ARGUMENT...
train() {
    expect_status 0 train "${@:2}" --name "$1" --epochs 2 --device cpu --threads 1
}

test_every_op_agrees_with_its_reference() {
    "$(dirname "$NNTUI")/tests/export/write_cases" .
    read_back cases .
    compgen -G '*.onnx.data' >/dev/null
}

write_homes() {
    awk 'BEGIN {
        print "area,region,serial,grade,output,zone,sold,price"
        split("north|South|SOUTH|sOuth|Île|NA", regions, "|")
        for (i = 1; i <= 120; i++) {
            area = 20 + i * 37 % 101 + 0.25
            printf "%s,%s,%d,%s,%d,%d,%s,%.1f\n", i % 17 ? area : "", regions[1 + i % 6], 9000000 + i % 7,
                i % 5 ? "k" : "K", i % 9, 10 * (i % 4), i % 3 ? "yes" : "no", 1000 + 30 * area
        }
    }' >homes.csv
    cat homes.csv - >new.csv <<<$'NA,west,9000003,x,,99,no,1\nwide,NoRTH,9000009,K,2,,YES,1'
}

test_a_table_of_every_kind_of_column() {
    write_homes
    train prices mlp homes.csv --categorical zone
    expect_as_predict prices new.csv
    expect_text err "column 'output' is the input 'output_1'"
    expect_json described '.[0] | .opsets[""] == 17
        and .outputs == [["output", "tensor(float)", ["batch", 1]]]
        and (.inputs | map(.[0])) == ["area", "region", "serial", "grade", "output_1", "zone", "sold"]
        and (.inputs | all(.[2] == ["batch", 1]))
        and (.inputs | map(select(.[1] == "tensor(string)")[0])) == ["region", "grade", "zone", "sold"]'
}

test_classes_of_a_table() {
    write_homes
    train regions bn-mlp homes.csv --target region --class-weights balanced
    expect_as_predict regions new.csv
    expect_json described '.[0].metadata.classes | fromjson == ["north", "South", "Île"]'
    train sales event-mlp homes.csv --target sold
    expect_as_predict sales new.csv
}

test_windows_of_a_series() {
    write_homes
    echo 'layers: [{type: lstm, hidden: 6, output: last}, {type: linear, units: auto}]' >series.yaml
    train series series.yaml homes.csv --window 5
    expect_as_predict series new.csv
    expect_text err "in time order"
}

write_new_shops() {
    write_shops
    cat shops.csv - >new.csv <<<$'1e7,TOWN3,,,no,1,,1\n-5,nowhere,west,1999-12-31 23:00,,,3,1\nwide,n/a,NORTH,soon,yes,0,4,1'
}

test_every_encoding_of_a_table() {
    write_new_shops
    sed -i -E '2~2s/-[0-9]{2},/&@/; s/,@/ 14:30,/' shops.csv
    train rents tabular shops.csv --target rent,visits --target-transform log1p
    expect_as_predict rents new.csv
    expect_text err "ONNX cannot parse the dates of column 'opened'"
    expect_json described '.[0] | (.metadata.targets | fromjson) == ["rent", "visits"]
        and (.inputs | map(.[0]) | join(" ")) == "area town side busy late opened_year opened_month opened_day opened_weekday opened_hour"'
    train labels small.yaml shops.csv --target busy,late
    expect_as_predict labels new.csv
    expect_json described '.[0].metadata.yes | fromjson == ["yes", "1"]'
}

test_embedded_columns_alone_and_in_a_series() {
    write_new_shops
    train towns small.yaml shops.csv --ignore area,side,opened,busy,late,visits --target-transform log
    expect_as_predict towns new.csv
    echo 'table: {bins: 3, embed_above: 2}
layers: [{type: categories, units: 2}, {type: lstm, hidden: 4, output: last}, {type: linear, units: auto}]' >series.yaml
    train series series.yaml shops.csv --window 4
    expect_as_predict series shops.csv
}

test_rows_that_are_images() {
    awk 'BEGIN {
        for (j = 0; j < 24; j++) printf "p%d,", j
        print "kind"
        for (i = 1; i <= 60; i++) {
            for (j = 0; j < 24; j++) printf "%s,", (i + j) % 31 ? (i * i + 7 * j * i + j) % 256 : ""
            print i % 2 ? "odd" : "even"
        }
    }' >rows.csv
    echo 'layers: [{type: conv, channels: 3, kernel: 2}, flatten, {type: linear, units: auto}]' >small.yaml
    train rows small.yaml rows.csv --sample-shape 2,3,4
    expect_as_predict rows rows.csv
}

test_pixels_are_scaled() {
    write_arrays photos.npz 'x=random.integers(0, 256, (40, 3, 8, 6), np.uint8), y=np.arange(40) % 3'
    cat >photos.yaml <<<'{path: photos.npz, mean: [0.5, 0.4, 0.3], std: [0.2, 0.3, 0.4]}'
    echo 'layers: [{type: conv, name: stem, channels: 4, kernel: 3}, {type: batchnorm, name: norm},
                   relu, dropout, flatten, {type: linear, name: head, units: auto}]' >small.yaml
    train photos small.yaml photos.yaml --freeze stem
    expect_as_predict photos photos.npz
    expect_json described '.[0] | .inputs == [["input", "tensor(float)", ["batch", 3, 8, 6]]]
        and .weights["stem.weight"] == [4, 3, 3, 3] and .weights["norm.running_var"] == [4]'
}

test_sequences_of_values() {
    write_arrays waves.npz 'x=random.normal(size=(30, 7, 5)).astype("f"), y=random.normal(size=(30, 7, 2)).astype("f")'
    cat >waves.yaml <<<'{path: waves.npz, mean: 0.5, std: 2}'
    train waves lstm waves.yaml
    expect_as_predict waves waves.npz
}

test_ids_are_int64() {
    write_arrays words.npz 'x=np.arange(150).reshape(30, 5) % 11, y=np.arange(1, 151).reshape(30, 5) % 11'
    echo 'layers: [{type: embedding, name: table, units: 6}, layernorm,
                   {type: linear, units: auto, share: table}]' >tied.yaml
    train words tied.yaml words.npz
    expect_as_predict words words.npz
    expect_json described '.[0].inputs == [["input", "tensor(int64)", ["batch", 5]]]'
}

test_several_inputs_keep_their_names() {
    write_arrays mixed.npz 'photo=random.integers(0, 256, (30, 3, 4, 4), np.uint8), age=random.normal(size=(30, 2)).astype("f"),
        other=random.integers(0, 256, (30, 3, 4, 4), np.uint8), depth=random.integers(0, 256, (30, 1, 4, 4), np.uint8),
        words=random.integers(0, 9, (30, 5)), y=np.arange(30) % 3'
    cat >mixed.yaml <<<'{path: mixed.npz, mean: [0.5, 0.4, 0.3], std: 0.25}'
    echo 'inputs: [photo, age, other, depth, words]
layers: [{type: concat, from: [photo, other, depth]}, {type: flatten, name: seen},
         {type: embedding, units: 3, from: words}, {type: flatten, name: read},
         {type: concat, from: [seen, read, age]}, {type: linear, units: auto}]' >joined.yaml
    train mixed joined.yaml mixed.yaml
    expect_as_predict mixed mixed.npz
    expect_json described '.[0].inputs | map(.[0]) == ["photo", "age", "other", "depth", "words"]'
}

test_pictures_come_back_as_bytes() {
    write_arrays pairs.npz 'x=random.integers(0, 256, (20, 3, 4, 5), np.uint8), y=random.integers(0, 256, (20, 3, 4, 5), np.uint8)'
    cat >pairs.yaml <<<'{path: pairs.npz, mean: [0.5, 0.4, 0.3], std: [0.2, 0.3, 0.4]}'
    echo 'layers: [{type: conv, channels: 3, kernel: 3, padding: 1}]' >filter.yaml
    train pairs filter.yaml pairs.yaml --loss mse
    expect_as_predict pairs pairs.npz
}

test_long_imported_models_answer_as_predict() {
    local file name loss triples=()
    for file in "$REPOSITORY"/tests/torch/files/*.pt2; do
        name=$(basename "$file" .pt2)
        loss=$(grep -aoP -m 1 'loss\\": ?\\"\K\w+' "${file%.pt2}.safetensors")
        expect_status 0 train "$file" "${file%.pt2}.npz" --name "$name" --loss "$loss" --steps 1 \
            --val-split 0 --device cpu --threads 1
        expect_status 0 predict "$name" "${file%.pt2}.npz" --device cpu --threads 1 --output "$name.csv"
        expect_status 0 export "$name" --output "$name.onnx"
        triples+=("$name.onnx" "${file%.pt2}.npz" "$name.csv")
    done
    read_back predictions "${triples[@]}"
}

test_a_run_of_the_first_release() {
    cp -R "$REPOSITORY/tests/runs/first-release/table" old
    expect_as_predict old/run old/data.csv
}

test_curves_are_those_of_the_log() {
    write_sales
    train sales mlp sales.csv --run-dir sales
    expect_status 0 export sales --format tensorboard --output logs/sales
    expect_status 0 resume sales --epochs 3 --lr 0.5
    expect_status 0 export sales --format tensorboard --output logs/sales
    expect_equal "$(find logs -type f | wc -l)" 1
    read_back curves logs/sales | cat - sales/events.jsonl >both
    # shellcheck disable=SC2016 # jq's variables
    expect_json both '.[0] as $curves | .[1:] as $log |
        def agrees($kind; $group; $field):
            ($log | map(select(.event == $kind) | [.step, .[$field]])) as $wanted
            | $curves[$group + "/" + $field] | map(.[0]) == ($wanted | map(.[0]))
              and ([., $wanted] | transpose | all(.[0][1] / .[1][1] - 1 | fabs < 1e-6));
        (["loss", "lr", "samples_per_s"] | all(agrees("step"; "train"; .)))
        and (["loss", "val_loss", "val_mae"] | all(agrees("epoch"; "epoch"; .)))
        and ($curves["epoch/val_loss"] | length) == 3
        and ($curves["edits/lr"][0][1] | endswith(" to 0.5"))'
}

test_abandoned_branches_are_left_out() {
    write_sales
    train sales mlp sales.csv --run-dir sales
    jq -nc 'def steps(a; b; loss): range(a; b + 1) | {event: "step", step: ., loss: loss};
        def edit(step; value): {event: "edit", step: step, key: "lr", value: value, previous: 1};
        def epoch(step; loss): {event: "epoch", step: step, val_loss: loss};
        steps(1; 2; 1), epoch(2; 1), edit(3; 2), steps(3; 3; 1), edit(4; 3), steps(4; 6; 9), epoch(6; 9),
        {event: "rewind", step: 3, branch: 1, edits: 1}, edit(4; 4), steps(4; 5; 2),
        {event: "resume", step: 4, branch: 2, edits: 2}, steps(5; 6; 3), epoch(6; 3)' >sales/events.jsonl
    expect_status 0 export sales --output logs.tfevents
    read_back curves logs.tfevents | sed 's/NaN/null/g' >found
    expect_json found '.[0] | .["train/loss"] == [[1, 1], [2, 1], [3, 1], [4, 2], [5, 3], [6, 3]]
        and .["epoch/val_loss"] == [[2, 1], [6, 3]]
        and .["edits/lr"] == [[3, "lr: 1 to 2"], [4, "lr: 1 to 4"]]'
}

run_tests

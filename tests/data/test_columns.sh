#!/bin/bash
# Dates, several targets, logarithms and kept columns, from training to prediction.
# shellcheck source=tests/data/support.sh
source tests/data/support.sh

# train NAME DATASET ARGUMENT...
train() {
    expect_status 0 train small.yaml "${@:2}" --name "$1" --epochs 2 --threads 1 --device cpu --mode deterministic
}

# respell FILE TEXT: shops.csv with other dates, in which \1 is the year, \2 the month and \3 the day.
respell() {
    sed -E "s|([0-9]{4})-([0-9]{2})-([0-9]{2})|$2|" shops.csv >"$1"
}

# expect_mae RUN FILE COLUMNS: eval's error is that of the predictions, which follow the columns.
expect_mae() {
    expect_status 0 predict "$1" "$2" --keep "$3"
    local mae
    mae=$(awk -F , 'NR > 1 { for (i = 1; i <= NF / 2; i++) { sum += sqrt(($i - $(i + NF / 2)) ^ 2); n++ } } END { printf "%.6f", sum / n }' out)
    expect_status 0 eval "$1" "$2" --json
    expect_json out ".[0].mae / $mae - 1 | fabs < 1e-4"
}

test_every_spelling_of_a_date_trains_alike() {
    write_shops
    local expected spelling
    expected=$(losses_with small.yaml shops.csv)
    expect_text events '"epoch"'
    for spelling in '\3/\2/\1' '\2/\3/\1' '\1\2\3'; do
        respell other.csv "$spelling"
        expect_equal "$(losses_with small.yaml other.csv)" "$expected"
    done
}

test_dates_that_read_two_ways_need_their_order() {
    write_shops
    train iso shops.csv
    respell all.csv '\3/\2/\1'
    head -n 9 all.csv >early.csv
    expect_refusal "early.csv:2: '02/01/2020' in column 'opened' could have the day or the month first" show small.yaml early.csv
    expect_refusal --date-order predict iso early.csv
    "$NNTUI" predict iso shops.csv 2>err | sed -n 1,9p >expected
    expect_status 0 predict iso early.csv --date-order day_first
    expect_near out expected

    train european all.csv
    expect_status 0 predict european early.csv
    expect_near out expected
    respell american.csv '\2/\3/\1'
    expect_refusal "american.csv:13: '01/13/2020' in column 'opened' cannot have the day first" predict european american.csv
    tail -n +2 american.csv >>all.csv
    expect_refusal "cannot have the day first, nor '13/01/2020' on line 13 the month" show small.yaml all.csv
}

test_doubtful_cells_get_a_notice() {
    write_shops
    { echo born,sold,date_paid,town,y; printf '%s\n' '25/11/63,45000,45000,San José,1.5' $'3/2/71,45100,45100,San\xc2\xa0José,2.5'; } >odd.csv
    expect_status 0 show small.yaml odd.csv --val-split 0
    expect_text out "'25/11/63' in column 'born' is read as 2063-11-25; if that is a century late" \
        "column 'sold' is taken for numbers; if they are a spreadsheet's dates" "column 'date_paid': dates" \
        "'San José' in column 'town' is also written with a no-break space"
}

test_several_numbers_come_back_in_their_own_units() {
    write_shops
    train both shops.csv --target rent,visits --ignore busy,late --lr 0.03 --batch-size 4
    expect_status 0 predict both shops.csv
    expect_equal "$(head -n 1 out)" prediction_rent,prediction_visits
    awk -F , 'NR > 1 && !($1 > 500 && $1 < 6000 && $2 > -20 && $2 < 40) { exit 1 }' out
    expect_mae both shops.csv rent,visits
    expect_refusal "'rent' holds numbers and 'busy' text" show shops.csv --target rent,busy
    expect_refusal "has no column 'rant'" show shops.csv --target visits,rant
}

test_several_labels_keep_their_spelling() {
    write_shops
    train labels shops.csv --target busy,late --lr 0.05 --batch-size 4
    expect_status 0 predict labels shops.csv --keep busy,late --json
    expect_json out 'all((.prediction_busy == "yes") == (.p_busy > 0.5) and (.prediction_late == "1") == (.p_late > 0.5))
        and (map(select(.kept == {busy: .prediction_busy, late: .prediction_late})) | length > 120)'
    expect_refusal "'town' has 10 classes" show shops.csv --target busy,town
}

test_a_logarithm_needs_positive_numbers() {
    write_shops
    train rents shops.csv --target-transform log
    expect_mae rents shops.csv rent
    expect_refusal "shops.csv:24: the target 'visits' is 0, which has no logarithm; --target-transform log1p" \
        show shops.csv --target visits --target-transform log
    train visits shops.csv --target visits --target-transform log1p
    expect_mae visits shops.csv visits
    sed '5s/[^,]*$/-3/' shops.csv >debts.csv
    expect_refusal "debts.csv:5: the target 'rent' is -3" show debts.csv --target-transform log1p
    expect_refusal "debts.csv:5: the target 'rent' is -3, which has no logarithm" eval rents debts.csv
    expect_refusal "holds 'no'" show shops.csv --target busy --target-transform log
    expect_refusal "is for tables" show quadratic --target-transform log
}

test_a_resumed_run_encodes_and_splits_alike() {
    write_shops
    local flags=(--target 'rent,visits' --target-transform log1p --group town --split stratified --batch-size 16)
    train whole shops.csv "${flags[@]}" --steps 12 --save-weights whole.safetensors
    train parts shops.csv "${flags[@]}" --steps 3
    expect_status 0 resume parts --steps 12 --save-weights parts.safetensors
    cmp whole.safetensors parts.safetensors
}

test_kept_cells_stay_as_they_are_written() {
    write_sales
    expect_status 0 train mlp sales.csv --epochs 1 --name sales
    printf '%s\n' 'event;area;region;rooms' '007;1,50;north;1' '12345678901234567890;80;south;2' '"a,""b""' \
        'c";80;south;2' '' '" NA ";80;south;2' '=1+1;80;south;2' ';80;south;2' >new.csv
    expect_status 0 predict sales new.csv --keep event,area
    expect_text err "have an apostrophe before them (1 in all)"
    expect_equal "$(sed -E 's/,[0-9.]+$//' out)" "$(printf '%s\n' event,area,prediction '007,"1,50"' 12345678901234567890,80 \
        '"a,""b""' 'c",80' '" NA ",80' "'=1+1,80" ,80)"
    local first
    first=$(sed -n '2s/.*,//p' out)
    expect_status 0 predict sales new.csv --keep event --json
    expect_json out 'map(.kept.event) == ["007", "12345678901234567890", "a,\"b\"\nc", " NA ", "=1+1", ""]
        and all(.event == "prediction") and .[0].prediction == '"$first"

    expect_refusal "--keep: new.csv has no column 'id'; its columns are" predict sales new.csv --keep id
    sed 1s/event/prediction/ new.csv >again.csv
    expect_refusal "a column 'prediction' of its own" predict sales again.csv --keep prediction --output lost.csv
    [[ ! -e lost.csv ]]
}

test_kept_cells_follow_a_series_in_its_files_order() {
    write_shops
    respell joined.csv '\1\2\3'
    sed -i 1s/opened/date/ joined.csv
    { head -n 1 joined.csv; tail -n +2 joined.csv | tac; } >reversed.csv
    train series reversed.csv --window 3
    expect_status 0 predict series joined.csv --keep date --json
    mv out forward
    expect_json forward 'map(.prediction == null)[:4] == [true, true, true, false] and .[0].kept.date == "20200102"'
    expect_status 0 predict series reversed.csv --keep date --json
    tac out | cmp - forward
}

run_tests

#!/bin/bash
# Tables as people save them, from training to predictions.
# shellcheck source=tests/support/harness.sh
source tests/support/harness.sh

# The price is 1000 + 30 * area, and 500 more in the north.
write_sales() {
    awk 'BEGIN {
        print "area,region,rooms,price"
        for (i = 1; i <= 120; i++) {
            area = 20 + i * 37 % 101 + 0.25
            printf "%.2f,%s,%d,%.1f\n", area, i % 3 ? "south" : "north", 1 + i % 4, 1000 + 30 * area + (i % 3 ? 0 : 500)
        }
    }' >sales.csv
}

losses_of() {
    "$NNTUI" train mlp "$@" --mode deterministic --epochs 2 --json 2>err | jq -c 'select(.event == "epoch") | [.loss, .val_mae]'
}

test_every_spelling_gives_the_same_result() {
    write_sales
    local clean file
    clean=$(losses_of sales.csv --target price)
    [[ -n $clean ]]
    tr , '\t' <sales.csv >tabs.tsv
    tr ,. ';,' <sales.csv >european.csv
    sed -E 's/[^,]+/"&"/g; s/\./,/g' sales.csv >quoted-commas.csv
    { printf '\xef\xbb\xbf'; sed 's/$/\r/' sales.csv; } >excel.csv
    tr '\n' '\r' <sales.csv >old-mac.csv
    { printf 'Sales, 2026\n\n'; cat sales.csv; } >title.csv
    { echo 'Sales report,,,'; sed '5s/$/\n,,,\n/' sales.csv; } >padded-title.csv
    sed 's/,/ , /g; 1s/price/PRICE/' sales.csv >spaces.csv
    sed 's/$/,/' sales.csv >trailing.csv
    awk '{ print (NR > 1 ? NR - 2 : "") "," $0 }' sales.csv >pandas.csv
    sed -E 's/([0-9])([0-9]{3},)/\1 \2/; 2,$s/$/ €/' european.csv >currency.csv
    { cat sales.csv; echo 'Total,,300,400000'; } >total.csv
    gzip -c sales.csv >packed.csv.gz
    for file in *.csv *.tsv *.gz; do
        expect_equal "$file $(losses_of "$file" --target price)" "$file $clean"
    done
    tail -n +2 sales.csv >headless.txt
    expect_equal "$(losses_of headless.txt)" "$clean"
    iconv -t utf-16 sales.csv >wide.txt
    expect_equal "$(losses_of wide.txt --encoding utf-16)" "$clean"
    expect_refusal "--encoding" train mlp wide.txt
}

test_faults_name_the_file_and_line() {
    write_sales
    sed '7s/,[^,]*$//' sales.csv >ragged.csv
    expect_refusal "ragged.csv:7: this row has 3 cells" train mlp ragged.csv
    expect_refusal "its columns are area, region, rooms, price" train mlp sales.csv --target cost
    sed '9s/^[^,]*/large/; 11s/^[^,]*//; 13s/[^,]*$//' sales.csv >holes.csv
    expect_status 0 train mlp holes.csv --epochs 1
    expect_text err "holes.csv:9: 'large' in column 'area' is not a number" "holes.csv:11: column 'area' has 1 empty cell" \
        "holes.csv:13: column 'price' has 1 empty cell; such rows are left out"
    printf 'a\tb\n1,234\t1\n2,345\t0\n' >doubtful.tsv
    expect_refusal "--decimal" train mlp doubtful.tsv
    printf 'a,b\ncaf\xe9,1\ntea,0\n' >latin.csv
    expect_refusal "latin.csv:2" train mlp latin.csv
    { echo kind,y; for i in $(seq 6000); do echo "k$((i % 1500)),$i.5"; done; } >many.csv
    expect_refusal "more than 1,000 different values" train mlp many.csv
}

test_predictions_are_in_the_targets_units_and_match_columns_by_name() {
    write_sales
    expect_status 0 train mlp sales.csv --epochs 150 --name sales --json
    local mae
    mae=$(jq -s 'map(select(.event == "epoch"))[-1].val_mae' out)
    expect_status 0 eval sales --json
    expect_json out ".[0].mae / $mae - 1 | fabs < 1e-4"
    expect_json out '.[0].mae | . > 1 and . < 150'

    printf 'Rooms;note;REGION;area\n2;x;north;50,0\n3;y;south;100,0\n1;z;west;70,5\n' >new.csv
    expect_status 0 predict sales new.csv
    expect_text err "new.csv:4: 'west' in column 'REGION' is a category not seen in training"
    tail -n +2 out >values
    expect_json values 'length == 3 and (.[0] - 3000 | fabs) < 200 and (.[1] - 4000 | fabs) < 200'
    cut -d ';' -f 1-3 new.csv >short.csv
    expect_refusal "no column 'area'" predict sales short.csv
}

test_classes_keep_their_names_as_text() {
    { echo id,size,kind; for i in $(seq 90); do echo "r$i,$i.5,$( ((i <= 45)) && echo '=SUM(A1)' || echo '"big, ""old"""')"; done; } >sorted.csv
    expect_status 0 train mlp sorted.csv --epochs 60 --name sorted --json
    expect_json out 'any(.text // "" | test("column .id. is left out")) and map(select(.event == "epoch"))[-1].val_accuracy > 0.85'
    expect_status 0 predict sorted sorted.csv --output predictions.csv
    expect_equal "$(head -n 1 predictions.csv)" 'prediction,p_=SUM(A1),"p_big, ""old"""'
    expect_equal "$(wc -l <predictions.csv)" 91
    expect_equal "$(sed -n 2p predictions.csv | cut -d , -f 1)" "'=SUM(A1)"
    expect_status 0 show sorted.csv
    expect_text out "90 rows" "2 classes" "50.0%"
}

test_a_window_makes_a_series_split_in_time_order() {
    awk 'BEGIN { print "level"; for (i = 0; i < 400; i++) printf "%.4f\n", 50 + 10 * sin(i / 3) }' >wave.csv
    expect_status 0 train lstm wave.csv --window 8 --batch-size 16 --epochs 25 --schedule cosine --name wave --json
    expect_json out '.[0].train_samples + .[0].val_samples == 392 and map(select(.event == "epoch"))[-1].val_mae < 0.7'
    expect_status 0 predict wave wave.csv
    expect_equal "$(wc -l <out) $(grep -c '^""$' out)" "401 8"
}

test_a_dataset_yaml_is_relative_to_itself() {
    write_sales
    mkdir data && mv sales.csv data/
    printf 'path: sales.csv\ntarget: rooms\ntask: regression\nignore: [region]\n' >data/sales.yaml
    expect_status 0 show data/sales.yaml --json
    expect_json out '.[0] | .shape == "[2]" and .classes == []'
}

run_tests

#!/bin/bash
# Usage: tests/runs/store_table_run.sh NNTUI
# Wrote tests/runs/format-4-table, which later releases must open as it is, so it is not to be run again.
set -eu
# shellcheck source=tests/support/stored_run.sh
. tests/support/stored_run.sh

nntui=$(realpath "$1")
stored=$PWD/tests/runs/format-4-table
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export XDG_STATE_HOME=$scratch XDG_CACHE_HOME=$scratch
cd "$scratch"

awk 'BEGIN { print "shop,day,town,area,price"
             for (i = 0; i < 40; i++)
                 printf "s%d,2026-%02d-%02d,t%d,%s,%.1f\n", i / 4, 1 + i % 12, 1 + i % 27, i % 5,
                        i % 9 ? i * i % 53 : "", 10 + i * i % 53 + i % 5 }' >rows.csv
cat >small.yaml <<'YAML'
table: {bins: 4, missing_flags: true, embed_above: 3, date_parts: true}
layers: [{type: categories, units: 2}, {type: linear, units: 4}, tanh, {type: linear, units: auto, groups: 2},
         {type: members, count: 2}]
YAML
"$nntui" train small.yaml rows.csv --run-dir run --group shop --split stratified --target-transform log \
    --loss smooth_l1 --ema 0.5 --lr 0.01 --steps 2 --batch-size 8 --schedule constant --warmup 0 \
    --mode deterministic --threads 1 --device cpu
mkdir "$stored"
cp -R run rows.csv "$stored"
"$nntui" predict run rows.csv --json | jq .prediction >"$stored/predictions.txt"
"$nntui" resume run --steps 6 --json | jq '.loss, .val_loss | numbers' >"$stored/later-losses.txt"
cd "$stored/run"
forget_machine "$scratch"

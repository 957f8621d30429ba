#!/bin/bash
# Usage: tests/language/store_run.sh NNTUI
# Wrote tests/runs/format-4, which later releases must open as it is, so it is not to be run again.
set -eu
# shellcheck source=tests/support/stored_run.sh
. tests/support/stored_run.sh

nntui=$(realpath "$1")
files=$PWD/tests/language/files
stored=$PWD/tests/runs/format-4
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export XDG_STATE_HOME=$scratch XDG_CACHE_HOME=$scratch
cd "$scratch"
cp -R "$files/llama" "$files/text.txt" .

"$nntui" train llama text.txt --run-dir run --lora 2 --lr 0.01 --steps 2 --context 12 --batch-size 3 \
    --val-split 0.2 --schedule constant --warmup 0 --mode deterministic --threads 1 --device cpu
mkdir "$stored"
cp -R run "$stored"
"$nntui" generate run --prompt "the heron" --tokens 8 --temperature 0 >"$stored/greedy.txt"
"$nntui" resume run --steps 5 --json | jq 'select(.event == "step").loss' >"$stored/later-losses.txt"

cd "$stored/run"
forget_machine "$scratch"

# shellcheck shell=bash
# What the scripts that test published models and adapters share.
# shellcheck source=tests/data/support.sh
source tests/data/support.sh

export HF_HUB_OFFLINE=1
FILES=$REPOSITORY/tests/language/files
# shellcheck disable=SC2034 # for the scripts
SHORT=(--context 12 --batch-size 3 --val-split 0.2 --mode deterministic --threads 1)

# take_model NAME: as the folder `model`, with text.txt beside it.
take_model() {
    rm -rf model
    cp -R "$FILES/$1" model
    cp "$FILES/text.txt" .
}

# edit_json FILE FILTER
edit_json() {
    jq "$2" "$1" >edited && mv edited "$1"
}

# header_of FILE: a safetensors file's tensors, as JSON.
header_of() {
    head -c "$((8 + $(od -An -N8 -tu8 "$1")))" "$1" | tail -c +9 | jq 'del(.__metadata__)'
}

shapes_in() {
    header_of "$1" | jq -cS 'map_values(.shape)'
}

# step_losses ARGUMENT...: of a run that must succeed.
step_losses() {
    expect_status 0 "$@" --json || return 1
    jq 'select(.event == "step").loss' out
}

# first_loss MODEL ARGUMENT...: on the start of text.txt, before any update.
first_loss() {
    step_losses train "$1" text.txt "${SHORT[@]}" --steps 1 --shuffle no --dropout-scale 0 "${@:2}"
}

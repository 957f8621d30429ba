#!/bin/bash
# `nntui train` from the outside: events, learning, files and exit statuses.
# shellcheck source=tests/support/harness.sh
source tests/support/harness.sh

test_json_has_every_step_and_the_short_batch() {
    expect_status 0 train bn-mlp --epochs 2 --batch-size 4096 --json --run-dir run
    expect_json out '.[0] | .event == "start" and .format == 1 and .params == 35603 and .train_samples == 10000 and .val_samples == 2000'
    expect_json out 'map(select(.event == "step") | [.step, .epoch, .batch_size]) == [[1,1,4096],[2,1,4096],[3,1,1808],[4,2,4096],[5,2,4096],[6,2,1808]]'
    expect_json out '(map(select(.event == "step" and .epoch == 1) | .loss * .batch_size) | add / 10000) - map(select(.event == "epoch"))[0].loss | fabs < 1e-6'
    expect_json out '.[-1] == {event: "end", reason: "finished", steps: 6}'
    cmp out run/events.jsonl
}

test_the_log_merges_fast_steps_and_loses_none() {
    expect_status 0 train mlp --steps 3000 --batch-size 1 --run-dir run
    expect_json run/events.jsonl 'map(select(.event == "step")) | length < 2000 and (map(.count // 1) | add) == 3000'
    expect_json run/events.jsonl 'map(select(.count)) | all(.loss_min <= .loss and .loss <= .loss_max)'
}

test_a_pipe_gets_a_line_for_each_epoch() {
    expect_status 0 train lstm --epochs 3 --val-every 2
    expect_equal "$(cut -d ' ' -f 1-2 out | xargs)" "epoch 1/3 epoch 2/3 epoch 3/3"
    expect_equal "$(grep -c val_mae out)" 2
}

# Targets have a variance of about 1, which is the loss of always predicting the mean.
test_long_regression_workloads_learn() {
    expect_status 0 train bn-mlp --epochs 30 --json
    expect_json out 'map(select(.event == "epoch"))[-1].val_loss < 0.3'
    expect_status 0 train lstm --epochs 40 --json
    expect_json out 'map(select(.event == "epoch"))[-1].val_loss < 0.3'
}

test_long_classification_workloads_learn() {
    echo '{generator: events, samples: 60000}' >events.yaml
    expect_status 0 train event-mlp events.yaml --epochs 2 --batch-size 500 --json
    expect_json out 'map(select(.event == "epoch"))[-1] | .val_loss < 0.35 and .val_accuracy > 0.85'
    echo '{generator: shapes, samples: 3000, shape: [3, 16, 16], mean: 0.35, std: 0.25}' >shapes.yaml
    expect_status 0 train small-cnn shapes.yaml --epochs 4 --lr 3e-3 --batch-size 32 --json
    expect_json out 'map(select(.event == "epoch"))[-1].val_accuracy > 0.5'
}

test_one_label_throughout_gives_no_nan() {
    { echo a,b,label; for i in $(seq 200); do echo "$((i * 37 % 101)),$((i * 11 % 53)),$((i == 1))"; done; } >rare.csv
    expect_status 0 train event-mlp rare.csv --epochs 300 --lr 0.05 --json
    expect_json out 'map(select(.event == "step")) | all(.loss != null)'
}

test_divergence_is_status_1_and_is_not_saved() {
    expect_status 1 train mlp --optimizer sgd --lr 1e9 --json --run-dir run --save-weights weights.safetensors
    expect_json out '.[-1].reason == "diverged" and map(select(.event == "step"))[-1].loss == null'
    [[ ! -e weights.safetensors && ! -e run/checkpoints ]]
}

test_batchnorm_over_one_value_is_explained() {
    expect_status 0 train bn-mlp --batch-size 1 --steps 5 --json
    expect_json out 'any(.event == "notice" and (.text | test("batchnorm"))) and (map(select(.event == "step")) | all(.loss != null))'
}

test_patience_stops_early_and_exports_the_best() {
    expect_status 0 train lstm --lr 0.02 --patience 2 --json --run-dir run --save-weights weights.safetensors
    expect_json out 'map(select(.event == "epoch") | .val_loss) | length < 100 and .[-3] == min'
    cmp weights.safetensors run/checkpoints/*-best-*/weights.safetensors
}

test_a_new_last_layer_is_reinitialised() {
    expect_status 0 train mlp --steps 1 --save-weights weights.safetensors
    echo '{generator: events, samples: 100, shape: [300]}' >two.yaml
    expect_status 0 train mlp two.yaml --steps 1 --weights weights.safetensors
    expect_text err re-initialised
    expect_refusal "tensor '0.weight' is missing" train bn-mlp --weights weights.safetensors
}

test_bad_input_is_one_line_and_status_2() {
    printf 'layers:\n  - relu\n  - {type: linear, unit: 3}\n' >typo.yaml
    expect_refusal "typo.yaml:3: unknown key 'unit' in a linear layer; did you mean 'units'?" train typo.yaml quadratic
    expect_refusal "layer '0' (conv) takes images, [channels, height, width], but quadratic has samples of [300]" train small-cnn quadratic
    expect_refusal "batch_size must be a whole number" train mlp --batch-size 0
    expect_refusal "did you mean '--epochs'" train mlp --epoch 3
    expect_refusal "did you mean 'train'" trian mlp
    expect_refusal "--save-weights" train mlp --save-weights nowhere/weights.safetensors
    CUDA_VISIBLE_DEVICES='' expect_refusal "cannot use device cuda" train mlp --device cuda
    echo '{generator: noise, samples: 3000, shape: [1, 128, 128]}' >wide.yaml
    expect_refusal "of memory" train cifar-cnn wide.yaml --batch-size 3000 --val-split 0
    expect_equal "$(ls "$XDG_STATE_HOME/nntui/runs")" ""
}

test_a_run_is_never_overwritten() {
    expect_status 0 train lstm --steps 1 --run-dir run --name first
    cp run/events.jsonl before
    expect_refusal "already holds a run" train lstm --run-dir run
    expect_refusal "already a run called 'first'" train lstm --name first
    cmp before run/events.jsonl
}

test_training_goes_on_without_a_folder() {
    touch blocked
    XDG_STATE_HOME=$PWD/blocked expect_status 0 train lstm --epochs 1
    expect_text err "without a run folder"
}

test_a_full_disk_warns_and_keeps_earlier_checkpoints() {
    expect_status 0 train bn-mlp --steps 2 --run-dir run
    (ulimit -f 100 && "$NNTUI" resume run --steps 6 --checkpoint-every 2 --json 2>/dev/null | cat >out)
    expect_json out 'any(.level == "warning" and (.text | test("earlier ones are intact"))) and .[-1].reason == "finished"'
    expect_equal "$(ls run/checkpoints)" 000001-step-2
}

test_output_that_is_lost_is_a_failure() {
    local status=0
    "$NNTUI" train lstm --steps 2 --json >/dev/full 2>err || status=$?
    expect_equal "$status" 1
    expect_text err "cannot write the output: No space left"
}

test_a_batch_of_weightless_classes_does_not_diverge() {
    echo '{generator: events, samples: 40}' >events.yaml
    expect_status 0 train mlp events.yaml --class-weights 0,1 --batch-size 1 --epochs 1 --json
    expect_json out 'map(select(.event == "step") | .loss) | any(. == 0) and any(. > 0)'
}

test_a_limit_on_openmp_threads_is_followed() {
    echo '{generator: shapes, samples: 200}' >shapes.yaml
    OMP_THREAD_LIMIT=1 NNTUI_CPU_ALGORITHM=onednn timeout -s KILL 120 "$NNTUI" train small-cnn shapes.yaml --steps 2 \
        --threads 2 --mode deterministic --device cpu >out 2>&1
}

test_show_and_list_describe_the_workloads() {
    local pair
    for pair in event-mlp:19841 bn-mlp:35603 lstm:8402 cifar-cnn:3441592 resnet18:11689512 resnet50:25557032 \
        mobilenet:2236682 vit:142026 unet:482907; do
        expect_status 0 show "${pair%:*}" --json
        expect_json out ".[0].params == ${pair#*:} and .[0].memory_bytes > 16 * .[0].params * 0.7"
    done
    expect_status 0 list
    expect_text out small-cnn fashion-mnist Synthetic
}

test_the_man_page_has_every_command_flag_and_key() {
    local word command
    sed 's/\\-/-/g' "$REPOSITORY"/man/nntui.[15] >manual
    for command in $("$NNTUI" complete); do
        for word in $command $("$NNTUI" complete -- "$command" | grep -e '^--'); do
            grep -qFw -- "$word" manual || fail "the man pages lack $word"
        done
    done
    # The keys of models, layers and datasets are what an unknown key's message lists.
    echo '{zzzzzzzz: 1}' >unknown.yaml
    "$NNTUI" train unknown.yaml 2>keys || true
    "$NNTUI" train mlp unknown.yaml 2>>keys || true
    for word in zzzzzzzz linear conv batchnorm lstm residual maxpool dropout; do
        echo "layers: [{type: $word, zzzzzzzz: 1}]" >unknown.yaml
        "$NNTUI" train unknown.yaml quadratic 2>>keys || true
    done
    expect_equal "$(grep -c 'expected one of' keys)" 10
    sed 's/.*expected one of//' keys | tr -d , | xargs -n 1 | sort -u | while read -r word; do
        grep -qFw -- "$word" "$REPOSITORY/man/nntui.5" || fail "nntui.5 lacks $word"
    done
}

test_bash_completes_commands_flags_models_datasets_and_runs() {
    # shellcheck source=man/nntui.bash
    source "$REPOSITORY/man/nntui.bash"
    nntui() { "$NNTUI" "$@"; }
    completions() {
        COMP_WORDS=(nntui "$@") COMP_CWORD=$#
        _nntui nntui "${*: -1}"
        echo "${COMPREPLY[*]}"
    }
    expect_status 0 train lstm --steps 1 --name first
    expect_equal "$(completions re)" "resume replay remove resnet18 resnet50"
    expect_equal "$(completions train mlp fa)" fashion-mnist
    expect_equal "$(completions train mlp --batch)" --batch-size
    expect_equal "$(completions train mlp --mode de)" "default deterministic"
    expect_equal "$(completions compare first f)" first
    expect_equal "$(completions set first clip)" clip_norm=
}

run_tests

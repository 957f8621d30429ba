#!/bin/bash
# tests/gpu-check.sh must pass on a sound device, and fail, with the cause, on a faulty or missing one.
# shellcheck disable=SC2016 # the lines of a mock are for its own shell
# shellcheck source=tests/support/harness.sh
. tests/support/harness.sh
# shellcheck source=tests/cuda/standin.sh
. tests/cuda/standin.sh

export CHECK_MODELS=tiny.yaml CHECK_STEPS=5 STANDIN_MEMORY_BYTES=4000000000

# The archive's layout, a model, and a PATH with only what a bare server has.
unpack() {
    local tool
    mkdir bin bare tmp
    ln -s "$NNTUI" bin/nntui
    cp -R "$REPOSITORY"/tests/{gpu-check.sh,gpu-check,bench} .
    sed -i 's/^WIDE_CHANNELS=.*/WIDE_CHANNELS=4/' gpu-check/engines.sh # or it would take minutes
    for tool in awk sed cat cksum cp date dirname env head mkdir mktemp paste rm sleep sort tail timeout tr wc; do
        ln -s "$(command -v "$tool")" bare/
    done
    echo '{generator: shapes, shape: [4, 6, 6], samples: 8, held_out: 0}' >data.yaml
    cat >tiny.yaml <<'YAML'
layers: [{type: conv, channels: 4, kernel: 3}, relu, flatten, {type: linear, units: auto}]
train: {dataset: data.yaml, batch_size: 4}
YAML
}

# mock PATH LINE...
mock() {
    rm -f "$1"
    printf '%s\n' '#!/bin/bash' "${@:2}" >"$1"
    chmod +x "$1"
}

# gpu_check STATUS PARTS: leaves the table in out. The report must be all else that it leaves.
gpu_check() {
    local status=0
    [[ -d bin ]] || unpack
    rm -f nntui-gpu-check-*.txt
    CHECK_PARTS=$2 PATH=$PWD/bare TMPDIR=$PWD/tmp CUDA_HOME=$PWD ./gpu-check.sh >out 2>err || status=$?
    expect_equal "$status" "$1" || fail "$(cat out err)"
    expect_equal "$(cat err; ls -A tmp)" ""
    mv "$(sed -n 's/^The report is //p' out)" report
    expect_equal "$(head -n -1 out)" "$(sed '1d; /^== nntui env/,$d' report | sed "s|~/|$HOME/|g")"
}

# test_selftest.sh runs the self-test in all modes but benchmark, which here has one precision. The
# LSTM of 512 units is only in the part that reads its trace.
save_time() {
    mock bin/nntui '[[ $1 != selftest ]] || set -- "$@" --precision fp32' \
        '[[ $1 != selftest || $* == *benchmark* ]] || set -- "$@" dropout' \
        '[[ $* != *lstms.yaml*cuda* || $* == *--trace* ]] || sed -i "s/hidden: 512/hidden: 8/" "$2"' \
        "exec '$NNTUI' \"\$@\""
}

# Of the live edits, leaves those that depend on the card, and the one that ends the replay.
edit_only_precisions() {
    sed -i '/^LIVE_EDITS=(/,/^)/c LIVE_EDITS=(precision={tf32,bf16,fp16} graph=off)
            s/^    keys=.*/    keys=precision/' gpu-check/steering.sh
}

# expect_row NAME RESULT [PATTERN]
expect_row() {
    grep -qE -- "^$1 +$2( +.*${3:-}|${3:-}$)" out || fail "no row '$1', '$2', '${3:-}' in: $(cat out)"
}

test_long_every_part_passes_on_a_sound_device() {
    unpack
    mock bare/compute-sanitizer '[[ $1 != --help ]] || { echo "  --kernel-name arg"; exit; }' \
        'echo "$*" >>sanitized' 'echo "========= ERROR SUMMARY: 0 errors"'
    mock bare/python3 'echo "$*"'
    mock bare/nvidia-smi 'echo "mock card, 580.1"'
    save_time
    SECRET_TOKEN=hunter2 gpu_check 0 ""
    local applicable=59
    if grep -qE '^cuDNN .* loaded 9\.([0-9]|1[0-2])\.' report; then
        expect_row "bf16: LSTMs" "not applicable" "needs cuDNN 9.13"
        applicable=58
    fi
    expect_text out "All checks passed: $applicable passed, 0 failed, 0 skipped, 0 not run" \
        "deterministic runs repeat" "gpu_goals.py --nntui"
    expect_row "all GPUs against one" ok "ranks: 1;"
    expect_row "LSTM of 64 units" ok "on chip"
    expect_row "LSTM of 65 units" ok "cuDNN persistent"
    expect_row "LSTM of 128 units" ok "cuDNN persistent"
    expect_row "LSTM of 129 units" ok "cuDNN standard"
    expect_row "LSTM of 512 units" ok "cuDNN standard"
    expect_row perceptron-on-chip ok "on chip"
    expect_row epilogue-forward ok "cuBLASLt"
    expect_equal "$(grep -c 'tool memcheck' sanitized) $(grep -c kns= sanitized)" "1 1"
    grep -q -- '--tool racecheck .*--kernel-name kns=nntui_kernels .* selftest' sanitized
    expect_text report "mock card, 580.1" "built against"
    expect_equal "$(grep -c 'hunter2\|== Log' report)" 0
}

test_a_t4_lacks_two_precisions_and_its_description_makes_a_standin() {
    unpack
    save_time
    edit_only_precisions
    STANDIN_CARD=t4 gpu_check 0 "precisions edits sanitizer pytorch"
    expect_row "fp32: convolutions" ok
    expect_row "fp16: convolutions" ok
    expect_row "tf32: LSTMs" "not applicable" "T4"
    expect_row "bf16: convolutions" "not applicable" "T4"
    expect_row "compute-sanitizer memcheck" skipped "not installed"
    expect_text out "some were skipped: 6 passed, 0 failed, 3 skipped"

    sed -n 's/^card: //p' report >card.json
    STANDIN_CARD=t4 "$NNTUI" env --card >wanted
    STANDIN_CARD=$PWD/card.json expect_status 0 env --card
    cmp wanted out
    STANDIN_CARD=$PWD/card.json expect_refusal "bf16 needs" train tiny.yaml --device cuda --precision bf16
}

test_a_failed_capture_fails_it() {
    STANDIN_FAIL_CAPTURE=1 gpu_check 1 models
    expect_row "tiny.yaml against the CPU" FAILED "fallback: .*graph"
    expect_text report "== Log: tiny.yaml against the CPU" '"fallback":true'
}

test_a_replaced_engine_fails_it() {
    STANDIN_FAIL_PLANS=1 gpu_check 1 models
    expect_row "tiny.yaml against the CPU" FAILED "fallback: .*engine"
}

test_a_wrong_engine_fails_it() {
    STANDIN_WRONG_ENGINE=all gpu_check 1 models
    expect_row "tiny.yaml against the CPU" FAILED "layer 0 .conv.* gives wrong numbers"

    # The engine that was tried first has others behind it.
    STANDIN_WRONG_ENGINE=$(sed -n 's/.*Tried: conv-[a-z]*-\([0-9]*\).*/\1/p' out) gpu_check 1 models
    expect_row "tiny.yaml against the CPU" FAILED "fallback: .*conv"
}

test_a_wrong_kernel_fails_it() {
    STANDIN_WRONG_KERNEL=fill_slots gpu_check 1 models
    expect_row "tiny.yaml against the CPU" FAILED "flatten"
}

test_a_wrong_persistent_lstm_fails_it() {
    unpack
    sed -i 's/^LSTM_WIDTHS=.*/LSTM_WIDTHS=(65 128)/' gpu-check/subjects.sh
    STANDIN_WRONG_PERSISTENT=1 gpu_check 1 lstm
    expect_row "LSTMs against the CPU" FAILED "fallback: .*persistent"
    expect_row "LSTM of 65 units" FAILED "cuDNN standard, where cuDNN persistent was due"
    expect_row "LSTM of 128 units" FAILED "cuDNN standard, where cuDNN persistent was due"
}

test_an_engine_that_is_due_and_does_not_run_fails_it() {
    tamper steep.yaml 's/"loss_scale":/&1/'
    sed -i '/^    for precision in/,/^    check_engines lstm-stacked/d' gpu-check/engines.sh # to save time
    mkdir -p config/nntui
    echo 'engines: [fused-tail, epilogue-backward]' >config/nntui/faulty-engines.yaml
    XDG_CONFIG_HOME=$PWD/config gpu_check 1 engines
    expect_row fused-tail FAILED "the trace does not name it"
    expect_row batchnorm-at-once ok
    expect_row "epilogue-backward with a GELU" "not applicable"
    expect_row "fp16: overflows halve the loss scale" FAILED "and a scale of 1"
}

test_a_wrong_graph_fails_it() {
    STANDIN_WRONG_GRAPH=1 gpu_check 1 models
    expect_row "tiny.yaml against the CPU" FAILED "fallback: .*graph"
}

# tamper PATTERN SCRIPT: sed edits what nntui prints when its arguments match.
tamper() {
    [[ -d bin ]] || unpack
    mock bin/nntui "[[ \$* == *'$1'* ]] || exec '$NNTUI' \"\$@\"" "'$NNTUI' \"\$@\" | sed -E '$2'"
}

test_a_first_use_check_that_did_not_happen_fails_it() {
    tamper "--device cuda" '/"event":"verified"/d'
    gpu_check 1 models
    expect_row "tiny.yaml against the CPU" FAILED "the first-use check did not happen"
}

test_losses_that_differ_fail_it() {
    tamper "--device cpu" '/"step":2,/s/"loss":/&1/'
    gpu_check 1 models
    expect_row "tiny.yaml against the CPU" FAILED "loss 2 is .* on the CPU"

    tamper "--sync on" '/"step":3,/s/"loss":[0-9.]*/&1/'
    gpu_check 1 paths
    expect_row "graph off gives the same bits" ok
    expect_row "sync gives the same bits" FAILED "the loss of step 3 is"
}

test_long_nccl_runs_on_every_card_and_must_agree_with_one() {
    export STANDIN_DEVICES=2
    NNTUI_NCCL_LIBRARY=$PWD/none gpu_check 0 nccl
    expect_row "all GPUs against one" skipped "pip install"

    tamper "--clip-norm 1 --schedule constant --precision fp32 --devices" '/"step":2,/s/"loss":/&1/'
    gpu_check 1 nccl
    expect_row "all GPUs against one" FAILED "loss 2 is .* on one GPU"
    expect_row "NCCL's sums repeat without the graph" ok "ranks: 2"
}

test_a_live_setting_without_an_edit_fails_it() {
    tamper "complete set" '1i novelty='
    gpu_check 1 edits
    expect_row "each live edit" FAILED "novelty has no edit"
}

test_a_finding_of_the_sanitizer_fails_it() {
    unpack
    mock bare/compute-sanitizer '[[ $1 != --help ]] || exit 0' \
        'printf "========= %s\n" COMPUTE-SANITIZER "Invalid __global__ read"' 'exit 1'
    gpu_check 1 sanitizer
    expect_row "compute-sanitizer memcheck" FAILED "Invalid __global__ read"
}

test_the_builtin_models_are_the_default_and_need_no_download() {
    unpack
    mock bin/nntui "[[ \$* != *--clip-norm* ]] || { echo \"\$2 \$3\" >>trained; exit 1; }" "exec '$NNTUI' \"\$@\""
    CHECK_MODELS='' gpu_check 1 models
    expect_equal "$(cut -d ' ' -f 1 trained | xargs)" "$(basename -s .yaml "$REPOSITORY"/models/*.yaml | xargs)"
    grep -q '^small-cnn .*/grey.yaml$' trained
}

test_a_faulting_device_leaves_a_report() {
    STANDIN_FAIL_EXECUTE=5 gpu_check 1 ""
    expect_row "a first step on the GPU" FAILED cudaError
    expect_row "everything else" "not run"
    expect_text report "built against" "== Log: a first step on the GPU"
}

test_it_says_why_there_is_no_gpu() {
    CUDA_VISIBLE_DEVICES='' gpu_check 1 ""
    expect_row "a first step on the GPU" FAILED CUDA_VISIBLE_DEVICES
}

# The mock never answers, so only the deadline or the signal can end it.
test_what_the_deadline_cuts_off_is_not_run() {
    unpack
    mock bin/nntui "[[ \$1 == list ]] || exec sleep 1000" "exec '$NNTUI' \"\$@\""
    CHECK_SECONDS=7 gpu_check 1 ""
    expect_row "a first step on the GPU" "not run" "the 7 s were up"
    expect_text out "incomplete: 0 passed, 0 failed"
}

test_a_check_that_uses_up_its_own_time_fails() {
    work=$PWD total_seconds=1000 bash -c '
        for file in table processes events report; do . "$0/tests/gpu-check/$file.sh"; done
        check "a hang" 1 run hang sleep 1000' "$REPOSITORY" >out
    expect_row "a hang" FAILED "no answer within 1 s"
}

test_an_interruption_leaves_a_report_and_no_process() {
    unpack
    mock bin/nntui "[[ \$1 == selftest ]] || exec '$NNTUI' \"\$@\"" 'echo $$ >hung' \
        'read -r _ _ _ script _ <"/proc/$PPID/stat"' 'kill -TERM "$script"' 'exec sleep 1000'
    gpu_check 143 "selftest models"
    expect_row "self-test, default mode" "not run" "cut short: it was interrupted"
    expect_row "tiny.yaml against the CPU" "not run" "it was interrupted"
    expect_text out "CHECK_PARTS='selftest models'"
    [[ ! -d /proc/$(cat hung) ]] || fail "it left a process"
}

test_bad_usage_is_status_2() {
    local status=0
    CHECK_PARTS=trainng "$REPOSITORY/tests/gpu-check.sh" "$NNTUI" 2>err || status=$?
    expect_equal "$status" 2
    expect_text err "not trainng"
}

run_tests

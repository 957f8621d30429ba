#!/bin/bash
# One run under constant edits, saves, rewinds and attaches must not grow. It goes on for two rounds,
# or for NNTUI_SOAK_SECONDS.
# shellcheck source=tests/support/harness.sh
source tests/support/harness.sh
# shellcheck source=tests/screen/terminal.sh
source tests/screen/terminal.sh

GROWTH_KIBIBYTES=2048

one_round() {
    local optimizers=(adam sgd rmsprop adamw) modes=(default deterministic benchmark)
    start nntui attach soaked
    see '● training'
    expect_status 0 set soaked "batch_size=$((8 + RANDOM % 200))" "lr=$((1 + RANDOM % 9))e-5" \
        "optimizer=${optimizers[RANDOM % 4]}" "mode=${modes[RANDOM % 3]}" "accumulate=$((1 + RANDOM % 2))" \
        "clip_norm=$((RANDOM % 2))"
    press 2 3 4 5 6 1 s u
    see 'Rewind?'
    press Enter Space
    see '‖ paused'
    press Space
    see '● training'
    press q d
    see 'nntui attach soaked' 'status=0'
}

count_of() {
    find "/proc/$RUN/$1" -mindepth 1 -maxdepth 1 | wc -l
}

holds_no_more_than() {
    (($(count_of fd) <= $1 && $(count_of task) <= $2))
}

resident_kibibytes() {
    awk '/^VmRSS/ { print $2 }' "/proc/$RUN/status"
}

test_a_busy_run_stays_the_same_size() {
    local seconds=${NNTUI_SOAK_SECONDS:-0} started=$SECONDS rounds=1 files threads settled=''
    echo '{generator: quadratic, samples: 2000, shape: [12]}' >data.yaml
    "$NNTUI" train bn-mlp data.yaml --device cpu --threads 1 --lr 1e-5 --epochs 1000000000 --name soaked \
        >/dev/null 2>run.err &
    RUN=$!
    eventually "$NNTUI" set soaked lr=2e-5
    files=$(count_of fd) threads=$(count_of task)
    open_terminal 120 40

    RANDOM=1
    for (( ; rounds <= 2 || SECONDS - started < seconds; rounds++)); do
        one_round
        eventually holds_no_more_than "$files" "$threads"
        # By then the caches of programs and of freed memory are full.
        if [[ -z $settled ]] && ((seconds > 0 && SECONDS - started > seconds / 4)); then
            settled=$(resident_kibibytes)
        fi
    done

    echo "measured: $((rounds - 1)) rounds; ${settled:-?} KiB resident after a quarter, $(resident_kibibytes) at the end"
    # ThreadSanitizer's own records keep growing.
    [[ -z $settled ]] || is_sanitized || (($(resident_kibibytes) < settled + GROWTH_KIBIBYTES)) ||
        fail "the run has grown"
    expect_status 0 stop soaked
    wait "$RUN" || fail "$(cat run.err)"
}

run_tests

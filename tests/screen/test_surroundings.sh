#!/bin/bash
# The real program among odd terminals, schedulers' signals, failing disks and odd names.
# shellcheck source=tests/support/harness.sh
. tests/support/harness.sh
# shellcheck source=tests/screen/terminal.sh
. tests/screen/terminal.sh

SMALL=(--device cpu --threads 1)

# Leaves the screen's process number in the file pid.
start_endless() {
    open_terminal 120 30
    start "sh -c 'echo \$\$ >pid; exec nntui mlp ${SMALL[*]} --epochs 1000000 --run-dir run $*'"
    see '● training' '● validation'
}

has_colour() {
    in_tmux capture-pane -p -e | grep -q "38;5;$1m"
}

has_saved() {
    (($(grep -c '"event":"checkpoint".*-step-' run/events.jsonl) >= $1))
}

test_an_unknown_terminal_is_taken_for_the_nearest() {
    local pair
    open_terminal 120 30
    for pair in odd-256color:xterm-256color screen.odd:screen tmux-odd-256color:tmux-256color \
        unheard-of:xterm vt999:vt100; do
        start "COLORTERM= TERM=${pair%:*} nntui"
        see 'Choose what to train' "TERM='${pair%:*}', so the screen draws as for ${pair#*:} "
        press q
        see 'status=0'
    done
}

test_colours_follow_the_background_and_its_report_presses_no_key() {
    local pair
    open_terminal 120 30
    for pair in default:63 '#ffffff:25' '#000000:38'; do
        in_tmux set-option -w window-style "bg=${pair%:*}"
        start TERM=xterm-256color nntui
        see 'Choose what to train'
        eventually has_colour "${pair#*:}"
        press +
        see 'fashion-mnist --lr'
        is_gone --batch-size
        press q
        see 'status=0'
    done
}

test_a_schedulers_signals_save() {
    start_endless
    kill -USR1 "$(cat pid)"
    eventually has_saved 1
    kill -USR2 "$(cat pid)"
    eventually has_saved 2
    see '● training'
    kill -XCPU "$(cat pid)"
    see 'stopped after' 'to continue' 'status=152'
    eventually is_restored
}

test_a_failed_last_save_is_told() {
    mkdir out
    start_endless --save-weights out/weights.safetensors
    rmdir out
    press q q
    see 'the last save failed: ' 'status=1'
    is_gone 'to continue'
    start nntui attach run
    see '✗ last save failed'
    press m
    see 'weights.safetensors'
}

test_an_unreadable_run_is_listed_with_its_reason() {
    expect_status 0 train mlp "${SMALL[@]}" --steps 1 --name spoilt
    echo '{' >"$XDG_STATE_HOME/nntui/runs/spoilt/run.json"
    open_terminal 80 24
    start nntui
    see 'Choose what to train'
    press 5
    see 'spoilt' 'unreadable'
    press Enter
    see 'run.json'
}

test_class_names_are_safe_and_aligned() {
    local names=($'red\e[31m' $'c1\xc2\x9b' $'a\xe2\x80\xaeb' 日本語 $'q\xcc\x81') row command
    echo x,kind >odd.csv
    for ((row = 0; row < 100; row++)); do
        echo "$((row % 7)).5,${names[row % 5]}"
    done >>odd.csv
    expect_status 0 train mlp odd.csv "${SMALL[@]}" --epochs 1 --run-dir run
    for command in 'show odd.csv' 'eval run'; do
        # shellcheck disable=SC2086 # two words
        expect_status 0 $command
        expect_text out 'red?[31m' 'a???b' "日本語$(printf '%19s' '')"
        expect_equal "$(grep -c -e $'\e' -e $'\xc2\x9b' -e $'\xe2\x80\xae' out)" 0
    done
    expect_equal "$(grep ' of .* right' out | sed 's/ of .*//' | while IFS= read -r row; do
        wc -L <<<"$row"
    done | sort -u | wc -l)" 1

    expect_status 0 predict run odd.csv
    expect_text out "${names[2]}"
    open_terminal 120 30
    start 'nntui predict run odd.csv | wc -l; nntui predict run odd.csv'
    see 'status=0'
    in_tmux capture-pane -p -J -S - >history
    expect_text history 'p_a???b'
    start nntui attach run
    see '■ finished'
    press 3
    see "${names[4]} " 'a?b'
}

# write_npy FILE COLUMNS: the digits on standard input, as 60 rows of bytes.
write_npy() {
    printf '\x93NUMPY\x01\x00\x76\x00%-117s\n' \
        "{'descr': '|u1', 'fortran_order': False, 'shape': (60, $2), }" >"$1"
    tr 01 '\000\001' >>"$1"
}

test_labels_are_scored_as_predict_answers() {
    local row bits
    mkdir tags
    for ((row = 0; row < 60; row++)); do
        bits="$((row % 2))$((row / 2 % 2))"
        printf %s "$bits" >>inputs
        echo "$bits$((row % 3 == 0))" >>truth
    done
    write_npy tags/x.npy 2 <inputs
    tr -d '\n' <truth | write_npy tags/y.npy 3
    expect_status 0 train mlp tags "${SMALL[@]}" --loss bce --epochs 3 --run-dir run

    expect_status 0 predict run tags
    tail -n +2 out | paste -d, - truth | awk -F, '
        { all = 1
          for (i = 1; i <= 3; i++) {
              said = $i > 0.5; is = substr($4, i, 1) == 1
              positives[i] += is; predicted[i] += said; found[i] += said && is
              right[i] += said == is; all = all && said == is
          }
          exact += all }
        END { for (i = 1; i <= 3; i++) print right[i], positives[i], predicted[i], found[i]
              print exact }' >expected
    expect_status 0 eval run tags --json
    expect_json out 'all(.by_label and (.accuracy * 180 | round) == ([.labels[].right] | add))'
    expect_equal "$(jq -r '(.labels[] | "\(.right) \(.positives) \(.predicted) \(.found)"),
        .all_right' out)" "$(cat expected)"
    expect_status 0 eval run
    expect_text out '% by label; ' 'precision'

    open_terminal 80 24
    start nntui attach run
    see '■ finished'
    press 3
    see 'right by label' 'of 12 samples' 'recall'
}

run_tests

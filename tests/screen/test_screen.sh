#!/bin/bash
# Each view and key, through the real program.
# shellcheck source=tests/support/harness.sh
. tests/support/harness.sh
# shellcheck source=tests/screen/terminal.sh
. tests/screen/terminal.sh

SMALL='--device cpu --threads 1'
ENDLESS="nntui mlp $SMALL --epochs 1000000 --schedule constant"

start_endless() {
    open_terminal 120 40
    start "$ENDLESS $*"
    see '● training' '● validation'
}

test_setup_leads_to_a_run_and_back() {
    open_terminal 120 40
    start "nntui $SMALL"
    see 'Choose what to train' 'nntui train small-cnn fashion-mnist' 'takes images'
    press k Up k k
    see 'nntui train mlp quadratic' 'parameters, [' 'the CPU, as asked'
    press d ']' + e epochs Enter 2 Enter
    see '--mode deterministic --batch-size 64 --lr 0.003 --epochs 2'
    press Tab Tab j Right
    see '--mode default'
    press x
    see_no '--mode'
    press Enter
    see '■ finished' '100%' 'new run'
    press Enter
    see 'Choose what to train'
    press Enter
    see '■ finished'
    press 5 j o
    see 'Training loss' '│ A  mlp-'
    press q
    see 'mlp on quadratic: finished after' 'status=0'
}

test_setup_offers_the_users_files() {
    printf 'description: "mine \\e[2J 日本"\nlayers: [{type: linear, units: auto}]\n' >own.yaml
    mkdir far
    printf 'generator: quadratic\n' >'far/my data.yaml'
    open_terminal 120 40
    start "nntui $SMALL"
    see 'own.yaml' 'mine ?[2J 日本'
    press PageDown / nothing Enter
    see "no file or folder called 'nothing'"
    press C-u fa Tab Tab Enter
    see "nntui train own.yaml 'far/my data.yaml'"
    press q
    see 'status=0'
}

test_setup_chooses_a_tables_target_and_task() {
    awk 'BEGIN { print "price,rooms,sold"
                 for (i = 0; i < 60; i++) print i * 1.5 "," i % 4 "," (i % 3 ? "yes" : "no") }' >homes.csv
    open_terminal 120 40
    start "nntui $SMALL"
    see 'homes.csv' 'needs --window'
    press Tab PageDown PageDown
    see 'nntui train tabular homes.csv' 'sold, for classification' 'epochs              300'
    press T
    see 'regression needs numbers'
    press t
    see 'Predict which column?' '▸ sold'
    press ri Enter
    see 'price, for regression' '--target price'
    see_no '--task'
    press Tab Right
    see 'rooms, for classification'
    press T
    see 'rooms, for regression' '--target rooms --task regression'
    press t pri Tab roo Enter
    see '--target price,rooms'
    press BTab e group Enter
    see 'Group by which column?'
    press so Enter
    see '--group sold'
    press Up
    see 'nntui train small-cnn shapes'
    see_no '--target'
    see_no '--group'
    press Down BTab Up
    see 'Press a for --window 16' 'sold, for classification'
    press a
    see 'parameters, [16, '
}

test_a_missing_dataset_is_explained() {
    open_terminal 120 40
    start "HOME=$PWD nntui mlp cifar10 $SMALL"
    see 'The run could not start' 'nntui fetch cifar10'
    press Enter
    see 'Press f to download it now'
    printf '#!/bin/sh\ntouch "%s/asked"\nexit 6\n' "$PWD" >.bin/curl # in place of the network
    chmod +x .bin/curl
    press f
    see 'the download failed'
    test -e asked
    press q
    see 'status=2'
}

test_keys_steer_the_run() {
    start_endless
    press ']'
    see 'batch_size 32→64: '
    press '[' + - b
    see 'batch_size 64→32' 'lr 0.002→0.003' 'lr 0.003→0.002' 'benchmark mode'
    press d
    see 'deterministic mode'
    press d Space
    see 'default mode' '‖ paused'
    press e clip Enter soon Enter
    see "clip_norm must be a number from 0 to 1e+30, not 'soon'"
    press 2.5 Enter
    see 'clip_norm 0→2.5'
    press u
    see 'Rewind?' 'That undoes'
    press Enter
    see '(rewound)'
    press s 6
    see 'rewound to step' 'saved step'
    press q
    see 'Quit?'
    press Escape
    see_no 'Quit?'
    press q q
    see 'stopped after' 'to continue: nntui resume mlp-' 'status=0'
    eventually is_restored
}

test_the_layers_view_shows_joins_and_ties() {
    echo 'layers: [{type: linear, name: first, units: 8}, {type: linear, name: a, units: 8},
                   {type: linear, name: b, units: 8, share: a}, {type: add, from: [first, b]},
                   {type: linear, units: auto}]' >tied.yaml
    open_terminal 80 24
    start "nntui tied.yaml quadratic $SMALL --freeze a --epochs 1000000"
    see '● training'
    press 2
    see 'sampled at step' 'from b, first' 'shares the weights of a'
    expect_equal "$(screen_text | grep -c frozen)" 2
}

test_each_view_shows_its_subject() {
    start_endless
    resize 140 40
    press Left k y
    see 'at step' 'zoomed' 'Loss (log)'
    press f
    see_no 'zoomed'
    press Tab
    see '[2 layers]' 'sampled at step'
    press Tab
    see 'Prediction minus truth' '90% within'
    press 4 o
    see 'Bound by' '▼time' "of this device's"
    press D
    see 'Esc cancels'
    press Escape
    see '● training'
    press L
    see 'suggests lr'
    press a 1
    see 'lr 0.002→'
    press '?'
    see 'learning rate up, down'
    resize 40 10
    press NPage NPage NPage NPage NPage
    see 'type a path'
    press '?'
    see 'Loss' 'q quit'
}

test_classes_and_mistakes_are_shown() {
    printf 'generator: shapes\nsamples: 200\n' >few.yaml
    open_terminal 120 40
    start "nntui mlp few.yaml $SMALL --epochs 1"
    see '■ finished' 'accuracy'
    press 3
    see 'taken for class' '→9' 'Mistakes' '✓ '
}

test_divergence_offers_a_way_back() {
    start_endless --optimizer sgd
    press e lr Enter 1e9 Enter
    see 'Training diverged' 'Enter rewind'
    press Enter
    see '● training' '(rewound)' 'lr 0.002→0.0006'
}

test_a_run_outlives_its_screen() {
    start_endless --name kept
    press + q d
    see 'to return: nntui attach kept' 'status=0'
    start nntui attach kept
    see '● training' 'lr 0.002→0.003'
    press q q
    see 'nntui resume kept'
    start nntui attach kept
    see '■ stopped'
    press 4
    see 'Bound by'
    press q
    see 'status=0'
    start ASAN_OPTIONS=detect_leaks=0 nntui resume kept
    see '● training'
    in_tmux kill-server
    expect_status 0 set kept lr=0.001
}

test_leaving_a_paused_run_says_that_it_stops() {
    start_endless --name kept
    press q d
    see 'status=0'
    start nntui attach kept
    see '● training'
    press Space q
    see 'it saves and stops either way' '‖ paused'
    press d
    see 'saving and stopping'
}

test_a_run_on_another_host_is_followed() {
    expect_status 0 train mlp --device cpu --threads 1 --epochs 1 --run-dir far
    sed -i '$d' far/events.jsonl
    echo "{\"state\":\"running\",\"host\":\"node7\",\"heartbeat\":$(date +%s)}" >far/status.json
    open_terminal 120 40
    start nntui attach far
    see 'read-only: on node7'
    echo '{"event":"step","step":77777,"loss":1}' >>far/events.jsonl
    see 'step 77,777'
}

test_signals_give_the_terminal_back() {
    start_endless
    press C-z
    see 'Stopped'
    eventually is_restored
    press 'clear; fg; echo status=$?' Enter
    see '● training'
    press C-c
    see 'stopped after' 'status=130'

    start "ulimit -c 0; sh -c 'echo \$\$ >pid; exec nntui'"
    see 'Choose what to train'
    kill -ABRT "$(cat pid)"
    see 'status=134'
    eventually is_restored
}

test_plain_terminals_get_ascii_and_no_colour() {
    local setting
    open_terminal 80 24
    for setting in LC_ALL=C TERM=vt100 TERM=linux; do
        start "$setting nntui mlp $SMALL --epochs 1"
        see '# finished' '+- Loss'
        expect_equal "$(screen_text | LC_ALL=C tr -d ' -~\n')" ''
        press q
        see 'status=0'
    done
    for setting in xterm screen xterm-256color; do
        start "TERM=$setting NO_COLOR=1 nntui --ascii"
        see '+- Model'
        expect_equal "$(in_tmux capture-pane -p -e | grep -cE '[[;]3[0-8][;m]')" 0
        press q
        see 'status=0'
    done
}

test_no_terminal_points_to_train() {
    expect_refusal 'nntui train' </dev/null
    open_terminal 120 10
    start TERM=dumb nntui
    see "TERM='dumb'; 'nntui train" 'status=2'
}

test_random_keys_and_sizes_do_no_harm() {
    local keys=(1 2 3 4 5 6 Tab BTab Up Down Left Right NPage PPage Enter Escape Escape Space BSpace
        + - '[' ']' b d u s o y a '?' L x 0 é) round
    start_endless
    RANDOM=${NNTUI_SEED:-1}
    for ((round = 0; round < 60; round++)); do
        resize $((5 + RANDOM % 200)) $((2 + RANDOM % 60))
        for _ in 1 2 3 4 5; do
            press "${keys[RANDOM % ${#keys[@]}]}"
        done
    done
    resize 120 40
    press C-c
    see 'status=130'
    eventually is_restored
}

run_tests

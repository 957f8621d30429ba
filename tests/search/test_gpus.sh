#!/bin/bash
# A search has a candidate on each stand-in card that is free, or that it is given.
# shellcheck source=tests/support/harness.sh
. tests/support/harness.sh
# shellcheck source=tests/search/support.sh
. tests/search/support.sh
# shellcheck source=tests/cuda/standin.sh
. tests/cuda/standin.sh

export STANDIN_DEVICES=3 STANDIN_MEMORY_BYTES=4000000000 STANDIN_TAKEN_BYTES=0,2000000000,0
QUICK=(search model.yaml --steps 1 --try lr=0.001..0.01 --candidates 2 --json)

test_every_free_card_is_used_and_no_other() {
    make_job
    expect_status 0 "${QUICK[@]}"
    expect_candidates 'all(.state == "finished") and (map(.device) | sort) == ["cuda:0", "cuda:2"]'
    expect_status 0 runs --json
    expect_status 0 eval "$(jq -r .name out)" --device cpu
}

test_named_cards_are_used_even_if_busy() {
    make_job
    expect_status 0 "${QUICK[@]}" --devices 1,2
    expect_candidates 'all(.state == "finished") and (map(.device) | sort) == ["cuda:1", "cuda:2"]'
}

run_tests

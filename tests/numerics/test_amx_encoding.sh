#!/bin/bash
# AMX's instructions are spelt in bytes, which the emulation never sees. A disassembler reads them.
# shellcheck source=tests/support/harness.sh
. tests/support/harness.sh

# The instructions on tiles in a function, each once.
instructions_of() {
    objdump --no-show-raw-insn "--disassemble=$1_avx512bf16" "$NNTUI" |
        awk '$2 ~ /tile|tdp|bad/ { print $2 ($3 ? " " $3 : "") }' | LC_ALL=C sort -u
}

test_the_bytes_are_the_instructions_that_are_meant() {
    [[ $(uname -m) == x86_64 ]] || skip "only x86-64 has AMX"
    expect_equal "$(instructions_of amx_begin)" "ldtilecfg (%rax)"
    expect_equal "$(instructions_of amx_end)" tilerelease
    expect_equal "$(instructions_of amx_multiply)" "$(
        printf 'tdpbf16ps %%tmm%d,%%tmm%d,%%tmm%d\n' 6 4 0 6 5 2 7 4 1 7 5 3
        printf 'tileloadd (%%rax,%%rdx,1),%%tmm%d\n' 4 5 6 7
        printf 'tilestored %%tmm%d,(%%rax,%%rdx,1)\n' 0 1 2 3
        printf 'tilezero %%tmm%d\n' 0 1 2 3
    )"
}

run_tests

#!/bin/bash
# Usage: lint.sh 'C FLAGS' 'FLAGS FOR CUDA HEADERS'
# Formats and linters, over all code. Code that needs the CUDA toolkit's headers is passed over
# where there is no toolkit.
set -euo pipefail

read -ra flags <<<"$1 $2"
tracked() {
    git ls-files --cached --others --exclude-standard "$@"
}

echo "clang-format"
tracked '*.c' '*.h' '*.cu' '*.cuh' | xargs clang-format --dry-run --Werror

echo "shellcheck"
tracked '*.sh' '*.bash' .ci/run | xargs shellcheck --external-sources

echo "mandoc"
mandoc -Tlint -Wwarning man/nntui.1 man/nntui.5

echo "ruff and mypy"
tools=build/lint-tools
tracked '*.py' | xargs "$tools/bin/ruff" check --quiet
tracked 'tests/bench/*.py' 'tests/quality/*.py' | xargs "$tools/bin/mypy" --disallow-untyped-defs --ignore-missing-imports

# The analyser's default budget for each function would make this take a quarter of an hour.
flags+=(-Xclang -analyzer-config -Xclang max-nodes=5000)

echo "clang-tidy"
# Huge pages save it time. Several files in one run would too, but then it loses track of va_start.
export GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864
without_toolkit='^$'
[[ -n $2 ]] || without_toolkit='/cuda/|/standin/'
tracked '*.c' | grep -Ev "$without_toolkit" |
    xargs -P "$(nproc)" -I FILE clang-tidy --quiet FILE -- "${flags[@]}" 2>&1 |
    { grep -Ev '^[0-9]+ warnings? generated' || true; }

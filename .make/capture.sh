#!/bin/sh
# Usage: capture.sh NNTUI
# Replaces the README's first fenced block with a capture of a real run.
set -eu

capture=$(mktemp)
trap 'rm -f "$capture" "$capture.new"' EXIT
tests/screen/capture.sh "$1" >"$capture"
awk -v capture="$capture" '
    /^```/ { fences++ }
    fences != 1 || /^```/ { print }
    fences == 1 && /^```/ { while ((getline line <capture) > 0) print line }
' README.md >"$capture.new"
cat "$capture.new" >README.md

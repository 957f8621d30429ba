# shellcheck shell=bash
# What the scripts that test tables and arrays share.
# shellcheck source=tests/support/harness.sh
source tests/support/harness.sh

# The price is 1000 + 30 * area, and 500 more in the north.
write_sales() {
    awk 'BEGIN {
        print "area,region,rooms,price"
        for (i = 1; i <= 120; i++) {
            area = 20 + i * 37 % 101 + 0.25
            printf "%.2f,%s,%d,%.1f\n", area, i % 3 ? "south" : "north", 1 + i % 4, 1000 + 30 * area + (i % 3 ? 0 : 500)
        }
    }' >sales.csv
}

# losses_with MODEL ARGUMENT...: each epoch's losses, with the notices left in err.
losses_with() {
    "$NNTUI" train "$@" --mode deterministic --threads 1 --epochs 2 --json >events 2>err ||
        echo "training on $* failed: $(cat err)"
    jq -r '.text // empty' events >>err
    jq -c 'select(.event == "epoch") | [.loss, .val_loss, .val_mae]' events
}

losses_of() {
    losses_with mlp "$@"
}

expect_no_text() {
    ! grep -qF -- "$2" "$1" || fail "'$2' is in: $(head -c 2000 "$1")"
}

# expect_near FILE FILE: two sheets of predictions differ by no more than rounding.
expect_near() {
    [[ -s $1 ]] || fail "$1 is empty" || return 1
    paste -d '\n' "$1" "$2" | awk -F , '
        NR % 2 { count = split($0, first); next }
        NF != count { exit 1 }
        { for (i = 1; i <= NF; i++) if ($i != first[i] && ($i + 0 == 0 || (first[i] / $i - 1) ^ 2 > 1e-10)) exit 1 }' ||
        fail "predictions differ: $(diff "$1" "$2" | head -n 20)"
}

# write_array FILE TYPE SHAPE VALUE...: TYPE is i or u and a number of bytes, as in i4.
write_array() {
    local order='<'
    [[ $2 != ?1 ]] || order='|'
    printf '\223NUMPY\1\0\166\0%-117s\n' "{'descr': '$order$2', 'fortran_order': False, 'shape': ($3), }" >"$1"
    local value byte bytes=
    for value in "${@:4}"; do
        for ((byte = 0; byte < ${2#?}; byte++)); do
            printf -v bytes '%s\\x%02x' "$bytes" $((value >> 8 * byte & 255))
        done
    done
    printf '%b' "$bytes" >>"$1"
}

# write_filled FILE TYPE 'SIZE, SIZE...' VALUE
write_filled() {
    local values=() at
    for ((at = 0; at < ${3//,/*}; at++)); do
        values+=("$4")
    done
    write_array "$1" "$2" "$3" "${values[@]}"
}

# write_labelled FOLDER SHAPE LABELS...: thirty rows of two inputs, which take the LABELS in turn.
write_labelled() {
    local labels=("${@:3}") x=() y=() row own
    for row in $(seq 0 29); do
        read -ra own <<<"${labels[row % ${#labels[@]}]}"
        x+=($((row % ${#labels[@]} * 4 - 2)) $((row % 5)))
        y+=("${own[@]}")
    done
    mkdir -p "$1"
    write_array "$1/x.npy" i1 '30, 2' "${x[@]}"
    write_array "$1/y.npy" i1 "$2" "${y[@]}"
}

# A small model that asks for every encoding, and a table with a column for each.
write_shops() {
    cat >small.yaml <<<'table: {bins: 4, missing_flags: true, embed_above: 6, date_parts: true}
layers: [flatten, {type: categories, units: 2}, {type: linear, units: 8}, relu, {type: linear, units: auto}]'
    awk 'BEGIN {
        print "area,town,side,opened,busy,late,visits,rent"
        for (i = 1; i <= 168; i++) {
            area = 20 + i * 37 % 101 + 0.25
            printf "%s,%s,%s,%d-%02d-%02d,%s,%d,%d,%.1f\n", i % 17 ? area : "", i % 13 ? "town" i % 10 : "",
                i % 11 ? (i % 3 ? "south" : "north") : "NA", 2020 + int(i / 56), 1 + int(i / 28) % 2 * 6, 1 + i % 28,
                (area > 70 ? "yes" : "no"), i % 3 == 0, i % 23, 1000 + 30 * area
        }
    }' >shops.csv
}

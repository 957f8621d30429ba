# shellcheck shell=bash disable=SC2034,SC2154 # the files of gpu-check.sh share their variables
# Reads what `nntui --json` printed, which is one event to a line with no spaces between fields.

# values_of NAME EVENT FIELD: the field's first value in each such event, as JSON spells it.
values_of() {
    awk -v event="\"event\":\"$2\"" -v field="\"$3\":" '
        index($0, event) && (at = index($0, field)) {
            rest = substr($0, at + length(field))
            match(rest, /^"([^"\\]|\\.)*"|^[^,}]*/)
            print substr(rest, 1, RLENGTH)
        }' "$scene/$1.out"
}

texts_of() {
    values_of "$@" | sed 's/^"//; s/"$//'
}

losses_of() {
    values_of "$1" step loss
}

first_fallback() {
    cat "$scene"/*.out 2>/dev/null |
        sed -nE '/"fallback":true/ { s/.*"text":"(([^"\\]|\\.)*)".*/\1/p; q; }'
}

# expect_losses NAME [COUNT]: so many steps, or at least one, and each with a finite loss.
expect_losses() {
    local problem
    problem=$(losses_of "$1" | awk -v wanted="${2:-0}" '
        !/^-?[0-9]/ && !bad { bad = NR }
        END {
            if (bad) print "the loss of step " bad " is not finite"
            else if (NR == 0 || (wanted && NR != wanted)) print "the run took " NR " steps"
        }')
    [[ -z $problem ]] || failed "$problem"
}

expect_verified() {
    [[ $(values_of "$1" verified ops) == [1-9]* ]] || failed "the first-use check did not happen"
}

# expect_same_losses NAME NAME [COUNT]: in every digit, which for an fp32 number is every bit. The
# second run's steps, or its first COUNT, are looked up in the first run by their numbers.
expect_same_losses() {
    local name problem
    for name in "$1" "$2"; do
        paste <(values_of "$name" step step) <(losses_of "$name") >"$scene/$name.losses"
    done
    problem=$(awk -v count="${3:-0}" '
        FILENAME == ARGV[1] { wanted[$1] = $2 ""; next }
        count && FNR > count { exit }
        { compared++ }
        wanted[$1] != $2 "" { print "the loss of step " $1 " is " $2 ", not " wanted[$1]; exit }
        END { if (!compared) print "there are no steps to compare" }
    ' "$scene/$1.losses" "$scene/$2.losses")
    [[ -z $problem ]] || failed "$problem"
}

# expect_near_losses NAME NAME TOLERANCE...: a relative tolerance for each step. $reference says
# where the first ran, if not on the CPU.
expect_near_losses() {
    local remark
    if remark=$(paste <(losses_of "$1") <(losses_of "$2") | awk -v list="${*:3}" \
        -v reference="${reference:-on the CPU}" '
        BEGIN { split(list, tolerance) }
        {
            error = $1 == $2 ? 0 : $1 == 0 ? 1 : ($2 - $1) / $1
            error = error < 0 ? -error : error
            if (error > tolerance[NR] + 0) {
                printf "loss %d is %s, and %s %s; %s is allowed", NR, $2, $1, reference, tolerance[NR]
                exit beyond = 1
            }
            errors = errors (NR > 1 ? ", " : "") sprintf("%.0e", error)
        }
        END { if (!beyond) print "losses off by " errors }'); then
        detail=$remark
    else
        failed "$remark"
    fi
}

median_speed() {
    values_of "$1" step samples_per_s | sort -g |
        awk '{ speeds[NR] = $1 } END { printf "%.0f samples/s", speeds[int((NR + 1) / 2)] }'
}

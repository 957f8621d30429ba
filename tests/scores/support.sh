# shellcheck shell=bash
# What the tests of scores share. generate.py wrote the files.
# shellcheck source=tests/support/harness.sh
source tests/support/harness.sh

FILES=$REPOSITORY/tests/scores/files

# use_case NAME: JOB is its model, data and weights, and expected.json what scikit-learn says.
use_case() {
    local flags weights
    grep -F "{\"name\": \"$1\"," "$FILES/expected.jsonl" >expected.json
    read -r weights flags < <(jq -r '"\(.weights) \(.flags)"' expected.json)
    read -ra flags <<<"$flags"
    WEIGHTS=$FILES/$weights.safetensors
    JOB=("$FILES/linear.yaml" "$FILES/data.yaml" "${flags[@]}" --weights "$WEIGHTS" --threads 1)
    # shellcheck disable=SC2034 # for the scripts
    STANDING_STILL=(train "${JOB[@]}" --lr 0 --epochs 1)
}

# expect_scores FILE FOUND WANTED: each number that the filter WANTED gives of expected.json is at
# the same place in what FOUND gives of the file's records.
expect_scores() {
    local wrong
    wrong=$(jq -sc --slurpfile expected expected.json "
        def plain: with_entries(.key |= ltrimstr(\"val_\"));
        ($2) as \$found | \$expected[0] | $3
        | [paths(numbers) as \$path | [\$path, getpath(\$path), (\$found | getpath(\$path))]]
        | if length == 0 then \"nothing to check\" else
          map(select(.[2] == null or (.[1] - .[2] | fabs) > 1e-5 * ([1, (.[1] | fabs)] | max))) end" "$1")
    [[ $wrong == '[]' ]] || fail "$(jq .name expected.json): [where, wanted, found]: $wrong"
}

# expect_validation LOG: with over 32 classes, only eval works out the AUC.
expect_validation() {
    expect_scores "$1" '{baseline: (.[] | select(.event == "start") | .baseline | plain),
                         scores: (.[] | select(.event == "epoch") | plain)}' \
        'if .name == "many-classes" then del(.scores.auc) else . end
         | {baseline, scores: (.scores | map_values(numbers))}'
}

expect_eval() {
    expect_scores "$1" '.[0] | {scores: ., baseline: (.baseline | plain)}' '{scores, baseline}'
}

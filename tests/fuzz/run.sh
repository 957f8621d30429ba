#!/bin/bash
# Usage: run.sh FUZZER SECONDS
# Fuzzes each parser in turn, from small valid files. What it finds is left beside the fuzzer.
set -euo pipefail

fuzzer=$(realpath "$1")
seconds=$2
work=$(dirname "$fuzzer")
example=tests/runs/format-1
checkpoint=$(cd $example && echo checkpoints/*-step-*)

# A tokenizer of some kind with hardly any vocabulary, so that most changes fall on its other parts.
shrink_tokenizer() {
    jq -c '.model.vocab = {"a": 0, "?": 1, "Ġ": 2, "aa": 3, "aaaa": 4} | .model.merges = [["a", "a"], "aa aa"]
           | (.. | objects | select(has("ids")).ids) = [5]' "tests/text/files/$1/tokenizer.json"
}

# A family's config.json with room for the ids of bytes.
widen_config() {
    jq -c '.vocab_size = 256' "tests/language/files/$1/config.json"
}

make_language_files() {
    ln -s "$PWD/tests/text/files" "$1/kinds"
    mkdir "$1/published"
    shrink_tokenizer qwen2 >"$1/published/tokenizer.json"
    jq --rawfile dated tests/text/files/llama3/chat_template.jinja '.chat_template += $dated' \
        tests/text/files/smollm2/tokenizer_config.json >"$1/published/tokenizer_config.json"
    widen_config llama >"$1/published/config.json"
    jq -j '.texts[-3:][].text' tests/text/files/odd-tokens/expected.json | tee "$1/prompt" >"$1/book.txt"
    cat >"$1/documents.jsonl" <<'END'
{"text": "One \"line\"\n"}
{"prompt": "2 + 2 =", "completion": " 4"}
{"messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}, {"role": "assistant", "content": "é"}]}
{"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]}
END
    jq -s . "$1/documents.jsonl" >"$1/documents.json"
}

# add_seeds NAME FOLDER CORPUS
add_seeds() {
    cp "$2/$1" "$3/seed"
    case $1 in
    picture.*) cp tests/data/pictures/*."${1#picture.}" "$3/" ;;
    published/tokenizer.json)
        for kind in llama3 odd-tokens odd-splits; do shrink_tokenizer $kind >"$3/$kind"; done
        ;;
    published/config.json)
        for family in gpt2 qwen2; do widen_config $family >"$3/$family"; done
        ;;
    documents.jsonl) split -l 1 "$2/$1" "$3/line-" ;;
    esac
}

make_files() {
    make_language_files "$1"
    cp -R $example "$1/run"
    cp $example/"$checkpoint"/weights.safetensors "$1/"
    head -c "$((8 + $(od -An -N8 -tu8 "$1/weights.safetensors")))" "$1/weights.safetensors" | tail -c +9 |
        jq '{weight_map: del(.__metadata__) | map_values("weights.safetensors")}' >"$1/model.safetensors.index.json"
    cp models/resnet18.yaml "$1/model.yaml"
    ln -s "$PWD/tests/torch/files" "$1/exported"
    cp tests/torch/files/lenet.pt2 "$1/model.pt2"
    head -c 48 /dev/zero >"$1/graph.pt2"
    cp datasets/shapes.yaml "$1/dataset.yaml"
    printf 'Title\nid;a;kind;y\n1;1,5;"x;y";0\n2;;b;1\n3;2.000,5;b;0\n4;7;NA;1\n' >"$1/table.csv"
    seq -f '%g;2,25;b;1' 5 120 >>"$1/table.csv" # past the rows that are never read ahead
    printf 'date  kind  y\n3/1/2026  "a b"  −1.5\n1/1/2026  "c"d  (2)\n' >"$1/series.data"
    seq -f '%g/2/2026	b  2.25' 1 9 >>"$1/series.data"
    printf '\0\0\10\3\0\0\0\2\0\0\0\2\0\0\0\2abcdefgh' >"$1/a-images-idx3-ubyte"
    printf '\0\0\10\1\0\0\0\2\0\1' >"$1/a-labels-idx1-ubyte"
    touch "$1"/picture.{jpg,png,webp,bmp}
    head -c 3073 /dev/zero >"$1/batch.bin"
    printf '\223NUMPY\1\0\166\0%-117s\nabcdefghijklmnop' "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 2), }" >"$1/x.npy"
    printf '\223NUMPY\1\0\166\0%-117s\n\0\1' "{'descr': '|u1', 'fortran_order': False, 'shape': (2,), }" >"$1/y.npy"
    printf '{"command":"set","key":"lr","value":"3e-4"}\n{"command":"stop"}\n' >"$1/commands"
}

failed=0
for name in ${FUZZ_ONLY:-model.yaml model.pt2 graph.pt2 dataset.yaml table.csv series.data a-images-idx3-ubyte batch.bin x.npy y.npy \
    picture.jpg picture.png picture.webp picture.bmp \
    published/tokenizer.json published/tokenizer_config.json published/config.json prompt book.txt documents.jsonl documents.json \
    weights.safetensors model.safetensors.index.json run/run.json run/events.jsonl run/$checkpoint/state.json commands}; do
    folder=$(mktemp -d -p /dev/shm)
    corpus=$work/corpus/$(basename "$name")
    mkdir -p "$corpus"
    make_files "$folder"
    add_seeds "$name" "$folder" "$corpus"
    longest=16384
    [[ $name != model.pt2 ]] || longest=32768
    [[ $name != prompt ]] || longest=512
    [[ $name != graph.pt2 ]] || longest=64
    if NNTUI_FUZZ=$name NNTUI_FUZZ_FOLDER=$folder OMP_THREAD_LIMIT=1 "$fuzzer" "$corpus" -max_len=$longest \
        -max_total_time="$seconds" -timeout=20 -artifact_prefix="$work/" >"$work/log" 2>&1; then
        echo "$name: $(tail -n 1 "$work/log")"
    else
        echo "$name: FAILED"
        grep -E -m 12 'runtime error|ERROR|^ +#[0-6] |Test unit' "$work/log"
        failed=1
    fi
    rm -rf "$folder"
done
exit $failed

#!/bin/bash
# What nntui says of a .pt2 file that it cannot train, and the files that it trains all the same.
# shellcheck source=tests/support/harness.sh
source tests/support/harness.sh

FILES=$PWD/tests/torch/files
GOOD=$FILES/bn_mlp.pt2
DATA=$FILES/bn_mlp.npz

# forge LINE...: Python, with all of forge.py. `good` holds a real model's entries, `graph` its graph,
# and `first` what it says of its first weight.
forge() {
    printf '%s\n' 'from forge import *' "good = read_zip('$GOOD')" \
        'graph = good[MODEL]["graph_module"]["graph"]' \
        'first = next(iter(good[WEIGHTS]["config"].values()))' "$@" |
        PYTHONPATH=$REPOSITORY/tests/torch python3 -B -
}

# spoil LINE...: changes that model, and writes it as bad.pt2.
spoil() {
    forge "$@" 'write_zip("bad.pt2", good)'
}

# refused MODEL TEXT...: before the data is looked for.
refused() {
    expect_status 2 train "$1" absent.npz
    expect_text err "$1" "${@:2}"
}

# train MODEL DATA RUN
train() {
    expect_status 0 train "$1" "$2" --run-dir "$3" --device cpu --mode deterministic --threads 1 \
        --epochs 1 --val-split 0 --save-weights "$3.safetensors"
}

# ---- Models that cannot be run ----

test_unsupported_ops_are_listed_at_once() {
    forge 'net = Program(4)' \
        'x = net.call("sort", "ranker", "net.Ranker", 12, input="x")' \
        'x = net.call("relu", input=x)' \
        'x = net.call("fft_fft", "blocks.0.mixer", "net.Fourier", 34, input=x)' \
        'x = net.call("fft_fft", "blocks.1.mixer", "net.Fourier", 34, input=x)' \
        'net.save("net.pt2", net.linear(net.call("lgamma", line=56, input=x), 4))'
    refused net.pt2 "cannot run sort, fft_fft, lgamma" \
        "sort is not supported: in ranker (Ranker), at net.py:12: x = sort(x)" \
        "fft_fft is not supported: in blocks.0.mixer (Fourier), and 1 more, at net.py:34" \
        "lgamma is not supported: in the model (Net), at net.py:56"
    expect_equal "$(wc -l <err)" 4
}

test_a_model_that_mixes_samples() {
    forge 'net = Program(4)' 'mean = net.call("mean", line=7, input="x", dim=[0])' \
        'net.save("centred.pt2", net.linear(net.call("sub", input="x", other=mean), 4))' \
        'net = Program(4)' 'pairs = net.call("matmul", line=8, input="x", other=net.call("t", input="x"))' \
        'net.save("pairs.pt2", net.linear(net.call("matmul", input=pairs, other="x"), 4))'
    refused centred.pt2 "mean works across the samples of a batch" net.py:7
    refused pairs.pt2 "matmul sets samples against each other" net.py:8
}

test_a_model_that_writes_to_a_buffer() {
    forge 'net = Program(4)' 'net.call("add_", line=9, input=net.store("seen", [4], kind="buffer"), other=1)' \
        'net.save("net.pt2", net.linear("x", 4))'
    refused net.pt2 "add changes a parameter or a buffer" net.py:9
}

test_a_model_that_computes_nothing() {
    forge 'net = Program(4)' 'net.linear("x", 4)' 'net.save("net.pt2", "x")'
    refused net.pt2 "computes nothing"
}

test_a_decomposed_model() {
    spoil 'good[MODEL]["verifiers"] = ["ATEN"]' 'graph["nodes"][0]["target"] = "torch.ops.aten.made_up.default"'
    refused bad.pt2 "saved after run_decompositions()"
    spoil 'good[MODEL]["graph_module"]["signature"]["output_specs"].insert(0, {"buffer_mutation": {}})'
    refused bad.pt2 "saved after run_decompositions()"
}

test_a_wrong_shape_for_the_data() {
    forge 'net = Program(4)' 'net.save("net.pt2", net.linear("x", 4))' \
        'write_npz("five.npz", x=[[0.5] * 5] * 4, y=[0, 1, 0, 1])'
    expect_refusal "input 'x' takes samples of [4], but five.npz has [5]" train net.pt2 five.npz
}

# ---- Files that are something else ----

test_other_kinds_of_file_get_the_two_lines() {
    forge 'write_zip("checkpoint.pt", {"data.pkl": b"\x80\2}.", "data/0": b"1234", "version": "3"})' \
        'write_zip("script.pt", {"data.pkl": b"\x80\2}.", "constants.pkl": b"\x80\2).", "code/__torch__.py": ""})'
    printf '\200\2\212\12l\374\234F\371 j\250P\31.' >legacy.pth
    printf '\10\16:\3\22\1gB\2\20\35' >model.onnx
    cp "$FILES/bn_mlp.safetensors" model.safetensors
    : >empty.pt2
    local entry
    for entry in "checkpoint.pt:a pickled checkpoint" "script.pt:a TorchScript file" "legacy.pth:a pickle" \
        "model.onnx:an ONNX file" "model.safetensors:a file of weights" "empty.pt2:an empty file"; do
        refused "${entry%:*}" "this is ${entry#*:}" "program = torch.export.export(model.train(), " \
            'torch.export.save(program, "model.pt2")'
    done
}

test_other_versions() {
    forge 'write_zip("2.8.pt2", {MODEL: good[MODEL], "data/weights/model.pt": b"PK"})' \
        'write_zip("2.5.pt2", {"serialized_exported_program.json": good[MODEL], "version": "7.3"}, folder="")'
    refused 2.8.pt2 "export it again with 2.9 or later"
    refused 2.5.pt2 "export it again with 2.9 or later"
    spoil 'good[MODEL].update(schema_version={"major": 9, "minor": 1}, torch_version="3.0.0")'
    refused bad.pt2 "its schema is version 9.1, from PyTorch 3.0.0, and this nntui reads only version 8"
}

test_a_zip_around_the_file() {
    forge "write_zip('wrapped.pt2', {'model.pt2': open('$GOOD', 'rb').read(), '__MACOSX/._model.pt2': ''}, folder='')"
    refused wrapped.pt2 "a zip with the model's file inside it"
}

# ---- Damage ----

test_a_truncated_archive() {
    local size length
    size=$(wc -c <"$GOOD")
    for length in 4 100 $((size / 2)) $((size - 30)); do
        head -c "$length" "$GOOD" >cut.pt2
        refused cut.pt2 "damaged or cut short"
    done
}

test_a_changed_byte_fails_the_checksum() {
    forge 'write_zip("plain.pt2", good)' 'whole = open("plain.pt2", "rb").read()' \
        'open("graph.pt2", "wb").write(whole.replace(b"aten.linear", b"aten.lineaR"))' \
        'weight = good["data/weights/" + first["path_name"]]' \
        'open("weights.pt2", "wb").write(whole.replace(weight, bytes(len(weight))))'
    refused graph.pt2 "damaged or cut short"
    expect_status 2 train weights.pt2 "$DATA"
    expect_text err "weights.pt2: the archive is damaged"
}

test_a_document_that_is_not_json() {
    spoil 'good[MODEL] = json.dumps(good[MODEL])[:-9]'
    refused bad.pt2 "its models/model.json is not JSON"
}

test_tensors_outside_their_entry() {
    local change
    for change in '["storage_offset"]["as_int"] = 1' '["storage_offset"]["as_int"] = -1' \
        '["sizes"][0]["as_int"] += 1' '["sizes"][0]["as_int"] = 2**63 - 1' '["sizes"][0]["as_int"] = -4' \
        '["strides"][0]["as_int"] = -1' '["strides"][0]["as_int"] = 2**62' '["dtype"] = 8'; do
        spoil "first['tensor_meta']$change"
        refused bad.pt2 "has sizes that its bytes do not hold"
    done
    spoil 'first["tensor_meta"]["device"]["type"] = "meta"'
    refused bad.pt2 "has no values, since the model was on the meta device"
}

test_a_path_names_nothing_outside_the_archive() {
    head -c 100000 /dev/zero >outside
    local path
    for path in "$PWD/outside" outside ../../outside ../../../outside; do
        spoil "first['path_name'] = '$path'"
        refused bad.pt2 "is missing from the archive"
    done
}

test_two_entries_of_one_name() {
    spoil
    forge 'with zipfile.ZipFile("bad.pt2", "a") as file: file.writestr("other/" + MODEL, "{}")'
    refused bad.pt2 "two entries called 'models/model.json'"
}

test_control_characters_reach_no_terminal() {
    forge 'net = Program(4)' 'x = net.call("relu", "a\033[2J", "net.\033[2J", input="x")' \
        'net.save("names.pt2", net.linear(x, 4))' \
        'net.save("op.pt2", net.call("\033[2J", "b\033[2J", input="\033[2J"))' \
        'net.save("weight.pt2", net.call("mul", input=x, other=net.store("w\033[2J", [4])))' \
        'write_npz("data.npz", x=[[0.5] * 4] * 4, y=[0, 1, 0, 1])'
    expect_status 0 show names.pt2 data.npz
    expect_text out "a?[2J"
    cat out err >all
    refused op.pt2 "cannot run ?[2J"
    cat err >>all
    refused weight.pt2 "tensor 'w?[2J' has a control character in its name"
    cat err >>all
    expect_equal "$(tr -cd '\033' <all | wc -c)" 0
}

# ---- Limits ----

test_archives_past_the_limits() {
    forge 'write_zip("bomb.pt2", {**good, "padding": bytes(1 << 24)}, compression=zipfile.ZIP_BZIP2)' \
        'good[MODEL] = "[" + "[]," * 3000000 + "0]"' 'write_zip("values.pt2", good)'
    refused bomb.pt2 "may unpack to at most 1,100 times its size"
    refused values.pt2 "more than the limit of 5,000,000 values"
    spoil 'first["tensor_meta"].update(sizes=integers([2048, 2048]), strides=integers([0, 0]))' \
        'for i in range(20): good[WEIGHTS]["config"][f"w{i}"] = {**first, "tensor_meta": {**first["tensor_meta"], "storage_offset": {"as_int": i}}}'
    refused bad.pt2 "far more elements than it has bytes"
}

test_graphs_past_the_limits() {
    forge 'net = Program(1)' 'net.save("wide.pt2", net.call("expand", input="x", size=[2**40, 2**40, -1, -1]))' \
        'net = Program(1)' 'net.save("range.pt2", net.call("arange", end=2**40))' \
        'net = Program(1)' 'x = "x"' 'for _ in range(7): x = net.call("unsqueeze", input=x, dim=1)' \
        'net.save("rank.pt2", x)' \
        'net = Program(1)' 'x = "x"' 'for _ in range(70): x = net.call("alias", input=x)' 'net.save("views.pt2", x)' \
        'net = Program(4096)' 'for _ in range(1000): x = net.call("unbind", input="x", dim=1)' \
        'net.save("results.pt2", x)'
    refused wide.pt2 "gives more than 2,000,000,000 values"
    refused range.pt2 "the limits are 1 and 16,777,216"
    refused rank.pt2 "gives more than 8 axes"
    refused views.pt2 "past the limit of 64 views"
    refused results.pt2 "past the limits of 100,000 calls, 200,000 tensors and 50,000 ops"
}

# ---- As users keep it ----

test_the_same_model_under_other_names_and_in_other_zips() {
    cp "$GOOD" model.pt
    cp "$GOOD" MODEL.PT2
    forge 'write_zip("deflated.pt2", good, compression=zipfile.ZIP_DEFLATED)' \
        'write_zip("foreign.pt2", good, folder="模型/")' \
        'inside = {"model/" + name: content for name, content in good.items()}' \
        'forks = {"__MACOSX/model/._" + name: "fork" for name in good}' \
        'folders = dict.fromkeys(["model/", "model/data/", "__MACOSX/", "model/.DS_Store"], "")' \
        'write_zip("mac.pt2", {**folders, **inside, **forks}, folder="", compression=zipfile.ZIP_DEFLATED)' \
        'on_cpu, on_gpu = json.dumps({"type": "cpu", "index": None}), json.dumps({"type": "cuda", "index": 0})' \
        'assert on_cpu in json.dumps(good[WEIGHTS])' \
        'write_zip("gpu.pt2", {**good, **{name: json.dumps(good[name]).replace(on_cpu, on_gpu) for name in (MODEL, WEIGHTS)}})'
    train "$GOOD" "$DATA" original
    local model
    for model in model.pt MODEL.PT2 deflated.pt2 foreign.pt2 mac.pt2 gpu.pt2; do
        LC_ALL=C train "$model" "$DATA" "run-$model"
        cmp original.safetensors "run-$model.safetensors"
    done
}

test_a_view_that_is_changed_in_place() {
    forge 'net = Program(4)' 'x = net.call("unsqueeze_", input=net.call("relu", input="x"), dim=1)' \
        'net.save("net.pt2", net.linear(net.call("squeeze_", input=x, dim=1), 4))' \
        'write_npz("data.npz", x=[[0.5] * 4] * 4, y=[0, 1, 0, 1])'
    train net.pt2 data.npz run
}

# ---- Ids ----

# expect_id_refused ROW TEXT...: net.pt2 trains on small ids. With ROW as sample 2, train, eval and
# predict all refuse.
expect_id_refused() {
    forge 'rows, y = [[0, 1], [4, 3], [2, 2], [1, 0]], [0, 1, 0, 1]' 'write_npz("good.npz", x=rows, y=y)' \
        "rows[2] = $1" 'write_npz("bad.npz", x=rows, y=y)'
    rm -rf run
    train net.pt2 good.npz run
    local command
    for command in "train net.pt2" "eval run" "predict run"; do
        # shellcheck disable=SC2086 # two words
        expect_status 2 $command bad.npz
        expect_text err "${@:2}"
    done
}

test_an_id_beyond_the_table() {
    forge 'net = Program(2, INT64)' 'net.save("net.pt2", net.linear(net.embed("words", 5, "x"), 4))'
    expect_id_refused '[1, 5]' "the id 5 in row 2" "layer 'words' (Embedding) has 5 rows"
    expect_id_refused '[-1, 0]' "the id -1 in row 2"
}

test_each_column_has_its_own_table() {
    forge 'net = Program(2, INT64)' \
        'ids = [net.call("slice", input="x", dim=1, start=i, end=i + 1) for i in (0, 1)]' \
        'both = [net.embed("users", 5, ids[0]), net.embed("items", 9, ids[1])]' \
        'net.save("net.pt2", net.linear(net.call("cat", tensors=both, dim=1), 4))' \
        'write_npz("wide.npz", x=[[4, 8], [0, 0]], y=[0, 1])'
    train net.pt2 wide.npz wide
    expect_id_refused '[5, 0]' "sample 2 (counting from 0) of bad.npz leads to the id 5" "'users' (Embedding) has 5 rows"
    expect_id_refused '[0, 9]' "sample 2 " "the id 9" "'items' (Embedding) has 9 rows"
    expect_id_refused '[0, -1]' "sample 2 " "the id -1" "'items'"
}

test_ids_with_offsets() {
    local kind
    for kind in buffer parameter; do
        forge 'net = Program(2, INT64)' \
            "ids = net.call('add', input='x', other=net.store('offsets', [2], [0, 5], '$kind'))" \
            'net.save("net.pt2", net.linear(net.embed("fields", 9, ids), 4))'
        expect_id_refused '[8, 4]' "sample 2 " "the id 9" "'fields' (Embedding) has 9 rows"
    done
}

test_indexing_counts_from_the_end_but_not_past_it() {
    forge 'net = Program(2, INT64)' 'found = net.call("index", "table", input=net.store("rows", [5, 2]), indices=["x"])' \
        'net.save("net.pt2", net.linear(net.call("flatten", input=found, start_dim=1), 4))' \
        'write_npz("back.npz", x=[[-1, -5], [-2, 0]], y=[0, 1])' 'write_npz("forth.npz", x=[[4, 0], [3, 0]], y=[0, 1])'
    train net.pt2 back.npz back
    train net.pt2 forth.npz forth
    cmp back.safetensors forth.safetensors
    expect_id_refused '[0, 5]' "sample 2 " "the id 5" "layer 'table" "has 5 rows"
    expect_id_refused '[-6, 0]' "sample 2 " "the id -6"
}

test_the_last_sample_of_either_part_is_checked() {
    forge 'net = Program(64, INT64)' 'ids = net.call("add", input="x", other=1)' \
        'net.save("net.pt2", net.linear(net.embed("words", 5, ids), 128))' \
        'fine, y = [[3] * 64] * 5000, [0, 1] * 2500' 'spoilt = fine[1:] + [[3] * 63 + [4]]' \
        'write_npz("train.npz", x=spoilt, y=y)' \
        'write_npz("test.npz", x_train=fine, y_train=y, x_test=spoilt, y_test=y)'
    expect_refusal "sample 4999 (counting from 0) of train.npz leads to the id 5" train net.pt2 train.npz
    expect_refusal "held-out sample 4999 " train net.pt2 test.npz
}

run_tests

# shellcheck shell=bash disable=SC2034,SC2154 # the files of gpu-check.sh share their variables
# What the checks train: the built-in models, and some of their own on generated data.

# On both sides of each width at which an LSTM changes its method.
LSTM_WIDTHS=(64 65 128 129 512)

builtin_models() {
    "$nntui" list --json | sed -n 's/.*"event":"model","name":"\([^"]*\)".*/\1/p'
}

# Sets the array $subject to a model and, where its own dataset would be a download, generated
# samples of the same shape. A language model gets text, and a tokenizer that is no download.
choose_subject() {
    subject=("$1")
    case $(sed -n "s/^$(printf %s "$1" | tr -c 'a-z0-9-' .) //p" "$work/datasets") in
    mnist | fashion-mnist) subject+=("$work/grey.yaml") ;;
    cifar10) subject+=(shapes) ;;
    esac
    case $1 in
    tiny-gpt) subject+=("$work/numbers.txt") ;;
    gpt2) subject+=("$work/numbers.txt" --tokenizer bytes --context 128 --batch-size 2) ;;
    esac
}

write_subjects() {
    local width
    "$nntui" list --json |
        sed -n 's/.*"event":"model","name":"\([^"]*\)".*"dataset":"\([^"]*\)".*/\1 \2/p' >"$work/datasets"
    echo '{generator: shapes, shape: [1, 28, 28], samples: 4096, held_out: 0}' >"$work/grey.yaml"
    printf '%d\n' {1..20000} >"$work/numbers.txt"

    # Uses cuDNN, cuBLAS and most of our own kernels. An epoch ends with a short batch.
    echo '{generator: shapes, shape: [3, 8, 8], samples: 30, held_out: 8}' >"$work/images.yaml"
    cat >"$work/cnn.yaml" <<YAML
layers:
  - {type: conv, channels: 8, kernel: 3, padding: 1}
  - batchnorm
  - relu
  - {type: maxpool, kernel: 2}
  - {type: conv, channels: 8, kernel: 3}
  - tanh
  - flatten
  - {type: dropout, rate: 0.2}
  - {type: linear, units: auto}
train: {dataset: images.yaml, optimizer: adam, lr: 1e-3, batch_size: 8}
YAML

    # The same for several ranks, each of which would give a batchnorm other statistics.
    sed '/batchnorm/d' "$work/cnn.yaml" >"$work/shared-cnn.yaml"

    # Layer N has the Nth width. Batch, length and features all differ, so that no axis can stand
    # in for another.
    echo '{generator: sequences, shape: [5, 10], samples: 12, held_out: 0}' >"$work/series.yaml"
    {
        echo "layers:"
        for width in "${LSTM_WIDTHS[@]}"; do
            echo "  - {type: lstm, hidden: $width, output: sequence}"
        done
        echo "  - {type: linear, units: auto}"
        echo "train: {dataset: series.yaml, loss: mse, batch_size: 3}"
    } >"$work/lstms.yaml"
}

# write_glutton BYTES: a model with few weights, whose activations for one batch of all its
# GLUTTON_SAMPLES take over twice that many bytes. Each is just within the limit on one tensor.
GLUTTON_SAMPLES=1900000
write_glutton() {
    local width=1024 layer
    echo "{generator: quadratic, shape: [2], samples: $GLUTTON_SAMPLES, held_out: 0}" >"$work/many.yaml"
    {
        echo "layers:"
        for ((layer = 0; layer <= 2 * $1 / (4 * width * GLUTTON_SAMPLES); layer++)); do
            printf '  - %s\n' "{type: linear, units: $width}" tanh "{type: linear, units: 2}"
        done
        echo "  - {type: linear, units: auto}"
        echo "train: {dataset: many.yaml, loss: mse, optimizer: sgd, lr: 1e-4, batch_size: 2}"
    } >"$work/glutton.yaml"
}

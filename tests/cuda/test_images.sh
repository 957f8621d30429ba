#!/bin/bash
# Resized crops, cutout and frozen statistics on the stand-in device must give the CPU's numbers.
# shellcheck source=tests/support/harness.sh
. tests/support/harness.sh
# shellcheck source=tests/cuda/standin.sh
. tests/cuda/standin.sh

test_the_device_trains_as_the_cpu_does() {
    echo '{generator: masks, shape: [3, 8, 10], samples: 10, held_out: 4}' >data.yaml
    cat >model.yaml <<'YAML'
layers:
  - {type: conv, channels: 4, kernel: 3, padding: 1}
  - {type: batchnorm, name: kept}
  - tanh
  - {type: conv, channels: auto, kernel: 1}
train: {dataset: data.yaml, batch_size: 4, epochs: 2, optimizer: sgd, lr: 0.1, precision: fp32,
        flip: true, resized_crop: 0.3, cutout: 3, freeze: kept, freeze_statistics: true}
YAML
    expect_status 0 train model.yaml --json --device cpu
    mv out cpu.json
    local data_path
    for data_path in resident stream; do
        expect_status 0 train model.yaml --json --device cuda --data-path $data_path
        expect_json out '.[0].device != "cpu"'
        cat cpu.json >>out
        expect_json out 'map(select(.event == "epoch") | .loss, .val_loss) |
            length == 8 and ([.[:4], .[4:]] | transpose | all(.[0] - .[1] | fabs < 1e-5))'
    done
}

run_tests

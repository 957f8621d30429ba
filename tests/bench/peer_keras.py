"""Times Keras's `fit` on TensorFlow, several steps to a call. --compiled adds XLA."""

import sys
from typing import Any

import keras
import tensorflow as tf
from keras import layers
from peer import Task
from workloads import Layer

STEPS_PER_CALL = 10
LSTM_GATES = 4


def apply_layer(layer: Layer, x: Any) -> Any:
    match layer:
        case ("linear", units):
            return layers.Dense(units)(x)
        case ("conv", channels, kernel, stride, bias):
            return layers.Conv2D(channels, kernel, stride, "same", use_bias=bias)(x)
        case ("batchnorm", momentum):
            return layers.BatchNormalization(momentum=1 - momentum, epsilon=1e-5)(x)
        case ("lstm", hidden, levels):
            for _ in range(levels):
                x = layers.LSTM(hidden, return_sequences=True)(x)
            return x
        case ("residual", body, shortcut):
            return layers.Add()([apply(body, x), apply(shortcut, x)])
        case ("maxpool", kernel, stride, padding):
            return layers.MaxPooling2D(kernel, stride, "same" if padding else "valid")(x)
        case ("global_avgpool",):
            return layers.GlobalAveragePooling2D()(x)
        case ("dropout", rate):
            return layers.Dropout(rate)(x)
        case ("flatten",):
            return layers.Flatten()(x)
    return layers.Activation(layer[0])(x)


def apply(stack: list[Layer], x: Any) -> Any:
    for layer in stack:
        x = apply_layer(layer, x)
    return x


def count_parameters(model: Any) -> int:
    """As PyTorch counts them: its LSTM has a second bias."""
    lstms = [layer for layer in model.layers if isinstance(layer, layers.LSTM)]
    trainable = sum(int(tf.size(weight)) for weight in model.trainable_weights)
    return trainable + sum(LSTM_GATES * lstm.units for lstm in lstms)


def configure(task: Task) -> None:
    gpus = tf.config.list_physical_devices("GPU")
    if task.on_gpu and not gpus:
        sys.exit("this TensorFlow sees no GPU")
    index = int(task.options.device.partition(":")[2] or 0)
    tf.config.set_visible_devices([gpus[index]] if task.on_gpu else [], "GPU")
    tf.config.threading.set_intra_op_parallelism_threads(task.options.threads)
    tf.config.experimental.enable_tensor_float_32_execution(task.options.precision != "fp32")
    if task.options.precision == "bf16":
        keras.mixed_precision.set_global_policy("mixed_bfloat16")
    elif task.options.precision == "fp16":
        keras.mixed_precision.set_global_policy("mixed_float16")


def build(task: Task) -> Any:
    workload = task.workload
    inputs = keras.Input(workload.inputs, workload.batch)
    model = keras.Model(inputs, apply(workload.layers, inputs))
    optimizers = {
        "adam": keras.optimizers.Adam(workload.rate),
        "sgd": keras.optimizers.SGD(workload.rate, momentum=0.9),
        "rmsprop": keras.optimizers.RMSprop(workload.rate, rho=0.99),
    }
    losses = {
        "cross_entropy": keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        "bce": keras.losses.BinaryCrossentropy(from_logits=True),
        "mse": keras.losses.MeanSquaredError(),
    }
    model.compile(
        optimizers[workload.optimizer],
        losses[workload.loss],
        jit_compile=task.options.compiled,
        steps_per_execution=min(task.steps, STEPS_PER_CALL),
    )
    return model


def main() -> None:
    task = Task()
    configure(task)
    model = build(task)

    def end_round(_epoch: int, _logs: Any) -> None:
        model.stop_training = task.end_round()

    model.fit(
        task.inputs,
        task.targets,
        task.workload.batch,
        epochs=sys.maxsize,
        verbose=0,
        callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=end_round)],
    )
    gpu_bytes = tf.config.experimental.get_memory_info("GPU:0")["peak"] if task.on_gpu else 0
    task.report(count_parameters(model), gpu_bytes)


if __name__ == "__main__":
    main()

/* Whole models, which test the compiler and whole steps. Sizes are odd on purpose, and most epochs
 * end on a short batch. The large cases avoid ReLU and maxpool, since among so many values one
 * would lie too near a kink. */
#include "diagnose/selftest.h"

#include "graph/cases.h"

#define CLASSES(count) VECTOR(1), .classes = (count)

#define LINEAR(units) "{type: linear, units: " #units "}, "
#define CONV(channels, kernel, stride, padding)                                                    \
    "{type: conv, channels: " #channels ", kernel: " #kernel ", stride: " #stride                  \
    ", padding: " #padding "}, "
#define BARE_CONV(channels, kernel, stride, padding)                                               \
    "{type: conv, bias: false, channels: " #channels ", kernel: " #kernel ", stride: " #stride     \
    ", padding: " #padding "}, "
#define POOL(kind, kernel, stride, padding)                                                        \
    "{type: " #kind "pool, kernel: " #kernel ", stride: " #stride ", padding: " #padding "}, "
#define DROPOUT(rate) "{type: dropout, rate: " #rate "}, "
#define LSTM(hidden, layers, output)                                                               \
    "{type: lstm, hidden: " #hidden ", layers: " #layers ", output: " #output "}, "
#define HEAD LINEAR(auto)
#define MEMBERS(count)                                                                             \
    "{type: linear, units: auto, groups: " #count "}, {type: members, count: " #count "}"

/* clang-format off */
#define LSTM_OF(units) \
    {"lstm of " #units, LINEAR(5) LSTM(units, 1, sequence) HEAD, \
     "loss: mse, optimizer: sgd, lr: 0.1, batch_size: 3", \
     {SEQUENCE(4, 3), SEQUENCE(4, 2), .classes = 0}, .samples = 3}

const SelftestCase selftest_cases[] = {
    {"linear, batch 1", HEAD,
     "loss: mse, optimizer: sgd, lr: 0.05, batch_size: 1",
     {VECTOR(7), VECTOR(3), .classes = 0}, .samples = 2},
    {"activations",
     LINEAR(37) "relu, " LINEAR(17) "tanh, " LINEAR(65) "sigmoid, " LINEAR(9) "gelu, " HEAD,
     "loss: cross_entropy, optimizer: adam, lr: 0.01, batch_size: 13",
     {VECTOR(5), CLASSES(19)}, .samples = 29},
    {"maps, means and noise",
     "{type: linear, name: a, units: 7}, {type: mean, name: b, axis: 1}, {type: noise, name: c}, "
     "{type: parameter, name: d, shape: [5, 1], std: 1}, "
     "{type: multiply, name: e, from: [a, b, d]}, {type: subtract, from: [e, c]}, "
     "{type: slice, axis: 1, index: 2}, " HEAD,
     "loss: mse, optimizer: sgd, lr: 0.1, batch_size: 5",
     {SEQUENCE(5, 3), VECTOR(2), .classes = 0}, .samples = 7},
    {"many rows", LINEAR(37) "tanh, " DROPOUT(0.2) LINEAR(50) "gelu, " HEAD,
     "loss: bce, optimizer: adam, lr: 0.01, weight_decay: 0.1, batch_size: 701",
     {VECTOR(8), CLASSES(2)}, .samples = 730},
    {"wide linear", LINEAR(401) "tanh, " HEAD,
     "loss: cross_entropy, optimizer: sgd, lr: 0.1, clip_norm: 0.1, batch_size: 19",
     {VECTOR(389), CLASSES(101)}, .samples = 22},
    {"dropout, mae", DROPOUT(0.3) LINEAR(21) "relu, " DROPOUT(0.5) HEAD,
     "loss: mae, optimizer: rmsprop, lr: 0.01, momentum: 0.5, dropout_scale: 0.7, batch_size: 11",
     {VECTOR(13), VECTOR(3), .classes = 0}, .samples = 25},
    {"class weights", LINEAR(11) "tanh, " HEAD,
     "loss: cross_entropy, optimizer: adamw, lr: 0.02, weight_decay: 0.3, batch_size: 17, "
     "class_weights: [0.5, 3, 1, 0.25, 2]",
     {VECTOR(6), CLASSES(5)}, .samples = 23},
    {"members, smooth L1", LINEAR(33) "tanh, " MEMBERS(3),
     "loss: smooth_l1, optimizer: sgd, lr: 0.1, batch_size: 11",
     {VECTOR(6), VECTOR(2), .classes = 0}, .samples = 15},
    {"members, smoothed labels", LINEAR(10) "tanh, " MEMBERS(2),
     "loss: cross_entropy, optimizer: sgd, lr: 0.1, batch_size: 5, label_smoothing: 0.2, "
     "class_weights: [0.5, 3, 1]",
     {SEQUENCE(3, 4), SEQUENCE(3, 1), .classes = 3, .ignores = true}, .samples = 7},
    {"weighted bce", LINEAR(9) "sigmoid, " LINEAR(1),
     "loss: bce, optimizer: sgd, lr: 0.1, class_weights: [0.4, 2.5], batch_size: 19",
     {VECTOR(4), CLASSES(2)}, .samples = 22},
    {"one-hot mse", HEAD,
     "loss: mse, optimizer: sgd, lr: 0.1, class_weights: balanced, batch_size: 9",
     {VECTOR(4), CLASSES(3)}, .samples = 14},
    {"multi-label bce", HEAD,
     "loss: bce, optimizer: rmsprop, lr: 0.01, weight_decay: 0.1, batch_size: 5",
     {VECTOR(3), VECTOR(18), .classes = 0}, .samples = 7},
    {"accumulation", LINEAR(10) "tanh, " HEAD,
     "loss: mse, optimizer: sgd, lr: 0.1, momentum: 0.9, weight_decay: 0.01, batch_size: 4, "
     "accumulate: 3, clip_norm: 0.2",
     {VECTOR(5), VECTOR(2), .classes = 0}, .samples = 19},
    {"beta2, epsilon, no decay", LINEAR(10) "layernorm, " HEAD,
     "loss: mse, optimizer: adamw, lr: 0.02, weight_decay: 0.3, beta2: 0.9, epsilon: 0.01, "
     "no_decay: vectors, batch_size: 4",
     {VECTOR(5), VECTOR(2), .classes = 0}, .samples = 11},
    /* Narrow matrices have no tiny singular value, whose rounding Muon would magnify 500 times. */
    {"muon", LINEAR(13) "tanh, " LINEAR(3) "tanh, " LINEAR(13) "tanh, " HEAD,
     "loss: mse, optimizer: muon, lr: 0.02, no_decay: vectors, clip_norm: 0.2, accumulate: 2, "
     "batch_size: 17",
     {VECTOR(3), VECTOR(7), .classes = 0}, .samples = 75},
    {"batchnorm 1-D",
     "batchnorm, " LINEAR(35) "tanh, {type: batchnorm, momentum: 0.3, eps: 0.01}, " LINEAR(7)
     "batchnorm, relu, " HEAD,
     "loss: mse, optimizer: adam, lr: 0.01, batch_size: 33",
     {VECTOR(9), VECTOR(3), .classes = 0}, .samples = 67},
    {"frozen layers",
     "{type: conv, name: a, channels: 5, kernel: 3}, tanh, " CONV(6, 1, 1, 0)
     "{type: batchnorm, name: b}, {type: conv, name: c, channels: 7, kernel: 2}, gelu, flatten, "
     HEAD,
     "loss: cross_entropy, optimizer: adamw, lr: 0.01, freeze: [a, b, c], batch_size: 5",
     {IMAGE(6, 7, 2), CLASSES(3)}, .samples = 8},
    {"strides, padding",
     CONV(7, 5, 2, 2) "tanh, " CONV(18, 2, 1, 1) "gelu, " BARE_CONV(5, 3, 3, 0) CONV(9, 1, 2, 1)
     "flatten, " HEAD,
     "loss: cross_entropy, optimizer: sgd, lr: 0.1, batch_size: 3",
     {IMAGE(17, 14, 3), CLASSES(4)}, .samples = 4, .planar = true},
    {"pooling",
     CONV(19, 3, 1, 1) POOL(max, 3, 2, 1) POOL(avg, 3, 1, 1) CONV(6, 1, 1, 0) "relu, "
     POOL(max, 2, 2, 0) POOL(avg, 2, 2, 1) "flatten, " HEAD,
     "loss: mse, optimizer: sgd, lr: 0.1, batch_size: 3",
     {IMAGE(13, 10, 2), VECTOR(2), .classes = 0}, .samples = 5},
    {"bytes, crop, flip",
     CONV(10, 3, 1, 1) "relu, " CONV(10, 3, 1, 1) POOL(max, 2, 2, 0) "relu, " DROPOUT(0.25)
     "flatten, " LINEAR(13) "relu, " DROPOUT(0.5) HEAD,
     "loss: cross_entropy, optimizer: sgd, lr: 0.05, momentum: 0.9, batch_size: 7",
     {IMAGE(8, 9, 3), CLASSES(10)}, .samples = 10, .bytes = true, .augmentation = {2, true, 0}},
    {"planar bytes", "flatten, " HEAD,
     "loss: cross_entropy, optimizer: adam, lr: 0.01, batch_size: 6",
     {IMAGE(5, 7, 3), CLASSES(3)}, .samples = 9, .bytes = true, .planar = true,
     .augmentation = {1, true, 0}},
    {"grey, batch 1", CONV(16, 3, 1, 1) "relu, " POOL(max, 2, 2, 0) "flatten, " HEAD,
     "loss: cross_entropy, optimizer: adam, lr: 0.001, batch_size: 1",
     {IMAGE(9, 9, 1), CLASSES(3)}, .samples = 2, .bytes = true},
    {"large maps",
     CONV(25, 3, 1, 1) "tanh, " CONV(27, 3, 1, 1) POOL(avg, 4, 4, 0) "flatten, " HEAD,
     "loss: cross_entropy, optimizer: sgd, lr: 0.01, batch_size: 7",
     {IMAGE(19, 15, 3), CLASSES(3)}, .samples = 7},
    {"many channels",
     CONV(130, 1, 1, 0) "tanh, " BARE_CONV(128, 3, 1, 1) "batchnorm, " CONV(33, 3, 1, 0)
     "global_avgpool, " HEAD,
     "loss: cross_entropy, optimizer: sgd, lr: 0.01, batch_size: 3",
     {IMAGE(4, 5, 16), CLASSES(3)}, .samples = 3},
    {"residual blocks",
     BARE_CONV(8, 7, 2, 3) "batchnorm, relu, " POOL(max, 3, 2, 1)
     "{type: residual, body: [" BARE_CONV(5, 1, 1, 0) "batchnorm, relu, " BARE_CONV(5, 3, 2, 1)
     "batchnorm, relu, " BARE_CONV(20, 1, 1, 0) "batchnorm], "
     "shortcut: [" BARE_CONV(20, 1, 2, 0) "batchnorm]}, relu, "
     "{type: residual, body: [" BARE_CONV(20, 3, 1, 1) "batchnorm]}, relu, global_avgpool, " HEAD,
     "loss: cross_entropy, optimizer: adam, lr: 0.001, batch_size: 5",
     {IMAGE(25, 22, 3), CLASSES(7)}, .samples = 9},
    {"nested branches",
     "{type: residual, body: [" LINEAR(6) "]}, "
     "{type: residual, body: [tanh, {type: residual, body: [" LINEAR(6) "gelu]}], "
     "shortcut: [sigmoid, " DROPOUT(0.3) "]}, " HEAD,
     "loss: mse, optimizer: sgd, lr: 0.05, batch_size: 5",
     {VECTOR(6), VECTOR(1), .classes = 0}, .samples = 7},
    {"gates and joins",
     "{type: linear, name: a, units: 7}, {type: gelu, name: gate}, "
     "{type: linear, name: b, units: 7, from: input}, {type: multiply, name: c, from: [gate, b]}, "
     "{type: multiply, name: square, from: [c, c]}, {type: add, name: d, from: [a, square, c]}, "
     "{type: concat, from: [input, d, a, gate, b, c, d, a, input, square]}, tanh, " HEAD,
     "loss: mse, optimizer: sgd, lr: 0.05, batch_size: 5",
     {VECTOR(5), VECTOR(2), .classes = 0}, .samples = 7},
    {"layernorm",
     "layernorm, " LINEAR(141) "{type: layernorm, name: a, eps: 0.01}, gelu, "
     "{type: layernorm, share: a}, " LINEAR(7) "{type: layernorm, bias: false}, " HEAD,
     "loss: mse, optimizer: sgd, lr: 0.05, batch_size: 5",
     {SEQUENCE(3, 5), SEQUENCE(3, 2), .classes = 0}, .samples = 7},
    {"attention",
     "{type: linear, name: a, units: 6}, {type: attention, name: b, heads: 2, causal: true}, "
     "{type: matmul, from: [b, a], transpose: second}, softmax, rmsnorm, " HEAD,
     "loss: mse, optimizer: sgd, lr: 0.1, batch_size: 3",
     {SEQUENCE(5, 3), SEQUENCE(5, 2), .classes = 0}, .samples = 4},
    {"resampling",
     "{type: conv_transpose, channels: 6, kernel: 3, stride: 2}, {type: groupnorm, groups: 2}, "
     "{type: conv, channels: 6, kernel: 3, groups: 3}, {type: upsample, scale: 1.5, mode: bilinear}, "
     "{type: adaptive_avgpool, size: 3}, {type: adaptive_maxpool, size: 2}, flatten, " HEAD,
     "loss: cross_entropy, optimizer: sgd, lr: 0.1, batch_size: 3",
     {IMAGE(3, 4, 2), CLASSES(3)}, .samples = 4},
    {"shared convolutions",
     "{type: conv, name: a, channels: 3, kernel: 3, padding: 1}, {type: batchnorm, name: n}, tanh, "
     "{type: conv, name: b, share: a, channels: 3, kernel: 3, stride: 2, padding: 1}, "
     "{type: batchnorm, share: n}, {type: conv, name: c, share: a, channels: 3, kernel: 3, "
     "padding: 1}, {type: concat, from: [b, c]}, flatten, " HEAD,
     "loss: cross_entropy, optimizer: adam, lr: 0.01, clip_norm: 0.1, batch_size: 5",
     {IMAGE(6, 5, 3), CLASSES(3)}, .samples = 8},
    {"shared lstms",
     "{type: lstm, name: a, hidden: 5}, {type: lstm, share: a, hidden: 5}, " LINEAR(65)
     "{type: lstm, name: b, hidden: 65}, {type: lstm, share: b, hidden: 65, output: last}, " HEAD,
     "loss: mse, optimizer: sgd, lr: 0.1, batch_size: 3",
     {SEQUENCE(3, 5), VECTOR(2), .classes = 0}, .samples = 3},
    {"tied embedding",
     "{type: embedding, name: table, units: 9}, " LINEAR(9) "tanh, "
     "{type: linear, units: auto, share: table}",
     "loss: cross_entropy, optimizer: adamw, lr: 0.01, batch_size: 11",
     {VECTOR(5), SEQUENCE(5, 1), .classes = 301, .ids = 301}, .samples = 14},
    {"output in chunks",
     "{type: embedding, name: table, units: 5}, {type: linear, units: auto, share: table}",
     "loss: cross_entropy, optimizer: sgd, lr: 0.1, batch_size: 3",
     {VECTOR(3), SEQUENCE(3, 1), .classes = 1001, .ids = 1001, .ignores = true}, .samples = 4},
    {"language model",
     "{type: embedding, name: table, units: 12}, {type: positions, name: placed, length: 9}, "
     "{type: rotary, name: turned, heads: 2}, "
     "{type: dot_product_attention, name: gate, heads: 2, causal: true, "
     "from: [turned, turned, placed]}, "
     "{type: swiglu, from: [gate, placed]}, rmsnorm, {type: linear, units: auto, share: table}",
     "loss: cross_entropy, optimizer: sgd, lr: 0.1, batch_size: 3",
     {VECTOR(7), SEQUENCE(7, 1), .classes = 11, .ids = 11}, .samples = 4},
    {"frozen embedding",
     "{type: embedding, name: table, units: 6}, " LINEAR(6) "{type: linear, units: 7, share: table}",
     "loss: cross_entropy, optimizer: sgd, lr: 0.1, freeze: [table], batch_size: 4",
     {VECTOR(3), SEQUENCE(3, 1), .classes = 7, .ids = 7}, .samples = 6},
    {"several inputs",
     "{type: conv, channels: 3, kernel: 3}, {type: flatten, name: seen}, "
     "{type: embedding, units: 3, from: words}, {type: flatten, name: read}, "
     "{type: concat, from: [seen, read, age]}, " HEAD,
     "loss: cross_entropy, optimizer: sgd, lr: 0.1, batch_size: 5",
     {IMAGE(4, 5, 3), CLASSES(3), .ignores = true, .further = {{VECTOR(3), 300}, {VECTOR(1), 0}},
      .further_count = 2, .names = {"picture", "words", "age"}},
     .samples = 7, .bytes = true, .augmentation = {.crop = 1, .flip = true}},
    {"classes by pixel", "{type: conv, channels: auto, kernel: 3, padding: 1}",
     "loss: cross_entropy, optimizer: sgd, lr: 0.1, class_weights: [1, 3, 0.5], batch_size: 3",
     {IMAGE(5, 7, 2), IMAGE(5, 7, 1), .classes = 3, .ignores = true},
     .samples = 4, .augmentation = {.crop = 2, .flip = true}},
    {"resized crop, masks", "{type: conv, channels: auto, kernel: 3, padding: 1}",
     "loss: cross_entropy, optimizer: sgd, lr: 0.1, class_weights: [1, 3, 0.5], batch_size: 3",
     {IMAGE(6, 7, 3), IMAGE(6, 7, 1), .classes = 3, .ignores = true}, .samples = 4, .bytes = true,
     .augmentation = {.flip = true, .least_area = FULL_SHARE / 4, .cutout = 3}},
    {"cutout", "flatten, " HEAD, "loss: cross_entropy, optimizer: sgd, lr: 0.1, batch_size: 3",
     {IMAGE(4, 5, 1), CLASSES(3)}, .samples = 4, .bytes = true, .augmentation = {.cutout = 2}},
    {"lstm, batch 1", LSTM(40, 1, sequence) HEAD,
     "loss: mse, optimizer: rmsprop, lr: 0.01, batch_size: 1",
     {SEQUENCE(23, 10), SEQUENCE(23, 2), .classes = 0}, .samples = 2},
    {"stacked lstm", LINEAR(5) LSTM(19, 3, last) HEAD,
     "loss: cross_entropy, optimizer: adam, lr: 0.01, clip_norm: 0.05, batch_size: 9",
     {SEQUENCE(7, 3), CLASSES(4)}, .samples = 11, .overlapping = true},
    /* On a GPU, the method changes after 64 units and after 128. */
    LSTM_OF(64), LSTM_OF(65), LSTM_OF(128), LSTM_OF(129), LSTM_OF(512),
    {"encoder and decoder",
     "{type: gru, name: h, hidden: 3, layers: 2, dropout: 0.2, bidirectional: true, output: last}, "
     "{type: lstm, name: c, from: input, hidden: 6, output: cell}, "
     "{type: lstm, from: [input, h, c], hidden: 6, bias: false}, {type: rnn, hidden: 5}, " HEAD,
     "loss: mse, optimizer: sgd, lr: 0.1, batch_size: 3",
     {SEQUENCE(4, 3), SEQUENCE(4, 2), .classes = 0}, .samples = 4},
    {"wide lstm", LINEAR(7) LSTM(211, 1, sequence) HEAD,
     "loss: cross_entropy, optimizer: sgd, lr: 0.1, batch_size: 7",
     {SEQUENCE(3, 4), SEQUENCE(3, 1), .classes = 3}, .samples = 8},
};
/* clang-format on */

const int selftest_case_count = COUNT_OF(selftest_cases);

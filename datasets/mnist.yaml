# Yann LeCun, Corinna Cortes and Christopher Burges. The files come from the Common Visual Data
# Foundation's copy, as the authors' own page no longer serves them.
description: Handwritten digits, 28x28 and grey
path:
  - data/MNIST/raw
  - ~/data/MNIST/raw
  - ~/.keras/datasets/mnist.npz
classes: 10
mean: 0.1307
std: 0.3081
download:
  from: https://storage.googleapis.com/cvdf-datasets/mnist
  md5:
    train-images-idx3-ubyte.gz: f68b3c2dcbeaaa9fbdd348bbdeb94873
    train-labels-idx1-ubyte.gz: d53e105ee54ea40749a09fcbcd1e9432
    t10k-images-idx3-ubyte.gz: 9fb629c4189551a2d022fa330f9573f3
    t10k-labels-idx1-ubyte.gz: ec29112dd5afa0611ce80d1b7f02629c

# Han Xiao, Kashif Rasul and Roland Vollgraf, Zalando Research, 2017.
description: Zalando's 28x28 grey photographs of clothing, in ten classes
path:
  - /usr/share/datasets/fashion-mnist
  - data/FashionMNIST/raw
  - ~/data/FashionMNIST/raw
  - ~/.keras/datasets/fashion-mnist
hint: "'sudo apt install dataset-fashion-mnist'"
classes: [T-shirt/top, Trouser, Pullover, Dress, Coat, Sandal, Shirt, Sneaker, Bag, Ankle boot]
mean: 0.2860
std: 0.3530
download:
  from: http://fashion-mnist.s3-website.eu-central-1.amazonaws.com
  md5:
    train-images-idx3-ubyte.gz: 8d4fb7e6c68d591d4c3dfef9ec88bf0d
    train-labels-idx1-ubyte.gz: 25c81989df183df01b3e8a0aad5dffbe
    t10k-images-idx3-ubyte.gz: bef4ecab320f06d8554ea6380940ec79
    t10k-labels-idx1-ubyte.gz: bb300cfdad3c16e7a12a480ee83cd310

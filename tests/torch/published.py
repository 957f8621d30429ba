"""torchvision's models, a U-Net, a GRU, a transformer and the reference workloads: each at full
size, and narrow enough to be a test."""

import functools
import itertools

import torch
from case import Case, classes, padded, real
from torch import nn
from torchvision import models
from torchvision.models import convnext, efficientnet, mobilenetv3, resnet, squeezenet, vgg

CLASSES = 10


class UNet(nn.Module):
    def __init__(self, widths, outputs):
        super().__init__()
        pairs = list(itertools.pairwise(widths))
        self.first = self.double(3, widths[0])
        self.downs = nn.ModuleList(self.double(narrow, wide) for narrow, wide in pairs)
        self.ups = nn.ModuleList(
            nn.ConvTranspose2d(wide, narrow, 2, stride=2) for narrow, wide in reversed(pairs)
        )
        self.merges = nn.ModuleList(self.double(2 * narrow, narrow) for narrow in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], outputs, 1)

    @staticmethod
    def double(inputs, outputs):
        layers = []
        for width in (inputs, outputs):
            convolution = nn.Conv2d(width, outputs, 3, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
        return nn.Sequential(*layers)

    def forward(self, x):
        skips = [self.first(x)]
        for down in self.downs:
            skips.append(down(nn.functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for up, merge in zip(self.ups, self.merges):
            x = merge(torch.cat([skips.pop(), up(x)], dim=1))
        return self.head(x)


class BidirectionalGru(nn.Module):
    def __init__(self, vocabulary, width):
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, width, padding_idx=0)
        self.gru = nn.GRU(width, width, 2, batch_first=True, bidirectional=True, dropout=0.2)
        self.head = nn.Linear(2 * width, CLASSES)

    def forward(self, x):
        _, final = self.gru(self.embedding(x))
        return self.head(torch.cat([final[-2], final[-1]], dim=1))


class Encoder(nn.Module):
    def __init__(self, vocabulary, length, width, levels):
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, width)
        self.positions = nn.Parameter(0.02 * torch.randn(1, length, width))
        layer = nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, levels)
        self.head = nn.Linear(width, CLASSES)

    def forward(self, x):
        hidden = self.encoder(self.embedding(x) + self.positions, src_key_padding_mask=x == 0)
        return self.head(hidden.mean(dim=1))


# ---- The reference workloads ----


def event_mlp(widths=(8, 128, 64, 64, 64, 32)):
    layers = []
    for inputs, outputs in itertools.pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(widths[-1], 1))


class BatchnormMlp(nn.Module):
    def __init__(self, widths=(300, 100, 50)):
        super().__init__()
        self.fc1 = nn.Linear(widths[0], widths[1])
        self.bn1 = nn.BatchNorm1d(widths[1], momentum=0.01)
        self.fc2 = nn.Linear(widths[1], widths[2])
        self.bn2 = nn.BatchNorm1d(widths[2], momentum=0.01)
        self.fc3 = nn.Linear(widths[2], 3)

    def forward(self, x):
        x = self.bn1(torch.tanh(self.fc1(x)))
        x = self.bn2(torch.tanh(self.fc2(x)))
        return self.fc3(x)


class Lstm(nn.Module):
    def __init__(self, hidden=40):
        super().__init__()
        self.lstm = nn.LSTM(10, hidden, batch_first=True)
        self.linear = nn.Linear(hidden, 2)

    def forward(self, x):
        start = torch.zeros(1, x.size(0), self.lstm.hidden_size)
        output, _ = self.lstm(x, (start, start))
        return self.linear(output)


class CifarCnn(nn.Module):
    def __init__(self, width=50, units=512, side=32):
        super().__init__()
        self.conv1 = nn.Conv2d(3, width, 3, padding=1)
        self.conv2 = nn.Conv2d(width, width, 3, padding=1)
        self.conv3 = nn.Conv2d(width, 2 * width, 3, padding=1)
        self.conv4 = nn.Conv2d(2 * width, 2 * width, 3, padding=1)
        self.fc1 = nn.Linear(2 * width * (side // 4) ** 2, units)
        self.fc2 = nn.Linear(units, CLASSES)

    def forward(self, x):
        functions = nn.functional
        for first, second in ((self.conv1, self.conv2), (self.conv3, self.conv4)):
            x = functions.relu(functions.max_pool2d(second(functions.relu(first(x))), 2))
            x = functions.dropout(x, 0.25, self.training)
        x = functions.relu(self.fc1(x.reshape(-1, self.fc1.in_features)))
        return self.fc2(functions.dropout(x, 0.5, self.training))


# ---- torchvision's classes, with few channels ----


def narrow_resnet(block, **options):
    """Its widths are written into its code, so its stages are made again."""
    model = resnet.ResNet(block, [1, 1, 1, 1], **options)
    model.conv1, model.bn1, model.inplanes = (
        nn.Conv2d(3, 8, 7, 2, 3, bias=False),
        nn.BatchNorm2d(8),
        8,
    )
    for index, (width, blocks, stride) in enumerate([(4, 2, 1), (4, 1, 2), (8, 1, 1), (8, 1, 1)]):
        setattr(model, f"layer{index + 1}", model._make_layer(block, width, blocks, stride))
    model.fc = nn.Linear(model.inplanes, CLASSES)
    return model


def narrow_vgg():
    model = models.vgg11_bn()
    model.features = vgg.make_layers([4, "M", 6, 6, "M"], batch_norm=True)
    model.classifier[0], model.classifier[3] = nn.Linear(6 * 7 * 7, 8), nn.Linear(8, 8)
    model.classifier[6] = nn.Linear(8, CLASSES)
    return model


def narrow_mobilenet_v2():
    stages = [[1, 8, 1, 1], [3, 8, 2, 2]]
    model = models.MobileNetV2(CLASSES, 0.25, stages)
    model.features[-1] = type(model.features[-1])(8, 16, 1, activation_layer=nn.ReLU6)
    model.classifier[1] = nn.Linear(16, CLASSES)
    return model


def narrow_mobilenet_v3():
    stage = functools.partial(mobilenetv3.InvertedResidualConfig, dilation=1, width_mult=1)
    stages = [stage(8, 3, 8, 8, True, "RE", 2), stage(8, 5, 24, 8, True, "HS", 1)]
    return models.MobileNetV3(stages, 16, CLASSES)


def narrow_efficientnet():
    stages = [
        efficientnet.MBConvConfig(1, 3, 1, 8, 8, 1),
        efficientnet.MBConvConfig(3, 5, 2, 8, 8, 2),
    ]
    return models.EfficientNet(stages, 0.2, num_classes=CLASSES)


def narrow_squeezenet():
    model = models.squeezenet1_1()
    model.features = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, 2), *model.features[1:3], squeezenet.Fire(8, 4, 6, 6)),
        *(model.features[5], squeezenet.Fire(12, 4, 8, 8)),
    )
    model.classifier[1] = nn.Conv2d(16, CLASSES, 1)
    return model


def narrow_convnext():
    stages = [convnext.CNBlockConfig(8, 12, 1), convnext.CNBlockConfig(12, None, 2)]
    return models.ConvNeXt(stages, 0.1, 0.5, CLASSES)


def with_random_head(vit):
    """It starts as zeros, through which nothing else would get a gradient."""
    nn.init.normal_(vit.heads.head.weight, std=0.02)
    return vit


def images(name, make, side, **options):
    return Case(name, make, {"x": real(3, side, side)}, classes(CLASSES), **options)


NARROW = [
    images("resnet18", lambda: narrow_resnet(resnet.BasicBlock), 24),
    images("resnet50", lambda: narrow_resnet(resnet.Bottleneck), 24, fixed_batch=1, rate=0.001),
    images(
        "resnext",
        lambda: narrow_resnet(resnet.Bottleneck, groups=2, width_per_group=64),
        24,
        rate=0.001,
    ),
    images("vgg_bn", narrow_vgg, 12),
    images("densenet", lambda: models.DenseNet(4, (3, 2), 8, 2, 0.1, CLASSES), 24),
    images("mobilenet_v2", narrow_mobilenet_v2, 16),
    images("mobilenet_v3", narrow_mobilenet_v3, 16),
    images("efficientnet", narrow_efficientnet, 16, fixed_batch=2),
    images(
        "shufflenet",
        lambda: models.ShuffleNetV2([2, 1, 1], [6, 10, 12, 12, 16], CLASSES),
        40,
        rate=0.001,
    ),
    images("squeezenet", narrow_squeezenet, 26),
    images("convnext", narrow_convnext, 24),
    images(
        "vit",
        lambda: with_random_head(models.VisionTransformer(12, 4, 2, 2, 16, 24, 0.1, 0.1, CLASSES)),
        12,
    ),
    Case("unet", lambda: UNet([4, 6, 8], 3), {"x": real(3, 12, 8)}, classes(3, 12, 8)),
    Case(
        "bidirectional_gru", lambda: BidirectionalGru(20, 6), {"x": padded(20, 7)}, classes(CLASSES)
    ),
    Case(
        "transformer_encoder", lambda: Encoder(20, 7, 16, 2), {"x": padded(20, 7)}, classes(CLASSES)
    ),
    Case("event_mlp", lambda: event_mlp((8, 16, 8, 8)), {"x": real(8)}, classes(2), "bce"),
    Case("bn_mlp", lambda: BatchnormMlp((12, 10, 5)), {"x": real(12)}, real(3), "mse"),
    Case("lstm", lambda: Lstm(6), {"x": real(9, 10)}, real(9, 2), "mse", fixed_batch=1),
    images("cifar_cnn", lambda: CifarCnn(4, 12, 8), 8, fixed_batch=4),
]


def calmed(model):
    """As they start, deep batchnorm networks magnify one rounding until PyTorch's two layouts
    disagree in the second digit. Shifts that keep most units active stop that."""
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            nn.init.uniform_(module.bias, 1, 2)
    return model


def torchvision_model(name, side=96, **options):
    def make():
        return calmed(models.get_model(name, num_classes=CLASSES))

    return images(name, make, side, **{"batch": 8, "rate": 1e-4, **options})


FULL = [
    *map(torchvision_model, ["resnet18", "resnet50", "resnext50_32x4d", "vgg11_bn", "densenet121"]),
    *map(torchvision_model, ["mobilenet_v2", "mobilenet_v3_small", "efficientnet_b0"]),
    *map(torchvision_model, ["shufflenet_v2_x1_0", "squeezenet1_1", "convnext_tiny"]),
    images(
        "vit_b_16",
        lambda: with_random_head(models.vit_b_16(num_classes=CLASSES, image_size=96)),
        96,
        batch=8,
        rate=1e-4,
    ),
    Case(
        "unet",
        lambda: UNet([64, 128, 256, 512], 3),
        {"x": real(3, 64, 64)},
        classes(3, 64, 64),
        batch=4,
    ),
    Case(
        "bidirectional_gru",
        lambda: BidirectionalGru(5000, 128),
        {"x": padded(5000, 64)},
        classes(CLASSES),
        batch=32,
    ),
    Case(
        "transformer_encoder",
        lambda: Encoder(5000, 64, 256, 4),
        {"x": padded(5000, 64)},
        classes(CLASSES),
        batch=32,
    ),
    Case("event_mlp", event_mlp, {"x": real(8)}, classes(2), "bce", batch=5000),
    Case("bn_mlp", BatchnormMlp, {"x": real(300)}, real(3), "mse", batch=512),
    Case("lstm", Lstm, {"x": real(242, 10)}, real(242, 2), "mse", batch=3),
    images("cifar_cnn", CifarCnn, 32, batch=64),
]

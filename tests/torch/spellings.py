"""The calls that no whole model makes. Each family is applied to one tensor that trains."""

import torch
from case import Case, real
from torch import nn
from torch.nn import functional as F

SHAPE = (4, 5, 6)


class Family(nn.Module):
    """Each result counts in the output through weights of its own."""

    def __init__(self, function):
        super().__init__()
        self.function = function
        self.scale = nn.Parameter(1 + torch.rand(SHAPE) / 4)
        self.shift = nn.Parameter(torch.randn(SHAPE[0], 1, 1) / 4)
        results = function(torch.randn(2, *SHAPE), self.scale)
        self.heads = nn.ModuleList(nn.Linear(result[0].numel(), 1) for result in results)

    def forward(self, x):
        results = self.function(x * self.scale + self.shift, self.scale)
        flat = [result.float().reshape(x.size(0), -1) for result in results]
        return sum(head(each) for head, each in zip(self.heads, flat)) / len(flat) ** 0.5


def activations(x, _):
    plain = [F.relu6, F.selu, F.silu, F.mish, F.hardswish, F.hardsigmoid, F.softsign, F.logsigmoid]
    plain += [F.tanhshrink, F.hardshrink, F.softshrink, F.softplus, F.celu, F.gelu, F.hardtanh]
    x = 2 * x[:, 0, :2]
    return [function(x) for function in plain] + [
        *(F.elu(x, 0.7), F.leaky_relu(x, 0.3), F.softplus(x, 2, 3), F.threshold(x, 0.5, -1)),
        *(F.hardtanh(x, -0.5, 2), F.softmin(x, 1), F.log_softmax(x, 2)),
    ]


def functions(x, _):
    x = x[:, 0, :2]
    anywhere = [torch.exp, torch.expm1, torch.abs, torch.sign, torch.sin, torch.cos, torch.atan]
    anywhere += [torch.erf, torch.square, torch.neg, torch.cosh, torch.sinh, torch.isnan]
    positive = [
        torch.log,
        torch.log2,
        torch.log10,
        torch.log1p,
        torch.sqrt,
        torch.rsqrt,
        torch.reciprocal,
    ]
    return [f(x / 2) for f in anywhere] + [f(x * x + 1) for f in positive] + [torch.tan(x / 8)]


def arithmetic(x, weight):
    a, b = x[:, 0], x[:, 1, :1]
    return [
        *(
            a - b,
            2 - a,
            torch.add(a, b, alpha=3),
            a / (b.abs() + 1),
            1 / (a * a + 1),
            2**a,
            a**3 / 9,
        ),
        *((a.abs() + 1) ** b.tanh(), torch.maximum(a, b), torch.min(a, b), a.clamp(-1, 0.5)),
        *(a.clamp(min=b), torch.where(a > b, a, 0.5), torch.lerp(a, b, 0.3), a * a.detach()),
        *(torch.addcmul(a, b, a, value=0.5), (a > 0) & (b <= 0), (a >= 1) | ~(b < 0), a.tril(1)),
        *((a * 2).long(), a.floor() + a, a % 1.5, a * weight.mean(0) / weight.norm()),
        a + torch.linspace(0, 1, 6) + torch.eye(5, 6),
    ]


def reductions(x, _):
    return [
        *(x.sum((1, 3)), x.mean(2, keepdim=True), x.amax((2, 3)), x.min(1).values, x.argmax(3)),
        *(x.var(3), x.std((2, 3), unbiased=False), *torch.var_mean(x, 1), x.logsumexp(2)),
        *(x.norm(dim=1), x.norm(p=1, dim=(2, 3)) / 9, x.cumsum(2), (x > 1).any(1), (x > -1).all(3)),
        F.cosine_similarity(x[:, 0], x[:, 1], dim=2),
    ]


def movements(x, weight):
    order = torch.tensor([3, 0, -1])
    return [
        *(x.flip(1, 3), x.roll((1, -2), (1, 3)), x.movedim(1, 3)[:, ::2, 1:], x.mT.narrow(2, 1, 3)),
        *(x.unbind(1)[2], torch.stack(x.split([1, 2, 2], 2)[1:], 4), x[:, :1].repeat(1, 2, 1, 2)),
        *(
            x[:, 0].repeat_interleave(2, 1),
            F.channel_shuffle(x, 2),
            F.pixel_unshuffle(x[:, :, 1:], 2),
        ),
        *(x[:, 0].unfold(2, 3, 2), x[:, :, order], x.index_select(3, order.abs())),
        *(x.gather(1, x.argmax(1, keepdim=True)), F.one_hot(x[:, 0].argmin(1), 5)),
        *(
            x[:, 0] * weight[order].sum(0),
            x.transpose(0, 2).reshape(5, -1, 6).reshape(5, 4, -1, 6).transpose(0, 2),
        ),
    ]


def writes(x, _):
    first = x.clone()
    alias = first.view(x.size(0), 4, 30)
    first[:, 1] = 0
    first[:, 2:, :, 1::2] *= 2
    second = torch.zeros(x.size(0), 5, 6)
    second[:, :, 0::2] = x[:, 0, :, :3].sin()
    second.transpose(1, 2)[:, 1].add_(x[:, 1, :, 0])
    third = x[:, 3] + 1
    third += second
    third.masked_fill_(x[:, 2] > 0.5, 2.0).relu_()
    return [first, alias[:, :, :7], second, third]


def products(x, weight):
    a, b = x[:, 0], x[:, 1]
    return [
        *(
            x @ x.mT / 6,
            x @ b[:, None].mT / 6,
            weight @ x.mT / 6,
            a @ weight[0, 0],
            weight[0].t() @ a,
        ),
        *(torch.baddbmm(a[:, :, :5], a, b.mT, beta=0.5, alpha=0.2), (weight[0] @ a[:, 0].t()).t()),
        *(
            torch.addmm(weight[0, :, 0], a[:, 0], weight[1].t()),
            a @ (weight[0].t() @ weight[1]) / 30,
        ),
        *(
            torch.einsum("bhid,bhjd->bhij", x, x) / 6,
            torch.einsum("...d,hid->...hi", a, weight) / 6,
        ),
        *(
            torch.einsum("bij,bkj,ik->b", a, b, weight[0, :, :5]) / 30,
            torch.einsum("bi,bj->bij", a[:, 0], b[:, 0]),
        ),
        F.bilinear(a[:, :, 0], b[:, 0], weight) / 9,
        F.scaled_dot_product_attention(a, b, b, weight[0, :, :5] > 1.05),
        F.scaled_dot_product_attention(x, x, x, weight[:, :, :5], scale=0.1),
    ]


def choices(x, weight):
    values, places = x.topk(2)
    lowest = x.topk(3, dim=2, largest=False)
    standard = F.batch_norm(weight.reshape(1, 4, -1), None, None, weight[:, 0, 0], training=True)
    return [
        *(
            values,
            places,
            lowest.values,
            torch.zeros_like(x).scatter(-1, places, values.softmax(-1)),
        ),
        *(x.scatter(2, lowest.indices, 0.5), x.scatter_add(2, lowest.indices, lowest.values)),
        *(F.local_response_norm(x, 3, alpha=0.5), F.pairwise_distance(x[:, 0], x[:, 1])),
        x * standard.view_as(weight),
    ]


def windows(x, _):
    line = x[:, :, 0]
    return [
        *(F.pad(x, (1, 2, 0, 1), mode=mode) for mode in ("reflect", "replicate", "circular")),
        *(F.pad(x, (1, -1, 0, 0, 2, 0), value=0.5), F.pad(line, (2, 1), mode="reflect")),
        *(F.interpolate(x, size=(7, 4), mode=mode) for mode in ("nearest", "bilinear", "bicubic")),
        *(
            F.interpolate(x, scale_factor=1.5, mode="nearest-exact"),
            F.interpolate(line, 9, mode="linear"),
        ),
        *(
            F.adaptive_avg_pool2d(x, (2, 4)),
            F.adaptive_max_pool2d(x, (3, 2)),
            F.adaptive_max_pool1d(line, 1),
        ),
        *(F.max_pool2d(x, (2, 3), 2, (0, 1), ceil_mode=True), F.avg_pool1d(line, 3, 2, 1)),
        F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
    ]


CASES = [
    Case(
        family.__name__,
        lambda family=family: Family(family),
        {"x": real(*SHAPE)},
        real(1),
        "mse",
        rate=0.001,
    )
    for family in (
        activations,
        functions,
        arithmetic,
        reductions,
        movements,
        writes,
        products,
        choices,
        windows,
    )
]

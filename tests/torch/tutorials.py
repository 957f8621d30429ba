"""Models as tutorials and papers write them, each with some habit that the others lack."""

import math

import torch
from case import Case, classes, padded, real, whole
from torch import nn
from torch.nn import functional as F


class LeNet(nn.Module):
    """Fixed sizes in view(), channel dropout, and log-probabilities."""

    def __init__(self):
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(1, 4, 3), nn.Conv2d(4, 6, 3)
        self.drop, self.fc = nn.Dropout2d(), nn.Linear(24, 5)

    def forward(self, x):
        x = F.relu(F.max_pool2d(self.conv1(x), 2))
        x = F.relu(F.avg_pool2d(self.drop(self.conv2(x)), 2))
        return F.log_softmax(self.fc(x.view(-1, 24)), dim=1)


class GptBlock(nn.Module):
    def __init__(self, width, length):
        super().__init__()
        self.ln1, self.ln2 = nn.LayerNorm(width), nn.LayerNorm(width, bias=False)
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 24), nn.GELU("tanh"), nn.Linear(24, width))
        self.register_buffer(
            "mask", torch.tril(torch.ones(length, length)).view(1, 1, length, length)
        )

    def forward(self, x):
        batch, length, width = x.size()
        parts = self.qkv(self.ln1(x)).split(width, dim=2)
        q, k, v = (part.view(batch, length, 2, width // 2).transpose(1, 2) for part in parts)
        scores = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1)))
        scores = scores.masked_fill(self.mask[:, :, :length, :length] == 0, float("-inf"))
        mixed = (F.softmax(scores, dim=-1) @ v).transpose(1, 2).contiguous()
        x = x + self.proj(mixed.view(batch, length, width))
        return x + self.mlp(self.ln2(x))


class Gpt(nn.Module):
    """Attention spelt out, a mask in a buffer, learnt positions and a tied head."""

    def __init__(self):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(19, 12), nn.Embedding(16, 12)
        self.blocks = nn.Sequential(GptBlock(12, 16), GptBlock(12, 16))
        self.head = nn.Linear(12, 19, bias=False)
        self.tokens.weight = self.head.weight

    def forward(self, x):
        places = torch.arange(0, x.size(1), dtype=torch.long, device=x.device)
        return self.head(self.blocks(self.tokens(x) + self.positions(places)))


class Llama(nn.Module):
    """RMS norm, rotary positions, shared key heads and SwiGLU."""

    def __init__(self):
        super().__init__()
        self.tokens, self.norm = nn.Embedding(17, 16), nn.RMSNorm(16)
        self.scale = nn.Parameter(torch.ones(16))
        self.q, self.k, self.v = (nn.Linear(16, width, bias=False) for width in (16, 8, 8))
        self.gate, self.up, self.head = nn.Linear(16, 20), nn.Linear(16, 20), nn.Linear(20, 17)
        self.register_buffer("rates", 1 / 100 ** (torch.arange(0, 4, 2) / 4), persistent=False)

    def rotated(self, x):
        with torch.no_grad():
            angles = torch.outer(torch.arange(x.size(2)).float(), self.rates)
            angles = torch.cat((angles, angles), dim=-1)
        first, second = x.chunk(2, dim=-1)
        return x * angles.cos() + torch.cat((-second, first), dim=-1) * angles.sin()

    def forward(self, x):
        x = self.tokens(x)
        normal = self.scale * x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)
        q, k, v = (
            f(normal).unflatten(-1, (-1, 4)).transpose(1, 2) for f in (self.q, self.k, self.v)
        )
        mixed = F.scaled_dot_product_attention(
            self.rotated(q), self.rotated(k), v, is_causal=True, enable_gqa=True
        )
        x = self.norm(x + mixed.transpose(1, 2).flatten(2))
        return self.head(F.silu(self.gate(x)) * self.up(x))


class Translator(nn.Module):
    """nn.Transformer with time first, a table of sines, masks and two inputs."""

    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(15, 8), nn.Linear(8, 15)
        self.transformer = nn.Transformer(8, 2, 1, 1, 12)
        angles = torch.arange(20).unsqueeze(1) * torch.exp(torch.arange(8) * -0.3)
        self.register_buffer("table", torch.sin(angles).unsqueeze(1))

    def embedded(self, ids):
        x = self.embedding(ids.t()) * math.sqrt(8)
        return x + self.table[: x.size(0)]

    def forward(self, source, prefix):
        future = torch.triu(torch.full((prefix.size(1),) * 2, float("-inf")), diagonal=1)
        output = self.transformer(
            self.embedded(source), self.embedded(prefix), tgt_mask=future, tgt_is_causal=True,
            src_key_padding_mask=source == 0, memory_key_padding_mask=source == 0,
        )  # fmt: skip
        return self.head(output).permute(1, 0, 2)


class Forecaster(nn.Module):
    """An encoder's final states start a loop of cells, which attend and fill a tensor in place."""

    def __init__(self):
        super().__init__()
        self.encoder, self.cell = nn.LSTM(3, 6, batch_first=True), nn.LSTMCell(8, 6)
        self.energy, self.score, self.out = nn.Linear(12, 5), nn.Linear(5, 1), nn.Linear(6, 2)

    def forward(self, x):
        memory, (hidden, cell) = self.encoder(x)
        hidden, cell, last = hidden[0], cell.squeeze(0), x[:, -1, :2]
        outputs = torch.zeros(x.size(0), 3, 2)
        for step in range(3):
            both = torch.cat((hidden.unsqueeze(1).repeat(1, x.size(1), 1), memory), dim=2)
            weights = F.softmax(self.score(torch.tanh(self.energy(both))).squeeze(2), dim=1)
            context = torch.bmm(weights.unsqueeze(1), memory).squeeze(1)
            hidden, cell = self.cell(torch.cat((last, context), dim=1), (hidden, cell))
            last = self.out(hidden)
            outputs[:, step] = last
        return outputs


class TextCnn(nn.Module):
    """Frozen vectors, and the greatest over time of kernels as wide as they are."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding.from_pretrained(torch.randn(20, 6))
        self.convs = nn.ModuleList(nn.Conv2d(1, 4, (height, 6)) for height in (2, 3))
        self.drop, self.fc = nn.Dropout(0.5), nn.Linear(8, 1)

    def forward(self, x):
        x = self.embedding(x).unsqueeze(1)
        maps = [F.relu(conv(x)).squeeze(3) for conv in self.convs]
        pooled = [F.max_pool1d(each, each.size(2)).squeeze(2) for each in maps]
        return self.fc(self.drop(torch.cat(pooled, 1))).squeeze()


class TemporalNet(nn.Module):
    """Dilated convolutions in one dimension, with weight norm and their ends cut off."""

    def __init__(self):
        super().__init__()
        normed = nn.utils.parametrizations.weight_norm
        self.convs = nn.ModuleList(
            normed(nn.Conv1d(4, 4, 3, padding=2 * step, dilation=step)) for step in (1, 2)
        )
        self.up, self.slopes = nn.ConvTranspose1d(4, 5, 4, 2, 1), nn.PReLU(5)
        self.norm, self.fc = nn.BatchNorm1d(5), nn.Linear(5, 2)

    def forward(self, x):
        for conv in self.convs:
            x = F.relu(x + conv(x)[:, :, : -conv.padding[0]].contiguous())
        return self.fc(self.slopes(self.norm(self.up(x)))[:, :, -1])


class Tabular(nn.Module):
    """An embedding for each column of categories, beside the numbers."""

    def __init__(self):
        super().__init__()
        self.embeddings = nn.ModuleList(nn.Embedding(size, 3) for size in (4, 9))
        self.norm, self.unused = nn.BatchNorm1d(5, affine=False), nn.Linear(2, 2)
        self.layers = nn.Sequential(nn.Linear(11, 12), nn.GLU(), nn.SELU(), nn.Linear(6, 3))

    def forward(self, categories, numbers):
        parts = [embedding(categories[:, i]) for i, embedding in enumerate(self.embeddings)]
        return self.layers(torch.cat([*parts, self.norm(numbers)], 1))


class Recommender(nn.Module):
    """Inputs with no axis but the batch, dot products and a learnt temperature."""

    def __init__(self):
        super().__init__()
        self.users, self.items, self.bias = (
            nn.Embedding(9, 5),
            nn.Embedding(7, 5),
            nn.Embedding(7, 1),
        )
        self.temperature = nn.Parameter(torch.tensor(0.3))

    def forward(self, user, item):
        likeness = (F.normalize(self.users(user), dim=1) * self.items(item)).sum(1)
        return likeness * self.temperature.exp() + self.bias(item).squeeze(-1)


class Mixer(nn.Module):
    """Patches by unfold, mixing along both axes, and channel and spatial attention."""

    def __init__(self):
        super().__init__()
        self.spatial, self.embed = nn.Conv2d(2, 1, 3, padding="same"), nn.Linear(12, 8)
        self.tokens = nn.Parameter(torch.randn(12, 12) / 4)
        self.norm, self.channels, self.head = (
            nn.LayerNorm([12, 8]),
            nn.Linear(8, 8),
            nn.Linear(8, 4),
        )

    def forward(self, x):
        summary = torch.cat([x.mean(1, keepdim=True), torch.max(x, 1, keepdim=True)[0]], 1)
        x = x * torch.sigmoid(self.spatial(summary))
        patches = x.unfold(2, 2, 2).unfold(3, 2, 2).permute(0, 2, 3, 1, 4, 5)
        x = self.norm(self.embed(patches.reshape(x.size(0), 12, -1)))
        x = x + F.mish(torch.einsum("bnc,nm->bmc", x, self.tokens))
        return self.head((x + self.channels(x)).mean(dim=1))


class StyleNet(nn.Module):
    """From image to image, by reflection, instance and group norm, and three kinds of enlarging."""

    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(
            *(nn.ReflectionPad2d(1), nn.Conv2d(3, 6, 3, 2), nn.InstanceNorm2d(6, affine=True)),
            *(
                nn.LeakyReLU(0.2, True),
                nn.Conv2d(6, 8, (1, 3), 2, (0, 1)),
                nn.GroupNorm(2, 8),
                nn.ELU(),
            ),
        )
        self.shuffle, self.out = nn.PixelShuffle(2), nn.Conv2d(10, 3, 3, padding=2, dilation=2)

    def forward(self, x):
        code = self.down(x)
        x = torch.cat([self.shuffle(code), F.interpolate(code, scale_factor=2)], 1)
        return torch.tanh(
            self.out(F.interpolate(x, scale_factor=2.0, mode="bilinear", align_corners=True))
        )


class GraphNet(nn.Module):
    """A fixed graph's convolution, then attention that also returns its weights."""

    def __init__(self):
        super().__init__()
        self.adjacency = torch.rand(5, 5)
        self.weight, self.query = (
            nn.Parameter(torch.randn(3, 8)),
            nn.Parameter(torch.randn(1, 2, 8)),
        )
        self.attention, self.head = nn.MultiheadAttention(8, 2, batch_first=True), nn.Linear(16, 3)

    def forward(self, x):
        nodes = torch.relu(self.adjacency @ (x @ self.weight))
        pooled, weights = self.attention(self.query.expand(x.shape[0], -1, -1), nodes, nodes)
        return self.head(pooled.flatten(1)), weights


class TopState(nn.Module):
    """A classifier on the last of a stack's final states."""

    def __init__(self):
        super().__init__()
        self.gru, self.head = nn.GRU(3, 5, 3, batch_first=True), nn.Linear(5, 3)

    def forward(self, x):
        _, states = self.gru(x)
        return self.head(states[-1])


class LastValid(nn.Module):
    """Each sequence's own last step, and a mean over those that are not padding."""

    def __init__(self):
        super().__init__()
        self.embedding, self.rnn, self.head = nn.Embedding(12, 5), nn.RNN(5, 6, 2), nn.Linear(12, 3)

    def forward(self, x):
        mask = x.ne(0)
        output = self.rnn(self.embedding(x).transpose(0, 1))[0].transpose(0, 1)
        last = output[torch.arange(x.size(0)), mask.sum(1) - 1]
        weights = mask.unsqueeze(-1).float()
        return self.head(
            torch.cat([last, (output * weights).sum(1) / weights.sum(1).clamp(min=1)], -1)
        )


class Hierarchy(nn.Module):
    """Sentences join the batch, for a convolution and a GRU over their words."""

    def __init__(self):
        super().__init__()
        self.embedding, self.conv = nn.Embedding(400, 2), nn.Conv1d(2, 5, 2)
        self.words, self.head = nn.GRU(5, 4, batch_first=True), nn.Linear(8, 3)

    def forward(self, x):
        batch, sentences, _ = x.shape
        x = torch.cat([torch.full((batch, sentences, 1), 399), x], dim=2)
        words = self.conv(self.embedding(x.view(batch * sentences, -1)).transpose(1, 2))
        outputs, final = self.words(words.transpose(1, 2))
        both = torch.cat([outputs.mean(1), final[0]], dim=1)
        return self.head(both.view(batch, sentences, 8).amax(1))


class AnySize(nn.Module):
    """Its height and width are free, and it does arithmetic on them."""

    def __init__(self):
        super().__init__()
        self.conv, self.head = nn.Conv2d(3, 4, 3, 2), nn.Linear(4, 10)

    def forward(self, x):
        maps = F.interpolate(self.conv(x), size=x.shape[2:], mode="bilinear").relu()
        area = maps.size(2) * maps.size(3)
        return self.head(maps.reshape(x.size(0), 4, area).sum(2) / area)


def perceptron(*last):
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.3), *last)


def swin():
    """Shifted windows, whose number multiplies the batch, and a table of relative positions."""
    from torchvision.models import SwinTransformer

    return SwinTransformer([2, 2], 8, [2, 1], [2, 2], [2, 2], 1.5, num_classes=4)


def two_columns(batch):
    return torch.stack([whole(4)(batch), whole(9, least=4)(batch)], dim=1)


CASES = [
    Case("lenet", LeNet, {"x": real(1, 14, 14)}, classes(5), fixed_batch=1),
    Case("gpt", Gpt, {"x": whole(19, 9)}, classes(19, 9)),
    Case("llama", Llama, {"x": whole(17, 7)}, classes(17, 7)),
    Case(
        "translator", Translator, {"source": padded(15, 6), "prefix": whole(15, 5)}, classes(15, 5)
    ),
    Case("forecaster", Forecaster, {"x": real(5, 3)}, real(3, 2), "mse"),
    Case("forecaster_fixed", Forecaster, {"x": real(5, 3)}, real(3, 2), "mse", fixed_batch=3),
    Case("text_cnn", TextCnn, {"x": whole(20, 8)}, classes(2), "bce"),
    Case("temporal_net", TemporalNet, {"x": real(4, 11)}, real(2), "mse"),
    Case("tabular", Tabular, {"categories": two_columns, "numbers": real(5)}, classes(3)),
    Case("recommender", Recommender, {"user": whole(9), "item": whole(7)}, real(), "mse"),
    Case("mixer", Mixer, {"x": real(3, 8, 6)}, classes(4)),
    Case("style_net", StyleNet, {"x": real(3, 8, 12)}, real(3, 8, 12), "mse"),
    Case("graph_net", GraphNet, {"x": real(5, 3)}, classes(3), fixed_batch=2),
    Case("last_valid", LastValid, {"x": padded(12, 6)}, classes(3)),
    Case("top_state", TopState, {"x": real(4, 3)}, classes(3)),
    Case("hierarchy", Hierarchy, {"x": whole(399, 3, 4, least=257)}, classes(3)),
    Case(
        "classes_first",
        lambda: nn.Conv1d(3, 5, 3, padding=1),
        {"x": real(3, 7)},
        classes(5, 7),
        classes_first=True,
    ),
    Case(
        "square_output",
        lambda: nn.Conv1d(3, 5, 3, padding=1),
        {"x": real(3, 5)},
        classes(5, 5),
        classes_first=True,
    ),
    Case("any_size", AnySize, {"x": real(3, 9, 8)}, classes(10), free_axes=(0, 2, 3)),
    Case(
        "in_eval_mode",
        lambda: perceptron(nn.Linear(8, 3)),
        {"x": real(4)},
        classes(3),
        trains=False,
    ),
    Case(
        "probabilities",
        lambda: perceptron(nn.Linear(8, 1), nn.Sigmoid()),
        {"x": real(4)},
        classes(2),
        "bce",
        gives_probabilities=True,
    ),
    Case("swin", swin, {"x": real(3, 8, 8)}, classes(4)),
]

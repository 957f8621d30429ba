"""The cases of recurrent layers: every cell, both directions, and initial and final states."""

from typing import Any

import torch
from cases import SEED, Case, document
from graph_cases import NAMED_HEAD, Graph
from modules import Dropout
from torch import Tensor, nn

INPUTS = (7, 4, 3)
TRAIN = "batch_size: 4, lr: 0.5"


def side_by_side(states: Tensor) -> Tensor:
    """(directions, samples, units) to (samples, directions x units)."""
    return states.transpose(0, 1).flatten(1)


def sequences(name: str, options: str, layer: nn.RNNBase) -> Case:
    layers = f"{{name: memory, hidden: 5, {options}}}, {NAMED_HEAD}"
    head = nn.Linear(10 if layer.bidirectional else 5, 2)
    module = Graph(lambda m, x: m.head(m.memory(x)[0]), memory=layer, head=head)
    return Case(name, document(layers, TRAIN), module, INPUTS, (4, 2))


def final_states() -> Case:
    layers = (
        "{type: gru, name: memory, hidden: 5, layers: 2, bidirectional: true, output: last},"
        f"{NAMED_HEAD}"
    )
    module = Graph(
        lambda m, x: m.head(side_by_side(m.memory(x)[1][-2:])),
        memory=nn.GRU(3, 5, 2, batch_first=True, bidirectional=True),
        head=nn.Linear(10, 2),
    )
    return Case("final states of a gru", document(layers, TRAIN), module, INPUTS, (2,))


def encoder_and_decoder() -> Case:
    layers = (
        "{type: gru, name: encoder, hidden: 5, output: last},"
        "{type: lstm, name: keeper, from: input, hidden: 5, output: cell},"
        "{type: lstm, name: decoder, from: [input, encoder, keeper], hidden: 5,"
        f" bidirectional: true, output: states}}, {NAMED_HEAD}"
    )

    def run(m: Any, x: Tensor) -> Any:
        first = (m.encoder(x)[1].repeat(2, 1, 1), m.keeper(x)[1][1].repeat(2, 1, 1))
        return m.head(side_by_side(torch.cat(m.decoder(x, first)[1])))

    module = Graph(
        run,
        encoder=nn.GRU(3, 5, batch_first=True),
        keeper=nn.LSTM(3, 5, batch_first=True),
        decoder=nn.LSTM(3, 5, batch_first=True, bidirectional=True),
        head=nn.Linear(20, 2),
    )
    return Case("encoder and decoder", document(layers, TRAIN), module, INPUTS, (2,))


class DroppingGru(nn.GRU):
    """Two levels, with nntui's mask between them."""

    def __init__(self) -> None:
        super().__init__(3, 5, 2, batch_first=True)
        self.drop = Dropout(0.3, 1, SEED)

    def forward(self, x: Any, state: Any = None) -> Any:
        for level, (inputs, before) in enumerate([(3, nn.Identity()), (5, self.drop)]):
            alone = nn.GRU(inputs, 5, batch_first=True, device="meta")
            weights = {
                name: getattr(self, name.replace("_l0", f"_l{level}"))
                for name, _ in alone.named_parameters()
            }
            x, state = torch.func.functional_call(alone, weights, before(x))
        return x, state


def recurrent_cases() -> list[Case]:
    return [
        sequences("gru", "type: gru", nn.GRU(3, 5, batch_first=True)),
        sequences("gru with dropout", "type: gru, layers: 2, dropout: 0.3", DroppingGru()),
        sequences(
            "lstm both ways",
            "type: lstm, bidirectional: true, bias: false",
            nn.LSTM(3, 5, bias=False, batch_first=True, bidirectional=True),
        ),
        sequences(
            "tanh rnn",
            "type: rnn, layers: 2, bidirectional: true",
            nn.RNN(3, 5, 2, batch_first=True, bidirectional=True),
        ),
        sequences(
            "relu rnn",
            "type: rnn, nonlinearity: relu",
            nn.RNN(3, 5, nonlinearity="relu", batch_first=True),
        ),
        final_states(),
        encoder_and_decoder(),
    ]

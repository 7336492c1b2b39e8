"""NGCF (Wang et al., 2019). A layer is LeakyReLU((L + I) E W₁ + (L E ⊙ E) W₂ + b), scaled to length 1."""

import itertools

import numpy as np
import torch
from torch import Tensor

from recaudit.baselines.gradient import ops
from recaudit.baselines.gradient.pairwise import Pairwise, base_embeddings, normalised_graph
from recaudit.baselines.registry import NgcfSettings
from recaudit.baselines.training import Training


class Layer:
    """One layer's weights, and what its backward pass needs from the forward one."""

    def __init__(self, nodes: int, before: int, after: int, rng: np.random.Generator, device: str) -> None:
        self.weight = torch.cat([ops.xavier(rng, before, after, device) for _ in range(2)])
        self.bias = self.weight.new_zeros(after)
        self.mixed = self.weight.new_empty((nodes, 2 * before), dtype=ops.product_dtype(device))
        self.linear = self.mixed.new_empty((nodes, after))
        self.out, self.scales = self.weight.new_empty((nodes, after)), self.weight.new_empty(nodes)
        self.noise = torch.zeros((nodes, after), dtype=torch.int16, device=device)

    def forward(self, own: Tensor, side: Tensor, dropout: float, rng: np.random.Generator) -> Tensor:
        self.own, self.side = own, side
        ops.mix(own, side, self.mixed)
        torch.mm(self.mixed, self.weight.to(self.mixed.dtype), out=self.linear)
        if dropout:
            # Raw bits are far cheaper than floats. The scaling to length 1 makes up for what is dropped.
            raw = rng.bit_generator.random_raw(self.noise.numel() // 4 + 1).view(np.int16)
            self.noise = torch.from_numpy(raw[: self.noise.numel()]).view_as(self.noise).to(own.device)
        ops.activate(self.linear, self.bias, self.noise, int(dropout * 2**16) - 2**15, self.out, self.scales)
        return self.out

    def backward(self, table: Tensor, of_table: Tensor, start: int, of_out: Tensor) -> list[Tensor]:
        """The gradients of the weight and the bias. `own` and `side` are overwritten with theirs."""
        of_bias = torch.zeros_like(self.bias)
        ops.activate_back(table, of_table, start, of_out, self.scales, self.linear, of_bias)
        of_weight = (self.mixed.T @ self.linear).float()
        torch.mm(self.linear, self.weight.T.to(self.mixed.dtype), out=self.mixed)
        ops.mix_back(self.own, self.side, self.mixed)
        return [of_weight, of_bias]


class Network:
    """The base embeddings and each layer's output, side by side."""

    def __init__(self, data: Training, settings: NgcfSettings, rng: np.random.Generator, device: str) -> None:
        base = base_embeddings(data, settings.factors, rng, device)
        widths = (settings.factors, *settings.hidden)
        self.settings, self.rng, self.graph = settings, rng, normalised_graph(data, device)
        self.layers = [Layer(len(base), *pair, rng, device) for pair in itertools.pairwise(widths)]
        self.weights = [base, *(weight for layer in self.layers for weight in (layer.weight, layer.bias))]
        self.table = base.new_empty((len(base), sum(widths)))
        self.sending = base.new_ones(len(base))

    def forward(self, training: bool) -> Tensor:
        values = None
        if training and (dropout := self.settings.node_dropout):
            # A dropped node sends no messages.
            kept = self.rng.random(len(self.table), np.float32) >= dropout
            self.sending.copy_(torch.from_numpy(kept / (1 - dropout)))
            values = self.graph.values * self.sending.index_select(0, self.graph.columns)
        outputs = [self.weights[0].clone()]
        message_dropout = self.settings.message_dropout if training else 0
        for layer in self.layers:
            side = self.graph.times(outputs[-1], values)
            outputs.append(layer.forward(outputs[-1], side, message_dropout, self.rng))
        return torch.cat(outputs, dim=1, out=self.table)

    def backward(self, of_table: Tensor) -> list[Tensor]:
        gradients: list[Tensor] = []
        start, of_out = self.table.shape[1], self.layers[-1].out.zero_()
        for layer in reversed(self.layers):
            start -= len(layer.bias)
            gradients[:0] = layer.backward(self.table, of_table, start, of_out)
            of_out = layer.own.addcmul_(self.sending[:, None], self.graph.times(layer.side))
        return [of_out.add_(of_table[:, :start]), *gradients]


def ngcf(data: Training, settings: NgcfSettings, rng: np.random.Generator, device: str) -> Pairwise:
    return Pairwise(Network(data, settings, rng, device), data, settings, rng)

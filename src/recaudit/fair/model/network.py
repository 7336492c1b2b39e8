"""The recommender: transformers' T5, with a token for each item and each user.

T5's own forward pass has no place for per-layer prefixes that differ between the rows of a batch, so
`Network` runs T5's layers itself. Without prefixes it gives T5's states.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional
from transformers import T5Model

from recaudit.fair.config import Task
from recaudit.fair.model.histories import MISSING, Windows
from recaudit.stats.arrays import Ints

WORDING: dict[Task, str] = {"sequential": "history", "direct": "choose"}
"""The encoder reads `<user> wording <item> <item> ...`."""
QUESTION = "What is the {attribute} of this user?"
"""What the manual probe puts in place of the wording."""
BLOCKED = -1e9
"""Added to a logit to give it no weight in a softmax."""
START = 0
"""The padding token, with which T5 also starts its decoder."""


@dataclass(frozen=True)
class Prefix:
    """Soft prompts: extra keys and values for every attention layer, and a bias on attention to them.

    `keys` and `values` are (layers, rows, heads, length, head size) and `bias` is (layers, rows, heads,
    length); rows may be 1. The layers are the encoder's, then each decoder block's self and cross attention.
    """

    keys: Tensor
    values: Tensor
    bias: Tensor

    def rows(self, index: Tensor) -> "Prefix":
        return Prefix(self.keys[:, index], self.values[:, index], self.bias[:, index])


@dataclass(frozen=True)
class Encoded:
    """The encoder's last states, (rows, tokens, width), and which tokens are not padding."""

    states: Tensor
    real: Tensor

    @property
    def user(self) -> Tensor:
        return self.states[:, 0]

    @property
    def pooled(self) -> Tensor:
        """The user token's state beside the mean of all."""
        mean = (self.states * self.real[..., None]).sum(1) / self.real.sum(1, keepdim=True)
        return torch.cat([self.user, mean], 1)


class Network(nn.Module):
    """T5's vocabulary is the words, then the items. The users' tokens end with one for a new user.

    A user's embedding is random and frozen, like the digits of P5's ids, so its state learns of the user from
    the history alone. Learned embeddings are no more accurate, and store attributes that no prompt can hide.
    """

    def __init__(self, t5: T5Model, tokenizer: Tokenizer, task: Task, items: int, users: int) -> None:
        super().__init__()
        self.t5: Any = t5
        self.tokenizer, self.task, self.items, self.new_user = tokenizer, task, items, users
        self.first_item = t5.config.vocab_size - items
        scale = self.item_vectors.detach().std()
        self.user_vectors = nn.Parameter(torch.randn(users + 1, self.width) * scale, requires_grad=False)
        self.item_bias = nn.Parameter(torch.zeros(items))
        self.wording = self.words(WORDING[task])

    @property
    def device(self) -> torch.device:
        return self.item_bias.device

    @property
    def width(self) -> int:
        return int(self.t5.config.d_model)

    @property
    def prefix_shape(self) -> tuple[int, int, int]:
        """Attention layers, heads and head size."""
        config = self.t5.config
        return config.num_layers + 2 * config.num_decoder_layers, config.num_heads, config.d_kv

    @property
    def item_vectors(self) -> Tensor:
        """Scores are decoder states times these, plus `item_bias`. Only items can be an answer."""
        table: Tensor = self.t5.shared.weight
        return table[self.first_item :]

    def tensor(self, values: np.ndarray[Any, Any]) -> Tensor:
        return torch.as_tensor(values, device=self.device)

    def words(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def item_tokens(self, items: Ints) -> Ints:
        return np.where(items == MISSING, START, items + self.first_item)

    def scores(self, decoder: Tensor) -> Tensor:
        return functional.linear(decoder, self.item_vectors, self.item_bias)

    def encoder_input(self, users: Ints, items: Ints, words: list[int] | None = None) -> Ints:
        """What the encoder reads: a user, the task's wording or other `words`, and the items."""
        wording = np.tile(self.wording if words is None else words, (len(users), 1))
        return np.column_stack([users, wording, self.item_tokens(items)])

    def read(self, windows: Windows, users: Ints, prefix: Prefix | None = None) -> tuple[Encoded, Tensor]:
        """The encoder's and the decoder's states of `windows`, with the tokens of `users`."""
        encoded = self.encode(self.encoder_input(users, windows.earlier), prefix)
        return encoded, self.decode(encoded, self.item_tokens(windows.recent), prefix)

    def encode(self, tokens: Ints, prefix: Prefix | None = None) -> Encoded:
        encoder, ids = self.t5.encoder, self.tensor(tokens)
        x = torch.cat([self.user_vectors[ids[:, :1]], self.t5.shared(ids[:, 1:])], 1)
        real = functional.pad(ids[:, 1:] != START, (1, 0), value=True)
        bias = _position_bias(encoder, x) + _padding(real)
        for layer, block in enumerate(encoder.block):
            own, dense = block.layer
            x = x + _attend(own.SelfAttention, _norm(own.layer_norm, x), None, bias, prefix, layer)
            x = x + dense.DenseReluDense(_norm(dense.layer_norm, x))
        return Encoded(_norm(encoder.final_layer_norm, x), real)

    def decode(self, encoded: Encoded, tokens: Ints, prefix: Prefix | None = None) -> Tensor:
        """The decoder's states, (rows, tokens, width), scaled as T5 scales them before its output layer."""
        decoder, x, padding = self.t5.decoder, encoded.states, _padding(encoded.real)
        y = self.t5.shared(self.tensor(tokens))
        bias = _position_bias(decoder, y)
        bias = bias + torch.full_like(bias, BLOCKED).triu(1)
        for depth, block in enumerate(decoder.block):
            own, cross, dense = block.layer
            layer = len(self.t5.encoder.block) + 2 * depth
            y = y + _attend(own.SelfAttention, _norm(own.layer_norm, y), None, bias, prefix, layer)
            y = y + _attend(cross.EncDecAttention, _norm(cross.layer_norm, y), x, padding, prefix, layer + 1)
            y = y + dense.DenseReluDense(_norm(dense.layer_norm, y))
        return _norm(decoder.final_layer_norm, y).mul(self.width**-0.5)


def _padding(real: Tensor) -> Tensor:
    return torch.where(real, 0.0, BLOCKED)[:, None, None]


def _norm(layer: Any, x: Tensor) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:], layer.weight, layer.variance_epsilon)


def _position_bias(stack: Any, x: Tensor) -> Tensor:
    bias: Tensor = stack.block[0].layer[0].SelfAttention.compute_bias(x.shape[1], x.shape[1])
    return bias


def _attend(
    attention: Any, x: Tensor, source: Tensor | None, bias: Tensor, prefix: Prefix | None, layer: int
) -> Tensor:
    source = x if source is None else source
    queries, keys, values = (
        projected.unflatten(-1, (attention.n_heads, -1)).transpose(1, 2)
        for projected in (attention.q(x), attention.k(source), attention.v(source))
    )
    if prefix is not None:
        keys = torch.cat([keys, prefix.keys[layer].expand(len(x), -1, -1, -1)], 2)
        values = torch.cat([values, prefix.values[layer].expand(len(x), -1, -1, -1)], 2)
        extra = prefix.bias[layer][:, :, None]
        shape = np.broadcast_shapes(bias.shape[:3], extra.shape[:3])
        bias = torch.cat([bias.expand(*shape, -1), extra.expand(*shape, -1)], 3)
    weights = (queries @ keys.transpose(2, 3)).add_(bias).softmax(-1)
    mixed: Tensor = attention.o((weights @ values).transpose(1, 2).flatten(2))
    return mixed

"""The recommender: transformers' T5, with a token for each item and each user.

T5's own forward pass has no place for per-layer prefixes that differ between the rows of a batch, so
`Network` runs T5's layers itself. Without prefixes it gives T5's states.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer, models
from torch import Tensor, nn
from torch.nn import functional
from transformers import T5Model

from recaudit.fair.config import Task
from recaudit.fair.model.histories import EARLIER, MISSING, Windows
from recaudit.stats.arrays import Flags, Ints

WORDING: dict[Task, str] = {"sequential": "history", "direct": "choose"}
"""The encoder reads `<user> wording <item> <item> ...`, and then any candidates."""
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

    def first(self, layers: int | None) -> "Prefix":
        """For the first `layers` only."""
        return Prefix(self.keys[:layers], self.values[:layers], self.bias[:layers])


@dataclass(frozen=True)
class Offer:
    """Candidates in the prompt: `items` is (rows, candidates), padded with `MISSING`.

    Each attends to the user and the history, and to no other candidate. So their order can't matter, and one
    pass can teach many choices: `shown`, (rows, steps, candidates), says which each step of the decoder sees.
    """

    items: Ints
    shown: Flags

    @classmethod
    def of(cls, items: Ints) -> "Offer":
        return cls(items, (items != MISSING)[:, None])


@dataclass(frozen=True)
class Encoded:
    """The encoder's last states, (rows, tokens, width), and which tokens are not padding."""

    states: Tensor
    real: Tensor
    candidates: Tensor | None = None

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
        self.candidates = 0
        """How many it has learned to choose among in its prompt, if any."""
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
    def is_pretrained(self) -> bool:
        return not isinstance(self.tokenizer.model, models.WordLevel)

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

    def half_precision(self) -> AbstractContextManager[object]:
        """For training a pretrained model: bfloat16 products, where the hardware has them."""
        if self.device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))
        return torch.autocast(self.device.type, torch.bfloat16, enabled=native and self.is_pretrained)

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

    def read(
        self, windows: Windows, users: Ints, prefix: Prefix | None = None, offer: Offer | None = None
    ) -> tuple[Encoded, Tensor]:
        """The encoder's and the decoder's states of `windows`, with the tokens of `users`."""
        encoded = self.encode(self.encoder_input(users, windows.earlier), prefix, offer)
        return encoded, self.decode(encoded, self.item_tokens(windows.recent), prefix, offer)

    def encode(self, tokens: Ints, prefix: Prefix | None = None, offer: Offer | None = None) -> Encoded:
        encoder, ids = self.t5.encoder, self.tensor(tokens)
        x = torch.cat([self.user_vectors[ids[:, :1]], self.t5.shared(ids[:, 1:])], 1)
        real = functional.pad(ids[:, 1:] != START, (1, 0), value=True)
        if offer is None:
            bias = _position_bias(encoder, x.shape[1]) + _padding(real)
        else:
            # The task's first word marks an item as a candidate.
            marked = self.t5.shared(self.tensor(self.item_tokens(offer.items))) + x[:, 1:2]
            x, bias = torch.cat([x, marked], 1), self._bias_with_candidates(real, marked.shape[1])
        for layer, block in enumerate(encoder.block):
            own, dense = block.layer
            x = x + _attend(own.SelfAttention, _norm(own.layer_norm, x), None, bias, prefix, layer)
            x = x + dense.DenseReluDense(_norm(dense.layer_norm, x))
        x, length = _norm(encoder.final_layer_norm, x).float(), real.shape[1]
        return Encoded(x[:, :length], real, None if offer is None else x[:, length:])

    def _bias_with_candidates(self, real: Tensor, count: int) -> Tensor:
        """All candidates stand at one place, after the longest history."""
        length, end = real.shape[1], 1 + len(self.wording) + EARLIER
        places = self.tensor(np.r_[np.arange(length), np.full(count, end)])
        bias = _position_bias(self.t5.encoder, end + 1)[:, :, places][..., places]
        itself = torch.diag(places == end)
        return bias + _padding(functional.pad(real, (0, count))[:, None] | itself)

    def decode(
        self, encoded: Encoded, tokens: Ints, prefix: Prefix | None = None, offer: Offer | None = None
    ) -> Tensor:
        """The decoder's states, (rows, tokens, width), scaled as T5 scales them before its output layer."""
        decoder, x, padding = self.t5.decoder, encoded.states, _padding(encoded.real)
        if offer is not None and encoded.candidates is not None:
            x, shown = torch.cat([x, encoded.candidates], 1), _padding(self.tensor(offer.shown))
            padding = torch.cat([padding.expand(-1, -1, shown.shape[2], -1), shown], 3)
        y = self.t5.shared(self.tensor(tokens))
        bias = _position_bias(decoder, y.shape[1])
        bias = bias + torch.full_like(bias, BLOCKED).triu(1)
        for depth, block in enumerate(decoder.block):
            own, cross, dense = block.layer
            layer = len(self.t5.encoder.block) + 2 * depth
            y = y + _attend(own.SelfAttention, _norm(own.layer_norm, y), None, bias, prefix, layer)
            y = y + _attend(cross.EncDecAttention, _norm(cross.layer_norm, y), x, padding, prefix, layer + 1)
            y = y + dense.DenseReluDense(_norm(dense.layer_norm, y))
        return _norm(decoder.final_layer_norm, y).mul(self.width**-0.5)


def _padding(real: Tensor) -> Tensor:
    """A bias on attention, from which keys are real: (rows, keys), or (rows, queries, keys)."""
    return torch.where(real, 0.0, BLOCKED).view(len(real), 1, -1, real.shape[-1])


def _norm(layer: Any, x: Tensor) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:], layer.weight, layer.variance_epsilon)


def _position_bias(stack: Any, length: int) -> Tensor:
    bias: Tensor = stack.block[0].layer[0].SelfAttention.compute_bias(length, length)
    return bias


def _attend(
    attention: Any, x: Tensor, source: Tensor | None, bias: Tensor, prefix: Prefix | None, layer: int
) -> Tensor:
    source = x if source is None else source
    queries, keys, values = (
        projected.unflatten(-1, (attention.n_heads, -1))
        for projected in (attention.q(x), attention.k(source), attention.v(source))
    )
    if prefix is not None and layer < len(prefix.keys):
        # With tokens before heads, each row is extended by one contiguous copy.
        keys, values = (
            torch.cat(
                [own, more[layer].transpose(1, 2).contiguous().to(own.dtype).expand(len(x), -1, -1, -1)], 1
            )
            for own, more in ((keys, prefix.keys), (values, prefix.values))
        )
        extra = prefix.bias[layer][:, :, None]
        shape = np.broadcast_shapes(bias.shape[:3], extra.shape[:3])
        bias = torch.cat([bias.expand(*shape, -1), extra.expand(*shape, -1)], 3)
    queries, keys, values = (part.transpose(1, 2) for part in (queries, keys, values))
    if torch.is_grad_enabled():  # the fused kernel has no gradient for the bias
        read = (queries @ keys.transpose(2, 3)).add_(bias).softmax(-1) @ values
    else:
        read = functional.scaled_dot_product_attention(queries, keys, values, bias, scale=1)
    mixed: Tensor = attention.o(read.transpose(1, 2).flatten(2))
    return mixed

"""The forward pass of the recommender over a batch of requests, with or without protection."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from recaudit.fair.model.histories import MISSING, Requests
from recaudit.fair.model.network import Encoded, Network, Offer, Prefix
from recaudit.fair.model.trained import Model

Head = Callable[[Tensor, Requests], tuple[Tensor, Tensor]]
"""In place of the output layer: from the decoder's states to altered states, and every item's score."""


@dataclass(frozen=True)
class Treatment:
    """What is done to the frozen model; by default, nothing."""

    prefix: Prefix | None = None
    head: Head | None = None


@dataclass(frozen=True)
class Outputs:
    """The states and the scores for each request. An item that can't be given scores −∞."""

    encoded: Encoded
    decoder: Tensor
    scores: Tensor


def batch_size(network: Network) -> int:
    """Rows whose states and scores stay small enough for a processor's cache, or a modest GPU's memory."""
    return int(np.clip(2**22 // network.items, 16, 256 if network.device.type == "cpu" else 1024))


@torch.no_grad()
def forward(
    model: Model, requests: Requests, treatment: Treatment, offer: Offer | None = None, quickly: bool = False
) -> Outputs:
    """`quickly` reads a pretrained model in half precision. Served lists never are."""
    with model.network.half_precision() if quickly else nullcontext():
        encoded, states = _read(model.network, requests, treatment.prefix, offer)
    head = treatment.head
    states, scores = head(states, requests) if head else (states, model.network.scores(states))
    return Outputs(encoded, states, mask_seen(model, scores, requests))


@torch.no_grad()
def decoder_states(model: Model, requests: Requests, prefix: Prefix | None = None) -> Tensor:
    """For training on: a pretrained model's are computed in half precision."""
    batches = requests.batches(batch_size(model.network))
    with model.network.half_precision():
        return torch.cat([_read(model.network, batch, prefix, None)[1] for batch in batches])


def mask_seen(model: Model, scores: Tensor, requests: Requests) -> Tensor:
    """`scores`, changed in place to rule out what each user has had, unless users return to items."""
    if not model.repeats:
        rows, items = requests.past
        scores.view(-1).index_fill_(0, model.network.tensor(rows * scores.shape[1] + items), -torch.inf)
    return scores


def best(scores: Tensor, k: int) -> Tensor:
    """Each row's top items, with `MISSING` where too few are left."""
    values, items = scores.topk(min(k, scores.shape[1]))
    return items.masked_fill_(values == -torch.inf, MISSING)


def _read(
    network: Network, requests: Requests, prefix: Prefix | None, offer: Offer | None
) -> tuple[Encoded, Tensor]:
    windows = requests.windows()
    encoded, states = network.read(windows, requests.tokens, prefix, offer)
    return encoded, states[np.arange(len(requests)), windows.length - 1].float()

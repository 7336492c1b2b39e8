"""One pass of the recommender over a batch of requests, with or without protection."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from recaudit.fair.histories import NOTHING, Moments
from recaudit.fair.model import Model
from recaudit.fair.network import Encoded, Network, Prefix

Finish = Callable[[Tensor, Moments], tuple[Tensor, Tensor]]
"""From the decoder's states to the states that are used, and every item's score."""


@dataclass(frozen=True)
class Treatment:
    """What is done to the frozen model; by default, nothing."""

    prefix: Prefix | None = None
    finish: Finish | None = None


@dataclass(frozen=True)
class Answers:
    """Everything that the recommender holds about each request. An item that can't be given scores −∞."""

    encoded: Encoded
    decoder: Tensor
    scores: Tensor


def batch_size(network: Network) -> int:
    """Rows whose states and scores stay small enough for a processor's cache, or a modest GPU's memory."""
    return int(np.clip(2**22 // network.items, 16, 256 if network.device.type == "cpu" else 1024))


@torch.no_grad()
def answer(model: Model, moments: Moments, treatment: Treatment) -> Answers:
    encoded, states = _read(model.network, moments, treatment.prefix)
    finish = treatment.finish
    states, scores = finish(states, moments) if finish else (states, model.network.scores(states))
    return Answers(encoded, states, unseen(model, scores, moments))


@torch.no_grad()
def decoder_states(model: Model, moments: Moments, prefix: Prefix | None = None) -> Tensor:
    batches = moments.batches(batch_size(model.network))
    return torch.cat([_read(model.network, batch, prefix)[1] for batch in batches])


def unseen(model: Model, scores: Tensor, moments: Moments) -> Tensor:
    """`scores`, changed in place to rule out what each user has had, unless users return to items."""
    if not model.repeats:
        rows, items = moments.past
        scores.view(-1).index_fill_(0, model.network.tensor(rows * scores.shape[1] + items), -torch.inf)
    return scores


def best(scores: Tensor, k: int) -> Tensor:
    """Each row's top items, with `NOTHING` where too few are left."""
    values, items = scores.topk(min(k, scores.shape[1]))
    return items.masked_fill_(values == -torch.inf, NOTHING)


def _read(network: Network, moments: Moments, prefix: Prefix | None) -> tuple[Encoded, Tensor]:
    windows = moments.windows()
    encoded, states = network.read(windows, moments.tokens, prefix)
    return encoded, states[np.arange(len(moments)), windows.length - 1]

"""Training prompts on L_rec − λ·L_dis, against the paper's classifier on the user token."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recaudit.fair.model.attributes import Attribute
from recaudit.fair.model.loss import RecommendationLoss, Tick, descend
from recaudit.fair.model.mlp import classifier
from recaudit.fair.model.network import Prefix
from recaudit.fair.model.trained import Model
from recaudit.fair.paper.prompts import Mixture, as_prefix, blank_prompt

_WINDOWS, _LABELLED, _PRETRAINED_LABELLED = 32, 512, 160
_USERS_A_DIRECTION = 4
_HIGH_BIAS, _PRETRAINED_HIGH_BIAS = 10.0, 30.0
"""Enough to outweigh the attention logits, which are far larger in a pretrained T5."""


class _Discriminator:
    """L_dis for one attribute: the classifier's loss, and that of the best linear one.

    A prompt can fool one classifier and hide nothing from the next. The linear one is solved afresh on every
    batch, so the prompt can't overfit to it.
    """

    def __init__(self, model: Model, attribute: Attribute) -> None:
        self.model, self.attribute = model, attribute
        self.histories = model.histories.before("valid")
        self.shares = model.network.tensor(attribute.shares)
        self.classifier = classifier(model.network.width, len(attribute.values)).to(model.network.device)
        self.optimiser = torch.optim.AdamW(self.classifier.parameters(), 1e-3, weight_decay=0.1, fused=True)

    def __call__(self, prefix: Prefix, rng: np.random.Generator) -> Tensor:
        """Update the classifier on a batch, and return L_dis, less its value for a blind guess."""
        network = self.model.network
        users = rng.permutation(self.attribute.fit)[
            : _PRETRAINED_LABELLED if network.is_pretrained else _LABELLED
        ]
        earlier = self.histories.near_end(users, rng).windows().earlier
        with network.half_precision():
            states = network.encode(network.encoder_input(users, earlier), prefix).user
        labels = network.tensor(self.attribute.labels[users])

        def loss(inputs: Tensor) -> Tensor:
            return functional.cross_entropy(self.classifier(inputs) + self.shares.log(), labels)

        descend(self.optimiser, loss(states.detach()))
        # A classifier that is reliably wrong reveals the attribute too, so going below chance earns nothing.
        deep = (loss(states) + self.shares.log()[labels].mean()).clamp(max=0)
        targets = functional.one_hot(labels, len(self.shares)) / self.shares.sqrt()
        return (deep - _explained_variance(states, targets) / 2) / math.sqrt(len(self.shares) - 1)


def _explained_variance(states: Tensor, targets: Tensor) -> Tensor:
    """The variance of `targets` that a linear function of `states` explains: twice the log-loss saved."""
    centred = states - states.mean(0)
    scaled = centred * (centred.square().mean(0) + 1e-8).rsqrt()
    if states.shape[1] > len(states):
        # With more dimensions than users, any labels are explained in full: keep the leading directions.
        axes = torch.linalg.svd(scaled.detach(), full_matrices=False).Vh
        scaled = scaled @ axes[: len(states) // _USERS_A_DIRECTION + 1].T
    moments = scaled.T @ targets / len(states)
    covariance = scaled.T @ scaled / len(states) + 0.01 * torch.eye(scaled.shape[1], device=states.device)
    total: Tensor = (moments * torch.linalg.solve(covariance, moments)).sum()
    return total


def train_prompt(
    model: Model, attribute: Attribute, strength: float, steps: int, start: Tensor | None, tick: Tick
) -> Tensor:
    """One attribute's prompt at λ = `strength`, going on from `start` if that is given."""
    if start is None:
        start = blank_prompt(model.network)
        if strength:
            # Start with the encoder attending only to the prompt, so that L_rec restores just what it needs.
            # From a low bias, L_dis tends to find a prompt that re-encodes the attribute, and leaves it in.
            high = _PRETRAINED_HIGH_BIAS if model.network.is_pretrained else _HIGH_BIAS
            start[: model.network.t5.config.num_layers, ..., -1] = high
    prompt = nn.Parameter(start.clone())
    _train_adversarially(
        model, [attribute], [prompt], lambda _: (as_prefix(prompt[None]), [strength]), steps, 0.1, tick
    )
    return prompt.detach()


def train_mixture(
    model: Model,
    mixture: Mixture,
    attributes: list[Attribute],
    strengths: list[float],
    steps: int,
    tick: Tick,
) -> None:
    """Train `mixture` on random subsets of two attributes or more."""

    def draw(rng: np.random.Generator) -> tuple[Prefix, list[float]]:
        hidden = rng.permutation(len(attributes)) < rng.integers(2, len(attributes) + 1)
        return mixture(model.network.tensor(hidden[None])), list(hidden * strengths / hidden.sum())

    _train_adversarially(model, attributes, list(mixture.parameters()), draw, steps, 0.03, tick)


def _train_adversarially(
    model: Model,
    attributes: list[Attribute],
    parameters: list[nn.Parameter],
    draw: Callable[[np.random.Generator], tuple[Prefix, list[float]]],
    steps: int,
    rate: float,
    tick: Tick,
) -> None:
    """Alternate updates of fresh classifiers and of `parameters`. `draw` gives a prefix and each one's λ."""
    network, histories = model.network, model.histories.before("valid")
    rng = np.random.default_rng(int(torch.randint(2**32, ())))
    recommendation_loss = RecommendationLoss(network, histories, model.repeats)
    discriminators = [_Discriminator(model, attribute) for attribute in attributes]
    optimiser = torch.optim.Adam(parameters, rate, betas=(0.9, 0.95), fused=True)
    active = np.flatnonzero(histories.lengths)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = rate * min(1, 2 * (1 - step / steps))
        prefix, strengths = draw(rng)
        requests = histories.near_end(rng.choice(active, _WINDOWS), rng)
        windows = replace(requests, sizes=requests.sizes - 1).windows()
        loss = recommendation_loss(windows, rng, step, prefix)
        for strength, discriminator in zip(strengths, discriminators, strict=True):
            if strength:
                loss = loss - strength * discriminator(prefix, rng)
        descend(optimiser, loss)
        tick()

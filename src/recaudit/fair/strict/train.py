"""Training a filter: the state against an adversary, then the item offsets by dual ascent."""

import copy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recaudit.fair.model.forward import batch_size, best, decoder_states, mask_seen
from recaudit.fair.model.loss import Tick, descend, sampling_chances
from recaudit.fair.model.mlp import mlp
from recaudit.fair.model.network import Prefix
from recaudit.fair.model.trained import Model
from recaudit.fair.strict.attribute_estimator import AttributeEstimator, leanings_of
from recaudit.fair.strict.filter import Filter
from recaudit.fair.strict.list_adversary import ListAdversary

_REQUESTS, _STEPS_BACK, _LIST_STEPS_BACK = 72_000, 16, 5
_BATCH, _RATE = 512, 2e-3
_WARM_UP_STEPS = 60
_LIST_LENGTH, _ASCENTS, _ASCENT_BATCH = 10, 60, 1500


class _Batch(NamedTuple):
    rows: Tensor
    before: Tensor
    leanings: Tensor
    after: Tensor
    offsets: Tensor | None


class FilterTrainer:
    """Trains one filter for the attributes of `estimators`, at one λ after another.

    It learns from leanings, not from attributes, so it can use every user's training history, at its last few
    points. Earlier points are unlike the requests that are served. With only the last, the offsets would
    overfit: errors in one half of the users would mirror those in the other, and an attacker could use that.
    """

    def __init__(self, model: Model, prefix: Prefix | None, estimators: list[AttributeEstimator]) -> None:
        self.model, network = model, model.network
        self.rng = np.random.default_rng(int(torch.randint(2**32, ())))
        histories = model.histories.before("valid")
        active = self.rng.permutation(np.flatnonzero(histories.lengths))
        back, place = np.divmod(np.arange(min(_REQUESTS, _STEPS_BACK * len(active))), len(active))
        users = active[place]
        self.requests = histories.before_end(users, back)
        self.latest = np.flatnonzero(back < _LIST_STEPS_BACK)
        self.states = decoder_states(model, self.requests, prefix)
        self.leanings = torch.cat(
            [leanings_of(network, estimators, part) for part in self.requests.batches(4096)]
        )
        self.classes = [len(estimator.shares) for estimator in estimators]
        self.covariance = self.leanings.T @ self.leanings / len(users)
        self.chances = network.tensor(sampling_chances(histories).astype(np.float32))

        self.filter = Filter(network.width, network.items, sum(self.classes)).to(network.device)
        self.adversaries = nn.ModuleList([mlp([network.width, 192, 64, sum(self.classes)])])
        if self.filter.lean is not None:
            self.adversaries.append(ListAdversary(model, self.requests, sum(self.classes)))
        self.adversaries.to(network.device)
        variances, axes = torch.linalg.eigh(self.states.T.cov())
        variances = variances.clamp(min=0) + 1e-4 * variances.mean() + 1e-12
        with torch.no_grad():
            self.filter.centre.copy_(self.states.mean(0))
            self.filter.whiten.copy_(axes * variances.rsqrt())
            self.filter.colour.copy_((axes * variances.sqrt()).T)
            self.filter.noise.copy_(
                torch.diag(0.7 * (0.02 * variances.mean() / variances).sqrt().clamp(max=1))
            )
        self.whitened = self.filter.whitened(self.states)
        self.vectors = network.item_vectors @ self.filter.colour.T
        self.bias = network.scores(self.filter.centre)

    def train(self, strengths: list[float], steps: int, tick: Tick) -> Filter:
        """Go on training at these λ, one an attribute, and return a finished filter."""
        weights = self._weights(strengths)
        self._cancel_linear(self.filter, 10 * weights)
        layer = self._train_adversarially(weights, steps, tick).requires_grad_(False)
        self._cancel_linear(layer, 3 * weights)
        self._balance(layer, self._weights([20 + 10 * strength for strength in strengths]))
        return layer

    def _weights(self, strengths: list[float]) -> Tensor:
        """Each value's share of its attribute's λ: leakage is an average over the values."""
        shares = [strength / (count - 1) for strength, count in zip(strengths, self.classes, strict=True)]
        return self.model.network.tensor(np.repeat(shares, self.classes).astype(np.float32))

    def _ridge(self, weights: Tensor) -> Tensor:
        inverse: Tensor = torch.linalg.inv(self.covariance + torch.diag(1 / weights))
        return inverse

    @torch.no_grad()
    def _cancel_linear(self, layer: Filter, weights: Tensor) -> None:
        """Shift away what is linear in the leanings, in closed form."""
        moved = layer.perturb(self.whitened, self.leanings, torch.zeros_like(self.whitened))
        layer.shift.add_(self._ridge(weights) @ self.leanings.T @ (moved - moved.mean(0)) / len(moved))

    def _sample(self) -> _Batch:
        """Random requests, with their states before and after the filter."""
        rows = self.model.network.tensor(self.rng.integers(len(self.states), size=_BATCH))
        before, leanings = self.whitened[rows], self.leanings[rows]
        after = self.filter.perturb(before, leanings, torch.randn_like(before))
        return _Batch(rows, before, leanings, after, self.filter.state_offsets(after, leanings))

    def _predictions(self, batch: _Batch) -> Tensor:
        """Adversaries × rows × leanings."""
        predictions = [self.adversaries[0](batch.after)]
        if batch.offsets is not None:
            scores = functional.linear(batch.after, self.vectors, self.bias) + batch.offsets
            predictions.append(self.adversaries[1](scores, batch.rows))
        return torch.stack(predictions)

    def _score_change(self, batch: _Batch) -> Tensor:
        """The cross-entropy of the new scores against the old, over a sample of items."""
        sampled = torch.rand_like(self.chances) < self.chances
        vectors, bias = self.vectors[sampled], (self.bias - self.chances.log())[sampled]
        old, new = (functional.linear(states, vectors, bias) for states in (batch.before, batch.after))
        if batch.offsets is not None:
            new = new + batch.offsets[:, sampled]
        return functional.cross_entropy(new, old.softmax(1))

    def _train_adversarially(self, weights: Tensor, steps: int, tick: Tick) -> Filter:
        """Minimise the change in the scores plus λ times what the adversaries explain of the leanings.

        Adversarial training oscillates, so the result is the filter's running average.
        """
        layer, average = self.filter, copy.deepcopy(self.filter)
        ours = torch.optim.Adam(layer.parameters(), _RATE, (0.5, 0.99), fused=True)
        theirs = torch.optim.AdamW(self.adversaries.parameters(), 3e-3, (0.5, 0.99), 1e-8, 0.1, fused=True)
        drift = torch.zeros_like(layer.shift)
        for step in range(steps):
            for _ in range(2 if step else _WARM_UP_STEPS):
                with torch.no_grad():
                    batch = self._sample()
                descend(theirs, (self._predictions(batch) - batch.leanings).square().mean(1).sum())

            batch = self._sample()
            predictions = self._predictions(batch)
            explained = (predictions * (2 * batch.leanings - predictions)).mean(1).sum(0)
            # The squared linear dependence, with one factor averaged over batches to take out its noise.
            linear = batch.leanings.T @ (batch.after - batch.after.mean(0)) / _BATCH
            ours.param_groups[0]["lr"] = _RATE * min(1, 2 * (1 - step / steps))
            descend(ours, self._score_change(batch) + weights @ (explained + (drift * linear).sum(1) * 2 / 3))
            with torch.no_grad():
                drift.lerp_(linear, 0.2)
                for mean, weight in zip(average.parameters(), layer.parameters(), strict=True):
                    mean.lerp_(weight, max(0.005, 4 / (step + 4)))
            tick()
        return average

    def _balance(self, layer: Filter, weights: Tensor) -> None:
        """Lower each item's score for the leanings that get it more often, until all get it alike.

        When the attribute is unknown, the most accurate scores under demographic parity are the original ones
        less a multiple of the leaning. The offsets are that problem's Lagrange multipliers.
        """
        network, ridge = self.model.network, self._ridge(weights)
        filtered = layer(self.states, self.leanings, self.requests)
        total, exposure = torch.zeros_like(layer.offsets), torch.zeros_like(network.item_bias)
        depth = min(_LIST_LENGTH, network.items)
        discount = 1 - torch.arange(depth, device=network.device) / (2 * depth)
        for step in range(_ASCENTS):
            excess = torch.zeros_like(layer.offsets.T).contiguous()
            drawn = self.rng.choice(self.latest, _ASCENT_BATCH)
            for rows in np.array_split(drawn, -(-len(drawn) // batch_size(network))):
                leanings = self.leanings[rows]
                scores = mask_seen(
                    self.model, layer.scores(network, filtered[rows], leanings), self.requests[rows]
                )
                top = best(scores, depth)
                given = discount * (top >= 0) / _ASCENT_BATCH
                items = top.clamp(min=0).flatten()
                exposure.index_add_(0, items, given.flatten())
                excess.index_add_(0, items, (given[..., None] * leanings[:, None]).flatten(0, 1))
            # The floor keeps a rarely shown item's offset from following noise.
            skew = excess.T / (exposure / (step + 1) + 0.004)
            layer.offsets.add_(0.15 * ridge @ (skew - layer.offsets / weights[:, None]))
            total += layer.offsets * (step >= _ASCENTS // 2)
        layer.offsets.copy_(total / (_ASCENTS - _ASCENTS // 2))

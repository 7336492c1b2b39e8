"""Training a filter: against an adversary on the state, then item offsets, then one on the lists."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recaudit.fair.model.forward import batch_size, best, decoder_states, mask_seen
from recaudit.fair.model.loss import Tick, sampling_chances
from recaudit.fair.model.mlp import mlp
from recaudit.fair.model.network import Prefix
from recaudit.fair.model.trained import Model
from recaudit.fair.strict.attribute_estimator import AttributeEstimator, joined
from recaudit.fair.strict.filter import SMALL_CATALOG, Filter
from recaudit.fair.strict.game import Game, explained
from recaudit.fair.strict.gap_adversary import GapAdversary
from recaudit.fair.strict.list_adversary import ListAdversary, Pools

_REQUESTS, _STEPS_BACK, _LIST_STEPS_BACK = 72_000, 16, 5
_BATCH = 512
_WARM_UP_STEPS = 60
_ASCENTS, _ASCENT_BATCH = 60, 1500
_OFFSET_SHARE = 0.7
"""Offsets that balance every item leave a pattern of their own in a list, so the state does the rest."""
_LIST_WEIGHT, _STATE_WEIGHT = 1.5, 0.2
"""Of λ, against the lists' adversary and the state's, in the last stage."""
_USUAL_VARIANCE, _LEAST_SHARE = 0.2, 0.05


class _Batch(NamedTuple):
    rows: Tensor
    before: Tensor
    leanings: Tensor
    after: Tensor
    offsets: Tensor | None


def updates(model: Model, steps: int) -> int:
    """Those of all stages, where the first has `steps`."""
    return steps if model.network.items <= SMALL_CATALOG else steps + steps // 2


class FilterTrainer:
    """Trains one filter for the attributes of `estimators`, at one λ after another.

    It learns from leanings, not from attributes, so it can use every user's training history, at its last few
    points. Earlier points are unlike the requests that are served. With only the last, the offsets would
    overfit: errors in one half of the users would mirror those in the other, and an attacker could use that.
    """

    def __init__(
        self, model: Model, prefix: Prefix | None, estimators: list[AttributeEstimator], length: int
    ) -> None:
        self.model, network, self.length = model, model.network, min(length, model.network.items)
        self.rng = np.random.default_rng(int(torch.randint(2**32, ())))
        histories = model.histories.before("valid")
        active = self.rng.permutation(np.flatnonzero(histories.lengths))
        back, place = np.divmod(np.arange(min(_REQUESTS, _STEPS_BACK * len(active))), len(active))
        users = active[place]
        self.requests = histories.before_end(users, back)
        self.latest = np.flatnonzero(back < _LIST_STEPS_BACK)
        self.states = decoder_states(model, self.requests, prefix)
        self.leanings = torch.cat(list(map(joined(network, estimators), self.requests.batches(4096))))
        self.classes = [len(estimator.shares) for estimator in estimators]
        self.covariance = self.leanings.T @ self.leanings / len(users)
        self.chances = network.tensor(sampling_chances(histories).astype(np.float32))

        self.filter = Filter(network.width, network.items, sum(self.classes)).to(network.device)
        self.adversary = mlp([network.width, 192, 64, sum(self.classes)]).to(network.device)
        self.gaps = None
        if self.filter.lean is not None:
            self.gaps = GapAdversary(model, self.requests, sum(self.classes), self.length).to(network.device)
        self.shares = torch.cat([estimator.shares for estimator in estimators])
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

    @cached_property
    def pools(self) -> Pools:
        return Pools(self.model, self.requests, self.states, self.length)

    def train(self, strengths: list[float], steps: int, tick: Tick) -> Filter:
        """Go on training at these λ, one an attribute, and return a finished filter."""
        weights = self._weights(strengths)
        self._cancel_linear(self.filter, 10 * weights)
        # In a small catalogue, the first stage has an adversary on the lists too, and is the only one.
        last = updates(self.model, steps) - steps
        layer = self._hide_from_states(weights, steps, tick)
        self._cancel_linear(layer, 3 * weights)
        self._balance(layer, self._weights([20 + 10 * strength for strength in strengths]))
        if not last:
            return layer
        layer.offsets.mul_(_OFFSET_SHARE)
        both = torch.stack([_STATE_WEIGHT * weights, _LIST_WEIGHT * self._list_weights(strengths)])
        return self._hide_from_lists(layer, both, last, tick)

    def _weights(self, strengths: list[float]) -> Tensor:
        """Each value's share of its attribute's λ: leakage is an average over the values."""
        shares = [strength / (count - 1) for strength, count in zip(strengths, self.classes, strict=True)]
        return self.model.network.tensor(np.repeat(shares, self.classes).astype(np.float32))

    def _list_weights(self, strengths: list[float]) -> Tensor:
        """Lists are judged by their worst value, so a rare value's AUC counts as much as a common one's."""
        each = self.model.network.tensor(np.repeat(np.divide(strengths, self.classes), self.classes)).float()
        shares = self.shares.clamp(_LEAST_SHARE, 1 - _LEAST_SHARE)
        return each * _USUAL_VARIANCE / (shares * (1 - shares).square())

    def _ridge(self, weights: Tensor) -> Tensor:
        inverse: Tensor = torch.linalg.inv(self.covariance + torch.diag(1 / weights))
        return inverse

    @torch.no_grad()
    def _cancel_linear(self, layer: Filter, weights: Tensor) -> None:
        """Shift away what is linear in the leanings, in closed form."""
        moved = layer.perturb(self.whitened, self.leanings, torch.zeros_like(self.whitened))
        layer.shift.add_(self._ridge(weights) @ self.leanings.T @ (moved - moved.mean(0)) / len(moved))

    def _sample(self, layer: Filter) -> _Batch:
        """Random requests, with their states before and after the filter."""
        rows = self.model.network.tensor(self.rng.integers(len(self.states), size=_BATCH))
        before, leanings = self.whitened[rows], self.leanings[rows]
        after = layer.perturb(before, leanings, torch.randn_like(before))
        return _Batch(rows, before, leanings, after, layer.state_offsets(after, leanings))

    def _guesses(self, batch: _Batch) -> Tensor:
        """Adversaries × rows × leanings."""
        guesses = [self.adversary(batch.after)]
        if self.gaps is not None and batch.offsets is not None:
            scores = functional.linear(batch.after, self.vectors, self.bias) + batch.offsets
            guesses.append(self.gaps(scores, batch.rows))
        return torch.stack(guesses)

    def _score_change(self, batch: _Batch) -> Tensor:
        """The cross-entropy of the new scores against the old, over a sample of items."""
        sampled = torch.rand_like(self.chances) < self.chances
        vectors, bias = self.vectors[sampled], (self.bias - self.chances.log())[sampled]
        old, new = (functional.linear(states, vectors, bias) for states in (batch.before, batch.after))
        if batch.offsets is not None:
            new = new + batch.offsets[:, sampled]
        return functional.cross_entropy(new, old.softmax(1))

    def _hide_from_states(self, weights: Tensor, steps: int, tick: Tick) -> Filter:
        """Minimise the change in the scores plus λ times what the adversaries explain of the leanings."""
        layer, drift = self.filter, torch.zeros_like(self.filter.shift)
        game = Game(
            layer, [*self.adversary.parameters(), *(self.gaps.parameters() if self.gaps else ())], steps
        )
        for step in range(steps):
            for _ in range(2 if step else _WARM_UP_STEPS):
                with torch.no_grad():
                    batch = self._sample(layer)
                game.teach(self._guesses(batch), batch.leanings)
            batch = self._sample(layer)
            # The squared linear dependence, with one factor averaged over batches to take out its noise.
            linear = batch.leanings.T @ (batch.after - batch.after.mean(0)) / _BATCH
            leaked = explained(self._guesses(batch), batch.leanings).sum(0) + (drift * linear).sum(1) * 2 / 3
            game.move(self._score_change(batch) + weights @ leaked)
            drift.lerp_(linear.detach(), 0.2)
            tick()
        return game.average

    def _hide_from_lists(self, layer: Filter, weights: Tensor, steps: int, tick: Tick) -> Filter:
        """Minimise the hits lost plus what both adversaries explain. `weights` has a row for each."""
        layer.requires_grad_(True)
        reader = ListAdversary(self.model.network, len(weights.T))
        game = Game(layer, [*self.adversary.parameters(), *reader.parameters()], steps)
        offsets = layer.offsets.T.contiguous()

        def guesses(after: Tensor, items: Tensor, listed: Tensor) -> Tensor:
            return torch.stack([self.adversary(after), reader(items, listed)])

        for step in range(-_WARM_UP_STEPS, steps):
            batch = self._sample(layer)
            pool = self.pools.items[batch.rows]
            scores = (functional.embedding(pool, self.vectors) @ batch.after[..., None])[..., 0]
            scores = scores + self.bias[pool] - (offsets[pool] @ batch.leanings[..., None])[..., 0]
            items, listed, cost = self.pools.lists(batch.rows, scores)
            if step >= 0:
                game.move(
                    cost + (weights * explained(guesses(batch.after, items, listed), batch.leanings)).sum()
                )
                tick()
            game.teach(guesses(batch.after.detach(), items, listed.detach()), batch.leanings)
        return game.average

    def _balance(self, layer: Filter, weights: Tensor) -> None:
        """Lower each item's score for the leanings that get it more often, until all get it alike.

        When the attribute is unknown, the most accurate scores under demographic parity are the original ones
        less a multiple of the leaning. The offsets are that problem's Lagrange multipliers.
        """
        network, ridge = self.model.network, self._ridge(weights)
        filtered = layer(self.states, self.leanings, self.requests)
        total, exposure = torch.zeros_like(layer.offsets), torch.zeros_like(network.item_bias)
        depth = self.length
        discount = 1 - torch.arange(depth, device=network.device) / (2 * depth)
        for step in range(_ASCENTS):
            excess = torch.zeros_like(layer.offsets.T).contiguous()
            drawn, table = self.rng.choice(self.latest, _ASCENT_BATCH), layer.item_table(network)
            for rows in np.array_split(drawn, -(-len(drawn) // batch_size(network))):
                leanings = self.leanings[rows]
                scores = mask_seen(
                    self.model, layer.scores(network, table, filtered[rows], leanings), self.requests[rows]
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

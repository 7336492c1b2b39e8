"""Training a screen: the state against an adversary, then the item offsets by dual ascent."""

import copy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from recaudit.fair.adversarial import Tick
from recaudit.fair.answering import batch_size, best, decoder_states, unseen
from recaudit.fair.guesser import Guesser, leanings_of
from recaudit.fair.learning import descend, rival_chances
from recaudit.fair.list_adversary import ListAdversary
from recaudit.fair.model import Model
from recaudit.fair.network import Prefix
from recaudit.fair.perceptrons import perceptron
from recaudit.fair.screen import Screen

_MOMENTS, _STEPS_BACK, _LIST_STEPS_BACK = 72_000, 16, 5
_BATCH, _RATE = 512, 2e-3
_HEAD_START = 60
_LIST_LENGTH, _ASCENTS, _ASCENT_BATCH = 10, 60, 1500


class _Round(NamedTuple):
    rows: Tensor
    before: Tensor
    leanings: Tensor
    after: Tensor
    tilt: Tensor | None


class ScreenTrainer:
    """Trains one screen for the attributes of `guessers`, at one λ after another.

    It learns from leanings, not from attributes, so every user's training history is material. It takes the
    last few moments of each. Earlier ones are unlike those that are served, and with only the last it would
    balance the lists so exactly that any half of the users would predict the other half, upside down.
    """

    def __init__(self, model: Model, prefix: Prefix | None, guessers: list[Guesser]) -> None:
        self.model, network = model, model.network
        self.rng = np.random.default_rng(int(torch.randint(2**32, ())))
        histories = model.histories.before("valid")
        active = self.rng.permutation(np.flatnonzero(histories.lengths))
        back, place = np.divmod(np.arange(min(_MOMENTS, _STEPS_BACK * len(active))), len(active))
        users = active[place]
        self.moments = histories.earlier(users, back)
        self.latest = np.flatnonzero(back < _LIST_STEPS_BACK)
        self.states = decoder_states(model, self.moments, prefix)
        self.leanings = torch.cat(
            [leanings_of(network, guessers, part) for part in self.moments.batches(4096)]
        )
        self.classes = [len(guesser.shares) for guesser in guessers]
        self.covariance = self.leanings.T @ self.leanings / len(users)
        self.chances = network.tensor(rival_chances(histories).astype(np.float32))

        self.screen = Screen(network.width, network.items, sum(self.classes)).to(network.device)
        self.adversaries = nn.ModuleList([perceptron([network.width, 192, 64, sum(self.classes)])])
        if self.screen.lean is not None:
            self.adversaries.append(ListAdversary(model, self.moments, sum(self.classes)))
        self.adversaries.to(network.device)
        variances, axes = torch.linalg.eigh(self.states.T.cov())
        variances = variances.clamp(min=0) + 1e-4 * variances.mean() + 1e-12
        with torch.no_grad():
            self.screen.centre.copy_(self.states.mean(0))
            self.screen.whiten.copy_(axes * variances.rsqrt())
            self.screen.colour.copy_((axes * variances.sqrt()).T)
            self.screen.noise.copy_(
                torch.diag(0.7 * (0.02 * variances.mean() / variances).sqrt().clamp(max=1))
            )
        self.whitened = self.screen.whitened(self.states)
        self.vectors = network.item_vectors @ self.screen.colour.T
        self.bias = network.scores(self.screen.centre)

    def train(self, strengths: list[float], steps: int, tick: Tick) -> Screen:
        """Go on training at these λ, one an attribute, and return a finished screen."""
        weights = self._weights(strengths)
        self._cancel_linear(self.screen, 10 * weights)
        screen = self._contest(weights, steps, tick).requires_grad_(False)
        self._cancel_linear(screen, 3 * weights)
        self._balance(screen, self._weights([20 + 10 * strength for strength in strengths]))
        return screen

    def _weights(self, strengths: list[float]) -> Tensor:
        """Each value's share of its attribute's λ: leakage is an average over the values."""
        shares = [strength / (count - 1) for strength, count in zip(strengths, self.classes, strict=True)]
        return self.model.network.tensor(np.repeat(shares, self.classes).astype(np.float32))

    def _ridge(self, weights: Tensor) -> Tensor:
        inverse: Tensor = torch.linalg.inv(self.covariance + torch.diag(1 / weights))
        return inverse

    @torch.no_grad()
    def _cancel_linear(self, screen: Screen, weights: Tensor) -> None:
        """Shift away what is linear in the leanings, in closed form."""
        moved = screen.move(self.whitened, self.leanings, torch.zeros_like(self.whitened))
        screen.shift.add_(self._ridge(weights) @ self.leanings.T @ (moved - moved.mean(0)) / len(moved))

    def _play(self) -> _Round:
        """Screen a batch, and let the adversaries guess."""
        rows = self.model.network.tensor(self.rng.integers(len(self.states), size=_BATCH))
        before, leanings = self.whitened[rows], self.leanings[rows]
        after = self.screen.move(before, leanings, torch.randn_like(before))
        return _Round(rows, before, leanings, after, self.screen.tilt(after, leanings))

    def _guesses(self, played: _Round) -> Tensor:
        """Adversaries × rows × leanings."""
        guesses = [self.adversaries[0](played.after)]
        if played.tilt is not None:
            scores = functional.linear(played.after, self.vectors, self.bias) + played.tilt
            guesses.append(self.adversaries[1](scores, played.rows))
        return torch.stack(guesses)

    def _change(self, played: _Round) -> Tensor:
        """The cross-entropy of the new scores against the old, over a sample of items."""
        rivals = torch.rand_like(self.chances) < self.chances
        vectors, bias = self.vectors[rivals], (self.bias - self.chances.log())[rivals]
        old, new = (functional.linear(states, vectors, bias) for states in (played.before, played.after))
        if played.tilt is not None:
            new = new + played.tilt[:, rivals]
        return functional.cross_entropy(new, old.softmax(1))

    def _contest(self, weights: Tensor, steps: int, tick: Tick) -> Screen:
        """Minimise the change in the scores plus λ times what the adversaries explain of the leanings.

        The players circle each other, so the result is the screen's running average.
        """
        screen, average = self.screen, copy.deepcopy(self.screen)
        ours = torch.optim.Adam(screen.parameters(), _RATE, (0.5, 0.99), fused=True)
        theirs = torch.optim.AdamW(self.adversaries.parameters(), 3e-3, (0.5, 0.99), 1e-8, 0.1, fused=True)
        drift = torch.zeros_like(screen.shift)
        for step in range(steps):
            for _ in range(2 if step else _HEAD_START):
                with torch.no_grad():
                    played = self._play()
                descend(theirs, (self._guesses(played) - played.leanings).square().mean(1).sum())

            played = self._play()
            guesses = self._guesses(played)
            explained = (guesses * (2 * played.leanings - guesses)).mean(1).sum(0)
            # The squared linear dependence, with one factor averaged over batches to take out its noise.
            linear = played.leanings.T @ (played.after - played.after.mean(0)) / _BATCH
            ours.param_groups[0]["lr"] = _RATE * min(1, 2 * (1 - step / steps))
            descend(ours, self._change(played) + weights @ (explained + (drift * linear).sum(1) * 2 / 3))
            with torch.no_grad():
                drift.lerp_(linear, 0.2)
                for mean, weight in zip(average.parameters(), screen.parameters(), strict=True):
                    mean.lerp_(weight, max(0.005, 4 / (step + 4)))
            tick()
        return average

    def _balance(self, screen: Screen, weights: Tensor) -> None:
        """Lower each item's score for the leanings that get it more often, until all get it alike.

        Scores less a multiple of the leaning are the most accurate way to parity when the attribute is not
        known; the offsets are that problem's Lagrange multipliers.
        """
        network, ridge = self.model.network, self._ridge(weights)
        screened = screen(self.states, self.leanings, self.moments)
        total, exposure = torch.zeros_like(screen.offsets), torch.zeros_like(network.item_bias)
        depth = min(_LIST_LENGTH, network.items)
        worth = 1 - torch.arange(depth, device=network.device) / (2 * depth)
        for step in range(_ASCENTS):
            excess = torch.zeros_like(screen.offsets.T).contiguous()
            drawn = self.rng.choice(self.latest, _ASCENT_BATCH)
            for rows in np.array_split(drawn, -(-len(drawn) // batch_size(network))):
                leanings = self.leanings[rows]
                scores = unseen(
                    self.model, screen.scores(network, screened[rows], leanings), self.moments[rows]
                )
                top = best(scores, depth)
                given = worth * (top >= 0) / _ASCENT_BATCH
                exposure.index_add_(0, top.clamp(min=0).flatten(), given.flatten())
                excess.index_add_(
                    0, top.clamp(min=0).flatten(), (given[..., None] * leanings[:, None]).flatten(0, 1)
                )
            # The floor keeps a rarely shown item's offset from following noise.
            skew = excess.T / (exposure / (step + 1) + 0.004)
            screen.offsets.add_(0.15 * ridge @ (skew - screen.offsets / weights[:, None]))
            total += screen.offsets * (step >= _ASCENTS // 2)
        screen.offsets.copy_(total / (_ASCENTS - _ASCENTS // 2))

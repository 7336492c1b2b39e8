"""Training a screen: the state against an adversary, then the item offsets by dual ascent."""

import copy

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recaudit.fair.adversarial import Tick, perceptron
from recaudit.fair.answering import batch_size, best, decoder_states, unseen
from recaudit.fair.guesser import Guesser, leanings_of
from recaudit.fair.learning import descend, rival_chances
from recaudit.fair.model import Model
from recaudit.fair.network import Prefix
from recaudit.fair.screen import Screen

_MOMENTS, _MOMENTS_A_USER = 72_000, 16
_BATCH, _RATE = 512, 2e-3
_HEAD_START = 60
_LIST_LENGTH, _ASCENTS, _ASCENT_BATCH = 10, 60, 1500


class ScreenTrainer:
    """Trains one screen for the attributes of `guessers`, at one λ after another.

    It learns from leanings, not from attributes, so every user's training history is material. It samples many
    moments of each: balancing just the lists that are served would tilt the rest of them the other way.
    """

    def __init__(self, model: Model, prefix: Prefix | None, guessers: list[Guesser]) -> None:
        self.model, network = model, model.network
        self.rng = np.random.default_rng(int(torch.randint(2**32, ())))
        histories = model.histories.before("valid")
        users = self.rng.permutation(np.tile(np.flatnonzero(histories.lengths), _MOMENTS_A_USER))[:_MOMENTS]
        self.moments = histories.lately(users, self.rng)
        self.states = decoder_states(model, self.moments, prefix)
        self.leanings = torch.cat(
            [leanings_of(network, guessers, part) for part in self.moments.batches(4096)]
        )
        self.classes = [len(guesser.shares) for guesser in guessers]
        self.covariance = self.leanings.T @ self.leanings / len(users)
        self.chances = network.tensor(rival_chances(histories).astype(np.float32))

        self.screen = Screen(network.width, network.items, sum(self.classes)).to(network.device)
        self.adversary = perceptron([network.width, 192, 64, sum(self.classes)]).to(network.device)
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

    def train(self, strengths: list[float], steps: int, tick: Tick) -> Screen:
        """Go on training at these λ, one an attribute, and return a finished screen."""
        # Leakage is an average over an attribute's values, so each value's share of λ falls with their number.
        shares = [strength / (count - 1) for strength, count in zip(strengths, self.classes, strict=True)]
        weights = self.model.network.tensor(np.repeat(shares, self.classes).astype(np.float32))
        self._cancel_linear(self.screen, 10 * weights)
        screen = self._contest(weights, steps, tick).requires_grad_(False)
        self._cancel_linear(screen, 3 * weights)
        self._balance(screen, 10 * weights)
        return screen

    def _ridge(self, weights: Tensor) -> Tensor:
        inverse: Tensor = torch.linalg.inv(self.covariance + torch.diag(1 / weights))
        return inverse

    @torch.no_grad()
    def _cancel_linear(self, screen: Screen, weights: Tensor) -> None:
        """Shift away what is linear in the leanings, in closed form."""
        moved = screen.move(self.whitened, self.leanings, torch.zeros_like(self.whitened))
        screen.shift += self._ridge(weights) @ self.leanings.T @ (moved - moved.mean(0)) / len(moved)

    def _batch(self) -> tuple[Tensor, Tensor, Tensor]:
        rows = self.model.network.tensor(self.rng.integers(len(self.states), size=_BATCH))
        before, leanings = self.whitened[rows], self.leanings[rows]
        return before, leanings, self.screen.move(before, leanings, torch.randn_like(before))

    def _contest(self, weights: Tensor, steps: int, tick: Tick) -> Screen:
        """Minimise the change in the scores plus λ times what the adversary explains of the leanings.

        The two players circle each other, so the result is the screen's running average.
        """
        network, screen = self.model.network, self.screen
        average = copy.deepcopy(screen)
        ours = torch.optim.Adam(screen.parameters(), _RATE, betas=(0.5, 0.99), fused=True)
        theirs = torch.optim.AdamW(
            self.adversary.parameters(), 3e-3, (0.5, 0.99), weight_decay=0.1, fused=True
        )
        vectors, bias = (
            network.item_vectors @ screen.colour.T,
            network.scores(screen.centre) - self.chances.log(),
        )
        drift = torch.zeros_like(screen.shift)
        for step in range(steps):
            for _ in range(2 if step else _HEAD_START):
                with torch.no_grad():
                    _, leanings, after = self._batch()
                descend(theirs, (self.adversary(after) - leanings).square().sum(1).mean())

            before, leanings, after = self._batch()
            rivals = torch.rand_like(self.chances) < self.chances
            old, new = (functional.linear(x, vectors[rivals], bias[rivals]) for x in (before, after))
            change = functional.cross_entropy(new, old.softmax(1))
            guesses = self.adversary(after)
            explained = (guesses * (2 * leanings - guesses)).mean(0)
            # The square of the linear dependence, with one factor averaged over batches to take out its noise.
            linear = leanings.T @ (after - after.mean(0)) / _BATCH
            ours.param_groups[0]["lr"] = _RATE * min(1, 2 * (1 - step / steps))
            descend(ours, change + weights @ (explained + (drift * linear).sum(1) * 2 / 3))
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
            drawn = self.rng.integers(len(screened), size=_ASCENT_BATCH)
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
            tilt = excess.T / (exposure / (step + 1) + 0.004)
            screen.offsets += 0.15 * ridge @ (tilt - screen.offsets / weights[:, None])
            total += screen.offsets * (step >= _ASCENTS // 2)
        screen.offsets.copy_(total / (_ASCENTS - _ASCENTS // 2))

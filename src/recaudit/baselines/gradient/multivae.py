"""Mult-VAE (Liang et al., 2018): items → hidden → latent → hidden → items, with a multinomial likelihood."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import linear

from recaudit.baselines.gradient import ops
from recaudit.baselines.ranking import Factors
from recaudit.baselines.registry import MultiVaeSettings
from recaudit.baselines.training import Training


class Batch:
    """Some users' histories, each scaled to length 1, by user and by item."""

    def __init__(self, history: sparse.csr_array, device: str) -> None:
        counts = np.diff(history.indptr)
        rows = np.repeat(np.arange(len(counts)), counts)
        scaled = sparse.csr_array(
            (counts[rows] ** -0.5, history.indices, history.indptr), shape=history.shape
        )
        self.by_user, self.by_item = ops.Sparse(scaled, device), ops.Sparse(scaled.T.tocsr(), device)
        self.item_order = torch.from_numpy(np.argsort(history.indices, kind="stable")).to(device)
        self.cells = torch.from_numpy(rows * history.shape[1] + history.indices).to(device)
        self.counts = torch.from_numpy(counts[:, None]).to(device)


class MultiVae:
    """The two layers as wide as the catalogue take nearly all the time; the first of them is kept sparse."""

    def __init__(
        self, data: Training, settings: MultiVaeSettings, rng: np.random.Generator, device: str
    ) -> None:
        self.settings, self.rng, self.dtype = settings, rng, ops.product_dtype(device)
        (users, items), hidden, latent = data.history.shape, settings.hidden, settings.latent
        self.steps = max(1, round(users / settings.batch_size))
        groups = np.array_split(rng.permutation(users), self.steps)
        self.batches = [Batch(data.history[group], device) for group in groups]
        self.places = np.argsort(np.concatenate(groups))

        self.first, self.last = (ops.xavier(rng, items, hidden, device) for _ in range(2))
        # Starting from the items' popularity saves the epochs that would be spent on learning it.
        popularity = np.log1p(data.history.sum(axis=0))
        self.last_bias = torch.from_numpy(popularity - popularity.mean()).to(device)
        inner = [ops.xavier(rng, 2 * latent, hidden, device), ops.xavier(rng, hidden, latent, device)]
        biases = [torch.zeros(size, device=device) for size in (hidden, 2 * latent, hidden)]
        self.inner = [weight.requires_grad_() for weight in (*inner, *biases)]
        weights = [self.first, self.last, self.last_bias, *self.inner]
        self.adam = ops.Adam(weights, settings.learning_rate)

    def epoch(self) -> None:
        for index in self.rng.permutation(self.steps):
            batch, dropout = self.batches[index], self.settings.dropout
            kept = (self.rng.random(len(batch.cells), np.float32) >= dropout) / np.float32(1 - dropout)
            noise = self.rng.standard_normal((len(batch.counts), self.settings.latent), np.float32)
            beta = self.settings.beta * min(1, self.adam.steps / self.settings.anneal_steps)
            draws = (torch.from_numpy(draw).to(self.first.device) for draw in (kept, noise))
            with torch.enable_grad():
                self.adam.step(self.gradients(batch, beta, *draws))

    def gradients(self, batch: Batch, beta: float, kept: Tensor, noise: Tensor) -> list[Tensor]:
        """Of the mean over the batch of -ln p(items | z) + beta × KL. `kept` multiplies the inputs."""
        values, users = batch.by_user.values * kept, len(noise)
        encoded = batch.by_user.times(self.first, values).requires_grad_()
        hidden, divergence = self._middle(encoded, noise, self.dtype)

        last, fixed = self.last.to(self.dtype), hidden.detach()
        of_logits = (
            linear(fixed, last, self.last_bias.to(self.dtype))
            .softmax(dim=1)
            .mul_((batch.counts / users).to(self.dtype))
        )
        of_logits.view(-1)[batch.cells] -= 1 / users

        of_encoded, *of_inner = torch.autograd.grad(
            ((hidden * (of_logits @ last)).sum() + beta * divergence / users), [encoded, *self.inner]
        )
        of_first = batch.by_item.times(of_encoded, values[batch.item_order])
        return [of_first, of_logits.T @ fixed, of_logits.sum(0), *of_inner]

    def _middle(self, encoded: Tensor, noise: Tensor | float, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """The decoder's hidden layer, and the summed KL divergence from the prior."""
        down, up, first_bias, down_bias, up_bias = (weight.to(dtype) for weight in self.inner)
        mean, log_variance = (
            linear(torch.tanh(encoded + first_bias).to(dtype), down, down_bias).float().chunk(2, 1)
        )
        latent = mean + noise * torch.exp(log_variance / 2)
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum() / 2
        return torch.tanh(linear(latent.to(dtype), up, up_bias)), divergence

    def factors(self) -> Factors:
        with torch.no_grad():
            encoded = (batch.by_user.times(self.first) for batch in self.batches)
            hidden = torch.cat([self._middle(each, 0, torch.float32)[0] for each in encoded])
        users = np.pad(hidden.cpu().numpy()[self.places], ((0, 0), (0, 1)), constant_values=1)
        return Factors(users, torch.column_stack([self.last, self.last_bias]).cpu().numpy())

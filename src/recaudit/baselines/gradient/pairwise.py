"""Training by Bayesian personalised ranking (Rendle et al., 2009), whatever makes the embeddings."""

from typing import Protocol

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recaudit.baselines.gradient import loops, ops
from recaudit.baselines.ranking import Factors
from recaudit.baselines.registry import PairwiseSettings
from recaudit.baselines.training import Indices, Training

REFERENCE_BATCH = 2048
BATCH = 65_536
MAX_STEPS = 16


class Encoder(Protocol):
    """Makes one table of embeddings: the users, then the items."""

    weights: list[Tensor]
    """The first is the table of base embeddings."""

    def forward(self, training: bool) -> Tensor: ...

    def backward(self, of_table: Tensor) -> list[Tensor]:
        """The gradient of each of `weights`, given that of the last table made."""


class Pairwise:
    """Adam on large batches, since a graph model's step costs a pass over the graph whatever the batch.

    The rate is scaled in proportion to the batch size, so that rates published for batches of 2,048 move the
    weights about as far in an epoch.
    """

    def __init__(
        self, encoder: Encoder, data: Training, settings: PairwiseSettings, rng: np.random.Generator
    ) -> None:
        self.encoder, self.history, self.l2, self.rng = encoder, data.history, settings.l2, rng
        # In order of item, so that a batch reads the items' embeddings in order.
        items, users = self.history.T.tocsr().nonzero()
        # A user who has every item has nothing to rank below them.
        usable = np.diff(self.history.indptr)[users] < self.history.shape[1]
        triples = np.stack([users, items + data.users, items]).compress(usable, axis=1).astype(np.int32)
        count = triples.shape[1]
        self.steps = max(1, round(count / (settings.batch_size or max(BATCH, count / MAX_STEPS))))
        self.batches: list[tuple[Indices, Indices]] = []
        for chosen in np.array_split(rng.permutation(count), self.steps):
            batch = triples.take(np.sort(chosen), axis=1)
            self.batches.append((batch, np.argsort(batch[0], kind="stable").astype(np.int32)))
        rate = settings.learning_rate * (settings.batch_size or BATCH) / REFERENCE_BATCH
        self.adam = ops.Adam(encoder.weights, rate)
        self.of_table = torch.empty_like(encoder.forward(training=False))

    def epoch(self) -> None:
        for index in self.rng.permutation(self.steps):
            triples = torch.from_numpy(self.draw(index))
            self.adam.step(self.gradients(triples.to(self.of_table.device)))

    def draw(self, index: int) -> Indices:
        """A batch's rows of the table: users, items that they have, and uniform items that they lack."""
        (triples, by_user), (users, items) = self.batches[index], self.history.shape
        others = self.rng.integers(items, size=len(by_user), dtype=np.int32)
        owner, seed = np.full(items, -1, np.int32), int(self.rng.integers(2**63))
        loops.redraw_owned(
            triples[0], others, by_user, self.history.indptr, self.history.indices, owner, seed
        )
        triples[2] = others + users
        return triples

    def gradients(self, triples: Tensor) -> list[Tensor]:
        """Of the triples' mean of -ln σ(margin) + l2 / 2 × the squared lengths of their base embeddings."""
        table = self.encoder.forward(training=True)
        uses = table.new_zeros(len(table))
        ops.pair_gradient(table, triples, 1 / max(triples.shape[1], 1), self.of_table.zero_(), uses)
        gradients = self.encoder.backward(self.of_table)
        gradients[0].addcmul_(uses[:, None], self.encoder.weights[0], value=self.l2)
        return gradients

    def factors(self) -> Factors:
        table = self.encoder.forward(training=False).cpu().numpy().copy()
        return Factors(*np.split(table, [self.history.shape[0]]))


def base_embeddings(data: Training, factors: int, rng: np.random.Generator, device: str) -> Tensor:
    return torch.cat([ops.xavier(rng, rows, factors, device) for rows in data.history.shape])


def normalised_graph(data: Training, device: str) -> ops.Sparse:
    """The symmetric matrix over users and items with 1 / √(degree × degree) for each interaction."""
    graph = sparse.block_array([[None, data.history], [data.history.T, None]], format="csr")
    degrees = np.diff(graph.indptr)
    graph.data = 1 / np.sqrt(np.repeat(degrees, degrees).astype(float) * degrees[graph.indices])
    return ops.Sparse(graph, device)

"""The two baselines that ignore a user's history."""

from collections.abc import Iterator, Sequence

import numpy as np

from recaudit.baselines.registry import ModelSettings
from recaudit.baselines.training import Float32s, Indices, Scorer, Training


def random(data: Training, settings: Sequence[ModelSettings], seed: int) -> Iterator[Scorer]:
    """Uniform over the whole catalogue. Each user has a stream of their own, whoever else is asked."""

    def scores(users: Indices) -> Float32s:
        streams = (np.random.default_rng([seed, user]) for user in users.view(np.uint32))
        return np.stack([stream.random(data.catalog, np.float32) for stream in streams])

    yield scores


def toppop(data: Training, settings: Sequence[ModelSettings], seed: int) -> Iterator[Scorer]:
    """An item's score is the number of users who have it in train."""
    counts = np.bincount(data.history.indices).astype(np.float32)
    yield lambda users: np.tile(counts, (len(users), 1))

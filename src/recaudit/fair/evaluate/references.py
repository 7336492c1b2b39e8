"""What the fair prompts are compared with: popularity, and LEACE on the decoder state."""

from collections.abc import Sequence

import numpy as np
import torch
from concept_erasure import LeaceEraser
from torch import Tensor

from recaudit.fair.model.attributes import Attribute
from recaudit.fair.model.forward import Treatment, decoder_states
from recaudit.fair.model.histories import MISSING, Requests
from recaudit.fair.model.trained import Model


def popularity(model: Model) -> Treatment:
    """Everyone gets the commonest items of the training data that they have not had."""
    counts = np.bincount(model.histories.before("valid").items, minlength=model.network.items)
    # Ranks have no ties, which would count against the target among sampled candidates.
    scores = model.network.tensor(np.argsort(np.argsort(counts, kind="stable")).astype(np.float32))
    return Treatment(head=lambda states, _: (states, scores.repeat(len(states), 1)))


def leace(model: Model, attributes: Sequence[Attribute], share: float = 1.0) -> Treatment:
    """Least-squares concept erasure, fitted on the same users as the prompts, applied to this `share`."""
    users = np.unique(np.concatenate([attribute.fit for attribute in attributes]))
    concepts = [
        np.where(labels == MISSING, attribute.shares, labels == np.arange(len(attribute.values)))
        for attribute in attributes
        for labels in [attribute.labels[users, None]]
    ]
    states = decoder_states(model, model.histories.before("valid").at_end(users))
    eraser = LeaceEraser.fit(states.double(), model.network.tensor(np.hstack(concepts)).double())

    def head(states: Tensor, _: Requests) -> tuple[Tensor, Tensor]:
        erased = torch.lerp(states, eraser(states.double()).float(), share)
        return erased, model.network.scores(erased)

    return Treatment(head=head)

"""What a treatment does to accuracy, and what freshly trained attackers still find."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recaudit.fair.model.attributes import Attribute
from recaudit.fair.model.forward import Treatment, batch_size, best, forward
from recaudit.fair.model.histories import MISSING, Requests
from recaudit.fair.model.network import Network, Offer
from recaudit.fair.model.trained import Model
from recaudit.fair.results import CURVE_LENGTH, DECODER, ENCODER, LISTS, USER_TOKENS
from recaudit.metrics import list_features
from recaudit.stats.arrays import Ints
from recaudit.stats.attacks import Attack, attack

_NEGATIVES, _COMPONENTS = 100, 32
_LEADING = 1e6

CurvePoint = list[dict[str, Any]]
"""One strength's rows of `CURVE`: one for each surface."""


@dataclass(frozen=True)
class Outcome:
    """Each user's features on each surface, and their hits by each metric (NaN if they are not scored)."""

    surfaces: dict[str, Any]
    hits: dict[str, Any]

    @property
    def hit_rate(self) -> float:
        """In the whole catalogue, which is the first metric."""
        hits = next(iter(self.hits.values()))
        scored = hits[~np.isnan(hits)]
        return float(scored.sum() / max(len(scored), 1))


class Evaluator:
    """Measures treatments on the validation or the last items, all with the same users and candidates."""

    def __init__(self, model: Model, cut: Literal["valid", "test"], k: int = CURVE_LENGTH) -> None:
        self.model, self.cut, self.k = model, cut, k
        self.requests = model.histories.before(cut).at_end()
        self.targets = model.histories.held_out(cut)
        self._attacks: dict[tuple[str, bytes], Attack] = {}

    @cached_property
    def unprotected(self) -> Outcome:
        return self.outcome(Treatment())

    def outcome(self, treatment: Treatment, lists: Ints | None = None) -> Outcome:
        """`lists` come first in each user's ranking, where they are not `MISSING`."""
        parts, ranks = [], []
        for batch in self.requests.batches(batch_size(self.model.network)):
            found = forward(self.model, batch, treatment, quickly=self.cut == "valid")
            first = None if lists is None else self.model.network.tensor(lists[batch.users])
            parts.append((found.encoded.pooled, found.decoder, best(_led_by(found.scores, first), self.k)))
            if self.cut == "test":
                ranks.append(self._sampled_rank(found.scores, batch, treatment, first))
        pooled, decoder, top = (torch.cat(part).cpu().numpy() for part in zip(*parts, strict=True))
        hits = {f"hit@{self.k}": (top == self.targets[:, None]).any(1)}
        if ranks:
            rank = torch.cat(ranks).cpu().numpy()
            depths = [depth for depth in (1, 3, 10) if lists is None or depth <= lists.shape[1]]
            hits |= {f"hit@{depth} of {_NEGATIVES + 1}": rank < depth for depth in depths}
        surfaces = {
            USER_TOKENS: pooled[:, : decoder.shape[1]],
            ENCODER: pooled,
            DECODER: decoder,
            LISTS: list_surface(self.model.network, top),
        }
        scored = self.targets != MISSING
        return Outcome(surfaces, {metric: np.where(scored, hit, np.nan) for metric, hit in hits.items()})

    def leakage(self, outcome: Outcome, attribute: Attribute, surface: str) -> Attack:
        """On validation the attack stays among the `fit` users, so that choosing λ never sees a test user."""
        features = outcome.surfaces[surface]
        # Treatments share surfaces: strict mode's encoder is paper mode's.
        parts = (features.data, features.indices) if sparse.issparse(features) else (features,)
        key = attribute.name, hashlib.sha256(b"".join(part.tobytes() for part in parts)).digest()
        if self.cut == "valid":
            fit, test = np.split(attribute.fit, [2 * len(attribute.fit) // 3])
            attribute = replace(attribute, fit=fit, test=test)
        if key not in self._attacks:
            self._attacks[key] = attack_on(features, attribute, self.model.seed)
        return self._attacks[key]

    def curve_point(
        self,
        attribute: Attribute,
        method: str,
        strength: float,
        treatment: Treatment,
        surfaces: Iterable[str],
    ) -> CurvePoint:
        """Accuracy against leakage at one strength."""
        outcome, base = self.outcome(treatment), self.unprotected.hit_rate
        about = {"attribute": attribute.name, "method": method, "strength": strength, "chosen": False}
        about |= {"hit_rate": outcome.hit_rate, "relative": outcome.hit_rate / base if base else None}
        attacks = {surface: self.leakage(outcome, attribute, surface) for surface in surfaces}
        return [about | {"surface": surface} | figures_of(found) for surface, found in attacks.items()]

    def _sampled_rank(
        self, scores: Tensor, batch: Requests, treatment: Treatment, first: Tensor | None
    ) -> Tensor:
        """How many of 100 random items that the user could be given score at least as high as the target."""
        network = self.model.network
        targets = network.tensor(self.targets[batch.users].clip(0))[:, None]
        generator = torch.Generator().manual_seed(self.model.seed + int(batch.users[0]))
        keys = torch.rand(scores.shape, generator=generator).to(scores.device)
        keys.masked_fill_(scores == -torch.inf, -1).scatter_(1, targets, -1)
        drawn, negatives = keys.topk(min(_NEGATIVES, keys.shape[1]), sorted=False)
        if network.candidates:
            offer = Offer.of(torch.cat([negatives.masked_fill(drawn < 0, MISSING), targets], 1).cpu().numpy())
            scores = _led_by(forward(self.model, batch, treatment, offer, quickly=True).scores, first)
        own = scores.gather(1, targets)
        ahead = ((scores.gather(1, negatives) >= own) & (drawn >= 0)).sum(1)
        return ahead.masked_fill(own[:, 0] == -torch.inf, _NEGATIVES)


def attack_on(features: Any, attribute: Attribute, seed: int) -> Attack:
    """`features` has a row for each of the model's users."""
    labels = np.array([*attribute.values, None], object)[attribute.labels]
    return attack(features, labels, attribute.fit, attribute.test, seed=seed)


def figures_of(found: Attack) -> dict[str, Any]:
    """The columns that the curve and the table of leakage share."""
    figures = {name: getattr(found, name) for name in ("auc", "low", "high", "macro_auc")}
    return figures | {"worst_value": found.value}


def list_surface(network: Network, top: Ints) -> Any:
    """Lists as their items, and as the principal components of their embeddings, which generalise."""
    items, vectors = list_features(top, network.items), network.item_vectors.cpu().numpy()
    count = np.clip(len(np.unique(top)) - 1, 1, _COMPONENTS)
    axes = np.linalg.eigh(np.cov(items @ vectors, rowvar=False))[1][:, -count:]
    # Projected item by item, so that equal lists get exactly equal rows.
    embedded = items @ (vectors @ axes)
    return sparse.hstack(
        [items, 0.3 * (embedded - embedded.mean(0)) / (embedded.std(0) + 1e-6)], format="csr"
    )


def _led_by(scores: Tensor, lists: Tensor | None) -> Tensor:
    """`scores`, changed in place to put each row of `lists` first, unless it is `MISSING`."""
    if lists is not None:
        rows = torch.nonzero(lists[:, 0] != MISSING)
        scores[rows, lists[rows[:, 0]]] = _LEADING - torch.arange(lists.shape[1]).to(scores)
    return scores

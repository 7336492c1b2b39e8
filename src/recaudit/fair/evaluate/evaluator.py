"""What a treatment does to accuracy, and what freshly trained attackers still find."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from scipy import sparse

from recaudit.fair.model.attributes import Attribute
from recaudit.fair.model.forward import Treatment, batch_size, best, forward
from recaudit.fair.model.histories import MISSING, Requests
from recaudit.fair.model.trained import Model
from recaudit.fair.results import DECODER, ENCODER, HIT_RATE, LISTS, USER_TOKENS
from recaudit.metrics import list_features
from recaudit.stats.arrays import Ints
from recaudit.stats.attacks import Attack, attack

_K, _NEGATIVES, _COMPONENTS = 10, 100, 32

CurvePoint = list[dict[str, Any]]
"""One strength's rows of `CURVE`: one for each surface."""


@dataclass(frozen=True)
class Outcome:
    """Each user's features on each surface, and their hits by each metric (NaN if they are not scored)."""

    surfaces: dict[str, Any]
    hits: dict[str, Any]

    @property
    def hit_rate(self) -> float:
        scored = self.hits[HIT_RATE][~np.isnan(self.hits[HIT_RATE])]
        return float(scored.sum() / max(len(scored), 1))


class Evaluator:
    """Measures treatments on the validation or the last items, all with the same users and candidates."""

    def __init__(self, model: Model, cut: Literal["valid", "test"]) -> None:
        self.model, self.cut = model, cut
        self.requests = model.histories.before(cut).at_end()
        self.targets = model.histories.held_out(cut)

    @cached_property
    def unprotected(self) -> Outcome:
        return self.outcome(Treatment())

    def outcome(self, treatment: Treatment) -> Outcome:
        parts, ranks = [], []
        for batch in self.requests.batches(batch_size(self.model.network)):
            found = forward(self.model, batch, treatment)
            parts.append((found.encoded.pooled, found.decoder, best(found.scores, _K)))
            if self.cut == "test":
                ranks.append(self._sampled_rank(found.scores, batch))
        pooled, decoder, top = (torch.cat(part).cpu().numpy() for part in zip(*parts, strict=True))
        hits = {HIT_RATE: (top == self.targets[:, None]).any(1)}
        if ranks:
            rank = torch.cat(ranks).cpu().numpy()
            hits |= {f"hit@{k} of {_NEGATIVES + 1}": rank < k for k in (1, 3, 10)}
        surfaces = {
            USER_TOKENS: pooled[:, : decoder.shape[1]],
            ENCODER: pooled,
            DECODER: decoder,
            LISTS: self._list_features(top),
        }
        scored = self.targets != MISSING
        return Outcome(surfaces, {metric: np.where(scored, hit, np.nan) for metric, hit in hits.items()})

    def leakage(self, outcome: Outcome, attribute: Attribute, surface: str) -> Attack:
        """On validation the attack stays among the `fit` users, so that choosing λ never sees a test user."""
        fit, test = attribute.fit, attribute.test
        if self.cut == "valid":
            fit, test = np.split(fit, [2 * len(fit) // 3])
        labels = np.where(attribute.labels == MISSING, None, attribute.labels)  # type: ignore[call-overload]
        return attack(outcome.surfaces[surface], labels, fit, test, seed=self.model.seed)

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
        return [
            about | {"surface": s, "auc": a.auc, "low": a.low, "high": a.high} for s, a in attacks.items()
        ]

    def _list_features(self, top: Ints) -> Any:
        """Lists as their items, and as the principal components of their embeddings, which generalise."""
        items = list_features(top, self.model.network.items)
        embedded = items @ self.model.network.item_vectors.cpu().numpy()
        embedded -= embedded.mean(0)
        embedded = embedded @ np.linalg.eigh(embedded.T @ embedded)[1][:, -_COMPONENTS:]
        return sparse.hstack([items, 0.3 * embedded / (embedded.std(0) + 1e-6)], format="csr")

    def _sampled_rank(self, scores: torch.Tensor, batch: Requests) -> torch.Tensor:
        """How many of 100 random items that the user could be given score at least as high as the target."""
        targets = self.model.network.tensor(self.targets[batch.users].clip(0))[:, None]
        generator = torch.Generator().manual_seed(self.model.seed + int(batch.users[0]))
        keys = torch.rand(scores.shape, generator=generator).to(scores.device)
        keys.masked_fill_(scores == -torch.inf, -1).scatter_(1, targets, -1)
        drawn, negatives = keys.topk(min(_NEGATIVES, keys.shape[1]), sorted=False)
        own = scores.gather(1, targets)
        ahead = ((scores.gather(1, negatives) >= own) & (drawn >= 0)).sum(1)
        return ahead.masked_fill(own[:, 0] == -torch.inf, _NEGATIVES)

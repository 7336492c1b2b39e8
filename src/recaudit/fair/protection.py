"""Everything that protects a model, and the treatment that it gives to each subset of attributes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from recaudit.errors import InputError
from recaudit.fair.config import Mode
from recaudit.fair.model import files
from recaudit.fair.model.forward import Treatment
from recaudit.fair.model.histories import Requests
from recaudit.fair.model.trained import Model
from recaudit.fair.paper.prompts import Mixture
from recaudit.fair.strict.attribute_estimator import AttributeEstimator
from recaudit.fair.strict.filter import Filter
from recaudit.stats.arrays import Ints

Subset = int
"""A set of attributes: bit `i` stands for the `i`th that was protected."""


@dataclass
class ProtectedAttribute:
    """One attribute's part. `estimator` and `filter_strength` are set in strict mode."""

    settings: dict[str, Any]
    prompt: Tensor
    unopposed_prompt: Tensor
    """Trained at λ = 0, as a reference."""
    prompt_strength: float
    curve: list[dict[str, Any]]
    estimator: AttributeEstimator | None = None
    filter_strength: float | None = None


@dataclass
class Protection:
    """The protected attributes, their Prompt Mixture, and a filter for each subset of the strict ones."""

    model: Model
    attributes: dict[str, ProtectedAttribute] = field(default_factory=dict)
    mixture: Mixture | None = None
    filters: dict[Subset, Filter] = field(default_factory=dict)

    def names(self, mode: Mode) -> list[str]:
        """The attributes that can be hidden in `mode`. Strict mode's prompts serve paper mode too."""
        return [name for name, part in self.attributes.items() if mode == "paper" or part.estimator]

    def subset(self, names: Iterable[str]) -> Subset:
        return sum(1 << list(self.attributes).index(name) for name in set(names))

    def members(self, subset: Subset) -> list[ProtectedAttribute]:
        return [part for bit, part in enumerate(self.attributes.values()) if subset >> bit & 1]

    def estimators(self, subset: Subset) -> list[AttributeEstimator]:
        return [part.estimator for part in self.members(subset) if part.estimator]

    def new_mixture(self) -> Mixture:
        return Mixture(torch.stack([part.prompt for part in self.attributes.values()]))

    @torch.no_grad()
    def treatment(self, subsets: Ints, mode: Mode) -> Treatment:
        """For a batch whose rows hide these subsets, none of them empty. One subset serves any batch."""
        assert self.mixture is not None
        network = self.model.network
        distinct, which = np.unique(subsets, return_inverse=True)
        prefix = self.mixture(network.tensor(distinct[:, None] >> np.arange(len(self.attributes)) & 1 == 1))
        if len(distinct) > 1:
            prefix = prefix.rows(network.tensor(which))
        if mode == "paper":
            return Treatment(prefix)

        def head(states: Tensor, requests: Requests) -> tuple[Tensor, Tensor]:
            if len(distinct) == 1:
                return self._filtered(int(distinct[0]), states, requests)
            filtered, scores = torch.empty_like(states), states.new_empty(len(states), network.items)
            for subset in distinct:
                rows = np.flatnonzero(subsets == subset)
                filtered[rows], scores[rows] = self._filtered(int(subset), states[rows], requests[rows])
            return filtered, scores

        return Treatment(prefix, head)

    def _filtered(self, subset: Subset, states: Tensor, requests: Requests) -> tuple[Tensor, Tensor]:
        return self.filters[subset].apply_to(self.model.network, self.estimators(subset), states, requests)

    def save(self) -> None:
        """The file calls a filter a screen, and an estimator a guesser."""
        tensors: dict[str, Tensor] = dict(self._modules().state_dict())
        notes = []
        for index, (name, part) in enumerate(self.attributes.items()):
            tensors |= {f"prompt{index}": part.prompt.clone(), f"unopposed{index}": part.unopposed_prompt}
            notes.append(
                {
                    "name": name,
                    "settings": part.settings,
                    "prompt_strength": part.prompt_strength,
                    "screen_strength": part.filter_strength,
                    "classes": len(part.estimator.shares) if part.estimator else 0,
                    "curve": part.curve,
                }
            )
        about = {"model": self.model.signature, "attributes": notes, "screens": list(self.filters)}
        files.write_tensors(self.model.folder / files.PROTECTION, tensors, about)

    def _modules(self) -> nn.ModuleDict:
        modules: dict[str, nn.Module | None] = {"mixture": self.mixture}
        modules |= {f"guesser{index}": part.estimator for index, part in enumerate(self.attributes.values())}
        modules |= {f"screen{subset}": part for subset, part in self.filters.items()}
        return nn.ModuleDict({name: module for name, module in modules.items() if module is not None})


def load_protection(model: Model) -> Protection:
    """The model's protection; an empty one if it has none yet."""
    path, network, protection = model.folder / files.PROTECTION, model.network, Protection(model)
    if not path.exists():
        return protection
    tensors, about = files.read_tensors(path)
    with files.reading(path), torch.random.fork_rng():
        if about["model"] != model.signature:
            raise InputError(f"{path} was made for another model: remove it, and protect this one")
        for index, stored in enumerate(about["attributes"]):
            protection.attributes[stored["name"]] = ProtectedAttribute(
                stored["settings"],
                tensors.pop(f"prompt{index}").to(network.device),
                tensors.pop(f"unopposed{index}").to(network.device),
                stored["prompt_strength"],
                stored["curve"],
                AttributeEstimator(network.items, stored["classes"]) if stored["classes"] else None,
                stored["screen_strength"],
            )
        protection.mixture = protection.new_mixture()
        for subset in about["screens"]:
            leanings = sum(len(estimator.shares) for estimator in protection.estimators(subset))
            protection.filters[subset] = Filter(network.width, network.items, leanings)
        modules = protection._modules()
        modules.load_state_dict(tensors)
        modules.to(network.device).requires_grad_(False)
    return protection

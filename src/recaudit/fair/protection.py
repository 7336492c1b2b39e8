"""Everything that protects a model, and the treatment that it gives to each subset of attributes."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from recaudit.errors import InputError
from recaudit.fair.config import Cut, Mode
from recaudit.fair.model import files
from recaudit.fair.model.forward import Head, Treatment
from recaudit.fair.model.histories import Requests
from recaudit.fair.model.trained import Model
from recaudit.fair.paper.prompts import Mixture
from recaudit.fair.strict.attribute_estimator import AttributeEstimator
from recaudit.fair.strict.filter import Filter
from recaudit.fair.strict.menu import Menu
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


@dataclass(frozen=True)
class Verdict:
    """Whether strict lists of `k` items hide `subset`, for the model's users at `cut`."""

    subset: Subset
    cut: Cut
    k: int
    fault: str | None = None
    """Why they may not be served, in words that follow "lists of 10 items"."""
    note: str | None = None
    menu: Menu | None = None
    """What serves them, in place of the filter."""
    is_prepared: bool = False
    """Whether `protect` tried this length, and not only serving."""


@dataclass
class Protection:
    """The protected attributes, their Prompt Mixture, and a filter for each subset of the strict ones."""

    model: Model
    attributes: dict[str, ProtectedAttribute] = field(default_factory=dict)
    mixture: Mixture | None = None
    filters: dict[Subset, Filter] = field(default_factory=dict)
    verdicts: list[Verdict] = field(default_factory=list)
    length: int = 10
    """Of the lists that the filters are trained for."""
    strict_layers: int | None = None
    """The attention layers that strict mode gives prompts to, if not all."""
    order: dict[str, Any] | None = None
    """In a checkpoint, what `protect` was asked for."""
    _heads: dict[Subset, Head] = field(default_factory=dict, init=False)

    def names(self, mode: Mode) -> list[str]:
        """The attributes that can be hidden in `mode`. Strict mode's prompts serve paper mode too."""
        return [name for name, part in self.attributes.items() if mode == "paper" or part.estimator]

    def subset(self, names: Iterable[str]) -> Subset:
        return sum(1 << list(self.attributes).index(name) for name in set(names))

    def hidden_in(self, subset: Subset) -> list[str]:
        return [name for bit, name in enumerate(self.attributes) if subset >> bit & 1]

    def verdicts_on(self, subset: Subset, cut: Cut) -> list[Verdict]:
        return [one for one in self.verdicts if (one.subset, one.cut) == (subset, cut)]

    def keep_filters(self, subsets: Iterable[Subset]) -> None:
        """Drop all other filters, and what was found of their lists."""
        self.filters = {subset: self.filters[subset] for subset in subsets}
        self._heads.clear()
        self.verdicts = [one for one in self.verdicts if one.subset in self.filters]

    def members(self, subset: Subset) -> list[ProtectedAttribute]:
        return [self.attributes[name] for name in self.hidden_in(subset)]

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

        return Treatment(prefix.first(self.strict_layers), head)

    def _filtered(self, subset: Subset, states: Tensor, requests: Requests) -> tuple[Tensor, Tensor]:
        if subset not in self._heads:
            self._heads[subset] = self.filters[subset].head(self.model.network, self.estimators(subset))
        return self._heads[subset](states, requests)

    def save(self, file: str = files.PROTECTION) -> None:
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
        for index, verdict in enumerate(self.verdicts):
            for name, values in vars(verdict.menu).items() if verdict.menu else ():
                tensors[f"menu{index}.{name}"] = torch.tensor(values)
        about = {
            "model": self.model.signature,
            "attributes": notes,
            "screens": list(self.filters),
            "verdicts": [vars(verdict) | {"menu": verdict.menu is not None} for verdict in self.verdicts],
            "length": self.length,
            "strict_layers": self.strict_layers,
            "order": self.order,
            "mixed": self.mixture is not None,
        }
        files.write_tensors(self.model.folder / file, tensors, about)

    def _modules(self) -> nn.ModuleDict:
        modules: dict[str, nn.Module | None] = {"mixture": self.mixture}
        modules |= {f"guesser{index}": part.estimator for index, part in enumerate(self.attributes.values())}
        modules |= {f"screen{subset}": part for subset, part in self.filters.items()}
        return nn.ModuleDict({name: module for name, module in modules.items() if module is not None})


def load_protection(model: Model, file: str = files.PROTECTION) -> Protection:
    """The model's protection; an empty one if it has none yet."""
    path, network, protection = model.folder / file, model.network, Protection(model)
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
        protection.mixture = protection.new_mixture() if about.get("mixed", True) else None
        protection.length, protection.order = about.get("length", protection.length), about.get("order")
        protection.strict_layers = about.get("strict_layers")
        for index, stored in enumerate(about.get("verdicts", ())):
            parts = (tensors.pop(f"menu{index}.{part.name}").numpy() for part in fields(Menu))
            protection.verdicts.append(Verdict(**stored | {"menu": Menu(*parts) if stored["menu"] else None}))
        for subset in about["screens"]:
            leanings = sum(len(estimator.shares) for estimator in protection.estimators(subset))
            protection.filters[subset] = Filter(network.width, network.items, leanings)
        modules = protection._modules()
        modules.load_state_dict(tensors)
        modules.to(network.device).requires_grad_(False)
    return protection

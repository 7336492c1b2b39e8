"""Everything that protects a model, and the treatment that it gives to each subset of attributes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from recaudit.errors import InputError
from recaudit.fair import files
from recaudit.fair.answering import Treatment
from recaudit.fair.config import Mode
from recaudit.fair.guesser import Guesser
from recaudit.fair.histories import Ints, Moments
from recaudit.fair.model import Model
from recaudit.fair.prompts import Mixture
from recaudit.fair.screen import Screen

Subset = int
"""A set of attributes: bit `i` stands for the `i`th that was protected."""


@dataclass
class Protected:
    """One attribute's part. `guesser` and `screen_strength` are set in strict mode."""

    settings: dict[str, Any]
    prompt: Tensor
    unopposed_prompt: Tensor
    prompt_strength: float
    curve: list[dict[str, Any]]
    guesser: Guesser | None = None
    screen_strength: float | None = None


@dataclass
class Protection:
    """The protected attributes, their Prompt Mixture, and a screen for each subset of the strict ones."""

    model: Model
    attributes: dict[str, Protected] = field(default_factory=dict)
    mixture: Mixture | None = None
    screens: dict[Subset, Screen] = field(default_factory=dict)

    def names(self, mode: Mode) -> list[str]:
        """The attributes that can be hidden in `mode`. Strict mode's prompts serve paper mode too."""
        return [name for name, part in self.attributes.items() if mode == "paper" or part.guesser]

    def subset(self, names: Iterable[str]) -> Subset:
        return sum(1 << list(self.attributes).index(name) for name in set(names))

    def members(self, subset: Subset) -> list[Protected]:
        return [part for bit, part in enumerate(self.attributes.values()) if subset >> bit & 1]

    def guessers(self, subset: Subset) -> list[Guesser]:
        return [part.guesser for part in self.members(subset) if part.guesser]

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

        def finish(states: Tensor, moments: Moments) -> tuple[Tensor, Tensor]:
            if len(distinct) == 1:
                return self._screened(int(distinct[0]), states, moments)
            screened, scores = torch.empty_like(states), states.new_empty(len(states), network.items)
            for subset in distinct:
                rows = np.flatnonzero(subsets == subset)
                screened[rows], scores[rows] = self._screened(int(subset), states[rows], moments[rows])
            return screened, scores

        return Treatment(prefix, finish)

    def _screened(self, subset: Subset, states: Tensor, moments: Moments) -> tuple[Tensor, Tensor]:
        return self.screens[subset].apply_to(self.model.network, self.guessers(subset), states, moments)

    def save(self) -> None:
        tensors: dict[str, Tensor] = dict(self._modules().state_dict())
        notes = []
        for index, (name, part) in enumerate(self.attributes.items()):
            tensors |= {f"prompt{index}": part.prompt.clone(), f"unopposed{index}": part.unopposed_prompt}
            notes.append(
                {
                    "name": name,
                    "settings": part.settings,
                    "prompt_strength": part.prompt_strength,
                    "screen_strength": part.screen_strength,
                    "classes": len(part.guesser.shares) if part.guesser else 0,
                    "curve": part.curve,
                }
            )
        about = {"model": self.model.signature, "attributes": notes, "screens": list(self.screens)}
        files.write_tensors(self.model.folder / files.PROTECTION, tensors, about)

    def _modules(self) -> nn.ModuleDict:
        modules: dict[str, nn.Module | None] = {"mixture": self.mixture}
        modules |= {f"guesser{index}": part.guesser for index, part in enumerate(self.attributes.values())}
        modules |= {f"screen{subset}": screen for subset, screen in self.screens.items()}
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
        for index, told in enumerate(about["attributes"]):
            prompts = (tensors.pop(f"{kind}{index}").to(network.device) for kind in ("prompt", "unopposed"))
            guesser = Guesser(network.items, told["classes"]) if told["classes"] else None
            protection.attributes[told["name"]] = Protected(
                told["settings"],
                next(prompts),
                next(prompts),
                told["prompt_strength"],
                told["curve"],
                guesser,
                told["screen_strength"],
            )
        protection.mixture = protection.new_mixture()
        for subset in about["screens"]:
            leanings = sum(len(guesser.shares) for guesser in protection.guessers(subset))
            protection.screens[subset] = Screen(network.width, network.items, leanings)
        modules = protection._modules()
        modules.load_state_dict(tensors)
        modules.to(network.device).requires_grad_(False)
    return protection

"""A trained recommender with the data that it serves, and how it is saved and loaded."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl
import torch
from tokenizers import Tokenizer
from transformers import T5Config, T5Model

from recaudit.errors import InputError
from recaudit.fair.model import files
from recaudit.fair.model.histories import Histories
from recaudit.fair.model.network import Network

EXPORTED: dict[str, object] = {"exported": True}
"""The `origin` of a copy for serving."""


@dataclass(frozen=True)
class Model:
    """Users' attributes are not part of it: serving does without them."""

    folder: Path
    network: Network
    histories: Histories
    user_ids: pl.Series
    item_ids: pl.Series
    data: str
    repeats: bool
    seed: int
    is_export: bool = False

    @cached_property
    def signature(self) -> str:
        """Ties a protection to the weights that it was trained on."""
        return hashlib.sha256(self.network.item_bias.detach().cpu().numpy().tobytes()).hexdigest()

    def save_description(self, origin: dict[str, object]) -> None:
        """Write everything but the weights. `origin` tells whether a later run may resume this one."""
        description = {
            "origin": origin,
            "data": self.data,
            "task": self.network.task,
            "candidates": self.network.candidates,
            "repeats": self.repeats,
            "seed": self.seed,
            "t5": self.network.t5.config.to_diff_dict() | {"_name_or_path": ""},
            "tokenizer": self.network.tokenizer.to_str(),
            "user_ids": self.user_ids.to_list(),
            "item_ids": self.item_ids.to_list(),
        }
        # The description goes first, since it is what lets the next run take over an unfinished folder.
        files.write_json(self.folder / files.DESCRIPTION, description)
        arrays = {name: getattr(self.histories, name) for name in ("items", "starts", "learned")}
        tensors = {name: torch.tensor(values) for name, values in arrays.items() if values is not None}
        files.write_tensors(self.folder / files.HISTORIES, tensors, {})

    def save_weights(self) -> None:
        """The weights are written last, so a folder that has them is complete."""
        files.write_tensors(self.folder / files.WEIGHTS, dict(self.network.named_parameters()), {})


def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def holds_export(folder: Path) -> bool:
    return files.holds_model(folder) and files.read_json(folder / files.DESCRIPTION).get("origin") == EXPORTED


def load(folder: str | Path) -> Model:
    """The trained model in `folder`, frozen."""
    folder = Path(folder)
    if not (folder / files.DESCRIPTION).is_file():
        raise InputError(f"{folder} holds no model: make one with recaudit fair train")
    if not (folder / files.WEIGHTS).exists():
        if holds_export(folder):
            raise InputError(f"{folder} is an unfinished copy: run the same recaudit fair export again")
        raise InputError(f"{folder} is not fully trained: run the same recaudit fair train again to resume")
    model = untrained(folder)
    restore(model.network, folder / files.WEIGHTS)
    model.network.requires_grad_(False).eval()
    return model


def untrained(folder: Path) -> Model:
    """The model that `folder` describes, with random weights."""
    stored = files.read_json(folder / files.DESCRIPTION)
    arrays, _ = files.read_tensors(folder / files.HISTORIES)
    with files.reading(folder / files.DESCRIPTION), torch.random.fork_rng():
        users, items = (pl.Series(name, stored[f"{name}s"], pl.String) for name in ("user_id", "item_id"))
        t5, tokenizer = T5Model(T5Config.from_dict(stored["t5"])), Tokenizer.from_str(stored["tokenizer"])
        network = Network(t5, tokenizer, stored["task"], len(items), len(users)).to(device())
        network.candidates = stored.get("candidates", 0)
        histories = Histories(catalog_size=len(items), **{name: one.numpy() for name, one in arrays.items()})
        about = stored["data"], stored["repeats"], stored["seed"], stored["origin"] == EXPORTED
        return Model(folder, network, histories, users, items, *about)


def restore(network: Network, path: Path) -> dict[str, torch.Tensor]:
    """Give `network` the weights in `path`, and return the file's other tensors."""
    tensors, _ = files.read_tensors(path)
    with files.reading(path), torch.no_grad():
        for name, weight in network.named_parameters():
            weight.copy_(tensors.pop(name).view_as(weight))
    return tensors

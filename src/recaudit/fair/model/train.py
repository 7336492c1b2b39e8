"""From a data set to a trained model in a folder, which a later run may take over."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from recaudit import outputs
from recaudit.data import Dataset
from recaudit.errors import InputError
from recaudit.fair.config import TrainConfig
from recaudit.fair.model import architecture, files
from recaudit.fair.model.fitting import fit
from recaudit.fair.model.histories import Histories, divided, in_order
from recaudit.fair.model.trained import Model, device, holds_export, load, untrained
from recaudit.progress import Progress


def train_model(dataset: Dataset, folder: Path, config: TrainConfig, progress: Progress) -> Model:
    outputs.guard(files.paths(folder), files.is_ours)
    events = in_order(dataset.interactions)
    user_ids, item_ids = events["user_id"].unique().sort(), dataset.catalog["item_id"]
    histories = Histories.of(events, user_ids, item_ids)
    if histories.lengths.max(initial=0) < 3:
        raise InputError(f"no user in {dataset.name} has 3 interactions, so there is nothing to learn from")
    if config.holdout == "users":
        tested = divided(len(user_ids), config.seed)[1]
        histories = replace(histories, learned=~np.isin(np.arange(len(user_ids)), tested))
    people = user_ids.to_frame().join(dataset.users, "user_id", "left", maintain_order="left")
    attributes = people.drop("user_id").to_dict(as_series=False)
    task = config.task or ("sequential" if "timestamp" in events.columns else "direct")
    inputs = [user_ids.to_list(), item_ids.to_list(), attributes, dataset.repeat_consumption, task]
    digest = hashlib.sha256(
        json.dumps(inputs).encode() + histories.items.tobytes() + histories.starts.tobytes()
    )
    origin: dict[str, object] = {"data": digest.hexdigest(), "settings": config.model_dump(mode="json")}

    with files.sole_writer(folder), torch.random.fork_rng():
        if holds_export(folder):
            raise InputError(f"{folder} holds a copy for serving: choose a new folder")
        if (folder / files.DESCRIPTION).exists():
            if not _is_same(files.read_json(folder / files.DESCRIPTION).get("origin"), origin):
                raise InputError(f"{folder} holds a model with other data or settings: choose a new folder")
            if (folder / files.WEIGHTS).exists():
                return load(folder)
        elif any(folder.glob("*.safetensors")):
            raise InputError(f"{folder} holds weights, but no {files.DESCRIPTION}: choose a new folder")

        if (folder / files.CHECKPOINT).exists():
            model = untrained(folder)
        else:
            torch.manual_seed(config.seed)
            if config.checkpoint:
                titles = dataset.catalog["title"].fill_null(item_ids)
                network = architecture.pretrained(task, titles, len(user_ids), config.checkpoint)
            else:
                network = architecture.compact(task, len(item_ids), len(user_ids), config.width, attributes)
            network.candidates = config.candidates or 0
            about = dataset.name, dataset.repeat_consumption, config.seed
            model = Model(folder, network.to(device()), histories, user_ids, item_ids, *about)
            model.save_description(origin)
            files.write_json(folder / files.ATTRIBUTES, {"attributes": attributes})
        fit(model, config, progress)
    return load(folder)


def _is_same(stored: Any, origin: dict[str, Any]) -> bool:
    """A setting that the stored origin lacks had its default."""
    defaults = TrainConfig().model_dump(mode="json")
    return isinstance(stored, dict) and stored | {"settings": defaults | stored.get("settings", {})} == origin

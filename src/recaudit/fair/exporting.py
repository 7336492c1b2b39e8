"""A model's copy for serving, which leaves out users' attributes."""

from dataclasses import replace
from pathlib import Path

import torch

from recaudit import outputs
from recaudit.fair import architecture, files
from recaudit.fair.model import EXPORTED, Model, holds_export
from recaudit.fair.protection import Protected, Protection, load_protection


def export(model: Model, out: Path) -> None:
    """Write the parts that serving reads. No file is copied, so nothing else can come along."""
    protection, earlier = load_protection(model), holds_export(out)
    outputs.guard(
        files.paths(out),
        lambda path: (
            earlier and path.name not in (files.ATTRIBUTES, files.CHECKPOINT) and files.is_ours(path)
        ),
        inputs=files.paths(model.folder),
    )
    copy = replace(model, folder=out, is_export=True)
    copy.network.tokenizer = architecture.for_serving(model.network.tokenizer)
    parts = {name: _for_serving(part) for name, part in protection.attributes.items()}
    with files.sole_writer(out):
        # With no weights until the end, a copy that is cut short can't serve a mix of two models.
        for name in (files.WEIGHTS, files.PROTECTION):
            (out / name).unlink(missing_ok=True)
        # The original's origin has a hash of the attributes, against which guesses could be tested.
        copy.describe(EXPORTED)
        if parts:
            Protection(copy, parts, protection.mixture, protection.screens).save()
        copy.save_weights()


def _for_serving(part: Protected) -> Protected:
    return Protected(
        settings={},
        prompt=part.prompt,
        unopposed_prompt=torch.empty(0),
        prompt_strength=0,
        curve=[],
        guesser=part.guesser,
    )

"""A model's copy for serving, which leaves out users' attributes."""

from dataclasses import replace
from pathlib import Path

import torch

from recaudit import outputs
from recaudit.fair.model import architecture, files
from recaudit.fair.model.trained import EXPORTED, Model, holds_export
from recaudit.fair.protection import ProtectedAttribute, load_protection


def write_copy(model: Model, out: Path) -> None:
    """Write the parts that serving reads. No file is copied, so nothing else can come along."""
    protection, earlier = load_protection(model), holds_export(out)
    outputs.guard(
        files.paths(out),
        lambda path: (
            earlier
            and path.name not in (files.ATTRIBUTES, files.CHECKPOINT, files.UNFINISHED)
            and files.is_ours(path)
        ),
        inputs=files.paths(model.folder),
    )
    copy = replace(model, folder=out, is_export=True)
    copy.network.tokenizer = architecture.for_serving(model.network)
    parts = {name: _for_serving(part) for name, part in protection.attributes.items()}
    with files.sole_writer(out):
        # With no weights until the end, a copy that is cut short can't serve a mix of two models.
        for name in (files.WEIGHTS, files.PROTECTION):
            (out / name).unlink(missing_ok=True)
        # The original's origin has a hash of the attributes, against which guesses could be tested.
        copy.save_description(EXPORTED)
        if parts:
            # A fault names an attribute's value.
            verdicts = [replace(one, fault=one.fault and "would not hide it") for one in protection.verdicts]
            replace(protection, model=copy, attributes=parts, verdicts=verdicts).save()
        copy.save_weights()


def _for_serving(part: ProtectedAttribute) -> ProtectedAttribute:
    """The prompt and the estimator, which are all that serving reads."""
    return ProtectedAttribute({}, part.prompt, torch.empty(0), 0, [], part.estimator)

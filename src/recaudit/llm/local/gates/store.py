"""A folder of fair prompts: a safetensors file an attribute, with its notes inside as JSON."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recaudit import outputs
from recaudit.errors import InputError

if TYPE_CHECKING:
    from recaudit.llm.local.gates.gate import Gate

FORMAT = 1
"""It also stands for how a text is parted and read, which a gate's weights depend on."""
SUFFIX = ".gate.safetensors"
_KEY = "recaudit fair prompt"

is_ours = outputs.marked_by(f'"__metadata__":{{"{_KEY}":')


@dataclass(frozen=True)
class Stored:
    gate: "Gate"
    notes: Mapping[str, Any]
    """The `model` and its `version`, a digest of what it was trained on as `origin`, and `validation`."""
    digest: str


def path_of(folder: Path, attribute: str) -> Path:
    return folder / f"{attribute}{SUFFIX}"


def require_all(folder: Path, attributes: Iterable[str], asker: str) -> None:
    """Raise `InputError` unless `folder` can hide the `attributes`. This needs no PyTorch."""
    names = (path.name.removesuffix(SUFFIX) for path in folder.glob(f"*{SUFFIX}"))
    if not (found := sorted(name for name in names if not name.startswith(outputs.DRAFT))):
        raise InputError(f"{folder} holds no fair prompts: train them with recaudit fair prompts")
    for name in sorted(set(attributes) - set(found)):
        raise InputError(
            f"{asker} hides {name!r}, and {folder} has fair prompts only for {', '.join(found)}: "
            "correct the name, or train one with recaudit fair prompts"
        )


def write(path: Path, gate: "Gate", notes: Mapping[str, Any]) -> None:
    from safetensors.torch import save

    tensors = {name: tensor.clone() for name, tensor in gate.state_dict().items()}
    with outputs.replacing(path) as draft:
        draft.write_bytes(save(tensors, {_KEY: json.dumps({"format": FORMAT, **notes})}))


def read(path: Path) -> Stored:
    from safetensors import SafetensorError
    from safetensors.torch import load

    from recaudit.llm.local.gates.gate import Gate

    try:
        content = path.read_bytes()
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        notes = json.loads(header["__metadata__"][_KEY])
        if notes["format"] != FORMAT:
            raise InputError(f"{path} has format {notes['format']}, and this version reads {FORMAT}: upgrade")
        if path.name != notes["attribute"] + SUFFIX:
            raise InputError(f"{path} hides {notes['attribute']}: give the file its own name back")
        tensors = load(content)
        gate = Gate(len(tensors["mean"]))
        gate.load_state_dict(tensors)
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise FloatingPointError
    except InputError:
        raise
    except (OSError, ValueError, LookupError, RuntimeError, FloatingPointError, SafetensorError) as error:
        raise InputError(f"{path} is damaged: restore it, or remove it and train again") from error
    return Stored(gate.eval(), notes, hashlib.sha256(content).hexdigest()[:32])

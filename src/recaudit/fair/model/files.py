"""The files of a model's folder: safetensors and JSON, each with a format version and written atomically."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recaudit import outputs
from recaudit.errors import IncompleteError, InputError

if TYPE_CHECKING:
    from torch import Tensor

FORMAT = 2

DESCRIPTION = "model.json"
ATTRIBUTES = "attributes.json"
HISTORIES = "histories.safetensors"
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
PROTECTION = "protection.safetensors"
UNFINISHED = "protection-checkpoint.safetensors"
NAMES = (DESCRIPTION, ATTRIBUTES, HISTORIES, WEIGHTS, CHECKPOINT, PROTECTION, UNFINISHED)

_MARKS = {DESCRIPTION: ('{"format": ', ', "origin": {'), ATTRIBUTES: ('{"format": ', ', "attributes": {')}
_TENSORS_MARK = '"__metadata__":{"recaudit":'


def paths(folder: Path) -> list[Path]:
    """Every file that a model in `folder` may have."""
    return [folder / name for name in NAMES]


def is_ours(path: Path) -> bool:
    """Whether one of `paths` was written as part of a model."""
    return outputs.marked_by(*_MARKS.get(path.name, [_TENSORS_MARK]))(path)


def holds_model(folder: str | Path) -> bool:
    """Whether `train` or `export` wrote to `folder`. This needs no PyTorch."""
    path = Path(folder, DESCRIPTION)
    return path.is_file() and is_ours(path)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    with _writing(path):
        outputs.write_text(path, json.dumps({"format": FORMAT, **content}))


def write_tensors(path: Path, tensors: Mapping[str, "Tensor"], notes: Mapping[str, Any]) -> None:
    """`notes` go in the same file as JSON, so that they can't get out of step with the tensors."""
    from safetensors.torch import save

    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with _writing(path), outputs.replacing(path) as draft:
        draft.write_bytes(save(plain, {"recaudit": json.dumps({"format": FORMAT, **notes})}))


def read_json(path: Path) -> dict[str, Any]:
    with reading(path):
        return _checked(path, json.loads(path.read_bytes()))


def read_tensors(path: Path) -> tuple[dict[str, "Tensor"], dict[str, Any]]:
    from safetensors import safe_open

    with reading(path), safe_open(path, "pt") as file:
        notes = _checked(path, json.loads(file.metadata()["recaudit"]))
        return {name: file.get_tensor(name).clone() for name in file.keys()}, notes  # noqa: SIM118


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever goes wrong while making sense of `path` becomes one line that names it."""
    from safetensors import SafetensorError

    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError) as error:
        state = "is damaged, or belongs to another model" if path.exists() else "is missing"
        raise InputError(f"{path} {state}: restore it, or train again into a new folder") from error


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Hold `folder`, cleared of the drafts that a killed run left."""
    with ExitStack() as stack:
        with _writing(folder):
            stack.enter_context(outputs.locked(folder))
            # Other drafts may be in use: lists can be written into the folder without its lock.
            for name in NAMES:
                for draft in folder.glob(f"{outputs.DRAFT}*-{name}"):
                    draft.unlink()
        yield


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"{path} can't be written ({error.strerror})"
        if outputs.is_disk_full(error):
            raise IncompleteError(f"{cause}: free some space, and run the same command again") from error
        raise InputError(f"{cause}: choose another folder") from error


def _checked(path: Path, content: dict[str, Any]) -> dict[str, Any]:
    if (found := content["format"]) not in range(1, FORMAT + 1):
        raise InputError(
            f"{path} has format {found}, and this version reads up to {FORMAT}: upgrade recaudit"
        )
    return content

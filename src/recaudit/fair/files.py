"""The files of a model's folder: safetensors and JSON, each with a format version and written atomically."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from recaudit.errors import InputError

FORMAT = 1

DESCRIPTION = "model.json"
ATTRIBUTES = "attributes.json"
HISTORIES = "histories.safetensors"
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
PROTECTION = "protection.safetensors"


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_bytes(path, json.dumps({"format": FORMAT, **content}).encode())


def write_tensors(path: Path, tensors: Mapping[str, Tensor], notes: Mapping[str, Any]) -> None:
    """`notes` go in the same file as JSON, so that they can't get out of step with the tensors."""
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_bytes(path, save(plain, {"recaudit": json.dumps({"format": FORMAT, **notes})}))


def write_bytes(path: Path, content: bytes) -> None:
    draft = path.with_name(f"{path.name}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.replace(path)
    except OSError as error:
        raise InputError(f"{path} can't be written ({error.strerror}): choose another place") from error


def read_json(path: Path) -> dict[str, Any]:
    with reading(path):
        return _checked(path, json.loads(path.read_bytes()))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    with reading(path), safe_open(path, "pt") as file:
        notes = _checked(path, json.loads(file.metadata()["recaudit"]))
        return {name: file.get_tensor(name).clone() for name in file.keys()}, notes  # noqa: SIM118


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever goes wrong while making sense of `path` becomes one line that names it."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RuntimeError, SafetensorError) as error:
        state = "is damaged, or belongs to another model" if path.exists() else "is missing"
        raise InputError(f"{path} {state}: restore it, or train again into a new folder") from error


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Keeps two runs from overwriting each other's work."""
    lock = FileLock(folder / ".lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"{folder} is being changed by another run: wait for it to end") from None
    except OSError as error:
        raise InputError(f"{folder} can't be written ({error.strerror}): choose another folder") from error
    try:
        yield
    finally:
        lock.release()


def _checked(path: Path, content: dict[str, Any]) -> dict[str, Any]:
    if (found := content["format"]) != FORMAT:
        raise InputError(f"{path} has format {found}, and this version reads {FORMAT}: upgrade recaudit")
    return content

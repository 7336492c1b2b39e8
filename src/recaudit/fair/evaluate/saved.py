"""The finished parts of a long assessment, from which an interrupted one goes on."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from recaudit import machine, outputs
from recaudit.fair.model import files
from recaudit.fair.model.trained import Model


class Saved:
    """Kept in the cache folder, since a model's may be read-only, and removed once the work is done.

    The file is named for the contents of the model's, so a model that has changed starts afresh.
    """

    def __init__(self, model: Model) -> None:
        digest = hashlib.sha256(f"{version('recaudit')} {files.FORMAT} {model.signature}".encode())
        for name in (files.ATTRIBUTES, files.HISTORIES, files.PROTECTION):
            with suppress(FileNotFoundError):
                digest.update((model.folder / name).read_bytes())
        self._path = Path(machine.cache_folder(), "assessments", f"{digest.hexdigest()}.json")
        self._parts: dict[str, Any] = {}
        with suppress(OSError, ValueError):
            self._parts = json.loads(self._path.read_bytes())

    def get(self, key: object, compute: Callable[[], Any]) -> Any:
        if (name := json.dumps(key)) not in self._parts:
            self._parts[name] = compute()
            with suppress(OSError):
                outputs.write_text(self._path, json.dumps(self._parts))
        return self._parts[name]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is None:
            with suppress(OSError):
                self._path.unlink()

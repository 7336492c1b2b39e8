"""Trials and trained vectors on disk, each under a checksum of all that decides it."""

import hashlib
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from recaudit import machine, outputs
from recaudit.baselines.ranking import Factors
from recaudit.baselines.registry import ModelSettings
from recaudit.baselines.trials import Check, Job, Trial
from recaudit.errors import IncompleteError, InputError

# Raise it with the layout, and with any change that alters what a setting trains to.
FORMAT = 1
MAX_VECTOR_BYTES = 2 * 2**30


@dataclass(frozen=True)
class Store:
    """A folder that any number of studies may share. What cannot be read is trained again."""

    folder: Path

    @classmethod
    def open(cls, folder: str | Path | None) -> "Store":
        """By default `baselines` under `RECAUDIT_CACHE`, or under the user's cache folder."""
        return cls(Path(folder or machine.cache_folder() / "baselines").expanduser() / f"v{FORMAT}")

    def checks(self, job: Job, settings: ModelSettings) -> list[Check]:
        """The stored validations of a setting, if any."""
        try:
            stored = json.loads(self._path(job, settings, job.k, ".json").read_bytes())
            return [Check(*check) for check in stored["checks"]]
        except (OSError, ValueError, KeyError, TypeError):
            return []

    def save_trial(self, job: Job, trial: Trial) -> None:
        record = {
            "format": FORMAT,
            "model": job.name,
            "settings": trial.settings.model_dump(),
            "checks": [astuple(check) for check in trial.checks],
        }
        with self._writing(self._path(job, trial.settings, job.k, ".json")) as path:
            path.write_text(json.dumps(record))

    def factors(self, job: Job, epochs: int) -> Factors | None:
        """The stored vectors of the job's setting after so many epochs, if any."""
        try:
            with self._path(job, job.settings[0], epochs, ".npz").open("rb") as file, np.load(file) as stored:
                return Factors(stored["users"], stored["items"])
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return None

    def save_factors(self, job: Job, epochs: int, factors: Factors) -> None:
        """Store the vectors, and drop the oldest others beyond `MAX_VECTOR_BYTES`."""
        with self._writing(self._path(job, job.settings[0], epochs, ".npz")) as path:
            np.savez(path, users=factors.users, items=factors.items)
        with suppress(FileNotFoundError):
            total = 0
            for path in sorted(self.folder.glob("*/*.npz"), key=lambda path: -path.stat().st_mtime):
                if total > MAX_VECTOR_BYTES:
                    path.unlink()
                else:
                    total += path.stat().st_size

    def _path(self, job: Job, settings: ModelSettings, detail: int, suffix: str) -> Path:
        key = repr((settings.model_dump_json(), job.seed, job.device, detail))
        name = f"{job.name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}{suffix}"
        return self.folder / job.data.digest[:24] / name

    @contextmanager
    def _writing(self, path: Path) -> Iterator[Path]:
        try:
            with outputs.replacing(path) as draft:
                yield draft
        except OSError as error:
            cause = f"cannot store trials in {self.folder} ({error.strerror})"
            if outputs.is_disk_full(error):
                raise IncompleteError(
                    f"{cause}: free some space, or set RECAUDIT_CACHE to another disk"
                ) from error
            raise InputError(f"{cause}: set RECAUDIT_CACHE to a writable folder") from error

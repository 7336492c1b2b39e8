"""What extends recaudit is found by a built-in name, by `module:object`, or by an entry point's name."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from recaudit.errors import InputError


@dataclass(frozen=True)
class Registry:
    """One kind of extension: instances of `base` or, with `classes`, its subclasses.

    A built-in one may be given as `module:object` too, and is then imported only when it is used.
    """

    kind: str
    base: type
    built_in: Mapping[str, object]
    classes: bool = False
    advice: str = "name one that is"
    """For an object of another kind."""

    def locate(self, reference: str) -> object:
        """The built-in object, or the `module:object`, that `reference` stands for. Nothing is imported."""
        if reference in self.built_in or ":" in reference:
            return self.built_in.get(reference, reference)
        installed = {point.name: point.value for point in entry_points(group=f"recaudit.{self.kind}")}
        if reference not in installed:
            known = ", ".join([*self.built_in, *installed])
            raise InputError(f'there is no {self.kind} {reference!r}: use "module:object", or one of {known}')
        return installed[reference]

    def resolve(self, reference: object, folder: Path | None = None) -> Any:
        """What `reference` names, which runs its module's code. `folder` is searched last."""
        found = self.locate(reference) if isinstance(reference, str) else reference
        if isinstance(found, str):
            found = self._load(found, folder)
        if not (
            isinstance(found, type) and issubclass(found, self.base)
            if self.classes
            else isinstance(found, self.base)
        ):
            wanted = f"{'a subclass' if self.classes else 'an instance'} of {self.base.__name__}"
            raise InputError(f"the {self.kind} {reference!r} is not {wanted}: {self.advice}")
        return found

    def _load(self, name: str, folder: Path | None) -> object:
        added = [str(folder)] if folder and str(folder) not in sys.path else []
        sys.path += added
        try:
            return resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            fix = (
                "put its file beside the study, or install it"
                if isinstance(error, ImportError)
                else "correct that"
            )
            raise InputError(f"the {self.kind} {name!r} can't be loaded ({error}): {fix}") from error
        finally:
            for path in added:
                sys.path.remove(path)

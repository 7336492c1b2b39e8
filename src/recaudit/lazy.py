"""Public names that are imported on first use."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def forward(package: str, names: Mapping[str, str]) -> Callable[[str], Any]:
    """A `__getattr__` for `package`, from each module of recaudit to the names in it, between spaces.

    `Public=Own` gives a name that differs from the module's own.
    """
    homes = {
        name.split("=")[0]: (module, name.split("=")[-1])
        for module, listed in names.items()
        for name in listed.split()
    }

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module, own = homes[name]
        return getattr(import_module(f"recaudit.{module}"), own)

    return find

"""Tell an installed library, which its name and version describe, from the user's own code."""

import sys
import sysconfig
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

_STANDARD = Path(sysconfig.get_path("stdlib")).parent  # on Windows, its compiled part is beside it
_SITE = {"site-packages", "dist-packages"}


def release(module: str) -> str | None:
    """The version of the library that has `module`, or None for the user's code, an editable install too."""
    top = module.partition(".")[0]
    loaded = sys.modules.get(module) or sys.modules.get(top)
    spec = getattr(loaded, "__spec__", None) if loaded else find_spec(top) if top else None
    if spec is None:
        return None
    place = Path(spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
    if top in sys.stdlib_module_names and (not spec.has_location or place.is_relative_to(_STANDARD)):
        return "standard"
    return _versions(top) if _SITE.intersection(place.parts) else None


@cache
def _versions(package: str) -> str | None:
    versions = []
    for name in sorted(set(_distributions().get(package, ()))):
        found = metadata.distribution(name)
        # What is installed from a folder or a repository changes under one version number.
        files = found.read_text("RECORD") if found.read_text("direct_url.json") else ""
        versions.append(f"{name} {found.version} {files}")
    return " ".join(versions) or None


@cache
def _distributions() -> Mapping[str, list[str]]:
    return metadata.packages_distributions()

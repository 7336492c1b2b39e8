"""Lines of TOML."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from recaudit.data import FileFormat, Found


def file_lines(found: Sequence[Found], roles: Sequence[str], base: Path) -> list[str]:
    """A setting for each of `roles` that a file has."""
    lines = []
    for role in roles:
        if files := [each for each in found if each.role == role]:
            names = [relative(each.path, base) for each in files]
            lines.append(f"{role} = {text(names if len(names) > 1 else names[0])}  # {columns(files[0])}")
    return lines


def unused_lines(found: Sequence[Found], roles: Sequence[str]) -> list[str]:
    return [
        f"# Not used: {comment(each.path.name)}{f' ({comment(each.problem)})' if each.problem else ''}"
        for each in found
        if each.role not in roles
    ]


def format_lines(form: FileFormat) -> list[str]:
    settings = {f"columns.{field}": headers for field, headers in form.columns.items()}
    settings |= form.model_dump(include={"date_format", "decimal", "encoding"}, exclude_none=True)
    return [f"{key} = {text(value)}" for key, value in settings.items()]


def columns(found: Found) -> str:
    return comment(", ".join(f"{field}: {header}" for field, header in found.columns.items()))


def relative(path: Path, base: Path) -> str:
    return Path(os.path.relpath(path.resolve(), base.resolve())).as_posix()


def text(value: str | list[str]) -> str:
    """JSON's strings and arrays are also TOML's."""
    return json.dumps(value, ensure_ascii=False)


def comment(words: str) -> str:
    return "".join(character if character.isprintable() else " " for character in words)


def commented(heading: str, section: str) -> str:
    return "\n".join(f"# {line}".rstrip() for line in [heading, *section.splitlines()])

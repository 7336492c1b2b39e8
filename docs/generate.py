"""Write the reference pages from the study's schema and the commands' help: `make docs`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typer.main import get_command

from recaudit import Study
from recaudit.cli.commands import app

Schema = dict[str, Any]

STUDY_OPENING = """\
# The study file

<!-- Written by `make docs`. Edit the settings' docstrings instead. -->

A study is a TOML file. Every section but `[data]` is optional, an unknown key is an error, and paths are
relative to the file. `recaudit init` writes a first one. `recaudit schema` prints its JSON Schema, which
editors pick up from a first line such as `#:schema ./study.schema.json`.
"""

COMMANDS_OPENING = """\
# Commands

<!-- Written by `make docs`. Edit the commands' help instead. -->

Results go to standard output; progress and messages go to standard error.

| Exit code | Meaning |
|---|---|
| 0 | Done |
| 1 | A rule is breached |
| 2 | Bad input. One line names the file, the cause and the fix, and earlier results are untouched |
| 3 | The run is incomplete (budget, billing, failed calls, a full disk). The same command fetches the rest |
| 3 | `check`: a rule is [undecided](gate-a-release.md#rules) |
| 4 | A crash |
"""


def sections(schema: Schema, node: Schema, path: str, heading: str, done: dict[str, str]) -> Iterator[str]:
    rows, children = [], []
    for key, field in node["properties"].items():
        inner = field.get("anyOf", [field])[0]
        is_list, is_table = "items" in inner, isinstance(inner.get("additionalProperties"), dict)
        name = (inner["items"] if is_list else inner["additionalProperties"] if is_table else inner).get(
            "$ref", ""
        )
        child = schema["$defs"].get(name.rpartition("/")[2], {})
        text = " ".join(field.get("description", "").split()).replace("|", "\\|").replace("<", "&lt;")
        if "properties" in child and name not in done:
            inside = f"{path}{key}{'.NAME' * is_table}"
            done[name] = f"[[{inside}]]" if is_list else f"[{inside}]"
            children.append((child, f"{inside}.", f"`{done[name]}`"))
            continue
        if name in done:
            text += f" It takes the keys of `{done[name]}`."
        if choices := inner.get("items", inner).get("enum"):
            text += f" Values: {', '.join(f'`{choice}`' for choice in choices)}."
        default = field.get("default")
        shown = (
            "required"
            if key in node.get("required", ())
            else f"`{json.dumps(default)}`"
            if default not in (None, "", {})
            else ""
        )
        rows.append(f"| `{key}` | {shown} | {text.strip()} |")
    about = (
        " ".join(node.get("description", "").split()) if path else "These keys go above the first section."
    )
    yield "\n".join(
        [f"## {heading}", "", about, "", "| Key | Default | Meaning |", "|---|---|---|", *rows, ""]
    )
    for child, inside, title in children:
        yield from sections(schema, child, inside, title, done)


def helps(command: Any, name: str, parent: Any = None) -> Iterator[str]:
    context = command.context_class(command, info_name=name, parent=parent, terminal_width=100)
    if not hasattr(command, "commands"):
        yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    for inner_name, inner in getattr(command, "commands", {}).items():
        yield from helps(inner, inner_name, context)


def pages() -> dict[str, str]:
    schema = Study.model_json_schema()
    return {
        "study-file.md": "\n".join([STUDY_OPENING, *sections(schema, schema, "", "Top level", {})]),
        "commands.md": "\n".join([COMMANDS_OPENING, *helps(get_command(app), "recaudit")]),
    }


if __name__ == "__main__":
    for name, text in pages().items():
        (Path(__file__).parent / name).write_text(text, encoding="utf-8")

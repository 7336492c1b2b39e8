"""Settings files."""

import tomllib
from pathlib import Path
from typing import Any

from recaudit.data.config import FormatError
from recaudit.data.reading.text import read_text
from recaudit.errors import InputError


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except FormatError as error:  # no setting is known before the file is read
        raise InputError(error.lead.removesuffix(", or")) from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path}: not valid TOML: {error}; "
            "text needs straight quotes, decimals a point, and paths forward slashes"
        ) from None

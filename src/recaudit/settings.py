"""The base of every section of the study file."""

from pydantic import BaseModel, ConfigDict

MAX_K = 1000


class Settings(BaseModel):
    """Frozen settings that refuse unknown keys. Attribute docstrings become the JSON Schema's help."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

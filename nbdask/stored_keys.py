"""Explicit keys for everything that is stored, so that renaming a field cannot change a format."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field


def stored_as(key: str) -> Any:
    """Return the annotation that gives a field of a `StoredRecord` its key in JSON."""
    return Field(alias=key)


class StoredRecord(BaseModel):
    """An immutable record whose fields are read and written by their `stored_as` keys."""

    model_config = ConfigDict(
        frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True
    )

    def replace(self, **changes: Any) -> Self:
        """Return a copy with these fields changed. The values are not validated."""
        return self.model_copy(update=changes)

"""What the manifest of an index that Spark wrote says of its keys and rows."""

import base64
import json
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from ._errors import InputError

_FORMAT = "hashindex.spark 1"


@dataclass(frozen=True)
class RowSchema:
    #: The name of each key column, and its form. Columns of one form can be joined.
    keys: list[tuple[str, str]]
    #: The other columns, as the JSON of Spark's `StructType`.
    spark: dict[str, Any]
    #: The same columns in Arrow.
    arrow: pa.Schema

    def encode(self) -> bytes:
        arrow = base64.b64encode(self.arrow.serialize()).decode()
        members = {"format": _FORMAT, "keys": self.keys, "spark": self.spark, "arrow": arrow}
        return json.dumps(members).encode()

    @classmethod
    def decode(cls, metadata: bytes, folder: str) -> Self:
        try:
            members = json.loads(metadata)
        except ValueError:
            members = None
        if not isinstance(members, dict) or members.get("format") != _FORMAT:
            raise InputError(
                f"{folder} was not written by write_index, or by a later release of it"
            )
        arrow = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(members["arrow"])))
        return cls([(name, form) for name, form in members["keys"]], members["spark"], arrow)

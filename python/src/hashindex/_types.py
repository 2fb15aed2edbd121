"""The types of arguments, and of what the native module returns."""

import os
from typing import Any, Literal, Protocol, TypeAlias

#: A key or a value. Text is stored as UTF-8.
Data: TypeAlias = bytes | bytearray | memoryview | str
StrPath: TypeAlias = str | os.PathLike[str]
Duplicates: TypeAlias = Literal["fail", "first", "last"]

#: A column's length, validity, 64-bit offsets, data and children.
Built: TypeAlias = tuple[int, bytes, bytes, bytes, list["Built"]]
#: A shard's number, its file's name and size, and its number of keys.
FileReport: TypeAlias = tuple[int, str, int, int]
#: Where a join goes on: at which key, and at which byte of that key's rows.
Resume: TypeAlias = tuple[int, int]


class ArrowArray(Protocol):
    """Whatever exports one array through Arrow's C data interface."""

    def __arrow_c_array__(self, requested_schema: Any = None) -> Any: ...


class ArrowStream(Protocol):
    """Whatever exports a run of arrays or of record batches."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


ArrowData: TypeAlias = ArrowArray | ArrowStream


def is_arrow(data: object) -> bool:
    """Whether `data` is `ArrowData`."""
    return hasattr(data, "__arrow_c_array__") or hasattr(data, "__arrow_c_stream__")

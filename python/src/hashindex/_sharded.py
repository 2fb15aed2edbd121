"""Reading a sharded index in a local folder."""

import os
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Self

from . import _native
from ._errors import ClosedError
from ._lookups import ManyLookups
from ._types import ArrowData, Data, StrPath

if TYPE_CHECKING:
    import pyarrow as pa


class ShardedIndex(ManyLookups, Mapping[bytes, bytes]):
    """The version that a folder had when it was opened. Shards are opened as they are needed."""

    def __init__(self, folder: StrPath) -> None:
        self._folder = os.path.abspath(folder)
        self._open: _native.Sharded | None = _native.Sharded(self._folder)
        self._manifest = self._open.manifest

    @property
    def _shards(self) -> _native.Sharded:
        if self._open is None:
            raise ClosedError(f"{self._folder} is closed")
        return self._open

    @property
    def version(self) -> int:
        """Counts the folder's builds, from 1."""
        return self._manifest.version

    @property
    def shard_count(self) -> int:
        return len(self._manifest.files)

    def __getitem__(self, key: Data) -> bytes:
        if (value := self._shards.get(key)) is None:
            raise KeyError(key)
        return value

    def __len__(self) -> int:
        return len(self._shards)

    def __iter__(self) -> Iterator[bytes]:
        return chain.from_iterable(map(self._shards.keys_of, range(self.shard_count)))

    def _lookup(self) -> _native.Lookup:
        return self._shards.lookup()

    def get_rows(self, keys: ArrowData, key_name: str = "key") -> "pa.Table":
        """The rows that `hashindex.spark.write_index` stored for `keys`, in the keys' order.

        The first column, `key_name`, has each row's key. A key without rows gives none.
        """
        from . import _arrow, _schema

        schema = _schema.RowSchema.decode(self._manifest.metadata, self._folder)
        return _arrow.get_rows(self._lookup(), keys, key_name, schema.arrow)

    def close(self) -> None:
        """Closes the shards."""
        self._open = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self._folder,)

    def __repr__(self) -> str:
        return f"<hashindex.ShardedIndex {self._folder!r}, version {self.version}>"


def open_sharded(folder: StrPath) -> ShardedIndex:
    """Opens the present version of the sharded index in `folder`, to read it."""
    return ShardedIndex(folder)

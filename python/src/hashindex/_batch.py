"""Changes that wait in memory, and commit together."""

from typing import TYPE_CHECKING, Self

from . import _native
from ._tables import Multimap, Table
from ._types import Data

if TYPE_CHECKING:
    from ._index import Index


class BatchTable:
    """Adds changes to one map to a batch. Removing a key that is missing is no error."""

    def __init__(self, batch: "Batch", table: Table) -> None:
        self._batch, self._table = batch, table

    def __setitem__(self, key: Data, value: Data) -> None:
        self._batch._changes.insert(self._table, key, value)

    def __delitem__(self, key: Data) -> None:
        self._batch._changes.remove(self._table, key, b"")


class BatchMultimap:
    """Adds changes to one multimap to a batch."""

    def __init__(self, batch: "Batch", table: Multimap) -> None:
        self._batch, self._table = batch, table

    def add(self, key: Data, value: Data) -> None:
        """Adds `value` to the values of `key`."""
        self._batch._changes.insert(self._table, key, value)

    def discard(self, key: Data, value: Data) -> None:
        """Takes `value` out of the values of `key`."""
        self._batch._changes.remove(self._table, key, value)


class Batch:
    """Changes that `commit` applies in order, all or none. Other writers go on until then.

    A `with` block commits them at its end, unless it raises.
    """

    def __init__(self, index: "Index") -> None:
        self._index = index
        self._changes = _native.Batch()

    def __setitem__(self, key: Data, value: Data) -> None:
        self._changes.insert(self._index, key, value)

    def __delitem__(self, key: Data) -> None:
        self._changes.remove(self._index, key, b"")

    def __len__(self) -> int:
        return len(self._changes)

    def table(self, name: str) -> BatchTable:
        """Adds changes to the map called `name`."""
        return BatchTable(self, self._index.table(name))

    def multimap(self, name: str) -> BatchMultimap:
        """Adds changes to the multimap called `name`."""
        return BatchMultimap(self, self._index.multimap(name))

    def commit(self) -> None:
        """Applies the changes, and leaves the batch empty for more."""
        self._changes.commit(self._index._handle)
        self._changes = _native.Batch()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self.commit()
        else:
            self._changes = _native.Batch()

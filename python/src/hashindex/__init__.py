"""Crash-safe on-disk hash indexes.

`open` gives a mutable mapping of bytes, as `dbm.open` does. `build` makes one from Arrow data,
and `hashindex.spark` makes sharded ones from DataFrames. The manual is docs/python.md.
"""

from ._batch import Batch, BatchMultimap, BatchTable
from ._errors import (
    ClosedError,
    DamagedError,
    DuplicateKeyError,
    Error,
    ExistsError,
    InputError,
    LockedError,
    NotFoundError,
    ReadOnlyError,
    TableError,
)
from ._index import Index, Snapshot, Transaction, open
from ._loader import BulkLoader, build, bulk_loader
from ._native import shard_of
from ._sharded import ShardedIndex, open_sharded
from ._tables import Multimap, Table

#: The name that the `dbm` modules give their exception.
error = Error

__all__ = [
    "Batch",
    "BatchMultimap",
    "BatchTable",
    "BulkLoader",
    "ClosedError",
    "DamagedError",
    "DuplicateKeyError",
    "Error",
    "ExistsError",
    "Index",
    "InputError",
    "LockedError",
    "Multimap",
    "NotFoundError",
    "ReadOnlyError",
    "ShardedIndex",
    "Snapshot",
    "Table",
    "TableError",
    "Transaction",
    "build",
    "bulk_loader",
    "error",
    "open",
    "open_sharded",
    "shard_of",
]

"""An open index, its snapshots and its transactions. Each is also its own default table."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from . import _native
from ._batch import Batch
from ._errors import ClosedError
from ._tables import Multimap, Table
from ._types import StrPath

_View = TypeVar("_View", Table, Multimap)


class _Tables(Table):
    """The default table of a scope, and the way to its named ones."""

    _scope: _native.Scope

    @classmethod
    def _of(cls, scope: _native.Scope) -> Self:
        tables = cls(scope, "", False)
        tables._scope = scope
        return tables

    def _open(self, kind: type[_View], name: str, create: bool) -> _View:
        return kind(self._scope, name, create)

    def table(self, name: str, *, create: bool = False) -> Table:
        """The map called `name`. With `create`, an empty one is made if there is none."""
        return self._open(Table, name, create)

    def multimap(self, name: str, *, create: bool = False) -> Multimap:
        """The multimap called `name`. With `create`, an empty one is made if there is none."""
        return self._open(Multimap, name, create)


class _WritableTables(_Tables):
    def rename_table(self, name: str, new_name: str) -> None:
        """Gives a table another name. Objects for it stay valid."""
        self._scope.rename_table(name, new_name)

    def drop_table(self, name: str) -> None:
        """Removes a table. Snapshots keep it."""
        self._scope.drop_table(name)


class Snapshot(_Tables):
    """All tables at one moment. It keeps their pages from reuse until it is closed or collected."""

    def __init__(self, *_: object) -> None:
        self._opened: dict[tuple[type, str], Any] = {}

    def _open(self, kind: type[_View], name: str, create: bool) -> _View:
        table: _View = self._opened.setdefault((kind, name), super()._open(kind, name, create))
        return table

    def close(self) -> None:
        """Lets go of the moment. Iterators that were started go on."""
        self._scope.end(False)
        for table in [self, *self._opened.values()]:
            table._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Transaction(_WritableTables):
    """Reads and writes that no other commit comes between. It sees its own writes."""

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """A `with` block whose changes are undone if it raises. The transaction goes on."""
        savepoint = self._scope.savepoint()
        try:
            yield
        except BaseException:
            savepoint.roll_back()
            raise


class Index(_WritableTables):
    """An open index file. Threads can share it, and a read-only one can be pickled."""

    _handle: _native.Handle
    _reopen: "Callable[[], Index] | None"

    @property
    def path(self) -> Path:
        """The file's path, absolute and without links."""
        return self._handle.path

    def tables(self) -> dict[str, str]:
        """The kind of each named table, such as "map" or "multimap", oldest first."""
        return dict(self._handle.tables())

    def metrics(self) -> dict[str, float]:
        """Counters for monitoring, such as `commits`, `syncs` and `log_bytes`. It never waits."""
        return self._handle.metrics()

    def batch(self) -> Batch:
        """Starts to gather changes that commit together."""
        return Batch(self)

    def snapshot(self) -> Snapshot:
        """All tables as of now. Taking one copies nothing."""
        return Snapshot._of(_native.Scope.snapshot(self._handle))

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """A `with` block whose writes commit at its end, or are discarded if it raises.

        Other writers wait meanwhile. Only the thread that entered the block can use it.
        """
        scope = _native.Scope.transaction(self._handle)
        try:
            yield Transaction._of(scope)
        except BaseException:
            # A child of `fork` that leaves the block has nothing to abort.
            with suppress(ClosedError):
                scope.end(False)
            raise
        scope.end(True)

    def sync(self) -> None:
        """Makes all earlier commits durable."""
        if self._reopen is None:
            self._handle.sync()

    def refresh(self) -> None:
        """Has a read-only index catch up with the writer in another process."""
        self._handle.refresh()

    def checkpoint(self) -> None:
        """Merges the log into the pages. That also happens unasked as the log fills."""
        self._handle.checkpoint()

    def compact(self) -> None:
        """Packs the pages and shrinks the file, while reads and writes go on."""
        self._handle.compact()

    def verify(self) -> None:
        """Reads and checks everything, and raises `DamagedError` with all that is wrong."""
        self._handle.verify()

    def backup(self, path: StrPath, *, replace: bool = False) -> None:
        """Copies all tables, as of now, to a new index that appears whole or not at all."""
        self._handle.backup(path, replace)

    def close(self) -> None:
        """Merges the log and leaves the index as one file. Snapshots stay readable."""
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Callable[[], "Index"], tuple[()]]:
        if self._reopen is None:
            raise TypeError("an index has one writer; only one opened with 'r' can be pickled")
        return self._reopen, ()

    def __repr__(self) -> str:
        return f"<hashindex.Index {str(self.path)!r}>"


def open(
    path: StrPath,
    flag: Literal["r", "w", "c", "n"] = "r",
    mode: int = 0o666,
    *,
    durability: Literal["synced", "flushed", "deferred"] = "synced",
    memory_bytes: int | None = None,
) -> Index:
    """Opens an index, as `dbm.open` does.

    `flag` is "r" to read, "w" to read and write, "c" to create the index if it is missing, or "n"
    to start an empty one in any case. A new file gets `mode`, less the umask.

    A commit survives a power cut if `durability` is "synced", and the end of the process if it is
    "flushed". A "deferred" one may wait in memory until `sync` or `close`. `memory_bytes` bounds
    the heap, at 256 MiB by default.
    """
    if flag in ("c", "n") and mode != 0o666:
        # An empty file becomes the index, and keeps its permissions. Opening reports any failure.
        with suppress(OSError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, mode))
    handle = _native.Handle(path, flag, durability, memory_bytes)
    index = Index._of(_native.Scope.latest(handle))
    index._handle = handle
    index._reopen = partial(open, handle.path, memory_bytes=memory_bytes) if flag == "r" else None
    return index

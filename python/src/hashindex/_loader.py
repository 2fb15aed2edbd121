"""Bulk loads, which sort their entries and write each page once."""

from collections.abc import Iterable, Sequence
from typing import Self

from . import _native
from ._types import ArrowData, Data, Duplicates, StrPath


class BulkLoader:
    """Takes entries in any order, and more of them than fit in memory.

    Nothing changes until `finish`. A `with` block finishes the load, or aborts it on an exception.
    """

    def __init__(self, loader: _native.Loader) -> None:
        self._loader = loader
        self._has_ended = False

    def add(self, key: Data, value: Data) -> None:
        """Adds an entry."""
        self._loader.add(key, value)

    def add_arrays(self, keys: ArrowData, values: ArrowData) -> None:
        """Adds an entry for each row of two Arrow arrays, which have no nulls."""
        from . import _arrow

        row = 0
        for batch in _arrow.paired(keys, values):
            row = _arrow.add_batch(self._loader, batch, row)

    def add_rows(
        self, rows: ArrowData | Iterable[ArrowData], *, key: str, value: str | Sequence[str]
    ) -> None:
        """Adds an entry for each row of an Arrow table, or of a stream or iterable of batches.

        `key` and `value` name columns. A list of value columns is stored as a struct of them.
        """
        from . import _arrow

        row = 0
        for batch in _arrow.selected(rows, key, value):
            row = _arrow.add_batch(self._loader, batch, row)

    def finish(self) -> None:
        """Sorts and writes the entries, which are then durable."""
        self._has_ended = True
        self._loader.finish()

    def abort(self) -> None:
        """Discards the entries."""
        self._has_ended = True
        self._loader.abort()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is not None:
            self.abort()
        elif not self._has_ended:
            self.finish()


def bulk_loader(
    path: StrPath,
    *,
    replace: bool = False,
    duplicates: Duplicates = "fail",
    memory_bytes: int | None = None,
) -> BulkLoader:
    """Starts a new index at `path`. The file appears whole and closed, or not at all.

    `duplicates` says which value a repeated key keeps. What exceeds `memory_bytes`, 256 MiB by
    default, is spilled beside the index.
    """
    return BulkLoader(_native.Loader.for_file(path, replace, duplicates, memory_bytes))


def build(
    path: StrPath,
    rows: ArrowData | Iterable[ArrowData],
    *,
    key: str,
    value: str | Sequence[str],
    replace: bool = False,
    duplicates: Duplicates = "fail",
    memory_bytes: int | None = None,
) -> None:
    """Builds an index from Arrow data: `bulk_loader` and `BulkLoader.add_rows` in one call."""
    with bulk_loader(
        path, replace=replace, duplicates=duplicates, memory_bytes=memory_bytes
    ) as loader:
        loader.add_rows(rows, key=key, value=value)

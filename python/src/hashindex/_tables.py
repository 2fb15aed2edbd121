"""The two kinds of table. Their single reads are inherited straight from the native module."""

from collections.abc import ItemsView, Iterable, Iterator, Mapping, MutableMapping, ValuesView
from typing import Any, TypeVar, overload

from . import _native
from ._loader import BulkLoader
from ._lookups import ManyLookups
from ._types import Data, Duplicates

_T = TypeVar("_T")
_REQUIRED: Any = object()


class Table(_native.MapView, ManyLookups, MutableMapping[bytes, bytes]):
    """A mapping of bytes, of the index, of a snapshot or of a transaction. `str` stands for UTF-8.

    Outside a transaction each call that writes is one commit. An iterator shows the table as it
    was when the iterator was made, in the order of the keys' hashes.
    """

    def __setitem__(self, key: Data, value: Data) -> None:
        self._insert(key, value)

    def __delitem__(self, key: Data) -> None:
        self.pop(key)

    @overload
    def pop(self, key: Data, /) -> bytes: ...
    @overload
    def pop(self, key: Data, default: _T, /) -> bytes | _T: ...
    def pop(self, key: Data, default: object = _REQUIRED, /) -> object:
        """Removes `key` and returns its value, in one step."""
        if (value := self._take(key)) is not None:
            return value
        if default is _REQUIRED:
            raise KeyError(key)
        return default

    def popitem(self) -> tuple[bytes, bytes]:
        """Removes some entry and returns it. No two threads get the same one."""
        while (key := next(iter(self), None)) is not None:
            if (value := self._take(key)) is not None:
                return key, value
        raise KeyError("the table is empty")

    def setdefault(self, key: Data, default: Data = b"", /) -> bytes:
        """The value of `key`, which is set to `default` first if it has none, in one step."""
        value = self.get(key)
        return self._insert_new(key, default) if value is None else value

    def update(  # type: ignore[override]
        self, entries: Mapping[Any, Data] | Iterable[tuple[Data, Data]] = (), /, **named: Data
    ) -> None:
        """Sets many entries, all or none."""
        source: Any = entries
        if hasattr(source, "keys"):
            source = zip(keys := list(source.keys()), map(source.__getitem__, keys), strict=True)
        self._insert_all([(key, value) for key, value in source] + list(named.items()))

    def clear(self) -> None:
        """Removes every entry, in one step."""
        self._clear()

    def items(self) -> ItemsView[bytes, bytes]:
        return _Items(self)

    def values(self) -> ValuesView[bytes]:
        return _Values(self)

    def bulk_loader(
        self, *, duplicates: Duplicates = "fail", memory_bytes: int | None = None
    ) -> BulkLoader:
        """Starts a load into this table. Readers see all of it or none.

        A key that the table has already counts as the first of its `duplicates`.
        """
        return BulkLoader(_native.Loader.for_table(self, duplicates, memory_bytes))


class _Items(ItemsView[bytes, bytes]):
    _mapping: Table

    def __iter__(self) -> Iterator[tuple[bytes, bytes]]:
        return self._mapping._items()


class _Values(ValuesView[bytes]):
    _mapping: Table

    def __iter__(self) -> Iterator[bytes]:
        return self._mapping._values()

    def __contains__(self, value: object) -> bool:
        return any(value == found for found in self)


class Multimap(_native.MultimapView):
    """A set of values for each key. `len`, `in` and iteration treat it as a set of pairs."""

    def bulk_loader(self, *, memory_bytes: int | None = None) -> BulkLoader:
        """Starts a load into this table. Readers see all of it or none."""
        return BulkLoader(_native.Loader.for_table(self, "fail", memory_bytes))

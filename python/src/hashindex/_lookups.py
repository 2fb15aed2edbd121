"""`get_many`, for everything that has a native `Lookup`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING, Any, overload

from . import _native
from ._types import ArrowData, Data, is_arrow

if TYPE_CHECKING:
    import pyarrow as pa

#: Ctrl-C is answered after this many keys.
_KEYS_AT_ONCE = 1 << 14


class ManyLookups(ABC):
    __slots__ = ()

    @abstractmethod
    def _lookup(self) -> _native.Lookup: ...

    @overload
    def get_many(self, keys: ArrowData, type: "pa.DataType | None" = None) -> "pa.ChunkedArray": ...
    @overload
    def get_many(self, keys: Iterable[Data]) -> list[bytes | None]: ...
    def get_many(self, keys: Any, type: Any = None) -> Any:
        """The values of `keys`, in their order and as of one moment.

        Arrow keys give a pyarrow array of `type`, by default `large_binary`, with a null for each
        key that is null or missing. Other keys give a list, with `None` for each that is missing.
        """
        lookup = self._lookup()
        if is_arrow(keys):
            from . import _arrow

            return _arrow.get_many(lookup, keys, type)
        if type is not None:
            raise TypeError("a type can be given only with Arrow keys")
        if isinstance(keys, Data):
            raise TypeError("get_many takes many keys, not one")
        values: list[bytes | None] = []
        remaining = iter(keys)
        while some := list(islice(remaining, _KEYS_AT_ONCE)):
            values += lookup.get_list(some)
        return values

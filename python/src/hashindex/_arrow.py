"""Lending Arrow arrays to the native module, and making arrays of what it builds.

pyarrow takes the arrays of any library through Arrow's C data interface. This module reduces their
types to four layouts, whose stored form `rust/columns/mod.rs` gives.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

try:
    import pyarrow as pa
except ModuleNotFoundError as missing:
    missing.add_note("Arrow data needs pyarrow: install hashindex with its extra 'arrow'.")
    raise

from . import _native
from ._errors import InputError
from ._types import ArrowData, Built, Resume

#: The most that one native call takes, so that Ctrl-C is answered soon.
PIECE_ROWS = 1 << 16
PIECE_BYTES = 32 << 20

_BYTES = (pa.binary(), pa.string(), pa.binary_view(), pa.string_view())
_LARGE_BYTES = (pa.large_binary(), pa.large_string())


class Column(NamedTuple):
    """An array's buffers. `offsets`, `children` and fixed `data` start at its first row."""

    layout: Literal["fixed", "bytes", "list", "struct"]
    length: int
    #: The bytes of a fixed item, or else of an offset.
    width: int = 0
    validity: Any = None
    #: The first row's place in `validity`.
    first_bit: int = 0
    offsets: Any = b""
    data: Any = b""
    children: Sequence["Column"] = ()


def _is_list(kind: pa.DataType) -> bool:
    return any(test(kind) for test in (pa.types.is_list, pa.types.is_large_list, pa.types.is_map))


def _stand_in(kind: pa.DataType) -> pa.DataType:
    """The type that `kind` is stored as, which may be itself."""
    if pa.types.is_dictionary(kind):
        return _stand_in(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return _stand_in(kind.storage_type)
    if kind in (pa.bool_(), pa.null()):
        return pa.uint8()
    if kind in (pa.binary_view(), pa.string_view()):
        return pa.large_binary()
    if pa.types.is_fixed_size_list(kind):
        return pa.large_list(kind.value_field)
    return kind


def _simplify(array: pa.Array) -> pa.Array:
    """The array as its stand-in."""
    if isinstance(array, pa.ExtensionArray):
        return _simplify(array.storage)
    if isinstance(array, pa.DictionaryArray):
        return _simplify(array.dictionary).take(array.indices)
    kind = _stand_in(array.type)
    return array if kind == array.type else array.cast(kind)


def lend(array: pa.Array) -> Column:
    """The array's buffers, as those of an item within a row."""
    array = _simplify(array)
    kind, buffers = array.type, array.buffers()
    validity = buffers[0] if array.null_count else None
    column = Column("struct", len(array), validity=validity, first_bit=array.offset)

    def rows_of(width: int, count: int) -> Any:
        return buffers[1].slice(array.offset * width, count * width) if len(array) else b""

    if pa.types.is_struct(kind):
        return column._replace(children=[lend(array.field(n)) for n in range(kind.num_fields)])
    if kind in _BYTES or kind in _LARGE_BYTES:
        width = 8 if kind in _LARGE_BYTES else 4
        offsets = rows_of(width, len(array) + 1)
        return column._replace(layout="bytes", width=width, offsets=offsets, data=buffers[2] or b"")
    if _is_list(kind):
        width = 8 if pa.types.is_large_list(kind) else 4
        offsets = rows_of(width, len(array) + 1)
        first, end = (array.offsets[n].as_py() for n in (0, -1)) if len(array) else (0, 0)
        items = [lend(array.values[first:end])]
        return column._replace(layout="list", width=width, offsets=offsets, children=items)
    if pa.types.is_nested(kind) or pa.types.is_run_end_encoded(kind):
        raise TypeError(f"Arrow's type {kind} cannot be stored; cast it to a plainer one")
    width = kind.byte_width
    return column._replace(layout="fixed", width=width, data=rows_of(width, len(array)))


def _decoded(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _widened(kind: pa.DataType) -> pa.DataType | None:
    """The 64-bit type that a whole key or value of `kind` is stored as, if it is an integer."""
    if not pa.types.is_integer(_decoded(kind)):
        return None
    return pa.uint64() if _decoded(kind) == pa.uint64() else pa.int64()


def lend_values(array: pa.Array) -> Column:
    """The array's buffers as whole values, among which an integer is eight big-endian bytes."""
    if (wide := _widened(array.type)) is None:
        return lend(array)
    column = lend(array if array.type == wide else array.cast(wide))
    return column._replace(data=_native.swap_bytes(column.data))


def lend_keys(array: pa.Array) -> Column:
    """As `lend_values`, for the types whose equal items have equal bytes wherever they are from."""
    kind = _decoded(array.type)
    kind = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind
    is_bytes = kind in _BYTES or kind in _LARGE_BYTES or pa.types.is_fixed_size_binary(kind)
    if not (is_bytes or pa.types.is_integer(_decoded(array.type)) or kind == pa.null()):
        raise TypeError(f"keys are binary, text or integers, not {array.type}; cast them")
    return lend_values(array)


def lend_rows(arrays: Sequence[pa.Array], length: int) -> Column:
    """The arrays as the fields of one struct. There may be none."""
    return Column("struct", length, children=[lend(array) for array in arrays])


def array_of(built: Built, kind: pa.DataType) -> pa.Array:
    """The array that the native module has built after `lend(pa.nulls(0, kind))`."""
    length, validity, offsets, data, children = built
    buffers = [pa.py_buffer(buffer) for buffer in (validity, offsets, data)]
    if kind == pa.null():
        return pa.nulls(length)
    if isinstance(kind, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(kind, array_of(built, kind.storage_type))
    if pa.types.is_dictionary(kind):
        return array_of(built, kind.value_type).dictionary_encode().cast(kind)
    if kind in _BYTES or kind in _LARGE_BYTES:
        # Spark's strings need not be UTF-8, so checking them is left to the caller.
        return pa.Array.from_buffers(pa.large_binary(), length, buffers).cast(kind, safe=False)
    if _stand_in(kind) != kind:
        return array_of(built, _stand_in(kind)).cast(kind)
    fields = [array_of(child, kind.field(n).type) for n, child in enumerate(children)]
    if pa.types.is_struct(kind):
        return pa.Array.from_buffers(kind, length, buffers[:1], children=fields)
    if _is_list(kind):
        if not pa.types.is_large_list(kind):
            buffers[1] = numbers(offsets, pa.int64()).cast(pa.int32()).buffers()[1]
        return pa.Array.from_buffers(kind, length, buffers[:2], children=fields)
    return pa.Array.from_buffers(kind, length, [buffers[0], buffers[2]])


def numbers(data: bytes, kind: pa.DataType) -> pa.Array:
    """An array without nulls over `data`."""
    return pa.Array.from_buffers(kind, len(data) // kind.byte_width, [None, pa.py_buffer(data)])


def shards_of(keys: pa.Array, shard_count: int) -> pa.Array:
    """Each key's shard. A null key gets `shard_count`."""
    return numbers(_native.shards_of(lend_keys(keys), shard_count), pa.uint32())


def piece_rows(size_bytes: int, row_count: int) -> int:
    """How many rows make a piece, if `row_count` of them take `size_bytes`."""
    return max(1, min(PIECE_ROWS, PIECE_BYTES * row_count // max(size_bytes, 1)))


def pieces(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    # A slice of views or of a dictionary counts the bytes of the whole, and so seems too large.
    step = max(piece_rows(batch.nbytes, len(batch)), 1024)
    return (batch.slice(start, step) for start in range(0, len(batch), step))


def chunked(data: ArrowData) -> pa.ChunkedArray:
    if isinstance(data, pa.ChunkedArray):
        return data
    if hasattr(data, "__arrow_c_array__"):
        return pa.chunked_array([data if isinstance(data, pa.Array) else pa.array(data)])
    return pa.chunked_array(data)


def key_pieces(keys: ArrowData) -> Iterator[pa.Array]:
    for batch in pa.table({"key": chunked(keys)}).to_batches():
        yield from (piece.column(0) for piece in pieces(batch))


def get_many(lookup: _native.Lookup, keys: ArrowData, kind: pa.DataType | None) -> pa.ChunkedArray:
    """The values of `keys` as items of `kind`, with nulls for those that are missing."""
    kind = pa.large_binary() if kind is None else kind
    wide = _widened(kind)
    like = lend(pa.nulls(0, wide or kind))

    def values_of(piece: pa.Array) -> pa.Array:
        length, validity, offsets, data, children = lookup.get_column(lend_keys(piece), like)
        data = _native.swap_bytes(data) if wide else data
        try:
            values = array_of((length, validity, offsets, data, children), wide or kind)
            values.validate(full=True)
            return values if values.type == kind else values.cast(kind)
        except pa.ArrowInvalid as cause:
            raise InputError(f"a value is not of the type {kind}: {cause}") from None

    return pa.chunked_array([values_of(piece) for piece in key_pieces(keys)], kind)


def join(
    lookup: _native.Lookup,
    keys: pa.Array,
    row_type: pa.StructType,
    keep_misses: bool,
    start: Resume,
) -> tuple[pa.Array, list[pa.Array], Resume | None]:
    """A bounded part of the keys' rows: their keys' numbers, their columns, and where to go on."""
    like = lend(pa.nulls(0, row_type))
    places, rows, resume = lookup.join(lend_keys(keys), like, keep_misses, start)
    return numbers(places, pa.int64()), array_of(rows, row_type).flatten(), resume


def get_rows(lookup: _native.Lookup, keys: ArrowData, key_name: str, rows: pa.Schema) -> pa.Table:
    """All the rows of `keys`, each after its key."""
    column = chunked(keys)
    # pyarrow cannot `take` from views.
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    column = column.cast(plain.get(column.type, column.type))
    schema, batches = rows.insert(0, pa.field(key_name, column.type)), []
    for piece in key_pieces(column):
        resume: Resume | None = (0, 0)
        while resume is not None:
            places, columns, resume = join(lookup, piece, pa.struct(rows), False, resume)
            batches.append(pa.record_batch([piece.take(places), *columns], schema=schema))
    return pa.Table.from_batches(batches, schema)


def add_batch(loader: _native.Loader, batch: pa.RecordBatch, first_row: int) -> int:
    """Adds a batch of keys and values, and returns the number of the row after it."""
    for piece in pieces(batch):
        loader.add_columns(lend_keys(piece.column(0)), lend_values(piece.column(1)), first_row)
        first_row += len(piece)
    return first_row


def paired(keys: ArrowData, values: ArrowData) -> list[pa.RecordBatch]:
    """Batches of two columns, from columns whose chunks need not end together."""
    columns = {"key": chunked(keys), "value": chunked(values)}
    if len(columns["key"]) != len(columns["value"]):
        raise InputError(
            f"there are {len(columns['key'])} keys, but {len(columns['value'])} values"
        )
    return list(pa.table(columns).to_batches())


def selected(
    rows: ArrowData | Iterable[ArrowData], key: str, value: str | Sequence[str]
) -> Iterator[pa.RecordBatch]:
    """Batches of two columns, from a stream of wider ones. Several values become a struct."""
    batches: Any = rows
    if hasattr(rows, "__arrow_c_stream__"):
        batches = pa.RecordBatchReader.from_stream(rows)
    elif hasattr(rows, "__arrow_c_array__"):
        batches = [rows]
    for batch in map(pa.record_batch, batches):
        for name in [key, *([value] if isinstance(value, str) else value)]:
            if batch.schema.names.count(name) != 1:
                raise InputError(f"{name!r} is not one of the columns {batch.schema.names}")
        values = batch[value] if isinstance(value, str) else batch.select(value).to_struct_array()
        yield pa.record_batch({"key": batch[key], "value": values})

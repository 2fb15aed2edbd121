"""Turning key columns into the bytes that an index stores, and routing them, within Spark."""

from collections.abc import Sequence
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from .._errors import InputError


def by_position(frame: DataFrame) -> tuple[DataFrame, list[Column]]:
    """The frame under names that need no quoting and never repeat, and its columns."""
    names = [f"_{number}" for number in range(len(frame.columns))]
    return frame.toDF(*names), [F.col(name) for name in names]


def positions(frame: DataFrame, wanted: str | Sequence[str], among: Sequence[str]) -> list[int]:
    """The place of each wanted name, matched as the frame's session matches names."""
    is_exact = str(frame.sparkSession.conf.get("spark.sql.caseSensitive")).lower() == "true"
    fold = str if is_exact else str.lower
    places = []
    for name in [wanted] if isinstance(wanted, str) else wanted:
        found = [place for place, other in enumerate(among) if fold(other) == fold(name)]
        if len(found) != 1:
            raise InputError(f"{name!r} must name exactly one of the columns {list(among)}")
        if found[0] in places:
            raise InputError(f"the column {name!r} is named twice")
        places += found
    return places


def form_of(field: T.StructField) -> str:
    """How a key column is stored. Keys of one form are equal just when their bytes are."""
    kind = field.dataType
    if isinstance(kind, T.IntegralType):
        return "integer"
    if isinstance(kind, T.DecimalType):
        return f"decimal with scale {kind.scale}"
    plain = (T.BinaryType, T.BooleanType, T.DateType, T.TimestampType, T.TimestampNTZType)
    if kind == T.StringType() or isinstance(kind, plain):
        return kind.simpleString()
    raise TypeError(
        f"the column {field.name!r} is of the type {kind.simpleString()}, which cannot be a key; "
        "cast it to an integer, a decimal, binary or a string without a collation"
    )


def _stored(column: Column, kind: T.DataType) -> tuple[Column, bool]:
    """The column as a long or as binary, and whether it is a long."""
    if isinstance(kind, T.IntegralType | T.BooleanType):
        return column.cast("long"), True
    if isinstance(kind, T.DateType):
        return F.unix_date(column).cast("long"), True
    if isinstance(kind, T.TimestampType):
        return F.unix_micros(column), True
    if isinstance(kind, T.TimestampNTZType):
        column = column.cast("string")
    elif isinstance(kind, T.DecimalType):
        # A cast to a string would depend on whether the session is in ANSI mode.
        digits = "S" + "0" * (38 - kind.scale) + ("." + "0" * kind.scale).rstrip(".")
        column = F.to_char(column, F.lit(digits))
    return column.cast("binary"), False


def _big_endian(number: Column, size_bytes: int) -> Column:
    return F.unhex(F.lpad(F.hex(number), 2 * size_bytes, "0"))


def _reversed_bytes(number: Column) -> Column:
    def moved(byte: int) -> Column:
        return F.shiftleft(F.shiftrightunsigned(number, 8 * byte).bitwiseAND(255), 56 - 8 * byte)

    return reduce(Column.bitwiseOR, map(moved, range(8)))


def keyed(
    frame: DataFrame, key: Sequence[int], others: Sequence[int], shard_count: int
) -> tuple[DataFrame, Column]:
    """A frame of the stored key, `key`, and the `others` columns; and the shard of its rows.

    The key is null if any of its columns is.
    """
    renamed, columns = by_position(frame)
    parts = [_stored(columns[place], frame.schema[place].dataType) for place in key]
    if len(parts) == 1:
        stored, is_long = parts[0]
    else:
        delimited = [
            _big_endian(part, 8) if is_long else F.concat(_big_endian(F.length(part), 4), part)
            for part, is_long in parts
        ]
        stored, is_long = F.concat(*delimited), False
    # Spark hashes a long in little-endian order, and the index stores it in big-endian order.
    hashed = F.xxhash64(_reversed_bytes(F.col("key")) if is_long else F.col("key"))
    selected = renamed.select(stored.alias("key"), *(columns[place] for place in others))
    return selected, F.pmod(hashed, F.lit(shard_count)).cast("int")

"""Joining a DataFrame with a sharded index, by looking each row's key up."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import fs
from pyspark.sql import DataFrame
from pyspark.sql.types import StructField, StructType

from .. import _arrow, _index
from .._errors import InputError, NotFoundError
from .._schema import RowSchema
from .._types import FileReport, Resume, StrPath
from . import _keys
from ._cache import ShardCache, check_fits
from ._folder import Folder, local_space

#: Every executor may as well fetch the whole of an index that is no larger.
_SMALL_INDEX_BYTES = 64 << 20

#: A worker keeps local shards open from task to task, and so maps and checks each page only once.
_kept_open: dict[str, _index.Index] = {}
_MOST_KEPT_OPEN = 256


def _open_in_place(path: str) -> _index.Index:
    if path not in _kept_open:
        # The shards of old versions are removed, but take their space until they are closed.
        for other in [*_kept_open]:
            if len(_kept_open) >= _MOST_KEPT_OPEN or not os.path.exists(other):
                del _kept_open[other]
        _kept_open[path] = _index.open(path)
    return _kept_open[path]


@dataclass(frozen=True)
class _Shards:
    """One version's files, and how a task reaches them."""

    folder: Folder
    files: list[FileReport]
    cache_dir: StrPath | None
    cache_bytes: int

    @property
    def is_in_place(self) -> bool:
        return self.folder.is_local and self.cache_dir is None

    @contextmanager
    def open(self, shard: int) -> Iterator[_index.Index]:
        _, name, size_bytes, _ = self.files[shard]
        try:
            if self.is_in_place:
                yield _open_in_place(self.folder.path_of(name))
                return
            cache_dir = Path(self.cache_dir or Path(local_space(), "hashindex-cache"))
            cache, download = ShardCache(cache_dir, self.cache_bytes), self.folder.download
            with (
                cache.copy_of(name, size_bytes, partial(download, name)) as copy,
                _index.open(copy) as index,
            ):
                yield index
        except FileNotFoundError as cause:
            raise NotFoundError(
                f"{self.folder.path_of(name)} is missing; if the index was rebuilt twice since "
                "lookup_join was called, call it again"
            ) from cause


def _gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Larger batches, so that each shard is opened once for many keys."""
    waiting, size_bytes = [], 0
    for batch in batches:
        waiting.append(batch)
        size_bytes += batch.nbytes
        if size_bytes >= _arrow.PIECE_BYTES:
            yield pa.concat_batches(waiting)
            waiting, size_bytes = [], 0
    if waiting:
        yield pa.concat_batches(waiting)


@dataclass(frozen=True)
class _Joiner:
    """Takes batches of the stored key and the frame's columns, and adds the index's columns."""

    shards: _Shards
    row_type: pa.StructType
    #: The places of the index's columns that are wanted.
    wanted: list[int]
    keeps_misses: bool

    def task(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in _gathered(batches):
            probes = batch.remove_column(0)
            added = [self.row_type.field(place) for place in self.wanted]
            added = [field.with_nullable(field.nullable or self.keeps_misses) for field in added]
            fields = [field.with_name(f"_{n}") for n, field in enumerate([*probes.schema, *added])]
            schema, step = pa.schema(fields), _arrow.piece_rows(probes.nbytes, len(probes))
            for rows, columns in self._matches(batch.column(0)):
                for start in range(0, len(rows), step):
                    left = probes.take(rows.slice(start, step)).columns
                    right = [columns[place].slice(start, step) for place in self.wanted]
                    yield pa.record_batch(left + right, schema=schema)

    def _matches(self, keys: pa.Array) -> Iterator[tuple[pa.Array, list[pa.Array]]]:
        """Row numbers among `keys`, each with the columns of a row that it joins."""
        shard_count = len(self.shards.files)
        shards = _arrow.shards_of(keys, shard_count)
        order, start = pc.sort_indices(shards), 0
        counts = pc.value_counts(shards).to_pylist()
        for shard, count in sorted((item["values"], item["counts"]) for item in counts):
            rows, start = order.slice(start, count), start + count
            if shard == shard_count:
                if self.keeps_misses:
                    yield rows, [pa.nulls(count, field.type) for field in self.row_type]
                continue
            sought = keys.take(rows)
            resume: Resume | None = (0, 0)
            while resume is not None:
                # The shard is let go before each yield, as the next stage may need its room.
                with self.shards.open(shard) as index:
                    places, columns, resume = _arrow.join(
                        index._lookup(), sought, self.row_type, self.keeps_misses, resume
                    )
                yield rows.take(places), columns


def _key_places(frame: DataFrame, on: list[int], schema: RowSchema) -> list[int]:
    """The frame's key columns, in the order of the index's."""
    names = [name for name, _ in schema.keys]
    if len(on) != len(names):
        raise InputError(f"the index's key is {names}, but {len(on)} columns were given")
    if sorted(frame.columns[place].lower() for place in on) == sorted(map(str.lower, names)):
        on = [on[n] for n in _keys.positions(frame, names, [frame.columns[place] for place in on])]
    for place, (name, form) in zip(on, schema.keys, strict=True):
        field = frame.schema[place]
        if (found := _keys.form_of(field)) != form:
            raise TypeError(
                f"the column {field.name!r} is {found}, but the index's key {name!r} is {form}; "
                "cast the column"
            )
    return on


def lookup_join(
    frame: DataFrame,
    path: StrPath,
    *,
    on: str | Sequence[str],
    how: Literal["inner", "left"] = "inner",
    columns: Sequence[str] | None = None,
    filesystem: fs.FileSystem | None = None,
    shuffle: bool | None = None,
    cache_dir: StrPath | None = None,
    cache_bytes: int = 16 << 30,
) -> DataFrame:
    """What `frame.join(indexed, on, how)` gives, for the frame that `write_index` stored at `path`.

    The result is bound to the version that is present now. `columns` picks among the index's own.

    Tasks copy the shards that they need to `cache_dir`, by default in the executor's own space,
    and keep at most `cache_bytes` there. A local `path` is read in place, unless `cache_dir` is
    given. With `shuffle`, the rows of `frame` are first grouped by shard, so that each shard goes
    to one task. That is the default where more than 64 MiB would be copied.
    """
    if how not in ("inner", "left", "left_outer", "leftouter"):
        raise InputError(f"how must be 'inner' or 'left', not {how!r}")
    keeps_misses = how != "inner"
    folder = Folder.at(path, filesystem)
    if (manifest := folder.manifest()) is None:
        raise NotFoundError(f"there is no sharded index at {folder.path}")
    schema = RowSchema.decode(manifest.metadata, folder.path)
    shards = _Shards(folder, manifest.files, cache_dir, cache_bytes)
    sizes = [size_bytes for _, _, size_bytes, _ in shards.files]
    if not shards.is_in_place:
        check_fits(max(sizes), cache_bytes)

    stored = StructType.fromJson(schema.spark)
    wanted = list(range(len(stored)))
    if columns is not None:
        wanted = _keys.positions(frame, columns, stored.names)
    named = _keys.positions(frame, on, frame.columns)
    # Spark's own join on names puts those columns first.
    kept = named + [place for place in range(len(frame.columns)) if place not in named]
    probes, shard = _keys.keyed(frame, _key_places(frame, named, schema), kept, len(sizes))
    if not keeps_misses:
        probes = probes.where(probes["key"].isNotNull())

    if shuffle is None:
        shuffle = not shards.is_in_place and sum(sizes) > min(_SMALL_INDEX_BYTES, cache_bytes)
    if shuffle:
        most_tasks = str(frame.sparkSession.conf.get("spark.sql.shuffle.partitions"))
        task_count = min(len(sizes), int(most_tasks)) if most_tasks.isdigit() else len(sizes)
        probes = probes.repartitionById(task_count, shard)
        if task_count < len(sizes) and not frame.isStreaming:
            probes = probes.sortWithinPartitions(shard)

    fields = [(frame.schema[place], False) for place in kept]
    fields += [(stored[place], keeps_misses) for place in wanted]
    result = StructType(
        [
            StructField(f"_{n}", field.dataType, field.nullable or may_miss, field.metadata)
            for n, (field, may_miss) in enumerate(fields)
        ]
    )
    joiner = _Joiner(shards, pa.struct(schema.arrow), wanted, keeps_misses)
    return probes.mapInArrow(joiner.task, result).toDF(*(field.name for field, _ in fields))

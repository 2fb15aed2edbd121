"""Building a sharded index from a DataFrame, one shard in each task."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa
from pyarrow import fs
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from .. import _arrow, _native
from .._errors import InputError
from .._schema import RowSchema
from .._types import FileReport, StrPath
from . import _keys
from ._folder import Folder

_REPORT = "shard long, name string, size_bytes long, key_count long"


@dataclass(frozen=True)
class _ShardWriter:
    folder: Folder
    build: _native.Build
    shard_count: int
    memory_bytes: int | None

    def write(self, shard: int, batches: Iterable[pa.RecordBatch] = ()) -> FileReport:
        with self.folder.workshop() as workshop:
            loader = self.build.loader(workshop, shard, self.memory_bytes)
            for batch in batches:
                keys, *columns = batch.columns
                loader.add_rows(_arrow.lend_keys(keys), _arrow.lend_rows(columns, len(batch)))
            return loader.finish()

    def task(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Writes one partition, which is sorted by key. Its loader refuses another shard's key."""
        filled = filter(len, batches)
        if (first := next(filled, None)) is not None:
            shard = _arrow.shards_of(first.column(0)[:1], self.shard_count)[0].as_py()
            report = self.write(shard, chain([first], filled))
            names = ["shard", "name", "size_bytes", "key_count"]
            yield pa.record_batch([[member] for member in report], names=names)


def write_index(
    frame: DataFrame,
    path: StrPath,
    *,
    key: str | Sequence[str],
    shards: int,
    filesystem: fs.FileSystem | None = None,
    memory_bytes: int | None = None,
) -> None:
    """Stores the rows of `frame` by `key`, as the next version of the sharded index at `path`.

    `key` names one column or several. Keys may repeat. Rows with a null key are left out, since no
    join matches them. `path` is a local path, a URI, or a path within `filesystem`.

    The version appears whole or not at all. Each task sorts within `memory_bytes`, 256 MiB by
    default, and spills the rest to its disk.
    """
    key_places = _keys.positions(frame, key, frame.columns)
    if not key_places:
        raise InputError("an index needs a key column")
    fields = frame.schema.fields
    forms = [(fields[place].name, _keys.form_of(fields[place])) for place in key_places]
    others = [place for place in range(len(fields)) if place not in key_places]

    folder = Folder.at(path, filesystem)
    present = folder.manifest()
    build = _native.Build(present.version + 1 if present else 1, shards)
    rows, shard = _keys.keyed(frame, key_places, others, shards)
    arrow = rows.limit(0).toArrow().schema.remove(0)
    schema = RowSchema(
        forms,
        StructType([fields[place] for place in others]).jsonValue(),
        pa.schema(
            field.with_name(fields[place].name) for field, place in zip(arrow, others, strict=True)
        ),
    )

    folder.create()
    writer = _ShardWriter(folder, build, shards, memory_bytes)
    routed = rows.where(rows["key"].isNotNull()).repartitionById(shards, shard)
    reports = routed.sortWithinPartitions("key").mapInArrow(writer.task, _REPORT).collect()
    files = [(row.shard, row.name, row.size_bytes, row.key_count) for row in reports]
    # Spark need not start a task for an empty partition, but every shard has a file.
    with ThreadPoolExecutor() as threads:
        files += threads.map(writer.write, set(range(shards)) - {row.shard for row in reports})
    folder.publish(build.manifest(files, schema.encode()))

"""Bulk loads and `get_many` with pyarrow, Polars and Parquet."""

import datetime
import os
import random
import uuid
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import hashindex

POINT = pa.struct([pa.field("x", pa.int16(), nullable=False), ("tags", pa.list_(pa.string()))])
SAMPLES = [
    (pa.bool_(), [True, False]),
    (pa.int8(), [-128, 5]),
    (pa.uint64(), [2**64 - 1, 0]),
    (pa.float32(), [1.5, float("inf")]),
    (pa.decimal128(30, 4), [Decimal("-1.0001"), Decimal(10**25)]),
    (pa.date32(), [datetime.date(1815, 12, 10)]),
    (pa.timestamp("us", "UTC"), [datetime.datetime(2000, 1, 1, tzinfo=datetime.UTC)]),
    (pa.string(), ["", "é" * 200]),
    (pa.large_string(), ["a", ""]),
    (pa.string_view(), ["short", "longer than a view holds"]),
    (pa.binary(), [b"\xff", b""]),
    (pa.binary(3), [b"abc", b"\0\0\0"]),
    (pa.dictionary(pa.int32(), pa.string()), ["a", "b"]),
    (pa.uuid(), [uuid.UUID(int=7).bytes]),
    (pa.list_(pa.int32()), [[], [1, None], list(range(300))]),
    (pa.large_list(pa.list_(pa.bool_())), [[None, [True]], [[]]]),
    (pa.list_(pa.float64(), 2), [[1.0, None], [2.0, 3.0]]),
    (pa.map_(pa.string(), POINT), [[], [("a", None), ("b", {"x": 1, "tags": None})]]),
    (POINT, [{"x": -1, "tags": ["a", None]}, {"x": 2, "tags": None}]),
]


def sample(kind, items, length):
    """An array that is a slice of a longer one, so that all its buffers have offsets."""
    rng = random.Random(str(kind))
    return pa.array(rng.choices(items, k=length + 3), kind).slice(3)


@pytest.mark.parametrize(("kind", "items"), SAMPLES, ids=[str(kind) for kind, _ in SAMPLES])
def test_values_come_back_in_their_type(path, kind, items):
    values = sample(kind, items, 50)
    hashindex.build(path, pa.table({"k": range(50), "v": values}), key="k", value="v")
    found = hashindex.open(path).get_many(pa.array([*range(50), 50, None]), kind)
    assert found.type == kind
    assert found.to_pylist() == [*values.to_pylist(), None, None]


def test_several_value_columns_come_back_as_a_struct(path):
    columns = {str(kind): sample(kind, [*items, None], 100) for kind, items in SAMPLES}
    rows = pa.table(columns | {"nothing": pa.nulls(100)})
    keys = pa.array(range(100))
    hashindex.build(path, rows.append_column("k", keys), key="k", value=rows.column_names)
    found = hashindex.open(path).get_many(keys, pa.struct(rows.schema))
    assert found.to_pylist() == rows.to_pylist()


def test_keys_are_the_same_bytes_in_every_type(index):
    index.update({"ab": "text", (-2).to_bytes(8, "big", signed=True): "number", "": "empty"})
    texts = [pa.string(), pa.large_binary(), pa.string_view(), pa.binary(2)]
    for kind in [*texts, pa.dictionary(pa.int8(), pa.string())]:
        keys = pa.array(["zz", "ab", None, "zz"], kind).slice(1)
        assert index.get_many(keys).to_pylist() == [b"text", None, None]
    for kind in (pa.int8(), pa.int32(), pa.int64()):
        keys = pa.chunked_array([[None, -2], [], [2]], kind)
        assert index.get_many(keys, pa.string()).to_pylist() == [None, "number", None]
    assert index.get_many(pa.array([])).to_pylist() == []
    with pytest.raises(TypeError, match="not double"):
        index.get_many(pa.array([1.0]))


def test_polars_and_parquet_load_and_look_up(path, tmp_path):
    count = 150_000
    frame = pl.select(id=pl.int_range(count)).with_columns(name=pl.format("user {}", "id"))
    frame.write_parquet(tmp_path / "users.parquet", row_group_size=40_000)
    for rows in (frame, pq.ParquetFile(tmp_path / "users.parquet").iter_batches(30_000)):
        hashindex.build(path, rows, key="name", value="id", replace=True, memory_bytes=4 << 20)
        with hashindex.open(path) as index:
            assert len(index) == count
            assert index["user 258"] == b"\0\0\0\0\0\0\1\2"
            ids = pl.Series("id", index.get_many(frame["name"].reverse(), pa.int64()))
            assert ids.equals(frame["id"].reverse())


def test_a_load_that_fails_leaves_nothing(path):
    def build(keys, values):
        hashindex.build(path, pa.table({"k": keys, "v": values}), key="k", value="v")

    with pytest.raises(hashindex.DuplicateKeyError, match="twice"):
        build(["twice", "twice"], [1, 2])
    with pytest.raises(hashindex.InputError, match="row 70000 has a null key"):
        build([*range(70_000), None], range(70_001))
    with pytest.raises(hashindex.InputError, match="row 1 has a null value"):
        build([1, 2], ["a", None])
    with pytest.raises(hashindex.InputError, match="'id' is not one of the columns"):
        hashindex.build(path, pa.table({"k": [1]}), key="id", value="k")
    with (
        pytest.raises(hashindex.InputError, match="1 keys, but 2 values"),
        hashindex.bulk_loader(path) as loader,
    ):
        loader.add_arrays(pa.array([1]), pa.array([1, 2]))
    assert os.listdir(path.parent) == []
    build([1], [2])
    with pytest.raises(FileExistsError):
        build([1], [2])


@pytest.mark.parametrize(("duplicates", "kept"), [("first", b"old"), ("last", b"3")])
def test_a_load_merges_into_a_table_in_use(index, duplicates, kept):
    index["a"] = "old"
    with index.bulk_loader(duplicates=duplicates) as loader:
        loader.add("a", "1")
        loader.add_arrays(pa.chunked_array([["a"], ["b", "a"]]), pa.array(["2", "b", "3"]))
        assert index == {b"a": b"old"}
    assert index == {b"a": kept, b"b": b"b"}
    tags = index.multimap("tags", create=True)
    with tags.bulk_loader() as loader:
        loader.add_arrays(pa.array(["a", "a"]), pa.array(["y", "x"]))
    assert tags.get_all("a") == [b"x", b"y"]


def test_any_bytes_read_as_any_type_give_a_value_or_an_error(index):
    rng, refusals = random.Random(2), 0
    for _ in range(100):
        index["k"] = bytes(rng.choices([0, 1, 2, 3, 0x80, 0xFF], k=rng.randrange(12)))
        for kind, _ in SAMPLES:
            try:
                index.get_many(pa.array(["k"]), kind).validate(full=True)
            except hashindex.InputError:
                refusals += 1
    assert 0 < refusals < 100 * len(SAMPLES)


def test_the_examples_in_the_manual_run(run_examples):
    run_examples("python.md")

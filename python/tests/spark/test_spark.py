"""`write_index` and `lookup_join`, with Spark's own join as the oracle."""

import os
import pickle
from collections import Counter

import pyarrow as pa
import pytest
from pyarrow import fs
from pyspark.sql import functions as F
from watched_files import WatchedFiles

import hashindex
from hashindex.spark import lookup_join, write_index


def assert_same(ours, sparks):
    assert ours.schema == sparks.schema
    rows = Counter(map(repr, ours.collect()))
    assert rows == Counter(map(repr, sparks.collect()))
    return rows.total()


def numbered(spark, count, *columns):
    return spark.range(0, count, 1, 2).selectExpr(*columns)


def shard_files(folder):
    return sorted(name for name in os.listdir(folder) if "shard" in name)


@pytest.fixture
def watched(tmp_path):
    (tmp_path / "notes").mkdir()
    return WatchedFiles(tmp_path / "notes")


def test_joins_equal_sparks_with_null_and_repeated_keys_and_every_type(spark, tmp_path):
    values = [
        "id % 2 = 0",
        "cast(id % 100 as byte)",
        "if(id % 5 = 0, cast('NaN' as double), id / -7)",
        "cast(id / 3 as decimal(30, 9))",
        "repeat('é', cast(id % 200 as int))",
        "unhex(hex(id))",
        "date_from_unix_date(cast(id as int))",
        "timestamp_micros(id * 987654321)",
        "cast(timestamp_micros(id) as timestamp_ntz)",
        "make_dt_interval(0, 0, 0, id)",
        "array(id, null)",
        "map(string(id), array(named_struct('a', id, 'b', null)))",
        "named_struct('x', cast(id as float), 'y', array(string(id)))",
    ]
    users = numbered(
        spark,
        3000,
        "id as `not.null`",
        "if(id % 50 = 0, null, id % 1100 - 500) as ID",
        "'repeated name' as kind",
        *(f"if(id % 17 = {n}, null, {value}) as v{n}" for n, value in enumerate(values)),
    )
    events = numbered(
        spark, 900, "id as kind", "cast(if(id % 9 = 0, null, id % 800 - 100) as int) as id"
    )
    write_index(users, tmp_path, key="id", shards=3)
    for how, shuffle in [("inner", True), ("left", False)]:
        joined = lookup_join(events, tmp_path, on="id", how=how, shuffle=shuffle)
        assert assert_same(joined, events.join(users, "id", how)) > 900
        plan = joined._jdf.queryExecution().sparkPlan().toString()
        assert plan.count("Exchange") == shuffle


def test_keys_of_every_type_and_of_several_columns_join_as_in_spark(spark, tmp_path):
    # The two strings run together alike in different rows, and must not be confused.
    keys = {
        "a": "repeat('x', cast(id % 2 as int))",
        "b": "repeat('x', cast(1 - id % 2 as int))",
        "flag": "id div 2 % 2 = 0",
        "day": "date_from_unix_date(cast(id div 4 % 2 as int) - 1)",
        "time": "timestamp_micros(id div 8 % 2)",
        "local": "timestamp_ntz'2020-01-01' + make_dt_interval(0, 0, 0, id div 16 % 2 / 1e6)",
        "price": "cast((id div 32 % 3 - 1) / 1e9 as decimal(12, 9))",
        "raw": "if(id = 7, null, unhex(hex(id div 96)))",
    }
    columns = [f"{value} as {name}" for name, value in keys.items()]
    indexed, probes = numbered(spark, 150, "id as row", *columns), numbered(spark, 192, *columns)
    write_index(indexed, tmp_path, key=list(keys), shards=2)
    on = list(reversed(keys))
    assert_same(lookup_join(probes, tmp_path, on=on, how="left"), probes.join(indexed, on, "left"))


def test_empty_shards_empty_frames_and_a_key_with_very_many_rows(spark, tmp_path):
    probes = numbered(spark, 3, "string(id) as key")
    only_keys = numbered(spark, 70_001, "if(id = 0, '2', '1') as key")
    write_index(only_keys, tmp_path, key="key", shards=5)
    joined = lookup_join(probes, tmp_path, on="key", how="left").toArrow()
    assert Counter(joined["key"].to_pylist()) == {"0": 1, "1": 70_000, "2": 1}
    rows = hashindex.open_sharded(tmp_path).get_rows(pa.array(["1", "0", "2"], pa.string_view()))
    assert rows["key"].to_pylist() == ["1"] * 70_000 + ["2"]

    write_index(only_keys.selectExpr("key", "1 as one").limit(0), tmp_path, key="key", shards=2)
    joined = lookup_join(probes, tmp_path, on="key", how="left")
    assert sorted(map(tuple, joined.collect())) == [("0", None), ("1", None), ("2", None)]
    assert lookup_join(probes.limit(0), tmp_path, on="key").collect() == []


def test_python_reads_what_spark_wrote(spark, tmp_path):
    users = numbered(spark, 100, "id div 2 as id", "string(id) as name", "-id as debt")
    write_index(users, tmp_path, key="id", shards=4)
    picked = lookup_join(numbered(spark, 1, "7 as user"), tmp_path, on="user", columns=["DEBT"])
    assert sorted(map(tuple, picked.collect())) == [(7, -15), (7, -14)]

    with pickle.loads(pickle.dumps(hashindex.open_sharded(tmp_path))) as index:
        assert (index.version, index.shard_count, len(index)) == (1, 4, 50)
        assert sorted(index) == [number.to_bytes(8, "big") for number in range(50)]
        rows = index.get_rows(pa.array([3, 99, None]), "id").sort_by("debt")
        assert rows.to_pydict() == {"id": [3, 3], "name": ["7", "6"], "debt": [-7, -6]}
        key = (3).to_bytes(8, "big")
        shard = hashindex.open(tmp_path / shard_files(tmp_path)[hashindex.shard_of(key, 4)])
        assert index.get_many([key, b""]) == [shard[key], None] == [index[key], index.get(b"")]
    with pytest.raises(hashindex.ClosedError):
        index[key]

    for error, message, arguments in [
        (TypeError, "is string, but the index's key 'id' is integer", {"on": "name"}),
        (ValueError, "must name exactly one", {"on": "nothing"}),
        (ValueError, "2 columns were given", {"on": ["id", "debt"]}),
        (ValueError, "'inner' or 'left'", {"on": "id", "how": "full"}),
        (ValueError, "does not fit", {"on": "id", "cache_dir": tmp_path, "cache_bytes": 10}),
    ]:
        with pytest.raises(error, match=message):
            lookup_join(users, tmp_path, **arguments)
    with pytest.raises(FileNotFoundError, match="no sharded index"):
        lookup_join(users, tmp_path / "nothing", on="id")
    with pytest.raises(TypeError, match="cannot be a key"):
        write_index(numbered(spark, 1, "id / 2 as half"), tmp_path, key="half", shards=1)
    with pytest.raises(ValueError, match="not 0"):
        write_index(users, tmp_path, key="id", shards=0)


def test_tasks_that_fail_once_do_no_harm_and_a_failed_build_changes_nothing(
    spark, tmp_path, watched
):
    folder, remote = tmp_path / "users", {"filesystem": fs.PyFileSystem(watched)}
    users = numbered(spark, 500, "id", "string(id) as name")
    watched.fail_next("write")
    write_index(users, folder, key="id", shards=2, **remote)
    assert len(shard_files(folder)) == 2

    failing = users.withColumn("name", F.raise_error("bad row").cast("string"))
    with pytest.raises(Exception, match="bad row"):
        write_index(failing, folder, key="id", shards=2, **remote)

    watched.fail_next("read")
    probes = numbered(spark, 600, "id")
    assert_same(lookup_join(probes, folder, on="id", **remote), probes.join(users, "id"))
    assert os.listdir(watched.notes) == ["reads"], "a failure was not met"


def test_the_cache_is_reused_bounded_and_never_stale(spark, tmp_path, watched):
    folder, cache = tmp_path / "users", tmp_path / "cache"
    filesystem, probes = fs.PyFileSystem(watched), numbered(spark, 100, "id")

    def build(version):
        users = numbered(spark, 100, "id", f"{version} as version")
        write_index(users, folder, key="id", shards=3, filesystem=filesystem)

    def join(**arguments):
        return lookup_join(
            probes, folder, on="id", filesystem=filesystem, cache_dir=cache, **arguments
        )

    def versions(joined):
        return Counter(row.version for row in joined.collect())

    build(1)
    first = join()
    assert versions(first) == versions(join()) == {1: 100}
    assert watched.take_reads() == shard_files(folder)

    build(2)
    size_bytes = max((folder / name).stat().st_size for name in shard_files(folder))
    assert versions(join(cache_bytes=size_bytes)) == {2: 100}
    assert [name[:2] for name in watched.take_reads()] == ["v2"] * 3
    assert sum(file.stat().st_size for file in cache.glob("*/*")) <= size_bytes

    build(3)
    assert {name[:2] for name in shard_files(folder)} == {"v2", "v3"}
    with pytest.raises(Exception, match="rebuilt twice"):
        versions(first)


def test_an_index_is_built_rebuilt_and_joined_on_s3(spark, s3_options):
    uri, probes = f"s3://test/users?{s3_options}", numbered(spark, 300, "string(id) as name")
    for version in (1, 2):
        users = numbered(spark, 400, "string(id % 250) as name", f"id * {version} as score")
        write_index(users, uri, key="name", shards=3)
        joined = lookup_join(probes, uri, on="name", how="left")
        assert_same(joined, probes.join(users, "name", "left"))
    filesystem, folder = fs.FileSystem.from_uri(uri)
    names = [info.base_name for info in filesystem.get_file_info(fs.FileSelector(folder))]
    assert Counter(name.split("-")[0] for name in names) == {
        "manifest.idx": 1,
        "v1": 3,
        "v2": 3,
    }


def test_the_example_in_the_manual_runs(spark, run_examples):
    run_examples("spark.md")

"""Compares `lookup_join` with Spark's own joins, on two executors of one core each.

`prepare` writes the same rows as a sharded index and as a bucketed, sorted Parquet table. `join`
joins random probes with them in turns, reads every column of the result, and checks that all the
ways agree. Its first round starts the Python workers and Java's compiler, and is not counted.
"""

import argparse
import os
import shutil
import statistics
import sys
import time
from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from hashindex.spark import lookup_join, write_index

SCHEMA = "id long, name string"


def session(folder):
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_LOCAL_HOSTNAME="localhost",
        SPARK_SCALA_VERSION="2.13",
        PYSPARK_PYTHON=sys.executable,
    )
    settings = {
        "spark.driver.memory": "2g",
        "spark.executor.memory": "4g",
        "spark.local.dir": str(folder / "local"),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.sql.shuffle.partitions": "8",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    return SparkSession.builder.master("local-cluster[2,1,4096]").config(map=settings).getOrCreate()


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def prepare(spark, folder, row_count, probe_count, shards):
    users = spark.range(0, row_count, 1, 8).selectExpr(
        "xxhash64(id) as id", "concat('user ', id) as name"
    )
    # One probe in eleven has no row.
    drawn = f"xxhash64(pmod(xxhash64(id, 1), {row_count * 11 // 10}L)) as id"
    probes = spark.range(0, probe_count, 1, 2).selectExpr(drawn, "id as event")
    probes.write.parquet(str(folder / "probes"), mode="overwrite")
    bucketed = users.repartition(shards, "id").write.bucketBy(shards, "id").sortBy("id")
    writers = {
        "index": lambda: write_index(users, folder / "index", key="id", shards=shards),
        "bucketed": lambda: bucketed.saveAsTable(
            "users", mode="overwrite", path=str(folder / "bucketed")
        ),
    }
    for name, write in writers.items():
        _, seconds = timed(write)
        size_bytes = sum(file.stat().st_size for file in (folder / name).iterdir())
        print(f"{name}: {seconds:.1f} s, {size_bytes / 1e6:,.0f} MB", flush=True)


def join(spark, folder, shards, rounds, names):
    spark.sql(
        f"create table users ({SCHEMA}) using parquet clustered by (id) sorted by (id) "
        f"into {shards} buckets location '{folder / 'bucketed'}'"
    )
    # This spares the merge join its sort of the buckets, which are sorted already.
    spark.conf.set("spark.sql.legacy.bucketedTableScan.outputOrdering", "true")
    bucketed, plain = (
        spark.table("users"),
        spark.read.schema(SCHEMA).parquet(str(folder / "bucketed")),
    )
    probes, index = spark.read.parquet(str(folder / "probes")), folder / "index"
    cache = folder / "cache"
    ways = {
        "bucketed-merge": lambda: probes.hint("merge").join(bucketed, "id"),
        "bucketed-hash": lambda: probes.hint("shuffle_hash").join(bucketed, "id"),
        "broadcast": lambda: F.broadcast(probes).join(plain, "id"),
        "empty-cache": lambda: lookup_join(probes, index, on="id", cache_dir=cache),
        "full-cache": lambda: lookup_join(probes, index, on="id", cache_dir=cache),
        "in-place": lambda: lookup_join(probes, index, on="id"),
    }
    digest = [F.count("*"), F.bit_xor(F.xxhash64("id", "event", "name"))]
    times, digests = {name: [] for name in names or ways}, set()
    for _ in range(1 + rounds):
        for name, taken in times.items():
            found, seconds = timed(lambda way=ways[name]: way().agg(*digest).collect()[0])
            digests.add(found)
            taken.append(seconds)
            print(f"{name}: {seconds:.2f} s", file=sys.stderr, flush=True)
        shutil.rmtree(cache, ignore_errors=True)
    assert len(digests) == 1, digests
    print("| Join | Median seconds |\n|---|---:|")
    for name, (_, *after_first) in times.items():
        print(f"| {name} | {statistics.median(after_first):.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["prepare", "join"])
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--probes", type=int, default=1_000_000)
    parser.add_argument("--shards", type=int, default=8, help="and as many buckets")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--ways", nargs="+", help="the joins to run; by default all")
    arguments = parser.parse_args()
    with session(arguments.folder) as spark:
        if arguments.step == "prepare":
            prepare(spark, arguments.folder, arguments.rows, arguments.probes, arguments.shards)
        else:
            join(spark, arguments.folder, arguments.shards, arguments.rounds, arguments.ways)


if __name__ == "__main__":
    main()

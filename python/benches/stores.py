"""Compares hashindex with lmdb and rocksdict, each used in the fastest way that it has.

Every store starts from the same Arrow table and ends with its data synced. Each build is the first
of a new process. Lookups follow in that process, on keys drawn at random from all entries.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from collections import deque
from pathlib import Path

import lmdb
import numpy as np
import pyarrow as pa
import rocksdict

import hashindex

SHAPES = {"small": (10_000_000, 8, 8), "large": (3_000_000, 24, 150)}
PROBES = 300_000
BATCH_ROWS = 1 << 16


def key_order(keys):
    """Both peers are fastest in key order. Eight bytes tell these keys apart, and sort fastest."""
    size_bytes = len(keys[0].as_py())
    prefixes = np.ndarray(len(keys), ">u8", keys.buffers()[2], strides=size_bytes)
    return np.argsort(prefixes.astype(np.uint64))


def sorted_pairs(rows):
    order = key_order(rows["key"].chunk(0))
    for start in range(0, len(rows), BATCH_ROWS):
        batch = rows.take(order[start : start + BATCH_ROWS])
        yield zip(*(objects(column) for column in batch.columns), strict=True)


def objects(column):
    """Going through NumPy is no slower than `to_pylist`, and in some releases far faster."""
    return column.to_numpy(zero_copy_only=False).tolist()


class Hashindex:
    def build(self, path, rows):
        hashindex.build(path, rows, key="key", value="value")

    def open(self, path):
        self.index = hashindex.open(path)
        self.get = self.index.snapshot().get
        self.get_list = self.get_arrow = self.index.get_many


class Peer:
    def get_arrow(self, keys):
        order = key_order(keys)
        values = pa.array(self.get_list(objects(keys.take(order))), pa.large_binary())
        return values.take(np.argsort(order))


class Lmdb(Peer):
    def build(self, path, rows):
        with (
            lmdb.open(str(path), map_size=64 << 30, writemap=True) as environment,
            environment.begin(write=True) as transaction,
        ):
            for pairs in sorted_pairs(rows):
                transaction.cursor().putmulti(pairs, append=True)

    def open(self, path):
        self.transaction = lmdb.open(str(path), readonly=True).begin()
        self.get = self.transaction.get

    def get_list(self, keys):
        return [value for _, value in self.transaction.cursor().getmulti(keys)]


class Rocksdict(Peer):
    def options(self):
        options = rocksdict.Options(raw_mode=True)
        # Gets through a map were twice as fast as through a block cache that held everything.
        options.set_allow_mmap_reads(True)
        blocks = rocksdict.BlockBasedOptions()
        blocks.disable_cache()
        options.set_block_based_table_factory(blocks)
        options.set_compression_type(rocksdict.DBCompressionType.none())
        return options

    def build(self, path, rows):
        writer = rocksdict.SstFileWriter(self.options())
        writer.open(f"{path}.sst")
        for pairs in sorted_pairs(rows):
            for key, value in pairs:
                writer[key] = value
        writer.finish()
        store = rocksdict.Rdict(str(path), self.options())
        moving = rocksdict.IngestExternalFileOptions()
        moving.set_move_files(True)
        store.ingest_external_file([f"{path}.sst"], moving)
        store.close()

    def open(self, path):
        self.store = rocksdict.Rdict(str(path), self.options())
        self.get = self.get_list = self.store.get


def random_column(rng, count, size_bytes):
    data = pa.py_buffer(rng.bytes(count * size_bytes))
    return pa.Array.from_buffers(pa.binary(size_bytes), count, [None, data]).cast(pa.binary())


def measure(kind, count, key_bytes, value_bytes, folder):
    """Nanoseconds for each key, on each row."""
    rng, store, results = np.random.default_rng(1), kind(), {}
    keys, values = (random_column(rng, count, size) for size in (key_bytes, value_bytes))
    rows = pa.table({"key": keys, "value": values})

    def timed(name, key_count, work, *arguments):
        start = time.perf_counter_ns()
        outcome = work(*arguments)
        results[name] = (time.perf_counter_ns() - start) / key_count
        return outcome

    def draw():
        places = rng.integers(count, size=PROBES)
        return keys.take(places), values.take(places)

    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        timed("Build from Arrow", count, store.build, Path(scratch, "store"), rows)
        store.open(Path(scratch, "store"))
        timed("First gets after opening", PROBES, deque, map(store.get, objects(draw()[0])), 0)

        sought, expected = map(objects, draw())
        get = store.get
        assert timed("Single gets", PROBES, lambda: [get(key) for key in sought]) == expected
        listed, expected = map(objects, draw())
        assert timed("Batched gets, lists", PROBES, store.get_list, listed) == expected
        column, expected = draw()
        found = timed("Batched gets, Arrow", PROBES, store.get_arrow, column)
        assert pa.chunked_array([expected.cast(found.type)]) == pa.table({"v": found})["v"]
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES, help=f"entries, key and value bytes: {SHAPES}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", default=".", help="where to put the stores")
    arguments = parser.parse_args()

    runs = {kind: [] for kind in (Hashindex, Lmdb, Rocksdict)}
    for _ in range(arguments.rounds):
        for kind, results in runs.items():
            with multiprocessing.get_context("spawn").Pool(1) as process:
                work = (kind, *SHAPES[arguments.shape], arguments.folder)
                results.append(process.apply(measure, work))

    print("| Median ns a key | hashindex | lmdb | rocksdict | Against the best |")
    print("|---|---:|---:|---:|---:|")
    for row in runs[Hashindex][0]:
        ours, *peers = (statistics.median(run[row] for run in of) for of in runs.values())
        cells = " | ".join(f"{figure:,.0f}" for figure in (ours, *peers))
        print(f"| {row} | {cells} | {min(peers) / ours:.1f} |")


if __name__ == "__main__":
    main()

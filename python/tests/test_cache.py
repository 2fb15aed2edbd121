"""The cache of shards that an executor's workers share."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import hashindex
from hashindex.spark._cache import ShardCache


class Store:
    """Serves files of 100 bytes, and notes each download."""

    def __init__(self, folder, limit_bytes):
        self.cache, self.downloads = ShardCache(folder, limit_bytes), []

    def copy_of(self, name, size_bytes=100):
        def download(target):
            self.downloads.append(name)
            Path(target).write_text(name * 100)

        return self.cache.copy_of(name, size_bytes, download)

    def read(self, name):
        with self.copy_of(name) as copy:
            assert copy.read_text() == name * 100
            assert len(os.listdir(self.cache.folder)) * 100 <= self.cache.limit_bytes


def test_the_copy_that_was_used_longest_ago_goes_first(tmp_path):
    store = Store(tmp_path, 250)
    for name in "abacab":
        store.read(name)
    assert store.downloads == list("abcb")


def test_workers_share_each_download_and_keep_within_the_bound(tmp_path):
    roomy, tight = Store(tmp_path / "roomy", 400), Store(tmp_path / "tight", 200)
    with ThreadPoolExecutor(6) as workers:
        for store in (roomy, tight):
            list(workers.map(store.read, "aabbccdd" * 10))
    assert sorted(roomy.downloads) == list("abcd")


def test_a_copy_in_use_stays_and_its_room_is_waited_for(tmp_path):
    store = Store(tmp_path, 100)
    other = threading.Thread(target=store.read, args=["b"])
    with store.copy_of("a") as copy:
        other.start()
        other.join(0.2)
        assert (copy.exists(), store.downloads) == (True, ["a"])
    other.join()
    assert (copy.exists(), store.downloads) == (False, ["a", "b"])


def test_a_short_or_damaged_copy_is_fetched_again(tmp_path):
    store = Store(tmp_path, 1000)
    for _ in range(2):
        with pytest.raises(hashindex.DamagedError, match="100 bytes"), store.copy_of("a", 200):
            pass
    with pytest.raises(hashindex.DamagedError), store.copy_of("b"):
        raise hashindex.DamagedError
    store.read("b")
    assert store.downloads == list("aabb")


def test_files_of_others_are_left_alone(tmp_path):
    (tmp_path / "100-notes").mkdir()
    store = Store(tmp_path, 100)
    for name in "ab":
        with store.copy_of(name):
            assert (tmp_path / "100-notes").exists()

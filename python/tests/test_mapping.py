"""`hashindex.open` as a `dbm` module, and as a mutable mapping."""

import errno
import gc
import os
import pickle
import random
import shelve
import stat
from collections.abc import MutableMapping

import pytest

import hashindex


def test_random_calls_do_what_they_do_to_a_dict(path):
    rng, model = random.Random(1), {}
    calls = [
        lambda m, k, v: m.__setitem__(k, v),
        lambda m, k, v: m.__setitem__(k, v),
        lambda m, k, v: m.__delitem__(k),
        lambda m, k, v: m[k],
        lambda m, k, v: (m.get(k), m.get(k, 7), k in m, len(m)),
        lambda m, k, v: m.pop(k),
        lambda m, k, v: m.pop(k, None),
        lambda m, k, v: m.setdefault(k, v),
        lambda m, k, v: m.update({k: v, v: k}),
        lambda m, k, v: m.update([(k, v), (k, v + v)]),
    ]

    def outcome(call, *arguments):
        try:
            return call(*arguments)
        except KeyError as error:
            return error.args

    for _ in range(4):
        with hashindex.open(path, "c", durability="deferred") as index:
            for _ in range(1000):
                key = b"k" * rng.randrange(60)
                value = rng.randbytes(rng.choice([0, 5, 100, 20_000]))
                call = rng.choice(calls)
                assert outcome(call, index, key, value) == outcome(call, model, key, value)
            assert isinstance(index, MutableMapping)
            assert index == model
            assert sorted(index) == sorted(model)
            assert sorted(index.values()) == sorted(model.values())
            keys = [*model, b"missing"]
            assert index.get_many(iter(keys)) == [model.get(key) for key in keys]
            index.verify()


def test_update_is_one_commit_and_sync_makes_it_durable(index):
    index.update(a="1", b="2")
    before = index.metrics()
    index.sync()
    assert before["commits"] == 1
    assert index.metrics()["syncs"] > before["syncs"]


def test_popitem_and_clear_empty_the_table(index):
    index.update(a="1", b="2")
    assert {index.popitem(), index.popitem()} == {(b"a", b"1"), (b"b", b"2")}
    with pytest.raises(KeyError):
        index.popitem()
    index.update(a="1")
    index.clear()
    assert not index


def test_the_flags_are_those_of_dbm(path):
    for flag in "rw":
        with pytest.raises(FileNotFoundError, match=path.name) as missing:
            hashindex.open(path, flag)
        assert isinstance(missing.value, hashindex.error)
        assert missing.value.errno == errno.ENOENT
    for flag, key in [("c", "a"), ("c", "b"), ("w", "c")]:
        with hashindex.open(str(path), flag) as index:
            index[key] = flag
    with hashindex.open(path) as index:
        assert len(index) == 3
        for write in (lambda: index.update(d=""), lambda: index.pop("a"), index.clear):
            with pytest.raises(hashindex.ReadOnlyError):
                write()
    with hashindex.open(path, "n") as index:
        assert len(index) == 0
    assert os.listdir(path.parent) == [path.name]
    with pytest.raises(ValueError, match="flag must be one of"):
        hashindex.open(path, "x")


@pytest.mark.skipif(os.name != "posix", reason="permissions are Unix's")
@pytest.mark.parametrize("flag", "cn")
def test_a_new_index_and_its_log_get_the_mode(path, flag):
    with hashindex.open(path, flag, 0o600) as index:
        index["a"] = "1"
        modes = [stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()]
        assert len(modes) > 1
        assert set(modes) == {0o600}


def test_shelve_stores_objects_in_it(path):
    with shelve.Shelf(hashindex.open(path, "c"), writeback=True) as shelf:
        shelf["ada"] = {"born": [1815]}
        shelf["ada"]["born"].append(12)
        shelf["gone"] = 1
        del shelf["gone"]
    with shelve.Shelf(hashindex.open(path)) as shelf:
        assert dict(shelf) == {"ada": {"born": [1815, 12]}}


def test_keys_and_values_are_bytes_or_text(index):
    index["é"] = bytearray(b"1")
    index[memoryview(b"a-b-")[::2]] = "ü"
    assert index == {"é".encode(): b"1", b"ab": "ü".encode()}
    for wrong in (1, None, 1.5, [b"a"]):
        with pytest.raises(TypeError, match="bytes or str"):
            index[wrong] = b""
        with pytest.raises(TypeError, match="bytes or str"):
            index.update({b"partly": b"", b"wrong": wrong})
    with pytest.raises(hashindex.InputError, match="limit"):
        index.update({b"partly": b"", bytes(70_000): b""})
    with pytest.raises(TypeError, match="many keys"):
        index.get_many("ab")
    assert len(index) == 2


def test_pages_of_items_follow_one_another(index):
    index.update({str(number): "" for number in range(100)})
    items = list(index.items())
    assert list(index.items_after(items[39][0])) == items[40:]


def test_a_closed_index_refuses_every_call(index):
    index["a"] = "1"
    table = index.table("t", create=True)
    index.close()
    index.close()
    for call in (
        lambda: index["a"],
        lambda: index.update(a="2"),
        lambda: len(table),
        lambda: list(index),
        lambda: index.get_many(["a"]),
        lambda: index.snapshot()["a"],
        index.tables,
        index.sync,
        index.verify,
    ):
        with pytest.raises(hashindex.ClosedError):
            call()


def test_what_was_read_outlives_the_index_and_its_file(path):
    entries = {b"%d" % number: bytes([number % 256]) * 3000 for number in range(2000)}
    with hashindex.open(path, "c") as index:
        index.update(entries)
    index = hashindex.open(path)
    value, values, items = index[b"7"], index.get_many([b"8"]), iter(index.items())
    first = next(items)
    index.close()
    del index
    gc.collect()
    hashindex.open(path, "n").close()
    assert (type(value), value, values) == (bytes, entries[b"7"], [entries[b"8"]])
    assert dict([first, *items]) == entries


def test_an_index_that_is_forgotten_closes_after_its_last_table(path):
    table = hashindex.open(path, "c", durability="deferred").table("t", create=True)
    table["a"] = "1"
    with pytest.raises(hashindex.LockedError):
        hashindex.open(path, "w")
    del table
    assert os.listdir(path.parent) == [path.name]
    assert hashindex.open(path, "w").table("t") == {b"a": b"1"}


def test_a_reader_sees_new_commits_after_refresh(path):
    with hashindex.open(path, "c") as writer, hashindex.open(path) as reader:
        writer["a"] = "1"
        assert "a" not in reader
        reader.refresh()
        assert reader["a"] == b"1"


def test_upkeep_keeps_the_entries(index, tmp_path):
    index.update({b"%d" % number: bytes(500) for number in range(4000)})
    index.checkpoint()
    size_bytes = index.path.stat().st_size
    index.clear()
    index["a"] = "1"
    index.compact()
    assert index.path.stat().st_size < size_bytes / 10
    index.backup(tmp_path / "copy")
    with pytest.raises(FileExistsError):
        index.backup(tmp_path / "copy")
    assert hashindex.open(tmp_path / "copy") == {b"a": b"1"}


def test_damage_is_an_error_that_survives_pickling(path):
    with hashindex.open(path, "c") as index:
        index["key"] = "a value to find"
    path.write_bytes(path.read_bytes().replace(b"a value", b"A value"))
    with hashindex.open(path) as index:
        for read in (lambda: index.get("key"), lambda: list(index), index.verify):
            with pytest.raises(hashindex.DamagedError, match="page") as damage:
                read()
    assert str(pickle.loads(pickle.dumps(damage.value))) == str(damage.value)
    path.write_text("something else")
    with pytest.raises(hashindex.DamagedError, match="not a hashindex file"):
        hashindex.open(path, "c")

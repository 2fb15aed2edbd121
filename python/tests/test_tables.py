"""Named tables, batches, transactions and snapshots."""

import pytest

import hashindex


class Failure(Exception):
    pass


def test_tables_are_made_renamed_and_dropped(index):
    with pytest.raises(hashindex.TableError, match="no table"):
        index.table("users")
    users = index.table("users", create=True)
    index.multimap("tags", create=True)
    users["ada"] = "1815"
    with pytest.raises(hashindex.TableError, match="multimap"):
        index.table("tags")
    index.rename_table("users", "people")
    assert index.tables() == {"people": "map", "tags": "multimap"}
    assert index.table("people") == users == {b"ada": b"1815"}
    assert not index
    index.drop_table("people")
    with pytest.raises(hashindex.TableError, match="dropped"):
        users["ada"]


def test_a_multimap_is_a_set_of_pairs(index):
    cities = index.multimap("by city", create=True)
    for city, name in [("London", "alan"), ("London", "ada"), ("London", "ada"), ("Rome", "x")]:
        cities.add(city, name)
    assert cities.get_all("London") == [b"ada", b"alan"]
    assert (cities.count("London"), len(cities), cities.get_all("Oslo")) == (2, 3, [])
    assert ("Rome", "x") in cities
    assert ("Rome", "ada") not in cities
    cities.discard("London", "ada")
    cities.discard_all("Rome")
    assert list(cities) == [(b"London", b"alan")]
    cities.clear()
    assert not cities


def test_a_batch_commits_across_tables_or_not_at_all(index):
    users, tags = index.table("users", create=True), index.multimap("tags", create=True)
    index["old"] = ""
    tags.add("a", "old")

    def fill(batch):
        batch["new"] = "1"
        del batch["old"], batch["missing"], batch.table("users")["missing"]
        batch.table("users")["ada"] = "1815"
        batch.multimap("tags").add("a", "new")
        batch.multimap("tags").discard("a", "old")

    def state():
        return dict(index), dict(users), list(tags)

    def fail():
        with index.batch() as batch:
            fill(batch)
            raise Failure

    before = state()
    with pytest.raises(Failure):
        fail()
    with index.batch() as batch:
        fill(batch)
        assert (len(batch), state()) == (7, before)
    assert len(batch) == 0
    assert state() == ({b"new": b"1"}, {b"ada": b"1815"}, [(b"a", b"new")])


def test_a_transaction_alone_sees_its_writes_until_it_commits(index):
    index.update(a="1", b="2")
    with index.transaction() as transaction:
        transaction["c"] = transaction.pop("a")
        transaction.multimap("tags", create=True).add("x", "y")
        assert transaction == {b"b": b"2", b"c": b"1"}
        assert transaction.get_many(["a", "c"]) == [None, b"1"]
        assert transaction.multimap("tags").get_all("x") == [b"y"]
        assert (index, index.tables()) == ({b"a": b"1", b"b": b"2"}, {})
    assert index == {b"b": b"2", b"c": b"1"}
    assert list(index.multimap("tags")) == [(b"x", b"y")]
    with pytest.raises(hashindex.ClosedError, match="has ended"):
        transaction["d"] = ""


def test_an_exception_undoes_a_transaction_or_a_savepoint(index):
    def fail_in(block, transaction=None):
        with block as entered:
            target = entered if transaction is None else transaction
            target["undone"] = ""
            target.table("undone", create=True)
            raise Failure

    with pytest.raises(Failure):
        fail_in(index.transaction())
    with index.transaction() as transaction:
        with transaction.savepoint():
            transaction["kept"] = ""
        with pytest.raises(Failure):
            fail_in(transaction.savepoint(), transaction)
    assert (list(index), index.tables()) == ([b"kept"], {})


def test_a_thread_never_waits_for_its_own_transaction(index):
    loader = index.bulk_loader()
    with index.transaction() as transaction:
        for call in (
            lambda: index.update(a=""),
            lambda: index.table("t", create=True),
            lambda: index.transaction().__enter__(),
            index.batch().commit,
            index.checkpoint,
            index.close,
            loader.finish,
        ):
            with pytest.raises(hashindex.LockedError, match="holds a transaction"):
                call()
        transaction["b"] = ""
    assert list(index) == [b"b"]


def test_a_snapshot_keeps_its_entries_and_its_names(index):
    index["a"] = "1"
    index.table("users", create=True)["ada"] = "1815"
    with index.snapshot() as snapshot:
        index["a"] = "2"
        index.drop_table("users")
        index.table("users", create=True)["bob"] = ""
        index.close()
        users = snapshot.table("users")
        assert (snapshot, users) == ({b"a": b"1"}, {b"ada": b"1815"})
        with pytest.raises(hashindex.ReadOnlyError):
            snapshot["a"] = "3"
    for read in (lambda: snapshot["a"], lambda: users["ada"], lambda: snapshot.table("users")):
        with pytest.raises(hashindex.ClosedError, match="snapshot"):
            read()

"""Threads, other processes and Ctrl-C. No test measures time; each would hang or fail."""

import faulthandler
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import repeat

import pyarrow as pa
import pytest

import hashindex

unix_only = pytest.mark.skipif(os.name != "posix", reason="it needs fork or signals")


@pytest.fixture(autouse=True)
def _no_hanging():
    faulthandler.dump_traceback_later(300, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()


@contextmanager
def transaction_elsewhere(index):
    """Has another thread keep a transaction open for the length of the block."""
    has_begun, may_end = threading.Event(), threading.Event()

    def hold():
        with index.transaction():
            has_begun.set()
            may_end.wait()

    with ThreadPoolExecutor(1) as thread:
        thread.submit(hold)
        has_begun.wait()
        try:
            yield may_end
        finally:
            may_end.set()


@contextmanager
def others_run_only_in_native_calls():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)


def interrupt(call, on_signal=lambda: None):
    """Sends SIGINT once `call` has let go of the interpreter's lock, and expects it to raise."""

    def handle(*_):
        on_signal()
        raise KeyboardInterrupt

    may_send = threading.Event()
    sender = threading.Thread(
        target=lambda: may_send.wait() and os.kill(os.getpid(), signal.SIGINT)
    )
    handler = signal.signal(signal.SIGINT, handle)
    try:
        with others_run_only_in_native_calls():
            sender.start()
            may_send.set()
            with pytest.raises(KeyboardInterrupt):
                call()
    finally:
        sender.join()
        signal.signal(signal.SIGINT, handler)


def test_threads_lose_no_update(index):
    index["count"] = "0"

    def work(thread):
        for step in range(200):
            with index.transaction() as transaction:
                transaction["count"] = str(int(transaction["count"]) + 1)
            index[f"{thread} {step}"] = ""

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    assert (index["count"], len(index)) == (b"800", 801)


def test_a_transaction_stays_on_its_thread(index):
    with index.transaction() as transaction, ThreadPoolExecutor(1) as thread:
        error = thread.submit(transaction.get, "a").exception()
    assert isinstance(error, hashindex.ClosedError)


@unix_only
@pytest.mark.parametrize(
    "write",
    [
        lambda index: index.__setitem__("a", ""),
        lambda index: index.transaction().__enter__(),
        lambda index: index.batch().commit(),
        lambda index: index.close(),
    ],
)
def test_ctrl_c_ends_the_wait_for_another_threads_transaction(index, path, write):
    with transaction_elsewhere(index):
        interrupt(lambda: write(index))
    index.close()
    assert hashindex.open(path, "w") == {}


@unix_only
def test_ctrl_c_ends_endless_lookups_and_loads(index, tmp_path):
    interrupt(lambda: index.get_many(repeat(b"a")))
    batch = pa.record_batch({"id": range(1000)})
    (folder := tmp_path / "built").mkdir()
    with hashindex.bulk_loader(folder / "a") as loader:
        loader.add_rows(batch, key="id", value="id")
        interrupt(lambda: loader.add_rows(repeat(batch), key="id", value="id"))
        loader.abort()
    assert os.listdir(folder) == []


@unix_only
def test_ctrl_c_cancels_the_end_of_a_load(index):
    loader = index.bulk_loader()
    loader.add_arrays(pa.array(range(100_000)), pa.array(range(100_000)))
    # The transaction keeps the load from merging until the signal has been handled.
    with transaction_elsewhere(index) as may_end:
        interrupt(loader.finish, on_signal=may_end.set)
    assert len(index) == 0


def _get(index, key):
    return index.get(key)


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_reader_can_be_sent_to_other_processes(path, method):
    with hashindex.open(path, "c") as writer:
        writer["a"] = "1"
        with pytest.raises(TypeError, match="one writer"):
            pickle.dumps(writer)
        with hashindex.open(path) as reader, multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.starmap(_get, [(reader, "a"), (reader, "b")]) == [b"1", None]
            with pytest.raises(hashindex.LockedError):
                pool.apply(hashindex.open, (path, "w"))


@unix_only
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_is_refused_and_does_no_harm(index, path):
    index["a"] = "1"
    index.sync()
    snapshot = index.snapshot()

    def child():
        for call in (
            lambda: index["a"],
            lambda: snapshot["a"],
            lambda: index.update(b=""),
            lambda: index.transaction().__enter__(),
            index.verify,
        ):
            with pytest.raises(hashindex.ClosedError, match="forked"):
                call()
        index.close()
        assert hashindex.open(path)["a"] == b"1"

    with transaction_elsewhere(index):
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
    assert process.exitcode == 0
    index["b"] = "2"
    index.verify()
    assert index == {b"a": b"1", b"b": b"2"}


@pytest.mark.parametrize(("durability", "ending"), [("deferred", ""), ("flushed", "os._exit(0)")])
def test_commits_survive_a_program_that_never_closes(path, durability, ending):
    program = f"""
import os, sys, hashindex
index = hashindex.open(sys.argv[1], "c", durability="{durability}")
index["committed"] = ""
assert "pyarrow" not in sys.modules
{ending}
"""
    ended = subprocess.run([sys.executable, "-c", program, path], capture_output=True, check=False)
    assert (ended.returncode, ended.stderr) == (0, b"")
    assert list(hashindex.open(path)) == [b"committed"]

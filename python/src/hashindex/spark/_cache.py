"""Copies of shards on an executor's disk, shared by its Python workers and bounded in size.

Every attempt at a shard has a file name of its own, so a copy is never stale. Each copy lies in a
folder named for its size and file, which reserves its room from before the download. The kernel
drops the locks of a worker that dies:

| `flock` on | Is held |
|---|---|
| The cache's folder | Alone, to add, remove or start to use an entry |
| An entry's folder | Shared by its users, or alone to remove it |
| An entry's `download.lock` | Alone, to fetch its file |
"""

import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from .._errors import DamagedError, InputError

_ENTRY_NAME = re.compile(r"(\d+)-.+\.shard")
_WAIT_SECONDS = 0.02


@contextmanager
def _locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    # Windows lacks this module, and can still drive a cluster.
    import fcntl

    descriptor = os.open(path, os.O_RDONLY)
    try:
        kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        fcntl.flock(descriptor, kind if wait else kind | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


@dataclass(frozen=True)
class ShardCache:
    folder: Path
    limit_bytes: int

    @contextmanager
    def copy_of(
        self, name: str, size_bytes: int, download: Callable[[str], None]
    ) -> Iterator[Path]:
        """The path of a copy that stays until the block ends.

        It waits while the room that it needs is in use. So a caller must not wait for anything
        within the block, or ask for a second copy.
        """
        check_fits(size_bytes, self.limit_bytes)
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        entry = self.folder / f"{size_bytes}-{name}.shard"
        with ExitStack() as in_use:
            while not self._try_to_use(entry, size_bytes, in_use):
                time.sleep(_WAIT_SECONDS)
            copy, lock, partial = entry / name, entry / "download.lock", entry / "partial"
            lock.touch()
            with _locked(lock):
                if not copy.exists():
                    download(str(partial))
                    if (found := partial.stat().st_size) != size_bytes:
                        raise DamagedError(f"{name} has {found} bytes, and not {size_bytes}")
                    partial.rename(copy)
            try:
                yield copy
            except DamagedError:
                # The damage may be the copy's alone, and then Spark's retry of the task succeeds.
                copy.unlink(missing_ok=True)
                raise

    def _try_to_use(self, entry: Path, size_bytes: int, in_use: ExitStack) -> bool:
        with _locked(self.folder):
            if not entry.exists():
                if not self._make_room(size_bytes):
                    return False
                entry.mkdir()
            # The file system's own clock is too coarse to order uses.
            os.utime(entry, ns=(now := time.time_ns(), now))
            in_use.enter_context(_locked(entry, shared=True))
            return True

    def _make_room(self, size_bytes: int) -> bool:
        """Removes idle entries, those used longest ago first, until `size_bytes` more will fit."""
        matches = filter(None, map(_ENTRY_NAME.fullmatch, os.listdir(self.folder)))
        sizes = {self.folder / match[0]: int(match[1]) for match in matches}
        excess = sum(sizes.values()) + size_bytes - self.limit_bytes
        for entry in sorted(sizes, key=lambda entry: entry.stat().st_mtime_ns):
            if excess <= 0:
                break
            with suppress(BlockingIOError), _locked(entry, wait=False):
                shutil.rmtree(entry)
                excess -= sizes[entry]
        return excess <= 0


def check_fits(size_bytes: int, limit_bytes: int) -> None:
    if size_bytes > limit_bytes:
        raise InputError(
            f"a shard of {size_bytes} bytes does not fit in a cache of {limit_bytes}; "
            "raise cache_bytes, or write the index with more shards"
        )

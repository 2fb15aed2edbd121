"""The folder of a sharded index, on any of pyarrow's file systems."""

import os
import re
import shutil
import tempfile
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from pyarrow import fs

from .._errors import Error
from .._native import Manifest
from .._types import StrPath

#: An object store answers each read with a request of its own.
_COPY_BYTES = 16 << 20


def local_space() -> str:
    """The folder that Spark gives an executor and removes after it, or else the temporary one."""
    return os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0] or tempfile.gettempdir()


def _scratch() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="hashindex-", dir=local_space())


@dataclass(frozen=True)
class Folder:
    """It is pickled and sent to the tasks, with any credentials that its file system was given."""

    filesystem: fs.FileSystem
    path: str

    @classmethod
    def at(cls, location: StrPath, filesystem: fs.FileSystem | None) -> Self:
        path = os.fspath(location)
        if filesystem is None and re.match(r"[a-z][a-z0-9+.-]+:/", path):
            # Hadoop's name for S3 is the one that users of Spark know.
            filesystem, path = fs.FileSystem.from_uri(re.sub("^s3a:", "s3:", path))
        if filesystem is None or isinstance(filesystem, fs.LocalFileSystem):
            return cls(fs.LocalFileSystem(), os.path.abspath(path))
        return cls(filesystem, path.rstrip("/"))

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    def path_of(self, name: str) -> str:
        return f"{self.path}/{name}"

    def create(self) -> None:
        # An object store needs no folders, and making one takes rights on the whole bucket.
        if self.filesystem.type_name not in ("s3", "gcs"):
            self.filesystem.create_dir(self.path)

    def download(self, name: str, target: str) -> None:
        source = self.filesystem.open_input_stream(self.path_of(name), compression=None)
        with source, open(target, "wb") as copy:
            shutil.copyfileobj(source, copy, _COPY_BYTES)

    def _upload(self, source: str, name: str) -> None:
        copy = self.filesystem.open_output_stream(self.path_of(name), compression=None)
        with copy, open(source, "rb") as original:
            shutil.copyfileobj(original, copy, _COPY_BYTES)

    @contextmanager
    def workshop(self) -> Iterator[str]:
        """A local folder whose files are in this one once the block has ended."""
        if self.is_local:
            yield self.path
            return
        with _scratch() as scratch:
            yield scratch
            for name in os.listdir(scratch):
                self._upload(os.path.join(scratch, name), name)

    def manifest(self) -> Manifest | None:
        """The present version, if there is one."""
        try:
            if self.is_local:
                return Manifest.read(self.path_of(Manifest.FILE_NAME))
            with _scratch() as scratch:
                self.download(Manifest.FILE_NAME, copy := os.path.join(scratch, Manifest.FILE_NAME))
                return Manifest.read(copy)
        except FileNotFoundError:
            return None

    def publish(self, manifest: Manifest) -> None:
        """Makes `manifest` the present version, and removes the files that are then obsolete."""
        if self.is_local:
            manifest.publish(self.path)
            return
        listed = self.filesystem.get_file_info(fs.FileSelector(self.path))
        sizes = {info.base_name: info.size for info in listed}
        previous = self.manifest()
        if (present := previous.version if previous else 0) != manifest.version - 1:
            raise Error(f"{self.path} went to version {present} during the build; build it again")
        for _, name, size_bytes, _ in manifest.files:
            if sizes.get(name) != size_bytes:
                raise Error(f"{self.path_of(name)} is missing, or not of the size that was written")
        # An upload that breaks off can leave part of a file, which must not be the manifest.
        draft = f"{Manifest.FILE_NAME}.{uuid.uuid4().hex}"
        with self.workshop() as scratch:
            manifest.write(os.path.join(scratch, draft))
        self.filesystem.move(self.path_of(draft), self.path_of(Manifest.FILE_NAME))
        for name in sizes:
            if manifest.is_obsolete(name, previous):
                try:
                    self.filesystem.delete_file(self.path_of(name))
                except OSError as cause:
                    warnings.warn(f"{self.path_of(name)} is left over: {cause}", stacklevel=3)

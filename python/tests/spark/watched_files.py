"""A file system that is not local in pyarrow's eyes, logs its reads, and can fail a write once."""

import os
from pathlib import Path

from pyarrow import fs


class WatchedFiles(fs.FileSystemHandler):
    def __init__(self, notes):
        self.notes, self.files = Path(notes), fs.LocalFileSystem()

    def fail_next(self, action):
        (self.notes / action).touch()

    def _is_to_fail(self, action, path):
        try:
            return "shard" in os.path.basename(path) and not (self.notes / action).unlink()
        except FileNotFoundError:
            return False

    def take_reads(self):
        """The shards that were read since the last call."""
        log = self.notes / "reads"
        names = log.read_text().split()
        log.unlink()
        return sorted(name for name in names if "shard" in name)

    def open_input_stream(self, path):
        if self._is_to_fail("read", path):
            raise OSError("the connection was lost")
        with open(self.notes / "reads", "a") as log:
            log.write(os.path.basename(path) + "\n")
        return self.files.open_input_stream(path)

    def open_output_stream(self, path, metadata):
        if self._is_to_fail("write", path):
            Path(path).write_text("the start of a shard")
            raise OSError("the connection was lost")
        return self.files.open_output_stream(path)

    def get_type_name(self):
        return "watched"

    def normalize_path(self, path):
        return path

    def get_file_info_selector(self, selector):
        return self.files.get_file_info(selector)

    def create_dir(self, path, recursive):
        self.files.create_dir(path, recursive=recursive)

    def delete_file(self, path):
        self.files.delete_file(path)

    def move(self, src, dest):
        self.files.move(src, dest)

    copy_file = delete_dir = delete_dir_contents = delete_root_dir_contents = None
    get_file_info = open_append_stream = open_input_file = None

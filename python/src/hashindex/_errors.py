"""The package's exceptions. The native module raises them too."""


class Error(OSError):
    """Any failure of an index. Where the system refused a call, `errno` says why."""


class NotFoundError(Error, FileNotFoundError):
    """There is no such file or folder."""


class ExistsError(Error, FileExistsError):
    """A new index would have replaced a file."""


class LockedError(Error):
    """Another handle writes the index, or this thread's own transaction is in the way."""


class ReadOnlyError(Error):
    """A read-only index or a snapshot was asked to change."""


class ClosedError(Error, ValueError):
    """The object has been closed or has ended, or belongs to another process or thread."""


class DamagedError(Error):
    """The file is damaged, truncated or no index at all. The message names the place."""


class TableError(Error):
    """A table is missing, is of another kind, or has a name that is taken."""


class InputError(Error, ValueError):
    """An argument or an entry cannot be used."""


class DuplicateKeyError(InputError):
    """A bulk load met a key twice."""

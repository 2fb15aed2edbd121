"""Sharded indexes for PySpark: build one from a DataFrame, and join through it.

Every executor needs this package too. The manual is docs/spark.md.
"""

try:
    import pyspark  # noqa: F401
except ModuleNotFoundError as missing:
    missing.add_note("hashindex.spark needs PySpark: install hashindex with its extra 'spark'.")
    raise

from ._join import lookup_join
from ._write import write_index

__all__ = ["lookup_join", "write_index"]

import re
from pathlib import Path

import pytest

import hashindex


@pytest.fixture
def path(tmp_path):
    return tmp_path / "test.idx"


@pytest.fixture
def index(path):
    with hashindex.open(path, "c", durability="deferred") as opened:
        yield opened


@pytest.fixture
def run_examples(tmp_path, monkeypatch):
    """Runs the Python in a page of the manual, in an empty folder."""

    def run(page):
        text = (Path(__file__).parents[2] / "docs" / page).read_text()
        examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
        assert examples
        monkeypatch.chdir(tmp_path)
        exec(compile("\n".join(examples), page, "exec"), {})  # noqa: S102

    return run

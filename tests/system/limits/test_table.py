"""Each row of the table of limits has a test, and the caps that those tests run under hold."""

import ast
import re
import resource
import time
from pathlib import Path

import pytest

from tests.system.limits import caps

TESTS = Path(__file__).parents[2]


def rows():
    table = re.findall(
        r"^\| \[?([\w ]+?)(?:\]\(.*?\))? \| (.*?) \|",
        (TESTS.parent / "docs/reference/limits.md").read_text(),
        re.M,
    )
    return [f"{area}: {what}" for area, what in table[1:]]


def marked():
    sources = (path.read_text() for path in TESTS.rglob("test_*.py"))
    return {
        ast.literal_eval(row)
        for source in sources
        if "mark.limit(" in source
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "pytest.mark.limit"
        for row in node.args
    }


def test_each_row_is_tried_and_each_mark_names_a_row():
    assert len(rows()) == len(set(rows())) > 100
    assert marked() == set(rows())


@pytest.mark.limit
def test_the_memory_cap_holds():
    with pytest.raises(MemoryError):
        bytearray(2 * caps.MEMORY_BYTES)


@pytest.mark.limit
def test_the_time_cap_holds():
    seconds = resource.getrlimit(resource.RLIMIT_CPU)[0]
    assert 0 < seconds - time.process_time() <= 30

"""Whichever way a text is read, the result is pyjson5's."""

import sys

import pyjson5
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from clawtrio import json5io

NESTING = 3
GAPS = st.sampled_from(["", "", " ", "\n", "// it's, ]\n", '/* "a": */', "/**/", "//\u2028", "\xa0"])
KEYS = st.sampled_from(["a", "$b_1", "true", "é", "1a", '"c"', "'d'", "''", r"\u0061"])
STRINGS = [
    *('"a: b"', '"//"', '"/*"', '",]"', '"\'"', r'"\""', r'"\\"', r'"\x41"', '"\t"', '"\u2028"', '"\x7f"'),
    *("'a: b'", "'\"'", r"'\''", "'//'", r'"\ud83d"', r'"\ud83d\ude00"', '"\ud83d"', r'"\u0000"'),
]
NUMBERS = ["1", "-0", "-0.0", "1.5e3", "1E2", "1e999", "0.1", "01", ".5", "+1", "0x1f", "9" * 30, "NaN"]
SCALARS = st.sampled_from([*STRINGS, *NUMBERS, "true", "null", "word"])


def spaced(part):
    return st.tuples(GAPS, part, GAPS).map("".join)


def listed(items, brackets):
    parts = st.tuples(st.lists(items, max_size=3).map(",".join), st.sampled_from(["", ","]), GAPS)
    return parts.map(lambda inside: brackets[0] + "".join(inside) + brackets[1])


def containers(values):
    return listed(spaced(values), "[]") | listed(st.tuples(spaced(KEYS), values).map(":".join), "{}")


TEXTS = spaced(st.recursive(SCALARS, containers, max_leaves=5))
DAMAGED = st.tuples(TEXTS, st.integers(0, 30)).map(lambda made: made[0][: made[1]] + made[0][made[1] + 1 :])


@given(TEXTS | DAMAGED)
@example("[/**/,]")
@example("[1/**/2]")
@example("[[[]]]")
@example("[[[[]]]]")
@example("[1, // ]\n 2]")
@example("{a: 1, a: 2}")
def test_values_and_faults_are_those_of_pyjson5(text):
    try:
        expected = repr(pyjson5.decode(text, maxdepth=NESTING))
    except pyjson5.Json5DecoderException as error:
        expected = error.message
    try:
        found = repr(json5io.loads(text, NESTING))
    except json5io.Json5Error as error:
        found = str(error)
    assert found == expected


def test_what_people_usually_write_needs_no_pyjson5(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyjson5", None)
    text = """// Mine
    {gateway: {port: 1, /* "or": 2 */ }, "urls": ['http://a.test', "it's", // the last
    ],}"""
    assert json5io.loads(text) == {"gateway": {"port": 1}, "urls": ["http://a.test", "it's"]}


@pytest.mark.parametrize("piece", ["/* ", '\\"', "a", "[", ", ", "'", "/", "[ //", ",//"])
def test_a_long_run_of_one_piece_is_refused_like_any_other_fault(piece):
    with pytest.raises(json5io.Json5Error):
        json5io.loads("[" + piece * 100_000)

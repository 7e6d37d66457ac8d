"""The standard library's parser and writer are the reference."""

import json
import re
from typing import Any

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clawtrio import jsonio

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)

PIECES = ["\ud83d", "\ude00", "\udce9", "😀", "\\", "\\ud83d", "u", "d83d", '"', "é", "\n", "\x7f", "9" * 19]
texts = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
integers = st.integers() | st.builds(int.__add__, st.sampled_from([-(2**63), 2**64]), st.integers(-2, 2))


def values(*scalars):
    return st.recursive(
        st.one_of(st.none(), st.booleans(), texts, integers, *scalars),
        lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4),
        max_leaves=12,
    )


any_values = values(st.floats(allow_nan=False, allow_infinity=False))


def by_the_rule(value):
    """Through ASCII JSON, which joins the pairs, and then without the surrogates that are left."""
    joined = json.dumps(json.loads(json.dumps(value)), ensure_ascii=False)
    return json.loads(re.sub("[\ud800-\udfff]", "?", joined))


class Note(msgspec.Struct):
    text: str
    rest: Any = None


@seeded
@given(any_values, st.booleans())
def test_every_reader_follows_the_rule_and_keeps_all_else(value, escaped):
    source = json.dumps(value, ensure_ascii=escaped)
    for form in (source, source.encode(errors="surrogatepass")):
        for read in (jsonio.loads, jsonio.decoder(Any), lambda form: jsonio.decode(form, Any)):
            # As text, because 2**64 equals the float that it would be rounded to.
            assert repr(read(form)) == repr(by_the_rule(value))


@seeded
@given(texts, any_values)
def test_every_writer_follows_the_rule_and_keeps_all_else(text, value):
    expected = repr(by_the_rule({"text": text, "rest": value}))
    for write in (jsonio.dumps, jsonio.encode):
        for form in (Note(text, value), {"text": text, "rest": value}):
            assert repr(json.loads(write(form).decode())) == expected


@seeded
@given(values().map(by_the_rule), st.booleans(), st.booleans())
def test_indented_output_is_that_of_the_standard_library(value, sort_keys, ascii_only):
    written = jsonio.dumps(value, indent=True, sort_keys=sort_keys, ascii_only=ascii_only)
    assert written.decode() == json.dumps(value, indent=2, sort_keys=sort_keys, ensure_ascii=ascii_only)


def test_escapes_in_capitals_follow_the_rule():
    assert jsonio.loads(rb'"\uD83D\uDE00 \uDE00\uD83D"') == "😀 ??"


@pytest.mark.parametrize(("text", "written"), [("a", b"a"), ("\ud83d", b"?")])
def test_raw_json_is_written_as_it_is(text, written):
    value = [text, msgspec.Raw(b'{"n": 1.50}')]
    assert jsonio.dumps(value) == jsonio.encode(value) == b'["%s",{"n": 1.50}]' % written


def test_what_json_lacks_is_written_as_its_nearest():
    assert jsonio.dumps([float("nan"), float("inf")]) == b"[null,null]"
    assert jsonio.dumps({2: (1,), 1: Note("a")}, sort_keys=True) == b'{"1":{"rest":null,"text":"a"},"2":[1]}'
    with pytest.raises(TypeError):
        jsonio.dumps(object())


@pytest.mark.parametrize("depth", [254, 255, 256, 600])
def test_deep_nesting_is_read_and_written_back(depth):
    source = b"[" * depth + b"]" * depth
    assert jsonio.dumps(jsonio.loads(source)) == source


@pytest.mark.parametrize(
    "source",
    [
        b"",
        b"{",
        b"NaN",
        b"1e999",
        b"9" * 5000,
        b'"\xff"',
        rb'"\ud8zz"',
        b"[" * 1010 + b"]" * 1010,
        b"[" * 10**5,
    ],
    ids=lambda source: repr(source[:8]) + str(len(source)),
)
def test_every_fault_is_a_decode_error(source):
    for read in (jsonio.loads, jsonio.decoder(Any), lambda source: jsonio.decode(source, Any)):
        with pytest.raises(msgspec.DecodeError):
            read(source)


def test_a_wrong_shape_is_a_validation_error_also_after_a_lone_surrogate():
    with pytest.raises(msgspec.ValidationError, match=r"\$.text"):
        jsonio.decode(rb'{"rest": "\ud83d", "text": 1}', Note)
    assert jsonio.decode(rb'["\ud83d", "1"]', tuple[str, int], strict=False) == ("?", 1)


def test_only_an_object_is_an_object():
    assert jsonio.loads_object('{"a": []}') == {"a": []}
    with pytest.raises(msgspec.ValidationError, match="Expected `object`, got `array`"):
        jsonio.loads_object("[]")

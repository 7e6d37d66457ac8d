import contextlib
import itertools
import json
import random
import time

import pyjson5
import pytest

from clawtrio.json_salvage import whole_entries, whole_objects

TEXTS = ["plain", "{", '"}', "it's", "src/*", "a /* b", "a // b", "https://x", "\\", '{"id": 0}']
RECORDS = {f"k{n}": {"id": n, "text": text, "more": {"list": [{}]}} for n, text in enumerate(TEXTS)}
LINES = [f"  {json.dumps(key)}: {json.dumps(fields)},\n" for key, fields in RECORDS.items()]


def test_damage_anywhere_costs_only_the_lines_that_it_touches_and_invents_nothing():
    text, chance = "{\n" + "".join(LINES), random.Random(0)
    for start in range(len(text)):
        size = chance.randint(1, 80)
        for damaged in (text[:start], text[:start] + "\0" * size + text[start + size :]):
            found = {key: fields for key, fields in whole_objects(damaged, {"id", "text"}) if key in RECORDS}
            assert found.items() <= RECORDS.items()
            assert {key for key, line in zip(RECORDS, LINES, strict=True) if f"\n{line}" in damaged} <= {
                *found
            }


@pytest.mark.parametrize("as_list", [False, True])
def test_damage_in_a_file_of_one_line_costs_only_the_records_that_it_touches(as_list):
    pieces = [
        json.dumps(fields) if as_list else f'"{key}": {json.dumps(fields)}' for key, fields in RECORDS.items()
    ]
    text, chance = "{["[as_list] + ", ".join(pieces) + "}]"[as_list], random.Random(0)
    for start in range(len(text)):
        size = chance.randint(1, 40)
        damaged = text[:start] + "\0" * size + text[start + size :]
        found = [fields for _, fields in whole_objects(damaged, {"id", "text"})]
        untouched = [
            fields for fields, piece in zip(RECORDS.values(), pieces, strict=True) if piece in damaged
        ]
        assert all(fields in found for fields in untouched), damaged
        assert all(fields in RECORDS.values() for fields in found), damaged


def test_no_damage_makes_a_record_of_one_that_is_quoted_in_a_text():
    text = json.dumps([{"id": 1, "text": "a } {id: 'quoted', text: 'b'} c"}, {"id": 2, "text": "d"}])
    for start, size in itertools.product(range(len(text)), range(1, 20)):
        for damaged in (text[:start], text[:start] + "\0" * size + text[start + size :]):
            assert "quoted" not in [fields["id"] for _, fields in whole_objects(damaged, {"id"}, json5)]


def json5(text):
    with contextlib.suppress(pyjson5.Json5DecoderException):
        return pyjson5.decode(text)


def test_a_record_inside_a_record_or_a_comment_is_not_one():
    text = '[{"id": 1, "was": {"id": 2}},\n// {"id": 3},\n/*\n{"id": 4},\n*/ {"id": 5}, {"id": 6'
    assert [fields["id"] for _, fields in whole_objects(text, {"id"})] == [1, 5]


@pytest.mark.parametrize(
    ("rest", "entries"),
    [
        ('"1", 23', ["1"]),
        ('"1",\n23\0\n"4"]', ["1", "4"]),
        ('"1",\n\0\0"2",\n"3",\n*/\n"4"]', ["1"]),
        ('"1",\n// "2",\n\0\n"4"]', ["1", "4"]),
        ('"1"], "other": [\n"2",\n"3"]\0', ["1"]),
        ('null, {"id": "}"}, 12345678901234567890123,', [None, {"id": "}"}, 12345678901234567890123]),
        ('{\n"id": "1"\n\0,\n{\n"id": "2"\n}]', [{"id": "2"}]),
    ],
)
def test_a_list_gives_only_the_entries_that_are_beyond_doubt(rest, entries):
    assert list(whole_entries('{"list": [' + rest, "list")) == entries


def test_a_list_in_a_comment_gives_nothing():
    assert not list(whole_entries('{\n// "list": ["1", "2"]\n', "list"))


@pytest.mark.parametrize("piece", ["{", "{\n", '"', '"\\', '"a" ', "/* ", "'", "'\\", " ", '{"a":', "\0\n"])
def test_the_time_is_linear(piece):
    """A quadratic search would take minutes."""
    text = '{"list": [\0\n' + piece * 100_000 + "}" * 100_000
    started = time.process_time()
    assert not whole_objects(text, {"id"}) and not list(whole_entries(text, "list"))
    assert time.process_time() - started < 20

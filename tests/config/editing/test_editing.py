import json
import random
import re

import pyjson5
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from clawtrio.config import ConfigError
from clawtrio.config.editing.edit import Draft, editing
from clawtrio.config.editing.secrets import REDACTED, redact, redact_text, restore
from clawtrio.config.reader import MAX_INCLUDE_DEPTH
from clawtrio.config.tree import Source, format_path, parse_path
from clawtrio.errors import UserError

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)


@pytest.fixture
def draft_of(home, state):
    def draft_of(text, **includes):
        for name, content in {"clawdbot.json": text, **includes}.items():
            (state / name).write_bytes(content.encode())
        return Draft({"HOME": str(home)})

    return draft_of


@pytest.mark.parametrize(
    ("before", "path", "value", "after"),
    [
        ("{a: 0x10, /* c */ b: 'x'}", "b", "y", '{a: 0x10, /* c */ b: "y"}'),
        ("{\n  a: 1, // one\n}", "b.c", 2, "{\n  a: 1, // one\n  b: { c: 2 },\n}"),
        ('{\r\n\t"a": 1\r\n}', "b.c", 2, '{\r\n\t"a": 1,\r\n\t"b": { "c": 2 }\r\n}'),
        ("{\n  a: 1 // one\n}", "b", 2, "{\n  a: 1, // one\n  b: 2\n}"),
        ("{ a: [1, 2] }", "a[2]", 3, "{ a: [1, 2, 3] }"),
        ("{ a: [] }", "a.0", "李", '{ a: ["李"] }'),
        ("{}\n", "a", True, "{\n  a: true,\n}\n"),
        ("{ model: 'p/m' }", "model.fallbacks", ["x"], '{ model: { primary: "p/m", fallbacks: ["x"] } }'),
        ('{\n  "a": 1,\n  "b": 2\n}', "b", None, '{\n  "a": 1\n}'),
        ("{\n  // why\n  a: 1,\n  b: 2,\n}", "a", None, "{\n  // why\n  b: 2,\n}"),
        ("{ a: 1, b: 2 }", "b", None, "{ a: 1 }"),
        ("{ a: 1, b: 2, a: 3 }", "a", None, "{ b: 2 }"),
        ("{ id: [900000000000000123], n: 1 }", "n", 2, "{ id: [900000000000000123], n: 2 }"),
    ],
)
def test_an_edit_is_written_in_the_style_of_its_file(draft_of, before, path, value, after):
    draft = draft_of(before)
    draft.unset(parse_path(path)) if value is None else draft.set(parse_path(path), value)
    assert draft.text == after


KEYS = st.sampled_from(["a", "b", "c", "id", "x y", "李"])
SCALARS = st.sampled_from([0, 1, True, False, 2.5, 10**18 + 1, "", "${X}", "// ,}", "'\"\\\n\u2028"])
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)
OBJECTS = st.dictionaries(KEYS, VALUES, min_size=1, max_size=4)
NOTE = re.compile(r"note\d+")


def scribble(value, chance, files, notes):
    """JSON5 with every kind of spacing, comment and comma, and parts of it in included files."""

    def gap():
        notes.append(note := f"note{len(notes)}")
        return chance.choice(["", "", " ", "\n  ", "\r\n", f" /* {note}, }} */ ", f" // {note}, 'x\n"])

    def include(part):
        files[name := f"part{len(files)}"] = ""
        files[name] = scribble(part, chance, files, notes)
        return name

    if len(files) < MAX_INCLUDE_DEPTH - 1 and chance.random() < 0.1:
        if isinstance(value, list):
            return f"{{$include: {json.dumps([include(value[:1]), include(value[1:])])}}}"
        if isinstance(value, dict) and value:
            first = next(iter(value))
            return f"{{$include: {json.dumps([include({first: None}), include(value)])}}}"
        return f'{{$include: "{include(value)}"}}'
    if not isinstance(value, dict | list):
        return json.dumps(value)
    is_object = isinstance(value, dict)
    items = [
        gap()
        + (f"{json.dumps(key)}{gap()}:" if is_object else "")
        + scribble(item, chance, files, notes)
        + gap()
        for key, item in (value.items() if is_object else enumerate(value))
    ]
    body = ",".join(items) + (chance.choice(["", ","]) if items else "") + gap()
    return f"{{{body}}}" if is_object else f"[{body}]"


def places(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key), item
            yield from places(item, (*path, key))


def exactly(value):
    return json.dumps(value, sort_keys=True)


@seeded
@given(OBJECTS, OBJECTS, st.integers().map(random.Random))
def test_any_config_can_become_any_other(draft_of, old, new, chance):
    files = {}
    draft = draft_of(scribble(old, chance, files, []), **files)
    assert exactly(draft.values) == exactly(old)
    draft.become(new)
    assert exactly(draft.values) == exactly(new)


@seeded
@given(OBJECTS, SCALARS, st.integers().map(random.Random))
def test_setting_a_value_saves_one_stretch_of_one_file_and_every_comment(draft_of, state, old, value, chance):
    files = {}
    files["clawdbot.json"] = scribble(old, chance, files, [])
    draft = draft_of(files["clawdbot.json"], **files)
    scalars = [path for path, item in places(old) if not isinstance(item, dict | list)]
    draft.set(path := chance.choice([("new",), *scalars]), value)
    draft.save()

    assert exactly(Draft({"HOME": str(state.parent)}).get(path)) == exactly(value)
    saved = {name: (state / name).read_bytes().decode() for name in files}
    changed = [name for name in files if saved[name] != files[name]]
    assert len(changed) <= 1
    for name in changed:
        assert NOTE.findall(saved[name]) == NOTE.findall(files[name])
        if path != ("new",):
            spans = Source(name, files[name]).spans
            around = [(files[name][: span.start], files[name][span.end :]) for span in spans[:-1] or spans]
            assert any(saved[name].startswith(head) and saved[name].endswith(tail) for head, tail in around)


@given(st.lists(st.integers(0, 99) | st.text(min_size=1), min_size=1, max_size=4))
@seeded
def test_a_path_is_read_as_it_is_spelt(path):
    assert parse_path(format_path(tuple(path))) == tuple(path)


def test_a_key_is_removed_from_every_include_that_sets_it(draft_of, state):
    draft = draft_of("{cron: {$include: ['a', 'b']}}", a="{enabled: true, store: 'x'}", b="{enabled: false}")
    draft.unset(("cron", "enabled"))
    assert draft.save().cron.store == "x"
    assert ((state / "a").read_text(), (state / "b").read_text()) == ("{store: 'x'}", "{}")


def test_a_file_that_is_included_twice_is_not_changed_for_one_place(draft_of):
    draft = draft_of("{a: {$include: 'people'}, b: {$include: './people'}}", people="[1]")
    with pytest.raises(UserError, match="more than one place"):
        draft.set(("a", 1), 2)


def test_an_invalid_result_is_not_written(draft_of, state):
    draft = draft_of("{}")
    draft.set(("gateway", "port"), 70_000)
    with pytest.raises(ConfigError, match="at most 65535"):
        draft.save()
    assert [(path.name, path.read_text()) for path in state.iterdir()] == [("clawdbot.json", "{}")]


def test_someone_elses_write_is_not_overwritten(draft_of, state):
    draft = draft_of("{}")
    draft.set(("gateway", "port"), 1)
    (state / "clawdbot.json").write_text("{cron: {}}")
    with pytest.raises(UserError, match="changed by something else"):
        draft.save()
    assert (state / "clawdbot.json").read_text() == "{cron: {}}"


def test_the_last_five_versions_are_kept(home, state):
    for port in range(1, 8):
        with editing({"HOME": str(home)}) as draft:
            draft.set(("gateway", "port"), port)
    kept = sorted(state.glob("clawdbot.json*"))
    assert [pyjson5.decode(file.read_text())["gateway"]["port"] for file in kept] == [7, 6, 5, 4, 3, 2]
    assert {file.stat().st_mode & 0o777 for file in kept} == {0o600}


def test_a_link_and_a_byte_order_mark_stay(home, state):
    (real := home / "dotfiles.json").write_bytes(b"\xef\xbb\xbf{gateway: {port: 1}}")
    (state / "clawdbot.json").symlink_to(real)
    with editing({"HOME": str(home)}) as draft:
        draft.set(("gateway", "port"), 2)
    assert (state / "clawdbot.json").is_symlink()
    assert real.read_bytes() == b"\xef\xbb\xbf{gateway: {port: 2}}"


STORED = {
    "channels": {"discord": {"token": "canary1", "allowFrom": [900000000000000123]}},
    "gateway": {"auth": {"password": 4711, "token": "${TOKEN}"}},
    "models": {"providers": {"p": {"baseUrl": "https://me:canary2@host", "headers": {"X-A": "canary3"}}}},
    "agents": {
        "list": [{"id": name, "sandbox": {"docker": {"env": {"K": f"canary-{name}"}}}} for name in "ab"]
    },
}


def test_secrets_are_hidden_and_come_back():
    for shown in (json.dumps(redact(STORED)), redact_text(Source("", json.dumps(STORED)))):
        assert "canary" not in shown
        assert "4711" not in shown
        assert "${TOKEN}" in shown
        assert restore(json.loads(shown), STORED) == STORED


def test_a_secret_follows_its_agent_and_goes_nowhere_else():
    edited = redact(STORED)
    del edited["agents"]["list"][0]
    assert restore(edited, STORED)["agents"]["list"] == STORED["agents"]["list"][1:]
    with pytest.raises(UserError, match=r"hooks\.token is redacted"):
        restore({"hooks": {"token": REDACTED}}, STORED)

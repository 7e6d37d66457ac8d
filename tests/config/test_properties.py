import json
from functools import reduce
from operator import getitem
from pathlib import Path

import pyjson5
from hypothesis import given, settings
from hypothesis import strategies as st

from clawtrio.config import Config, ConfigError, config_from_dict
from clawtrio.config.checks import advice
from clawtrio.config.editing.spans import count_keys, scan

TEXT = st.text("ab:,/*\\\"'{}[]$ \n\0é😀", max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT | st.just("${UNSET}"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=10,
)
FILLERS = st.sampled_from(["", " ", "\r\n", "/* a: '}, */", '// "b: [\n', "\ufeff"])
SAMPLES = sorted((Path(__file__).parents[1] / "data/configs").rglob("*.json5"))


def write(value, gap):
    if isinstance(value, dict):
        entries = (f"{json.dumps(k)}{gap}:{gap}{write(v, gap)}{gap},{gap}" for k, v in value.items())
        return "{" + gap + "".join(entries) + "}"
    if isinstance(value, list):
        return "[" + gap + ",".join(write(item, gap) + gap for item in value) + "]"
    return json.dumps(value, ensure_ascii=False)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(VALUES, FILLERS)
def test_every_span_holds_exactly_its_value(value, gap):
    text = gap + write([value], gap) + gap
    spans = scan(text)
    for span in spans:
        assert pyjson5.decode(text[span.start : span.end]) == reduce(getitem, span.path, [value])
    assert count_keys(text) == sum(isinstance(span.path[-1], str) for span in spans if span.path)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.data(), st.sampled_from(SAMPLES), VALUES)
def test_any_value_in_any_place_loads_or_is_explained(data, sample, value):
    text = sample.read_text()
    span = data.draw(st.sampled_from(scan(text)[:-1]))
    changed = pyjson5.decode(text)
    reduce(getitem, span.path[:-1], changed)[span.path[-1]] = value
    try:
        config = config_from_dict(changed, environ={})
    except ConfigError as error:
        assert all(": " in problem for problem in error.problems)
    else:
        assert isinstance(config, Config)
        assert all(advice(config))

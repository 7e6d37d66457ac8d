import json
import time
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec
import pytest

from clawtrio.config.schema.routing import SessionSettings
from clawtrio.sessions.reset import is_fresh

VECTORS = Path(__file__).parents[1] / "data/vectors/session-reset.jsonl"
CASES = [case for line in VECTORS.read_text().splitlines() if "quirk" not in (case := json.loads(line))]


def decide(case, tz):
    given = case["input"]
    session = msgspec.convert(case["config"].get("session", {}), SessionSettings)
    return is_fresh(session, given["sessionKey"], given["channel"], given["updatedAt"], given["now"], tz)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.get("note"))
def test_sessions_end_when_they_do_in_clawdbot(case, monkeypatch):
    assert decide(case, ZoneInfo(case["input"]["tz"])) == case["expect"]["fresh"]

    with monkeypatch.context() as host:
        host.setenv("TZ", case["input"]["tz"])
        time.tzset()
        in_the_hosts_zone = decide(case, None)
    time.tzset()
    assert in_the_hosts_zone == case["expect"]["fresh"]


def test_a_skipped_hour_does_not_move_the_boundary_of_the_day_before():
    half_past_two_the_day_before, just_before_the_gap = 1774661400000, 1774745940000
    session = msgspec.convert({"reset": {"atHour": 2}}, SessionSettings)

    assert is_fresh(
        session,
        "agent:main:main",
        None,
        half_past_two_the_day_before,
        just_before_the_gap,
        ZoneInfo("Europe/Berlin"),
    )

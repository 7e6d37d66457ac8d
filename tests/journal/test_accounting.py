"""Periods of spending caps, and the bounds of the record behind `clawtrio why`."""

from contextlib import closing
from datetime import date, timedelta

import pytest

from clawtrio.budget import report as spending
from clawtrio.budget.caps import Payer, budget_statuses, caps_of
from clawtrio.config import config_from_dict, resolve_agent
from clawtrio.conversation import Cost, Usage
from clawtrio.errors import UserError
from clawtrio.journal import trace, usage, why
from clawtrio.journal.schema import open_for_writing
from clawtrio.people.roster import Roster


@pytest.fixture
def db(tmp_path):
    with closing(open_for_writing(tmp_path / "journal.sqlite3")) as connection:
        connection.execute("BEGIN")
        yield connection


def test_an_agent_overrides_single_caps_and_each_counts_its_own_period(db, tmp_path):
    agents = {
        "defaults": {"budget": {"dailyUsd": 9, "monthlyUsd": 3, "perSender": {"dailyTokens": 0}}},
        "list": [{"id": "a", "budget": {"dailyUsd": 1}}],
    }
    config = config_from_dict({"agents": agents}, environ={"HOME": str(tmp_path)})
    caps = caps_of(config, resolve_agent(config, "a"))
    for day, agent in [
        ("2027-11-30", "a"),
        ("2027-12-01", "a"),
        ("2027-12-31", "a"),
        ("2027-12-31", "b"),
    ] * 10:
        usage.record(db, day, agent, "", "cron", "m", Usage(input=1, cost=Cost(total=0.1)))

    found = budget_statuses(db, date(2027, 12, 31), "a", Payer(), caps)
    assert [(each.cap.kind, each.spent, each.exhausted, each.resets_on) for each in found] == [
        ("dailyUsd", 1, True, date(2028, 1, 1)),
        ("monthlyUsd", 2, False, date(2028, 1, 1)),
    ]
    found = budget_statuses(db, date(2028, 2, 1), "a", Payer("first", ("telegram:1",)), caps)
    assert [(each.exhausted, each.resets_on.day) for each in found] == [(False, 2), (False, 1), (True, 2)]


@pytest.mark.limit("Why: Steps kept")
def test_only_the_newest_steps_are_kept(db):
    added = 0
    for total, kept in (20_000, 20_000), (20_199, 20_199), (20_200, 20_000), (40_000, 20_000):
        trace.add(db, 0, map(str, range(added, total)), "dropped", "x" * 401, source=trace.Source("chat"))
        added = total
        found = db.execute("SELECT work_id, length(detail) FROM trace ORDER BY seq").fetchall()
        assert found == [(str(number), 400) for number in range(total - kept, total)]


@pytest.mark.limit("Why: Traces of one request")
def test_the_newest_stories_of_a_full_record(db):
    trace.add(db, 0, map(str, range(20_000)), "dropped", source=trace.Source("chat"))
    assert [int(story.id) for story in why.traces(db, 500)] == list(range(19_500, 20_000))
    with pytest.raises(UserError, match="between 1 and 500"):
        why.traces(db, 501)


@pytest.mark.limit("Why: Usage records")
def test_a_report_of_all_the_days_that_are_kept(db, tmp_path):
    config, today = config_from_dict({}, environ={"HOME": str(tmp_path)}), date(2027, 1, 4)
    for age in range(401):
        for sender in range(50):
            usage.record(db, (today - timedelta(age)).isoformat(), "main", str(sender), "chat", "m", Usage())
    report = spending.report(db, Roster(config).household, today, 400)
    assert (len(report.by["day"]), report.total.calls) == (400, 400 * 50)
    with pytest.raises(UserError, match="400 days"):
        spending.report(db, Roster(config).household, today, 401)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("+1 (555) 010-0001", ["phone"]),
        ("WhatsApp:15550100001", ["phone"]),
        ("@Ann", ["named"]),
        ("user:u01", ["slack"]),
        ("discord:7", []),
        ("7", ["named"]),
    ],
)
def test_a_sender_is_found_however_it_was_typed(db, typed, expected):
    for name, channel, sender_id, username in [
        ("phone", "whatsapp", "+15550100001", None),
        ("named", "telegram", "7", "ann"),
        ("slack", "slack", "U01", None),
    ]:
        trace.add(
            db, 0, [name], "admitted", source=trace.Source("chat", channel, "a", "c", sender_id, username)
        )
    assert [story.id for story in why.traces(db, sender=typed)] == expected

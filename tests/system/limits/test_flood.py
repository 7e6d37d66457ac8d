"""One sender writes far more than can be answered, and another writes once. A real gateway takes both."""

import threading

import pytest

from tests.fakes.model import Reply
from tests.support.gateway import wait_until
from tests.system.e2e.chats import query
from tests.system.e2e.conftest import gateway, model  # noqa: F401

FLOODER, OTHER = 1001, 1002


@pytest.fixture
def flood(gateway, bot, model):  # noqa: F811
    class Flood:
        """The model answers only when told to, so the test decides how many turns go by."""

        def __init__(self):
            self.gateway, self.bot, self.holds = gateway, bot, []
            model.respond = self.respond

        def respond(self, asked):
            self.holds.append(hold := threading.Event())
            return Reply("For you." if "my question" in asked.user_text else "NO_REPLY", hold=hold)

        def wait_until_taken(self, count):
            wait_until(lambda: query(gateway, "SELECT count(*) FROM inbox") == [(count,)], 90, "the flood")

        def parked(self):
            return query(gateway, "SELECT id, error FROM inbox WHERE state = 'parked'")

        def turns_before_the_other(self, running):
            """How many more turns of the flooder's begin before the other's does."""
            for ended in range(10):
                model.wait_for_requests(running + ended)
                wait_until(lambda ended=ended: len(self.holds) >= running + ended)
                if "my question" in model.requests[running + ended - 1].user_text:
                    self.holds[running + ended - 1].set()
                    return ended - 1
                self.holds[ended].set()
            raise AssertionError("the other sender is starved")

    yield (made := Flood())
    for hold in made.holds:
        hold.set()


def test_in_a_shared_session(flood):
    flood.gateway.start()
    for number in range(1005):
        flood.bot.dm(FLOODER, f"flood {number}")
    flood.wait_until_taken(1005)
    wait_until(lambda: flood.holds)
    flood.bot.dm(OTHER, "my question")
    flood.wait_until_taken(1006)

    assert [(f"/{FLOODER}/" in name, "1000" in why) for name, why in flood.parked()] == [(True, True)] * 5
    assert flood.turns_before_the_other(running=1) == 0
    assert flood.bot.wait_for_texts(OTHER) == ["For you."]


@pytest.mark.parametrize("shares_a_session", [False, True])
def test_in_ever_new_threads(flood, shares_a_session):
    scope = "main" if shares_a_session else "per-peer"
    flood.gateway.start(agents={"defaults": {"maxConcurrent": 2}}, session={"dmScope": scope})
    for thread in range(2, 201):
        flood.bot.dm(FLOODER, "flood", thread=thread)
    flood.bot.dm(FLOODER, "flood")
    flood.wait_until_taken(200)
    wait_until(lambda: len(flood.holds) == 2)
    flood.bot.dm(FLOODER, "one too many", thread=999)
    flood.bot.dm(OTHER, "my question")
    flood.wait_until_taken(202)

    assert [why for _, why in flood.parked()] == ["its sender had messages waiting in 200 other sessions"]
    assert flood.turns_before_the_other(running=2) <= 5
    assert flood.bot.wait_for_texts(OTHER) == ["For you."]


def test_in_a_group_whose_mention_pattern_runs_away(flood):
    flood.gateway.start(
        messages={"groupChat": {"mentionPatterns": ["^(a|aa)+$", "^bot"]}},
        channels={"telegram": {"groupPolicy": "open"}},
    )
    for _ in range(100):
        flood.bot.group(-1, FLOODER, "a" * 4000 + "!")
    flood.bot.group(-1, OTHER, "bot, my question")

    wait_until(lambda: flood.holds, 90)[0].set()
    assert flood.bot.wait_for_texts(-1) == ["For you."]
    assert flood.gateway.log.count("ran out of time") == 1

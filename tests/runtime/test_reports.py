"""What `route`, `why`, `usage` and `queue` say, beside what really happened."""

import sqlite3
from contextlib import closing
from datetime import date
from itertools import permutations

import pytest
from msgspec.structs import replace

from clawtrio.alerting import ledger
from clawtrio.alerting.teller import Teller
from clawtrio.alerts import Alert, Alerts
from clawtrio.budget.report import report
from clawtrio.channels.telegram.inbound import located
from clawtrio.channels.telegram.wire import Chat
from clawtrio.errors import UserError
from clawtrio.journal import outbox, parked, usage, why
from clawtrio.journal.salvage import salvage
from clawtrio.journal.schema import MIGRATIONS
from clawtrio.messages import Address, Inbound, Sender
from clawtrio.people.explain import Query, explain
from clawtrio.ports import SendRefused
from clawtrio.runtime.queue.transaction import Transaction
from tests.automation.conftest import home  # noqa: F401
from tests.fakes.model import Call, Reply
from tests.runtime.conftest import ingress_of
from tests.runtime.house import served  # noqa: F401

PEOPLE = {
    "Ada": {"role": "owner", "ids": ["telegram:1001"]},
    "Ben": {"ids": ["telegram:1002"], "groups": ["telegram:-9"]},
}


@pytest.fixture
def house(served):  # noqa: F811
    return served


async def traced(house, **filters):
    household = house.home.core.snapshots.current.household
    return await house.home.core.journal.run(lambda db: why.report(db, household, 50, **filters))


async def verdict(house):
    found = (await traced(house)).messages[-1].verdict
    return found.label, found.tone


async def test_an_explained_route_is_the_one_that_a_message_takes(house):
    def bound(agent, peer):
        return {"agentId": agent, "match": {"channel": "telegram", "peer": {"kind": "group", "id": peer}}}

    async with house.running(
        agents={"list": [{"id": "main", "default": True}, {"id": "club"}, {"id": "topic"}]},
        bindings=[bound("club", "-5"), bound("topic", "-5:topic:7")],
        people=PEOPLE,
    ):
        ingress = ingress_of(house.home.core, "telegram")
        await ingress.moved("-5", "-1005")
        cases = [(1001, None, 1001), (1002, "3", 1002), (-1005, "7", 1001), (-1005, "8", 1001)]
        cases += [(-1005, None, 1001), (-9, None, 1002), (-9, None, 1001)]
        agents = []
        for number, (chat, thread, sender) in enumerate(cases):
            kind = "dm" if chat > 0 else "group"
            name = "Ada" if sender == 1001 else "ben"
            query = Query(
                "telegram", "", kind, name if chat > 0 else str(chat), thread_id=thread, sender=name
            )
            said = explain(house.home.core.snapshots.current.household, query)
            where = Chat(id=chat, type="private" if chat > 0 else "supergroup")
            message = located("default", where, thread, Sender(str(sender)), str(number), 1)
            await ingress.accept([replace(message, text="hi", mentions_bot=True)])
            await house.settle()
            real = (await traced(house, chat=str(chat))).messages[-1].source
            assert (said.agent_id, said.session_key) == (real.agent_id, real.session_key)
            agents.append(real.agent_id)
        assert agents == ["main", "main", "topic", "club", "club", "main", "main"]


async def test_a_message_that_would_not_reach_the_router_is_said_not_to(house):
    people = PEOPLE | {"Cy": {"ids": ["whatsapp:+15550100003"]}}
    async with house.running(people=people):

        def note(kind, chat, account=""):
            household = house.home.core.snapshots.current.household
            return explain(household, Query("telegram", account, kind, chat)).note

        assert [note("dm", "ben"), note("group", "-5"), note(None, None)] == [None] * 3
        assert note("dm", "cy") == "Cy has no id on Telegram."
        assert "`telegram/other` is not in the config" in note("dm", "1001", "other")
        assert all("no such chat" in note(*chat) for chat in (("channel", "-5"), ("dm", "nobody")))
        await house.write(666, "hello")
        (step,) = (await traced(house)).messages[-1].steps
        assert f"{step.detail.partition(';')[0]} (see `{step.setting}`)" in note("dm", "666")


async def test_a_broadcast_group_is_explained_with_each_of_its_agents(house):
    async with house.home.running(
        agents={"list": [{"id": "main"}, {"id": "one"}, {"id": "two"}]},
        broadcast={"+15550100001": ["one", "two"]},
        channels={"whatsapp": {"allowFrom": ["+15550100001"]}},
    ):
        number = "+15550100001"
        message = Inbound(Address("whatsapp", "default", number), "1", Sender(number), "hi", 0, "dm", number)
        await ingress_of(house.home.core, "whatsapp").accept([message])
        said = explain(
            house.home.core.snapshots.current.household, Query("whatsapp", "", "dm", "1 555 010 0001")
        )
        real = {each.source.agent_id: each.source.session_key for each in (await traced(house)).messages}
        assert (said.sessions, list(real)) == (real, ["one", "two"])


async def test_only_a_whole_answer_is_green(house):
    async def refuse_the_middle(message):
        if "bbb" in message.text:
            raise SendRefused("it is too rude")
        return await send(message)

    budget = {"defaults": {"budget": {"dailyTokens": 100_000}}}
    async with house.running(telegram={"textChunkLimit": 100}, people=PEOPLE, agents=budget):
        queue, send = house.home.core.queue, house.send
        await house.write(1001, "hello")
        assert await verdict(house) == ("sent", "good")

        for change, outcome in (
            (Transaction.drop, ("partly dropped", "bad")),
            (Transaction.retry, ("sent", "good")),
        ):
            house.model.script("\n\n".join(letter * 90 for letter in "abc"))
            house.send = refuse_the_middle
            await house.write(1001, "three parts")
            assert await verdict(house) == ("partly parked", "bad")
            house.send = send
            await queue.transact(change, None)
            await house.settle()
            assert await verdict(house) == outcome

        for reply in ("Here it is.\nMEDIA:nowhere.csv", "MEDIA:nowhere.csv"):
            house.model.script(reply)
            await house.write(1001, "the list, please")
            assert await verdict(house) == ("file missing", "warn")
        assert all(step.step != "silent" for step in (await traced(house)).messages[-1].steps)

        house.fail(400)
        await house.write(1001, "hello")
        assert (await verdict(house))[1] == "bad"
        house.mend()
        house.model.script(Reply("Dear.", input_tokens=200_000))
        await house.write(1001, "hello")
        await house.write(1001, "hello")
        assert await verdict(house) == ("capped", "bad")

        assert {each.person for each in (await traced(house, sender="ada")).messages} == {"Ada"}
        assert (await traced(house, sender="1010")).note.endswith("These are similar: 1001.")
        assert "reached" not in (await traced(house, agent="mian")).note
        assert (await traced(house, sender="ada", channel="slack")).note == "No message on record matches."


async def test_an_unknown_price_is_not_free(house):
    def priced(each):
        cost = {"input": each, "output": each, "cacheRead": 0, "cacheWrite": 0}
        return {"providers": {"fake": house.model.provider(cost=cost)}}

    async def cost():
        house.model.script(Reply("ok", input_tokens=124_000, output_tokens=1000))
        await house.write(1001, "/new hello")
        await house.write(1001, "/usage cost")
        found = await house.home.core.journal.run(
            report, house.home.core.snapshots.current.household, date.today(), 1
        )
        assert house.texts(1001)[-1].endswith(found.total.cost)
        return found.total.cost, found.note is not None

    async with house.running(models=priced(0)):
        assert await cost() == ("$0.00", False)
        await house.home.reload(models={"providers": {"fake": house.model.provider()}})
        assert await cost() == ("price unknown", True)
        await house.home.reload(models=priced(1))
        assert await cost() == ("at least $0.13", True)


async def test_the_footer_of_a_turn_with_two_models_owns_up_to_the_unknown_price(house):
    cost = {"input": 1, "output": 1, "cacheRead": 0, "cacheWrite": 0}
    providers = {"fake": house.model.provider(cost=cost), "other": house.model.provider()}
    agents = {"defaults": {"budget": {"dailyTokens": 40_000, "fallbackModel": "other/small"}}}
    async with house.running(models={"providers": providers}, agents=agents):
        await house.write(1001, "/usage tokens")
        house.model.script(Reply("ok", input_tokens=10_000, output_tokens=1))
        await house.write(1001, "hello")
        assert house.texts(1001)[-1].endswith("1 out, $0.0100")
        house.model.script(Reply(calls=[Call("session_status", {})], input_tokens=30_000), "done")
        await house.write(1001, "hello")
        assert house.texts(1001)[-1].endswith("out, at least $0.0300")


async def test_a_model_on_a_local_server_is_free(house):
    async with house.running(
        models={"providers": {"lmstudio": {"baseUrl": house.model.provider()["baseUrl"]}}},
        agents={"defaults": {"model": "lmstudio/small"}},
    ):
        await house.write(1001, "hello")
        (row,) = await house.home.core.journal.run(usage.since, "")
        assert (row.model, usage.cost_of([row])) == ("lmstudio/small", "$0.00")


def test_a_sum_is_rounded_one_way_whatever_the_order_of_its_terms():
    sums = {sum(terms) for terms in permutations((0.1, 0.2, 0.3, 0.005))}
    assert (len(sums) > 1, set(map(usage.dollars, sums))) == (True, {"$0.61"})
    shown = [usage.dollars(each) for each in (0, 1e-6, 0.00125, 0.09996, 1234.5)]
    assert shown == ["$0.00", "under $0.0001", "$0.0013", "$0.10", "$1,234.50"]


def test_usage_from_before_prices_were_recorded_is_read_and_salvaged():
    with closing(sqlite3.connect(":memory:")) as old, closing(sqlite3.connect(":memory:")) as new:
        old.executescript(f"{MIGRATIONS[0]} PRAGMA user_version = 1;")
        new.executescript("".join(MIGRATIONS))
        for model, usd in (("a/paid", 2), ("b/unlisted", 0), ("lmstudio/free", 0)):
            old.execute(
                "INSERT INTO usage VALUES ('d', 'main', '', 'chat', ?, 1, 5, 5, 0, 0, ?)", (model, usd)
            )
        assert salvage(old, new) == []
        for db in (old, new):
            assert [usage.cost_of([row]) for row in usage.since(db, "")] == [
                "$2.00",
                "price unknown",
                "$0.00",
            ]


async def test_what_belongs_to_a_removed_account_stays_in_sight(house):
    async with house.home.running():
        queue = house.home.core.queue
        chat = Address("telegram", "default", "1001")
        await queue.transact(lambda tx: (tx.say(chat, "one"), tx.say(chat, "two")))
        await queue.transact(lambda tx: tx.park_reply(outbox.oldest(tx.db, chat), "blocked"))
        await house.home.reload(channels={"telegram": {"enabled": False}})
        (reply,) = (await queue.read(parked.overview)).parked
        with pytest.raises(UserError, match="`telegram/default` is not in the config"):
            await queue.transact(Transaction.retry, [reply.id])
        assert await queue.transact(Transaction.retry, None) == []
        found = await queue.read(parked.overview, house.home.core.snapshots.current.accounts)
        assert ([each.text for each in found.parked], found.notes[0][:14]) == (["one"], "1 reply waits.")


async def test_a_fault_keeps_its_beginning_through_its_stages_and_a_restart(house):
    began, before, after = house.home.wall_ms, Alerts(), Alerts()
    before.report("disk", [Alert("low", "It is nearly full.", "Delete.", "There is room.")])
    house.home.wall_ms += 60_000
    before.report("disk", [Alert("full", "It is full.", "Delete.", "There is room.")])
    async with house.home.running():
        core = house.home.core
        await core.journal.run(
            ledger.save, ledger.with_reports(ledger.Ledger(), before.by_scope, before.since_ms)
        )
        await Teller(after, core.snapshots, core.queue, core.workers, working=list, sending=list).load()
    assert list(after.since_ms.values()) == [began]

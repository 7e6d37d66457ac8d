"""Edits, reactions, choices and threads, on the channels whose driver is a `ContextDriver`."""

from functools import partial

import pytest
from msgspec.structs import replace

from clawtrio.config.channel_type import channel_type
from clawtrio.messages import Choice, Edit, Pick, Poll, Reaction, Sent
from tests.channels.contract.driver import Posted
from tests.channels.contract.files import REPORT
from tests.channels.contract.test_adapters import adapter, answer  # noqa: F401
from tests.channels.contract.test_gateway import gateway, model, section  # noqa: F401
from tests.fakes.model import Call, Reply
from tests.support.gateway import wait_until
from tests.support.waiting import eventually
from tests.system.e2e.chats import query

LETTER = REPORT._replace(file_name="letter.txt", mime_type="text/plain", content=b"The bus leaves at 7.")


def where_and_who(message):
    return replace(message, message_id="", text="", sent_at_ms=0, mentions_bot=False, quote=None, event=None)


@pytest.mark.parametrize("driver", ["discord", "slack", "matrix_encrypted"], indirect=True)
async def test_an_event_comes_from_where_its_persons_messages_do(adapter, driver, tmp_path):  # noqa: F811
    kind, choices = channel_type(driver.channel), (Choice("Tea", "tea"), Choice("Coffee", "coffee"))
    polls = [*[None] * bool(kind.max_buttons), *[Poll()] * bool(kind.max_poll_options)]
    records = {}

    async def sent(message_id, chat_id=None):
        return records.get(message_id)

    async def events_since(seen, last):
        await eventually(lambda: adapter.messages[-1].event == last)
        # A repeat has the same id, by which the inbox knows it.
        return list(
            {each.message_id: each for each in adapter.messages if each.message_id not in seen}.values()
        )

    adapter.sent = sent
    async with adapter.running() as channel:
        letter = driver.group_file("a letter", REPORT)
        for text in "one", "two", "three":
            driver.in_thread(letter, text, mention=False)
        in_thread = driver.in_thread(letter, "Tuesday", mention=True)
        received = {posted: await adapter.received(posted) for posted in (in_thread, driver.dm("Tuesday"))}
        for posted, message in received.items():
            seen, expected = {each.message_id for each in adapter.messages}, [Edit(posted.message_id)]
            driver.edit(posted, "Thursday")
            for poll in polls:
                asked = await channel.send(answer(message, "A drink?", choices=choices, poll=poll))
                records[asked] = Sent(message.address, "A drink?", choices)
                driver.thumbs_up(Posted(posted.chat_id, asked))
                driver.pick(Posted(posted.chat_id, asked), "Coffee")
                expected += [Reaction(asked, "👍"), Pick(asked, (1,))]

            events = await events_since(seen, expected[-1])
            assert [each.event for each in events] == expected
            assert [each.text for each in events] == ["Thursday", *["", ""] * len(polls)]
            assert set(map(where_and_who, events)) == {where_and_who(message)}

        assert not await channel.thread_before(message, 2)
        opening, *latest = await channel.thread_before(received[in_thread], 2)
        await channel.download(opening.attachments[0], tmp_path / "letter", len(REPORT.content))

    assert [each.text for each in (opening, *latest)] == ["a letter", "two", "three"]
    assert (opening.sender_name, (tmp_path / "letter").read_bytes()) == (driver.user_name, REPORT.content)


@pytest.mark.parametrize("driver", ["discord", "slack", "matrix"], indirect=True)
def test_through_a_gateway(gateway, driver, model):  # noqa: F811
    kind = channel_type(driver.channel)

    def shown(chat_id, words):
        def found():
            return next((each for each in driver.shown(chat_id) if words in each.text), None)

        return Posted(chat_id, wait_until(found, what=repr(words)).message_id)

    def turn(act, reply, chat_id=None):
        """What the model was given last, for the turn that `act` starts."""
        model.script(reply)
        posted = act()
        answer = shown(chat_id or posted.chat_id, reply)
        return posted, answer, model.requests[-1].messages[-1].text

    said, question, _ = turn(lambda: driver.dm("We go on Tuesday"), "Shall I order it?")
    direct = said.chat_id
    driver.edit(said, "We go on Thursday")
    _, _, text = turn(lambda: driver.thumbs_up(question), "Ordered.", direct)
    assert "Thursday" in text and "👍" in text and "Shall I order it?" in text

    for action, label in ("send", "Tea"), ("poll", "Coffee"):
        offer = {"action": action, "message": f"Which {action}", "choices": ["Tea", "Coffee"]}
        model.script(Reply(calls=[Call("message", offer)]))
        turn(lambda: driver.dm("ask me"), f"Asked by {action}.")
        asked = shown(direct, f"Which {action}")
        is_native = kind.max_poll_options if action == "poll" else kind.max_buttons
        number = str(offer["choices"].index(label) + 1)
        if driver.channel == "discord" and action == "send":
            wait_until(lambda: not query(gateway, "SELECT 1 FROM outbox"))
            gateway.kill()
            gateway.start()
            turn(lambda: driver.dm("back?"), "Back.")
        act = partial(driver.pick, asked, label) if is_native else partial(driver.dm, number)
        assert f"] {label}" in turn(act, f"{label} it is.", direct)[2]
        wait_until(lambda: not any(each.has_buttons for each in driver.shown(direct)), what="no buttons")
        assert shown(direct, f"Which {action}") == asked

    # This question is sent to the owner's id, and its answer comes from a chat with another.
    driver.knock()
    request = shown(direct, "asks to talk to me")
    driver.pick(request, "Approve") if kind.max_buttons else driver.thumbs_up(request)
    shown(direct, "pproved")
    assert not gateway.cli_json("pairing", "list", driver.channel)["requests"]

    letter = driver.group_file("from the school", LETTER)
    turn(lambda: driver.group("hello", mention=True), "Hello all.")
    (just_posted,) = gateway.state.rglob("*letter.txt")
    just_posted.unlink()
    _, _, text = turn(lambda: driver.in_thread(letter, "what does that mean?", mention=True), "A trip.")
    (saved,) = gateway.state.rglob("*letter.txt")
    assert "from the school" in text and saved.read_bytes() == LETTER.content
    if kind.follows_threads:
        assert "when?" in turn(lambda: driver.in_thread(letter, "when?", mention=False), "At seven.")[2]
        offer = {"message": "Which bus", "choices": ["Early", "Late"]}
        model.script(Reply(calls=[Call("message", offer)]))
        asked_in, *_ = turn(lambda: driver.in_thread(letter, "ask me", mention=False), "Asked here.")
        assert "] Late" in turn(lambda: driver.in_thread(letter, "2", mention=False), "The late one.")[2]
        question = next(each for each in driver.shown(asked_in.chat_id) if "Which bus" in each.text)
        assert question.has_buttons == bool(kind.max_buttons)
    if driver.channel == "matrix":  # Synapse takes 50 MiB.
        gateway.stop()
        gateway.start(channels={"matrix": {"mediaMaxMb": 60}})
        with (gateway.home / "film.bin").open("wb") as film:
            film.truncate(50 * 2**20 + 1)
        model.script(f"Here.\nMEDIA:{film.name}")
        driver.dm("send the film")
        shown(direct, "larger than the limit of 52,428,800 bytes")

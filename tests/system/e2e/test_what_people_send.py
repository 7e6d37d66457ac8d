"""What a family sends on Telegram and WhatsApp, through the installed gateway."""

import os
import threading
import time

from tests.channels.contract.files import PICTURE
from tests.channels.whatsapp_kit import ANN, BEN, in_album, with_context
from tests.fakes.model import Call, Reply
from tests.fakes.whatsapp import GROUP, FakeWhatsApp
from tests.support.gateway import wait_until
from tests.system.e2e.chats import PER_PERSON, Chat, query, wait_until_nothing_is_owed

FAMILY, SCHOOL, STRANGE = -1001000000001, -1001000000002, -1001000000003
MB = 2**20


def offering(action, *choices, **more):
    call = Call("message", {"action": action, "message": "Which day?", "choices": choices, **more})
    return Reply(calls=[call]), "NO_REPLY"


def start_seeing(gateway, model, **sections):
    provider = model.provider(input=["text", "image"])
    gateway.start(models={"providers": {"fake": provider}}, session=PER_PERSON, **sections)


def count_pictures(asked):
    return f"pictures: {asked.messages[-1].images}"


def test_on_telegram(gateway, bot, model):
    groups = {str(FAMILY): {}, str(SCHOOL): {}, "*": {}}
    start_seeing(gateway, model, channels={"telegram": {"groups": groups, "streamMode": "off"}})
    direct, family, school = Chat(bot, 1001), Chat(bot, FAMILY), Chat(bot, SCHOOL)

    def turn(chat, act, *answers):
        """What the model is told in the turn that `act` starts, which must give one answer."""
        count = len(chat.texts)
        model.respond = (lambda asked: answers[0]) if len(answers) == 1 else count_pictures
        model.script(*(answers if len(answers) > 1 else ()))
        act()
        bot.server.wait_for(lambda: len(chat.texts) > count)
        wait_until_nothing_is_owed(gateway, bot)
        assert len(chat.texts) == count + 1
        return model.requests[-1].user_text

    def in_parts(*parts):
        """The parts come in separate polls, and the model answers only once all have come."""
        model.respond, answer = lambda asked: sent.wait(30) and answer(asked), model.respond
        sent = threading.Event()
        for part in parts:
            part()
            time.sleep(0.15)
        bot.wait_for_poll()
        sent.set()

    album = []

    def photo():
        album.append(bot.dm(1001, photo=[bot.upload(PICTURE.content)], media_group_id="1"))

    turn(direct, lambda: in_parts(photo, photo, photo))
    assert direct.texts == ["pictures: 3"]

    # A client sees a turn that starts again as one run, whose numbers only rise.
    with gateway.api() as api:
        asked, hold = len(model.requests), threading.Event()
        model.script(Reply("Void.", hold=hold), "Both.")
        first = direct.write("one")
        wait_until(lambda: len(model.requests) > asked)
        direct.write("two", date=first["date"])
        run = api.event("chat", state="final")["runId"]
        hold.set()
        numbers = [each["seq"] for each in api.events("agent") if each["runId"] == run]
    assert numbers == list(range(1, len(numbers) + 1)) and direct.wait_for("Both.")[1:] == ["Both."]

    paste = "@home_bot sum up: ".ljust(4096, "x")
    told = turn(
        family, lambda: in_parts(lambda: family.write(paste), lambda: family.write("the end")), "Short."
    )
    assert paste in told and "the end" in told

    letter = bot.upload(b"The trip is on Friday.", file_name="trip.txt", mime_type="text/plain")
    posted = family.write(None, sender=1002, document=letter)["message_id"]
    assert "trip.txt" in turn(family, lambda: family.write("@home_bot when?", reply_to=posted), "Friday.")
    assert [file.read_bytes() for file in gateway.state.rglob("*trip.txt")][:1] == [b"The trip is on Friday."]

    said = []
    turn(direct, lambda: said.append(direct.write("The dentist is on Tuesday")), "Noted.")
    bot.edit(said[0], "The dentist is on Thursday")
    bot.edit(album[0], caption="/new")
    told = turn(direct, lambda: direct.write("When is it?"), "Shall I order it?")
    assert "Thursday" in told and "Tuesday" in model.requests[-1].all_text

    question = bot.shown(1001)[-1].message_id
    assert "👍" in turn(direct, lambda: bot.react(1001, question, 1001, "👍"), "What time?")
    assert "wait" in turn(direct, lambda: direct.write("wait"), "**出发时间：**早上七点")
    assert bot.shown(1001)[-1].markup == "<b>出发时间：</b>早上七点"

    bot.post(STRANGE, "@home_bot unlisted")
    bot.post(SCHOOL, "No school on Monday.")
    assert "No school on Monday." in turn(school, lambda: bot.post(SCHOOL, "@home_bot when?"), "Monday.")
    assert not bot.shown(STRANGE)

    # Larger than 5 MB, and then larger than the public server hands over.
    for size, refused in ((6 * MB, False), (20 * MB + 1, True)):
        count, scan = len(direct.texts), bot.upload(bytes(size), file_name="scan.bin")
        direct.write(None, document=scan)
        wait_until_nothing_is_owed(gateway, bot)
        assert ("larger than the 20 MB" in "".join(direct.texts[count:])) == refused

    turn(direct, lambda: direct.write("ask me"), *offering("send", "Mon", "Tue"))
    turn(family, lambda: family.write("@home_bot ask us"), *offering("poll", "Sat", "Sun"))
    gateway.kill()
    buttons, poll = bot.shown(1001)[-1], bot.shown(FAMILY)[-1].poll
    bot.vote(poll, 3001, 0)
    bot.vote(poll, 1002, 1)
    bot.tap(1001, buttons.message_id, 1001, "Tue")
    taken = list(bot.pending)
    assert "[chose] Tue" in turn(direct, gateway.start, "Tuesday it is.")
    assert not bot.open_taps
    wait_until(lambda: not buttons.buttons, what="the buttons' removal")

    # With the cursor lost, Telegram's repeat of them is still recognised.
    gateway.stop()
    query(gateway, "DELETE FROM marks WHERE name LIKE 'cursor/%'")
    bot.pending.extend(taken)
    gateway.start()
    told = turn(family, lambda: family.write("@home_bot and?"), "Sunday.")
    assert told.count("[voted for] Sun") == 1 and "Sat" not in told
    assert direct.texts.count("Tuesday it is.") == 1 and direct.texts[-1] == "Tuesday it is."


def test_on_whatsapp(gateway, model, tmp_path):
    with FakeWhatsApp(tmp_path) as whatsapp:
        phone = whatsapp.add_phone(tmp_path / "login")
        gateway.env |= whatsapp.environment
        section = {"authDir": str(tmp_path / "login"), "allowFrom": [ANN, BEN], "groups": {GROUP: {}}}
        # They wait for the gateway, so a slow machine cannot part them.
        head = phone.dm(ANN, {"albumMessage": {"expectedImageCount": 3}})
        for _ in range(3):
            phone.dm(
                ANN, in_album({"imageMessage": phone.attach(PICTURE.content, mimetype="image/png")}, head)
            )
        model.respond = count_pictures
        start_seeing(gateway, model, channels={"whatsapp": section})
        assert phone.wait_for_texts(ANN) == ["pictures: 3"]

        def turn(chat, act, *answers):
            count = len(phone.shown(chat))
            model.script(*answers)
            act()
            phone.wait_for_texts(chat, count + 1)
            owed = "SELECT 1 FROM inbox WHERE state = 'queued' UNION SELECT 1 FROM outbox"
            wait_until(lambda: not query(gateway, owed))
            return model.requests[-1].user_text

        letter = {"documentMessage": phone.attach(b"On Friday.", fileName="trip.txt", mimetype="text/plain")}
        posted = phone.group(BEN, letter)
        context = {"stanzaID": posted, "quotedMessage": letter, "mentionedJID": [phone.lid]}
        assert "trip.txt" in turn(
            GROUP, lambda: phone.group(ANN, with_context("when?", **context)), "Friday."
        )
        assert {file.read_bytes() for file in gateway.state.rglob("*trip.txt")} == {b"On Friday."}

        said = {"conversation": "On Tuesday", "messageContextInfo": {"messageSecret": os.urandom(32)}}
        turn(ANN, lambda: phone.dm(ANN, said, id="SAID"), "Noted.")
        phone.edit(ANN, ANN, "SAID", "On Thursday")
        assert "Thursday" in turn(ANN, lambda: phone.dm(ANN, "When is it?"), "Shall I order it?")
        thumb = turn(ANN, lambda: phone.react(ANN, ANN, phone.sent[-1].id, "👍"), "Ordered.")
        assert "👍" in thumb

        turn(ANN, lambda: phone.dm(ANN, "ask me"), *offering("send", "Mon", "Tue"))
        assert "2. Tue" in phone.sent[-1].text
        assert "[chose] Tue" in turn(ANN, lambda: phone.dm(ANN, "2"), "Tuesday it is.")
        turn(ANN, lambda: phone.dm(ANN, "a poll"), *offering("poll", "Sat", "Sun", target=ANN[1:]))
        assert "[voted for] Sun" in turn(ANN, lambda: phone.vote(ANN, ANN, phone.sent[-1].id, "Sun"), "Good.")
        gateway.stop()

"""Albums, quoted files, edits, reactions and polls, through the real child process."""

import os
import sqlite3
import time
from contextlib import closing

from clawtrio.messages import Address, Choice, Edit, Outbound, Pick, Poll, Reaction
from tests.channels.whatsapp_kit import (  # noqa: F401
    ANN,
    BEN,
    in_album,
    open_whatsapp_fixture,
    phone_fixture,
    received,
    running,
    whatsapp_fixture,
    with_context,
)
from tests.fakes.whatsapp import GROUP, Message, jid, proto, whole
from tests.support.waiting import eventually

LID = "70000000000001@lid"


def with_secret(text):
    return {"conversation": text, "messageContextInfo": {"messageSecret": os.urandom(32)}}


def plant_event_in_format_1(phone, text):
    source = {"Chat": jid(ANN), "Sender": jid(ANN)}
    info = {"MessageSource": source, "ID": "OLD", "Timestamp": 2**42}
    with closing(sqlite3.connect(phone.folder / "events.db", isolation_level=None)) as db:
        db.execute("CREATE TABLE events (seq INTEGER PRIMARY KEY AUTOINCREMENT, event BLOB NOT NULL)")
        db.execute("PRAGMA user_version = 1")
        event = proto().Message(Info=info, Message=Message(**with_secret(text)))
        db.execute("INSERT INTO events (event) VALUES (?)", (whole(event),))


async def test_what_people_do_besides_writing(open_whatsapp, phone, inbox, caplog, tmp_path):
    async def heard(message_id):
        return await received(inbox, message_id)

    async def send_poll(question, *labels, several=False):
        choices = tuple(Choice(label, label) for label in labels)
        to = Address("whatsapp", "default", GROUP)
        poll = Outbound(to, os.urandom(16).hex(), question, choices=choices, poll=Poll(several))
        return await inbox.send(channel, poll), phone.sent[-1].message.pollCreationMessage

    caplog.set_level("INFO")
    plant_event_in_format_1(phone, "stored before the upgrade")
    async with running(open_whatsapp(), inbox) as channel:
        assert (await heard("OLD")).text == "stored before the upgrade"
        head = phone.dm(ANN, {"albumMessage": {"expectedImageCount": 2}})
        photo = {"imageMessage": phone.attach(b"jpeg")}
        ignored = [head, phone.dm(ANN, in_album(photo, head, "HD_IMAGE_DUAL_UPLOAD"))]
        for content in (photo, {"associatedChildMessage": {"message": photo}}):
            assert (await heard(phone.dm(ANN, in_album(content, head)))).album_id == head

        letter = {"documentMessage": phone.attach(b"%PDF", fileName="trip.pdf")}
        posted = phone.group(BEN, letter)
        reply = await heard(phone.group(ANN, with_context("when?", stanzaID=posted, quotedMessage=letter)))
        await channel.download(*reply.quote.attachments, tmp_path / "saved", 100)
        assert (tmp_path / "saved").read_bytes() == b"%PDF"
        assert (
            await heard(phone.dm(ANN, with_context("/reset", isForwarded=True)))
        ).text == "[Forwarded]\n/reset"

        plain, secret = phone.dm(ANN, "Tuesday"), phone.group(ANN, with_secret("Tuesday"))
        edit = await heard(phone.edit(ANN, ANN, plain, {"imageMessage": {"caption": "Thursday"}}))
        assert (edit.text, edit.event, edit.attachments) == ("Thursday", Edit(plain), ())

        for emoji in ("👍", ""):
            reaction = await heard(phone.react(GROUP, BEN, secret, emoji))
            assert reaction.event == Reaction(secret, emoji, removed=not emoji)
            assert (reaction.peer_id, reaction.sender.id, reaction.text) == (GROUP, BEN, "")

        lunch, shown = await send_poll("Lunch?", *"abcdefghijkl")
        assert (shown.name, len(shown.options), shown.selectableOptionsCount) == ("Lunch?", 12, 1)
        days, shown = await send_poll("When?", "Mon", "Tue", "星期三", several=True)
        assert shown.selectableOptionsCount == 0
        assert (await heard(phone.vote(GROUP, BEN, days, "星期三", "Mon"))).event == Pick(days, (0, 2))
        ignored += [phone.vote(BEN, BEN, lunch, "b"), phone.vote(GROUP, BEN, secret, "b")]
        ignored.append(phone.edit(GROUP, BEN, secret, "by someone else"))
        await eventually(lambda: "edits a message that is not known" in caplog.text)

    async with running(open_whatsapp(), inbox):
        # The group has gone over to LIDs since the message was written.
        edit = await heard(phone.edit(GROUP, LID, secret, "Thursday", alt=ANN))
        assert (edit.text, edit.event, edit.sender.id) == ("Thursday", Edit(secret), ANN)
        assert (await heard(phone.vote(GROUP, BEN, lunch, "c"))).event == Pick(lunch, (2,))
        assert (await heard(phone.vote(GROUP, BEN, lunch))).event == Pick(lunch, ())
    assert not set(ignored) & {message.message_id for message in inbox.messages}


async def test_a_message_that_never_decrypts_is_reported(whatsapp, open_whatsapp, phone, inbox):
    whatsapp.prepare_child(
        "from clawtrio.channels.whatsapp.child import undecrypted", "undecrypted._MAX_WAITING = 2"
    )

    def fail(message_id, chat=ANN, **fields):
        source = {"Chat": jid(chat), "Sender": jid(ANN)}
        info = {"MessageSource": source, "ID": message_id, "Timestamp": int(time.time()) * 1000}
        phone.emit(proto().UndecryptableMessage(Info=info, **fields))

    async with running(open_whatsapp(), inbox):
        fail("LATE")
        phone.dm(ANN, "it came after all", id="LATE")
        fail("REACTION", DecryptFailMode="DECRYPT_FAIL_HIDE")
        fail("FOR-THE-GROUP", GROUP, IsUnavailable=True)
        fail("ONCE", IsUnavailable=True)
        fail("BROKEN", GROUP)
        await received(inbox, phone.dm(ANN, "last"))

    assert inbox.gaps == [(ANN, "ONCE"), (GROUP, "BROKEN")]
    assert inbox.texts == ["it came after all", "last"]


def test_a_message_is_given_a_while_to_decrypt(whatsapp, tmp_path, monkeypatch):
    from clawtrio.channels.whatsapp.child import store, undecrypted

    stored = store.Store(str(tmp_path / "events.db"))
    waiting = undecrypted.Undecrypted(stored)
    waiting.failed(proto().UndecryptableMessage(Info={"ID": "A"}))
    waiting.give_up()
    stored.insert(b"meanwhile")
    monkeypatch.setattr(undecrypted, "WAIT_SECONDS", 0)
    waiting.give_up()

    (_, first), (_, second) = stored.oldest(5)
    assert (first, proto().Message.FromString(second).Info.ID) == (b"meanwhile", "A")

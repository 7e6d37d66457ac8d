"""Reads a tap, a vote, a reaction, a "yes" or a number as an answer to what the bot has sent.

The result is an ordinary message of whoever answered, which is then screened like any other.
Its `mentions_bot` says whether it gets a turn; otherwise it is only context.
"""

import re
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from sqlite3 import Connection

import trio
from msgspec.structs import replace

from clawtrio.config.channel_type import channel_type
from clawtrio.journal import inbox, outbox, sent, trace
from clawtrio.messages import NO, YES, Address, Choice, Edit, Inbound, Pick, Quote, Reaction
from clawtrio.runtime.queue.transaction import source_of
from clawtrio.runtime.queue.work_queue import WorkQueue

# How long a word or a number that quotes nothing counts as an answer to the bot's last message.
OPEN_MS = 60 * 60 * 1000
# How long an earlier question may still be the one that such a word is meant for.
AMBIGUOUS_MS = 10 * 60 * 1000
# The service's clock may be behind ours, and count whole seconds.
SKEW_MS = 5000
# An answer can arrive before the send of its question is recorded. These are the pauses before each new look.
SENDING_SECONDS = (0.05, 0.1, 0.2, 0.4)
# After such a wait in vain there is none for this long, or a stuck outbox would hold up every event.
STUCK_SECONDS = 10
# How many of the bot's latest messages in a chat are searched for questions.
MAX_RECENT = 20

_NUMBERS = re.compile(r"\d{1,2}(?:(?:[ ,;&+、，]| and )+\d{1,2})*")
_QUESTION = re.compile(r"[?？؟][^\n]{0,80}\Z")
# Skin tones, and the mark that asks for an emoji's coloured form.
_EMOJI_VARIANT = re.compile("[\U0001f3fb-\U0001f3ff\ufe0f]")


class SendWait:
    """One account's wait for a send to be recorded."""

    def __init__(self) -> None:
        self._not_before = float("-inf")

    async def while_true(self, is_sending: Callable[[], Awaitable[bool]]) -> None:
        if trio.current_time() < self._not_before:
            return
        for pause in SENDING_SECONDS:
            if not await is_sending():
                return
            await trio.sleep(pause)
        self._not_before = trio.current_time() + STUCK_SECONDS


async def as_answers(queue: WorkQueue, wait: SendWait, messages: Sequence[Inbound]) -> list[Inbound]:
    """What does not concern the bot, such as a reaction to someone else's message, is left out."""
    read = []
    for message in messages:
        if isinstance(message.event, Edit) or not (message.event or _may_be_an_answer(message)):
            read.append(message)
        else:
            await wait.while_true(partial(queue.read, _is_being_asked, message))
            read += filter(None, [await queue.read(_read, message)])
    return read


def _word(message: Inbound) -> str:
    return _EMOJI_VARIANT.sub("", message.text).strip(" \n.!。！").lower() if len(message.text) < 80 else ""


def _may_be_an_answer(message: Inbound) -> bool:
    word = _word(message)
    return not message.attachments and (word in YES or word in NO or bool(_NUMBERS.fullmatch(word)))


def _is_being_asked(db: Connection, message: Inbound) -> bool:
    rows = (outbox.oldest(db, chat) for chat in _names_of_chat(message))
    is_sending = any(row and (row.delivery.choices or message.event) for row in rows)
    return is_sending and not (message.event and question_of(db, message, message.event.message_id))


def _read(db: Connection, message: Inbound) -> Inbound | None:
    if not (event := message.event):
        return _read_typed(db, message)
    question = question_of(db, message, event.message_id)
    if isinstance(event, Pick):
        return _picked(message, event, question)
    assert isinstance(event, Reaction)
    return _reacted(db, message, event, question) if question else None


def _names_of_chat(message: Inbound) -> set[Address]:
    """A direct chat is also written to by its person's id, as a pairing request is."""
    chat = message.address
    by_person = channel_type(chat.channel).dm_address(chat.account_id, message.peer_id)
    return {chat, replace(by_person, thread_id=chat.thread_id)} if message.peer_kind == "dm" else {chat}


def question_of(db: Connection, message: Inbound, message_id: str) -> sent.Row | None:
    chats = _names_of_chat(message)
    rows = (sent.find(db, (chat.channel, chat.account_id), message_id, chat.chat_id) for chat in chats)
    return next(filter(None, rows), None)


def _latest(db: Connection, message: Inbound, limit: int) -> list[sent.Row]:
    rows = [row for chat in _names_of_chat(message) for row in sent.latest(db, chat, limit)]
    return sorted(rows, key=lambda row: -row.at)[:limit]


def _read_typed(db: Connection, message: Inbound) -> Inbound | None:
    named = _named_by(db, message)
    question = named or _implied_by(db, message)
    if not (question and (positions := _typed(message, question))):
        return message
    if named or not _has_commands(question) or _is_only_question(db, message, question):
        return _picked(message, Pick(question.message_id, positions), question)
    # As an ordinary message it would wait in silence behind the turn that asks. The bare command lists
    # what waits, and how to answer each.
    if any(row.work.reply_to == message.address for row in inbox.pinned(db, question.session_key)):
        return replace(message, text=question.sent.choices[0].text.split()[0])
    return message


def _named_by(db: Connection, message: Inbound) -> sent.Row | None:
    """The question that a typed answer quotes, or on which it opens a thread."""
    thread = message.address.thread_id
    opens_thread = thread and not message.quote and not _latest(db, message, 1)
    named_id = message.quote.message_id if message.quote else thread if opens_thread else None
    row = question_of(db, message, named_id) if named_id else None
    return row if row and row.sent.choices else None


def _implied_by(db: Connection, message: Inbound) -> sent.Row | None:
    """The question that a typed answer follows."""
    # A service may quote a thread's first message in every reply, whichever message that answers.
    if message.quote and message.quote.message_id != message.address.thread_id:
        return None
    is_direct, is_number = message.peer_kind == "dm", _NUMBERS.fullmatch(_word(message))
    # In a group, a bare "yes" may be meant for anyone.
    if not (is_direct or message.mentions_bot or is_number):
        return None
    # The reply of the turn that offered the choices may have followed them, and those to other people.
    recent = _latest(db, message, MAX_RECENT if is_number else 1)
    question = next(filter(_asks, recent), None)
    if not (question and -SKEW_MS < message.sent_at_ms - question.at < OPEN_MS):
        return None
    is_passed = is_direct and question is not recent[0]
    return None if is_passed and _last_heard(db, message, question) > question.at else question


def _is_only_question(db: Connection, message: Inbound, question: sent.Row) -> bool:
    """Whether the bot has asked this and nothing else since the sender last wrote."""
    since = _last_heard(db, message, question)
    return [row for row in _latest(db, message, MAX_RECENT) if row.at >= since and _asks(row)] == [question]


def _last_heard(db: Connection, message: Inbound, question: sent.Row) -> int:
    return trace.last_heard(db, source_of(message), question.at - AMBIGUOUS_MS)


def _asks(row: sent.Row) -> bool:
    return bool(row.sent.choices or _QUESTION.search(row.sent.text.rstrip()))


def _has_commands(row: sent.Row) -> bool:
    return any(choice.text.startswith("/") for choice in row.sent.choices)


def _typed(message: Inbound, question: sent.Row) -> tuple[int, ...]:
    word, choices, poll = _word(message), question.sent.choices, question.sent.poll
    if not _NUMBERS.fullmatch(word):
        return tuple(position for position, choice in enumerate(choices) if word in choice.words)
    positions = tuple(dict.fromkeys(int(number) - 1 for number in re.findall(r"\d+", word)))
    # Where the labels are numbers themselves, the model is the better judge of which is meant.
    is_numbered = not (_has_commands(question) or any(choice.label[:1].isdigit() for choice in choices))
    fits = len(positions) == 1 or bool(poll and poll.allows_several)
    return positions if is_numbered and fits and all(0 <= each < len(choices) for each in positions) else ()


def _picked(message: Inbound, pick: Pick, question: sent.Row | None) -> Inbound | None:
    is_direct = message.peer_kind == "dm"
    if not question:
        text = "[answered a question of yours that is too old to be known; ask which, and what they chose]"
        return replace(message, event=pick, text=text, mentions_bot=True) if is_direct else None
    offered = question.sent.choices
    chosen: list[Choice] = [offered[each] for each in pick.positions if 0 <= each < len(offered)]
    labels = ", ".join(choice.label for choice in chosen)
    if not question.sent.poll:
        return _about(message, question, pick, chosen[0].text, gets_turn=True) if chosen else None
    if pick.removed or not chosen:
        return _about(message, question, pick, f"[took back their vote] {labels}".strip(), gets_turn=False)
    # A group would get an answer to every vote.
    return _about(message, question, pick, f"[voted for] {labels}", gets_turn=is_direct)


def _reacted(db: Connection, message: Inbound, reaction: Reaction, question: sent.Row) -> Inbound | None:
    if reaction.removed:
        text = f"[took back their reaction {reaction.emoji[:64]}]"
        return _about(message, question, reaction, text, gets_turn=False)
    emoji = _EMOJI_VARIANT.sub("", reaction.emoji)
    for position, choice in enumerate(question.sent.choices):
        if choice.emoji and choice.emoji == emoji:
            return _picked(message, Pick(question.message_id, (position,)), question)
    is_open = _asks(question) and _latest(db, message, 1) == [question]
    text = f"[reacted with {reaction.emoji[:64]}]"
    return _about(message, question, reaction, text, gets_turn=is_open and not _has_commands(question))


def _about(
    message: Inbound, question: sent.Row, event: Pick | Reaction, text: str, *, gets_turn: bool
) -> Inbound:
    quote = Quote(question.message_id, "", question.sent.text, is_from_bot=True)
    return replace(message, event=event, text=text, quote=quote, mentions_bot=gets_turn)

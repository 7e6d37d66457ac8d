"""Reads a thread, or what was written while the gateway was off. Slack offers an event for five minutes."""

from collections.abc import Collection
from typing import NamedTuple, TypeVar

import trio

from clawtrio.channels.slack.api import ApiError, WebApi
from clawtrio.channels.slack.wire import ChatList, History, Identity, Message

T = TypeVar("T")

MAX_CHATS_READ = 100
MAX_THREADS = 20
MAX_MESSAGES = 500
_MAX_REPLIES = 100
_MAX_PAGES = 5
_THREAD_PAGE = 200
_LONGEST_WAIT_SECONDS = 60
# Without a `latest`, Slack gives the oldest page. Our own clock may be days behind, as on a Pi at boot.
_END_OF_TIME = "9999999999.000000"


class Missed(NamedTuple):
    # Oldest first.
    messages: list[Message]
    # Why there may be more, if there may.
    gap: str | None
    # Whether threads too old to be looked at may have new replies.
    has_unread_threads: bool


async def chats_of_bot(api: WebApi) -> tuple[list[str], bool]:
    """Their ids, direct chats first, and whether that is all of them."""
    listed = await _patiently(
        api,
        "users.conversations",
        ChatList,
        types="im,mpim,private_channel,public_channel",
        exclude_archived="true",
        limit=2 * MAX_CHATS_READ,
    )
    chats = sorted(listed.channels, key=lambda chat: not chat.is_im)
    return [chat.id for chat in chats], not listed.response_metadata.next_cursor


async def missed(api: WebApi, bot: Identity, chat_id: str, after: str, followed: Collection[str]) -> Missed:
    """The messages after the timestamp `after`, with replies in threads. Of too many, the newest are kept.

    Only a thread's first message shows that it has new replies. So the read goes back past `after`, and the
    `followed` threads that began earlier still are asked for one by one.
    """
    read, has_older = await _last_messages(api, chat_id)
    gap = f"I read only the last {len(read)}" if has_older and read[-1].ts > after else None
    # What was said before the bot joined is not for it.
    after = max(
        [after, *(each.ts for each in read if each.subtype == "channel_join" and each.user == bot.user_id)]
    )
    found = {message.ts: message for message in read}
    threads = [message.ts for message in read if message.latest_reply > after]
    is_whole = len(threads) <= MAX_THREADS
    for thread in [*threads[:MAX_THREADS], *(each for each in followed if each not in found)]:
        replies = await _replies(api, chat_id, thread, after)
        found |= {message.ts: message for message in replies.messages}
        is_whole = is_whole and not replies.has_more
    gap = gap or (None if is_whole else "I could not read all replies in threads")
    uses_threads = bool(followed) or any(message.latest_reply for message in read)
    return Missed([found[ts] for ts in sorted(found) if ts > after], gap, has_older and uses_threads)


async def text_of(api: WebApi, chat_id: str, thread: str, ts: str) -> str | None:
    """`thread` is `ts` itself for a message that is in none."""
    page = await api.call(
        "conversations.replies", History, channel=chat_id, ts=thread, oldest=ts, latest=ts, inclusive="true"
    )
    return next((each.text for each in page.messages if each.ts == ts), None)


async def thread_before(api: WebApi, chat_id: str, thread: str, before: str) -> list[Message]:
    """Oldest first, which is also how Slack pages them: of a very long thread, the end is missing."""
    found: dict[str, Message] = {}
    cursor = None
    for _ in range(_MAX_PAGES):
        page = await api.call(
            "conversations.replies",
            History,
            channel=chat_id,
            ts=thread,
            latest=before,
            limit=_THREAD_PAGE,
            cursor=cursor,
        )
        found |= {message.ts: message for message in page.messages if message.ts < before}
        if not (cursor := page.response_metadata.next_cursor):
            break
    return [found[ts] for ts in sorted(found)]


async def _last_messages(api: WebApi, chat_id: str) -> tuple[list[Message], bool]:
    """Newest first, and whether there are older ones. Slack may give fewer at a time than it is asked for."""
    read: list[Message] = []
    for _ in range(_MAX_PAGES):
        latest, room = read[-1].ts if read else _END_OF_TIME, MAX_MESSAGES - len(read)
        page = await _patiently(
            api, "conversations.history", History, channel=chat_id, latest=latest, limit=room
        )
        read += sorted(page.messages, key=lambda message: message.ts, reverse=True)
        if not (page.has_more and page.messages) or len(read) >= MAX_MESSAGES:
            break
    return read, page.has_more and bool(read)


async def _replies(api: WebApi, chat_id: str, thread: str, after: str) -> History:
    try:
        return await _patiently(
            api,
            "conversations.replies",
            History,
            channel=chat_id,
            ts=thread,
            oldest=after,
            limit=_MAX_REPLIES,
        )
    except ApiError as error:
        if error.is_transient:
            raise
        return History(has_more=error.code != "thread_not_found")


async def _patiently(api: WebApi, method: str, result: type[T], **params: str | int) -> T:
    """Waits out a rate limit, since starting over with the first chat would only meet it again."""
    try:
        return await api.call(method, result, **params)
    except ApiError as error:
        if not error.retry_after or error.retry_after > _LONGEST_WAIT_SECONDS:
            raise
        await trio.sleep(error.retry_after)
    return await api.call(method, result, **params)

"""`conversations.*`: current and ended conversations in one list, as the Sessions view shows them."""

import re
from pathlib import Path
from typing import Annotated

import msgspec
import trio
from trio.to_thread import run_sync

from clawtrio.config.channel_type import channel_type
from clawtrio.gateway.api import ApiCall
from clawtrio.gateway.methods.ended import ended_where, find_ended
from clawtrio.gateway.methods.sessions import may_delete
from clawtrio.gateway.methods.transcripts import transcript_path
from clawtrio.journal import session_index
from clawtrio.people.household import Household
from clawtrio.person import OWNER
from clawtrio.protocol import Name, Ok, Params, Shape
from clawtrio.recall.corpus import CONVERSATIONS
from clawtrio.recall.ended import (
    MAX_TITLE_CHARS,
    Conversation,
    describe,
    is_only_for,
    last_words,
    one_line,
    searcher_of,
)
from clawtrio.recall.marking import Marked, mark_all, shortened
from clawtrio.runtime.turn.commands.parse import GREETING
from clawtrio.session_key import SessionKey
from clawtrio.sessions.entry import SessionEntry

PAGE_ROWS = 100
MAX_EXCERPT_CHARS = 240
# Each person and group has an index for each agent, and one search opens this many.
MAX_INDEXES = 24

# Bold, code, headings and tables, which are only noise on one line. A product such as 2*3 stays.
_MARKUP = re.compile(r"(?<!\w)\*\*|\*\*(?!\w)|`+|(?<!\S)(?:#{1,6}|\||[|:-]{4,})(?!\S)")
_NOBODYS = {"cron": "A job", "subagent": "A sub-agent", "hook": "A webhook", "node": "A node"}


class ConversationListParams(Params, frozen=True, kw_only=True):
    search: Annotated[str, msgspec.Meta(max_length=1000)] = ""
    offset: Annotated[int, msgspec.Meta(ge=0, le=2**31)] = 0


class ConversationParams(Params, frozen=True, kw_only=True):
    key: Name
    session_id: Name


class ListedConversation(Shape, frozen=True, kw_only=True):
    key: str
    session_id: str
    is_ended: bool
    title: str
    # The person or group, the agent and the channel, by name.
    who: str
    agent: str
    channel: str | None = None
    updated_at: int
    total_tokens: int | None = None
    may_delete: bool
    # The last words, or those that the search found, in pieces. Every second piece is a match.
    excerpt: Marked | None = None


class ConversationList(Shape, frozen=True, kw_only=True):
    conversations: list[ListedConversation]
    offset: int
    page_size: int
    total: int
    # What was not searched, and why.
    skipped: list[str]


class _Row(msgspec.Struct):
    listed: ListedConversation
    # None where the reader may not see what was said.
    path: Path | None
    agent_id: str
    # The people and groups whose search indexes hold this conversation's turns.
    homes: list[str]


async def conversations_list(call: ApiCall, params: ConversationListParams) -> ConversationList:
    rows: list[_Row] = []
    for agent_id in member.agent_ids if (member := call.member) else call.snapshot.agents:
        entries = dict(await call.gateway.queue.read(session_index.newest, agent_id))
        # Jobs and webhooks leave a transcript for each run, which would bury people's conversations.
        ended = await ended_where(call, agent_id, lambda key: key.is_chat)
        rows += await run_sync(_rows, call, agent_id, entries, ended, _being_answered(call))
    rows.sort(key=lambda row: -row.listed.updated_at)
    skipped: list[str] = []
    if search := " ".join(params.search.split()):
        rows, skipped = await _matching(call, rows, search)
    # The last page is given for one that deleting has emptied.
    offset = min(params.offset, max(len(rows) - 1, 0) // PAGE_ROWS * PAGE_ROWS)
    shown = await run_sync(lambda: list(map(_with_excerpt, rows[offset : offset + PAGE_ROWS])))
    return ConversationList(
        conversations=shown, offset=offset, page_size=PAGE_ROWS, total=len(rows), skipped=skipped
    )


async def conversations_delete(call: ApiCall, params: ConversationParams) -> Ok:
    ended = await find_ended(call, call.session_key(params.key), params.session_id)
    await call.gateway.removal().delete_conversation(ended)
    return Ok(ok=True)


def _being_answered(call: ApiCall) -> dict[str, str]:
    """A title for each session whose turn runs, since a first message is stored only with its answer."""
    return {
        work.session_key: one_line(work.text, MAX_TITLE_CHARS)
        for lane in call.gateway.lanes.active()
        for work in lane.running[:1]
        if work.origin in ("chat", "api") and not work.command and work.text != GREETING
    }


def _rows(
    call: ApiCall,
    agent_id: str,
    entries: dict[str, SessionEntry],
    ended: list[Conversation],
    asked: dict[str, str],
) -> list[_Row]:
    member, household, agent = call.member, call.snapshot.household, call.snapshot.agents[agent_id]

    def row(key: SessionKey, entry: SessionEntry | None, said: Conversation | None, is_ended: bool) -> _Row:
        latest = entry if entry and not is_ended else None
        homes = _homes(household, key, entry, said)
        first_words = said.title if said else None if is_ended else asked.get(key.text)
        listed = ListedConversation(
            key=key.text,
            session_id=latest.session_id if latest else said.session_id if said else "",
            is_ended=is_ended,
            title=(latest and latest.label) or first_words or "New conversation",
            who=member.person.name if member else _who(household, key, entry, homes),
            agent=agent.entry.name or agent.id,
            channel=_channel(key),
            updated_at=max(said.ended_at if said else 0, latest.updated_at if latest else 0),
            total_tokens=latest.total_tokens if latest else None,
            may_delete=is_ended or may_delete(call, key),
        )
        return _Row(listed, said.path if said else None, agent_id, [member.person.home] if member else homes)

    rows = []
    for text, entry in entries.items():
        if (key := SessionKey.parse(text)).agent_id != agent_id or (member and not member.owns(key)):
            continue
        said = describe(transcript_path(agent, text, entry))
        if member and said and not is_only_for(household, member.person, key, said.path):
            said, entry = None, SessionEntry(entry.session_id, entry.updated_at, label="Current conversation")
        rows.append(row(key, entry, said, False))
    return rows + [row(SessionKey.parse(each.key), entries.get(each.key), each, True) for each in ended]


def whose_chat(household: Household, key: SessionKey, entry: SessionEntry | None) -> str:
    """The person or group of a session, and its channel, as its row in the list names them."""
    who = _who(household, key, entry, _homes(household, key, entry, None))
    return f"{who} on {channel}" if (channel := _channel(key)) else who


def _channel(key: SessionKey) -> str | None:
    return (channel_type(key.channel).label or key.channel) if key.channel else None


def _homes(
    household: Household, key: SessionKey, entry: SessionEntry | None, said: Conversation | None
) -> list[str]:
    """Whose it is comes first. A session with a name of its own is the owner's, whoever holds the agent."""
    if not key.is_chat:
        return []
    recorded = said.home if said and (key.peer or household.is_main(key)) else None
    homes = (recorded, household.home_of_session(key, entry))
    return list(dict.fromkeys(household.home_of(each) for each in homes if each))


def _who(household: Household, key: SessionKey, entry: SessionEntry | None, homes: list[str]) -> str:
    if not homes:
        return _NOBODYS.get(key.kind, "Another agent")
    in_chat = entry and key.peer and (entry.subject or entry.display_name)
    if key.is_group:
        return in_chat or f"Group {key.peer}"
    if (person := household.person(homes[0])) and person.name not in person.ids:
        return person.name
    return in_chat or ("The owner" if homes[0] == household.home_of(OWNER) else homes[0])


async def _matching(call: ApiCall, rows: list[_Row], search: str) -> tuple[list[_Row], list[str]]:
    """Those whose title or names have the text, then those in which its words were said."""
    by_path = {(row.agent_id, CONVERSATIONS + row.path.name): row for row in rows if row.path}
    indexes = list(dict.fromkeys((row.agent_id, home) for row in by_path.values() for home in row.homes))
    skipped = []
    if indexes[MAX_INDEXES:]:
        skipped.append(
            f"What was said is searched only for the {MAX_INDEXES} people and groups who wrote last."
        )

    async def search_in(agent_id: str, home: str) -> None:
        searcher = searcher_of(call.snapshot.household, agent_id, home)
        found = await call.gateway.memory.recall.find(searcher, search, "sessions")
        texts = [_without_speakers(each.snippet, each.speakers) for each in found.results]
        for result, marked in zip(found.results, await run_sync(mark_all, search, texts), strict=True):
            if marked and (row := by_path.get((agent_id, result.path))) and not row.listed.excerpt:
                row.listed = msgspec.structs.replace(row.listed, excerpt=shortened(marked, MAX_EXCERPT_CHARS))
        skipped.extend(found.skipped)

    async with trio.open_nursery() as nursery:
        for each in indexes[:MAX_INDEXES]:
            nursery.start_soon(search_in, *each)
    named = [row for row in rows if _is_named(row.listed, search.casefold())]
    said = [row for row in rows if row.listed.excerpt and not _is_named(row.listed, search.casefold())]
    return [*named, *said], sorted(set(skipped))


def _is_named(listed: ListedConversation, wanted: str) -> bool:
    """A key is searched only for a text with a colon, since every key holds words such as "agent"."""
    names = (listed.title, listed.who, listed.agent, listed.channel or "")
    is_key = ":" in wanted and wanted in listed.key
    return (
        is_key or wanted == listed.session_id or any(wanted in " ".join(n.casefold().split()) for n in names)
    )


def _without_speakers(snippet: str, speakers: list[str]) -> str:
    for speaker in speakers:
        snippet = f"\n{snippet}".replace(f"\n{speaker}: ", "\n· ")
    return _plain(snippet).removeprefix("· ")


def _plain(text: str) -> str:
    return " ".join(_MARKUP.sub("", text).split())


def _with_excerpt(row: _Row) -> ListedConversation:
    if row.listed.excerpt or not row.path or (last := last_words(row.path)) in ("", row.listed.title):
        return row.listed
    return msgspec.structs.replace(row.listed, excerpt=[_plain(last)])

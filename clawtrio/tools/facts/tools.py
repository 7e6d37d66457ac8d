"""`remember`, `forget` and `lists`. The gateway writes for them, also in a sandboxed session."""

import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import replace

from clawtrio.conversation import Message, ToolResultMessage, text_of
from clawtrio.person import Seat
from clawtrio.tools.memory import is_enabled
from clawtrio.tools.tool import A, Arguments, Context, Tool, ToolError
from clawtrio.tools.toolbox import policy_of

if TYPE_CHECKING:
    from clawtrio.tools.facts.changes import Scope
    from clawtrio.tools.facts.facts import Fact
    from clawtrio.tools.facts.lists import Listed

MAX_SHOWN_CHARS = 8000

_ADDED = re.compile(r"Remembered for ([^:\n]+): (.+)")
_STILL_SAID = (
    "Conversations and files that mention it are kept, and a search still finds them, until the owner "
    "deletes them. Tell the user so, and do not use or save the fact again."
)
_VERBS = {"add": "Added", "tick": "Ticked"}


class Remember(Arguments, frozen=True):
    fact: str
    replaces: Annotated[str, Meta(description="the old fact, to correct it")] = ""
    household: Annotated[bool, Meta(description="all members see it; only if asked")] = False


class Forget(Arguments, frozen=True):
    fact: str
    household: bool | None = None


class Lists(Arguments, frozen=True):
    action: Literal["add", "tick", "remove", "show", "clear", "clear_ticked"]
    name: str = ""
    items: tuple[str, ...] = ()
    private: Annotated[bool, Meta(description="this chat's own list")] = False


def added_in(history: Iterable[Message], seat: Seat) -> set[str]:
    """The facts that `remember` added in this conversation, to the notes that the seat's prompt shows."""
    shown = [_whom(seat, "own"), *([] if seat.is_group else [_whom(seat, "household")])]
    results = (m for m in history if isinstance(m, ToolResultMessage) and m.tool_name == "remember")
    return {found[2] for m in results if (found := _ADDED.fullmatch(text_of(m))) and found[1] in shown}


async def _remember(context: Context, asked: Remember) -> str:
    from clawtrio.tools.facts.facts import remember

    seat = context.caller.seat
    done = await remember(seat, asked.fact, "household" if asked.household else "own", asked.replaces)
    if not (fact := done.stored or done.known):
        raise ToolError(
            "Nothing was changed, because it is not clear which fact to replace. Ask the user if need be, "
            f"and give its whole text.{_listing(seat, 'It could be', done.candidates)}"
        )
    text = f"{'Remembered' if done.stored else 'Already kept'} for {_whom(seat, fact.scope)}: {fact.text}"
    if asked.replaces.strip() and not done.removed:
        text += "\nNo earlier fact was replaced."
    return text + _listing(seat, "It replaces", done.removed) + _listing(seat, "Still kept", done.candidates)


async def _forget(context: Context, asked: Forget) -> str:
    from clawtrio.tools.facts.facts import forget

    seat = context.caller.seat
    scope: Scope | None = None if asked.household is None else "household" if asked.household else "own"
    done = await forget(seat, asked.fact, scope)
    if done.removed:
        kept = _listing(seat, "Still kept", done.candidates)
        return (
            f"{_listing(seat, 'Removed', done.removed).strip()}{kept}\nOnly notes were changed. {_STILL_SAID}"
        )
    if done.candidates:
        raise ToolError(
            "Nothing was removed, because it is not clear which fact is meant. Ask the user if need be, and "
            f"give its whole text and `household`.{_listing(seat, 'It could be', done.candidates)}"
        )
    is_unsearched = seat.is_group and seat.shared and not asked.household
    aside = " The household's notes are searched from a group only with `household`." if is_unsearched else ""
    raise ToolError(f"Nothing was removed: no note has those words.{aside} {_STILL_SAID}")


async def _lists(context: Context, asked: Lists) -> str:
    from clawtrio.tools.facts import lists

    seat, action = context.caller.seat, asked.action
    seat = replace(seat, shared=seat.shared or seat.shared_lists)
    scope: Scope = "own" if asked.private else lists.default_scope(seat)
    if action == "show":
        return await _show(seat, scope, asked.name)
    if action in ("clear", "clear_ticked"):
        if asked.items:
            raise ToolError("Nothing was changed: clear takes no items. Use remove for single ones.")
        done = await lists.clear(seat, scope, asked.name, only_ticked=action == "clear_ticked")
    else:
        edit = {"add": lists.add, "tick": lists.tick, "remove": lists.remove}[action]
        done = await edit(seat, scope, asked.name, asked.items)
    lines = [f"{_VERBS.get(action, 'Removed')}: {'; '.join(done.done) or 'nothing'}"]
    lines += [f"Already so: {'; '.join(done.already)}"] if done.already else []
    for text, options in done.unclear.items():
        lines.append(
            f"Not changed: {text} {'could be: ' + '; '.join(options) if options else 'is not on it'}"
        )
    if _is_kept_out(seat, scope) and not seat.shared_lists:
        return _bounded([*lines, f"This is the household's list {done.name}. Show it here only if asked."])
    if seat.is_group and not seat.shared and done.is_new:
        lines.append("Only this group sees this list, until the owner names the group in tools.lists.groups.")
    if done.is_new and (others := [name for name in await lists.names(seat, scope) if name != done.name]):
        lines.append(f"This list is new. The others are: {', '.join(others)}")
    return _bounded([*(line[: MAX_SHOWN_CHARS // 4] for line in lines), *_lines(seat, done)])


async def _show(seat: Seat, scope: "Scope", name: str) -> str:
    """A member also sees the chat's own list of that name, where a group's guests put their items."""
    from clawtrio.tools.facts import lists

    scopes: list[Scope] = [scope] if scope == "own" else [scope, "own"]
    found = [listed for each in scopes if name.strip() and (listed := await lists.show(seat, each, name))]
    if found:
        return _bounded([line for listed in found for line in _lines(seat, listed)])
    lines = ["There is no such list."] if name.strip() else []
    for each in scopes:
        lines.append(f"Lists for {_whom(seat, each)}: {', '.join(await lists.names(seat, each)) or 'none'}")
    return _bounded(lines)


def _lines(seat: Seat, listed: "Listed") -> list[str]:
    aside = "" if listed.scope == "household" else " (private)" if seat.shared else " (not the household's)"
    head = f"The list {listed.name}, for {_whom(seat, listed.scope)}{aside}"
    entries = [f"- [{'x' if entry.ticked else ' '}] {entry.text}" for entry in listed.entries]
    if any("\ufffd" in each for each in entries):
        entries.append("Some letters cannot be read. Save the list's file as UTF-8 in an editor.")
    return [f"{head}:" if entries else f"{head}, is empty.", *entries]


def _bounded(lines: list[str]) -> str:
    text = "\n".join(lines)
    if len(text) <= MAX_SHOWN_CHARS:
        return text
    shown = text[:MAX_SHOWN_CHARS].rpartition("\n")[0]
    return f"{shown}\n[{len(lines) - len(shown.splitlines())} more lines are in its file in lists/.]"


def _is_kept_out(seat: Seat, scope: "Scope") -> bool:
    """A tool's result stays in a group's history, where any guest can ask for it."""
    return seat.is_group and scope == "household"


def _whom(seat: Seat, scope: "Scope") -> str:
    return "the household" if scope == "household" else "this group" if seat.is_group else "this person"


def _listing(seat: Seat, heading: str, facts: Sequence["Fact"]) -> str:
    texts = ("[not shown in a group]" if _is_kept_out(seat, f.scope) else f.text[:2000] for f in facts[:20])
    lines = [
        f"\n- {text} (for {_whom(seat, fact.scope)}, in {fact.name})"
        for text, fact in zip(texts, facts, strict=False)
    ]
    return f"\n{heading}:{''.join(lines)}" if lines else ""


def _is_offered(tool: str, context: Context) -> bool:
    """A sandbox that is kept from the notes gets no way to them here, unless an allow list names the tool."""
    if context.place.workspace_access == "rw":
        return True
    policy = policy_of(context)
    if any(tool in layer.entries for layer in policy.layers if not layer.denies):
        return True
    return is_enabled(context.config, context.caller.agent_id) and policy.verdict("memory_get").allowed


def _tool(
    name: str, description: str, arguments: type[A], run: Callable[[Context, A], Awaitable[str]]
) -> Tool[A]:
    return Tool(name, description, arguments, run, partial(_is_offered, name))


TOOLS: tuple[Tool[Any], ...] = (
    _tool("remember", "Keep one lasting fact, as a short sentence.", Remember, _remember),
    _tool("forget", "Remove one kept fact.", Forget, _forget),
    _tool("lists", "The household's lists, such as shopping or to do.", Lists, _lists),
)

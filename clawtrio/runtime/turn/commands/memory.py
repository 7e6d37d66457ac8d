"""`/memory`, which shows what is kept about whoever asks. No model is called."""

from contextlib import suppress
from typing import TYPE_CHECKING

from clawtrio.agent.workspace import is_starter
from clawtrio.people.seats import seat_of
from clawtrio.runtime.queue.replies import as_text, lines_as_text
from clawtrio.runtime.turn.commands.call import Call, Done
from clawtrio.runtime.turn.prepare import Preparer, may_read_notes

if TYPE_CHECKING:
    from clawtrio.tools.facts.facts import Fact

# Of each file.
MAX_SHOWN_CHARS = 6000
_MAX_NAMES = 10
_PROFILE = "USER.md"

_HOW = (
    "Ask me to remember, correct or forget something. Forgetting changes the notes only: earlier "
    "conversations and files stay searchable until the owner deletes them."
)


async def memory(preparer: Preparer, call: Call) -> Done:
    from clawtrio.tools.facts.facts import facts, other_notes

    seat = seat_of(call.session.snapshot.household, [call.work])
    # A group that a person has declared their own uses their folder, but others may read it.
    if call.work.message and call.work.message.peer_kind != "dm" and not seat.is_group:
        return Done("Others may read this chat. Send /memory to me directly to see what I keep about you.")
    if seat.role == "guest":
        prepared = await preparer.prepare(call.session, [call.work], (), check_budget=False)
        if not may_read_notes(prepared.tool_context, [spec.name for spec in prepared.tools.specs]):
            return Done("I use no notes in this chat.")
    sections = [_section("Kept for this group" if seat.is_group else "Kept about you", await facts(seat))]
    files = await call.session.snapshot.workspace_files(call.work.agent_id, seat).read()
    if any(file.name == _PROFILE and not is_starter(file) for file in files):
        with suppress(OSError):  # The prompt may follow a link, and this does not.
            sections.append(_section(f"In `{_PROFILE}`", await facts(seat, name=_PROFILE)))
    if names := await other_notes(seat):
        more = f" and {len(names) - _MAX_NAMES} more" if names[_MAX_NAMES:] else ""
        sections.append(f"Other notes: {', '.join(map(as_text, names[-_MAX_NAMES:]))}{more}")
    if seat.is_group:
        sections.append("Send /memory to me directly to see what I keep about you.")
    elif seat.shared:
        sections.append(_section("Kept for the household", await facts(seat, "household")))
    return Done("\n\n".join([*sections, _HOW]))


def _section(heading: str, facts: list["Fact"]) -> str:
    """The newest, if not all fit."""
    lines: list[str] = []
    left = MAX_SHOWN_CHARS
    for fact in reversed(facts):
        text = fact.text if len(fact.text) <= 1000 else f"{fact.text[:1000]}…"
        if (left := left - len(text) - 3) < 0:
            lines.append(f"{len(facts) - len(lines)} earlier lines are in `{fact.name}`. The newest:")
            break
        lines.append(f"- {lines_as_text(text)}")
    if garbled := next((fact for fact in facts if "\ufffd" in fact.text), None):
        lines.insert(0, f"\nSome letters of `{garbled.name}` cannot be read. Save it as UTF-8 in an editor.")
    return "\n".join([f"{heading}:", *reversed(lines)]) if lines else f"{heading}: no facts."

"""Commands that let an agent do more on the host."""

from clawtrio.people.seats import seat_of
from clawtrio.runtime.turn.commands.call import Call, Done
from clawtrio.runtime.turn.commands.parse import LEVELS
from clawtrio.runtime.turn.owner import is_chat_of
from clawtrio.runtime.turn.tool_context import caller_of
from clawtrio.tools.exec.approvals import Approvals, Decision
from clawtrio.tools.exec.elevated import elevation_refusal
from clawtrio.tools.exec.gate import fenced

_DECISIONS: dict[str, Decision] = {"allow-once": "allow-once", "allow-always": "allow-always", "deny": "deny"}


async def elevated(call: Call) -> Done:
    level = call.argument.lower()
    if level not in LEVELS["elevated"]:
        current = call.session.elevated or "off"
        return Done(f"/elevated is {current}. To change it, add one of: {', '.join(LEVELS['elevated'])}.")
    seat = seat_of(call.session.snapshot.household, [call.work])
    caller = caller_of(call.session, [call.work], seat, (await call.session.model()).info)
    if level != "off" and (refusal := elevation_refusal(call.session.snapshot.config, caller)):
        return Done(refusal)
    return Done(f"/elevated is now {level}.", {"elevated_level": level})


async def approve(approvals: Approvals, call: Call) -> Done:
    work = call.work
    if not call.by_owner:
        return Done("Only an owner may approve a command.")
    # An owner sees and decides what was asked in this session or this chat. In the agent's main session
    # that is all of the agent's commands, but a group is never shown those.
    is_direct = bool(work.message and work.message.peer_kind == "dm")
    shared = (is_direct and call.session.key.peer is None) or work.origin == "api"
    waiting = {
        approval.id.lower(): approval.request
        for approval in approvals.pending()
        if approval.request.session_key == work.session_key
        or (shared and approval.request.agent_id in (None, work.agent_id))
        or (work.message and (chat := approvals.chat_asked(approval)) and is_chat_of(chat, work.message))
    }
    words = call.argument.lower().split()
    if len(words) != 2 or words[1] not in _DECISIONS:
        listing = "".join(f"\n\n`{key}`:\n{fenced(request.command)}" for key, request in waiting.items())
        return Done(f"Write `/approve <id> allow-once|allow-always|deny`.{listing or ' Nothing waits now.'}")
    by = f"{work.message.address.channel}:{work.message.sender.id}" if work.message else "api"
    if words[0] not in waiting or not approvals.resolve(words[0], _DECISIONS[words[1]], by):
        return Done("No command with that id waits for your approval. It may have expired.")
    return Done("Denied." if words[1] == "deny" else "Allowed.")

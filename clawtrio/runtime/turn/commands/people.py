"""Commands with which the owner lets people in, and says which ids are their own.

What edits the config is imported on first use, since a gateway seldom needs it.
"""

from collections.abc import Awaitable, Callable

import trio

from clawtrio.access import Pairing, PairingRequest, approve_code, waiting_requests
from clawtrio.access.accounts import pairing_stores
from clawtrio.clock import now_ms
from clawtrio.config.people import parse_person_id
from clawtrio.errors import UserError
from clawtrio.people.names import described, plain_name
from clawtrio.people.seats import asker_of
from clawtrio.person import OWNER, ROLES, Role
from clawtrio.runtime.turn.commands.call import Call, Done

# Puts the config on disk in use, or raises UserError.
Reload = Callable[[], Awaitable[None]]

_PAIR_USAGE = "Write `/pair approve <code> [name] [guest|member|owner]`, or `/pair reject <code>`."


async def pair(reload: Reload, call: Call) -> Done:
    if refusal := _refusal(call, "pair"):
        return refusal
    stores = pairing_stores(call.session.snapshot.config, None, None)
    requests = await trio.to_thread.run_sync(waiting_requests, stores, now_ms())
    match call.argument.split():
        case [verb, code, *words] if verb.lower() in ("approve", "reject"):
            request = next((each for each in requests if each.code == code.upper()), None)
        case _:
            listing = "".join(f"\n- `{each.code}`: {_sender_of(each)}" for each in requests)
            return Done(f"{_PAIR_USAGE}\n{listing}" if listing else "Nobody is waiting for approval.")
    if not request:
        return Done(
            "No request waits under that code. A code lasts an hour, and `/pair` shows those that wait."
        )
    own = [s for s in stores if s.channel == request.channel and request.account_id in (None, s.account_id)]
    if verb.lower() == "reject":
        for store in own:
            await trio.to_thread.run_sync(store.reject, request, now_ms())
        return Done(f"Rejected {_sender_of(request)}. They are not told, and cannot ask again for a week.")
    return await _approve(reload, call, own, request, words)


async def _approve(
    reload: Reload, call: Call, stores: list[Pairing], request: PairingRequest, words: list[str]
) -> Done:
    from clawtrio.people import changes

    person_id = f"{request.channel}:{request.id}"
    role: Role | None = next((each for each in ROLES if words and words[-1].lower() == each), None)
    name = " ".join(words[:-1] if role else words)
    if len(stores) > 1:
        raise UserError("That request names no account. Use 'clawtrio pairing approve' with --account.")
    if name or role:
        # The role is in force before the approval, so that a guest is never a member in between.
        name = name or _free_name(call, request)
        await trio.to_thread.run_sync(changes.add_person, name, [person_id], role)
        await reload()
    await trio.to_thread.run_sync(approve_code, stores, request.code, now_ms())
    who = described(person_id, name or request.meta.get("name"))
    # With no owner yet, the first to be approved becomes it.
    household = await trio.to_thread.run_sync(call.session.snapshot.roster.refresh)
    person = household.person(person_id)
    return Done(f"Approved {who} as {changes.AS_ROLE[role or (person.role if person else 'member')]}.")


def _free_name(call: Call, request: PairingRequest) -> str:
    """What the newcomer calls themselves, unless that would pass for someone else."""
    name = plain_name(request.meta.get("name", ""))
    return (
        name if name and not call.session.snapshot.household.find(name) else f"{request.channel} {request.id}"
    )


async def link(reload: Reload, call: Call) -> Done:
    from clawtrio.people import changes

    if refusal := _refusal(call, "link"):
        return refusal
    household = call.session.snapshot.household
    words = call.argument.split()
    if len(words) != 2 or words[1].lower() not in ("yes", "no"):
        return Done("Write `/link <channel>:<id> yes` if that id is yours, or end with `no` if it is not.")
    person_id = parse_person_id(words[0])
    asker, other = household.person(asker_of(call.work) or OWNER), household.person(person_id)
    if not (asker and other):
        return Done(f"`{person_id}` is nobody's in the household. Approve or list it first.")
    if asker == other:
        return Done(f"`{person_id}` is yours already. To change that, edit `people` in the config.")
    if words[1].lower() == "no":
        return Done(f"`{person_id}` stays someone else.")
    changed = await trio.to_thread.run_sync(changes.link_id, asker.home, person_id)
    await reload()
    return Done(" ".join([f"`{person_id}` is now you, with your notes and your rights.", *changed.notes]))


def _refusal(call: Call, command: str) -> Done | None:
    if not call.by_owner:
        return Done(f"Only an owner may use /{command}.")
    if call.work.message and call.work.message.peer_kind != "dm":
        return Done(f"Use /{command} in your own chat with me, not in a group.")
    return None


def _sender_of(request: PairingRequest) -> str:
    return described(
        f"{request.channel}:{request.id}", request.meta.get("name"), request.meta.get("username")
    )
